package transport_test

import (
	"context"
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/retrywise-go/retrywise/internal/chattest"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/task"
)

// Each real error must get its class and its time through the whole transport, at its own address,
// to a plain request and to a streamed one.
func TestCorpus(t *testing.T) {
	dir := os.Getenv("RETRYWISE_CORPUS")
	if dir == "" {
		t.Skip("RETRYWISE_CORPUS is not set")
	}
	var text []byte
	for _, name := range []string{"errors.jsonl", "more-errors.jsonl"} {
		lines, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			t.Fatal(err)
		}
		text = append(text, lines...)
	}
	for line := range strings.Lines(string(text)) {
		var tc struct {
			ID, URL, Body string
			Now           time.Time
			Status        int
			Headers       map[string]string
			Class         policy.Class
			Also          []policy.Class
			ReadyAt       time.Time `json:"ready_at"`
		}
		if err := json.Unmarshal([]byte(line), &tc); err != nil {
			t.Fatal(err)
		}
		base := chattest.Func(func(*http.Request) (*http.Response, error) {
			resp := chattest.Reply(tc.Status, tc.Body)
			for name, value := range tc.Headers {
				resp.Header.Set(name, value)
			}
			return resp, nil
		})
		for _, stream := range []bool{false, true} {
			bubble(t, tc.ID, func(t *testing.T) {
				time.Sleep(time.Until(tc.Now))
				r, err := task.Run(t.Context(), task.Spec{}, func(ctx context.Context) error {
					_, err := chat{URL: tc.URL, Stream: stream}.Do(ctx, over(base))
					return err
				})
				if _, ok := policy.AsBlocker(err); !ok {
					t.Fatalf("got %v", err)
				}
				if a := r.Log[0]; a.Class != tc.Class && !slices.Contains(tc.Also, a.Class) || a.ReadyAt.Sub(tc.ReadyAt).Abs() > 2*time.Second {
					t.Errorf("got %s at %v, want %s at %v", a.Class, a.ReadyAt, tc.Class, tc.ReadyAt)
				}
			})
		}
	}
}

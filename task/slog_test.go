package task_test

import (
	"encoding/json"
	"fmt"
	"io"
	"log"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/task"
)

func TestSlogLevels(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		o := task.Log(slog.New(slog.NewJSONHandler(&out, nil)))
		if err := journalTask(t.Context(), o); err != nil || out.Len() > 0 {
			t.Fatalf("a healthy task gives %v, and logs %s", err, &out)
		}
		_ = journalTask(t.Context(), o, llmtest.Throttle(5*time.Second), llmtest.Throttle(5*time.Second), llmtest.BadKey())
		var got []string
		for text := range strings.Lines(out.String()) {
			var r struct{ Level, Msg, Task, Class, Cause string }
			if err := json.Unmarshal([]byte(text), &r); err != nil || r.Task != "job" {
				t.Fatal(err, text)
			}
			got = append(got, fmt.Sprintf("%s %s %s%s", r.Level, r.Msg, r.Class, r.Cause))
		}
		want := []string{
			"INFO retrywise attempt throttled", "INFO retrywise wait backoff",
			"WARN retrywise hold throttled", "INFO retrywise attempt throttled", "INFO retrywise wait backoff",
			"INFO retrywise attempt auth", "WARN retrywise stop auth", "WARN retrywise task auth",
		}
		if !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestSlogIsOffUnlessAskedFor(t *testing.T) {
	var out strings.Builder
	defer log.SetOutput(log.Writer())
	log.SetOutput(&out)
	if _ = journalTask(t.Context(), task.NewJournal(io.Discard), llmtest.BadKey()); out.Len() > 0 {
		t.Errorf("it logged %s", &out)
	}
	if _ = journalTask(t.Context(), task.Log(nil), llmtest.BadKey()); !strings.Contains(out.String(), "retrywise stop") {
		t.Errorf("the default logger got %q", &out)
	}
}

func TestSlogHoldsNoSecret(t *testing.T) {
	journalSecrets(t, func(w io.Writer) task.Observer {
		return task.Log(slog.New(slog.NewTextHandler(w, &slog.HandlerOptions{Level: slog.LevelDebug})))
	})
}

package guard_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/retrywise-go/retrywise/guard"
	"github.com/retrywise-go/retrywise/internal/chattest"
	"github.com/retrywise-go/retrywise/store/memory"
	"github.com/retrywise-go/retrywise/task"
)

// agentRequest returns a conversation of about this size, with its tools out of order.
func agentRequest(size int) string {
	messages := `{"role":"user","content":"Find the bug."}`
	result, _ := json.Marshal(strings.Repeat("\tif n < len(s) { // the café's \"till\" is short\n", min(size/200, 40)))
	for i := 0; len(messages) < size-400; i++ {
		messages += fmt.Sprintf(`,{"role":"assistant","tool_calls":[{"id":"call_%d","type":"function","function":`+
			`{"name":"read","arguments":"{\"path\":\"%[1]d.go\"}"}}]},{"role":"tool","tool_call_id":"call_%[1]d","content":%s}`, i, result)
	}
	const tool = `{"type":"function","function":{"name":%q,"parameters":{"type":"object","properties":{"path":{"type":"string"}}}}}`
	return fmt.Sprintf(`{"model":"m","messages":[%s],"tools":[`+tool+","+tool+`]}`, messages, "write", "read")
}

// BenchmarkCheckpointedTurn reports the time of a checkpointed turn over that of a client that reads the
// request's model and the reply's usage with encoding/json.
func BenchmarkCheckpointedTurn(b *testing.B) {
	const reply = `{"choices":[{"message":{"tool_calls":[{"id":"next","function":{"name":"read","arguments":"{}"}}]},` +
		`"finish_reason":"tool_calls"}],"usage":{"prompt_tokens":9,"completion_tokens":9}}`
	guard.Tool("read", task.ReadOnly, counted(new(int)))
	base := chattest.Func(func(*http.Request) (*http.Response, error) { return chattest.Reply(http.StatusOK, reply), nil })
	peer := &http.Client{Transport: chattest.Func(func(req *http.Request) (*http.Response, error) {
		var read struct {
			Model string
			Usage map[string]int
		}
		body, _ := io.ReadAll(req.Body)
		_, _ = json.Unmarshal(body, &read), json.Unmarshal([]byte(reply), &read)
		return base(req)
	})}
	for _, size := range []int{1 << 10, 256 << 10} {
		b.Run(strconv.Itoa(size>>10)+"KB", func(b *testing.B) {
			body, ours := agentRequest(size), through(base)
			took := map[*http.Client]time.Duration{}
			for b.Loop() {
				_, err := task.Run(b.Context(), task.Spec{ID: "job", Store: memory.New()}, func(ctx context.Context) error {
					for i := range 20 {
						client, start := []*http.Client{ours, peer}[i%2], time.Now()
						if err := post(ctx, client, "/v1/chat/completions", body); err != nil {
							return err
						}
						took[client] += time.Since(start)
					}
					return nil
				})
				if err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(took[ours])/float64(took[peer]), "ours/peer")
		})
	}
}

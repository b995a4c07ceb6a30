package conformance_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/conformance/clients"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/task"
	"github.com/retrywise-go/retrywise/transport"
)

func usable(tokens int64) task.Spec {
	return task.Spec{Budget: budget.Limits{Tokens: tokens, RepairShare: -1}}
}

// Each client gets what it would without us until the budget ends, and then an error.
func TestBudgetIsACeilingUnderEachSDK(t *testing.T) {
	under(t, withContext(), func(r *rig) {
		config := llmtest.Config{Reasoning: 40}
		ask := map[mode]clients.Ask{plain: r.conn.Call, streamed: r.conn.Stream}[r.mode]
		r.serveBare(config)
		bare, err := ask(r.Context(), prompt)
		if err != nil {
			r.Fatal(err)
		}
		limit := 300 + r.provider.Log()[0].MaxTokens
		r.serve(config)
		receipt, err := task.Run(r.Context(), usable(limit), func(ctx context.Context) error {
			for {
				got, err := ask(ctx, prompt)
				if err != nil {
					return err
				}
				if got != bare {
					return fmt.Errorf("got %+v, want %+v", got, bare)
				}
			}
		})
		b, _ := policy.AsBlocker(err)
		slack := int64(0)
		if first := r.provider.Log()[0]; first.MaxTokens == 0 { // it is signed, so one call may overshoot
			slack = first.Billed.Total()
		}
		if bill := r.provider.Billed().Total(); b == nil || b.Stop != policy.StopBudget || bill > limit+slack || bill < 150 || receipt.Tokens != bill {
			r.Errorf("billed %d of %d: %v\n%v", bill, limit, err, receipt)
		}
	})
}

// The bill is what llama-server reports, as read below the transport.
func TestRealBudgetIsACeiling(t *testing.T) {
	const limit = 700
	base := os.Getenv("LLM_DIRECT_URL")
	connectReal(t, clients.OpenAIChat, "LLM_DIRECT_URL", pace.Limits{}) // it skips the test if there is no server
	const messages = `"messages":[{"role":"user","content":"Count to %d"}]`
	for input, path := range map[string]string{
		messages: "/chat/completions", messages + `,"max_tokens":40`: "/chat/completions", messages + `,"n":2`: "/chat/completions",
		messages + `,"max_tokens":50`: "/messages", `"input":"Count to %d"`: "/responses",
	} {
		for _, stream := range []bool{false, true} {
			t.Run(fmt.Sprint(path, " stream=", stream), func(t *testing.T) {
				till := &till{next: clients.Loopback()}
				till.next.DisableKeepAlives = true
				client := transport.New(transport.Config{Base: till}).Client()
				var calls atomic.Int64
				call := func(ctx context.Context) error {
					body := fmt.Sprintf(`{"model":%q,"stream":%t,"ignore_eos":true,`+input+`}`, os.Getenv("LLM_MODEL"), stream, calls.Add(1))
					req, _ := http.NewRequestWithContext(ctx, http.MethodPost, strings.TrimSuffix(base, "/v1")+"/v1"+path, strings.NewReader(body))
					req.Header.Set("Authorization", "Bearer "+os.Getenv("LLM_API_KEY"))
					resp, err := client.Do(req)
					if err != nil {
						return err
					}
					defer resp.Body.Close()
					if b, stopped := transport.Stopped(resp); stopped {
						return b
					}
					_, err = io.Copy(io.Discard, resp.Body)
					return err
				}
				receipt, _ := task.Run(t.Context(), usable(limit), func(ctx context.Context) error {
					var workers sync.WaitGroup
					for range 4 {
						workers.Go(func() {
							err := call(ctx)
							for err == nil {
								err = call(ctx)
							}
							if b, ok := policy.AsBlocker(err); !ok || b.Stop != policy.StopBudget {
								t.Errorf("got %v, want a budget stop", err)
							}
						})
					}
					workers.Wait()
					return nil
				})
				bill := till.tokens.Load()
				if t.Logf("billed %d of %d in %d attempts", bill, limit, receipt.Attempts); bill > limit || bill < limit/2 || receipt.Tokens < bill {
					t.Errorf("the receipt is\n%v", receipt)
				}
			})
		}
	}
}

// A till adds up the last total that each reply reports.
type till struct {
	next   *http.Transport
	tokens atomic.Int64
}

func (t *till) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := t.next.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	keys := []string{`"total_tokens":`}
	if strings.HasSuffix(req.URL.Path, "/messages") {
		keys = []string{`"input_tokens":`, `"cache_read_input_tokens":`, `"output_tokens":`}
	}
	for _, key := range keys {
		if i := strings.LastIndex(string(body), key); i >= 0 {
			t.tokens.Add(gjson.ParseBytes(body[i+len(key):]).Int())
		}
	}
	resp.Body = io.NopCloser(strings.NewReader(string(body)))
	return resp, err
}

package bound_test

import (
	"bufio"
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/chattest"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/store/memory"
	"github.com/retrywise-go/retrywise/task"
	"github.com/retrywise-go/retrywise/transport"
)

var longAnswer = llmtest.Config{Answer: func(llmtest.Request) llmtest.Answer {
	return llmtest.Answer{Text: strings.Repeat("word ", 800)}
}}

func TestCutAnswerIsABudgetStop(t *testing.T) {
	for _, f := range formats {
		for _, stream := range []bool{false, true} {
			with(t, fmt.Sprint(f.name, " stream=", stream), longAnswer, func(r *rig) {
				_, receipt, err := r.once(300, ask{format: f, stream: stream})
				r.wantBudgetStop(err)
				r.wantCeiling(300, receipt)
				want(r, "outcome", receipt.Outcome == task.Done, false)
				want(r, "tokens", receipt.Tokens, r.p.Billed().Total())
			})
		}
	}
	with(t, "a job", llmtest.Config{Reasoning: 5000}, func(r *rig) {
		r.within(300, func(ctx context.Context) {
			a := ask{format: responses, more: `"background":true`}
			body, err := r.do(ctx, a, 0)
			r.ok(err)
			err = r.await(ctx, a, body)
			r.wantBudgetStop(err)
		})
	})
	with(t, "a stream that takes no cap", longAnswer, func(r *rig) {
		a := ask{format: converse, stream: true, signed: true}
		body, _, err := r.once(300, a)
		r.wantBudgetStop(err)
		want(r, "request", string(r.p.Log()[0].Body), a.body(0))
		if words := strings.Count(body, "word"); words < 100 || words > 300 {
			r.Errorf("%d words were delivered", words)
		}
	})
}

func TestCapThatIsNotOursIsASuccess(t *testing.T) {
	for _, a := range []ask{{format: chat, cap: 20}, {format: anthropic, more: `"max_tokens":0`}} {
		with(t, a.name, llmtest.Config{Reasoning: 50}, func(r *rig) {
			_, _, err := r.once(200, a)
			r.ok(err)
			want(r, "request", string(r.p.Log()[0].Body), a.body(0))
		})
	}
	with(t, "the server's own", llmtest.Config{}, func(r *rig) {
		r.rt = transport.New(transport.Config{Base: chattest.Func(func(*http.Request) (*http.Response, error) {
			return chattest.Reply(200, `{"choices":[{"message":{"content":"a"},"finish_reason":"length"}],"usage":{"prompt_tokens":9,"completion_tokens":64}}`), nil
		})})
		_, _, err := r.once(5000, ask{format: chat})
		r.ok(err)
	})
}

func TestSignedOrHashedBodyIsNeverChanged(t *testing.T) {
	for name, value := range map[string]string{"Authorization": "TC3-HMAC-SHA256 Credential=fake/a", "Content-Digest": "sha-256=:AAAA:"} {
		with(t, name, llmtest.Config{}, func(r *rig) {
			a := ask{format: chat, stream: true}
			r.within(5000, func(ctx context.Context) {
				req := a.request(ctx, 0)
				req.Header.Set(name, value)
				_, err := chattest.Send(r.rt, req)
				r.ok(err)
			})
			want(r, "request", string(r.p.Log()[0].Body), a.body(0))
		})
	}
}

func TestCallerSeesTheStreamThatItAskedFor(t *testing.T) {
	for _, more := range []string{"", `"n":2`, `"stream_options":{"include_usage":false}`, `"stream_options":{"include_usage":true}`} {
		with(t, more, llmtest.Config{Reasoning: 300}, func(r *rig) {
			a := ask{format: chat, stream: true, cap: 500, more: more}
			bare, err := chattest.Send(llmtest.New(llmtest.Config{Reasoning: 300}), a.request(r.Context(), 0))
			r.ok(err)
			body, receipt, err := r.once(5000, a)
			r.ok(err)
			want(r, "stream", body, bare)
			want(r, "tokens", receipt.Tokens, r.p.Billed().Total())
		})
	}
	with(t, "a caller that stops at the finish reason", llmtest.Config{Reasoning: 300, Gap: time.Second}, func(r *rig) {
		receipt := r.within(5000, func(ctx context.Context) {
			resp, err := r.rt.RoundTrip(ask{format: chat, stream: true}.request(ctx, 0))
			r.ok(err)
			defer resp.Body.Close()
			for lines := bufio.NewScanner(resp.Body); lines.Scan(); {
				if strings.Contains(lines.Text(), `"stop"`) {
					return
				}
			}
		})
		want(r, "tokens", receipt.Tokens, r.p.Billed().Total())
	})
}

func TestWhatAServerRejectsIsLeftOutFromThenOn(t *testing.T) {
	raw := func(status int, body string) llmtest.Config {
		return llmtest.Config{Script: []llmtest.Fault{llmtest.Raw(status, nil, body)}}
	}
	for _, c := range []struct {
		name     string
		config   llmtest.Config
		rejected int
		field    string // that the last request has
	}{
		{"stream_options", llmtest.Config{UnknownFields: []string{"stream_options"}}, 1, "max_tokens"},
		{"the cap", llmtest.Config{UnknownFields: []string{"max_tokens"}}, 1, "stream_options"},
		{"the cap's size", llmtest.Config{MaxOutput: 4096}, 1, "stream_options"},
		{"the cap's name", raw(400, `{"error":{"message":"Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."}}`), 1, "max_completion_tokens"},
		{"a validator", raw(422, `{"detail":[{"type":"extra_forbidden","loc":["body","stream_options"]}]}`), 1, "max_tokens"},
		{"a context window", raw(400, `{"error":{"message":"'max_tokens' is too large. This model's maximum context length is 8192 tokens."}}`), 1, "stream_options"},
		{"OpenAI's rate limit", raw(429, `{"error":{"message":"Request too large for m on tokens per min (TPM): Limit 30000, Requested 74950.","code":"rate_limit_exceeded"}}`), 1, "stream_options"},
		{"a rate limit", raw(413, `{"error":{"message":"Request too large on tokens per minute (TPM): Limit 6000, Requested 74950"}}`), 1, "stream_options"},
	} {
		with(t, c.name, c.config, func(r *rig) {
			receipt := r.within(100_000, func(ctx context.Context) {
				for n := range 3 {
					_, err := r.do(ctx, ask{format: chat, stream: true}, n)
					r.ok(err)
				}
			})
			r.wantCeiling(100_000, receipt)
			want(r, "requests", r.p.Requests(), 3+c.rejected)
			last := r.p.Log()[r.p.Requests()-1].Body
			want(r, c.field+" in "+string(last), gjson.GetBytes(last, c.field).Exists(), true)
		})
	}
	with(t, "something else", llmtest.Config{Fault: llmtest.Always(llmtest.InvalidRequest(0))}, func(r *rig) {
		_, _, err := r.once(100_000, ask{format: chat, stream: true})
		want(r, "failed", err != nil, true)
		want(r, "requests", r.p.Requests(), 1)
	})
}

func TestRetryAfterAnOverflowIsCappedIfTheBudgetHasShrunk(t *testing.T) {
	with(t, "chat", llmtest.Config{Reasoning: 7000, Script: []llmtest.Fault{llmtest.ContextOverflow()}}, func(r *rig) {
		l := budget.New(budget.Config{Limits: tokens(10_000).Budget})
		r.rt = transport.New(transport.Config{Budget: l, Base: chattest.Func(func(req *http.Request) (*http.Response, error) {
			r.ok(l.SetLimits(tokens(2000).Budget))
			return r.p.RoundTrip(req)
		})})
		_, err := r.do(r.Context(), ask{format: chat}, 0)
		r.wantBudgetStop(err)
		want(r, "within the budget", r.p.Billed().Total() <= 2000, true)
	})
}

func TestAnswerThatOutgrowsItsShareIsAskedForAgain(t *testing.T) {
	config := llmtest.Config{Answer: func(q llmtest.Request) llmtest.Answer {
		if strings.HasSuffix(q.Prompt, " 0") {
			return llmtest.Answer{Usage: llmtest.Usage{Reasoning: 30_000}}
		}
		return llmtest.Answer{}
	}}
	with(t, "among small calls", config, func(r *rig) {
		receipt := r.within(100_000, func(ctx context.Context) {
			var all sync.WaitGroup
			for n := range 32 {
				all.Go(func() {
					time.Sleep(time.Duration((n+25)%32) * time.Millisecond)
					_, err := r.do(ctx, ask{format: chat}, n)
					want(r, "error", err, nil)
				})
			}
			all.Wait()
		})
		r.wantCeiling(100_000, receipt)
		want(r, "requests", r.p.Requests(), 33)
	})
}

func TestLostAttemptLeavesRoomForAnother(t *testing.T) {
	with(t, "chat", llmtest.Config{Script: []llmtest.Fault{llmtest.LostReply(), llmtest.LostReply()}}, func(r *rig) {
		_, receipt, err := r.once(50_000, ask{format: chat})
		r.ok(err)
		r.wantCeiling(50_000, receipt)
	})
}

func TestSlowCallsTakeTurnsPastTheUsualWait(t *testing.T) {
	with(t, "chat", llmtest.Config{Reasoning: 20_000, Fault: llmtest.Always(llmtest.SlowStart(5 * time.Minute))}, func(r *rig) {
		r.within(100_000, func(ctx context.Context) {
			var all sync.WaitGroup
			for n := range 4 {
				time.Sleep(time.Millisecond)
				all.Go(func() {
					_, err := r.do(ctx, ask{format: chat, cap: n / 3 * 100}, n) // the last has a cap
					want(r, "error", err, nil)
				})
			}
			all.Wait()
		})
	})
}

func TestSlowCappedCallsAllHaveTheirTurn(t *testing.T) {
	with(t, "chat", llmtest.Config{Fault: llmtest.Always(llmtest.SlowStart(100 * time.Second))}, func(r *rig) {
		l := budget.New(budget.Config{Name: "team", Window: budget.Daily, Store: memory.New(), Limits: budget.Limits{Tokens: 10_000}})
		r.rt = transport.New(transport.Config{Base: r.p, Budget: l})
		r.each(8, func() {
			_, err := r.do(r.Context(), ask{format: chat, cap: 3000}, 0)
			want(r, "error", err, nil)
		})
	})
}

func TestUnknownInputRunsAloneInEachBudget(t *testing.T) {
	with(t, "items", llmtest.Config{Stored: map[string]int64{"old": 30_000}}, func(r *rig) {
		r.within(50_000, func(ctx context.Context) {
			var all sync.WaitGroup
			for n := range 8 {
				all.Go(func() {
					_, _ = task.Run(ctx, tokens(5000), func(ctx context.Context) error {
						_, err := r.do(ctx, ask{format: responses, cap: 100, more: `"previous_response_id":"old"`}, n)
						return err
					})
				})
			}
			all.Wait()
		})
		want(r, "requests", r.p.Requests(), 1)
	})
}

func TestJobIsSettledByALaterRead(t *testing.T) {
	for _, stream := range []bool{false, true} {
		with(t, fmt.Sprint("stream=", stream), llmtest.Config{Reasoning: 700, Gap: time.Second, JobTime: time.Minute}, func(r *rig) {
			r.rt = transport.New(transport.Config{Base: chattest.Func(func(req *http.Request) (*http.Response, error) {
				if !req.URL.Query().Has("stream") {
					return r.p.RoundTrip(req)
				}
				job, err := chattest.Send(r.p, req)
				return chattest.Reply(200, `data: {"type":"response.completed","response":`+job+"}\n\n", "Content-Type", "text/event-stream"), err
			})})
			ledger := budget.New(budget.Config{Limits: budget.Limits{Tokens: 10_000}})
			receipt, _ := task.Run(r.Context(), task.Spec{Shared: ledger}, func(ctx context.Context) error {
				r.ok(abandon(r.rt, ask{format: responses, stream: stream, cap: 4000, more: `"background":true`}.request(ctx, 0)))
				_, err := r.get(ctx, "/v1/responses/resp_1")
				r.ok(err)
				balance, _ := ledger.Balance(ctx)
				want(r, "charged while it runs", balance.Unknown.Tokens > 4000, true)
				time.Sleep(time.Minute)
				for range 2 {
					_, err = r.get(ctx, map[bool]string{false: "/v1/responses/resp_1", true: "/v1/responses/resp_1?stream=true"}[stream])
					r.ok(err)
				}
				return nil
			})
			balance, _ := ledger.Balance(r.Context())
			want(r, "balance", balance, budget.Balance{Spent: budget.Amount{Tokens: r.p.Billed().Total()}})
			want(r, "tokens", receipt.Tokens, r.p.Billed().Total())
		})
	}
}

func TestChainsOfRepliesRunSideBySide(t *testing.T) {
	with(t, "responses", llmtest.Config{Reasoning: 900}, func(r *rig) {
		start := time.Now()
		receipt := r.within(100_000, func(ctx context.Context) {
			var all sync.WaitGroup
			for n := range 8 {
				all.Go(func() {
					a := ask{format: responses, cap: 1000, stream: n%2 == 0}
					for range 3 {
						body, err := r.do(ctx, a, n)
						want(r, "error", err, nil)
						_, id, _ := strings.Cut(body, `"id":`)
						id, _, _ = strings.Cut(id, ",")
						a.more = `"previous_response_id":` + id
					}
				})
			}
			all.Wait()
		})
		want(r, "time", time.Since(start), 3*time.Second)
		want(r, "history was billed", receipt.Tokens > 8*6*900, true)
	})
}

func TestCheckpointIsKeyedByTheCallersRequest(t *testing.T) {
	for layers := 1; layers <= 2; layers++ {
		with(t, fmt.Sprint(layers, " transports"), llmtest.Config{}, func(r *rig) {
			if layers == 2 {
				r.rt = transport.New(transport.Config{Base: chattest.Func(r.rt.RoundTrip)})
			}
			store := memory.New()
			for _, limit := range []int64{5000, 9000, 0} {
				spec := task.Spec{ID: "job", Store: store, Budget: budget.Limits{Tokens: limit}}
				_, _ = task.Run(r.Context(), spec, func(ctx context.Context) error {
					body, err := r.do(ctx, ask{format: chat, stream: true}, 0)
					want(r, "error", err, nil)
					want(r, "usage shown", strings.Contains(body, "usage"), false)
					return &policy.Blocker{Stop: policy.StopWait, Class: policy.Quota} // so that the next run resumes it
				})
			}
			want(r, "requests", r.p.Requests(), 1)
			want(r, "capped", r.caps()[0] > 0, true)
		})
	}
}

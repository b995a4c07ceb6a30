package bound_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"regexp"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/chattest"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/store/memory"
	"github.com/retrywise-go/retrywise/task"
	"github.com/retrywise-go/retrywise/transport"
)

func TestThirtyTwoWorkersStayUnderTheBudget(t *testing.T) {
	const limit = 100_000
	stored := map[string]int64{"old": 20_000}
	for _, c := range []struct {
		name      string
		ask       ask
		reasoning int64
		share     float64 // of the budget, that must go to whole answers
	}{
		{"streams with no usage", ask{format: chat, stream: true, cap: 4000}, 3000, 0.8},
		{"background", ask{format: responses, cap: 4000, more: `"background":true`}, 3000, 0.8},
		{"background interactions", ask{format: interactions, cap: 4000, more: `"background":true`}, 3000, 0.8},
		{"stored history", ask{format: responses, cap: 100, more: `"previous_response_id":"old"`}, 0, 0.6},
		{"stored history with no cap", ask{format: interactions, more: `"previous_interaction_id":"old"`}, 0, 0.6},
		{"a cache", ask{format: gemini, cap: 100, more: `"cachedContent":"old"`}, 0, 0.6},
		{"no cap and long reasoning", ask{format: chat}, 20_000, 0.6},
		{"no cap and long reasoning, streamed", ask{format: chat, stream: true}, 20_000, 0.6},
		{"no cap and small calls", ask{format: chat}, 500, 0.8},
		{"no cap and small calls, streamed", ask{format: responses, stream: true}, 500, 0.8},
		{"four choices", ask{format: chat, more: `"n":4`}, 5000, 0.6},
		{"a signed request", ask{format: converse, signed: true}, 20_000, 0.6},
	} {
		with(t, c.name, llmtest.Config{Reasoning: c.reasoning, Stored: stored, JobTime: time.Minute}, func(r *rig) {
			var whole int64
			receipt := r.within(limit, func(ctx context.Context) {
				whole = r.drain(ctx, 32, func(n int) error {
					body, err := r.do(ctx, c.ask, n)
					if err == nil && c.ask.more == `"background":true` {
						err = r.await(ctx, c.ask, body)
					}
					return err
				})
			})
			r.wantCeiling(limit, receipt)
			want(r, "tokens on the receipt", receipt.Tokens, r.p.Billed().Total())
			share := float64(whole*r.p.Log()[0].Billed.Total()) / limit
			r.Logf("billed %d, %.0f%% of the budget in whole answers, %d calls at once", receipt.Tokens, 100*share, r.atOnce())
			if share < c.share {
				r.Errorf("%.2f of the budget went to whole answers, want %.2f", share, c.share)
			}
		})
	}
}

func TestCompactionStaysUnderTheBudget(t *testing.T) {
	with(t, "responses", llmtest.Config{Reasoning: 3000}, func(r *rig) {
		r.rt = transport.New(transport.Config{Base: chattest.Func(func(req *http.Request) (*http.Response, error) {
			req = req.Clone(req.Context())
			req.URL.Path = responses.path // whose reply has the same usage
			return r.p.RoundTrip(req)
		})})
		compact := ask{format: format{path: "/v1/responses/compact", prompt: responses.prompt}}
		receipt := r.within(100_000, func(ctx context.Context) {
			r.drain(ctx, 32, func(n int) error {
				_, err := r.do(ctx, compact, n)
				return err
			})
		})
		r.wantCeiling(100_000, receipt)
		r.Logf("billed %d, and the receipt says %d", r.p.Billed().Total(), receipt.Tokens)
	})
}

func TestStreamsThatAreClosedEarlyStayCharged(t *testing.T) {
	for _, f := range formats {
		with(t, f.name, llmtest.Config{Reasoning: 3000, Gap: time.Second}, func(r *rig) {
			receipt := r.within(20_000, func(ctx context.Context) {
				r.drain(ctx, 4, func(n int) error { return abandon(r.rt, ask{format: f, stream: true, cap: 4000}.request(ctx, n)) })
			})
			r.wantCeiling(20_000, receipt)
			want(r, "unknown tokens", receipt.Unknown.Tokens, receipt.Tokens)
		})
	}
}

// abandon closes a reply unread.
func abandon(rt http.RoundTripper, req *http.Request) error {
	resp, err := rt.RoundTrip(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if b, stopped := transport.Stopped(resp); stopped {
		return b
	}
	return nil
}

func TestAmpleBudgetAddsNoCapAndNoDelay(t *testing.T) {
	for _, f := range formats {
		with(t, f.name, llmtest.Config{Reasoning: 20_000}, func(r *rig) {
			r.within(10_000_000, func(ctx context.Context) {
				var all sync.WaitGroup
				for n := range 64 {
					all.Go(func() {
						_, err := r.do(ctx, ask{format: f, stream: n%2 == 0}, n)
						want(r, "error", err, nil)
					})
				}
				all.Wait()
			})
			want(r, "calls at once", r.atOnce(), 64)
			want(r, "largest cap", slices.Max(r.caps()), 0)
		})
	}
}

func TestRequestsAreUnchangedWithNoCeiling(t *testing.T) {
	prices := budget.Prices{"m": {Input: 1, Output: 2}}
	for name, limits := range map[string]budget.Limits{"no budget": {}, "only prices": {Prices: prices}, "a free model": {USD: 1, Prices: budget.Prices{"m": {}}}} {
		with(t, name, llmtest.Config{}, func(r *rig) {
			for n, f := range formats {
				a := ask{format: f, stream: true}
				_, err := task.Run(r.Context(), task.Spec{Budget: limits}, func(ctx context.Context) error {
					_, err := r.do(ctx, a, n)
					return err
				})
				r.ok(err)
				want(r, "body", string(r.p.Log()[n].Body), a.body(n))
			}
		})
	}
}

// No client can bound these. The first call goes alone, and what it shows refuses the rest.
func TestWhatCannotBeBoundedOvershootsOnce(t *testing.T) {
	big := func(llmtest.Request) llmtest.Answer { return llmtest.Answer{Usage: llmtest.Usage{Input: 30_000}} }
	for _, c := range []struct {
		name   string
		ask    ask
		config llmtest.Config
	}{
		{"history", ask{format: responses, cap: 100, more: `"previous_response_id":"old"`}, llmtest.Config{Answer: big}},
		{"server tools", ask{format: anthropic, cap: 100, more: `"tools":[{"type":"web_search_20250305","name":"web_search"}]`}, llmtest.Config{Answer: big}},
		{"a file", ask{format: anthropic, cap: 100, more: `"system":[{"type":"document","source":{"type":"file","file_id":"f"}}]`}, llmtest.Config{Answer: big}},
		{"a signed request", ask{format: converse, signed: true}, llmtest.Config{Reasoning: 30_000}},
		{"a signed stream", ask{format: converse, signed: true, stream: true}, llmtest.Config{Reasoning: 30_000}},
		{"a lost signed request", ask{format: converse, signed: true}, llmtest.Config{Reasoning: 30_000, Fault: llmtest.Always(llmtest.LostReply())}},
		{"a window that refuses a cap, and then writes more", ask{format: chat}, llmtest.Config{Reasoning: 30_000, Script: []llmtest.Fault{llmtest.ContextOverflow()}}},
		{"a server that takes no cap", ask{format: chat}, llmtest.Config{Reasoning: 30_000, UnknownFields: []string{"max_tokens"}}},
	} {
		with(t, c.name, c.config, func(r *rig) {
			workers := 32
			if c.config.Script != nil {
				workers = 1 // or others may spend the budget before the retry, which is then capped and bounded
			}
			r.within(10_000, func(ctx context.Context) {
				r.drain(ctx, workers, func(n int) error {
					_, err := r.do(ctx, c.ask, n)
					return err
				})
			})
			billed := slices.DeleteFunc(r.p.Log(), func(l llmtest.Record) bool { return l.Billed.Total() == 0 })
			want(r, "calls billed", len(billed), 1)
		})
	}
}

var question = regexp.MustCompile(`number \d+`)

var seeds = flag.Int("seeds", 24, "how many random workloads the ceiling is tried with")

// Three processes share a budget, in tokens or in dollars, and make every kind of call under every fault.
func TestBillNeverPassesTheBudget(t *testing.T) {
	faults := slices.DeleteFunc(llmtest.Faults(), func(f llmtest.Fault) bool {
		return f == llmtest.EmptyBalance() || f == llmtest.DailyQuota(0) // these would only end the run
	})
	price := budget.Price{Input: 1, Output: 5}
	for seed := range uint64(*seeds) {
		random := func(stream int) *rand.Rand { return rand.New(rand.NewPCG(seed, uint64(stream))) }
		limit, longest := 5000+random(0).Int64N(400_000), []int64{50, 2000, 30_000}[seed%3]
		limits := budget.Limits{Tokens: limit, RepairShare: -1, Prices: budget.Prices{"m": price}}
		if seed%2 == 1 {
			limits.Tokens, limits.USD = 0, float64(limit)*5/1e6
		}
		// A window that has no room for a prompt and its cap has none for a longer answer to it either.
		var room sync.Map // of a prompt's number to that cap
		config := llmtest.Config{
			Gap: 100 * time.Millisecond, JobTime: 5 * time.Second, Stored: map[string]int64{"old": limit / 8},
			Script: []llmtest.Fault{{}},
			Answer: func(q llmtest.Request) llmtest.Answer {
				most := longest
				if limit, ok := room.Load(question.FindString(string(q.Body))); ok {
					most = min(most, max(limit.(int64)-16, 1)) // the text has tokens too
				}
				return llmtest.Answer{Usage: llmtest.Usage{Reasoning: random(q.Seq).Int64N(most)}}
			},
			Fault: func(q llmtest.Request) llmtest.Fault {
				var f llmtest.Fault
				if rng := random(-q.Seq); rng.IntN(6) == 0 {
					f = faults[rng.IntN(len(faults))]
				}
				if f == llmtest.ContextOverflow() && q.MaxTokens > 0 {
					room.Store(question.FindString(string(q.Body)), q.MaxTokens)
				}
				return f
			},
		}
		with(t, fmt.Sprint("seed ", seed), config, func(r *rig) {
			store := memory.New()
			var receipts [3]*task.Receipt
			var processes sync.WaitGroup
			historyKnown := make(chan struct{}) // until then, that call is one that nobody can bound
			for i := range receipts {
				process := &rig{r.T, r.p, transport.New(transport.Config{Base: r.p})}
				spec := task.Spec{Shared: budget.New(budget.Config{Name: "team", Store: store, Limits: limits})}
				processes.Go(func() {
					receipts[i], _ = task.Run(r.Context(), spec, func(ctx context.Context) error {
						if i == 0 {
							_, err := process.do(ctx, ask{format: responses, cap: 16, more: `"previous_response_id":"old"`}, 0)
							want(r, "error", err, nil)
							close(historyKnown)
						}
						<-historyKnown
						var workers sync.WaitGroup
						for w := range 4 {
							workers.Go(func() { process.askAtRandom(ctx, random(1_000_000+4*i+w), i == 0 && w == 0) })
						}
						workers.Wait()
						return nil
					})
				})
			}
			processes.Wait()
			u := r.p.Billed()
			bill, charged := budget.Amount{Tokens: u.Total(), Cost: price.Cost(budget.Usage{Input: u.Input, Output: u.Output})}, budget.Amount{}
			for _, receipt := range receipts {
				charged = charged.Plus(budget.Amount{Tokens: receipt.Tokens, Cost: receipt.Cost})
			}
			over := limits.Tokens > 0 && bill.Tokens > limits.Tokens || limits.USD > 0 && bill.Cost > budget.Dollars(limits.USD)
			if over || !bill.Within(charged) {
				r.Errorf("billed %+v of %d tokens or $%v, and the receipts say %+v", bill, limits.Tokens, limits.USD, charged)
			}
		})
	}
}

// askAtRandom makes a few calls, some of which it cancels or leaves unread.
func (r *rig) askAtRandom(ctx context.Context, rng *rand.Rand, withHistory bool) {
	for range 4 {
		a := ask{format: formats[rng.IntN(len(formats))], stream: rng.IntN(2) == 0, cap: rng.IntN(2) * (16 + rng.IntN(8000))}
		switch extra := rng.IntN(3) == 0; {
		case withHistory:
			a.format, a.more = responses, `"previous_response_id":"old"`
		case extra && a.format == chat:
			a.more = `"n":3`
		case extra && a.format == responses:
			a.more = `"background":true`
		}
		ctx, cancel := context.WithCancel(ctx)
		timer := time.AfterFunc([]time.Duration{500 * time.Millisecond, 1250 * time.Millisecond, time.Minute, time.Minute, time.Minute}[rng.IntN(5)], cancel)
		if req := a.request(ctx, rng.Int()); rng.IntN(6) == 0 {
			_ = abandon(r.rt, req)
		} else if body, err := chattest.Send(r.rt, req); err == nil && !a.stream && a.more == `"background":true` {
			_ = r.await(ctx, a, body)
		}
		timer.Stop()
		cancel()
	}
}

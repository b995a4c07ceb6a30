package bound_test

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/fallback"
	"github.com/retrywise-go/retrywise/internal/chattest"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/store/memory"
	"github.com/retrywise-go/retrywise/task"
	"github.com/retrywise-go/retrywise/transport"
)

const pictured = `{"model":"m","max_tokens":100,"messages":[{"role":"user","content":[{"type":"image_url","image_url":{"url":"data:image/png;base64,iVBORw0K"}}]}]}`

// racing returns a transport whose first provider takes a minute, and is raced after 5 s by r's.
func (r *rig) racing(first *llmtest.Provider) http.RoundTripper {
	return transport.New(transport.Config{
		Base: chattest.Func(func(req *http.Request) (*http.Response, error) {
			if req.URL.Host == "other.example" {
				return r.p.RoundTrip(req)
			}
			return first.RoundTrip(req)
		}),
		HedgeAfter: 5 * time.Second,
		Fallback:   []transport.Route{{From: "llm.example", BaseURL: "https://other.example/v1", APIKey: "k", Can: fallback.Capabilities{Images: true}}},
	})
}

func input(n int64) func(llmtest.Request) llmtest.Answer {
	return func(llmtest.Request) llmtest.Answer { return llmtest.Answer{Usage: llmtest.Usage{Input: n}} }
}

func TestRaceStartsOnlyIfItsWorstCaseIsFree(t *testing.T) {
	for limit, raced := range map[int64]int{90_000: 0, 110_000: 1} {
		with(t, fmt.Sprint(limit), llmtest.Config{Answer: input(48_000)}, func(r *rig) {
			first := llmtest.New(llmtest.Config{Latency: time.Minute, Answer: input(48_000)})
			r.rt = r.racing(first)
			receipt := r.within(limit, func(ctx context.Context) { r.ok(r.post(ctx, chat.path, pictured)) })
			if bill := first.Billed().Total() + r.p.Billed().Total(); bill > limit {
				r.Errorf("billed %d", bill)
			}
			want(r, "rivals", r.p.Requests(), raced)
			want(r, "calls", receipt.Calls, 1+raced)
			want(r, "attempts", receipt.Attempts, 1+raced)
		})
	}
}

func TestRivalIsCappedToLeaveRoomForItsSpare(t *testing.T) {
	with(t, "chat", llmtest.Config{}, func(r *rig) {
		r.rt = r.racing(llmtest.New(llmtest.Config{Latency: time.Minute}))
		body := fmt.Sprintf("{"+messages+"}", fmt.Sprintf("%12000s", "a"))
		r.within(100_000, func(ctx context.Context) { r.ok(r.post(ctx, chat.path, body)) })
		want(r, "rivals", r.p.Requests(), 1)
	})
}

// nesting returns a transport whose middleware makes calls before it passes each request on.
func nesting(base http.RoundTripper, limits pace.Limits, inside func(ctx context.Context, rt http.RoundTripper) error) http.RoundTripper {
	inner := transport.New(transport.Config{Base: base})
	return transport.New(transport.Config{Pace: limits, Base: chattest.Func(func(req *http.Request) (*http.Response, error) {
		if err := inside(req.Context(), inner); err != nil {
			return chattest.Reply(400, `{"error":{"message":"the check failed"}}`), nil
		}
		return base.RoundTrip(req)
	})})
}

// Calls come and go beside a nested one that nothing can bound, and free room that another could take.
func TestNestedCallsOvershootOneAtATime(t *testing.T) {
	const limit, one = 100_000, 60_000
	signed := ask{format: converse, signed: true}
	for _, processes := range []int{1, 3} {
		with(t, fmt.Sprint(processes, " processes"), llmtest.Config{}, func(r *rig) {
			slow := llmtest.New(llmtest.Config{Latency: 20 * time.Second, Reasoning: one})
			store, started := memory.New(), atomic.Int64{}
			r.each(processes, func() {
				aside := transport.New(transport.Config{Base: slow})
				rt := nesting(r.p, pace.Limits{}, func(ctx context.Context, _ http.RoundTripper) error {
					n := started.Add(1)
					if time.Sleep(time.Duration(n) * time.Second); n%2 == 0 {
						return nil
					}
					_, err := chattest.Send(aside, signed.request(ctx, -1))
					return err
				})
				spec := task.Spec{Shared: budget.New(budget.Config{Name: "team", Store: store, Limits: tokens(limit).Budget})}
				_, _ = task.Run(r.Context(), spec, func(ctx context.Context) error {
					r.each(12/processes, func() { _, _ = chattest.Send(rt, ask{format: chat, cap: 5000}.request(ctx, 0)) })
					return nil
				})
			})
			if bill := r.p.Billed().Total() + slow.Billed().Total(); bill > limit+one || bill < one {
				r.Errorf("billed %d", bill)
			}
		})
	}
}

func TestNestedCallsTakeTurnsAndNeverWaitForTheirOwn(t *testing.T) {
	for name, c := range map[string]struct {
		limit  int64
		pace   pace.Limits
		within time.Duration
	}{
		"an ample budget":          {100_000_000, pace.Limits{}, 3 * time.Second},
		"a tight budget":           {30_000, pace.Limits{}, 16 * 3 * time.Second},
		"a tight budget and lanes": {30_000, pace.Limits{InFlight: 2}, 16 * 3 * time.Second},
	} {
		with(t, name, llmtest.Config{}, func(r *rig) {
			r.rt = nesting(r.p, c.pace, func(ctx context.Context, rt http.RoundTripper) (err error) {
				for n := 0; n < 2 && err == nil; n++ {
					_, err = chattest.Send(rt, ask{format: responses, cap: 100, more: fmt.Sprintf(`"tools":[{"type":"web_search"}],"top_p":%d`, n)}.request(ctx, -1))
				}
				return err
			})
			start := time.Now()
			r.wantCeiling(c.limit, r.within(c.limit, func(ctx context.Context) {
				r.each(16, func() {
					_, err := r.do(ctx, ask{format: chat, cap: 1000}, 0)
					want(r, "error", err, nil)
				})
			}))
			if took := time.Since(start); took > c.within {
				r.Errorf("took %v", took)
			}
		})
	}
}

// Each copy looks like the request around it, rewritten, and so could count on its reservation.
func TestCopiesOfARequestDoNotShareOneReservation(t *testing.T) {
	with(t, "chat", llmtest.Config{Reasoning: 3900}, func(r *rig) {
		r.rt = nesting(r.p, pace.Limits{}, func(ctx context.Context, rt http.RoundTripper) error {
			var copies sync.WaitGroup
			for seed := range 8 {
				copies.Go(func() {
					_, _ = chattest.Send(rt, ask{format: chat, cap: 4000, more: fmt.Sprint(`"seed":`, seed)}.request(ctx, 0))
				})
			}
			copies.Wait()
			return nil
		})
		r.within(20_000, func(ctx context.Context) {
			r.each(4, func() { _, _ = r.do(ctx, ask{format: chat, cap: 4000}, 0) })
		})
		if bill := r.p.Billed().Total(); bill > 20_000+4000 {
			r.Errorf("billed %d", bill)
		}
	})
}

func TestQuestionAboutARequestNeedsRoomOfItsOwn(t *testing.T) {
	for limit, requests := range map[int64]int{1500: 0, 2500: 2} {
		with(t, fmt.Sprint(limit), llmtest.Config{Reasoning: 990}, func(r *rig) {
			r.rt = nesting(r.p, pace.Limits{}, func(ctx context.Context, rt http.RoundTripper) error {
				req := ask{format: chat, cap: 1000, more: `"system":"Is this safe?"`}.request(ctx, 0)
				req.URL.Host = "guard.example"
				_, err := chattest.Send(rt, req)
				return err
			})
			_, _, _ = r.once(limit, ask{format: chat, cap: 1000})
			want(r, "requests", r.p.Requests(), requests)
		})
	}
}

func TestRewrittenRequestsAreAllAnsweredUnderATightBudget(t *testing.T) {
	with(t, "chat", llmtest.Config{Reasoning: 200}, func(r *rig) {
		inner := transport.New(transport.Config{Base: r.p})
		rewritten := ask{format: chat, cap: 4000, more: `"user":"someone"`}
		r.rt = transport.New(transport.Config{Base: chattest.Func(func(req *http.Request) (*http.Response, error) {
			return inner.RoundTrip(rewritten.request(req.Context(), 0))
		})})
		r.wantCeiling(20_000, r.within(20_000, func(ctx context.Context) {
			r.each(32, func() {
				_, err := r.do(ctx, ask{format: chat, cap: 4000}, 0)
				want(r, "error", err, nil)
			})
		}))
	})
}

// Calls make calls, two deep and side by side, and slow ones are raced. All spend from two budgets.
func TestBillNeverPassesTheBudgetInNestedAndRacedCalls(t *testing.T) {
	for seed := range uint64(*seeds) {
		random := func(stream int) *rand.Rand { return rand.New(rand.NewPCG(seed, uint64(stream))) }
		config := llmtest.Config{
			Answer: func(q llmtest.Request) llmtest.Answer {
				return llmtest.Answer{Usage: llmtest.Usage{Reasoning: random(q.Seq).Int64N(4000)}}
			},
			Fault: func(q llmtest.Request) llmtest.Fault {
				return llmtest.SlowStart(time.Duration(random(-q.Seq).IntN(2)) * 2 * time.Second)
			},
		}
		with(t, fmt.Sprint("seed ", seed), config, func(r *rig) {
			rng, calls := random(0), atomic.Int64{}
			limits := [2]int64{5000 + rng.Int64N(100_000), 5000 + rng.Int64N(100_000)}
			shared := budget.Config{Name: "team", Limits: tokens(limits[1]).Budget}
			if seed%2 == 0 {
				shared.Store = memory.New()
			}
			call := func(ctx context.Context) {
				n := int(calls.Add(1))
				prompt := strings.Repeat(fmt.Sprintf("%d.", n), 3) // none is like another
				_ = r.post(ctx, chat.path, fmt.Sprintf("{"+messages+`,"max_tokens":%d}`, prompt, random(n).IntN(2)*3000))
			}
			type depth struct{}
			r.rt = transport.New(transport.Config{
				Budget: budget.New(shared), Pace: pace.Limits{InFlight: rng.IntN(2) * 3}, HedgeAfter: 2 * time.Second,
				Fallback: []transport.Route{{From: "llm.example", BaseURL: "https://other.example/v1", APIKey: "k"}},
				Base: chattest.Func(func(req *http.Request) (*http.Response, error) {
					if d, _ := req.Context().Value(depth{}).(int); d < 2 {
						r.each(random(int(calls.Add(1))).IntN(3), func() { call(context.WithValue(req.Context(), depth{}, d+1)) })
					}
					return r.p.RoundTrip(req)
				}),
			})
			start := time.Now()
			receipt := r.within(limits[0], func(ctx context.Context) { r.each(6, func() { call(ctx) }) })
			r.wantCeiling(min(limits[0], limits[1]), receipt)
			var last time.Time
			for _, record := range r.p.Log() {
				want(r, "stalled", record.Time.Sub(cmp.Or(last, start)) > time.Minute, false)
				last = record.Time
			}
			want(r, "stalled at the end", time.Since(last) > time.Minute, false)
		})
	}
}

package fallback_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/fallback"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/task"
	"github.com/retrywise-go/retrywise/transport"
)

func spent(reset time.Duration) func(llmtest.Request) llmtest.Fault {
	return llmtest.Always(llmtest.DailyQuota(reset))
}

func TestLimitMovesWorkOn(t *testing.T) {
	for fault, class := range map[llmtest.Fault]policy.Class{
		llmtest.Throttle(0):                               policy.Throttled,
		llmtest.Throttle(time.Second):                     policy.Throttled,
		llmtest.Throttle(30 * time.Second):                policy.Throttled,
		llmtest.ErrorIn200(llmtest.Throttle(time.Minute)): policy.Throttled,
		llmtest.DailyQuota(6 * time.Hour):                 policy.Quota,
		llmtest.EmptyBalance():                            policy.Billing,
	} {
		bubble(t, fault.String(), func(t *testing.T) {
			r := newRig(llmtest.Always(fault))
			var seen []task.Fallback
			r.plan.Observers = []task.Observer{task.Hook(func(e task.Event) { seen = append(seen, e.Fallback) })}
			prices := budget.Prices{"model-a": {Input: 50, Output: 50}, "model-b": {Input: 1, Output: 2}}
			receipt, _ := task.Run(t.Context(), task.Spec{Budget: budget.Limits{Prices: prices}}, func(ctx context.Context) error {
				got, err := r.run(ctx)
				wantAnswer(t, got, err, "b", true)
				return nil
			})
			if receipt.Took > 2*time.Second || receipt.Outcome != task.Done {
				t.Errorf("%s after %v", receipt.Outcome, receipt.Took)
			}
			if want := []task.Fallback{{From: "a", To: "b", Class: class}}; !slices.Equal(receipt.Fallbacks, want) || !slices.Equal(seen, want) {
				t.Errorf("the receipt has %v and the observer saw %v, want %v", receipt.Fallbacks, seen, want)
			}
			if first, last := receipt.Log[0], receipt.Log[len(receipt.Log)-1]; first.Provider != "a" || last.Provider != "b" {
				t.Errorf("the log goes from %q to %q", first.Provider, last.Provider)
			}
			if want := prices["model-b"].Cost(budget.Usage{Input: 100, Output: 10}); receipt.Cost != want {
				t.Errorf("cost is %v, want %v", receipt.Cost, want)
			}
		})
	}
}

func TestBriefThrottleIsWaitedOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig()
		r.hosts["a"] = llmtest.New(llmtest.Config{Script: []llmtest.Fault{llmtest.Throttle(time.Second)}})
		if got, err := r.run(t.Context()); err != nil || got.FellBack {
			t.Errorf("got %+v, %v", got, err)
		}
		r.wantRequests(t, 2, 0, 0)
	})
}

func TestOtherFailuresMoveOnlyOnRequest(t *testing.T) {
	for _, tt := range []struct {
		fault            llmtest.Fault
		class            policy.Class
		outage, overflow bool
	}{
		{llmtest.InvalidRequest(0), policy.Invalid, false, false},
		{llmtest.BadKey(), policy.Auth, false, false},
		{llmtest.ContentRefusal(), policy.Content, false, false},
		{llmtest.Overload(), policy.Unavailable, true, false},
		{llmtest.CutBody(), policy.Truncated, true, false},
		{llmtest.ContextOverflow(), policy.TooLarge, false, true},
	} {
		for _, on := range [][2]bool{{false, false}, {true, false}, {false, true}, {true, true}} {
			bubble(t, fmt.Sprint(tt.fault, on), func(t *testing.T) {
				r := newRig(llmtest.Always(tt.fault))
				r.plan.OnOutage, r.plan.OnOverflow = on[0], on[1]
				got, err := r.run(t.Context())
				if on[0] && tt.outage || on[1] && tt.overflow {
					wantAnswer(t, got, err, "b", true)
					return
				}
				wantStop(t, err, tt.class, "")
				if got.Provider.Name != "a" || got.FellBack || r.hosts["b"].Requests() > 0 {
					t.Errorf("got %+v", got)
				}
			})
		}
	}
}

func TestClosedLaneCostsNothingAndWorkReturns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reset := time.Now().Add(6 * time.Hour)
		r := newRig(func(req llmtest.Request) (f llmtest.Fault) {
			if req.Time.Before(reset) {
				f = llmtest.DailyQuota(reset.Sub(req.Time))
			}
			return f
		})
		for range 20 {
			got, err := r.run(t.Context())
			wantAnswer(t, got, err, "b", true)
		}
		r.wantRequests(t, 1, 20, 0)
		time.Sleep(time.Until(reset))
		got, err := r.run(t.Context())
		wantAnswer(t, got, err, "a", false)
	})
}

func TestLearnedLimitMovesWorkOn(t *testing.T) {
	for _, hints := range []llmtest.Hints{llmtest.LimitHeaders, llmtest.RetryAfterOnly, llmtest.NoHints} {
		bubble(t, fmt.Sprint(hints), func(t *testing.T) {
			r := newRig()
			r.hosts["a"].SetLimits(llmtest.Limits{RequestsPerMinute: 3, Hints: hints})
			for i := range 120 {
				start, limit := time.Now(), 2*time.Second
				if hints != llmtest.NoHints {
					limit += 2 * time.Second // a hint that short is waited out
				}
				if _, err := r.run(t.Context()); err != nil || time.Since(start) > limit {
					t.Fatalf("run %d took %v: %v", i, time.Since(start), err)
				}
				time.Sleep(time.Second)
			}
			if answered := r.hosts["a"].Requests() - r.hosts["a"].Rejected(); answered < 5 {
				t.Errorf("a answered only %d, so work did not return to it", answered)
			}
		})
	}
}

func TestOverRoutes(t *testing.T) {
	routed := func(faults ...func(llmtest.Request) llmtest.Fault) *rig {
		r := newRig(faults...)
		r.client.Transport = transport.New(transport.Config{Base: r.hosts, Fallback: []transport.Route{{From: "a", BaseURL: "https://c/v1"}}})
		return r
	}
	bubble(t, "a route is disclosed", func(t *testing.T) {
		if got, err := routed(spent(time.Hour)).run(t.Context()); err != nil || got.Value != "from c" || !got.FellBack {
			t.Errorf("got %+v, %v", got, err)
		}
	})
	bubble(t, "a pin holds routes off", func(t *testing.T) {
		r := routed(spent(time.Hour))
		r.plan.Pin = "a"
		_, err := r.run(t.Context())
		wantStop(t, err, policy.Quota, "b")
		r.wantRequests(t, 1, 0, 0)
	})
	bubble(t, "the plan follows the last route", func(t *testing.T) {
		r := routed(spent(time.Hour), nil, llmtest.Always(llmtest.Throttle(time.Minute)))
		got, err := r.run(t.Context())
		wantAnswer(t, got, err, "b", true)
		r.wantRequests(t, 1, 1, 1)
	})
	bubble(t, "the plan takes an outage that routes leave", func(t *testing.T) {
		r := routed(llmtest.Always(llmtest.Overload()))
		r.plan.OnOutage = true
		got, err := r.run(t.Context())
		wantAnswer(t, got, err, "b", true)
	})
}

func TestAllLimitedGivesEarliestReadyTime(t *testing.T) {
	const h = time.Hour
	for first, resets := range map[string][3]time.Duration{"a": {2 * h, 3 * h, 4 * h}, "b": {0, 2 * h, 3 * h}, "c": {4 * h, 0, 2 * h}} {
		bubble(t, first, func(t *testing.T) {
			r := newRig(spent(resets[0]), spent(resets[1]), spent(resets[2]))
			for range 2 { // the second time, every lane is closed
				got, err := r.run(t.Context())
				b := wantStop(t, err, policy.Quota, "")
				if time.Until(b.ReadyAt) != 2*h || got.Provider.Name != first || strings.Contains(err.Error(), "switch to") {
					t.Errorf("got %+v, %v", got, err)
				}
			}
			r.wantRequests(t, 1, 1, 1)
		})
	}
}

func TestLimitInsideAStepMovesWorkOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(spent(time.Hour))
		receipt, err := task.Run(t.Context(), task.Spec{}, func(ctx context.Context) error {
			got, err := fallback.Run(ctx, r.plan, func(ctx context.Context, p fallback.Provider) (string, error) {
				return task.Do(ctx, task.Step{Name: "draft", Effect: task.ReadOnly}, func(ctx context.Context) (string, error) { return r.ask(ctx, p) })
			})
			wantAnswer(t, got, err, "b", true)
			_, err = task.Do(ctx, task.Step{Name: "send"}, func(context.Context) (int, error) { return 0, nil })
			return err
		})
		if err != nil || receipt.Outcome != task.Done {
			t.Errorf("the task is %s: %v", receipt.Outcome, err)
		}
	})
}

func TestDeadlineAndBudgetAreShared(t *testing.T) {
	bubble(t, "deadline", func(t *testing.T) {
		r := newRig(llmtest.Always(llmtest.Throttle(time.Second)), llmtest.Always(llmtest.Silence()))
		r.plan.OnOutage = true
		receipt, err := task.Run(t.Context(), task.Spec{Timeout: 10 * time.Second}, func(ctx context.Context) error {
			_, err := r.run(ctx)
			return err
		})
		if b, ok := policy.AsBlocker(err); !ok || b.Stop != policy.StopDeadline || receipt.Took > 10*time.Second {
			t.Errorf("after %v: %v", receipt.Took, err)
		}
		r.wantRequests(t, 2, 1, 0)
	})
	bubble(t, "budget", func(t *testing.T) {
		r := newRig(func(req llmtest.Request) (f llmtest.Fault) {
			if req.Seq > 1 {
				f = llmtest.DailyQuota(time.Hour)
			}
			return f
		})
		// Two calls fit, and so would the whole pipeline on either provider alone.
		receipt, err := task.Run(t.Context(), task.Spec{Budget: budget.Limits{Tokens: 250, RepairShare: -1}}, func(ctx context.Context) error {
			_, err := fallback.Run(ctx, r.plan, func(ctx context.Context, p fallback.Provider) (string, error) {
				if _, err := r.say(ctx, p, "first"); err != nil {
					return "", err
				}
				return r.say(ctx, p, "second")
			})
			return err
		})
		if b, ok := policy.AsBlocker(err); !ok || b.Stop != policy.StopBudget || receipt.Tokens != 220 {
			t.Errorf("after %d tokens: %v", receipt.Tokens, err)
		}
		r.wantRequests(t, 2, 1, 0)
	})
	bubble(t, "cancellation", func(t *testing.T) {
		r := newRig(llmtest.Always(llmtest.Throttle(time.Second)))
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second/2, cancel)
		if _, err := r.run(ctx); !errors.Is(err, context.Canceled) {
			t.Error(err)
		}
		r.wantRequests(t, 1, 0, 0)
	})
}

func TestClientWithoutTheTransport(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(llmtest.Always(llmtest.Throttle(0)))
		r.client.Transport = r.hosts
		got, err := r.run(t.Context())
		wantAnswer(t, got, err, "b", true)
		r.plan.Pin = "a"
		_, err = r.run(t.Context())
		wantStop(t, err, policy.Throttled, "b")
	})
}

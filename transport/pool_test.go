package transport_test

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/chattest"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/store/memory"
	"github.com/retrywise-go/retrywise/task"
	"github.com/retrywise-go/retrywise/transport"
)

func TestPoolSharesCallsByWeight(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		r := newPoolRig(nil, func(c *transport.Config) { c.Pools[0].Members[2].Weight = 4 })
		r.ask(t.Context(), t, 60)
		if a, b, c := r.count("a"), r.count("b"), r.count("c"); a != 10 || b != 10 || c != 40 {
			t.Errorf("the members had %d, %d and %d calls, want 10, 10 and 40", a, b, c)
		}
	})
}

func TestReceiptNamesTheMember(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		r := newPoolRig(nil, func(c *transport.Config) { c.Pools[0].Members[2].Weight = 4 })
		named := map[string]int{}
		for range 6 {
			receipt, _ := task.Run(t.Context(), task.Spec{}, func(ctx context.Context) error {
				r.ask(ctx, t, 1)
				return nil
			})
			if named[receipt.Log[0].Member]++; !strings.Contains(receipt.String(), "MEMBER") {
				t.Error(receipt)
			}
		}
		for _, name := range []string{"a", "b", "c"} {
			if named[name] != r.count(name) {
				t.Errorf("%s had %d calls, and the receipts name %v", name, r.count(name), named)
			}
		}
	})
}

func TestPoolKeepsToEachMembersLimits(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		r := newPoolRig(nil, func(c *transport.Config) {
			c.Pace.RequestsPerMinute, c.Pools[0].Members[1].Pace.RequestsPerMinute = 30, 90
		})
		start := time.Now()
		var wg sync.WaitGroup
		for range 150 {
			wg.Go(func() { r.ask(t.Context(), t, 1) })
		}
		wg.Wait()
		if b, took := r.count("b"), time.Since(start); b < 87 || b > 91 || took > 63*time.Second {
			t.Errorf("b had %d of 150 calls in %v, want 90 in a minute", b, took)
		}
	})
}

func TestPoolPassesOverAndProbes(t *testing.T) {
	for _, tc := range []struct {
		fault llmtest.Fault
		state pace.State
	}{
		{llmtest.BadKey(), pace.Refused},
		{llmtest.Status(http.StatusForbidden), pace.Refused},
		{llmtest.Status(http.StatusNotFound), pace.Refused},
		{llmtest.DailyQuota(0), pace.Closed},
		{llmtest.EmptyBalance(), pace.Closed},
		{llmtest.Overload(), pace.Held},
		{llmtest.Reset(), pace.Held},
		{llmtest.Throttle(time.Minute), pace.Held},
	} {
		bubble(t, tc.fault.String(), func(t *testing.T) {
			r, start := newPoolRig(byMember{"a": tc.fault}), time.Now()
			receipt, _ := task.Run(t.Context(), task.Spec{}, func(ctx context.Context) error {
				r.ask(ctx, t, 1)
				return nil
			})
			if len(receipt.Fallbacks) != 0 || receipt.Attempts != 2 {
				t.Errorf("got %v, want two attempts and no fallback", receipt)
			}
			r.ask(t.Context(), t, 99)
			if took := time.Since(start); took > 11*time.Second || r.count("a") > 10 {
				t.Errorf("100 calls of 0.1 s took %v, and %d went to a", took, r.count("a"))
			}
			if s := r.status("a"); s.State != tc.state || r.status("b").State != pace.Open {
				t.Errorf("got %+v, want a %s and b open", r.Lanes(), tc.state)
			}

			r.set("a", llmtest.Fault{})
			time.Sleep(2 * time.Minute)
			before := r.count("a")
			if r.ask(t.Context(), t, 30); r.count("a")-before < 5 || r.status("a").State != pace.Open {
				t.Errorf("once well, a had %d of 30 calls, and is %+v", r.count("a")-before, r.status("a"))
			}
		})
	}
}

func TestPoolPassesOverASlowMember(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		r := newPoolRig(byMember{"b": llmtest.SlowStart(2 * time.Second)})
		if r.ask(t.Context(), t, 100); r.count("b") > 6 {
			t.Errorf("the slow member had %d of 100 calls", r.count("b"))
		}
	})
}

func TestPoolRacesASilentMember(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		r, start := newPoolRig(byMember{"a": llmtest.Silence()}, func(c *transport.Config) { c.HedgeAfter = 3 * time.Second }), time.Now()
		if r.ask(t.Context(), t, 1); time.Since(start) > 4*time.Second {
			t.Errorf("the call took %v", time.Since(start))
		}
		r.wantOrder(t, "ab")
	})
}

func TestPoolWithNoMemberLeft(t *testing.T) {
	bubble(t, "the stop is that of the one that is ready first", func(t *testing.T) {
		r := newPoolRig(byMember{"a": llmtest.DailyQuota(5 * time.Hour), "b": llmtest.DailyQuota(2 * time.Hour), "c": llmtest.BadKey()})
		for range 3 {
			_, _, err := inTask(t, task.Spec{}, r, chat{})
			if b := wantStop(t, err, policy.StopTerminal, policy.Quota); time.Until(b.ReadyAt).Round(time.Minute) != 2*time.Hour || !strings.Contains(b.Error(), " on b") {
				t.Errorf("got %v, want b's stop", err)
			}
		}
		if n := r.provider.Requests(); n > 5 {
			t.Errorf("%d requests, want at most one and a probe for each member", n)
		}
	})
	bubble(t, "the one that is ready first had no attempt", func(t *testing.T) {
		r := newPoolRig(byMember{"a": llmtest.DailyQuota(time.Hour)}, func(c *transport.Config) { c.Pools[0] = poolOf(poolHost, "a", "b") })
		r.ask(t.Context(), t, 1)
		r.set("b", llmtest.DailyQuota(5*time.Hour))
		_, _, err := inTask(t, task.Spec{}, r, chat{})
		if b := wantStop(t, err, policy.StopTerminal, policy.Quota); !strings.Contains(b.Error(), " on a") {
			t.Errorf("got %v, want a's stop", err)
		}
		r.wantOrder(t, "abb")
	})
	bubble(t, "every key is revoked", func(t *testing.T) {
		r := newPoolRig(byMember{"a": llmtest.BadKey(), "b": llmtest.BadKey(), "c": llmtest.BadKey()})
		for range 2 {
			_, _, err := inTask(t, task.Spec{}, r, chat{})
			wantStop(t, err, policy.StopTerminal, policy.Auth)
		}
		wantRequests(t, r.provider, 4)
	})
	bubble(t, "an outage has one allowance", func(t *testing.T) {
		r := newPoolRig(byMember{"a": llmtest.CutBody(), "b": llmtest.CutBody(), "c": llmtest.CutBody()})
		_, _, err := inTask(t, task.Spec{}, r, chat{})
		wantStop(t, err, policy.StopAttempts, policy.Truncated)
		wantRequests(t, r.provider, policy.Table{}.Row(policy.Truncated).Attempts)
	})
	bubble(t, "a bad request is not taken round", func(t *testing.T) {
		r := newPoolRig(byMember{"a": llmtest.InvalidRequest(0)})
		_, _, err := inTask(t, task.Spec{}, r, chat{})
		wantStop(t, err, policy.StopTerminal, policy.Invalid)
		r.wantOrder(t, "a")
	})
	bubble(t, "a request that all forbid leaves the next its members", func(t *testing.T) {
		forbidden := llmtest.Status(http.StatusForbidden)
		r := newPoolRig(byMember{"a": llmtest.DailyQuota(time.Hour), "b": forbidden, "c": forbidden})
		if _, err := (chat{}).Do(t.Context(), r); err == nil {
			t.Fatal("the call succeeded")
		}
		r.set("c", llmtest.Fault{})
		r.ask(t.Context(), t, 3)
	})
}

func TestPoolMovesACallThatWaits(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		r := newPoolRig(byMember{"a": llmtest.SlowStart(time.Minute)}, func(c *transport.Config) {
			c.Pace.InFlight, c.HedgeAfter, c.Pools[0] = 1, -1, poolOf(poolHost, "a", "b")
		})
		var wg sync.WaitGroup
		for range 20 {
			wg.Go(func() { r.ask(t.Context(), t, 1) })
		}
		if wg.Wait(); r.count("a") != 1 {
			t.Errorf("%d calls waited for the member that was busy", r.count("a")-1)
		}
	})
}

func TestPoolKeepsATaskOnOneMember(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		r := newPoolRig(nil)
		for range 2 {
			_, _ = task.Run(t.Context(), task.Spec{}, func(ctx context.Context) error {
				r.ask(ctx, t, 3)
				r.set("b", llmtest.Throttle(5*time.Second))
				defer r.set("b", llmtest.Fault{})
				r.ask(ctx, t, 3)
				return nil
			})
		}
		r.wantOrder(t, "aaaaaa"+"bbbb"+"ccc")
	})
	bubble(t, "unless that costs a wait", func(t *testing.T) {
		r, start := newPoolRig(nil, func(c *transport.Config) { c.Pace.RequestsPerMinute = 6 }), time.Now()
		_, _ = task.Run(t.Context(), task.Spec{}, func(ctx context.Context) error {
			r.ask(ctx, t, 3)
			return nil
		})
		if r.wantOrder(t, "abc"); time.Since(start) > time.Second {
			t.Errorf("the task took %v", time.Since(start))
		}
	})
}

func TestPoolWithRoutes(t *testing.T) {
	spent := llmtest.DailyQuota(time.Hour)
	withRoute := func(c *transport.Config) {
		c.Fallback = []transport.Route{{Name: "spare", From: poolHost, BaseURL: "https://second.test/v1"}}
		c.Pools = append(c.Pools, poolOf("second.test", "x", "y"))
	}
	reserve := func(c *transport.Config) {
		c.Fallback = []transport.Route{{From: poolHost, BaseURL: "https://" + poolHost + "/v1", APIKey: keyOf("z")}}
	}
	for _, tc := range []struct {
		faults          byMember
		change          func(*transport.Config)
		order, fellBack string
	}{
		{byMember{"a": spent, "b": llmtest.Throttle(time.Minute)}, withRoute, "abc", ""},
		{byMember{"a": spent, "b": llmtest.BadKey(), "c": llmtest.Throttle(time.Minute)}, withRoute, "abcx", "true"},
		{byMember{"a": spent, "b": spent, "c": spent, "x": llmtest.BadKey()}, withRoute, "abcxy", "true"},
		{byMember{"a": spent, "b": spent, "c": spent}, reserve, "abcz", "true"},
	} {
		bubble(t, tc.order, func(t *testing.T) {
			r := newPoolRig(tc.faults, tc.change)
			resp, err := r.RoundTrip(chat{}.Request(t.Context()))
			if err != nil || resp.StatusCode != http.StatusOK {
				t.Fatal(resp, err)
			}
			defer resp.Body.Close()
			member := strings.TrimSuffix(tc.order[len(tc.order)-1:], "z")
			if r.wantOrder(t, tc.order); resp.Header.Get(transport.HeaderFellBack) != tc.fellBack || resp.Header.Get(transport.HeaderMember) != member {
				t.Errorf("got the headers %v", resp.Header)
			}
		})
	}
}

func TestPoolReplaysWhicheverMemberAnswered(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		spec := task.Spec{ID: "job", Store: memory.New()}
		first := newPoolRig(byMember{"a": llmtest.BadKey()}, func(c *transport.Config) {
			c.Pools[0].Members[1].BaseURL, c.Pools[0].Members[1].Model = "https://east.test", "east"
		})
		second := newPoolRig(nil, func(c *transport.Config) { c.Pools = nil })
		for _, r := range []*poolRig{first, second} {
			_, _ = task.Run(t.Context(), spec, func(ctx context.Context) error {
				r.ask(ctx, t, 2)
				return &policy.Blocker{Stop: policy.StopWait, Class: policy.Throttled}
			})
		}
		first.wantOrder(t, "abb")
		second.wantOrder(t, "")
	})
}

func TestPoolUnderABudget(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		r := newPoolRig(byMember{"a": llmtest.BadKey()}, func(c *transport.Config) {
			c.Pools[0].Members[1].Model, c.Pools[0].Members[2].Model = "unlisted-deployment", "dearer"
		})
		prices := budget.Prices{chattest.Model: {Input: 1, Output: 1}, "dearer": {Input: 2, Output: 2}}
		for _, rate := range []float64{1, 2} {
			_, receipt, err := inTask(t, task.Spec{Budget: budget.Limits{USD: 1, Prices: prices}}, r, chat{MaxTokens: 50})
			if err != nil {
				t.Fatal(err)
			}
			last := receipt.Log[len(receipt.Log)-1]
			if want := (budget.Price{Input: rate, Output: rate}).Cost(last.Usage); last.Cost != want || want == 0 {
				t.Errorf("%s cost %v, want %v", last.Model, last.Cost, want)
			}
		}
		_, _, err := inTask(t, task.Spec{Budget: budget.Limits{Tokens: 10}}, r, chat{MaxTokens: 50})
		wantStop(t, err, policy.StopBudget, "")
		r.wantOrder(t, "abc")
	})
}

func TestPoolLeavesAWriteInDoubtWhereItIs(t *testing.T) {
	const write = `{"model":"m","input":"hi","background":true}`
	for key, want := range map[string]string{"": "ab", "once": "abbbb"} {
		bubble(t, key, func(t *testing.T) {
			r := newPoolRig(byMember{"a": llmtest.BadKey(), "b": llmtest.LostReply()})
			r.Transport = transport.New(transport.Config{
				Base: r.provider, Pools: []transport.Pool{poolOf(poolHost, "a", "b", "c")},
				Policy: policy.Table{Rows: map[policy.Class]policy.Row{policy.Unavailable: {Attempts: 5}}},
			})
			req, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, "https://"+poolHost+"/v1/responses", strings.NewReader(write))
			req.Header.Set("Idempotency-Key", key)
			if _, err := chattest.Send(r, req); err == nil {
				t.Error("the call succeeded")
			}
			r.wantOrder(t, want)
		})
	}
}

func TestPoolOverASecondTransport(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		r := newPoolRig(byMember{"a": llmtest.BadKey(), "b": llmtest.DailyQuota(time.Hour)}, func(c *transport.Config) { c.Base = over(c.Base) })
		_, receipt, err := inTask(t, task.Spec{}, r, chat{})
		if r.wantOrder(t, "abc"); err != nil || receipt.Attempts != 3 {
			t.Errorf("got %v and %v", receipt, err)
		}
	})
}

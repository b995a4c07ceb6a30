package failover_test

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/store/memory"
	"github.com/retrywise-go/retrywise/task"
	"github.com/retrywise-go/retrywise/transport"
)

// A standby is the provider a, and two alternates that share one fake.
type standby struct{ first, others *llmtest.Provider }

func newStandby(first llmtest.Config, others llmtest.Fault) standby {
	return standby{llmtest.New(first), llmtest.New(llmtest.Config{Fault: llmtest.Always(others)})}
}

func (s standby) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.URL.Host == "a" {
		return s.first.RoundTrip(req)
	}
	return s.others.RoundTrip(req)
}

func eachWay(t *testing.T, test func(*testing.T, func(http.RoundTripper) work)) {
	for name, way := range ways {
		t.Run(name, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(t, way) }) })
	}
}

// runWorkers has 16 workers make ten calls each, and returns how many failed.
func runWorkers(ctx context.Context, do work) int32 {
	var failed atomic.Int32
	var workers sync.WaitGroup
	for range 16 {
		workers.Go(func() {
			for range 10 {
				if do(ctx) != nil {
					failed.Add(1)
				}
			}
		})
	}
	workers.Wait()
	return failed.Load()
}

func TestUselessAlternatesCostABatchNoCall(t *testing.T) {
	limited := llmtest.Config{Latency: time.Second, Limits: llmtest.Limits{RequestsPerMinute: 40, Window: llmtest.FixedWindow}}
	for _, fault := range []llmtest.Fault{
		llmtest.DailyQuota(6 * time.Hour), llmtest.EmptyBalance(), llmtest.Throttle(time.Hour), llmtest.Overload(), llmtest.ContextOverflow(),
	} {
		t.Run(fault.String(), func(t *testing.T) {
			eachWay(t, func(t *testing.T, way func(http.RoundTripper) work) {
				start := time.Now()
				// The limit lets the last of the 160 calls through in the fourth minute.
				if failed := runWorkers(t.Context(), way(newStandby(limited, fault))); failed > 0 || time.Since(start) > 6*time.Minute {
					t.Errorf("%d calls failed, and the batch took %v", failed, time.Since(start))
				}
			})
		})
	}
}

func TestWorkGoesBackOnceAndHeedsTheHint(t *testing.T) {
	eachWay(t, func(t *testing.T, way func(http.RoundTripper) work) {
		const hint = 20 * time.Second
		s := newStandby(llmtest.Config{Script: []llmtest.Fault{llmtest.Throttle(hint), {}, llmtest.Throttle(hint)}}, llmtest.DailyQuota(time.Hour))
		do := way(s)
		// The first call finds that the alternates are spent, so the second does not leave.
		for i, want := range [][]policy.Class{{policy.Throttled, policy.Quota, policy.Quota}, nil} {
			receipt, err := task.Run(t.Context(), task.Spec{ID: "job", Store: memory.New()}, do)
			var classes []policy.Class
			for _, move := range receipt.Fallbacks {
				classes = append(classes, move.Class)
			}
			if err != nil || receipt.Took < hint || receipt.Took > 2*hint || !slices.Equal(classes, want) {
				t.Errorf("call %d: %v\n%v", i, err, receipt)
			}
		}
		if s.first.Requests() != 4 || s.others.Requests() != 2 {
			t.Errorf("got %d and %d requests, want 4 and 2", s.first.Requests(), s.others.Requests())
		}
	})
}

func TestWorkGoesBackOnlyToALimitThatItCanWaitFor(t *testing.T) {
	for name, c := range map[string]struct {
		hint, deadline time.Duration
		others         llmtest.Fault
		class          policy.Class
	}{
		"past MaxWait":      {10 * time.Minute, time.Hour, llmtest.DailyQuota(time.Hour), policy.Throttled},
		"past the deadline": {20 * time.Second, 10 * time.Second, llmtest.DailyQuota(time.Hour), policy.Throttled},
		"a bad key is told": {20 * time.Second, time.Hour, llmtest.BadKey(), policy.Auth},
	} {
		t.Run(name, func(t *testing.T) {
			eachWay(t, func(t *testing.T, way func(http.RoundTripper) work) {
				ctx, cancel := context.WithTimeout(t.Context(), c.deadline)
				defer cancel()
				s := newStandby(llmtest.Config{Fault: llmtest.Always(llmtest.Throttle(c.hint))}, c.others)
				receipt, err := task.Run(ctx, task.Spec{}, way(s))
				if b, ok := policy.AsBlocker(err); !ok || b.Class != c.class || s.first.Requests() != 1 || receipt.Took > time.Second {
					t.Errorf("after %d requests: %v\n%v", s.first.Requests(), err, receipt)
				}
			})
		})
	}
}

func TestShortOutageIsSatOutIfTheRouteIsSpent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		s := newStandby(llmtest.Config{Fault: func(llmtest.Request) (f llmtest.Fault) {
			if time.Since(start) < 5*time.Second {
				f = llmtest.Overload()
			}
			return f
		}}, llmtest.EmptyBalance())
		m := clientOf("a", transport.New(transport.Config{Base: s, FallbackOnOutage: true, Fallback: []transport.Route{{From: "a", BaseURL: "https://b/v1"}}}))
		if failed := runWorkers(t.Context(), func(ctx context.Context) error { return greet(ctx, m) }); failed > 0 {
			t.Errorf("%d calls failed", failed)
		}
	})
}

package transport_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/store/memory"
	"github.com/retrywise-go/retrywise/task"
	"github.com/retrywise-go/retrywise/transport"
)

// besideACrowd keeps 200 requests of one tenant open, each a task. From the first wave on it makes
// calls as each of the others, and returns the longest that each took.
func besideACrowd(t *testing.T, rt *transport.Transport, others ...task.Spec) []time.Duration {
	ctx, cancel := context.WithCancel(t.Context())
	call := func(s task.Spec) error {
		_, err := task.Run(ctx, s, func(ctx context.Context) error {
			_, err := chat{MaxTokens: 2000}.Do(ctx, rt)
			return err
		})
		return err
	}
	var crowd sync.WaitGroup
	for range 200 {
		crowd.Go(func() {
			for ctx.Err() == nil {
				if err := call(task.Spec{Tenant: "noisy"}); err != nil && ctx.Err() == nil {
					t.Errorf("a call of the crowd failed: %v", err)
					return
				}
			}
		})
	}
	time.Sleep(200 * time.Millisecond)
	took := make([]time.Duration, len(others))
	for i := range 4 * len(others) {
		i %= len(others)
		start := time.Now()
		if err := call(others[i]); err != nil {
			t.Error(err)
		}
		took[i] = max(took[i], time.Since(start))
		time.Sleep(1300 * time.Millisecond)
	}
	cancel()
	crowd.Wait()
	return took
}

func TestACrowdDoesNotKeepOthersWaiting(t *testing.T) {
	limited := func(h llmtest.Hints) llmtest.Limits {
		return llmtest.Limits{RequestsPerMinute: 200, RequestBurst: 5, Hints: h}
	}
	tight := func(s budget.Store) *budget.Ledger { // it covers about ten calls at once
		return budget.New(budget.Config{Name: "all", Store: s, Limits: budget.Limits{Tokens: 30_000}})
	}
	twoKeys := []transport.Pool{{Host: chat{}.Request(t.Context()).URL.Host, Members: []transport.Member{{APIKey: "one"}, {APIKey: "two"}}}}
	for name, c := range map[string]struct {
		limits llmtest.Limits
		config transport.Config
	}{
		"set rate":         {limited(llmtest.NoHints), transport.Config{Pace: pace.Limits{RequestsPerMinute: 200}}},
		"set InFlight":     {config: transport.Config{Pace: pace.Limits{InFlight: 4}}},
		"limit headers":    {limits: limited(llmtest.LimitHeaders)},
		"Retry-After only": {limits: limited(llmtest.RetryAfterOnly)},
		"no hints":         {limits: limited(llmtest.NoHints)},
		"pool":             {limited(llmtest.LimitHeaders), transport.Config{Pools: twoKeys}},
		"budget":           {config: transport.Config{Budget: tight(nil)}},
		"stored budget":    {config: transport.Config{Budget: tight(memory.New())}},
		"budget and rate":  {config: transport.Config{Budget: tight(nil), Pace: pace.Limits{RequestsPerMinute: 200}}},
	} {
		bubble(t, name, func(t *testing.T) {
			c.config.Base = llmtest.New(llmtest.Config{Latency: time.Second, RejectLatency: 50 * time.Millisecond, Limits: c.limits, NoLog: true})
			took := besideACrowd(t, transport.New(c.config), task.Spec{Tenant: "quiet"}, task.Spec{Tenant: "noisy", Priority: 1})
			if t.Logf("at worst the quiet tenant took %v, and the higher priority %v", took[0], took[1]); slices.Max(took) > 3*time.Second {
				t.Error("want each answered within 3 s")
			}
		})
	}
}

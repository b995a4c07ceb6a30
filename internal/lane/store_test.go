package lane_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/retrywise-go/retrywise/internal/lane"
	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/policy"
)

// memoryStore keeps the record of one lane.
type memoryStore struct {
	latency time.Duration

	mu     sync.Mutex
	record string
	calls  int
}

func (s *memoryStore) do(ctx context.Context, step func()) error {
	select {
	case <-time.After(s.latency):
	case <-ctx.Done():
		return ctx.Err()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls++
	step()
	return nil
}

func (s *memoryStore) Closure(ctx context.Context, _ string) (record string, err error) {
	err = s.do(ctx, func() { record = s.record })
	return record, err
}

func (s *memoryStore) SwapClosure(ctx context.Context, _, old, next string, _ time.Duration) (swapped bool, err error) {
	err = s.do(ctx, func() {
		if swapped = s.record == old; swapped {
			s.record = next
		}
	})
	return swapped, err
}

type memoryPacer struct {
	memoryStore
	held, requests, tokens time.Time
}

func (s *memoryPacer) Pace(ctx context.Context, _ string, d pace.Draw) (delay pace.Delay, err error) {
	err = s.do(ctx, func() {
		now := time.Now()
		hold, requests, tokens := max(s.held.Sub(now), d.Hold), max(s.requests.Sub(now), 0), max(s.tokens.Sub(now), 0)
		delay = pace.Delay{Hold: hold, Wait: max(0, requests-d.Requests.Slack, tokens-d.Tokens.Slack)}
		if s.held = now.Add(hold); d.Force || delay == (pace.Delay{}) {
			s.requests, s.tokens = now.Add(requests+d.Requests.Cost), now.Add(tokens+d.Tokens.Cost)
		}
	})
	return delay, err
}

func TestClosedLaneSurvivesARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &memoryStore{latency: time.Millisecond}
		quota := policy.Failure{Class: policy.Quota, ReadyAt: time.Now().Add(8 * time.Hour), ReadySource: "midnight"}
		attempt(t, lane.New(lane.Config{}), lane.Request{Store: store}, quota)

		restarted, p := lane.New(lane.Config{Store: store}), &provider{}
		if failed, _ := batch(restarted, p, 64, jobs(64, 1, 0, 0)); failed != 64 || p.sent() != 0 {
			t.Errorf("%d failed, %d sent", failed, p.sent())
		}
		if b := stopped(t, restarted, lane.Request{}, policy.StopTerminal, policy.Quota); !b.ReadyAt.Equal(quota.ReadyAt) {
			t.Errorf("ReadyAt %v", b.ReadyAt)
		}

		time.Sleep(time.Minute)
		attempt(t, lane.New(lane.Config{Store: store}), lane.Request{}, policy.Failure{})
		attempt(t, restarted, lane.Request{}, policy.Failure{})
		if store.record != "" {
			t.Errorf("a reopened lane left %s", store.record)
		}
	})
}

func TestProcessesShareOneProbe(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := lane.Config{Store: &memoryStore{}}
		a, b := lane.New(config), lane.New(config)
		if got := probeMinutes(t, noCredit, a, b); !slices.Equal(got, probeSchedule) {
			t.Errorf("requests at minutes %v, want %v", got, probeSchedule)
		}
		// Each has read the record too lately to read it again, so the swap must decide.
		admit(t, a, lane.Request{})
		time.Sleep(15*time.Minute - time.Second)
		stopped(t, a, lane.Request{}, policy.StopTerminal, policy.Billing)
		stopped(t, b, lane.Request{}, policy.StopTerminal, policy.Billing)
		time.Sleep(time.Second)
		admit(t, a, lane.Request{})
		stopped(t, b, lane.Request{}, policy.StopTerminal, policy.Billing)
	})
}

func TestRecordFormat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const closed = `,"class":"quota","gap_ns":60000000000,"next_probe":"2000-01-01T00:01:00Z"}`
		stopped(t, lane.New(lane.Config{Store: &memoryStore{record: `{"v":1` + closed}}), lane.Request{}, policy.StopTerminal, policy.Quota)
		for _, unreadable := range []string{`{"v":2` + closed, "{", "null"} {
			admit(t, lane.New(lane.Config{Store: &memoryStore{record: unreadable}}), lane.Request{})
		}
	})
}

func TestOpenLaneRarelyReadsTheStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &memoryStore{}
		batch(lane.New(lane.Config{Store: store}), &provider{latency: 10 * time.Millisecond}, 1, jobs(1000, 1, 0, 0))
		if store.calls != 2 {
			t.Errorf("%d store calls in ten seconds", store.calls)
		}
	})
}

func TestPacingGoesOnWhenTheStoreHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &memoryPacer{memoryStore: memoryStore{latency: time.Hour}}
		lanes := lane.New(lane.Config{Store: store, Limits: pace.Limits{RequestsPerMinute: 60}})
		p := &provider{}
		failed, took := batch(lanes, p, 8, jobs(120, 1, 0, 0))
		if most := busiestMinute(p.arrivals, func(int) int64 { return 1 }); failed != 0 || took > 130*time.Second || most > 61 {
			t.Errorf("%d failed in %v, with %d in one minute", failed, took, most)
		}

		attempt(t, lanes, lane.Request{}, noCredit)
		time.Sleep(10 * time.Second)
		store.latency = 0
		stopped(t, lanes, lane.Request{}, policy.StopTerminal, policy.Billing)
		if store.record == "" {
			t.Error("the closure was not saved once the store was back")
		}
	})
}

func TestProcessesShareSetLimits(t *testing.T) {
	for _, c := range []struct {
		limits pace.Limits
		ideal  time.Duration
	}{
		{pace.Limits{RequestsPerMinute: 300}, 80 * time.Second},
		{pace.Limits{TokensPerMinute: 100_000}, 240 * time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			config := lane.Config{Limits: c.limits, Store: &memoryPacer{memoryStore: memoryStore{latency: time.Millisecond}}}
			p, start := &provider{latency: 2 * time.Second, requests: requestBucket()}, time.Now()
			if c.limits.TokensPerMinute > 0 {
				p.requests, p.tokens = nil, &leakyBucket{perMinute: 100_000, size: 20_000}
			}
			var wg sync.WaitGroup
			for seed := range uint64(4) {
				wg.Go(func() { batch(lane.New(config), p, 16, jobs(100, seed, 0.2, 800)) })
			}
			wg.Wait()
			if took := time.Since(start); p.rejected != 0 || took > c.ideal*100/88 {
				t.Errorf("%+v: %d rejected in %v", c.limits, p.rejected, took)
			}
		})
	}
}

func TestProcessesShareHolds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := lane.Config{Store: &memoryPacer{}}
		a, b := lane.New(config), lane.New(config)
		hold(t, a, lane.Request{}, time.Now().Add(30*time.Second))
		until := a.Snapshot()[0].HeldUntil
		if attempt(t, b, lane.Request{}, policy.Failure{}); time.Now().Before(until) || until.IsZero() {
			t.Errorf("the other process left at %v, in a hold until %v", time.Now(), until)
		}
	})
}

package lane_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/retrywise-go/retrywise/internal/lane"
	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/policy"
)

const callersWait = 10 * time.Second

// hangUp has three callers cancel, so far apart, after each was kept so long in the lane.
func hangUp(lanes *lane.Lanes, apart, waited time.Duration) {
	for range 3 {
		time.Sleep(apart)
		lanes.HungUp(&testKey, time.Now().Add(-callersWait), waited)
	}
}

// crowd starts so many urgent calls, which cannot be cancelled and end as soon as they are let go.
func crowd(t *testing.T, lanes *lane.Lanes, wg *sync.WaitGroup, n int) {
	for range n {
		wg.Go(func() { attempt(t, lanes, within(4*time.Minute), policy.Failure{}) })
	}
	synctest.Wait()
}

func TestCallThatWouldBeCancelledLetsLaterOnesGoFirst(t *testing.T) {
	for name, c := range map[string]struct {
		apart, waited, ago time.Duration
		overtaken          bool
	}{
		"callers hang up":            {time.Second, callersWait, 0, true},
		"one task was cancelled":     {0, callersWait, 0, false},
		"the lane had not kept them": {time.Second, time.Millisecond, 0, false},
		"that was long ago":          {time.Second, callersWait, 6 * time.Minute, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			lanes := limited(pace.Limits{RequestsPerMinute: 60})
			hangUp(lanes, c.apart, c.waited)
			time.Sleep(c.ago)
			var wg sync.WaitGroup
			crowd(t, lanes, &wg, 15)
			var first time.Duration
			cancellable := within(4 * time.Minute)
			cancellable.Began = time.Now()
			wg.Go(func() { first = attempt(t, lanes, cancellable, policy.Failure{}) })
			synctest.Wait()
			if s := lanes.Snapshot()[0]; s.Queued != 15 {
				t.Errorf("%s: %d calls are said to wait, want 15", name, s.Queued)
			}
			second := attempt(t, lanes, within(4*time.Minute), policy.Failure{})
			if wg.Wait(); first > second != c.overtaken || first > 20*time.Second {
				t.Errorf("%s: the first call waited %v, and the second %v", name, first, second)
			}
		})
	}
}

func TestPresumedDeadlineLeavesAStatedOneInForce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lanes := limited(pace.Limits{RequestsPerMinute: 2})
		hangUp(lanes, time.Second, callersWait)
		var wg sync.WaitGroup
		crowd(t, lanes, &wg, 2)
		r := within(25 * time.Second)
		r.Began = time.Now()
		_, err := admitNow(t.Context(), lanes, r)
		if b, ok := policy.AsBlocker(err); !ok || b.Stop != policy.StopDeadline || time.Now().After(r.Deadline) {
			t.Errorf("got %v after %v", err, time.Since(r.Began))
		}
		wg.Wait()
	})
}

func TestParkedCallsCountTowardsMaxQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lanes := limited(pace.Limits{RequestsPerMinute: 60, MaxQueue: 30})
		hangUp(lanes, time.Second, callersWait)
		var wg sync.WaitGroup
		crowd(t, lanes, &wg, 30)
		ctx, cancel := context.WithCancel(t.Context())
		wg.Go(func() {
			if _, err := admitNow(ctx, lanes, lane.Request{Key: testKey, Began: time.Now()}); !errors.Is(err, context.Canceled) {
				t.Errorf("got %v", err)
			}
		})
		synctest.Wait()
		stopped(t, lanes, lane.Request{Began: time.Now()}, policy.StopWait, policy.Throttled)
		stopped(t, lanes, lane.Request{}, policy.StopWait, policy.Throttled)
		cancel()
		synctest.Wait()
		if s := lanes.Snapshot()[0]; s.Queued != 29 {
			t.Errorf("%d calls are said to wait, want 29", s.Queued)
		}
		wg.Wait()
	})
}

func TestCallThatCanGoElsewhereIsNotParkedForAHold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lanes := limited(pace.Limits{})
		hangUp(lanes, time.Second, callersWait)
		ready := time.Now().Add(time.Minute)
		for range 3 {
			attempt(t, lanes, lane.Request{}, policy.Failure{Class: policy.Throttled, Status: 429, ReadyAt: ready})
		}
		stopped(t, lanes, lane.Request{Began: time.Now(), Patience: time.Now().Add(time.Second)}, policy.StopWait, policy.Throttled)
	})
}

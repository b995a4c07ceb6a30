package lane_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/retrywise-go/retrywise/internal/lane"
	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/policy"
)

func within(d time.Duration) lane.Request {
	return lane.Request{Key: testKey, Deadline: time.Now().Add(d)}
}

// arrive starts n calls at even gaps, each with the given time, and returns how many were answered in it.
func arrive(t *testing.T, lanes *lane.Lanes, p *provider, n int, gap, allowed time.Duration) (answered int) {
	var mu sync.Mutex
	var wg sync.WaitGroup
	for range n {
		wg.Go(func() {
			ctx, cancel := context.WithTimeout(t.Context(), allowed)
			defer cancel()
			if call(ctx, lanes, p, job{}, within(allowed)) == nil && ctx.Err() == nil {
				mu.Lock()
				defer mu.Unlock()
				answered++
			}
		})
		time.Sleep(gap)
	}
	wg.Wait()
	return answered
}

func TestHopelessRetryLeavesItsRoomToOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lanes := limited(pace.Limits{RequestsPerMinute: 60})
		batch(lanes, &provider{latency: 10 * time.Second}, 1, jobs(3, 1, 0, 0))
		retry := func(left time.Duration) lane.Request { return lane.Request{Attempt: 2, Deadline: time.Now().Add(left)} }
		admit(t, lanes, retry(9*time.Second)) // no other call is short of time yet
		stopped(t, lanes, within(time.Second/2), policy.StopDeadline, policy.Throttled)
		time.Sleep(2 * time.Second)
		if b := stopped(t, lanes, retry(9*time.Second), policy.StopDeadline, policy.Throttled); b.ReadyAt.IsZero() {
			t.Error("the stop has no ready time")
		}
		admit(t, lanes, retry(11*time.Second))
		admit(t, lanes, within(9*time.Second)) // it may be a quicker kind of call
	})
}

// The lane has learned a gap of about 5 s, and replies take 10 s.
func TestLoneCallLeavesWhileThereIsTimeForItsReply(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lanes := limited(pace.Limits{})
		batch(lanes, &provider{requests: &leakyBucket{perMinute: 12, size: 1}, hints: exactHints, latency: 10 * time.Second}, 8, jobs(80, 1, 0, 0))
		admit(t, lanes, lane.Request{})
		if _, waited := admit(t, lanes, lane.Request{}); waited < 3*time.Second {
			t.Fatalf("a call with no deadline waited only %v", waited)
		}
		if _, waited := admit(t, lanes, within(12*time.Second)); waited > 2*time.Second {
			t.Errorf("waited %v", waited)
		}
	})
}

// Overload teaches a pace of about one call a second. A minute's rest then refills the bucket.
func TestBurstUsesTheRoomThatARestSavedUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lanes := limited(pace.Limits{})
		p := &provider{requests: &leakyBucket{perMinute: 60, size: 60}, hints: roundedHints, latency: 4 * time.Second, rejectLatency: 50 * time.Millisecond}
		arrive(t, lanes, p, 600, time.Second/2, 10*time.Second)
		time.Sleep(time.Minute)
		if answered := arrive(t, lanes, p, 50, time.Second/4, 10*time.Second); answered < 40 {
			t.Errorf("%d of 50 were answered", answered)
		}
	})
}

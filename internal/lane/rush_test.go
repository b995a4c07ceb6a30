package lane_test

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/retrywise-go/retrywise/internal/lane"
	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/policy"
)

// spent returns lanes whose next attempt is a minute away.
func spent(t *testing.T) *lane.Lanes {
	lanes := limited(pace.Limits{RequestsPerMinute: 1})
	admit(t, lanes, lane.Request{})
	return lanes
}

// stopEarly makes a call that has ten seconds, and returns how long it took to be told that they are too few.
func stopEarly(t *testing.T, lanes *lane.Lanes) time.Duration {
	r, start := within(10*time.Second), time.Now()
	if _, err := admitNow(t.Context(), lanes, r); err == nil {
		t.Error("the call was let go")
	}
	lanes.Dismiss(t.Context(), &r)
	return time.Since(start)
}

func TestWorkerDoesNotRunThroughItsItems(t *testing.T) {
	for _, between := range []time.Duration{0, 100 * time.Millisecond} {
		synctest.Test(t, func(t *testing.T) {
			lanes, items := spent(t), 0
			for end := time.Now().Add(45 * time.Second); time.Now().Before(end); items++ {
				if took := stopEarly(t, lanes); took > 10*time.Second || items < 8 && took > 0 {
					t.Errorf("stop %d took %v", items, took)
				}
				time.Sleep(between)
			}
			if items > 20 {
				t.Errorf("%d items failed, %v apart", items, between)
			}
		})
	}
}

func TestCallsThatComeOnTheirOwnAreStoppedEarly(t *testing.T) {
	for _, gap := range []time.Duration{0, time.Millisecond, 20 * time.Millisecond, 300 * time.Millisecond} {
		synctest.Test(t, func(t *testing.T) {
			lanes := spent(t)
			var wg sync.WaitGroup
			for range 100 {
				wg.Go(func() {
					if took := stopEarly(t, lanes); took > time.Second/2 {
						t.Errorf("with gaps of %v, a stop took %v", gap, took)
					}
				})
				time.Sleep(gap)
			}
			wg.Wait()
		})
	}
}

func TestItemsUnderOneDeadlineAreStoppedEarly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lanes, r, start := spent(t), within(10*time.Second), time.Now()
		for range 100 {
			stopped(t, lanes, r, policy.StopDeadline, policy.Throttled)
			lanes.Dismiss(t.Context(), &r)
		}
		if took := time.Since(start); took > 10*time.Millisecond {
			t.Errorf("took %v", took)
		}
	})
}

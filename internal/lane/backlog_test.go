package lane_test

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/lane"
	"github.com/retrywise-go/retrywise/internal/ratelimit"
	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/policy"
)

func TestMaxQueueRefusesNewCallsOnly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lanes := limited(pace.Limits{RequestsPerMinute: 60, MaxQueue: 3})
		enqueue(t, lanes, 4, lane.Request{})
		if b := stopped(t, lanes, lane.Request{}, policy.StopWait, policy.Throttled); time.Until(b.ReadyAt).Round(time.Second) != 4*time.Second {
			t.Errorf("ready in %v, behind three calls a second apart", time.Until(b.ReadyAt))
		}
		admit(t, lanes, lane.Request{Attempt: 2})
	})
}

func TestOverloadedLaneSendsSmallCallsFirst(t *testing.T) {
	for overloaded, want := range map[bool]time.Duration{false: 3 * time.Second, true: time.Second} {
		synctest.Test(t, func(t *testing.T) {
			lanes, deadline := limited(pace.Limits{RequestsPerMinute: 60}), time.Now().Add(time.Minute)
			admit(t, lanes, lane.Request{})
			enqueue(t, lanes, 2, lane.Request{Input: 1000, Deadline: deadline})
			if overloaded {
				stopped(t, lanes, lane.Request{Deadline: time.Now().Add(time.Second)}, policy.StopDeadline, policy.Throttled)
			}
			if _, waited := admit(t, lanes, lane.Request{Input: 10, Deadline: deadline}); waited.Round(time.Second) != want {
				t.Errorf("overloaded %t: the small call waited %v", overloaded, waited)
			}
		})
	}
}

func TestOnlyALoneCallIsSentWithoutTimeForItsReply(t *testing.T) {
	for _, behind := range []int{0, 1} {
		synctest.Test(t, func(t *testing.T) {
			lanes := limited(pace.Limits{InFlight: 1})
			batch(lanes, &provider{latency: 20 * time.Second}, 1, jobs(1, 1, 0, 0))
			open, _ := admit(t, lanes, lane.Request{})
			time.AfterFunc(20*time.Second, func() { open.Done(budget.Usage{}, true) })
			time.AfterFunc(time.Second, func() {
				for range behind {
					admit(t, lanes, lane.Request{})
				}
			})
			_, err := admitNow(t.Context(), lanes, lane.Request{Key: testKey, Deadline: time.Now().Add(30 * time.Second)})
			if (err != nil) != (behind > 0) {
				t.Errorf("with %d behind it: %v", behind, err)
			}
			time.Sleep(time.Minute)
		})
	}
}

// Replies take 20 s, so a call with 24 s has 4 s to wait. One with 15 s may be a quicker kind, and waits a third of that.
func TestWaiterStopsWhileThereIsStillTimeForAReply(t *testing.T) {
	for deadline, want := range map[time.Duration]time.Duration{24 * time.Second: 4 * time.Second, 15 * time.Second: 5 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			lanes := limited(pace.Limits{InFlight: 1})
			batch(lanes, &provider{latency: 20 * time.Second}, 1, jobs(3, 1, 0, 0))
			admit(t, lanes, lane.Request{})
			enqueue(t, lanes, 1, lane.Request{})
			start := time.Now()
			_, err := admitNow(t.Context(), lanes, lane.Request{Key: testKey, Deadline: start.Add(deadline)})
			if b, ok := policy.AsBlocker(err); !ok || b.Stop != policy.StopDeadline || time.Since(start).Round(time.Millisecond) != want {
				t.Errorf("with %v: %v after %v, want a stop after %v", deadline, err, time.Since(start), want)
			}
		})
	}
}

func TestLoneRefusalIsForgotten(t *testing.T) {
	for _, class := range []policy.Class{policy.Throttled, policy.Unavailable, policy.Quota, policy.Billing} {
		synctest.Test(t, func(t *testing.T) {
			lanes := limited(pace.Limits{})
			ticket, _ := admit(t, lanes, lane.Request{})
			ticket.Report(&lane.Result{
				Now: time.Now(),
				Failure: policy.Failure{
					Class: class, Status: 429, ReadyAt: time.Now().Add(3 * time.Hour),
					Limit: policy.Limit{Unit: policy.Requests, Amount: 3, Window: time.Minute},
				},
				Limits: ratelimit.Observed{Requests: ratelimit.Meter{Limit: 3, Reset: time.Minute}},
			})
			ticket.Done(budget.Usage{}, false)
			time.Sleep(7 * time.Minute)
			var wg sync.WaitGroup
			start, p := time.Now(), &provider{latency: 20 * time.Second}
			for range 50 {
				wg.Go(func() {
					if err := call(t.Context(), lanes, p, job{}, lane.Request{}); err != nil || time.Since(start) > 23*time.Second {
						t.Errorf("%s: %v after %v", class, err, time.Since(start))
					}
				})
			}
			wg.Wait()
		})
	}
}

func TestWeakEvidenceClosesALaneOnlyTwiceInARow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lanes, unsure := limited(pace.Limits{}), policy.Failure{Class: policy.Quota, Unsure: true}
		for _, f := range []policy.Failure{unsure, {}, unsure, unsure} {
			attempt(t, lanes, lane.Request{}, f)
		}
		stopped(t, lanes, lane.Request{}, policy.StopTerminal, policy.Quota)
	})
}

func TestProbesNestedCallIsSent(t *testing.T) {
	for _, f := range []policy.Failure{noCredit, unavailable} {
		synctest.Test(t, func(t *testing.T) {
			lanes := limited(pace.Limits{})
			for range 2 {
				batch(lanes, &provider{fault: always(f)}, 64, jobs(200, 1, 0, 0))
				time.Sleep(time.Until(lanes.Snapshot()[0].HeldUntil))
			}
			admit(t, lanes, lane.Request{})
			if _, waited := admit(t, lanes, lane.Request{Nested: true}); waited != 0 || lanes.Snapshot()[0].State == pace.Open {
				t.Errorf("%s: waited %v in %+v", f.Class, waited, lanes.Snapshot()[0])
			}
		})
	}
}

func TestNestedCallPassesALearnedCap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lanes := limited(pace.Limits{})
		admit(t, lanes, lane.Request{})
		time.Sleep(time.Second)
		for range 4 {
			attempt(t, lanes, lane.Request{}, throttle(time.Now(), 0))
			time.Sleep(20 * time.Millisecond)
		}
		if s := lanes.Snapshot()[0]; s.LearnedInFlight != 1 {
			t.Fatalf("status %+v", s)
		}
		enqueue(t, lanes, 2, lane.Request{Attempt: 3, Last: true})
		if _, waited := admit(t, lanes, lane.Request{Nested: true, Attempt: 3, Last: true}); waited > 5*time.Second {
			t.Errorf("waited %v", waited)
		}
	})
}

// A provider frees a place before its reply has arrived, so an attempt over the cap may be admitted.
func TestOneLuckyTestDoesNotLiftACap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lanes := limited(pace.Limits{})
		open, _ := admit(t, lanes, lane.Request{})
		time.Sleep(time.Second)
		for range 2 {
			attempt(t, lanes, lane.Request{}, throttle(time.Now(), 0))
			time.Sleep(20 * time.Millisecond)
		}
		admit(t, lanes, lane.Request{})
		open.Done(budget.Usage{}, true)
		for _, want := range []int{1, 0} {
			if time.Sleep(time.Second); lanes.Snapshot()[0].LearnedInFlight != want {
				t.Fatalf("got %+v, want a cap of %d", lanes.Snapshot()[0], want)
			}
			admit(t, lanes, lane.Request{})
		}
	})
}

func TestLastAttemptAwaitsTheRepliesInFlight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lanes := limited(pace.Limits{})
		batch(lanes, &provider{latency: 2 * time.Second}, 1, jobs(1, 1, 0, 0))
		attempt(t, lanes, lane.Request{}, throttle(time.Now(), 0))
		admit(t, lanes, lane.Request{})
		time.AfterFunc(time.Second, func() {
			if waited := attempt(t, lanes, lane.Request{}, policy.Failure{}); waited != 0 {
				t.Errorf("a new call waited %v behind it", waited)
			}
		})
		if _, waited := admit(t, lanes, lane.Request{Attempt: 3, Last: true}); waited < 2*time.Second || waited > 5*time.Second {
			t.Errorf("waited %v, beside replies of 2 s", waited)
		}
	})
}

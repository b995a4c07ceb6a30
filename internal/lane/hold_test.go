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

var unavailable = policy.Failure{Class: policy.Unavailable, Status: 503}

func TestOneCallerIsNotKeptWaiting(t *testing.T) {
	hinting := func(hint time.Duration) func(job, time.Time) policy.Failure {
		return func(_ job, now time.Time) policy.Failure { return throttle(now, hint) }
	}
	for name, c := range map[string]struct {
		fault    func(job, time.Time) policy.Failure
		requests int
		within   time.Duration
	}{
		"429":            {hinting(0), 3, 3750 * time.Millisecond},
		"429 for 10ms":   {hinting(10 * time.Millisecond), 3, 50 * time.Millisecond},
		"429 for 1s":     {hinting(time.Second), 3, 2200 * time.Millisecond},
		"429 for 2m":     {hinting(2 * time.Minute), 3, 242 * time.Second},
		"503":            {always(unavailable), 5, 9375 * time.Millisecond},
		"429 for 2 hour": {hinting(2 * time.Hour), 1, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			p := &provider{fault: c.fault}
			if _, took := batch(limited(pace.Limits{}), p, 1, jobs(1, 1, 0, 0)); p.sent() != c.requests || took > c.within {
				t.Errorf("%s: %d requests in %v, want %d within %v", name, p.sent(), took, c.requests, c.within)
			}
		})
	}
}

func TestOneThrottleDelaysNoOtherCall(t *testing.T) {
	for _, hint := range []time.Duration{0, time.Second, time.Minute, 3 * time.Hour} {
		for _, workers := range []int{1, 50} {
			synctest.Test(t, func(t *testing.T) {
				lanes := limited(pace.Limits{})
				attempt(t, lanes, lane.Request{}, throttle(time.Now(), hint))
				p, start := &provider{}, time.Now()
				_, took := batch(lanes, p, workers, jobs(200, 1, 0, 0))
				if took > 0 {
					t.Errorf("hint %v: %d workers began after %v and took %v", hint, workers, p.arrivals[0].Sub(start), took)
				}
			})
		}
	}
}

func TestStrayThatPointsToTheEndOfAMinuteDelaysNoOtherCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lanes := limited(pace.Limits{})
		for range 3 {
			attempt(t, lanes, lane.Request{}, throttle(time.Now(), 30*time.Second))
			if waited := attempt(t, lanes, lane.Request{}, policy.Failure{}); waited > 0 {
				t.Errorf("the next call waited %v", waited)
			}
			time.Sleep(30 * time.Second)
		}
	})
}

// hold has the provider refuse three attempts in a row until the given time, which confirms its hint.
func hold(t *testing.T, lanes *lane.Lanes, r lane.Request, until time.Time) {
	t.Helper()
	for range 3 {
		attempt(t, lanes, r, throttle(time.Now(), time.Until(until)))
		time.Sleep(20 * time.Millisecond)
	}
}

// If each late refusal renewed the pause, no attempt would count as a test, and the pause would never grow.
func TestLateRefusalsDoNotPutOffTheFirstTest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lanes := limited(pace.Limits{})
		var wave [3]*lane.Ticket
		for i := range wave {
			wave[i], _ = admit(t, lanes, lane.Request{})
		}
		for i, ticket := range wave {
			time.Sleep(time.Second)
			held := ticket.Report(&lane.Result{Now: time.Now(), Failure: throttle(time.Now(), 0)})
			if ticket.Done(budget.Usage{}, false); held.IsZero() == (i == 1) {
				t.Errorf("refusal %d holds the lane until %v, and only the second should", i+1, held)
			}
		}
	})
}

func TestHoldThatCannotBeWaitedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lanes, now := limited(pace.Limits{}), time.Now()
		late, _ := admit(t, lanes, lane.Request{})
		hold(t, lanes, lane.Request{}, now.Add(time.Minute))
		stopped(t, lanes, lane.Request{Deadline: now.Add(50 * time.Second)}, policy.StopDeadline, policy.Throttled)
		stopped(t, lanes, lane.Request{Patience: now.Add(50 * time.Second)}, policy.StopWait, policy.Throttled)

		var wg sync.WaitGroup
		for range 3 {
			wg.Go(func() { stopped(t, lanes, lane.Request{}, policy.StopWait, policy.Throttled) })
		}
		synctest.Wait()
		time.AfterFunc(0, func() { late.Report(&lane.Result{Now: time.Now(), Failure: throttle(now, 2*time.Hour)}) })
		wg.Wait()
		if b := stopped(t, lanes, lane.Request{}, policy.StopWait, policy.Throttled); !b.ReadyAt.Equal(now.Add(2 * time.Hour)) {
			t.Errorf("ReadyAt %v", b.ReadyAt)
		}

		time.Sleep(time.Minute) // the hint is tested again
		if failed, _ := batch(lanes, &provider{latency: time.Second}, 8, jobs(40, 1, 0, 0)); failed != 0 {
			t.Errorf("%d failed after the provider had recovered", failed)
		}
	})
}

func TestPrecautionDoesNotCostACallItsDeadline(t *testing.T) {
	for deadline, want := range map[time.Duration]time.Duration{time.Hour: time.Second, 1500 * time.Millisecond: 0} {
		synctest.Test(t, func(t *testing.T) {
			lanes := limited(pace.Limits{})
			attempt(t, lanes, lane.Request{Attempt: 2}, throttle(time.Now(), time.Second))
			if _, waited := admit(t, lanes, lane.Request{Attempt: 3, Last: true, Deadline: time.Now().Add(deadline)}); waited != want {
				t.Errorf("with %v left it waited %v, want %v", deadline, waited, want)
			}
		})
	}
}

func TestRefusalsThatTeachNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lanes := limited(pace.Limits{})
		for _, class := range []policy.Class{policy.Throttled, policy.Quota, policy.Billing} {
			attempt(t, lanes, lane.Request{}, policy.Failure{Class: class, Narrow: true, ReadyAt: time.Now().Add(time.Minute)})
		}
		if s := lanes.Snapshot()[0]; s.State != pace.Open {
			t.Errorf("after narrow refusals: %+v", s)
		}
		for range 20 {
			attempt(t, lanes, lane.Request{}, policy.Failure{Class: policy.Throttled, SharedPool: true, ReadyAt: time.Now().Add(time.Second)})
		}
		attempt(t, lanes, lane.Request{}, policy.Failure{})
		if s := lanes.Snapshot()[0]; len(s.Rates) != 0 {
			t.Errorf("after a busy shared pool: %+v", s)
		}
	})
}

func TestLearnedRateIsForgottenWhenQuiet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lanes := limited(pace.Limits{})
		batch(lanes, &provider{requests: requestBucket(), hints: exactHints, latency: time.Second}, 64, jobs(200, 1, 0, 0))
		rates := lanes.Snapshot()[0].Rates
		if len(rates) != 1 || rates[0].Source != pace.FromThrottles || rates[0].Amount < 150 || rates[0].Amount > 600 {
			t.Errorf("learned %v from a limit of 300", rates)
		}
		time.Sleep(6 * time.Minute)
		if _, took := batch(lanes, &provider{}, 64, jobs(200, 1, 0, 0)); took != 0 {
			t.Errorf("a later batch took %v", took)
		}
	})
}

func TestNamedLimitThatIsRaisedIsOutgrown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bucket := &leakyBucket{perMinute: 30, size: 30}
		p := &provider{requests: bucket, hints: exactHints, latency: time.Second}
		p.names = policy.Limit{Unit: policy.Requests, Amount: 30, Window: time.Minute}
		time.AfterFunc(time.Minute, func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.requests = nil
		})
		if failed, took := batch(limited(pace.Limits{}), p, 64, jobs(1000, 1, 0, 0)); failed != 0 || took > 10*time.Minute {
			t.Errorf("%d failed in %v; the old limit would take 32m", failed, took)
		}
	})
}

// The headers allow one call every two seconds, and round down what is left.
func TestForecastAfterARefusal(t *testing.T) {
	meter := func(reset time.Duration) ratelimit.Observed {
		return ratelimit.Observed{Requests: ratelimit.Meter{Limit: 30, Reset: reset}}
	}
	for name, c := range map[string]struct {
		seen ratelimit.Observed
		want time.Duration
	}{
		"with no headers":   {want: 2 * time.Second},
		"a moment too soon": {meter(100 * time.Millisecond), 2 * time.Second},
		"of a spent bucket": {meter(2 * time.Second), 4 * time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			lanes := limited(pace.Limits{})
			for _, r := range []lane.Result{{Limits: meter(2 * time.Second)}, {Limits: c.seen, Failure: throttle(time.Now(), 0)}} {
				ticket, _ := admit(t, lanes, lane.Request{})
				time.Sleep(50 * time.Millisecond)
				r.Now = time.Now()
				ticket.Report(&r)
				ticket.Done(budget.Usage{}, false)
			}
			_, first := admit(t, lanes, lane.Request{})
			if _, second := admit(t, lanes, lane.Request{}); (first + second).Round(time.Second) != c.want {
				t.Errorf("%s: two calls waited %v and %v, want %v in all", name, first, second, c.want)
			}
		})
	}
}

func TestForecastOfAnEmptyDayStopsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lanes := limited(pace.Limits{})
		ticket, _ := admit(t, lanes, lane.Request{})
		ticket.Report(&lane.Result{Now: time.Now(), Limits: ratelimit.Observed{Requests: ratelimit.Meter{Limit: 50, Window: 24 * time.Hour}}})
		ticket.Done(budget.Usage{}, true)
		if _, waited := admit(t, lanes, lane.Request{}); waited != 0 {
			t.Errorf("waited %v, rather than let the provider say", waited)
		}
	})
}

func TestLastingFailureEndsEveryCall(t *testing.T) {
	for name, c := range map[string]struct {
		fault  func(job, time.Time) policy.Failure
		within time.Duration
	}{
		"503":        {always(unavailable), 150 * time.Second},
		"429":        {always(policy.Failure{Class: policy.Throttled}), 180 * time.Second},
		"429 for 5s": {func(_ job, now time.Time) policy.Failure { return throttle(now, 5*time.Second) }, 150 * time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			lanes := limited(pace.Limits{})
			p := &provider{fault: c.fault, rejectLatency: 50 * time.Millisecond}
			failed, took := batch(lanes, p, 64, jobs(500, 1, 0, 0))
			if failed != 500 || p.sent() > 100 || took > c.within || lanes.Snapshot()[0].State != pace.Down {
				t.Errorf("%s: %d failed after %d requests in %v", name, failed, p.sent(), took)
			}
			time.Sleep(20 * time.Second)
			attempt(t, lanes, lane.Request{}, policy.Failure{})
			if failed, took := batch(lanes, &provider{}, 64, jobs(500, 1, 0, 0)); failed != 0 || took > 15*time.Second {
				t.Errorf("%s: after a good probe, %d failed in %v", name, failed, took)
			}
		})
	}
}

func TestShortOutageFailsNoCall(t *testing.T) {
	for _, begins := range []time.Duration{0, 5 * time.Second} {
		for _, workers := range []int{2, 3, 8, 64} {
			synctest.Test(t, func(t *testing.T) {
				from := time.Now().Add(begins)
				p := &provider{latency: 2 * time.Second, spread: time.Second, rejectLatency: 50 * time.Millisecond}
				p.fault = func(_ job, now time.Time) (f policy.Failure) {
					if d := now.Sub(from); d >= 0 && d < 20*time.Second {
						return unavailable
					}
					return f
				}
				if failed, _ := batch(limited(pace.Limits{}), p, workers, jobs(500, 1, 0, 0)); failed != 0 || p.sent() > 600 {
					t.Errorf("%d workers, from %v: %d failed, %d requests", workers, begins, failed, p.sent())
				}
			})
		}
	}
}

func TestBadRequestsHoldUpNoOthers(t *testing.T) {
	for _, every := range []uint64{500, 10} {
		synctest.Test(t, func(t *testing.T) {
			var lastGood time.Time
			p, start := &provider{latency: 2 * time.Second}, time.Now()
			p.fault = func(j job, now time.Time) (f policy.Failure) {
				if j.id%every == 1 {
					return unavailable
				}
				lastGood = now
				return f
			}
			failed, _ := batch(limited(pace.Limits{}), p, 64, jobs(500, 1, 0, 0))
			if took := lastGood.Sub(start); failed != int(500/every) || took > 30*time.Second {
				t.Errorf("one in %d: %d failed, and the others took %v", every, failed, took)
			}
		})
	}
}

func TestBadRequestsThatFillEveryWorkerFailNoOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := &provider{latency: 2 * time.Second, fault: func(j job, _ time.Time) (f policy.Failure) {
			if j.id <= 10 {
				return unavailable
			}
			return f
		}}
		if failed, _ := batch(limited(pace.Limits{}), p, 8, jobs(64, 1, 0, 0)); failed != 10 {
			t.Errorf("%d failed", failed)
		}
	})
}

func TestOutageUnderManyCallsOfOneRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := &provider{fault: always(unavailable), rejectLatency: 50 * time.Millisecond}
		if _, took := batch(limited(pace.Limits{}), p, 64, make([]job, 500)); p.sent() > 100 || took > 150*time.Second {
			t.Errorf("%d requests in %v", p.sent(), took)
		}
	})
}

// A server that fails two requests in five often fails five in a row.
// failingAgain returns lanes that have met an outage, a success, a rest and then more failures.
func failingAgain(t *testing.T, rest time.Duration) *lane.Lanes {
	lanes := limited(pace.Limits{})
	for range 16 {
		attempt(t, lanes, lane.Request{}, unavailable)
	}
	attempt(t, lanes, lane.Request{}, policy.Failure{})
	time.Sleep(rest)
	for range 4 {
		attempt(t, lanes, lane.Request{}, unavailable)
	}
	return lanes
}

func TestFailuresSoonAfterAnOutageTeachAPace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		if rates := failingAgain(t, 6*time.Minute).Snapshot()[0].Rates; len(rates) > 0 {
			t.Errorf("long after an outage, failures taught %v", rates)
		}
		lanes := failingAgain(t, time.Minute)
		if len(lanes.Snapshot()[0].Rates) == 0 {
			t.Error("soon after an outage, failures taught no pace")
		}
		attempt(t, lanes, lane.Request{}, policy.Failure{})
		stopped(t, lanes, lane.Request{Attempt: 2, Deadline: time.Now().Add(time.Millisecond)}, policy.StopDeadline, policy.Unavailable)
	})
}

func TestRetryRatio(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lanes := lane.New(lane.Config{RetryRatio: 0.25})
		for range 8 {
			attempt(t, lanes, lane.Request{Attempt: 1}, unavailable)
		}
		for range 10 + 2 {
			attempt(t, lanes, lane.Request{Attempt: 2}, unavailable)
		}
		stopped(t, lanes, lane.Request{Attempt: 2}, policy.StopAttempts, policy.Unavailable)
		attempt(t, lanes, lane.Request{Attempt: 1}, policy.Failure{})
	})
}

package lane_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/lane"
	"github.com/retrywise-go/retrywise/internal/ratelimit"
	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/policy"
)

// enqueue leaves n calls waiting until the test ends, or until they are admitted.
func enqueue(t *testing.T, lanes *lane.Lanes, n int, r lane.Request) {
	r.Key = testKey
	for range n {
		go func() { _, _ = admitNow(t.Context(), lanes, r) }()
	}
	synctest.Wait()
}

func wantCalls(t *testing.T, lanes *lane.Lanes, queued, inFlight int) {
	t.Helper()
	synctest.Wait()
	if s := lanes.Snapshot()[0]; s.Queued != queued || s.InFlight != inFlight {
		t.Errorf("%d queued and %d in flight, want %d and %d", s.Queued, s.InFlight, queued, inFlight)
	}
}

func TestNestedCallPassesTheCapAndItsWaiters(t *testing.T) {
	for name, waiter := range map[string]lane.Request{
		"of its own task": {Turn: 1},
		"of another task": {Turn: 2},
		"retries":         {Turn: 1, Attempt: 2},
		"last attempts":   {Turn: 2, Attempt: 3, Last: true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				lanes := limited(pace.Limits{InFlight: 1})
				outer, _ := admit(t, lanes, lane.Request{Turn: 1})
				if waited := attempt(t, lanes, lane.Request{Turn: 1, Nested: true}, policy.Failure{}); waited != 0 {
					t.Errorf("waited %v with nobody queued", waited)
				}
				enqueue(t, lanes, 3, waiter)
				inner, waited := admit(t, lanes, lane.Request{Turn: 1, Nested: true})
				if waited != 0 {
					t.Errorf("waited %v behind the queue", waited)
				}
				wantCalls(t, lanes, 3, 2)
				inner.Done(budget.Usage{}, true)
				wantCalls(t, lanes, 3, 1)
				outer.Done(budget.Usage{}, true)
				wantCalls(t, lanes, 2, 1)
			})
		})
	}
}

func TestNestedCallKeepsToRatesAndHolds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lanes := limited(pace.Limits{InFlight: 1, RequestsPerMinute: 6})
		admit(t, lanes, lane.Request{})
		enqueue(t, lanes, 20, lane.Request{})
		// Those who wait for the cap would use up this deadline, if they went first.
		inner, waited := admit(t, lanes, lane.Request{Nested: true, Deadline: time.Now().Add(15 * time.Second)})
		if waited < 10*time.Second || waited > 11*time.Second {
			t.Errorf("waited %v at 6 requests a minute", waited)
		}
		inner.Done(budget.Usage{}, false)
		until := time.Now().Add(80 * time.Second)
		hold(t, lanes, lane.Request{Nested: true}, until)
		if admit(t, lanes, lane.Request{Nested: true, Attempt: 3, Last: true}); time.Now().Before(until) || time.Since(until) > 5*time.Second {
			t.Errorf("left %v after the hold", time.Since(until))
		}
		wantCalls(t, lanes, 20, 2)
	})
}

func TestNestedCallTakesItsTurnUnderARate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lanes := limited(pace.Limits{InFlight: 10, RequestsPerMinute: 6})
		admit(t, lanes, lane.Request{})
		enqueue(t, lanes, 3, lane.Request{})
		admit(t, lanes, lane.Request{Nested: true})
		wantCalls(t, lanes, 0, 5)
	})
}

func TestNestedCallThatGivesUpLeavesTheQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lanes := limited(pace.Limits{InFlight: 1, TokensPerMinute: 1000})
		outer, _ := admit(t, lanes, lane.Request{Input: 1000})
		enqueue(t, lanes, 1, lane.Request{Input: 10})
		_, err := admitNow(t.Context(), lanes, lane.Request{Key: testKey, Input: 10, Nested: true, Deadline: time.Now().Add(time.Second)})
		if b, ok := policy.AsBlocker(err); !ok || b.Stop != policy.StopDeadline {
			t.Errorf("Admit = %v, want a stop at the deadline", err)
		}
		time.Sleep(2 * time.Minute)
		wantCalls(t, lanes, 1, 1)
		outer.Done(budget.Usage{}, false)
		wantCalls(t, lanes, 0, 1)
	})
}

// When headers say that a day's requests are spent, one attempt goes to make sure, and the others
// await its reply. That reply cannot come before the attempt's own nested call has ended.
func TestNestedCallDoesNotAwaitItsEnclosingReply(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lanes := lane.New(lane.Config{})
		first, _ := admit(t, lanes, lane.Request{})
		first.Report(&lane.Result{Now: time.Now(), Limits: ratelimit.Observed{Requests: ratelimit.Meter{Limit: 10, Window: 24 * time.Hour}}})
		first.Done(budget.Usage{}, true)
		admit(t, lanes, lane.Request{})
		enqueue(t, lanes, 2, lane.Request{})
		if _, waited := admit(t, lanes, lane.Request{Nested: true}); waited != 0 {
			t.Errorf("waited %v", waited)
		}
		wantCalls(t, lanes, 2, 2)
	})
}

func TestOneCallHoldsTwoTickets(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lanes := limited(pace.Limits{InFlight: 2, TokensPerMinute: 8000})
		loser, _ := admit(t, lanes, lane.Request{Turn: 1, Attempt: 1, Input: 500})
		winner, _ := admit(t, lanes, lane.Request{Turn: 1, Attempt: 2, Input: 500})
		wantCalls(t, lanes, 0, 2)
		go loser.Unused()
		go func() {
			winner.Report(&lane.Result{Now: time.Now()})
			winner.Done(budget.Usage{Input: 100}, true)
		}()
		wantCalls(t, lanes, 0, 0)
		// Of the burst of 1,000 tokens, the two have used 100.
		if _, waited := admit(t, lanes, lane.Request{Input: 900}); waited != 0 {
			t.Errorf("waited %v for tokens that were returned", waited)
		}
		if _, waited := admit(t, lanes, lane.Request{Input: 100}); waited == 0 {
			t.Error("the winner's tokens were returned too")
		}
	})
}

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

func TestSpentModelDoesNotHoldOneThatMetAStray(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lanes, start := limited(pace.Limits{}), time.Now()
		try := func(model string, f policy.Failure) {
			ticket, err := admitNow(context.Background(), lanes, lane.Request{Key: pace.Key{Model: model}})
			if err != nil {
				t.Fatal(err)
			}
			time.Sleep(50 * time.Millisecond)
			ticket.Report(&lane.Result{Now: time.Now(), Failure: f})
			ticket.Done(job{}.usage(), false)
		}
		try("free", throttle(time.Now(), 0))
		try("free", policy.Failure{})
		for range 4 {
			try("spent", throttle(time.Now(), time.Until(start.Add(time.Minute))))
		}
		start = time.Now()
		for range 50 {
			try("free", policy.Failure{})
		}
		if took := time.Since(start); took > 8*time.Second {
			t.Errorf("50 calls of 50 ms took %v", took)
		}
	})
}

func TestBusyModelDoesNotStarveThrottledOnes(t *testing.T) {
	on := func(model string) pace.Key { return pace.Key{Model: model} }
	for _, r := range []lane.Request{{Key: on("first")}, {Key: on("first"), Attempt: 3, Last: true}} {
		synctest.Test(t, func(t *testing.T) {
			lanes := limited(pace.Limits{})
			for range 4 {
				attempt(t, lanes, lane.Request{Key: on("first")}, throttle(time.Now(), 0))
				attempt(t, lanes, lane.Request{Key: on("second")}, throttle(time.Now(), 0))
				attempt(t, lanes, lane.Request{Key: on("first")}, policy.Failure{})
			}
			for range 4 {
				attempt(t, lanes, lane.Request{Key: on("first")}, throttle(time.Now(), 0))
				attempt(t, lanes, lane.Request{Key: on("second")}, throttle(time.Now(), 0))
			}
			var busy sync.WaitGroup
			busy.Go(func() {
				for range 50_000 { // one of them always awaits its verdict
					admit(t, lanes, lane.Request{Key: on("busy")})
					time.Sleep(4 * time.Millisecond)
				}
			})
			if _, waited := admit(t, lanes, r); waited > 70*time.Second {
				t.Errorf("attempt %d waited %v", r.Attempt, waited)
			}
			busy.Wait()
		})
	}
}

func TestOtherModelsOldRefusalsDoNotTakeALaneDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lanes, refusal := limited(pace.Limits{}), policy.Failure{Class: policy.Throttled, Status: 429}
		on := func(model string) lane.Request { return lane.Request{Key: pace.Key{Model: model}} }
		for range 5 {
			attempt(t, lanes, on("rare"), refusal)
			attempt(t, lanes, on("rarer"), refusal)
		}
		for range 150 {
			time.Sleep(time.Second)
			attempt(t, lanes, on("busy"), policy.Failure{})
		}
		attempt(t, lanes, on("busy"), refusal)
		attempt(t, lanes, on("busy"), refusal)
		if s := lanes.Snapshot()[0]; s.State == pace.Down {
			t.Errorf("after two refusals: %+v", s)
		}
	})
}

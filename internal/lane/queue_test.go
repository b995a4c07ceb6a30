package lane_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/lane"
	"github.com/retrywise-go/retrywise/internal/ratelimit"
	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/policy"
)

func TestTasksTakeTurnsWithRetriesFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lanes := limited(pace.Limits{InFlight: 1})
		blocking, _ := admit(t, lanes, lane.Request{})
		var order []string
		var wg sync.WaitGroup
		for _, c := range []struct {
			name string
			lane.Request
		}{
			{"a1", lane.Request{Turn: 1}}, {"a2", lane.Request{Turn: 1}}, {"a-retry", lane.Request{Turn: 1, Attempt: 2}},
			{"b1", lane.Request{Turn: 2}}, {"b2", lane.Request{Turn: 2}}, {"c1", lane.Request{Turn: 3}},
			{"c-last", lane.Request{Turn: 3, Attempt: 3, Last: true}},
		} {
			wg.Go(func() {
				ticket, _ := admit(t, lanes, c.Request)
				order = append(order, c.name)
				ticket.Unused()
			})
			synctest.Wait()
		}
		if s := lanes.Snapshot()[0]; s.Queued != 7 || s.InFlight != 1 {
			t.Errorf("status %+v", s)
		}
		blocking.Unused()
		wg.Wait()
		if want := []string{"c-last", "a-retry", "b1", "c1", "a1", "b2", "a2"}; !slices.Equal(order, want) {
			t.Errorf("order %v, want %v", order, want)
		}
	})
}

func TestUrgentCallsGoAheadOfThoseThatCanWait(t *testing.T) {
	for name, request := range map[string]func(i int) lane.Request{
		"no deadline":     func(int) lane.Request { return lane.Request{} },
		"a distant one":   func(int) lane.Request { return within(time.Hour) },
		"a task for each": func(i int) lane.Request { return lane.Request{Turn: uint64(i + 1)} },
	} {
		synctest.Test(t, func(t *testing.T) {
			lanes := limited(pace.Limits{RequestsPerMinute: 60})
			var wg sync.WaitGroup
			for i := range 100 {
				wg.Go(func() { attempt(t, lanes, request(i), policy.Failure{}) })
			}
			synctest.Wait()
			for range 20 {
				wg.Go(func() { attempt(t, lanes, within(time.Minute), policy.Failure{}) })
			}
			time.Sleep(23 * time.Second) // every tenth turn is the others'
			if waited := attempt(t, lanes, within(3*time.Second), policy.Failure{}); waited > time.Second {
				t.Errorf("%s: an urgent call waited %v", name, waited)
			}
			wg.Wait()
		})
	}
}

func TestDeadlineInALongQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lanes, batch := limited(pace.Limits{RequestsPerMinute: 30}), lane.Request{Turn: 1, Deadline: time.Now().Add(4 * time.Minute)}
		for range 100 {
			go func() { _ = call(t.Context(), lanes, &provider{}, job{}, batch) }()
		}
		synctest.Wait()
		deadline := time.Now().Add(10 * time.Second)
		b := stopped(t, lanes, lane.Request{Turn: 1, Deadline: deadline}, policy.StopDeadline, policy.Throttled)
		if d := time.Until(b.ReadyAt); d < 200*time.Second || d > 210*time.Second {
			t.Errorf("the batch's own call is told to come back in %v", d)
		}
		var told time.Time
		_, waited := admit(t, lanes, lane.Request{Turn: 2, Deadline: deadline, OnWait: func(until time.Time, _ bool) { told = until }})
		if waited > 5*time.Second || time.Since(told).Abs() > time.Millisecond {
			t.Errorf("another task's call waited %v, and was told a time %v ago", waited, time.Since(told))
		}
	})
}

// behindAProtectedLastAttempt queues a last attempt for which the lane means to idle for 20 s, and
// returns a function that reports whether it has been sent.
func behindAProtectedLastAttempt(t *testing.T) (*lane.Lanes, func() bool) {
	lanes := lane.New(lane.Config{})
	attempt(t, lanes, lane.Request{}, throttle(time.Now(), time.Second))
	admit(t, lanes, lane.Request{Turn: 1})
	time.Sleep(7 * time.Second) // which proves too short a rest
	attempt(t, lanes, lane.Request{}, throttle(time.Now(), time.Second))
	admit(t, lanes, lane.Request{Turn: 1})
	var sent atomic.Bool
	go func() {
		_, err := admitNow(t.Context(), lanes, lane.Request{Key: testKey, Turn: 1, Attempt: 3, Last: true})
		sent.Store(err == nil)
	}()
	time.Sleep(5 * time.Second)
	return lanes, sent.Load
}

func TestNearDeadlineOvertakesALastAttempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lanes, sent := behindAProtectedLastAttempt(t)
		start := time.Now()
		for !sent() {
			if time.Since(start) > 150*time.Second {
				t.Fatal("a flow of urgent calls starves the last attempt")
			}
			ticket, err := admitNow(t.Context(), lanes, lane.Request{Key: testKey, Turn: 2, Deadline: time.Now().Add(10 * time.Second)})
			if err != nil && time.Since(start) < 100*time.Second {
				t.Fatalf("after %v: %v", time.Since(start), err)
			}
			ticket.Done(budget.Usage{}, true)
			time.Sleep(5 * time.Second)
		}
		if time.Since(start) < 100*time.Second {
			t.Errorf("the last attempt went after %v, with no room made for it", time.Since(start))
		}
	})
}

func TestDeadlinePassesInTheQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lanes, start := limited(pace.Limits{InFlight: 1}), time.Now()
		admit(t, lanes, lane.Request{})
		_, err := admitNow(t.Context(), lanes, lane.Request{Key: testKey, Deadline: start.Add(time.Hour)})
		if b, ok := policy.AsBlocker(err); !ok || b.Stop != policy.StopDeadline || time.Since(start) != time.Hour {
			t.Errorf("Admit = %v after %v", err, time.Since(start))
		}
	})
}

func TestLanesAreBounded(t *testing.T) {
	lanes := lane.New(lane.Config{})
	attempt(t, lanes, lane.Request{}, policy.Failure{Class: policy.Billing})
	busy, _ := admit(t, lanes, lane.Request{Key: pace.Key{Model: "busy"}})
	for i := range 100_000 {
		attempt(t, lanes, lane.Request{Key: pace.Key{Host: "z", Account: pace.AccountOf(strconv.Itoa(i))}}, policy.Failure{})
	}
	all := lanes.Snapshot()
	if len(all) != 10_000 || all[0].InFlight != 1 || all[1].State != pace.Closed {
		t.Errorf("%d lanes, starting with %+v; want 10000, with the busy one and the closed one", len(all), all[:2])
	}
	busy.Unused()
}

// Whatever happens, every call returns, and the lane ends up empty and able to heal.
func TestRandomUseLeavesTheLaneSound(t *testing.T) {
	classes := []policy.Class{"", "", "", "", policy.Throttled, policy.Throttled, policy.Unavailable, policy.Invalid}
	for seed := range uint64(30) {
		synctest.Test(t, func(t *testing.T) {
			config := lane.Config{Limits: pace.Limits{RequestsPerMinute: int(seed%3) * 100, TokensPerMinute: int(seed%2) * 50_000, InFlight: int(seed % 5)}}
			if seed%4 == 0 {
				config.Store = &memoryPacer{}
			}
			lanes := lane.New(config)
			var wg sync.WaitGroup
			for worker := range uint64(12) {
				random := rand.New(rand.NewPCG(seed, worker))
				upTo := func(d time.Duration) time.Duration { return time.Duration(random.Int64N(int64(d))) }
				meter := func() ratelimit.Meter {
					limit := random.Int64N(3) * 5000
					return ratelimit.Meter{Limit: limit, Remaining: random.Int64N(limit+100) - 50, Reset: upTo(2 * time.Minute)}
				}
				wg.Go(func() {
					for range 40 {
						time.Sleep(upTo(time.Second))
						ctx, cancel := context.WithTimeout(t.Context(), upTo(time.Minute))
						ticket, _ := admitNow(ctx, lanes, lane.Request{
							Key: testKey, Input: random.Int64N(3000), Cap: random.Int64N(3000), Turn: worker % 3,
							Attempt: random.IntN(4), Last: random.IntN(8) == 0, Nested: worker == 0,
							Deadline: time.Now().Add(upTo(time.Minute)),
						})
						cancel()
						if random.IntN(10) == 0 {
							ticket.Unused()
						}
						time.Sleep(upTo(time.Second))
						f := policy.Failure{Class: classes[random.IntN(len(classes))]}
						if random.IntN(200) == 0 {
							f.Class = policy.Quota
						}
						if random.IntN(2) == 0 {
							f.ReadyAt = time.Now().Add(upTo(5*time.Second) - time.Second)
						}
						if random.IntN(10) > 0 {
							ticket.Report(&lane.Result{Now: time.Now(), Failure: f, Request: worker, Limits: ratelimit.Observed{Requests: meter(), Tokens: meter()}})
						}
						ticket.Done(budget.Usage{Input: random.Int64N(3000), Output: random.Int64N(3000)}, random.IntN(3) > 0)
					}
				})
			}
			wg.Wait()
			time.Sleep(time.Hour)
			waited := attempt(t, lanes, lane.Request{Input: 10}, policy.Failure{})
			if s := lanes.Snapshot()[0]; s.State != pace.Open || s.Queued != 0 || s.InFlight != 0 || waited != 0 {
				t.Errorf("seed %d: waited %v, and left %+v", seed, waited, s)
			}
		})
	}
}

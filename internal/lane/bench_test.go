package lane_test

import (
	"context"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/lane"
	"github.com/retrywise-go/retrywise/internal/ratelimit"
	"github.com/retrywise-go/retrywise/pace"
)

// pass takes one attempt through a lane. The clock is the caller's, as it is under a transport.
func pass(tb testing.TB, lanes *lane.Lanes, key pace.Key, now time.Time, seen *ratelimit.Observed) {
	ticket, err := lanes.Admit(context.Background(), lane.Request{Key: key, Now: now, Input: 100, Cap: 100, Attempt: 1})
	if err != nil {
		tb.Fatal(err)
	}
	ticket.Report(&lane.Result{Now: now, Limits: *seen})
	ticket.Done(budget.Usage{Input: 100, Output: 50}, true)
}

const plenty = 1 << 30

var uncontended = []struct {
	name   string
	limits pace.Limits
	seen   ratelimit.Observed
}{
	{name: "no limit"},
	{name: "set requests", limits: pace.Limits{RequestsPerMinute: plenty}},
	{name: "set requests and tokens", limits: pace.Limits{RequestsPerMinute: plenty, TokensPerMinute: plenty}},
	{name: "headers", seen: ratelimit.Observed{
		Requests: ratelimit.Meter{Limit: plenty, Remaining: plenty - 1}, Tokens: ratelimit.Meter{Limit: plenty, Remaining: plenty - 200},
	}},
}

func TestUncontendedAttemptAllocatesNothing(t *testing.T) {
	for _, c := range uncontended {
		lanes := limited(c.limits)
		if n := testing.AllocsPerRun(100, func() { pass(t, lanes, testKey, time.Now(), &c.seen) }); n != 0 {
			t.Errorf("%s: %v allocations", c.name, n)
		}
	}
}

// BenchmarkAttempt is Admit, Report and Done together.
func BenchmarkAttempt(b *testing.B) {
	for _, c := range uncontended {
		b.Run(c.name, func(b *testing.B) {
			lanes, now := limited(c.limits), time.Now()
			for b.Loop() {
				now = now.Add(20 * time.Microsecond)
				pass(b, lanes, testKey, now, &c.seen)
			}
		})
	}
}

func BenchmarkLanes(b *testing.B) {
	for _, n := range []int{1_000, 10_000} {
		b.Run(strconv.Itoa(n), func(b *testing.B) {
			lanes, now, seen := limited(pace.Limits{RequestsPerMinute: plenty}), time.Now(), &ratelimit.Observed{}
			key := testKey
			for i := range n {
				key.Account = pace.Account(i)
				pass(b, lanes, key, now, seen)
			}
			for i := 0; b.Loop(); i++ {
				key.Account, now = pace.Account(i%n), now.Add(time.Microsecond)
				pass(b, lanes, key, now, seen)
			}
		})
	}
}

// BenchmarkQueue keeps so many callers, of 100 tasks, queued for one place in flight.
func BenchmarkQueue(b *testing.B) {
	for _, n := range []int{1_000, 10_000} {
		b.Run(strconv.Itoa(n), func(b *testing.B) {
			lanes := limited(pace.Limits{InFlight: 1})
			first, _ := lanes.Admit(b.Context(), lane.Request{Now: time.Now(), Key: testKey})
			var left atomic.Int64
			left.Store(int64(b.N))
			finished := make(chan struct{})
			var wg sync.WaitGroup
			for i := range n {
				wg.Go(func() {
					for more := true; more; {
						ticket, _ := lanes.Admit(context.Background(), lane.Request{Now: time.Now(), Key: testKey, Turn: uint64(i % 100)})
						n := left.Add(-1)
						if more = n > 0; n == 0 {
							close(finished)
						}
						ticket.Report(&lane.Result{Now: time.Now()})
						ticket.Done(budget.Usage{}, true)
					}
				})
			}
			for lanes.Snapshot()[0].Queued < n {
				runtime.Gosched()
			}
			b.ResetTimer()
			first.Unused()
			<-finished
			b.StopTimer()
			wg.Wait()
		})
	}
}

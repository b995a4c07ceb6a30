package lane_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"strings"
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

// admit returns a ticket, and how long it took to get.
func admit(t *testing.T, lanes *lane.Lanes, r lane.Request) (*lane.Ticket, time.Duration) {
	t.Helper()
	if r.Key == (pace.Key{}) {
		r.Key = testKey
	}
	start := time.Now()
	ticket, err := admitNow(t.Context(), lanes, r)
	if err != nil {
		t.Fatalf("Admit: %v", err)
	}
	return &ticket, time.Since(start)
}

// attempt makes one attempt that ends at once as f does, and returns how long it waited to go.
func attempt(t *testing.T, lanes *lane.Lanes, r lane.Request, f policy.Failure) time.Duration {
	t.Helper()
	ticket, waited := admit(t, lanes, r)
	ticket.Report(&lane.Result{Now: time.Now(), Failure: f})
	ticket.Done(budget.Usage{}, false)
	return waited
}

// stopped returns the Blocker with which r must stop at once.
func stopped(t *testing.T, lanes *lane.Lanes, r lane.Request, stop policy.Stop, class policy.Class) policy.Blocker {
	t.Helper()
	r.Key = testKey
	start := time.Now()
	_, err := admitNow(t.Context(), lanes, r)
	b, ok := policy.AsBlocker(err)
	if !ok || b.Stop != stop || b.Class != class || time.Since(start) != 0 {
		t.Fatalf("Admit = %v after %v, want stop %s of class %s at once", err, time.Since(start), stop, class)
	}
	return *b
}

func limited(l pace.Limits) *lane.Lanes { return lane.New(lane.Config{Limits: l}) }

// busiestMinute returns the largest sum of amounts in any 60 seconds, both ends included.
func busiestMinute(times []time.Time, amount func(i int) int64) (most int64) {
	var sum int64
	oldest := 0
	for i, at := range times {
		for sum += amount(i); at.Sub(times[oldest]) > time.Minute; oldest++ {
			sum -= amount(oldest)
		}
		most = max(most, sum)
	}
	return most
}

func TestSetRequestLimitHoldsAndIsUsed(t *testing.T) {
	for _, limit := range []int{1, 7, 30, 300, 3000} {
		synctest.Test(t, func(t *testing.T) {
			p, n := &provider{}, 4*limit
			_, took := batch(limited(pace.Limits{RequestsPerMinute: limit}), p, 16, jobs(n, 1, 0, 0))
			most := busiestMinute(p.arrivals, func(int) int64 { return 1 })
			if used := float64(n) / float64(limit) / took.Minutes(); most > int64(limit) || used < 0.95 {
				t.Errorf("limit %d: %d in one minute, and %.2f of it used", limit, most, used)
			}
		})
	}
}

func TestSetTokenLimitHoldsAndIsUsed(t *testing.T) {
	for name, c := range map[string]struct {
		outputShare float64
		cap         int64
	}{"input alone": {0, 0}, "no cap": {0.5, 0}, "caps of four times the output": {0.2, 800}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				const limit = 60_000
				var sizes []int64
				var total int64
				p := &provider{latency: 2 * time.Second, fault: func(j job, _ time.Time) policy.Failure {
					sizes, total = append(sizes, j.input+j.output), total+j.input+j.output
					return policy.Failure{}
				}}
				_, took := batch(limited(pace.Limits{TokensPerMinute: limit}), p, 64, jobs(400, 1, c.outputShare, c.cap))
				most, allowed := busiestMinute(p.arrivals, func(i int) int64 { return sizes[i] }), int64(limit)
				if c.cap == 0 && c.outputShare > 0 {
					allowed += limit / 50 // output without a cap can only be guessed
				}
				if used := float64(total) / limit / took.Minutes(); most > allowed || used < 0.9 {
					t.Errorf("%d in one minute, and %.2f of the limit used", most, used)
				}
			})
		})
	}
}

func TestRequestLargerThanTheLimitIsSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lanes := limited(pace.Limits{TokensPerMinute: 1000})
		if waited := attempt(t, lanes, lane.Request{Input: 3000}, policy.Failure{}); waited != 0 {
			t.Errorf("it waited %v in an idle lane", waited)
		}
		if waited := attempt(t, lanes, lane.Request{Input: 3000}, policy.Failure{}); waited.Round(time.Second) != 3*time.Minute {
			t.Errorf("the next waited %v, want the 3m that the first cost", waited)
		}
	})
}

func TestTokensAreCountedAsTheProviderDoes(t *testing.T) {
	used := budget.Usage{Input: 3000, CacheRead: 2400, Output: 600}
	for counting, want := range map[ratelimit.Counting]int64{
		0:                       3600,
		ratelimit.KeepsEstimate: 9000,
		ratelimit.KeepsEstimate | ratelimit.LargerOfCap:        6000,
		ratelimit.IgnoresCacheReads | 5*ratelimit.OutputWeight: 3600,
		5 * ratelimit.OutputWeight:                             6000,
		ratelimit.IgnoresOutput:                                3000,
		ratelimit.IgnoresCap | ratelimit.IgnoresCacheReads:     1200,
	} {
		synctest.Test(t, func(t *testing.T) {
			lanes := limited(pace.Limits{TokensPerMinute: 6000})
			ticket, _ := admit(t, lanes, lane.Request{Input: 3000, Cap: 6000})
			ticket.Report(&lane.Result{Now: time.Now(), Limits: ratelimit.Observed{Counting: counting}})
			ticket.Done(used, true)
			// The bucket holds 750, and regains 100 a second.
			_, waited := admit(t, lanes, lane.Request{})
			if got := 750 + int64(100*waited.Seconds()); got != want {
				t.Errorf("Counting %05b was charged %d, want %d", counting, got, want)
			}
		})
	}
}

func TestRefundWakesTheQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lanes := limited(pace.Limits{TokensPerMinute: 6000})
		ticket, _ := admit(t, lanes, lane.Request{Input: 10, Cap: 5000})
		time.AfterFunc(time.Second, func() { ticket.Done(budget.Usage{Input: 10, Output: 10}, true) })
		if _, waited := admit(t, lanes, lane.Request{Input: 100}); waited != time.Second {
			t.Errorf("waited %v, want 1s", waited)
		}
	})
}

func TestInFlight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, took := batch(limited(pace.Limits{InFlight: 3}), &provider{latency: time.Second}, 20, jobs(30, 1, 0, 0))
		if took != 10*time.Second {
			t.Errorf("30 calls of 1s, 3 at a time, took %v", took)
		}
	})
}

func TestRequestsPerDay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lanes, start := limited(pace.Limits{RequestsPerDay: 3}), time.Now()
		unsent, _ := admit(t, lanes, lane.Request{})
		unsent.Unused()
		for range 3 {
			attempt(t, lanes, lane.Request{}, policy.Failure{})
			time.Sleep(time.Hour)
		}
		b := stopped(t, lanes, lane.Request{}, policy.StopTerminal, policy.Quota)
		if d := b.ReadyAt.Sub(start); d < 24*time.Hour || d > 24*time.Hour+15*time.Minute {
			t.Errorf("ready %v after the first request", d)
		}
		time.Sleep(time.Until(b.ReadyAt))
		attempt(t, lanes, lane.Request{}, policy.Failure{})
		stopped(t, lanes, lane.Request{}, policy.StopTerminal, policy.Quota)
	})
}

func TestValidateNamesTheField(t *testing.T) {
	for field, l := range map[string]pace.Limits{
		"RequestsPerMinute": {RequestsPerMinute: -1}, "TokensPerMinute": {TokensPerMinute: -1},
		"RequestsPerDay": {RequestsPerDay: -1}, "InFlight": {InFlight: -1}, "MaxQueue": {MaxQueue: -1},
	} {
		if err := l.Validate(); err == nil || !strings.HasPrefix(err.Error(), field) {
			t.Errorf("%s: %v", field, err)
		}
		lanes := lane.New(lane.Config{LimitsFor: func(pace.Key) pace.Limits { return l }})
		if _, err := admitNow(t.Context(), lanes, lane.Request{Key: testKey}); err == nil || !strings.Contains(err.Error(), field) {
			t.Errorf("%s for one lane: %v", field, err)
		}
	}
}

// The bubble fails the test if a goroutine is left.
func TestCancelledWaitersLeaveNoDebt(t *testing.T) {
	for seed := range uint64(10) {
		synctest.Test(t, func(t *testing.T) {
			lanes := limited(pace.Limits{RequestsPerMinute: 30, TokensPerMinute: 48_000})
			attempt(t, lanes, lane.Request{Input: 1000}, policy.Failure{})
			var wg sync.WaitGroup
			cancels := make([]context.CancelFunc, 64)
			for i := range cancels {
				ctx, cancel := context.WithCancel(t.Context())
				cancels[i] = cancel
				wg.Go(func() {
					r := lane.Request{Key: testKey, Input: 1000, Turn: uint64(i % 5), Attempt: i%3 + 1, Last: i%3 == 2}
					if _, err := admitNow(ctx, lanes, r); !errors.Is(err, context.Canceled) {
						t.Errorf("Admit = %v", err)
					}
				})
			}
			for _, i := range rand.New(rand.NewPCG(seed, 0)).Perm(len(cancels)) {
				synctest.Wait()
				cancels[i]()
			}
			wg.Wait()
			if _, waited := admit(t, lanes, lane.Request{Input: 1000}); waited.Round(time.Second) != 2*time.Second {
				t.Errorf("the next call waited %v, want one gap", waited)
			}
		})
	}
}

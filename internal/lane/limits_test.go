package lane_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/retrywise-go/retrywise/internal/lane"
	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/store/memory"
)

// changing returns lanes, and a func that sets their limits.
func changing(store pace.Store, first pace.Limits) (*lane.Lanes, func(pace.Limits)) {
	var limits atomic.Pointer[pace.Limits]
	limits.Store(&first)
	lanes := lane.New(lane.Config{Store: store, LimitsFor: func(pace.Key) pace.Limits { return *limits.Load() }})
	return lanes, func(l pace.Limits) { limits.Store(&l) }
}

func TestANewRateCountsAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lanes, set := changing(nil, pace.Limits{})
		for _, perMinute := range []int{0, 60, 600, 30, 0} {
			set(pace.Limits{RequestsPerMinute: perMinute})
			want := time.Minute * time.Duration(min(perMinute, 1))
			if failed, took := batch(lanes, &provider{}, 8, jobs(max(perMinute, 9), 1, 0, 0)); failed > 0 || (took-want).Abs() > 3*time.Second {
				t.Errorf("at %d a minute, a minute's calls took %v", perMinute, took)
			}
		}
	})
}

func TestCallsThatWaitHearOfANewLimit(t *testing.T) {
	for _, low := range []pace.Limits{{InFlight: 1}, {RequestsPerMinute: 1}, {TokensPerMinute: 100}} {
		synctest.Test(t, func(t *testing.T) {
			lanes, set := changing(nil, low)
			admit(t, lanes, lane.Request{Input: 100})
			time.AfterFunc(5500*time.Millisecond, func() { set(pace.Limits{InFlight: 2, TokensPerMinute: 1e6}) })
			if _, waited := admit(t, lanes, lane.Request{Input: 100}); waited < 5*time.Second || waited > 7*time.Second {
				t.Errorf("%+v was raised after 5.5 s, and the call waited %v", low, waited)
			}
		})
	}
}

func TestTheDaysCountOutlastsAChange(t *testing.T) {
	for _, store := range []pace.Store{nil, memory.New()} {
		synctest.Test(t, func(t *testing.T) {
			lanes, set := changing(store, pace.Limits{})
			for _, step := range []struct{ limit, sent int }{{5, 5}, {8, 3}, {-1, 0}, {2, 0}, {9, 1}} {
				set(pace.Limits{RequestsPerDay: step.limit})
				p := &provider{}
				if batch(lanes, p, 4, jobs(10, 1, 0, 0)); p.sent() != step.sent {
					t.Errorf("with %T, a limit of %d let %d more go, want %d", store, step.limit, p.sent(), step.sent)
				}
			}
		})
	}
}

func TestTheDaysCountOutlastsARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := lane.Config{Store: memory.New(), Limits: pace.Limits{RequestsPerDay: 100}}
		p, start := &provider{}, time.Now()
		batch(lane.New(config), p, 8, jobs(30, 1, 0, 0))
		time.Sleep(10 * time.Hour)
		var processes sync.WaitGroup
		for range 4 {
			processes.Go(func() { batch(lane.New(config), p, 8, jobs(50, 1, 0, 0)) })
		}
		processes.Wait()
		b := stopped(t, lane.New(config), lane.Request{}, policy.StopTerminal, policy.Quota)
		if ready := b.ReadyAt.Sub(start); p.sent() != 100 || ready < 24*time.Hour || ready > 25*time.Hour {
			t.Fatalf("%d were sent, and the lane is ready %v after the first", p.sent(), ready)
		}
		time.Sleep(time.Until(b.ReadyAt))
		if batch(lane.New(config), p, 8, jobs(50, 1, 0, 0)); p.sent() != 130 {
			t.Errorf("%d were sent, once the first 30 were a day old", p.sent())
		}
	})
}

// A flaky store is slow to write, and fails while it is down.
type flaky struct {
	pace.Store
	down   atomic.Bool
	writes atomic.Int64
}

func (s *flaky) SwapClosure(ctx context.Context, name, old, next string, keep time.Duration) (bool, error) {
	if time.Sleep(10 * time.Millisecond); s.down.Load() {
		return false, errors.New("down")
	}
	s.writes.Add(1)
	return s.Store.SwapClosure(ctx, name, old, next, keep)
}

func TestTheDayIsCountedInFewWritesAndThroughAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, p := &flaky{Store: memory.New()}, &provider{}
		config := lane.Config{Store: store, Limits: pace.Limits{RequestsPerDay: 300}}
		lanes := lane.New(config)
		if batch(lanes, p, 200, jobs(200, 1, 0, 0)); store.writes.Load() > 5 {
			t.Errorf("200 calls at once took %d writes", store.writes.Load())
		}
		store.down.Store(true)
		batch(lanes, p, 4, jobs(50, 1, 0, 0))
		store.down.Store(false)
		time.Sleep(time.Minute)
		unsent, _ := admit(t, lanes, lane.Request{})
		unsent.Unused()
		batch(lanes, p, 1, jobs(1, 1, 0, 0))
		if batch(lane.New(config), p, 4, jobs(100, 1, 0, 0)); p.sent() != 300 {
			t.Errorf("%d were sent under a limit of 300", p.sent())
		}
	})
}

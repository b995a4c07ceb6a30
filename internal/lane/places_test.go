package lane_test

import (
	"context"
	"maps"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/lane"
	"github.com/retrywise-go/retrywise/pace"
)

// memoryGate keeps the places of one lane, as pace.Gate describes.
type memoryGate struct {
	memoryStore
	places, patience map[string]time.Time
	line             []string
}

func newGate() *memoryGate {
	return &memoryGate{memoryStore: memoryStore{latency: time.Millisecond}, places: map[string]time.Time{}, patience: map[string]time.Time{}}
}

func (g *memoryGate) Enter(ctx context.Context, _ string, p pace.Place) (entered bool, err error) {
	err = g.do(ctx, func() {
		now := time.Now()
		maps.DeleteFunc(g.places, func(_ string, until time.Time) bool { return !now.Before(until) })
		g.line = slices.DeleteFunc(g.line, func(process string) bool { return !now.Before(g.patience[process]) })
		if _, entered = g.places[p.ID]; !entered && p.Limit > 0 {
			if g.patience[p.Process] = now.Add(p.Patience); !slices.Contains(g.line, p.Process) {
				g.line = append(g.line, p.Process)
			}
			if entered = len(g.places)+slices.Index(g.line, p.Process) < p.Limit; entered {
				delete(g.patience, p.Process)
			}
		}
		if entered {
			g.places[p.ID] = now.Add(p.Life)
		}
	})
	return entered, err
}

func (g *memoryGate) Leave(ctx context.Context, _, id string) error {
	return g.do(ctx, func() { delete(g.places, id) })
}

// A mortal is one process's way to a gate. Once it is dead, the gate hears nothing from it.
type mortal struct {
	*memoryGate
	dead context.Context
}

func (m mortal) Enter(ctx context.Context, name string, p pace.Place) (bool, error) {
	if err := m.dead.Err(); err != nil {
		return false, err
	}
	return m.memoryGate.Enter(ctx, name, p)
}

func TestProcessesSharePlacesEvenly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate, end := newGate(), time.Now().Add(30*time.Second)
		var mu sync.Mutex
		var open, most int
		var served [3]int
		var workers sync.WaitGroup
		for process := range served {
			lanes := lane.New(lane.Config{Store: gate, Limits: pace.Limits{InFlight: 4}})
			count := func(n int) {
				mu.Lock()
				defer mu.Unlock()
				open, most, served[process] = open+n, max(most, open+n), served[process]+max(n, 0)
			}
			for range 10 {
				workers.Go(func() {
					for time.Now().Before(end) {
						ticket, _ := admit(t, lanes, lane.Request{})
						count(1)
						time.Sleep(time.Second)
						count(-1)
						ticket.Done(budget.Usage{}, true)
					}
				})
			}
			time.Sleep(100 * time.Millisecond)
		}
		workers.Wait()
		used := float64(served[0]+served[1]+served[2]) / 4 / (30 + time.Since(end).Seconds())
		if most != 4 || slices.Min(served[:]) < slices.Max(served[:])*3/4 || used < 0.9 || len(gate.places) > 0 {
			t.Errorf("at most %d were open, the processes had %v, %.2f of the time was used, and %v are left", most, served, used, gate.places)
		}
	})
}

func TestAPlaceLastsAsLongAsItsProcess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate, one := newGate(), pace.Limits{InFlight: 1}
		dead, kill := context.WithTimeout(t.Context(), time.Minute)
		defer kill()
		first := lane.New(lane.Config{Store: mortal{gate, dead}, Limits: one})
		held, _ := admit(t, first, lane.Request{})
		defer held.Unused()

		second := lane.New(lane.Config{Store: gate, Limits: one})
		time.AfterFunc(time.Second, func() {
			nested, waited := admit(t, second, lane.Request{Nested: true})
			if nested.Unused(); waited > time.Second {
				t.Errorf("a nested call waited %v", waited)
			}
		})
		ticket, waited := admit(t, second, lane.Request{})
		if ticket.Unused(); waited < time.Minute || waited > 91*time.Second {
			t.Errorf("the holder died after a minute, and its place was free after %v", waited)
		}
	})
}

package simulation_test

import (
	"context"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// callers are the traits of a world whose calls do not all state the same deadline.
type callers struct {
	hangUps float64 // the share that state none, and are cancelled instead, as when a server's client disconnects
	tempers tempers
}

type tempers string

const (
	alike    tempers = ""
	twoKinds tempers = "half wait four times as long"
	varied   tempers = "patience varies"
	fickle   tempers = "a fifth give up early"
)

// withCallers gives w other callers. Seeds take the kinds in turn.
func (w world) withCallers() world {
	kinds := []callers{{1, alike}, {1, varied}, {1, twoKinds}, {0.5, alike}, {0, varied}, {0, twoKinds}, {1, fickle}}
	w.callers = kinds[w.seed%uint64(len(kinds))]
	return w
}

// patience returns how long one caller waits. If that varies, it is from a third of the deadline to three times it.
func (w world) patience(r *rand.Rand) time.Duration {
	switch w.tempers {
	case twoKinds:
		return w.deadline * oneOf[time.Duration](r, 1, 4)
	case varied:
		return time.Duration(float64(w.deadline) * math.Pow(3, 2*r.Float64()-1))
	case fickle:
		return oneOf[time.Duration](r, 1, 1, 1, 1, 0)*w.deadline + time.Duration(r.Float64()*float64(w.deadline)/10)
	}
	return w.deadline
}

func (a arrival) context() (context.Context, context.CancelFunc) {
	if !a.hangsUp {
		return context.WithTimeout(context.Background(), a.patience)
	}
	ctx, cancel := context.WithCancel(context.Background())
	timer := time.AfterFunc(a.patience, cancel)
	return ctx, func() {
		timer.Stop()
		cancel()
	}
}

// A queue that knew of no deadline would send each call just before its caller left, and be billed for it.
func TestOverloadOfCallersWhoHangUp(t *testing.T) {
	w := plainWorld
	w.capacity, w.load, w.hangUps = 2, 2, 1
	for _, w.says = range []telling{saysNothing, saysHeaders} {
		got, capacity := w.serve(t, setup{ours: true, lean: true}), int(w.capacity*w.lasts.Seconds())
		if t.Logf("%s: %d answered and %d cut", w.says, len(got.answered), got.cut); len(got.answered) < capacity*95/100 || got.cut > capacity/50 {
			t.Errorf("want 95%% of %d answered, and at most 2%% cut", capacity)
		}
	}
}

// The batch's calls can be cancelled too, so the lane cannot tell them from those that will be.
func TestBatchBesideCallersWhoHangUpLosesNoCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newProvider(plainWorld)
		call := setup{ours: true, lean: true}.connect(p)
		var batch, others sync.WaitGroup
		var begun atomic.Int64
		for range workers {
			batch.Go(func() {
				for begun.Add(1) <= calls {
					if err := call(t.Context(), arrival{tokens: meanTokens}); err != nil {
						t.Error(err)
					}
				}
			})
		}
		for ; begun.Load() < calls; time.Sleep(time.Second) {
			others.Go(func() {
				a := arrival{tokens: meanTokens, patience: 3 * time.Second, hangsUp: true}
				ctx, cancel := a.context()
				defer cancel()
				_ = call(ctx, a) // most are cancelled
			})
		}
		batch.Wait()
		if took, ideal := time.Since(p.start), calls*time.Second/5; took > ideal*3/2 {
			t.Errorf("took %v, of an ideal %v", took, ideal)
		}
		others.Wait()
	})
}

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

	"github.com/retrywise-go/retrywise/task"
)

// callers are the traits of a world whose callers do not each make one call, under the same deadline.
type callers struct {
	hangUps      float64 // the share that state none, and cancel instead, as when a server's client disconnects
	tempers      tempers
	followUps    int           // calls that each makes after its first. It counts as answered only if all are.
	inTasks      bool          // each has a task of its own
	workers      int           // if set, they are the items of a batch, and so many run at a time
	timeout      time.Duration // for each call of [world.batch], or 0
	batchWorkers int           // the workers of a batch that begins after a minute, and has no deadline. Its calls are not counted.
}

type tempers string

const (
	alike     tempers = ""
	twoKinds  tempers = "half wait four times as long"
	varied    tempers = "patience varies"
	fickle    tempers = "a fifth give up early"
	someQuick tempers = "half are quick, and have a sixth of the time"
)

// withCallers gives w other callers. Seeds take the kinds in turn.
func (w world) withCallers() world {
	r := rand.New(rand.NewPCG(w.seed, 78))
	kinds := []callers{
		{hangUps: 1}, {hangUps: 0.5}, {hangUps: 1, tempers: twoKinds}, {hangUps: 1, tempers: varied}, {hangUps: 1, tempers: fickle},
		{tempers: twoKinds}, {tempers: varied}, {tempers: someQuick}, {followUps: 2}, {workers: oneOf(r, 8, 24, 64)},
	}
	w.callers = kinds[w.seed%uint64(len(kinds))]
	if w.inTasks = r.IntN(2) == 0; w.followUps > 0 {
		w.deadline *= 2
	}
	return w
}

// besideABatch gives w light traffic, and a batch in the same program.
func (w world) besideABatch() world {
	r := rand.New(rand.NewPCG(w.seed, 79))
	w.batchWorkers, w.load, w.inTasks = oneOf(r, 8, 64, 300), oneOf(r, 0.05, 0.2, 0.6), r.IntN(3) == 0
	return w
}

// runBeside makes the batch's calls, which need half of what the last model's limit allows.
func (w world) runBeside(call client) {
	if w.batchWorkers > 0 {
		time.Sleep(time.Minute)
		item := arrival{model: w.models - 1, tokens: meanTokens}
		work(w.batchWorkers, int(w.capacityOf(item.model, 0)*w.lasts.Seconds()/2), func(int) error { return call(context.Background(), item) })
	}
}

// giveCaller draws how long a's caller waits. If that varies, it is from a third of the deadline to three times it.
func (w world) giveCaller(a *arrival, r *rand.Rand) {
	share := 1.0
	switch w.tempers {
	case twoKinds:
		share = oneOf(r, 1.0, 4)
	case varied:
		share = math.Pow(3, 2*r.Float64()-1)
	case fickle:
		share = oneOf(r, 1, 1, 1, 1, r.Float64()/10)
	case someQuick:
		share = oneOf(r, 1, 1.0/6)
		a.quick = share < 1
	}
	a.patience, a.hangsUp = time.Duration(share*float64(w.deadline)), r.Float64() < w.hangUps
}

// makeCalls makes those of one caller.
func (c callers) makeCalls(call client, a arrival) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	if a.hangsUp {
		defer time.AfterFunc(a.patience, cancel).Stop()
	} else {
		ctx, cancel = context.WithTimeout(ctx, a.patience)
		defer cancel()
	}
	work := func(ctx context.Context) (err error) {
		for i := 0; i <= c.followUps && err == nil; i++ {
			err = call(ctx, a)
		}
		return err
	}
	if !c.inTasks {
		return work(ctx)
	}
	_, err := task.Run(ctx, task.Spec{}, work)
	return err
}

// A queue that knew of no deadline would send each call just before its caller left, and be billed for it.
func TestOverloadOfCallersWhoHangUp(t *testing.T) {
	w := plainWorld
	w.capacity, w.load, w.hangUps = 2, 2, 1
	for _, w.says = range []telling{saysNothing, saysHeaders} {
		got, capacity := w.serve(t, setup{ours: true}), int(w.capacity*w.lasts.Seconds())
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
				_ = callers{}.makeCalls(call, arrival{tokens: meanTokens, patience: 3 * time.Second, hangsUp: true}) // most are cancelled
			})
		}
		batch.Wait()
		if took, ideal := time.Since(p.start), calls*time.Second/5; took > ideal*3/2 {
			t.Errorf("took %v, of an ideal %v", took, ideal)
		}
		others.Wait()
	})
}

// crowd has so many callers come at even gaps, and returns how many failed within a second, and how many later.
func (c callers) crowd(call client, a arrival, n int, gap time.Duration) (early, late int32) {
	var soon, later atomic.Int32
	var all sync.WaitGroup
	for range n {
		time.Sleep(gap)
		all.Go(func() {
			switch began, err := time.Now(), c.makeCalls(call, a); {
			case err == nil:
			case time.Since(began) < time.Second:
				soon.Add(1)
			default:
				later.Add(1)
			}
		})
	}
	all.Wait()
	return soon.Load(), later.Load()
}

// A lone caller looks like a batch's worker, but the crowd that follows does not.
func TestBurstAfterALoneCallerIsShedEarly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := plainWorld
		w.says = saysHeaders
		call := setup{ours: true, lean: true}.connect(newProvider(w))
		a := arrival{tokens: meanTokens, patience: w.deadline}
		work(1, 20, func(int) error { return w.makeCalls(call, a) })
		if early, late := w.crowd(call, a, 1000, 20*time.Millisecond); early <= late {
			t.Errorf("%d calls were refused early, and %d late", early, late)
		}
	})
}

func TestWorldsOfOtherCallers(t *testing.T) {
	slow := replyTimes{least: 5 * time.Second, most: 22 * time.Second}
	for trap, change := range map[string]func(*world){
		"a first call's wait takes the time that its follow-ups need": func(w *world) {
			w.followUps, w.reply, w.deadline = 2, slow, time.Minute
		},
		"quick calls have no time for the queue of slow ones": func(w *world) {
			w.tempers, w.limit, w.inTasks = someQuick, inFlight, true
		},
		"a batch with no deadline fills the queue": func(w *world) {
			w.batchWorkers, w.load = 300, 0.3
		},
		"workers who are stopped at once run through their batch": func(w *world) {
			w.workers, w.limit, w.capacity = 8, slidingWindow, 0.5
		},
	} {
		w := plainWorld
		w.capacity, w.load, w.lasts = 2, 3, 5*time.Minute
		change(&w)
		got := w.medianRatio(t)
		if t.Logf("%s: %.2f times the answers of plain retries", trap, got); got < 0.9 {
			t.Errorf("%s: want 0.9", trap)
		}
	}
}

// Each reply ends just as a new call comes, by the clock or because there are so many.
func TestServersAreNotTakenForWorkers(t *testing.T) {
	for name, c := range map[string]struct {
		gap    time.Duration
		places int
	}{"in step": {250 * time.Millisecond, 3}, "busy": {2 * time.Millisecond, 250}} {
		synctest.Test(t, func(t *testing.T) {
			w := plainWorld
			w.limit, w.capacity, w.reply = inFlight, float64(c.places), replyTimes{least: time.Second, most: time.Second}
			call, a := setup{ours: true, lean: true}.connect(newProvider(w)), arrival{tokens: meanTokens, patience: 5 * time.Second}
			if early, late := w.crowd(call, a, 4000, c.gap); early <= late {
				t.Errorf("%s: %d calls were refused early, and %d late", name, early, late)
			}
		})
	}
}

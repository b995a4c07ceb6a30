package simulation_test

import (
	"cmp"
	"context"
	"flag"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/retrywise-go/retrywise/task"
)

var (
	batchWorlds = flag.Uint64("batches", 0, "how many random worlds to run a batch in")
	timeouts    = flag.Float64("timeouts", 0, "give each call of those batches so many times the time that it needs")
)

// batch makes so many calls on so many workers, and spreads them over the models. Each has w's timeout, if there is one.
func (w world) batch(t *testing.T, s setup, workers, calls int) (failed int64, took time.Duration, refusals int) {
	synctest.Test(t, func(*testing.T) {
		p := newProvider(w)
		call := s.connect(p)
		failed = work(workers, calls, func(i int) error {
			a := arrival{model: i % w.models, tokens: meanTokens, patience: w.timeout}
			if w.timeout > 0 {
				return w.makeCalls(call, a)
			}
			return call(context.Background(), a)
		})
		took, refusals = time.Since(p.start), p.refusals
	})
	return failed, took, refusals
}

// A batchRun is a batch of as many calls as its world's limit allows in 450 s.
type batchRun struct {
	world
	workers, calls, lost int
	slowdown             float64 // from the time that the limit, or the workers, need for the calls
}

func (w world) sizedBatch(t *testing.T, workers int) batchRun {
	const span = 450
	if w.change, w.lopsided, w.separate = 0, false, false; w.limit == noLimit {
		w.limit = smallBucket
	}
	calls := int(span * w.capacity)
	w.timeout = time.Duration(*timeouts * float64(w.queueOf(min(workers, calls))))
	lost, took, _ := w.batch(t, setup{ours: true, lean: true}, workers, calls)
	ideal := max(span, float64(calls)/float64(workers)*(w.reply.least+w.reply.most).Seconds()/2)
	return batchRun{w, workers, calls, int(lost), took.Seconds() / ideal}
}

// queueOf returns the time that a call needs behind so many others, which allows for a window and for the slowest reply.
func (w world) queueOf(workers int) time.Duration {
	return time.Duration(float64(workers)/w.capacity*float64(time.Second)) + time.Minute + 3*w.reply.most
}

func TestRandomBatches(t *testing.T) {
	var all []batchRun
	var calls, lost, slow int
	for i := range cmp.Or(*batchWorlds, 12) {
		seed := *firstWorld + i
		b := randomWorld(seed).sizedBatch(t, []int{8, 64, 300, 1000}[seed%4])
		if all, calls, lost = append(all, b), calls+b.calls, lost+b.lost; b.slowdown > 1.35 {
			slow++
		}
	}
	slices.SortFunc(all, func(a, b batchRun) int { return cmp.Compare(b.slowdown, a.slowdown) })
	for _, b := range all[:min(len(all), 10)] {
		t.Logf("%.2f times the ideal, %d of %d lost on %d workers, in world %v", b.slowdown, b.lost, b.calls, b.workers, b.world)
	}
	usual := all[len(all)/2].slowdown
	t.Logf("%d batches lost %d of %d calls; the median took %.2f times the ideal, and %d took over 1.35", len(all), lost, calls, usual, slow)
	if lost > calls/100 || usual > 1.35 {
		t.Error("want at most 1 call in 100 lost, and a median of at most 1.35")
	}
}

// Each call waits for over half of its time, as a server's would under overload. Only a few of the first wave need fail.
func TestWorkersWithTimeEnoughLoseFewCalls(t *testing.T) {
	const batches, calls = 8, 300
	w := plainWorld
	w.capacity, w.timeout = 0.5, 4*time.Minute
	for models, most := range map[int]int64{1: 15, 6: 30} {
		w.models = models
		var lost []int64
		for w.seed = range uint64(batches) {
			failed, _, _ := w.batch(t, setup{ours: true, lean: true}, workers, calls)
			lost = append(lost, failed)
		}
		slices.Sort(lost)
		if t.Logf("%d models: lost %v", w.models, lost); lost[batches/2] > most {
			t.Errorf("want a median of at most %d", most)
		}
	}
}

// An item's later calls have less time than its first, so only the batch itself can say that they are a worker's.
func TestItemsWithTimeEnoughAreSeldomLost(t *testing.T) {
	w := plainWorld
	w.capacity = 2
	synctest.Test(t, func(t *testing.T) {
		call := setup{ours: true, lean: true}.connect(newProvider(w))
		batch := task.Batch{Concurrency: workers, Item: task.Spec{Timeout: 140 * time.Second}}
		outcomes, _ := task.Each(t.Context(), batch, make([]int, 300), func(ctx context.Context, _ int) (err error) {
			for step := 0; step < 3 && err == nil; step++ {
				err = call(ctx, arrival{tokens: meanTokens + step})
				time.Sleep(300 * time.Millisecond)
			}
			return err
		})
		if lost := slices.DeleteFunc(outcomes, func(o task.Item) bool { return o.Err == nil }); len(lost) > 5 {
			t.Errorf("%d items were lost", len(lost))
		}
	})
}

// All its calls begin together, so each that leaves in the second half has waited for most of its time.
func TestBatchThatFitsItsDeadlineLosesNoCall(t *testing.T) {
	w := plainWorld
	w.timeout = 170 * time.Second
	var lost []int64
	for w.seed = range uint64(5) {
		failed, _, _ := w.batch(t, setup{ours: true, lean: true}, calls, calls)
		lost = append(lost, failed)
	}
	if slices.Sort(lost); lost[2] > 0 {
		t.Errorf("lost %v calls", lost)
	}
}

// The first refusals are back, and their calls ready to retry, long before the last are.
func TestRetriesAwaitASlowWaveOfRefusals(t *testing.T) {
	const workers = 225
	w := plainWorld
	w.limit, w.capacity, w.refusal = inFlight, 0.5, 2*time.Second
	var drawn []int
	for w.seed = range uint64(5) {
		_, _, refusals := w.batch(t, setup{ours: true, lean: true}, workers, workers)
		drawn = append(drawn, refusals)
	}
	if slices.Sort(drawn); drawn[2] > workers*5/4 {
		t.Errorf("%v refusals, of which a first wave explains %d", drawn, workers)
	}
}

func TestUnstatedLimitsLoseNoCall(t *testing.T) {
	check := func(w world, workers, calls int, ideal time.Duration) {
		var times []time.Duration
		for w.seed = range *seeds {
			failed, took, refusals := w.batch(t, setup{ours: true, lean: true}, workers, calls)
			if times = append(times, took); failed > 0 {
				t.Errorf("%d failed and %d were refused, in world %v", failed, refusals, w)
			}
		}
		// No seed fixes the jitter or the order of goroutines, and a rare batch waits long for its last attempts.
		slices.Sort(times)
		usual, slowest := percentile(times, 50), slices.Max(times)
		if t.Logf("usually %v, at worst %v, of an ideal %v in world %v", usual, slowest, ideal, w); usual > ideal*135/100 || slowest > 2*ideal {
			t.Error("want at most 1.35 times the ideal usually, and twice it at worst")
		}
	}
	for _, reply := range []time.Duration{3 * time.Second, 20 * time.Second, time.Minute} {
		w := plainWorld
		w.limit, w.says, w.reply, w.capacity = inFlight, saysNothing, replyTimes{least: reply, most: reply}, 3/reply.Seconds()
		for _, w.models = range []int{1, 4} {
			check(w, 8, 40, 14*reply)
		}
	}
	for _, says := range []telling{saysNothing, saysRetryAfter, saysHeaders} {
		w := plainWorld
		w.says, w.models, w.reply = says, 16, replyTimes{least: replyTime, most: replyTime}
		check(w, workers, calls, 100*time.Second)
	}
	// The slowest of four separate limits is a tenth of their sum.
	w := plainWorld
	w.says, w.models, w.separate, w.reply = saysNothing, 4, true, replyTimes{least: replyTime, most: replyTime}
	check(w, workers, calls, 250*time.Second)
}

// A request that leaves as a window opens may arrive sooner than the one whose place it takes did.
func TestBatchOverAWindowLosesNoCall(t *testing.T) {
	w := plainWorld
	w.capacity, w.journey = 0.25, 50*time.Millisecond
	for _, w.limit = range []limitKind{fixedWindow, slidingWindow} {
		for _, w.says = range []telling{saysRetryAfter, saysHeaders} {
			for w.seed = range *seeds {
				if failed, _, _ := w.batch(t, setup{ours: true, lean: true}, workers, 200); failed > 0 {
					t.Errorf("%d calls failed in world %v", failed, w)
				}
			}
		}
	}
}

// The first pace is eight times too quick for this limit, and no refusal says so.
func TestLastAttemptsOutwaitASlowLimit(t *testing.T) {
	const batches = 100
	w := plainWorld
	w.says, w.capacity, w.reply = saysNothing, 0.25, replyTimes{least: time.Second / 5, most: time.Second}
	var lost int64
	for w.seed = range uint64(batches) {
		failed, _, _ := w.batch(t, setup{ours: true, lean: true}, 4, 20)
		lost += failed
	}
	if t.Logf("%d calls failed", lost); lost > batches*2/5 {
		t.Errorf("want at most %d", batches*2/5)
	}
}

// A lane that is refused only while the others take the places has not failed for MaxWait.
func TestLongBatchOnASharedCapLosesNoCall(t *testing.T) {
	w := plainWorld
	w.limit, w.says, w.capacity, w.models = inFlight, saysNothing, 0.5, 6
	if failed, _, _ := w.batch(t, setup{ours: true, lean: true}, 200, 300); failed > 0 {
		t.Errorf("%d calls failed", failed)
	}
}

// The cap has spared the account from refusals for minutes, but its pace must still meter the backlog when the cap rises.
func TestBacklogOfManyModelsDoesNotLeaveAtOnce(t *testing.T) {
	w := plainWorld
	w.limit, w.says, w.capacity, w.models, w.change = inFlight, saysNothing, 0.5, 6, 2
	w.reply = replyTimes{least: 6 * time.Second, most: 6 * time.Second}
	const waiting = 200
	// The first wave is refused whatever the lanes do.
	if failed, _, refusals := w.batch(t, setup{ours: true, lean: true}, waiting, 500); failed > 0 || refusals > waiting*7/4 {
		t.Errorf("%d calls failed, and %d attempts were refused", failed, refusals)
	}
}

// One refusal in ten is also what a lane draws at its limit.
func TestFrequentStraysSeldomPaceABatch(t *testing.T) {
	const batches = 48
	w := plainWorld
	w.limit, w.strays, w.strayHint, w.reply = noLimit, 0.1, time.Second, replyTimes{least: replyTime, most: replyTime}
	var slow int
	for w.seed = range uint64(batches) {
		if _, took, _ := w.batch(t, setup{ours: true, lean: true}, workers, calls); took > 25*time.Second {
			slow++
		}
	}
	if t.Logf("%d took over 25 s", slow); slow > batches/8 {
		t.Errorf("want at most %d", batches/8)
	}
}

// Each lane sees a call or two a minute, which is too few to tell that the limit is shared.
func TestModelsShareASlowWindow(t *testing.T) {
	const batches, calls = 30, 60
	w := plainWorld
	w.limit, w.models, w.capacity = slidingWindow, 4, 0.1
	var lost int64
	for w.seed = range uint64(batches) {
		failed, _, _ := w.batch(t, setup{ours: true, lean: true}, 8, calls)
		lost += failed
	}
	if t.Logf("%d calls failed", lost); lost > batches*calls/40 {
		t.Errorf("want at most %d", batches*calls/40)
	}
}

// Each hint of the storm runs out in vain, and says nothing of the limit that follows.
func TestBatchOutlastsAStormOfShortHints(t *testing.T) {
	w := plainWorld
	w.storm, w.strayHint = 80*time.Second, time.Second
	for _, w.models = range []int{1, 6} {
		const calls, ideal = 300, time.Minute
		if failed, took, _ := w.batch(t, setup{ours: true, lean: true}, workers, calls); failed > 0 || took-w.storm > 6*ideal {
			t.Errorf("%d calls failed, and the rest took %v, in world %v", failed, took, w)
		}
	}
}

func TestBatchOfAFewCallsAMinute(t *testing.T) {
	for name, c := range map[string]struct {
		says           telling
		countsRefusals bool
		perMinute      float64
		mostLost       int64
	}{
		"a last attempt must rest for over 30 s":      {saysRetryAfter, false, 2, 0},
		"tests 16 s apart would keep the limit spent": {saysNothing, true, 3, 15},
	} {
		w := plainWorld
		w.says, w.countsRefusals, w.capacity = c.says, c.countsRefusals, c.perMinute/60
		if failed, _, _ := w.batch(t, setup{ours: true, lean: true}, 16, 40); failed > c.mostLost {
			t.Errorf("%s: %d calls of 40 failed", name, failed)
		}
	}
}

package simulation_test

import (
	"cmp"
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"
)

var (
	worlds     = flag.Uint64("worlds", 0, "how many random worlds to run")
	firstWorld = flag.Uint64("first", 0, "the seed of the first random world")
	wide       = flag.Bool("wide", false, "draw the worlds' rates and times from wide ranges")
	harsh      = flag.Bool("harsh", false, "give each world one of ten hardships")
	otherKinds = flag.Bool("callers", false, "give each world one of ten other kinds of callers")
	beside     = flag.Bool("beside", false, "run a batch beside each world's calls, which are then under its limit")
	busy       = flag.Bool("busy", false, "give each world a limit of 15 to 80 calls a second")
	lean       = flag.Bool("lean", false, "replace openai-go with a quicker loop that retries as it does")
)

// A comparison is one world under retrywise and under openai-go's own retries.
type comparison struct {
	world
	ours, sdk service
}

func (w world) compare(t *testing.T, lean bool) comparison {
	return comparison{w, w.serve(t, setup{ours: true, lean: lean}), w.serve(t, setup{lean: lean})}
}

func (c comparison) ratio() float64 {
	return float64(len(c.ours.answered)) / float64(max(len(c.sdk.answered), 1))
}

// medianRatio evens out the luck of a world that has few answers.
func (w world) medianRatio(t *testing.T) float64 {
	ratios := make([]float64, 5)
	for i := range ratios {
		ratios[i] = w.compare(t, true).ratio()
	}
	slices.Sort(ratios)
	return ratios[len(ratios)/2]
}

func (c comparison) String() string {
	return fmt.Sprintf("%.3f (answered %d/%d, refusals %d/%d, cut %d/%d) in world %v", c.ratio(),
		len(c.ours.answered), len(c.sdk.answered), c.ours.refusals, c.sdk.refusals, c.ours.cut, c.sdk.cut, c.world)
}

func TestWorlds(t *testing.T) {
	var all []comparison
	var answered, sdkAnswered, refusals, sdkRefusals, behind int
	for i := range cmp.Or(*worlds, 2) {
		w := randomWorld(*firstWorld + i)
		if *wide {
			w = w.widened()
		}
		if *harsh {
			w = w.harsher()
		}
		if *busy {
			w = w.busier()
		}
		if *otherKinds {
			w = w.withCallers()
		}
		if *beside {
			w = w.besideABatch()
		}
		c := w.compare(t, *lean || *worlds == 0)
		answered, sdkAnswered = answered+len(c.ours.answered), sdkAnswered+len(c.sdk.answered)
		refusals, sdkRefusals = refusals+c.ours.refusals, sdkRefusals+c.sdk.refusals
		if all = append(all, c); c.ratio() < 0.95 {
			behind++
		}
	}
	slices.SortFunc(all, func(a, b comparison) int { return cmp.Compare(a.ratio(), b.ratio()) })
	for _, c := range all[:min(len(all), 15)] {
		t.Log(c)
	}
	t.Logf("%d worlds, %d under 0.95, the worst at %.3f; in all %.3f times the answers and %.3f times the refusals",
		len(all), behind, all[0].ratio(), float64(answered)/float64(sdkAnswered), float64(refusals)/float64(sdkRefusals))
	if behind > len(all)/100 || all[0].ratio() < 0.85 {
		t.Error("want 0.95 in 99 worlds of 100, and 0.85 in all")
	}
	// The sums of a few worlds depend on which they are.
	if len(all) >= 100 && (answered < sdkAnswered || float64(refusals) > 0.15*float64(sdkRefusals)) {
		t.Error("want as many answers in all, and at most 0.15 times the refusals")
	}
}

// Each of these worlds can mislead a learner into a pace or a cap well under the limit.
func TestMisleadingWorlds(t *testing.T) {
	for seed, trap := range map[uint64]string{
		1055:   "separate limits look like a shared one",
		1267:   "a spent window looks like a cap in flight",
		2185:   "slow refusals make a cap in flight look like a rate",
		1110:   "one slow model looks like the limit that all share",
		101405: "an attempt takes a place that was freed while it travelled, and seems to pass a cap",
		91161:  "slow verdicts let the pace run far past the limit",
		90442:  "small calls slip under a limit on tokens that large ones meet",
		206120: "one model's slow refusals seem to hold the places that the others leave",
		60894:  "a stray's long hint comes among the short ones of a limit",
	} {
		if c := randomWorld(seed).compare(t, true); c.ratio() < 0.9 {
			t.Errorf("%s: %v", trap, c)
		}
	}
}

// escapeTraps checks that each seed's world, after a change, gets at least a share of the answers of plain retries.
func escapeTraps(t *testing.T, change func(world) world, least float64, traps map[uint64]string) {
	for seed, trap := range traps {
		if got := change(randomWorld(seed)).medianRatio(t); got < least {
			t.Errorf("%s: got %.2f times the answers of plain retries in world %d", trap, got, seed)
		}
	}
}

func TestMisleadingWideWorlds(t *testing.T) {
	escapeTraps(t, world.widened, 0.9, map[uint64]string{
		1000592: "a call that has waited a third of its time has too little left",
		1010107: "calls that are too old to be answered keep fresh ones out",
		1020453: "one slow model takes a third of the turns at a cap of one",
		1041052: "each short burst tries the room that a rest may have saved, and is refused",
		3001096: "a rate looks like a cap of two, and refuses every test of it that comes early",
	})
}

// plainWorld has a limit of 300 a minute, which its calls exceed by a fifth.
var plainWorld = world{
	lasts: 10 * time.Minute, limit: smallBucket, capacity: 5, says: saysRetryAfter, refusal: 50 * time.Millisecond,
	reply: replyTimes{least: time.Second, most: 4 * time.Second}, models: 1, load: 1.2, deadline: 30 * time.Second,
}

func TestLeanClientRetriesAsOpenAIGoDoes(t *testing.T) {
	for _, says := range []telling{saysNothing, saysRetryAfter} {
		w := plainWorld
		w.says, w.lasts, w.load = says, 30*time.Second, 3
		model, sdk := w.serve(t, setup{lean: true}), w.serve(t, setup{})
		for _, pair := range [][2]int{{len(model.answered), len(sdk.answered)}, {model.refusals, sdk.refusals}} {
			if ratio := float64(pair[0]) / float64(pair[1]); ratio < 0.95 || ratio > 1.05 {
				t.Errorf("%s: %d, where openai-go has %d", says, pair[0], pair[1])
			}
		}
	}
}

func TestOverloadIsShedEarly(t *testing.T) {
	for _, says := range []telling{saysNothing, saysRetryAfter, saysHeaders} {
		w := plainWorld
		w.says = says
		got := w.serve(t, setup{ours: true, lean: true})
		t.Logf("%s: %d answered (median %v, 99th percentile %v), %d cut, %d refused (after %v, and %v)", says, len(got.answered),
			percentile(got.answered, 50), percentile(got.answered, 99), got.cut, len(got.failed), percentile(got.failed, 50), percentile(got.failed, 99))
		if len(got.answered) < 3000*95/100 || got.cut >= 3000/100 || percentile(got.failed, 50) > time.Second {
			t.Errorf("%s: want 95%% of 3,000 answered, under 1%% cut, and the rest refused early", says)
		}
	}
}

// Some SDKs allow each call ten minutes, so it is not urgent until it has waited for five.
func TestOverloadWithLongDeadlinesIsShedEarly(t *testing.T) {
	w := plainWorld
	w.capacity, w.load, w.lasts, w.deadline = 0.5, 2, 40*time.Minute, 10*time.Minute
	got := w.serve(t, setup{ours: true, lean: true})
	if waited := percentile(got.failed, 50); len(got.answered) < 1200 || waited > time.Second {
		t.Errorf("%d were answered, where the limit allows 1,200, and the rest waited %v", len(got.answered), waited)
	}
}

func TestStraysDelayOnlyTheirOwnCalls(t *testing.T) {
	w := plainWorld
	w.limit, w.capacity, w.load, w.lasts, w.strays, w.strayHint = noLimit, 100, 1, time.Minute, 0.01, 10*time.Second
	got := w.serve(t, setup{ours: true, lean: true})
	t.Logf("%d of %d failed", len(got.failed), len(got.failed)+len(got.answered))
	if len(got.failed) > len(got.answered)/1000 || percentile(got.answered, 98) > w.reply.most {
		t.Errorf("%d failed, and the 98th percentile is %v", len(got.failed), percentile(got.answered, 98))
	}
}

// Hundreds of attempts are in flight when the first refusal comes, and the next ones come later still.
func TestBusyWorldsKeepTheirPaceAtTheFirstRefusal(t *testing.T) {
	w := plainWorld
	w.capacity, w.load, w.lasts, w.refusal = 120, 1, 25*time.Second, 2*time.Second
	w.limit, w.strays, w.deadline = noLimit, 0.04, 10*time.Second
	for w.seed = range uint64(4) {
		if c := w.compare(t, true); c.ratio() < 0.9 {
			t.Error(c)
		}
	}
}

// The window lets 40 calls a second through until it is spent, some eight seconds before it opens again.
func TestBusyWorldsResumeAtTheirFormerPace(t *testing.T) {
	w := plainWorld
	w.seed, w.limit, w.capacity, w.load, w.lasts, w.refusal = 0, fixedWindow, 35, 1.15, 110*time.Second, 2*time.Second
	if c := w.compare(t, true); c.ratio() < 0.9 {
		t.Error(c)
	}
}

// Each lane of this world gains room for one call every 7 to 84 s, and no refusal says when.
func TestSlowLanesUnderOverloadAreTestedOften(t *testing.T) {
	if got := randomWorld(30076).medianRatio(t); got < 1 {
		t.Errorf("got %.2f times the answers of plain retries", got)
	}
}

// Plain retries keep such a limit spent, and so would lanes that each tested it alone.
func TestModelsShareALimitThatCountsRefusals(t *testing.T) {
	w := plainWorld
	w.models, w.countsRefusals, w.capacity, w.load = 6, true, 2, 1.5
	got := w.serve(t, setup{ours: true, lean: true})
	if capacity := int(w.capacity * w.lasts.Seconds()); len(got.answered) < capacity/2 {
		t.Errorf("%d were answered, of a possible %d", len(got.answered), capacity)
	}
}

// The bucket of this world holds one call, and a refusal takes as long as it takes to fill.
func TestWorldsWithSlowRefusalsLeaveLittleRoomIdle(t *testing.T) {
	if got := randomWorld(1030463).widened().medianRatio(t); got < 0.94 {
		t.Errorf("got %.2f times the answers of plain retries", got)
	}
}

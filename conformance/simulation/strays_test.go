package simulation_test

import (
	"net/http"
	"slices"
	"testing"
	"time"
)

// No pace avoids these refusals, so a lane that slowed down for each would never finish.
func TestBatchOutlastsFrequentStrays(t *testing.T) {
	const batches, calls = 7, 200
	w := plainWorld
	w.limit, w.strayHint = noLimit, time.Second
	for _, w.strays = range []float64{0.15, 0.3, 0.5} {
		for _, shape := range [][2]int{{1, 1}, {8, 1}, {64, 1}, {64, 6}} {
			workers := shape[0]
			w.models = shape[1]
			var lost []int64
			var took []time.Duration
			for w.seed = range uint64(batches) {
				failed, d, _ := w.batch(t, setup{ours: true, lean: true}, workers, calls)
				lost, took = append(lost, failed), append(took, d)
			}
			slices.Sort(lost)
			slices.Sort(took)
			_, plain, _ := w.batch(t, setup{lean: true}, workers, calls)
			mostLost := max(2*calls*w.strays*w.strays*w.strays, 2)
			t.Logf("%v strays, %d workers, %d models: usually %d lost in %v; plain retries took %v", w.strays, workers, w.models, lost[batches/2], percentile(took, 50), plain)
			if float64(lost[batches/2]) > mostLost || percentile(took, 50) > 3*plain+time.Minute {
				t.Errorf("want at most %.0f lost, in three times that time and a minute", mostLost)
			}
		}
	}
}

func TestWorldsWhereRefusalsOrHeadersSayLittle(t *testing.T) {
	for name, change := range map[string]func(*world){
		"frequent strays":     func(w *world) { w.limit, w.strays, w.strayHint = noLimit, 0.3, 8*time.Second },
		"a rival":             func(w *world) { w.limit, w.load, w.rival = largeBucket, 0.6, 1.5 },
		"understated headers": func(w *world) { w.says, w.understated = saysHeaders, true },
	} {
		w := plainWorld
		w.capacity = 2
		change(&w)
		got := w.medianRatio(t)
		if t.Logf("%s: %.2f times the answers of plain retries", name, got); got < 0.8 {
			t.Errorf("%s: want 0.8", name)
		}
	}
}

func TestMisleadingHarshWorlds(t *testing.T) {
	escapeTraps(t, world.harsher, 0.85, map[uint64]string{
		500200: "a slow lane meets a stray before each step up in pace has added up",
		800297: "a server answers its limit with 529, and each backlog that a hold lets go looks like a new outage",
		500278: "two requests in five fail by chance, and often five in a row",
	})
}

// nginx answers its limit with 503, and so do many model servers when their queue is full.
func TestBatchUnderALimitThatIsAnsweredWith503(t *testing.T) {
	const calls = 300
	w := plainWorld
	w.status, w.says = http.StatusServiceUnavailable, saysNothing
	for limit, capacity := range map[limitKind]float64{smallBucket: 5, inFlight: 1.2, fixedWindow: 1} {
		w.limit, w.capacity = limit, capacity
		failed, took, refusals := w.batch(t, setup{ours: true, lean: true}, workers, calls)
		if t.Logf("%s: %d failed in %v, with %d refusals", limit, failed, took, refusals); failed > calls/50 || refusals > calls {
			t.Errorf("%s: want at most %d and %d", limit, calls/50, calls)
		}
	}
}

// No pace avoids these failures, so the one that they have taught must not outlast them.
func TestBatchRecoversFromASpellOfFailures(t *testing.T) {
	w := plainWorld
	w.limit, w.faultsEnd = noLimit, time.Minute
	for _, w.faults = range []float64{0.6, 0.8, 0.95} {
		lost, took, _ := w.batch(t, setup{ours: true, lean: true}, workers, calls)
		plainLost, _, _ := w.batch(t, setup{lean: true}, workers, calls)
		if t.Logf("%v fail: %d calls lost in %v; plain retries lose %d", w.faults, lost, took, plainLost); lost >= plainLost || took > 10*w.faultsEnd {
			t.Errorf("want fewer lost, within %v", 10*w.faultsEnd)
		}
	}
}

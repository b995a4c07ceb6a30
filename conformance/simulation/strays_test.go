package simulation_test

import (
	"slices"
	"testing"
	"time"
)

// No pace avoids these refusals, so a lane that slowed down for each would never finish.
func TestBatchOutlastsFrequentStrays(t *testing.T) {
	const batches, calls = 7, 200
	w := plainWorld
	w.limit, w.strayHint = noLimit, time.Second
	for _, w.strays = range []float64{0.3, 0.5} {
		for _, workers := range []int{1, 8, 64} {
			var lost []int64
			var took []time.Duration
			for w.seed = range uint64(batches) {
				failed, d, _ := w.batch(t, setup{ours: true, lean: true}, workers, calls)
				lost, took = append(lost, failed), append(took, d)
			}
			slices.Sort(lost)
			slices.Sort(took)
			_, plain, _ := w.batch(t, setup{lean: true}, workers, calls)
			unlucky := calls * w.strays * w.strays * w.strays
			t.Logf("%v strays, %d workers: usually %d lost in %v; plain retries took %v", w.strays, workers, lost[batches/2], percentile(took, 50), plain)
			if float64(lost[batches/2]) > 2*unlucky || percentile(took, 50) > 4*plain+10*time.Minute {
				t.Errorf("want at most %.0f lost, in four times that time and ten minutes", 2*unlucky)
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
		got := w.meanRatio(t)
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

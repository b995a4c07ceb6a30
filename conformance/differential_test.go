package conformance_test

import (
	"context"
	"flag"
	"hash/fnv"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/retrywise-go/retrywise/conformance/clients"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/policy"
)

// The differential tests play one script to a client twice, bare and over the transport. If the bare
// client ends with the whole answer, so must ours. docs/clients.md lists the exceptions.
var (
	scriptSeed = flag.Uint64("seed", 1, "seed of the differential tests' scripts")
	scriptRuns = flag.Int("scripts", 1, "how many times the usual number of scripts to play")
)

// refusals do no work, so that even a write may be sent again after one.
var refusals = []llmtest.Fault{
	llmtest.Throttle(0), llmtest.Throttle(1500 * time.Millisecond), llmtest.Throttle(90 * time.Second),
	errorWith(429, "Retry-After", "0"), errorWith(503, "Retry-After", "3"), errorWith(409),
	errorWith(400, "X-Should-Retry", "true"), errorWith(404, "X-Should-Retry", "true"),
}

var breakdowns = []llmtest.Fault{
	errorWith(408), errorWith(500), errorWith(502), errorWith(503), errorWith(504), errorWith(520), errorWith(529),
	llmtest.Raw(502, nil, "<html>Bad Gateway</html>"), llmtest.Reset(), llmtest.LostReply(), llmtest.CutBody(),
}

var modelFaults = []llmtest.Fault{
	llmtest.Overload(), llmtest.ErrorIn200(llmtest.Overload()), llmtest.CutBeforeOutput(), llmtest.CutBeforeOutput().Abort(),
	llmtest.Silence(), llmtest.Stall(), llmtest.NoDone(), llmtest.NoUsage(), llmtest.SlowStart(4 * time.Minute), {},
}

// scriptsFor returns an empty script and n seeded ones, of up to longest faults from each set.
func scriptsFor(name string, n, longest int, sets ...[]llmtest.Fault) [][]llmtest.Fault {
	stream := fnv.New64()
	stream.Write([]byte(name))
	random := rand.New(rand.NewPCG(*scriptSeed, stream.Sum64()))
	scripts := make([][]llmtest.Fault, 1+n**scriptRuns)
	for i := 1; i < len(scripts); i++ {
		for range 1 + random.IntN(longest) {
			set := sets[random.IntN(len(sets))]
			scripts[i] = append(scripts[i], set[random.IntN(len(set))])
		}
	}
	return scripts
}

// outlastsTheTable reports whether err says that the call had all the attempts of the default table,
// which are never fewer than three. Only genai's Interactions client makes more.
func outlastsTheTable(err error) bool {
	b, stopped := policy.AsBlocker(err)
	return stopped && b.Stop == policy.StopAttempts && b.Attempts >= 3
}

func answersBare(play func() (bool, error)) (whole bool) {
	defer func() { _ = recover() }() // langchaingo's googleai panics on an empty stream
	whole, _ = play()
	return whole
}

func TestModelCallsAreNeverWorseOff(t *testing.T) {
	under(t, clients.All(), func(r *rig) {
		play := func() (bool, error) {
			ctx, cancel := context.WithTimeout(r.Context(), 3*time.Hour)
			defer cancel()
			a, err := r.ask(ctx)
			return err == nil && a.Text == llmtest.DefaultText, err
		}
		answered := 0
		for _, script := range scriptsFor(r.Name(), 30, 3, refusals, breakdowns, modelFaults) {
			r.serveBare(llmtest.Config{Script: script})
			if !answersBare(play) {
				continue
			}
			answered++
			r.serve(llmtest.Config{Script: script})
			whole, err := play()
			if excepted := r.client.Name == clients.GenAIInteractions.Name && outlastsTheTable(err); !whole && !excepted {
				r.Errorf("%v: the bare client has the answer, and we have %v", script, err)
			}
		}
		if answered == 0 {
			r.Error("the bare client never had the answer")
		}
	})
}

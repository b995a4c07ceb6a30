package endtoend

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/resume"
	st "github.com/retrywise-go/retrywise/store/internal/storetest"
)

// killedAtStep7 runs the order until the provider has step 7's request, and kills it there.
func killedAtStep7(t *testing.T, a address, change func(*order)) (order, *llmtest.Provider, *process) {
	victim := make(chan *process, 1)
	o, provider := newOrder(t, a, atStep7(func() llmtest.Fault {
		select {
		case p := <-victim:
			p.kill()
			return llmtest.Silence()
		default:
			return llmtest.Fault{}
		}
	}))
	change(&o)
	p := start(t, o)
	victim <- p
	return o, provider, p.release().wait()
}

func wantSameStart(t *testing.T, outputs, earlier []string) {
	t.Helper()
	if n := min(len(outputs), len(earlier)); !slices.Equal(outputs[:n], earlier[:n]) {
		t.Fatalf("a finished step was lost:\nthis run gave %q\nan earlier one %q", outputs, earlier)
	}
}

// wantEachWriteOnce allows a keyed write to be sent again, with the same key.
func wantEachWriteOnce(t *testing.T, o order) {
	t.Helper()
	effects := o.effects(t)
	for n, kind := range plan {
		keys := map[string]bool{}
		for _, e := range effects[n] {
			keys[e.Key] = true
		}
		if kind == unkeyedWrite && len(effects[n]) != 1 || kind == keyedWrite && (len(keys) != 1 || keys[""]) {
			t.Fatalf("step %d of %s had the effects %+v", n, o.ID, effects[n])
		}
	}
}

func testKillInAModelCall(t *testing.T, a address) {
	o, provider, first := killedAtStep7(t, a, func(*order) {})
	first.wantKilledIn(7)
	asked, billed := provider.Requests(), provider.Billed().Total()

	second := run(t, o)
	second.wantDone()
	wantSameStart(t, second.outputs, first.outputs)
	st.Is(t, 6)(second.Replays, nil)
	var steps []string
	for _, r := range provider.Log()[asked:] {
		steps = append(steps, r.Prompt[:len("step 7")])
	}
	st.Is(t, "[step 7 step 9]")(fmt.Sprint(steps), nil)
	for n, effects := range o.effects(t) {
		if len(effects) != 1 {
			t.Errorf("step %d had the effects %+v", n, effects)
		}
	}

	// Replays are free, and the dead run's reservation is charged as an unknown outcome.
	st.Is(t, provider.Billed().Total()-billed)(second.Tokens, nil)
	b, err := a.open(t).Balance(t.Context(), resume.Ledger(o.ID))
	if err != nil || b.Reserved.Tokens != 0 || b.Unknown.Tokens <= int64(o.Model.MaxTokens) || second.Earlier != billed+b.Unknown.Tokens {
		t.Errorf("the ledger is %+v, %v; the first run was billed %d, and the second was told %d", b, err, billed, second.Earlier)
	}
}

func killedIn(t *testing.T, a address, step int) order {
	o, _ := newOrder(t, a, nil)
	dying := o
	dying.DieIn = step
	run(t, dying).wantKilledIn(step)
	return o
}

// resolve does as an operator would: it looks whether each unkeyed write in doubt happened.
func resolve(t *testing.T, s store, o order) (resolved int) {
	t.Helper()
	doubts, err := resume.InDoubt(t.Context(), s, o.ID)
	st.OK(t, err)
	for _, r := range doubts {
		var step int
		_, err := fmt.Sscanf(r.Name, "step %d", &step)
		st.OK(t, err)
		var result json.RawMessage
		if effects := o.effects(t)[step]; len(effects) > 0 {
			result = json.RawMessage(strconv.Quote(effects[0].Output))
		}
		st.OK(t, resume.Resolve(t.Context(), s, o.ID, r.Key, result != nil, result))
		resolved++
	}
	return resolved
}

func testKillInAnUnkeyedWrite(t *testing.T, a address) {
	o := killedIn(t, a, 8)
	for range 2 {
		if p := run(t, o); p.Stop != policy.StopInDoubt || len(p.outputs) != 7 {
			t.Fatalf("after %d steps, got %+v", len(p.outputs), p.report)
		}
	}
	st.Is(t, 1)(resolve(t, a.open(t), o), nil)
	last := run(t, o)
	last.wantDone()
	wantEachWriteOnce(t, o)
	st.Is(t, o.effects(t)[8][0].Output)(last.outputs[7], nil)
}

func testKillInAKeyedWrite(t *testing.T, a address) {
	o := killedIn(t, a, 5)
	run(t, o).wantDone()
	st.Is(t, 2)(len(o.effects(t)[5]), nil)
	wantEachWriteOnce(t, o)
}

// testRandomKills kills each run a seeded time after a seeded step, or after its start, when it may
// be making or recovering the file. It reruns each task until that is done.
func testRandomKills(t *testing.T, a address) {
	o, _ := newOrder(t, a, nil)
	random := rand.New(rand.NewPCG(7, 100))
	var kills, doubts, tasks int
	for ; kills < 100; tasks++ {
		o.ID, o.Effects = fmt.Sprint("job ", tasks), filepath.Join(t.TempDir(), "effects")
		if a.File != "" && tasks%2 == 0 {
			o.Store = inFile(t)
		}
		for finished := []string{}; ; {
			p := start(t, o).release()
			delay := 10 * time.Millisecond
			if random.IntN(5) > 0 {
				delay = 2 * time.Millisecond
				for after := max(len(finished)+random.IntN(3), 1); len(p.outputs) < after && p.next(); { //nolint:revive // next does the work
				}
			}
			time.Sleep(time.Duration(random.Int64N(int64(delay))))
			p.kill()
			wantSameStart(t, p.wait().outputs, finished)
			if len(p.outputs) > len(finished) {
				finished = p.outputs
			}

			s, err := o.Store.connect(t.Context())
			st.OK(t, err)
			_, err = s.Load(t.Context(), o.ID)
			if p.Stop == policy.StopInDoubt {
				doubts += resolve(t, s, o)
			}
			st.OK(t, errors.Join(err, s.Close()))
			if !p.Ended {
				kills++
			} else if p.Stop != policy.StopInDoubt {
				p.wantDone()
				break
			}
		}
		wantEachWriteOnce(t, o)
	}
	t.Logf("%d kills in %d tasks left %d unkeyed writes in doubt", kills, tasks, doubts)
}

// A container that mounts only the file loses the log when it is killed.
func TestALostLogRepeatsNoWrite(t *testing.T) {
	t.Parallel()
	a := inFile(t)
	o := killedIn(t, a, 8)
	st.OK(t, errors.Join(os.Remove(a.File+"-wal"), os.Remove(a.File+"-shm")))
	st.Is(t, policy.StopInDoubt)(run(t, o).Stop, nil)
	st.Is(t, 1)(resolve(t, a.open(t), o), nil)
	run(t, o).wantDone()
	wantEachWriteOnce(t, o)
}

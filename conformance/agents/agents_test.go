package agents

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"charm.land/fantasy"

	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/task"
)

func TestLastingOutageCostsFiveRequests(t *testing.T) {
	eachFramework(t, func(r *rig) {
		p := llmtest.New(llmtest.Config{Fault: llmtest.Always(llmtest.Raw(http.StatusServiceUnavailable, nil, `{"error":{"message":"down"}}`))})
		_, err := r.agent(p, r.guarded(task.Write, steady, "invoice"))(r.Context(), "Bill Acme.") // the swap alone, with no task
		r.wantStop(err, policy.StopAttempts)
		r.wantRequests(p, 5)
		if own, ok := errors.AsType[*fantasy.ProviderError](err); strings.Contains(r.Name(), "fantasy") && (!ok || own.StatusCode != http.StatusServiceUnavailable) {
			r.Errorf("fantasy's own error is %+v", own)
		}
	})
}

type unreachable struct{ dials int }

func (u *unreachable) RoundTrip(*http.Request) (*http.Response, error) {
	u.dials++
	return nil, syscall.ECONNREFUSED
}

func TestUnreachableProviderCostsFiveDials(t *testing.T) {
	eachFramework(t, func(r *rig) {
		var u unreachable
		start := time.Now()
		r.wantStop(r.run(&u, r.guarded(task.Write, steady, "invoice")), policy.StopAttempts)
		if took := time.Since(start); u.dials != 5 || took > 34*time.Second {
			r.Errorf("got %d dials in %v", u.dials, took)
		}
	})
}

func TestDeadQuotaSurfacesAtOnce(t *testing.T) {
	eachFramework(t, func(r *rig) {
		p, start := llmtest.New(llmtest.Config{Fault: llmtest.Always(llmtest.DailyQuota(time.Hour))}), time.Now()
		err := r.agent(p, r.guarded(task.Write, steady, "invoice")).run(r.Context(), task.Spec{Timeout: 20 * time.Second})
		if b := r.stopIn(err, policy.StopTerminal); b.Class != policy.Quota || !b.ReadyAt.After(start) || time.Since(start) > 0 {
			r.Errorf("after %v: %v", time.Since(start), err)
		}
		r.wantRequests(p, 1)
	})
}

func TestRepeatedWriteRunsOnce(t *testing.T) {
	for name, c := range map[string]struct {
		turns []string
		calls string
	}{
		"in the next turn":      {[]string{"invoice a", "invoice a"}, "invoice a: 1"},
		"after another write":   {[]string{"invoice a", "mail a", "invoice a"}, "invoice a: 1, mail a: 1"},
		"each call twice":       {[]string{"invoice a, mail a, invoice a, mail a"}, "invoice a: 1, mail a: 1"},
		"nine times in a reply": {[]string{strings.Repeat("invoice a, ", 8) + "invoice a"}, "invoice a: 1"},
		"another input is new":  {[]string{"invoice a, invoice b", "invoice c"}, "invoice a: 1, invoice b: 1, invoice c: 1"},
	} {
		t.Run(name, func(t *testing.T) {
			eachFramework(t, func(r *rig) {
				p := model(c.turns...)
				r.wantDone(r.run(p, r.guarded(task.Write, numbered, "invoice", "mail")))
				r.wantCalls(c.calls)
				results := strings.Count(p.Log()[len(c.turns)].Prompt, " number 1")
				if calls := len(turn(strings.Join(c.turns, ", ")).ToolCalls); results != calls {
					r.Errorf("the model got %d first results for %d calls", results, calls)
				}
			})
		})
	}
}

func TestLostWriteStopsInDoubt(t *testing.T) {
	eachFramework(t, func(r *rig) {
		funcs := r.guarded(task.Write, func(order, int) (string, error) { return "", syscall.ECONNRESET }, "invoice")
		for _, funcs := range []map[string]toolFunc{funcs, showingErrors(funcs)} {
			clear(r.calls)
			p := model("invoice a", "invoice b")
			r.wantStop(r.run(p, funcs), policy.StopInDoubt)
			r.wantCalls("invoice a: 1")
			r.wantRequests(p, 1)
		}
	})
}

func TestHalfAnObjectNeverReachesATool(t *testing.T) {
	eachFramework(t, func(r *rig) {
		// fantasy would mend each of these, and close it.
		for _, arguments := range []string{`{"item":"Acme, for Ma`, "{\"item\":\"Acme,\nfor Ma", `{'item':'Ac`, "```json\n{\"item\":\"Ac"} {
			p := llmtest.New(llmtest.Config{Answer: func(llmtest.Request) llmtest.Answer {
				return llmtest.Answer{ToolCalls: []llmtest.ToolCall{{Name: "invoice", Arguments: arguments}}}
			}})
			err := r.run(p, r.guarded(task.Write, steady, "invoice"))
			if b, ok := policy.AsBlocker(err); !ok || b.Class != policy.Truncated {
				r.Errorf("%q: got %v, want a truncated reply", arguments, err)
			}
			r.wantCalls("")
		}
	})
}

func TestLangchaingoFindsAToolInAnyCase(t *testing.T) {
	r := &rig{T: t, framework: langchaingoAgent, calls: map[string]int{}}
	r.wantDone(r.run(model("invoice a", "Invoice a"), r.guarded(task.Write, numbered, "invoice")))
	r.wantCalls("invoice a: 1")
}

func TestCirclesStopWithinTwelveTurns(t *testing.T) {
	for name, c := range map[string]struct {
		effect task.Effect
		turns  []string
	}{
		"one write":   {task.Write, []string{"first a"}},
		"two writes":  {task.Write, []string{"first a", "second a"}},
		"two reads":   {task.ReadOnly, []string{"first a", "second a"}},
		"five rounds": {task.ReadOnly, []string{"first a", "second a, first b", "first c", "first d", "second e"}},
	} {
		t.Run(name, func(t *testing.T) {
			eachFramework(t, func(r *rig) {
				p := endless(c.turns...)
				r.wantStop(r.run(p, showingErrors(r.guarded(c.effect, steady, "first", "second"))), policy.StopRepeat)
				if most := slices.Max(slices.Collect(maps.Values(r.calls))); p.Requests() > 12 || c.effect == task.Write && most > 1 {
					r.Errorf("got %d turns, and the calls %v", p.Requests(), r.calls)
				}
			})
		})
	}
}

func TestSameErrorWhateverTheInputStops(t *testing.T) {
	eachFramework(t, func(r *rig) {
		p := llmtest.New(llmtest.Config{Answer: func(r llmtest.Request) llmtest.Answer { return turn(fmt.Sprint("fetch ", r.Seq)) }})
		refused := func(o order, _ int) (string, error) { return "", fmt.Errorf("GET /%s: 401 Unauthorized", o.Item) }
		r.wantStop(r.run(p, showingErrors(r.guarded(task.ReadOnly, refused, "fetch"))), policy.StopRepeat)
		r.wantRequests(p, 5)
	})
}

func TestProgressIsNoCircle(t *testing.T) {
	eachFramework(t, func(r *rig) {
		r.wantDone(r.run(model(slices.Repeat([]string{"poll a"}, 13)...), r.guarded(task.ReadOnly, numbered, "poll")))
		r.wantCalls("poll a: 13")

		var turns []string
		for i := range 7 {
			turns = append(turns, fmt.Sprint("edit ", i), "test all")
		}
		funcs := r.guarded(task.ReadOnly, func(order, int) (string, error) { return "", errors.New("exit status 1") }, "test")
		maps.Copy(funcs, r.guarded(task.Write, steady, "edit"))
		r.wantDone(r.run(model(turns...), showingErrors(funcs)))
		if r.calls["test all"] != 7 {
			r.Errorf("the calls are %v", r.calls)
		}
	})
}

// Each conversation makes its own write once, and their reads of one thing are no circle.
func TestAgentsShareATask(t *testing.T) {
	eachFramework(t, func(r *rig) {
		funcs := r.guarded(task.Write, steady, "invoice")
		maps.Copy(funcs, r.guarded(task.ReadOnly, steady, "look"))
		a := r.agent(llmtest.New(llmtest.Config{Latency: time.Second, Answer: func(r llmtest.Request) llmtest.Answer {
			_, customer, _ := strings.Cut(r.Prompt, "Bill ")
			return script("look rates", "invoice "+customer[:1], "invoice "+customer[:1])(r)
		}}), funcs)
		_, err := task.Run(r.Context(), task.Spec{}, func(ctx context.Context) error {
			var wg sync.WaitGroup
			errs := make([]error, 4)
			for i := range errs {
				wg.Go(func() { _, errs[i] = a(ctx, fmt.Sprint("Bill ", i)) })
			}
			wg.Wait()
			_, again := a(ctx, "Bill 0")
			return errors.Join(append(errs, again)...)
		})
		r.wantDone(err)
		r.wantCalls("invoice 0: 2, invoice 1: 1, invoice 2: 1, invoice 3: 1, look rates: 5")
	})
}

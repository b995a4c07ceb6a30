package agents

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/retrywise-go/retrywise/guard"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/resume"
	"github.com/retrywise-go/retrywise/store/memory"
	"github.com/retrywise-go/retrywise/task"
)

func resumable() task.Spec { return task.Spec{ID: "order-1", Store: memory.New()} }

// trials is for each of plain and streamed, and so makes 100 under each framework.
const trials = 50

// Each trial cancels a run at one of its events, with the tools starting and ending in a random order.
func TestRunThatIsCutAnywhereMakesEachWriteOnce(t *testing.T) {
	inRealTime(t, func(r *rig) {
		funcs := r.guarded(task.Write, func(o order, n int) (string, error) { dawdle(); return numbered(o, n) }, "invoice", "mail")
		maps.Copy(funcs, r.guarded(task.ReadOnly, numbered, "look"))
		for name, f := range funcs {
			funcs[name] = func(ctx context.Context, o order) (string, error) { dawdle(); return f(ctx, o) }
		}
		p := model("invoice a, invoice b, look a, invoice c, invoice a", "mail a, invoice d, mail b")
		a := r.agent(p, funcs)

		var events, cutAt atomic.Int64
		cutting := func(cancel func()) task.Spec {
			s := resumable()
			s.Observers = []task.Observer{task.Hook(func(task.Event) {
				if events.Add(1) == cutAt.Load() {
					cancel()
				}
			})}
			return s
		}
		r.wantDone(a.run(r.Context(), cutting(nil)))
		whole, cut := events.Load(), 0
		for trial := range int64(trials) {
			clear(r.calls)
			events.Store(0)
			cutAt.Store(1 + trial%whole)
			ctx, cancel := context.WithCancel(r.Context())
			s, before := cutting(cancel), p.Requests()
			if a.run(ctx, s) != nil {
				cut++
			}
			cutAt.Store(0)
			r.wantDone(a.run(r.Context(), s))
			delete(r.calls, "look a")
			r.wantCalls("invoice a: 1, invoice b: 1, invoice c: 1, invoice d: 1, mail a: 1, mail b: 1")
			if requests := p.Requests() - before; requests > 4 {
				r.Fatalf("trial %d took %d requests, of which three are needed and one may be cut", trial, requests)
			}
		}
		if whole > trials || cut < trials*3/4 {
			r.Errorf("%d runs were cut, in %d trials over %d events", cut, trials, whole)
		}
	})
}

// A dying store keeps its first records and loses the rest, as if its process were killed there.
type dying struct {
	resume.Store
	left atomic.Int64
	kill func()
}

func (d *dying) Put(ctx context.Context, task, owner string, r resume.Record) error {
	if d.left.Add(-1) < 0 {
		d.kill()
		return errors.New("killed")
	}
	return d.Store.Put(ctx, task, owner, r)
}

func (d *dying) Drop(context.Context, string, string, []string) error { return errors.New("killed") }

// A write that was under way is in doubt, which its Check settles.
func TestRunThatIsKilledAnywhereMakesEachWriteOnce(t *testing.T) {
	inRealTime(t, func(r *rig) {
		made := func(_ context.Context, o order) (string, bool, error) {
			r.mu.Lock()
			defer r.mu.Unlock()
			return "ok", r.calls["invoice "+o.Item] > 0, nil
		}
		invoice := guard.ToolWith("invoice", guard.Config[order, string]{Check: made}, r.tool("invoice", steady))
		a := r.agent(model("invoice a, invoice b, invoice c", "invoice d"), map[string]toolFunc{"invoice": invoice})
		const records = 3 + 2*4 // the replies, and each write's intent and result
		for kept := range int64(records) {
			clear(r.calls)
			ctx, kill := context.WithCancel(r.Context())
			s := resumable()
			store := &dying{Store: s.Store, kill: kill}
			store.left.Store(kept)
			if _ = a.run(ctx, task.Spec{ID: s.ID, Store: store}); ctx.Err() == nil {
				r.Fatalf("the run outlived %d records", kept)
			}
			r.wantDone(a.run(r.Context(), s))
			r.wantCalls("invoice a: 1, invoice b: 1, invoice c: 1, invoice d: 1")
		}
	})
}

func dawdle() {
	for range rand.IntN(20) {
		runtime.Gosched()
	}
}

// outOfQuota is a model whose day ends after its first n replies.
func outOfQuota(n int, turns ...string) *llmtest.Provider {
	return llmtest.New(llmtest.Config{Answer: script(turns...), Script: append(make([]llmtest.Fault, n), llmtest.DailyQuota(time.Hour))})
}

func TestResumedRunNeverRerunsABareTool(t *testing.T) {
	guard.Tool("namesake", task.Write, func(context.Context, order) (string, error) { return "", nil })
	eachFramework(t, func(r *rig) {
		for _, name := range []string{"bare", "namesake"} {
			clear(r.calls)
			s, a := resumable(), r.agent(outOfQuota(1, name+" a"), map[string]toolFunc{name: r.tool(name, numbered)})
			r.wantStop(a.run(r.Context(), s), policy.StopTerminal)
			time.Sleep(25 * time.Hour)
			if b := r.stopIn(a.run(r.Context(), s), policy.StopInDoubt); !strings.Contains(b.Next, `guard.Tool("`+name+`", task.Write, f)`) {
				r.Errorf("the next step is %q", b.Next)
			}
			r.wantCalls(name + " a: 1")
		}
	})
}

func TestResumePastAnErrorThatTheModelWasShown(t *testing.T) {
	eachFramework(t, func(r *rig) {
		funcs := showingErrors(r.guarded(task.Write, func(o order, n int) (string, error) {
			if o.Item == "Acne" {
				return "", errors.New("no such customer")
			}
			return numbered(o, n)
		}, "invoice"))
		p := outOfQuota(2, "invoice Acne", "invoice Acme")
		s, a := resumable(), r.agent(p, funcs)
		r.wantStop(a.run(r.Context(), s), policy.StopTerminal)
		time.Sleep(25 * time.Hour)
		r.wantDone(a.run(r.Context(), s))
		r.wantCalls("invoice Acme: 1, invoice Acne: 1")
		r.wantRequests(p, 4)
	})
}

package agents

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/firebase/genkit/go/genkit"

	"github.com/retrywise-go/retrywise/guard"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/task"
	"github.com/retrywise-go/retrywise/transport"
)

func TestMain(m *testing.M) {
	// These would start genkit's development server, and send its traces away.
	must(0, os.Unsetenv("GENKIT_ENV"))
	must(0, os.Unsetenv("GENKIT_TELEMETRY_SERVER"))
	slog.SetDefault(slog.New(slog.DiscardHandler))
	genkit.Init(context.Background()) // it starts the process's signal handling, which no bubble may own
	m.Run()
}

// A rig is one framework, plain or streamed, with a record of what its tools did.
type rig struct {
	*testing.T
	framework framework
	stream    bool

	mu    sync.Mutex
	calls map[string]int // by tool and item
}

func eachFramework(t *testing.T, test func(*rig)) {
	inRealTime(t, func(r *rig) {
		synctest.Test(r.T, func(t *testing.T) { r.T = t; test(r) })
	})
}

// inRealTime is for tests in which genkit leaks a goroutine, as it does when one of several tools fails.
func inRealTime(t *testing.T, test func(*rig)) {
	for name, f := range frameworks {
		for mode, stream := range map[string]bool{"plain": false, "streamed": true} {
			t.Run(name+"/"+mode, func(t *testing.T) { test(&rig{T: t, framework: f, stream: stream, calls: map[string]int{}}) })
		}
	}
}

// tool returns a bare tool that records its call, and then does as f says. n counts its calls with that item.
func (r *rig) tool(name string, f func(o order, n int) (string, error)) toolFunc {
	return func(_ context.Context, o order) (string, error) {
		r.mu.Lock()
		r.calls[name+" "+o.Item]++
		n := r.calls[name+" "+o.Item]
		r.mu.Unlock()
		return f(o, n)
	}
}

func numbered(o order, n int) (string, error) { return fmt.Sprintf("%s number %d", o.Item, n), nil }
func steady(order, int) (string, error)       { return "ok", nil }

// guarded returns tools with these names, which all have one effect and do as f says.
func (r *rig) guarded(e task.Effect, f func(order, int) (string, error), names ...string) map[string]toolFunc {
	funcs := map[string]toolFunc{}
	for _, name := range names {
		funcs[name] = guard.Tool(name, e, r.tool(name, f))
	}
	return funcs
}

// showingErrors returns tools that hand any error to the model as text.
func showingErrors(funcs map[string]toolFunc) map[string]toolFunc {
	showing := map[string]toolFunc{}
	for name, f := range funcs {
		showing[name] = func(ctx context.Context, o order) (string, error) { //nolint:unparam // It is a toolFunc.
			text, err := f(ctx, o)
			if err != nil {
				text = "Error: " + err.Error()
			}
			return text, nil
		}
	}
	return showing
}

func (r *rig) agent(p http.RoundTripper, funcs map[string]toolFunc) agent {
	return r.framework(r.Context(), &http.Client{Transport: transport.New(transport.Config{Base: p})}, r.stream, funcs)
}

func (a agent) run(ctx context.Context, s task.Spec) error {
	_, err := task.Run(ctx, s, func(ctx context.Context) error {
		answer, err := a(ctx, "Bill Acme.")
		if err == nil && answer != "finished" {
			err = fmt.Errorf("the answer is %q", answer)
		}
		return err
	})
	return err
}

func (r *rig) run(p http.RoundTripper, funcs map[string]toolFunc) error {
	return r.agent(p, funcs).run(r.Context(), task.Spec{})
}

// wantCalls takes a list such as "invoice a: 1, mail b: 2".
func (r *rig) wantCalls(want string) {
	r.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	var got []string
	for _, call := range slices.Sorted(maps.Keys(r.calls)) {
		got = append(got, fmt.Sprint(call, ": ", r.calls[call]))
	}
	if got := strings.Join(got, ", "); got != want {
		r.Fatalf("the tools' calls are %q, want %q", got, want)
	}
}

func (r *rig) wantDone(err error) {
	r.Helper()
	if err != nil {
		r.Fatalf("got %v, want an answer", err)
	}
}

func (r *rig) wantStop(err error, stop policy.Stop) {
	r.Helper()
	_ = r.stopIn(err, stop)
}

func (r *rig) stopIn(err error, stop policy.Stop) *policy.Blocker {
	r.Helper()
	b, ok := policy.AsBlocker(err)
	if !ok || b.Stop != stop {
		r.Fatalf("got %v, want the stop %s", err, stop)
	}
	return b
}

func (r *rig) wantRequests(p *llmtest.Provider, want int) {
	r.Helper()
	if p.Requests() != want {
		r.Errorf("got %d requests, want %d", p.Requests(), want)
	}
}

// turn makes a reply of calls such as "invoice a, mail b".
func turn(calls string) (a llmtest.Answer) {
	for call := range strings.SplitSeq(calls, ", ") {
		name, item, _ := strings.Cut(call, " ")
		a.ToolCalls = append(a.ToolCalls, llmtest.ToolCall{Name: name, Arguments: fmt.Sprintf(`{"item":%q}`, item)})
	}
	return a
}

// script is a model that takes these turns and then answers. It finds its place by the results that it
// has been given, as a model does.
func script(turns ...string) func(llmtest.Request) llmtest.Answer {
	return func(r llmtest.Request) llmtest.Answer {
		results := strings.Count(string(r.Body), `"tool_call_id"`)
		for _, calls := range turns {
			a := turn(calls)
			if results -= len(a.ToolCalls); results < 0 {
				return a
			}
		}
		return llmtest.Answer{Text: "finished"}
	}
}

func model(turns ...string) *llmtest.Provider {
	return llmtest.New(llmtest.Config{Answer: script(turns...)})
}

// endless is a model that goes round these turns for ever.
func endless(turns ...string) *llmtest.Provider { return model(slices.Repeat(turns, maxTurns)...) }

package langchain_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tmc/langchaingo/agents"
	"github.com/tmc/langchaingo/chains"
	"github.com/tmc/langchaingo/llms"
	"github.com/tmc/langchaingo/llms/openai"
	"github.com/tmc/langchaingo/tools"

	"github.com/retrywise-go/retrywise/internal/loop"
	"github.com/retrywise-go/retrywise/langchain"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/store/memory"
	"github.com/retrywise-go/retrywise/task"
)

const longInput = "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"

// slowAction streams an action over more than ten seconds.
func slowAction(k kind) *llmtest.Provider {
	gap := time.Second
	if k.say(use("a", "b")).Text == "" {
		gap = 4 * time.Second // arguments come in few events
	}
	return llmtest.New(llmtest.Config{Answer: k.always(use("pay", longInput)), Gap: gap})
}

// cancelAtInput cancels a stream once it has begun to give the tool's input.
func cancelAtInput(cancel func()) chains.ChainCallOption {
	return chains.WithStreamingFunc(func(_ context.Context, chunk []byte) error {
		if strings.Contains(string(chunk), "two") {
			cancel()
		}
		return nil
	})
}

func TestInterruptedActionNeverRuns(t *testing.T) {
	each2(t, kinds, routes, func(t *testing.T, k kind, route route) {
		pay := returning("pay", "paid")
		e := k.executor(openAI(route(slowAction(k))), pay)
		for range 100 {
			_, _, err := run(t.Context(), e, task.Spec{Timeout: 17500 * time.Millisecond / 2}, streaming)
			wantStop(t, err, policy.StopDeadline)

			ctx, cancel := context.WithCancel(t.Context())
			if _, _, err = run(ctx, e, task.Spec{}, cancelAtInput(cancel)); !errors.Is(err, context.Canceled) {
				t.Fatalf("got %v, want a cancellation", err)
			}
		}
		want(t, "tool runs in 200", pay.calls(), 0)
	})
}

// This is the control for the test above: the same cut does reach the tool without us.
func TestPlainExecutorRunsHalfAnAction(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pay := returning("pay", "paid")
		e := oneShot.executor(openAI(slowAction(oneShot).Client()), pay)
		for range 100 {
			ctx, cancel := context.WithCancel(t.Context())
			_, _ = chains.Run(ctx, e, "do it", cancelAtInput(cancel)) // only the tool matters
		}
		if pay.calls() == 0 || pay.inputs[0] == longInput {
			t.Errorf("the tool got %q, want a part of its input", pay.inputs)
		}
	})
}

func TestCutStreamNeverRunsATool(t *testing.T) {
	each2(t, kinds, routes, func(t *testing.T, k kind, route route) {
		pay := returning("pay", "paid")
		p := llmtest.New(llmtest.Config{Answer: k.always(use("pay", longInput)), Fault: llmtest.Always(llmtest.CutBetweenEvents())})
		_, _, err := run(t.Context(), k.executor(openAI(route(p)), pay), task.Spec{}, streaming)
		want(t, "class", wantStop(t, err, policy.StopTerminal).Class, policy.Truncated)
		want(t, "tool runs", pay.calls(), 0)
	})
}

// foreignAgent hides an agent's type, as a user's own would.
type foreignAgent struct{ agents.Agent }

func TestCappedActionNeverRuns(t *testing.T) {
	setups := map[string]func(kind, *llmtest.Provider, tools.Tool) chains.Chain{
		"Chain": func(k kind, p *llmtest.Provider, tool tools.Tool) chains.Chain {
			return langchain.Chain(k.executor(openAI(p.Client()), tool), task.Spec{})
		},
		"Chain and a foreign agent": func(k kind, p *llmtest.Provider, tool tools.Tool) chains.Chain {
			return langchain.Chain(agents.NewExecutor(foreignAgent{k.agent(openAI(through(p)), []tools.Tool{tool})}), task.Spec{})
		},
		"Model": func(k kind, p *llmtest.Provider, tool tools.Tool) chains.Chain {
			return k.executor(langchain.Model(openAI(p.Client()), langchain.ModelConfig{}), tool)
		},
	}
	each2(t, kinds, setups, func(t *testing.T, k kind, setup func(kind, *llmtest.Provider, tools.Tool) chains.Chain) {
		for _, options := range [][]chains.ChainCallOption{{}, {streaming}} {
			pay := returning("pay", "paid")
			p := llmtest.New(llmtest.Config{Answer: k.always(use("pay", longInput))})
			_, err := chains.Run(t.Context(), setup(k, p, pay), "do it", append(options, chains.WithMaxTokens(22))...)
			wantText(t, wantStop(t, err, policy.StopTerminal).Next, "output cap")
			want(t, "tool runs", pay.calls(), 0)
			want(t, "requests", p.Requests(), 1)
		}
	})
}

func TestCappedActionUnderEachClient(t *testing.T) {
	each(t, clients, func(t *testing.T, client client) {
		pay := returning("pay", "paid")
		p := llmtest.New(llmtest.Config{Answer: oneShot.always(use("pay", longInput))})
		_, _, err := run(t.Context(), oneShot.executor(client(through(p)), pay), task.Spec{}, chains.WithMaxTokens(22))
		wantStop(t, err, policy.StopTerminal)
		want(t, "tool runs", pay.calls(), 0)
	})
}

func TestHalfAnObjectNeverRuns(t *testing.T) {
	each2(t, kinds, routes, func(t *testing.T, k kind, route route) {
		pay := returning("pay", "paid")
		p := llmtest.New(llmtest.Config{Answer: k.always(use("pay", `{"to": "Ac`))})
		_, _, err := run(t.Context(), k.executor(openAI(route(p)), pay), task.Spec{})
		wantText(t, fmt.Sprint(err), "cut ")
		want(t, "tool runs", pay.calls(), 0)
	})
}

func TestHandlerAloneRunsNoHalfAction(t *testing.T) {
	each(t, kinds, func(t *testing.T, k kind) {
		pay := returning("pay", "paid")
		agent := func(p *llmtest.Provider) *agents.Executor {
			h := langchain.NewHandler(p, task.Spec{})
			return k.executor(must(openai.New(openai.WithToken("k"), openai.WithHTTPClient(h.Client()), openai.WithCallback(h))), pay)
		}
		for range 50 {
			ctx, cancel := context.WithCancel(t.Context())
			if _, err := chains.Run(ctx, agent(slowAction(k)), "do it", cancelAtInput(cancel)); err == nil {
				t.Fatal("a cancelled run succeeded")
			}
		}
		whole := llmtest.New(llmtest.Config{Answer: k.always(use("pay", longInput))})
		for _, options := range [][]chains.ChainCallOption{{}, {streaming}} {
			_, err := chains.Run(t.Context(), agent(whole), "do it", append(options, chains.WithMaxTokens(22))...)
			wantText(t, wantStop(t, err, policy.StopTerminal).Next, "output cap")
		}
		want(t, "tool runs", pay.calls(), 0)
	})
}

func TestRepeatedWriteRunsOnce(t *testing.T) {
	each2(t, kinds, routes, func(t *testing.T, k kind, route route) {
		invoice := counting("invoice")
		p := llmtest.New(llmtest.Config{Answer: k.always(use("invoice", "acme"))})
		_, r, err := run(t.Context(), k.executor(openAI(route(p)), invoice), task.Spec{})
		wantStop(t, err, policy.StopRepeat)
		want(t, "writes", invoice.calls(), 1)
		want(t, "writes on the receipt", r.Writes, 1)
		want(t, "requests", p.Requests(), 3)
		wantText(t, lastPrompt(p), "not run again. Its result was: invoice result 1")
	})
}

func TestWhatCountsAsARepeat(t *testing.T) {
	a, b, look, test := use("a", "x"), use("b", "x"), use("look", "x"), use("test", "all")
	type outcome struct {
		moves []move
		calls string
		stop  policy.Stop
	}
	each(t, map[string]outcome{
		"edit and test again":     {[]move{test, use("a", "1"), test, use("a", "2"), test, use("a", "3"), test}, "a3 b0 look0 test4 roll0", ""},
		"polling that changes":    {slices.Repeat([]move{look}, 8), "a0 b0 look8 test0 roll0", ""},
		"one slip":                {[]move{a, a, b, b}, "a1 b1 look0 test0 roll0", ""},
		"a read between":          {[]move{a, look, a}, "a1 b0 look1 test0 roll0", ""},
		"twice in one turn":       {[]move{slices.Concat(a, a)}, "a1 b0 look0 test0 roll0", ""},
		"a whole turn again":      {slices.Repeat([]move{slices.Concat(a, b)}, 5), "a1 b1 look0 test0 roll0", policy.StopRepeat},
		"each call twice":         {[]move{slices.Concat(a, b, a, b)}, "a1 b1 look0 test0 roll0", ""},
		"nine times in one turn":  {[]move{slices.Repeat(a, 9)}, "a1 b0 look0 test0 roll0", ""},
		"two undeclared by turns": {slices.Repeat([]move{a, b}, 6), "a2 b1 look0 test0 roll0", policy.StopRepeat},
		"a test after its turn":   {[]move{slices.Concat(test, a), test}, "a1 b0 look0 test2 roll0", ""},
		"JSON in another order":   {[]move{use("a", `{"x":1,"y":2}`), use("A", `{ "y": 2, "x": 1 }`)}, "a1 b0 look0 test0 roll0", ""},
		"declared as repeatable":  {slices.Repeat([]move{use("roll", "d6")}, 5), "a0 b0 look0 test0 roll5", ""},
	}, func(t *testing.T, c outcome) {
		spies := []*spy{returning("a", "ok"), returning("b", "ok"), counting("look"), returning("test", "FAIL"), returning("roll", "6")}
		p := llmtest.New(llmtest.Config{Answer: functions.script(c.moves...)})
		_, _, err := run(t.Context(), functions.executor(openAI(through(p)), spies[0], spies[1], langchain.Tool(spies[2], task.ReadOnly),
			spies[3], langchain.ToolWith(spies[4], langchain.ToolConfig{Repeatable: true})), task.Spec{})
		if c.stop != "" {
			wantStop(t, err, c.stop)
		} else {
			want(t, "error", err, nil)
		}
		var calls []string
		for _, s := range spies {
			calls = append(calls, fmt.Sprint(s.name, s.calls()))
		}
		want(t, "calls", strings.Join(calls, " "), c.calls)
	})
}

// watchers are the ways to have an agent's circles stopped.
var watchers = map[string]watcher{
	"Chain": func(p *llmtest.Provider, build func(llms.Model) *agents.Executor) chains.Chain {
		return langchain.Chain(build(openAI(p.Client())), task.Spec{})
	},
	"Handler": func(p *llmtest.Provider, build func(llms.Model) *agents.Executor) chains.Chain {
		return build(openAI(langchain.NewHandler(p, task.Spec{}).Client()))
	},
}

type watcher = func(*llmtest.Provider, func(llms.Model) *agents.Executor) chains.Chain

func TestCircles(t *testing.T) {
	each2(t, kinds, watchers, func(t *testing.T, k kind, watch watcher) {
		for _, results := range [][]string{
			{"pending"}, {""}, {"two\n\nparagraphs"}, {"new", "pending"}, // then the last, for ever
		} {
			look := &spy{name: "look", do: func(_ context.Context, n int) (string, error) { return results[min(n, len(results))-1], nil }}
			p := llmtest.New(llmtest.Config{Answer: k.always(use("look", "x"))})
			_, err := chains.Run(t.Context(), watch(p, func(m llms.Model) *agents.Executor {
				return k.executor(m, langchain.Tool(look, task.ReadOnly))
			}), "do it")
			wantText(t, wantStop(t, err, policy.StopRepeat).Reason, "called look")
			want(t, "reads", look.calls(), len(results)+2)
			want(t, "requests", p.Requests(), len(results)+2)
		}
	})
}

func TestARepeatableToolMakesNoCircle(t *testing.T) {
	each2(t, kinds, watchers, func(t *testing.T, k kind, watch watcher) {
		status := returning("job_status", "pending")
		p := llmtest.New(llmtest.Config{Answer: k.script(slices.Repeat([]move{use("job_status", "x")}, 4)...)})
		_, err := chains.Run(t.Context(), watch(p, func(m llms.Model) *agents.Executor {
			return k.executor(m, langchain.ToolWith(status, langchain.ToolConfig{Effect: task.ReadOnly, Repeatable: true}))
		}), "do it")
		want(t, "error", err, nil)
		want(t, "polls", status.calls(), 4)
	})
}

func TestChangingResultsAreNoCircle(t *testing.T) {
	each2(t, kinds, watchers, func(t *testing.T, k kind, watch watcher) {
		for _, results := range [][]string{
			{"100", "10", "1", "1"}, {"log\n\n1", "log\n\n2", "log\n\n3", "log\n\n4"}, {"a", "a", "b", "b"},
		} {
			look := &spy{name: "look", do: func(_ context.Context, n int) (string, error) { return results[n-1], nil }}
			p := llmtest.New(llmtest.Config{Answer: k.script(slices.Repeat([]move{use("look", "x")}, 4)...)})
			out, err := chains.Run(t.Context(), watch(p, func(m llms.Model) *agents.Executor {
				return k.executor(m, langchain.Tool(look, task.ReadOnly))
			}), "do it")
			want(t, "error", err, nil)
			want(t, "output", out, "finished")
		}
	})
}

func TestSameParserFailureIsACircle(t *testing.T) {
	each2(t, map[string]kind{"one-shot": oneShot, "conversational": conversational}, watchers, func(t *testing.T, k kind, watch watcher) {
		p := llmtest.New(llmtest.Config{})
		_, err := chains.Run(t.Context(), watch(p, func(m llms.Model) *agents.Executor {
			e := k.executor(m)
			e.ErrorHandler = agents.NewParserErrorHandler(nil)
			return e
		}), "do it")
		wantText(t, wantStop(t, err, policy.StopRepeat).Reason, "unparsable")
		want(t, "requests", p.Requests(), 3)
	})
}

func TestUnknownToolStaysOutOfRecords(t *testing.T) {
	each2(t, kinds, watchers, func(t *testing.T, k kind, watch watcher) {
		p := llmtest.New(llmtest.Config{Answer: k.always(use("secret_word", "x"))})
		_, err := chains.Run(t.Context(), watch(p, func(m llms.Model) *agents.Executor { return k.executor(m, counting("look")) }), "do it")
		if wantStop(t, err, policy.StopRepeat); strings.Contains(err.Error(), "secret_word") {
			t.Errorf("the stop repeats the model's text: %v", err)
		}
	})
}

func TestNoToolStartsAfterAStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		for _, stop := range []func(context.Context){
			func(ctx context.Context) {
				loop.PositionOf(ctx).Scope.Book.Stop(&policy.Blocker{Stop: policy.StopBusy})
			},
			func(context.Context) { cancel() },
		} {
			first := &spy{name: "first", do: func(ctx context.Context, _ int) (string, error) { stop(ctx); return "ok", nil }}
			second := counting("second")
			p := llmtest.New(llmtest.Config{Answer: functions.script(slices.Concat(use("first", "x"), use("second", "x")))})
			if _, _, err := run(ctx, functions.executor(openAI(p.Client()), first, langchain.Tool(second, task.ReadOnly)), task.Spec{}); err == nil {
				t.Error("the run succeeded")
			}
			want(t, "runs of the second tool", second.calls(), 0)
		}
	})
}

// resumable makes runs of one task ID.
func resumable(t *testing.T) func(chains.Chain, string, ...chains.ChainCallOption) (*task.Receipt, error) {
	s := task.Spec{ID: "order-1", Store: memory.New()}
	return func(c chains.Chain, input string, options ...chains.ChainCallOption) (*task.Receipt, error) {
		return task.Run(t.Context(), s, func(ctx context.Context) error {
			_, err := chains.Run(ctx, langchain.Chain(c, task.Spec{}), input, options...)
			return err
		})
	}
}

func TestResumedAgentHasOneInvoice(t *testing.T) {
	each2(t, kinds, map[string]func(*llmtest.Provider) llms.Model{
		"transport": func(p *llmtest.Provider) llms.Model { return openAI(through(p)) },
		"Model": func(p *llmtest.Provider) llms.Model {
			return langchain.Model(openAI(p.Client()), langchain.ModelConfig{})
		},
		"both": func(p *llmtest.Provider) llms.Model {
			return langchain.Model(openAI(through(p)), langchain.ModelConfig{})
		},
	}, func(t *testing.T, k kind, model func(*llmtest.Provider) llms.Model) {
		for _, options := range [][]chains.ChainCallOption{{}, {streaming}} {
			resume, invoice := resumable(t), counting("invoice")
			p := llmtest.New(llmtest.Config{
				Answer: k.until("invoice result 1", use("invoice", "acme")), Script: []llmtest.Fault{{}, llmtest.DailyQuota(time.Hour)},
			})
			e := k.executor(model(p), invoice)
			_, err := resume(e, "bill acme", options...)
			if b, ok := policy.AsBlocker(err); !ok || !b.Class.RateLimit() {
				t.Fatalf("got %v, want a limit", err)
			}
			time.Sleep(25 * time.Hour)
			r, err := resume(e, "bill acme", options...)
			want(t, "error", err, nil)
			want(t, "invoices", invoice.calls(), 1)
			want(t, "replays", r.Replays, 2)
			want(t, "requests", p.Requests(), 3)
		}
	})
}

func TestResumeWithNoChainStopsAtABareTool(t *testing.T) {
	each2(t, kinds, map[string]func(*llmtest.Provider) llms.Model{
		"transport": func(p *llmtest.Provider) llms.Model { return openAI(through(p)) },
		"Model": func(p *llmtest.Provider) llms.Model {
			return langchain.Model(openAI(p.Client()), langchain.ModelConfig{})
		},
	}, func(t *testing.T, k kind, model func(*llmtest.Provider) llms.Model) {
		bare, s := counting("bare"), task.Spec{ID: "order-1", Store: memory.New()}
		e := k.executor(model(llmtest.New(llmtest.Config{Answer: k.until("bare result", use("bare", "acme"))})), bare)
		work := func(ctx context.Context) error { _, err := chains.Run(ctx, e, "bill acme"); return err }
		must(task.Run(t.Context(), s, work))
		_, err := task.Run(t.Context(), s, work)
		wantText(t, wantStop(t, err, policy.StopInDoubt).Next, `guard.Tool("bare"`)
		want(t, "tool runs", bare.calls(), 1)
	})
}

func TestResumeWithAnotherInvoiceDiverges(t *testing.T) {
	each(t, kinds, func(t *testing.T, k kind) {
		resume, invoice := resumable(t), counting("invoice")
		p := llmtest.New(llmtest.Config{
			Answer: k.script(use("invoice", "acme"), use("invoice", "Acme Ltd")), Script: []llmtest.Fault{{}, llmtest.DailyQuota(time.Hour)},
		})
		e := k.executor(openAI(through(p)), invoice)
		_, err := resume(e, "bill acme")
		wantStop(t, err, policy.StopTerminal)
		time.Sleep(25 * time.Hour)
		_, err = resume(e, "please bill acme")
		wantStop(t, err, policy.StopDiverged)
		want(t, "invoices", invoice.calls(), 1)
	})
}

func TestBadReplyDoesNotTrapTheRerun(t *testing.T) {
	each(t, map[string]llmtest.Answer{
		"unparsable": {Text: "Hmm."}, "capped": oneShot.say(use("invoice", longInput)),
	}, func(t *testing.T, bad llmtest.Answer) {
		resume, invoice := resumable(t), counting("invoice")
		good := oneShot.script(use("invoice", "acme"))
		p := llmtest.New(llmtest.Config{Answer: func(r llmtest.Request) llmtest.Answer {
			if r.Seq == 1 {
				return bad
			}
			return good(r)
		}})
		e := oneShot.executor(openAI(through(p)), invoice)
		if _, err := resume(e, "bill acme", chains.WithMaxTokens(22)); err == nil {
			t.Fatal("the first run succeeded")
		}
		_, err := resume(e, "bill acme", chains.WithMaxTokens(22))
		want(t, "error", err, nil)
		want(t, "invoices", strings.Join(invoice.inputs, ","), "acme")
	})
}

package langchain_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tmc/langchaingo/callbacks"
	"github.com/tmc/langchaingo/chains"
	"github.com/tmc/langchaingo/llms"
	"github.com/tmc/langchaingo/llms/openai"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/langchain"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/store/memory"
	"github.com/retrywise-go/retrywise/task"
)

func ask(ctx context.Context, m llms.Model, prompt string, options ...llms.CallOption) error {
	_, err := llms.GenerateFromSinglePrompt(ctx, m, prompt, options...)
	return err
}

// middleware hides the round tripper under it.
type middleware struct{ http.RoundTripper }

func TestHandlerOverAnyRoundTripper(t *testing.T) {
	each(t, map[string]func(*llmtest.Provider) http.RoundTripper{
		"ours":        func(p *llmtest.Provider) http.RoundTripper { return through(p).Transport },
		"other":       func(p *llmtest.Provider) http.RoundTripper { return p },
		"ours hidden": func(p *llmtest.Provider) http.RoundTripper { return middleware{through(p).Transport} },
	}, func(t *testing.T, rt func(*llmtest.Provider) http.RoundTripper) {
		p := llmtest.New(llmtest.Config{Fault: llmtest.Always(llmtest.Overload())})
		h := langchain.NewHandler(rt(p), task.Spec{})
		wantStop(t, ask(t.Context(), openAI(h.Client()), "hello"), policy.StopAttempts)
		r := h.Receipt()
		want(t, "requests", p.Requests(), 5)
		want(t, "attempts", r.Attempts, 5)
		want(t, "outcome", r.Outcome, task.Failed)
		want(t, "stop", r.Blocker.Stop, policy.StopAttempts)
	})
}

func TestHandlerWithNoRoundTripper(t *testing.T) {
	server := llmtest.New(llmtest.Config{}).Start()
	defer server.Close()
	h := langchain.NewHandler(nil, task.Spec{})
	defer h.Client().CloseIdleConnections()
	want(t, "error", ask(t.Context(), openAI(h.Client(), openai.WithBaseURL(server.URL)), "hello"), nil)
	want(t, "attempts", h.Receipt().Attempts, 1)
}

func TestHandlerNamesTheInvalidField(t *testing.T) {
	each(t, clients, func(t *testing.T, client client) {
		for field, s := range map[string]task.Spec{
			"Spec.Store": {Store: memory.New()}, "Spec.Timeout": {Timeout: -1}, "Spec.Budget.Tokens": {Budget: budget.Limits{Tokens: -1}},
		} {
			p := llmtest.New(llmtest.Config{})
			err := ask(t.Context(), client(langchain.NewHandler(p, s).Client()), "hello")
			wantStop(t, err, policy.StopTerminal)
			wantText(t, err.Error(), field)
			want(t, "requests", p.Requests(), 0)
		}
	})
}

func TestJobIsTimedFromItsFirstCall(t *testing.T) {
	each(t, clients, func(t *testing.T, client client) {
		p := llmtest.New(llmtest.Config{Latency: 40 * time.Second})
		m := client(langchain.NewHandler(p, task.Spec{Timeout: time.Minute}).Client())
		time.Sleep(time.Hour)
		start := time.Now()
		want(t, "first error", ask(t.Context(), m, "one"), nil)
		wantStop(t, ask(t.Context(), m, "two"), policy.StopDeadline)
		want(t, "time", time.Since(start).Round(time.Second), time.Minute)
		wantStop(t, ask(t.Context(), m, "three"), policy.StopDeadline)
		want(t, "requests", p.Requests(), 2)
	})
}

func TestJobBudgetHoldsUnderEachWrapper(t *testing.T) {
	type call = func(context.Context, llms.Model, string) error
	each(t, map[string]call{
		"none": func(ctx context.Context, m llms.Model, prompt string) error { return ask(ctx, m, prompt) },
		"Model": func(ctx context.Context, m llms.Model, prompt string) error {
			return ask(ctx, langchain.Model(m, langchain.ModelConfig{}), prompt)
		},
		"Tool": func(ctx context.Context, m llms.Model, prompt string) error {
			s := &spy{name: "think", do: func(ctx context.Context, _ int) (string, error) { return "", ask(ctx, m, prompt) }}
			_, err := langchain.Tool(s, task.ReadOnly).Call(ctx, prompt)
			return err
		},
	}, func(t *testing.T, call call) {
		p := llmtest.New(llmtest.Config{Answer: func(llmtest.Request) llmtest.Answer {
			return llmtest.Answer{Text: "ok", Usage: llmtest.Usage{Input: 10, Output: 390}}
		}})
		h := langchain.NewHandler(p, task.Spec{Budget: budget.Limits{Tokens: 1100}})
		m := openAI(h.Client())
		want(t, "first error", call(t.Context(), m, "one"), nil)
		want(t, "second error", call(t.Context(), m, "two"), nil)
		wantStop(t, call(t.Context(), m, "three"), policy.StopBudget)
		wantStop(t, call(t.Context(), m, "four"), policy.StopBudget)
		want(t, "tokens", h.Receipt().Tokens, 826) // the third answer is cut at 16 tokens
		want(t, "bill", p.Billed().Total(), 826)
		want(t, "attempts", h.Receipt().Attempts, 3)
	})
}

func TestCallersTaskTakesTheJobsPlace(t *testing.T) {
	h := langchain.NewHandler(llmtest.New(llmtest.Config{}), task.Spec{Budget: budget.Limits{Tokens: 1}})
	r, err := task.Run(t.Context(), task.Spec{}, func(ctx context.Context) error { return ask(ctx, openAI(h.Client()), "hello") })
	want(t, "error", err, nil)
	want(t, "the task's attempts", r.Attempts, 1)
	want(t, "the job's attempts", h.Receipt().Attempts, 0)
}

func TestHandlerOnTheModelNamesAgentSteps(t *testing.T) {
	each(t, kinds, func(t *testing.T, k kind) {
		p := llmtest.New(llmtest.Config{Answer: k.script(use("look", "x"), use("pay", "y"))})
		h := langchain.NewHandler(p, task.Spec{})
		must(chains.Run(t.Context(), k.executor(openAI(h.Client(), openai.WithCallback(h)), counting("look"), counting("pay")), "do it"))
		want(t, "steps", steps(h.Receipt()), "agent step 1 | agent step 2, after look | agent step 3, after pay")
		for _, r := range p.Log() {
			want(t, "streaming", r.Stream, false)
		}
	})
}

func TestHandlerSeesCirclesUnderEachClient(t *testing.T) {
	each(t, clients, func(t *testing.T, client client) {
		p := llmtest.New(llmtest.Config{Answer: oneShot.always(use("look", "x"))})
		h := langchain.NewHandler(p, task.Spec{})
		_, err := chains.Run(t.Context(), oneShot.executor(client(h.Client()), returning("look", "pending")), "do it")
		wantStop(t, err, policy.StopRepeat)
		want(t, "requests", p.Requests(), 3)
		want(t, "the receipt's stop", h.Receipt().Blocker.Stop, policy.StopRepeat)
	})
}

func TestRunsThatAreAlikeAreNoCircle(t *testing.T) {
	each(t, kinds, func(t *testing.T, k kind) {
		h := langchain.NewHandler(llmtest.New(llmtest.Config{Answer: k.until("sunny", use("look", "x")), Latency: time.Second}), task.Spec{})
		_, err := chains.Apply(t.Context(), k.executor(openAI(h.Client()), returning("look", "sunny")), batch(8), 8)
		want(t, "error", err, nil)
	})
}

func TestHandlerOnChainsNamesTheirSteps(t *testing.T) {
	h, own := langchain.NewHandler(llmtest.New(llmtest.Config{}), task.Spec{}), new(diary)
	first, second := echoChain(openAI(h.Client()), "input", "draft"), echoChain(openAI(h.Client()), "draft", "final")
	first.CallbacksHandler = callbacks.CombiningHandler{Callbacks: []callbacks.Handler{own, h}}
	second.CallbacksHandler = first.CallbacksHandler
	must(chains.Run(t.Context(), must(chains.NewSimpleSequentialChain([]chains.Chain{first, second})), "hello"))
	want(t, "steps", steps(h.Receipt()), "chain step 1 | chain step 2")
	want(t, "outcome", h.Receipt().Outcome, task.Done)
	want(t, "the other handler's events", len(own.events), 4)
}

func TestApplyWorkersEndWithTheJob(t *testing.T) {
	type row struct {
		fault llmtest.Fault
		spec  task.Spec
		stop  policy.Stop
	}
	each(t, map[string]row{
		"outage":   {llmtest.Overload(), task.Spec{}, policy.StopAttempts},
		"throttle": {llmtest.Throttle(time.Second), task.Spec{}, policy.StopAttempts},
		"quota":    {llmtest.DailyQuota(time.Hour), task.Spec{}, policy.StopTerminal},
		"deadline": {llmtest.Silence(), task.Spec{Timeout: 5 * time.Second}, policy.StopDeadline},
		"budget":   {llmtest.Fault{}, task.Spec{Budget: budget.Limits{Tokens: 100_000}}, policy.StopBudget},
	}, func(t *testing.T, c row) {
		// Only one item fails, so nothing else keeps the others back.
		p := llmtest.New(llmtest.Config{Latency: time.Second, Fault: func(r llmtest.Request) llmtest.Fault {
			if strings.HasSuffix(r.Prompt, "item 3") {
				return c.fault
			}
			return llmtest.Fault{}
		}})
		inputs := batch(200)
		if c.stop == policy.StopBudget {
			inputs[3]["input"] = strings.Repeat("word ", 200_000)
		}
		_, err := chains.Apply(t.Context(), echoChain(openAI(langchain.NewHandler(p, c.spec).Client()), "input", "text"), inputs, 3)
		wantStop(t, err, c.stop)
		synctest.Wait()
		sent := p.Requests()
		time.Sleep(time.Hour)
		if sent > 150 || p.Requests() != sent {
			t.Errorf("%d requests before the stop, and %d in the end", sent, p.Requests())
		}
	})
}

func TestJobOutlivesWhatCanPass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		down := llmtest.Overload()
		p := llmtest.New(llmtest.Config{Script: []llmtest.Fault{llmtest.ContextOverflow(), {}, down, down, down, down, down}})
		m := openAI(langchain.NewHandler(p, task.Spec{}).Client())
		wantText(t, fmt.Sprint(ask(t.Context(), m, "a long prompt")), "400")
		want(t, "error for a shorter prompt", ask(t.Context(), m, "short"), nil)
		wantStop(t, ask(t.Context(), m, "in an outage"), policy.StopAttempts)
		time.Sleep(time.Minute)
		want(t, "error after the outage", ask(t.Context(), m, "later"), nil)
	})
}

func TestGoogleKeyStaysWithItsHost(t *testing.T) {
	var seen []string
	var home, away *httptest.Server
	serve := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		seen = append(seen, r.URL.Path+"="+r.Header.Get("X-Goog-Api-Key"))
		next := map[string]string{"/a": home.URL + "/b", "/b": away.URL + "/c", "/c": away.URL + "/d", "/d": home.URL + "/e"}
		if to := next[r.URL.Path]; to != "" {
			http.Redirect(w, r, to, http.StatusTemporaryRedirect)
		}
	})
	home, away = httptest.NewServer(serve), httptest.NewServer(serve)
	defer home.Close()
	defer away.Close()
	c := langchain.GoogleClient(home.Client().Transport, "fake-key")
	req := must(http.NewRequest(http.MethodPost, home.URL+"/a", strings.NewReader("{}")))
	must(c.Do(req)).Body.Close()
	want(t, "keys", strings.Join(seen, " "), "/a=fake-key /b=fake-key /c= /d= /e=")
	want(t, "headers added to the caller's request", len(req.Header), 0)
}

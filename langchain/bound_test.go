package langchain_test

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/tmc/langchaingo/llms"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/langchain"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/store/memory"
	"github.com/retrywise-go/retrywise/task"
)

var (
	boundClients = map[string]func(*http.Client) llms.Model{
		"openai": func(c *http.Client) llms.Model { return openAI(c) }, "anthropic": claude, "ollama": llama,
	}
	boundLayers = map[string]func(*llmtest.Provider) *http.Client{
		"alone":              (*llmtest.Provider).Client,
		"over the transport": func(p *llmtest.Provider) *http.Client { return through(p) },
	}
)

func TestModelKeepsTheBillUnderTheBudget(t *testing.T) {
	each2(t, boundClients, boundLayers, func(t *testing.T, client func(*http.Client) llms.Model, layer func(*llmtest.Provider) *http.Client) {
		p := llmtest.New(llmtest.Config{Reasoning: 1500})
		m := langchain.Model(client(layer(p)), langchain.ModelConfig{})
		receipt, _ := task.Run(t.Context(), task.Spec{Budget: budget.Limits{Tokens: 10_000, RepairShare: -1}}, func(ctx context.Context) error {
			var workers sync.WaitGroup
			for range 8 {
				workers.Go(func() {
					text, err := llms.GenerateFromSinglePrompt(ctx, m, "Think.")
					for ; err == nil; text, err = llms.GenerateFromSinglePrompt(ctx, m, "Think.") {
						want(t, "answer", text, llmtest.DefaultText)
					}
					wantStop(t, err, policy.StopBudget)
				})
			}
			workers.Wait()
			return nil
		})
		if bill := p.Billed().Total(); bill > 10_000 || bill < 7000 || receipt.Tokens < bill {
			t.Errorf("billed %d of 10000, and the receipt says %d", bill, receipt.Tokens)
		}
	})
}

func TestModelsCheckpointIgnoresTheBudgetsCap(t *testing.T) {
	each2(t, boundClients, boundLayers, func(t *testing.T, client func(*http.Client) llms.Model, layer func(*llmtest.Provider) *http.Client) {
		p, store := llmtest.New(llmtest.Config{}), memory.New()
		for _, limit := range []int64{2700, 9000, 0} {
			m := langchain.Model(client(layer(p)), langchain.ModelConfig{})
			_, _ = task.Run(t.Context(), task.Spec{ID: "job", Store: store, Budget: budget.Limits{Tokens: limit}}, func(ctx context.Context) error {
				want(t, "error", ask(ctx, m, "Think."), nil)
				return &policy.Blocker{Stop: policy.StopWait, Class: policy.Quota}
			})
		}
		want(t, "requests", p.Requests(), 1)
	})
}

func TestCachedPartCountsAsWhatItHolds(t *testing.T) {
	document := llms.WithCacheControl(llms.TextPart(strings.Repeat("word ", 20_000)), &llms.CacheControl{Type: "ephemeral"})
	each(t, map[string]budget.Limits{
		"its tokens": {Tokens: 10_000},
		"its rate":   {USD: 100, Prices: budget.Prices{"m": {Input: 1, Output: 1}}},
	}, func(t *testing.T, limits budget.Limits) {
		p := llmtest.New(llmtest.Config{})
		m := langchain.Model(claude(p.Client()), langchain.ModelConfig{Limits: langchain.Limits{Budget: budget.New(budget.Config{Limits: limits})}})
		generate := func(part llms.ContentPart) error {
			_, err := m.GenerateContent(t.Context(), []llms.MessageContent{{Role: llms.ChatMessageTypeHuman, Parts: []llms.ContentPart{part}}}, llms.WithModel("m"))
			return err
		}
		wantStop(t, generate(document), policy.StopBudget)
		want(t, "a plain part", generate(llms.TextPart("Hi")), nil)
		want(t, "requests", p.Requests(), 1)
	})
}

func TestModelSendsAgainWithoutARejectedCap(t *testing.T) {
	each(t, map[string]llmtest.Config{
		"its size": {MaxOutput: 4096},
		"its name": {UnknownFields: []string{"max_completion_tokens"}},
	}, func(t *testing.T, c llmtest.Config) {
		p := llmtest.New(c)
		m := langchain.Model(openAI(p.Client()), langchain.ModelConfig{Limits: langchain.Limits{
			Budget: budget.New(budget.Config{Limits: budget.Limits{Tokens: 50_000}}),
		}})
		want(t, "first error", ask(t.Context(), m, "one"), nil)
		want(t, "second error", ask(t.Context(), m, "two"), nil)
		want(t, "requests", p.Requests(), 3)
	})
}

func TestModelCutsAStreamThatTakesNoCap(t *testing.T) {
	p := llmtest.New(llmtest.Config{
		UnknownFields: []string{"max_tokens", "max_completion_tokens"},
		Answer:        func(llmtest.Request) llmtest.Answer { return llmtest.Answer{Text: strings.Repeat("word ", 2000)} },
	})
	m := langchain.Model(openAI(p.Client()), langchain.ModelConfig{Limits: langchain.Limits{
		Budget: budget.New(budget.Config{Limits: budget.Limits{Tokens: 500}}),
	}})
	words := 0
	_, err := llms.GenerateFromSinglePrompt(t.Context(), m, "Talk.", llms.WithStreamingFunc(func(context.Context, []byte) error {
		words++
		return nil
	}))
	if wantStop(t, err, policy.StopBudget); words < 100 || words > 400 {
		t.Errorf("%d words were delivered", words)
	}
}

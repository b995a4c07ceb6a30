package langchain_test

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/tmc/langchaingo/embeddings"
	"github.com/tmc/langchaingo/llms"

	"github.com/retrywise-go/retrywise/langchain"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/task"
)

type limitedCall func(context.Context, *http.Client, langchain.Limits) error

var limitedCalls = map[string]limitedCall{
	"Model": func(ctx context.Context, c *http.Client, l langchain.Limits) error {
		_, err := llms.GenerateFromSinglePrompt(ctx, langchain.Model(openAI(c), langchain.ModelConfig{Limits: l}), "Hello")
		return err
	},
	"alternate": func(ctx context.Context, c *http.Client, l langchain.Limits) error {
		broke := llmtest.New(llmtest.Config{Fault: llmtest.Always(llmtest.EmptyBalance())})
		config := langchain.ModelConfig{Limits: l, Fallback: []langchain.Alternate{{Model: openAI(c)}}}
		_, err := llms.GenerateFromSinglePrompt(ctx, langchain.Model(claude(broke.Client()), config), "Hello")
		return err
	},
	"Embedder": func(ctx context.Context, c *http.Client, l langchain.Limits) error {
		e := must(embeddings.NewEmbedder(openAI(c).(embeddings.EmbedderClient)))
		_, err := langchain.Embedder(e, l).EmbedQuery(ctx, "Hello")
		return err
	},
}

// Two failures with no hint cost the backoff and then its double, and jitter adds under as much again.
func TestBareClientFollowsTheTablesBackoff(t *testing.T) {
	faults := map[string]llmtest.Fault{"429": llmtest.Raw(http.StatusTooManyRequests, nil, `{"error":{"message":"slow down"}}`), "503": llmtest.Overload()}
	for _, backoff := range []time.Duration{10 * time.Millisecond, 10 * time.Second} {
		t.Run(backoff.String(), func(t *testing.T) {
			each2(t, limitedCalls, faults, func(t *testing.T, call limitedCall, fault llmtest.Fault) {
				table := policy.Table{Rows: map[policy.Class]policy.Row{policy.Throttled: {Backoff: backoff}, policy.Unavailable: {Backoff: backoff}}}
				limits := langchain.Limits{Policy: table}
				p := llmtest.New(llmtest.Config{Script: []llmtest.Fault{fault, fault}})
				receipt, err := task.Run(t.Context(), task.Spec{}, func(ctx context.Context) error { return call(ctx, p.Client(), limits) })
				if err != nil || p.Requests() != 3 || receipt.Took < 3*backoff/2 || receipt.Took > 6*backoff {
					t.Errorf("%d requests took %v, want 3 in about %v: %v", p.Requests(), receipt.Took, 3*backoff, err)
				}
			})
		})
	}
}

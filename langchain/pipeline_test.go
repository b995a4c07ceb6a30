package langchain_test

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tmc/langchaingo/llms"

	"github.com/retrywise-go/retrywise/fallback"
	"github.com/retrywise-go/retrywise/langchain"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/task"
	"github.com/retrywise-go/retrywise/transport"
)

func TestPipelineIsNotRerunOnceAModelHasStreamed(t *testing.T) {
	type script struct {
		faults []llmtest.Fault
		shown  string
		moves  bool
	}
	each2(t, routes, map[string]script{
		"the stream is cut":       {[]llmtest.Fault{llmtest.CutBody()}, "Hello", false},
		"a later call is limited": {[]llmtest.Fault{{}, llmtest.EmptyBalance()}, llmtest.DefaultText, false},
		"the stream is refused":   {[]llmtest.Fault{llmtest.EmptyBalance()}, llmtest.DefaultText, true},
	}, func(t *testing.T, via route, s script) {
		second := llmtest.New(llmtest.Config{})
		models := map[string]llms.Model{
			"first":  langchain.Model(openAI(via(llmtest.New(llmtest.Config{Script: s.faults}))), langchain.ModelConfig{}),
			"second": langchain.Model(openAI(via(second)), langchain.ModelConfig{}),
		}
		var shown strings.Builder
		show := llms.WithStreamingFunc(func(_ context.Context, chunk []byte) error {
			shown.Write(chunk)
			return nil
		})
		plan := fallback.Plan{Providers: []fallback.Provider{{Name: "first"}, {Name: "second"}}, OnOutage: true}
		_, err := fallback.Run(t.Context(), plan, func(ctx context.Context, p fallback.Provider) (string, error) {
			if _, err := llms.GenerateFromSinglePrompt(ctx, models[p.Name], "Write the letter.", show); err != nil {
				return "", err
			}
			return llms.GenerateFromSinglePrompt(ctx, models[p.Name], "Give it a title.")
		})
		want(t, "the text shown", strings.TrimSpace(shown.String()), s.shown)
		want(t, "moved", second.Requests() > 0, s.moves)
		b, stopped := policy.AsBlocker(err)
		if stopped == s.moves || stopped && b.Alternate != "" {
			t.Errorf("got %v", err)
		}
	})
}

func TestRouteDoesNotSlowTheMoveToAnAlternate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for range 10 { // the waits have jitter
			down := &http.Client{Transport: transport.New(transport.Config{
				Base:     llmtest.New(llmtest.Config{Fault: llmtest.Always(llmtest.Overload())}),
				Fallback: []transport.Route{{Name: "second key", From: "openai.test", BaseURL: "http://openai.test/v1", APIKey: "fake-second-key"}},
			})}
			llm := langchain.Model(openAI(down), langchain.ModelConfig{
				FallbackOnOutage: true, Fallback: []langchain.Alternate{{Model: claude(through(llmtest.New(llmtest.Config{})))}},
			})
			start := time.Now()
			if _, err := llms.GenerateFromSinglePrompt(t.Context(), llm, "Hello"); err != nil || time.Since(start) >= 2*time.Second {
				t.Fatalf("got %v after %v, want an answer in under 2s", err, time.Since(start))
			}
		}
	})
}

func TestMoveToAnAlternateIsNoTask(t *testing.T) {
	each(t, routes, func(t *testing.T, via route) {
		broke := llmtest.New(llmtest.Config{Fault: llmtest.Always(llmtest.EmptyBalance())})
		llm := langchain.Model(openAI(via(broke)), langchain.ModelConfig{Fallback: []langchain.Alternate{{Model: claude(via(llmtest.New(llmtest.Config{})))}}})
		kinds := map[task.EventKind]int{}
		hook := task.Hook(func(e task.Event) {
			kinds[e.Kind]++
			want(t, "the task of "+string(e.Kind), e.Task, "job")
		})
		_, err := task.Run(t.Context(), task.Spec{ID: "job", Observers: []task.Observer{hook}}, func(ctx context.Context) error {
			_, err := llms.GenerateFromSinglePrompt(ctx, llm, "Hello")
			return err
		})
		want(t, "error", err, nil)
		want(t, "starts, ends and moves", [3]int{kinds[task.TaskStarted], kinds[task.TaskEnded], kinds[task.FallbackTaken]}, [3]int{1, 1, 1})
	})
}

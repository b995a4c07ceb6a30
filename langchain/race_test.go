package langchain_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/tmc/langchaingo/llms"
	"github.com/tmc/langchaingo/llms/openai"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/fallback"
	"github.com/retrywise-go/retrywise/langchain"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/store/memory"
	"github.com/retrywise-go/retrywise/task"
)

func saying(text string, delay time.Duration) *llmtest.Provider {
	return llmtest.New(llmtest.Config{
		Fault:  llmtest.Always(llmtest.SlowStart(delay)),
		Answer: func(llmtest.Request) llmtest.Answer { return llmtest.Answer{Text: text} },
	})
}

func withAlternate(c langchain.ModelConfig, first, second llms.Model) llms.Model {
	c.Fallback = []langchain.Alternate{{Provider: fallback.Provider{Name: "second"}, Model: second}}
	return langchain.Model(first, c)
}

func TestAnAlternateRacesASilentModel(t *testing.T) {
	each2(t, clients, routes, func(t *testing.T, client client, route route) {
		for answer, delay := range map[string]time.Duration{"the first says": 6 * time.Second, "the second says": time.Hour} {
			for _, streams := range []bool{false, true} {
				first, second := saying("the first says", delay), saying("the second says", 2*time.Second)
				m := withAlternate(langchain.ModelConfig{HedgeAfter: 5 * time.Second}, client(route(first)), openAI(route(second), openai.WithModel("other")))
				spec := task.Spec{ID: "job", Store: memory.New(), Budget: budget.Limits{Tokens: 1 << 20}}
				for run := range 2 {
					var streamed strings.Builder
					r, _ := task.Run(t.Context(), spec, func(ctx context.Context) error {
						var options []llms.CallOption
						if streams {
							options = append(options, collect(&streamed))
						}
						resp := must(m.GenerateContent(ctx, hello, options...))
						_, fellBack := langchain.AnsweredBy(resp)
						want(t, "answer", resp.Choices[0].Content, answer)
						want(t, "fell back", fellBack, delay == time.Hour)
						want(t, "streamed", streamed.String() == answer, streams)
						return &policy.Blocker{Stop: policy.StopDeadline} // which keeps the checkpoint
					})
					want(t, "attempts", r.Attempts, 2-2*run)
					want(t, "unknown", r.UnknownAttempts, 1-run)
					want(t, "in time", r.Took <= 7*time.Second, true)
				}
				want(t, "requests", [2]int{first.Requests(), second.Requests()}, [2]int{1, 1})
			}
		}
	})
}

func TestAWaitForALimitIsNoSilence(t *testing.T) {
	each2(t, clients, routes, func(t *testing.T, client client, route route) {
		first, second := llmtest.New(llmtest.Config{Script: []llmtest.Fault{llmtest.Overload(), llmtest.Overload()}}), saying("no", 0)
		m := withAlternate(langchain.ModelConfig{HedgeAfter: 100 * time.Millisecond}, client(route(first)), openAI(route(second)))
		_, _, err := askInTask(t.Context(), task.Spec{}, m)
		want(t, "error", err, nil)
		want(t, "requests to the alternate", second.Requests(), 0)
	})
}

func TestARejectedResponseMovesOn(t *testing.T) {
	config := langchain.ModelConfig{CheckReply: func(_ context.Context, resp *llms.ContentResponse) error {
		if resp.Choices[0].Content == "bad" {
			return errors.New("it is bad")
		}
		return nil
	}}
	each2(t, clients, routes, func(t *testing.T, client client, route route) {
		bad, good := client(route(saying("bad", 0))), openAI(route(saying("good", 0)))
		resp, r, err := askInTask(t.Context(), task.Spec{}, withAlternate(config, bad, good))
		want(t, "error", err, nil)
		want(t, "answer", resp.Choices[0].Content, "good")
		want(t, "attempts", r.Attempts, 2)

		_, _, err = askInTask(t.Context(), task.Spec{}, langchain.Model(bad, config))
		want(t, "rejected", errors.Is(err, fallback.ErrRejected), true)
		_, r, err = askInTask(t.Context(), task.Spec{}, withAlternate(config, bad, good), collect(new(strings.Builder)))
		want(t, "rejected once streamed", errors.Is(err, fallback.ErrRejected), true)
		want(t, "attempts once streamed", r.Attempts, 1)
	})
}

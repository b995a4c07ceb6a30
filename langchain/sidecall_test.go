package langchain_test

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/tmc/langchaingo/callbacks"
	"github.com/tmc/langchaingo/llms"
	"github.com/tmc/langchaingo/llms/openai"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/langchain"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/task"
	"github.com/retrywise-go/retrywise/transport"
)

const mainPrompt, sidePrompt = "Write the report.", "Is this safe?"

// A sidePlace builds a client that calls aside once in the course of each call, and gives the call's options.
type sidePlace func(c *http.Client, aside func(context.Context)) (llms.Model, []llms.CallOption)

var sidePlaces = map[string]sidePlace{
	"streaming callback": func(c *http.Client, aside func(context.Context)) (llms.Model, []llms.CallOption) {
		return openAI(c), []llms.CallOption{func(o *llms.CallOptions) {
			var first sync.Once
			o.StreamingFunc = func(ctx context.Context, _ []byte) error {
				first.Do(func() { aside(ctx) })
				return nil
			}
		}}
	},
	"handler at the start": func(c *http.Client, aside func(context.Context)) (llms.Model, []llms.CallOption) {
		return openAI(c, openai.WithCallback(sideHandler{start: aside, end: func(context.Context) {}})), nil
	},
	"handler at the end": func(c *http.Client, aside func(context.Context)) (llms.Model, []llms.CallOption) {
		return openAI(c, openai.WithCallback(sideHandler{start: func(context.Context) {}, end: aside})), nil
	},
	"model of one's own": func(c *http.Client, aside func(context.Context)) (llms.Model, []llms.CallOption) {
		return screeningModel{openAI(c), aside}, nil
	},
}

type sideHandler struct {
	callbacks.SimpleHandler
	start, end func(context.Context)
}

func (h sideHandler) HandleLLMGenerateContentStart(ctx context.Context, _ []llms.MessageContent) {
	h.start(ctx)
}

func (h sideHandler) HandleLLMGenerateContentEnd(ctx context.Context, _ *llms.ContentResponse) {
	h.end(ctx)
}

// A screeningModel asks another model before it answers.
type screeningModel struct {
	llms.Model
	screen func(context.Context)
}

func (m screeningModel) GenerateContent(ctx context.Context, messages []llms.MessageContent, options ...llms.CallOption) (*llms.ContentResponse, error) {
	m.screen(ctx)
	return m.Model.GenerateContent(ctx, messages, options...)
}

// A sideWiring says which of the two clients use the transport, and whether the side one is in a Model.
type sideWiring struct{ mainThrough, sideThrough, sideWrapped bool }

var sideWirings = map[string]sideWiring{
	"bare, beside a bare Model":               {false, false, true},
	"bare, beside a Model over the transport": {false, true, true},
	"bare, beside the transport":              {false, true, false},
	"transport, beside a bare Model":          {true, false, true},
	"transport, beside a Model over it":       {true, true, true},
	"transport, beside itself":                {true, true, false},
}

// A sideRig bills its main call 1,000 tokens. Every lane allows one attempt in flight.
type sideRig struct {
	provider *llmtest.Provider
	ask      func(context.Context) error
	sides    int
	sideErr  error
}

// newSideRig gives a 503 to the first request with the prompt failing.
func newSideRig(place sidePlace, w sideWiring, sideTokens int, failing string) *sideRig {
	r := &sideRig{provider: llmtest.New(llmtest.Config{
		Answer: func(req llmtest.Request) llmtest.Answer {
			return llmtest.Answer{Usage: llmtest.Usage{Input: 5, Output: req.MaxTokens}}
		},
		Fault: func(req llmtest.Request) llmtest.Fault {
			if req.Prompt != failing {
				return llmtest.Fault{}
			}
			failing = ""
			return llmtest.Overload()
		},
	})}
	one := pace.Limits{InFlight: 1}
	client := map[bool]*http.Client{false: r.provider.Client(), true: {Transport: transport.New(transport.Config{Base: r.provider, Pace: one})}}
	config := langchain.ModelConfig{Limits: langchain.Limits{Pace: one}}
	side := openAI(client[w.sideThrough])
	if w.sideWrapped {
		side = langchain.Model(side, config)
	}
	llm, options := place(client[w.mainThrough], func(ctx context.Context) {
		_, err := llms.GenerateFromSinglePrompt(ctx, side, sidePrompt, llms.WithMaxTokens(sideTokens-5))
		r.sides, r.sideErr = r.sides+1, errors.Join(r.sideErr, err)
	})
	llm = langchain.Model(llm, config)
	r.ask = func(ctx context.Context) error {
		_, err := llms.GenerateFromSinglePrompt(ctx, llm, mainPrompt, append(options, llms.WithMaxTokens(995))...)
		return err
	}
	return r
}

func TestSideCallIsCountedAndRetriedByItself(t *testing.T) {
	for name, c := range map[string]struct {
		failing string
		retries int
	}{"healthy": {"", 0}, "503 on the side call": {sidePrompt, 1}, "503 on the main call": {mainPrompt, 1}} {
		t.Run(name, func(t *testing.T) {
			each2(t, sidePlaces, sideWirings, func(t *testing.T, place sidePlace, w sideWiring) {
				r := newSideRig(place, w, 30, c.failing)
				receipt, err := task.Run(t.Context(), task.Spec{Timeout: time.Hour}, r.ask)
				if err != nil || r.sideErr != nil || r.sides == 0 || receipt.Took > 5*time.Second {
					t.Fatalf("after %v the call returned %v, and its %d side calls %v", receipt.Took, err, r.sides, r.sideErr)
				}
				want(t, "requests", r.provider.Requests(), 1+r.sides+c.retries)
				want(t, "calls", receipt.Calls, 1+r.sides)
				want(t, "attempts", receipt.Attempts, r.provider.Requests())
				want(t, "tokens", receipt.Tokens, r.provider.Billed().Total())
			})
		})
	}
}

func TestSideCallsDoNotLiftTheBudget(t *testing.T) {
	each2(t, sidePlaces, sideWirings, func(t *testing.T, place sidePlace, w sideWiring) {
		r := newSideRig(place, w, 30, "")
		spec := task.Spec{Timeout: time.Hour, Budget: budget.Limits{Tokens: 4000, RepairShare: -1}}
		receipt, err := task.Run(t.Context(), spec, func(ctx context.Context) (err error) {
			for i := 0; i < 10 && err == nil; i++ {
				err = r.ask(ctx)
			}
			return err
		})
		// A side call may come before the fourth main call is refused.
		if billed := r.provider.Billed().Total(); billed < 3090 || billed > 3120 || receipt.Tokens != billed {
			t.Fatalf("%d tokens were billed and the receipt has %d, want three calls with their side calls", billed, receipt.Tokens)
		}
		wantStop(t, err, policy.StopBudget)
	})
}

// The budget has room for either call and not for both, so one is refused, and waiting cannot help.
func TestSideCallDoesNotWaitForItsEnclosingCallsReservation(t *testing.T) {
	each2(t, sidePlaces, sideWirings, func(t *testing.T, place sidePlace, w sideWiring) {
		r := newSideRig(place, w, 1000, "")
		receipt, _ := task.Run(t.Context(), task.Spec{Timeout: time.Hour, Budget: budget.Limits{Tokens: 1500, RepairShare: -1}}, r.ask)
		if billed := r.provider.Billed().Total(); billed != 1000 || receipt.Tokens != billed || receipt.Took > time.Second {
			t.Errorf("%d tokens were billed in %v and the receipt has %d, want 1000 at once", billed, receipt.Took, receipt.Tokens)
		}
	})
}

// A promptingModel adds a system message, and makes no call of its own.
type promptingModel struct{ llms.Model }

func (m promptingModel) GenerateContent(ctx context.Context, messages []llms.MessageContent, options ...llms.CallOption) (*llms.ContentResponse, error) {
	return m.Model.GenerateContent(ctx, append([]llms.MessageContent{llms.TextParts(llms.ChatMessageTypeSystem, "Be brief.")}, messages...), options...)
}

func TestLayersOfModelMakeOneCall(t *testing.T) {
	over := func(m llms.Model) llms.Model {
		return langchain.Model(m, langchain.ModelConfig{Limits: langchain.Limits{Pace: pace.Limits{InFlight: 1}}})
	}
	layers := map[string]func(llms.Model) llms.Model{
		"Model":                     over,
		"Model over Model":          func(m llms.Model) llms.Model { return over(over(m)) },
		"Model over a prompter":     func(m llms.Model) llms.Model { return over(promptingModel{m}) },
		"a prompter between Models": func(m llms.Model) llms.Model { return over(promptingModel{over(m)}) },
	}
	each2(t, layers, routes, func(t *testing.T, layer func(llms.Model) llms.Model, via route) {
		for failures, requests := range map[int]int{1: 2, 100: 5} {
			p := llmtest.New(llmtest.Config{Fault: func(r llmtest.Request) llmtest.Fault {
				if r.Seq <= failures {
					return llmtest.Overload()
				}
				return llmtest.Fault{}
			}})
			roomForOne := budget.Limits{Tokens: 1500, RepairShare: -1}
			receipt, err := task.Run(t.Context(), task.Spec{Timeout: time.Hour, Budget: roomForOne}, func(ctx context.Context) error {
				_, err := llms.GenerateFromSinglePrompt(ctx, layer(openAI(via(p))), mainPrompt, llms.WithMaxTokens(1000))
				return err
			})
			want(t, "success", err == nil, failures == 1)
			want(t, "calls, attempts and requests", [3]int{receipt.Calls, receipt.Attempts, p.Requests()}, [3]int{1, requests, requests})
			want(t, "tokens", receipt.Tokens, p.Billed().Total())
		}
	})
}

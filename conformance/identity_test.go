package conformance_test

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/anthropics/anthropic-sdk-go/v2"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/retrywise-go/retrywise/conformance/clients"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/task"
)

// namedWrites are writes whose bodies differ only in a name.
var namedWrites = map[string]func(ctx context.Context, e clients.Endpoint, name string) error{
	"openai-go fine-tuning job": func(ctx context.Context, e clients.Endpoint, name string) error {
		c := clients.NewOpenAI(e)
		_, err := c.FineTuning.Jobs.New(ctx, openai.FineTuningJobNewParams{Model: "gpt-4o-mini", TrainingFile: name})
		return err
	},
	"openai-go upload": func(ctx context.Context, e clients.Endpoint, name string) error {
		c := clients.NewOpenAI(e)
		_, err := c.Files.New(ctx, openai.FileNewParams{File: strings.NewReader(name), Purpose: openai.FilePurposeBatch})
		return err
	},
	"bedrock async invoke with text": startVideo,
}

// loopOfThree makes three tries a second apart in a task with a deadline, so that the SDKs' dates,
// signatures and timeouts differ from one to the next.
func loopOfThree(t *testing.T, base http.RoundTripper, try func(context.Context, clients.Endpoint, int) error) error {
	e := clients.Endpoint{HTTP: &http.Client{Transport: ours(base)}, URL: inMemory, Key: apiKey}
	_, err := task.Run(t.Context(), task.Spec{Timeout: time.Minute}, func(ctx context.Context) (err error) {
		for n := range 3 {
			err = try(ctx, e, n)
			time.Sleep(time.Second)
		}
		return err
	})
	return err
}

func TestLostWriteIsSentOnceUnderEachSDK(t *testing.T) {
	all := maps.Clone(writes)
	for name, write := range namedWrites {
		all[name] = func(ctx context.Context, e clients.Endpoint) error { return write(ctx, e, "file-1") }
	}
	for name, write := range all {
		for failure, status := range map[string]int{"lost reply": 0, "500": http.StatusInternalServerError} {
			for _, refreshed := range []bool{false, true} {
				t.Run(fmt.Sprintf("%s/%s/refreshed key=%v", name, failure, refreshed), func(t *testing.T) {
					synctest.Test(t, func(t *testing.T) {
						server := &api{status: status}
						err := loopOfThree(t, server, func(ctx context.Context, e clients.Endpoint, n int) error {
							if refreshed {
								e.Key += fmt.Sprint(n)
							}
							return write(ctx, e)
						})
						if b, ok := policy.AsBlocker(err); !ok || b.Stop != policy.StopInDoubt || len(server.arrivals) != 1 {
							t.Errorf("%d requests, want 1 and a stop in doubt: %v", len(server.arrivals), err)
						}
					})
				})
			}
		}
	}
}

func TestLostWriteHoldsUpNoOtherUnderEachSDK(t *testing.T) {
	for name, write := range namedWrites {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				server := &api{}
				err := loopOfThree(t, server, func(ctx context.Context, e clients.Endpoint, n int) error {
					return write(ctx, e, fmt.Sprint("file-", n))
				})
				if len(server.arrivals) != 3 {
					t.Errorf("%d requests, want 3: %v", len(server.arrivals), err)
				}
			})
		})
	}
}

func TestRefusedCallIsSentOnceAsTimePasses(t *testing.T) {
	under(t, withContext(), func(r *rig) {
		r.serve(lasting(llmtest.InvalidRequest(0)))
		_, err := task.Run(r.Context(), task.Spec{Timeout: time.Minute}, func(ctx context.Context) (err error) {
			for range 3 {
				err = r.fail(ctx)
				time.Sleep(time.Second)
			}
			return err
		})
		if r.provider.Requests() != 1 {
			r.Errorf("%d requests, want 1: %v", r.provider.Requests(), err)
		}
	})
}

// Each call is refused twice without a header, and then made with it.
func TestAddedHeaderLiftsARepeatUnderEachSDK(t *testing.T) {
	for header, call := range map[string]func(ctx context.Context, e clients.Endpoint, add bool) error{
		"Anthropic-Beta": func(ctx context.Context, e clients.Endpoint, add bool) error {
			var options []anthropicoption.RequestOption
			if add {
				options = append(options, anthropicoption.WithHeader("Anthropic-Beta", "context-1m-2025-08-07"))
			}
			c := clients.NewAnthropic(e)
			_, err := c.Messages.New(ctx, anthropic.MessageNewParams{
				Model: "claude-test", MaxTokens: 64, Messages: []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock(prompt))},
			}, options...)
			return err
		},
		"X-Gateway-Config": func(ctx context.Context, e clients.Endpoint, add bool) error {
			var options []option.RequestOption
			if add {
				options = append(options, option.WithHeader("X-Gateway-Config", "long-context"))
			}
			c := clients.NewOpenAI(e)
			_, err := c.Chat.Completions.New(ctx, openai.ChatCompletionNewParams{
				Model: "gpt-test", Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage(prompt)},
			}, options...)
			return err
		},
	} {
		t.Run(header, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := llmtest.New(llmtest.Config{Fault: func(r llmtest.Request) llmtest.Fault {
					if r.Header.Get(header) == "" {
						return llmtest.ContextOverflow()
					}
					return llmtest.Fault{}
				}})
				err := loopOfThree(t, p, func(ctx context.Context, e clients.Endpoint, n int) error { return call(ctx, e, n == 2) })
				if err != nil || p.Requests() != 2 {
					t.Errorf("%d requests, want 2 and an answer: %v", p.Requests(), err)
				}
			})
		})
	}
}

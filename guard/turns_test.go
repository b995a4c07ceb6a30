package guard_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/retrywise-go/retrywise/guard"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/store/memory"
	"github.com/retrywise-go/retrywise/task"
)

// No request extends the one before, and its last message is no result.
func TestTurnsAreFollowedThroughARewrittenHistory(t *testing.T) {
	eachFormat(t, []llmtest.ToolCall{{ID: "call_1", Name: "invoice"}}, func(t *testing.T, c *conversation) {
		writes, f := 0, formats[c.name]
		invoice := guard.Tool("invoice", task.Write, counted(&writes))
		wantStop(t, run(t, task.Spec{}, func(ctx context.Context) error {
			err := c.ask(ctx)
			for turn := 0; turn < 9 && err == nil; turn++ {
				_, _ = invoice(ctx, order{})
				answered := "call_1"
				if c.name == "gemini" || c.name == "ollama" {
					answered = "invoice"
				}
				c.messages = []string{fmt.Sprintf(`{"time":%d}`, turn), `{"role":"assistant"}`, fmt.Sprintf(f.result, answered), f.message}
				err = c.send(ctx)
			}
			return err
		}), policy.StopRepeat)
		if writes != 1 {
			t.Errorf("got %d writes", writes)
		}
	})
}

func TestAChangeLetsAFailedCallRunAgainInItsTurn(t *testing.T) {
	for _, e := range []task.Effect{task.ReadOnly, task.Write} {
		eachFormat(t, []llmtest.ToolCall{{Name: "invoice"}}, func(t *testing.T, c *conversation) {
			denial := errors.New("it needs approval")
			invoice := guard.Tool("invoice", e, func(context.Context, order) (string, error) { return "", denial })
			wantStop(t, run(t, task.Spec{}, func(ctx context.Context) error {
				wantStop(t, c.ask(ctx), "")
				_, err := invoice(ctx, order{})
				wantStop(t, err, policy.StopTerminal)
				denial = nil
				task.Changed(ctx, "approved")
				_, err = invoice(ctx, order{})
				return err
			}), "")
		})
	}
}

func TestASecondBatchOfTheSameItemsIsNoRerun(t *testing.T) {
	eachFormat(t, []llmtest.ToolCall{{Name: "bare"}}, func(t *testing.T, c *conversation) {
		s := task.Spec{ID: "job", Store: memory.New()}
		batch := func(ctx context.Context) error {
			_, err := task.Each(ctx, task.Batch{}, []int{1}, func(ctx context.Context, _ int) error { return c.ask(ctx) })
			return err
		}
		wantStop(t, run(t, s, func(ctx context.Context) error { return errors.Join(batch(ctx), batch(ctx)) }), "")
		wantStop(t, run(t, s, batch), policy.StopInDoubt)
	})
}

func TestWhatCountsAsCut(t *testing.T) {
	echo := guard.Tool("echo", task.ReadOnly, func(_ context.Context, text string) (string, error) { return text, nil })
	for stop, inputs := range map[policy.Stop][]string{
		policy.StopTerminal: {"{", `{"a":{"b":1}`, `{"a":"}`, "{\"a\":\"raw\nline", `{'a':'b`, `{a:"b`, `{"a":"C:\dir`, "```json\n{\"a\":\"b"},
		"":                  {"", "json", `{"a":"5" nails"}`, "{\"a\":\"raw\nline\"}", `{'a':'b'}`, "{a,b}.go", "```json\n{}\n```", "{}\nObservation:"},
	} {
		for _, input := range inputs {
			t.Run(input, func(t *testing.T) {
				_, err := echo(t.Context(), input)
				wantStop(t, err, stop)
			})
		}
	}
}

// A trickle is a provider whose every reply is this stream, which arrives a byte at a time.
type trickle string

func (s *trickle) RoundTrip(req *http.Request) (*http.Response, error) {
	return &http.Response{
		StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"text/event-stream"}}, Request: req,
		Body: io.NopCloser(iotest.OneByteReader(strings.NewReader(string(*s)))),
	}, nil
}

// openai-go's JustFinishedToolCall starts a tool before its reply has ended, if the rest is slow to come.
func TestAToolThatStartsInMidStream(t *testing.T) {
	const (
		call = `data: {"choices":[{"delta":{"tool_calls":[{"index":0,"id":"1","function":{"name":"invoice","arguments":"{}"}}]}}]}` + "\n\n"
		end  = `data: {"choices":[{"delta":{},"finish_reason":"tool_calls"}]}` + "\n\ndata: [DONE]\n\n"
	)
	for _, turns := range [][]string{{"early", "late"}, {"late", "early"}, {"early", "early"}, {"broken", "late"}} {
		t.Run(fmt.Sprint(turns), func(t *testing.T) {
			writes, provider, s := 0, new(trickle), task.Spec{ID: "job", Store: memory.New()}
			invoice, client := guard.Tool("invoice", task.Write, counted(&writes)), through(provider)
			agent := func(ctx context.Context) error {
				messages := formats["chat"].message
				for _, timing := range turns {
					if *provider = call + end; timing == "broken" {
						*provider = call
					}
					body := fmt.Sprintf(formats["chat"].body, true, messages, `{"name":"invoice"}`)
					req, _ := http.NewRequestWithContext(ctx, http.MethodPost, "http://llm.test/v1/chat/completions", strings.NewReader(body))
					resp, err := client.Do(req)
					wantStop(t, err, "")
					if timing == "late" {
						_, _ = io.Copy(io.Discard, resp.Body)
					}
					_, err = invoice(ctx, order{})
					wantStop(t, err, "")
					if _, err = io.Copy(io.Discard, resp.Body); err == nil {
						messages += "," + fmt.Sprintf(formats["chat"].result, "1")
					}
					wantStop(t, resp.Body.Close(), "")
				}
				return nil
			}
			wantStop(t, run(t, s, agent), "")
			wantStop(t, run(t, s, agent), "")
			if writes != 1 {
				t.Errorf("got %d writes", writes)
			}
		})
	}
}

package failover_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/tidwall/gjson"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/conformance/clients"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/task"
	"github.com/retrywise-go/retrywise/transport"
)

func TestMain(m *testing.M) {
	if err := clients.Guard(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(m.Run())
}

const (
	primary, spare = "primary.test", "spare"
	timeout        = 5 * time.Second
)

var (
	usage  = llmtest.Usage{Input: 20, Output: 60}
	prices = budget.Prices{"big": {Input: 10, Output: 30}, "small": {Input: 1, Output: 2}}
)

// answerOf differs between the models in every word, so that a splice shows.
func answerOf(model string) string {
	words := make([]string, usage.Output)
	for i := range words {
		words[i] = fmt.Sprint(model, i)
	}
	return strings.Join(words, " ")
}

// A rig is openai-go, with its default settings, over a transport with one route.
type rig struct {
	doubted        bool // the primary is throttled, or says only vaguely that it is spent
	primary, spare *llmtest.Provider
	client         openai.Client
	calls          int
}

func (r *rig) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.URL.Host == primary {
		return r.primary.RoundTrip(req)
	}
	return r.spare.RoundTrip(req)
}

func newRig(primaryFault, spareFault faults) *rig {
	return rigWith(transport.Config{
		FallbackOnOutage: true, FallbackOnOverflow: true,
		WholeStreams: true, FirstOutputTimeout: timeout, IdleTimeout: timeout,
	}, primaryFault, spareFault)
}

func rigWith(c transport.Config, primaryFault, spareFault faults) *rig {
	fake := func(fault func(llmtest.Request) llmtest.Fault) *llmtest.Provider {
		return llmtest.New(llmtest.Config{
			Latency: 100 * time.Millisecond, Gap: 10 * time.Millisecond, RejectLatency: 20 * time.Millisecond, Fault: fault,
			Answer: func(r llmtest.Request) llmtest.Answer { return llmtest.Answer{Text: answerOf(r.Model), Usage: usage} },
		})
	}
	r := &rig{primary: fake(primaryFault), spare: fake(spareFault)}
	c.Base, c.Fallback = r, []transport.Route{{Name: spare, From: primary, BaseURL: "https://spare.test/v1", APIKey: "second-key", Model: "small"}}
	r.client = clients.NewOpenAI(clients.Endpoint{URL: "https://" + primary, Key: "first-key", HTTP: transport.New(c).Client()})
	return r
}

// ask makes a call that is not streamed.
func (r *rig) ask(ctx context.Context, prompt string) (string, error) {
	reply, err := r.client.Chat.Completions.New(ctx, openai.ChatCompletionNewParams{
		Model: "big", Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage(prompt)},
	})
	if err != nil {
		return "", err
	}
	return reply.Choices[0].Message.Content, nil
}

// An outcome is what the caller has after one streamed call.
type outcome struct {
	openai.ChatCompletion
	provider string
	receipt  *task.Receipt
	err      error
}

// stream asks something new each time, as real traffic does. One request that keeps failing is not
// taken for an outage.
func (r *rig) stream(ctx context.Context) (o outcome) {
	r.calls++
	prompt := fmt.Sprint("Count sixty on from ", r.calls)
	o.receipt, o.err = task.Run(ctx, task.Spec{Budget: budget.Limits{Prices: prices}}, func(ctx context.Context) error {
		var resp *http.Response
		stream := r.client.Chat.Completions.NewStreaming(ctx, openai.ChatCompletionNewParams{
			Model:         "big",
			Messages:      []openai.ChatCompletionMessageParamUnion{openai.UserMessage(prompt)},
			StreamOptions: openai.ChatCompletionStreamOptionsParam{IncludeUsage: openai.Bool(true)},
		}, option.WithResponseInto(&resp))
		defer func() { _ = stream.Close() }() // Err reports its failure
		var all openai.ChatCompletionAccumulator
		for stream.Next() {
			all.AddChunk(stream.Current())
		}
		if o.ChatCompletion = all.ChatCompletion; resp != nil {
			o.provider = resp.Header.Get(transport.HeaderProvider)
		}
		return stream.Err()
	})
	return o
}

// wantComplete checks for the whole answer of the provider that is named, with its model and usage.
func (o outcome) wantComplete(t *testing.T) {
	t.Helper()
	model := map[string]string{primary: "big", spare: "small"}[o.provider]
	if o.err != nil || len(o.Choices) != 1 || o.Choices[0].Message.Content != answerOf(model) || o.Choices[0].FinishReason != "stop" {
		t.Fatalf("no complete answer from %q: %v\n%v", o.provider, o.err, o.receipt)
	}
	if o.Model != model || o.Usage.TotalTokens != usage.Total() {
		t.Errorf("the answer names %q and %d tokens", o.Model, o.Usage.TotalTokens)
	}
	if fellBack := len(o.receipt.Fallbacks) > 0; fellBack != (o.provider == spare) {
		t.Errorf("%s answered, and the receipt has %v", o.provider, o.receipt.Fallbacks)
	}
}

func once(f llmtest.Fault) func(llmtest.Request) llmtest.Fault {
	return func(r llmtest.Request) llmtest.Fault {
		if r.Seq > 1 {
			return llmtest.Fault{}
		}
		return f
	}
}

// refusePrefill is a model that will not continue an assistant's message.
func refusePrefill(r llmtest.Request) llmtest.Fault {
	if gjson.GetBytes(r.Body, "messages.@reverse.0.role").Str == "assistant" {
		return llmtest.InvalidRequest(0)
	}
	return llmtest.Fault{}
}

// TestFaults has 13 of the faults. The other three have a test each.
func TestFaults(t *testing.T) {
	always := llmtest.Always
	for _, tt := range []struct {
		name           string
		primary, spare func(llmtest.Request) llmtest.Fault
		answers        string
		attempts       int // the most on the primary
		within         time.Duration
	}{
		{"429 with a hint", once(llmtest.Throttle(2 * time.Second)), nil, primary, 2, 3500 * time.Millisecond},
		{"429 without a hint", always(llmtest.Throttle(0)), nil, spare, 2, 3 * time.Second},
		{"one 500", once(llmtest.Status(500)), nil, primary, 2, 2 * time.Second},
		{"lasting 503", always(llmtest.Overload()), nil, spare, 3, 3 * time.Second},
		{"TCP reset", once(llmtest.Reset()), nil, primary, 2, 2 * time.Second},
		{"silence", always(llmtest.Silence()), nil, spare, 1, timeout + time.Second},
		{"slow first token", always(llmtest.SlowStart(20 * time.Second)), nil, spare, 1, timeout + time.Second},
		{"cut stream", always(llmtest.CutBetweenEvents().Abort()), nil, spare, 3, 3 * time.Second},
		{"stalled stream", always(llmtest.Stall()), nil, spare, 1, timeout + time.Second},
		{"malformed chunk", always(llmtest.MalformedEvent()), nil, spare, 3, 3 * time.Second},
		{"missing DONE", always(llmtest.NoDone()), nil, primary, 1, time.Second},
		{"context overflow", always(llmtest.ContextOverflow()), nil, spare, 1, time.Second},
		{"rejected prefill", always(llmtest.CutBetweenEvents()), refusePrefill, spare, 3, 3 * time.Second},
	} {
		t.Run(tt.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(tt.primary, tt.spare)
				o := r.stream(t.Context())
				o.wantComplete(t)
				if o.provider != tt.answers || r.primary.Requests() > tt.attempts || r.spare.Requests() > 1 || o.receipt.Took > tt.within {
					t.Errorf("want %s within %v, after at most %d attempts on the primary:\n%v", tt.answers, tt.within, tt.attempts, o.receipt)
				}
				t.Logf("%s answered in %v, after %d on the primary", o.provider, o.receipt.Took, r.primary.Requests())
			})
		})
	}
}

func TestContentFilter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(llmtest.Always(llmtest.ContentRefusal()), nil)
		o := r.stream(t.Context())
		own, isOwn := errors.AsType[*openai.Error](o.err)
		b, stopped := policy.AsBlocker(o.err)
		if !isOwn || own.StatusCode != http.StatusBadRequest || own.Code == "" || !stopped || b.Class != policy.Content {
			t.Errorf("got %v", o.err)
		}
		if r.primary.Requests() != 1 || r.spare.Requests() != 0 {
			t.Errorf("%d and %d requests", r.primary.Requests(), r.spare.Requests())
		}
	})
}

func TestFallbackAccounting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(llmtest.Always(llmtest.Overload()), nil)
		o := r.stream(t.Context())
		o.wantComplete(t)
		cost := prices["small"].Cost(budget.Usage{Input: usage.Input, Output: usage.Output})
		if o.provider != spare || o.receipt.Tokens != r.spare.Billed().Total() || o.receipt.Cost != cost {
			t.Errorf("want only the spare's %v:\n%v", cost, o.receipt)
		}
	})
}

func TestFlappingPrimary(t *testing.T) {
	const outage = time.Minute
	for _, gap := range []time.Duration{time.Second, 4 * time.Second} {
		t.Run(fmt.Sprint("a call every ", gap), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				recovery := time.Now().Add(outage)
				r := newRig(func(req llmtest.Request) (f llmtest.Fault) {
					if req.Time.Before(recovery) {
						f = llmtest.Overload()
					}
					return f
				}, nil)
				var back time.Time // from when the primary has answered every call
				for tick := time.Tick(gap); time.Since(recovery) < time.Minute; <-tick {
					o := r.stream(t.Context())
					if o.wantComplete(t); o.receipt.Took > 3*time.Second {
						t.Errorf("a call took %v", o.receipt.Took)
					}
					if o.provider == spare {
						back = time.Time{}
					} else if back.IsZero() {
						back = time.Now()
					}
				}
				if back.IsZero() || back.Sub(recovery) > 30*time.Second {
					t.Errorf("recovered at %v, and traffic was back at %v", recovery, back)
				}
				failed := 0
				for _, record := range r.primary.Log() {
					if record.Status != http.StatusOK {
						failed++
					}
				}
				if failed > 20 {
					t.Errorf("the primary got %d requests while it was down", failed)
				}
				t.Logf("back %v after the outage, which met %d requests", back.Sub(recovery), failed)
			})
		})
	}
}

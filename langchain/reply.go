package langchain

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/tmc/langchaingo/llms"

	"github.com/retrywise-go/retrywise/internal/loop"
	"github.com/retrywise-go/retrywise/internal/turns"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/task"
)

// An ending is how a model's reply ended. langchaingo's chains and agents keep only its text.
type ending struct {
	whole  bool // it is known to have arrived in full
	capped bool // it reached the output cap
}

// A replyWatch learns the ending of the latest model call under its context.
type replyWatch struct {
	outer *replyWatch
	mu    sync.Mutex
	last  ending
}

type watchKey struct{}

func watch(ctx context.Context) (context.Context, *replyWatch) {
	w := &replyWatch{outer: watchOf(ctx)}
	return context.WithValue(ctx, watchKey{}, w), w
}

// unwatched returns a copy of ctx whose model calls no watch learns of.
func unwatched(ctx context.Context) context.Context { return context.WithValue(ctx, watchKey{}, nil) }

func watchOf(ctx context.Context) *replyWatch {
	w, _ := ctx.Value(watchKey{}).(*replyWatch)
	return w
}

// note tells w, which may be nil, and the watches around it.
func (w *replyWatch) note(e ending) {
	for ; w != nil; w = w.outer {
		w.mu.Lock()
		w.last = e
		w.mu.Unlock()
	}
}

func (w *replyWatch) ending() ending {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.last
}

// replyObserver tells a watch what the retry loop knows, which is more than some clients report.
type replyObserver struct{ loop.Privately }

func (replyObserver) Observe(ctx context.Context, e task.Event) context.Context {
	a := &e.Attempt
	ended := e.Kind == task.AttemptEnded || e.Kind == task.CallReplayed
	// The loser of a race may end after the winner.
	if ended && a.Model != "" && a.Rule != loop.LostRace {
		watchOf(ctx).note(ending{whole: a.Class == "", capped: a.Capped})
	}
	return ctx
}

// A watchedModel is a chain's model, which may or may not be under the retry loop. It adds what the
// client reports to the watch, and turns a reply that is not whole into an error.
type watchedModel struct{ llms.Model }

func (m watchedModel) GenerateContent(ctx context.Context, messages []llms.MessageContent, options ...llms.CallOption) (*llms.ContentResponse, error) {
	ctx, w := watch(ctx)
	resp, err := m.Model.GenerateContent(ctx, messages, options...)
	end := w.ending()
	switch {
	case ctx.Err() != nil:
		return nil, interrupted(ctx, err)
	case err != nil:
		return resp, err
	case !end.whole && streams(optionsOf(options)) && brokeOff(resp):
		return nil, cutStream.Blocker(policy.StopTerminal, "the model", 1)
	}
	w.note(ending{whole: end.whole, capped: end.capped || capped(resp)})
	return resp, nil
}

var cutStream = policy.Failure{Class: policy.Truncated, Rule: "cut"}

func optionsOf(options []llms.CallOption) *llms.CallOptions {
	o := new(llms.CallOptions)
	for _, set := range options {
		set(o)
	}
	return o
}

func streams(o *llms.CallOptions) bool {
	return o.StreamingFunc != nil || o.StreamingReasoningFunc != nil
}

// choices returns those that resp has.
func choices(resp *llms.ContentResponse) []*llms.ContentChoice {
	if resp == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(resp.Choices), func(c *llms.ContentChoice) bool { return c == nil })
}

// stopReason returns that of the first choice, which is the one that chains and agents read.
func stopReason(resp *llms.ContentResponse) string {
	if all := choices(resp); len(all) > 0 {
		return strings.ToLower(all[0].StopReason)
	}
	return ""
}

// The stop reasons of langchaingo's clients that mean a reply ran out of room.
var cappedReasons = []string{"length", "max_tokens", "finishreasonmaxtokens", "model_length", "model_context_window_exceeded"}

func capped(resp *llms.ContentResponse) bool { return slices.Contains(cappedReasons, stopReason(resp)) }

// brokeOff reports whether a stream that the client took for a success ended early. Its last events
// give the stop reason and the usage, so it did if a client that reports usage has neither.
func brokeOff(resp *llms.ContentResponse) bool {
	usage, reports := usageOf(resp)
	reason := stopReason(resp)
	if reason != "" {
		return reason == "finishreasonunspecified"
	}
	return reports && usage.Tokens() == 0
}

// callsIn returns the tool calls in resp, and with text set, the action of a text agent too.
func callsIn(resp *llms.ContentResponse, text bool) (calls []turns.Call) {
	for _, c := range choices(resp) {
		for _, call := range append(slices.Clip(c.ToolCalls), llms.ToolCall{FunctionCall: c.FuncCall}) {
			if f := call.FunctionCall; f != nil {
				calls = append(calls, turns.Call{Name: f.Name, Arguments: f.Arguments})
			}
		}
		if !text {
			continue
		}
		if call, ok := turns.TextCall(c.Content); ok {
			calls = append(calls, call)
		}
	}
	return calls
}

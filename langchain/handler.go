// Package langchain puts langchaingo's agents, chains, tools and models under retrywise, so that the
// harness retries, the model never has to, and nothing is written twice.
//
// A [Handler] is the smallest change: one job, with one deadline and one budget over its model calls.
// [Chain] makes each run of a chain a task of its own, and guards an agent's tools. [Tool] declares
// what a tool does, and so when it may be retried. [Model] and [Embedder] cover clients that cannot
// take the transport, and a Model can fall back to another provider.
//
// They work alone or together, and each call is counted and retried once.
package langchain

import (
	"context"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/tmc/langchaingo/callbacks"
	"github.com/tmc/langchaingo/llms"

	"github.com/retrywise-go/retrywise/internal/deliver"
	"github.com/retrywise-go/retrywise/internal/loop"
	"github.com/retrywise-go/retrywise/internal/tool"
	"github.com/retrywise-go/retrywise/internal/turns"
	"github.com/retrywise-go/retrywise/internal/wire"
	"github.com/retrywise-go/retrywise/internal/writes"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/task"
)

// A Handler is one job: one deadline, timed from its first call, one budget and one receipt over all
// the calls of its [Handler.Client]. A task of the caller's in a request's context takes the job's place.
//
// It names agent steps on the receipt, and stops an agent that goes in circles. Both are read from
// the requests themselves, so they work wherever the Handler is registered. Registered on a chain or
// an Executor, it also names chain steps and learns the job's outcome.
//
// Registered on the model, it keeps an action that was cut short from its tool. It cannot stop a tool
// otherwise, so give an agent that writes a [Chain]. It is safe for concurrent use, and combines with
// others in a callbacks.CombiningHandler.
type Handler struct {
	callbacks.SimpleHandler

	next http.RoundTripper
	job  func() (*task.Task, error)

	mu           sync.Mutex
	started      *task.Task
	book         *writes.Book    // started's
	stop         *policy.Blocker // of the latest call to end
	outcome      task.Outcome    // of the latest chain to end, until the next call
	chains, open int
}

var _ callbacks.Handler = (*Handler)(nil)

// NewHandler returns a Handler whose calls go through rt. That is a transport.Transport, or else what
// a default one should send through, where nil is http.DefaultTransport.
//
// An invalid s fails each call with a stop that names the field. So does a Store, because a job has
// no end at which to give up its lease: to resume an agent, use [Chain] inside [task.Run].
func NewHandler(rt http.RoundTripper, s task.Spec) *Handler {
	h := &Handler{next: retrying(rt)}
	s = observed(s, jobObserver{h: h})
	h.job = sync.OnceValues(func() (*task.Task, error) {
		t, err := task.Start(s)
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.started = t; t != nil {
			h.book = loop.PositionOf(t.Context(context.Background())).Scope.Book
		}
		return t, err
	})
	return h
}

// Client returns the client to give to each model of the job.
func (h *Handler) Client() *http.Client { return &http.Client{Transport: jobTransport{h}} }

// Receipt returns what the job has done so far. Its outcome is failed if the latest call was stopped.
// Otherwise it is that of the last chain that the Handler saw end, or else running.
func (h *Handler) Receipt() *task.Receipt {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.started == nil {
		return &task.Receipt{Outcome: task.Running}
	}
	r := h.started.Receipt()
	r.Blocker = h.stop
	if b, ok := policy.AsBlocker(h.book.Stopped()); ok {
		r.Blocker = b
	}
	switch {
	case r.Blocker != nil:
		r.Outcome = task.Failed
	case h.open == 0 && h.outcome != "":
		r.Outcome = h.outcome
	}
	return r
}

// HandleLLMGenerateContentEnd disarms the tool calls of a reply that was cut short, before the agent
// reads them. A text agent is then given the stop to parse, and any other a call of no tool.
func (*Handler) HandleLLMGenerateContentEnd(ctx context.Context, resp *llms.ContentResponse) {
	calls := callsIn(resp, true)
	whole := ctx.Err() == nil && !capped(resp) && !tool.HasCut(calls)
	if whole || len(calls) == 0 {
		return
	}
	none := &llms.FunctionCall{Name: "arguments_were_cut_short", Arguments: "{}"}
	for _, c := range choices(resp) {
		for i := range c.ToolCalls {
			c.ToolCalls[i].FunctionCall = none
		}
		if c.FuncCall != nil {
			c.FuncCall = none
		}
		if _, acts := turns.TextCall(c.Content); acts {
			c.Content = turns.Cut().Error()
		}
	}
}

// HandleChainStart counts a chain step.
func (h *Handler) HandleChainStart(context.Context, map[string]any) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.chains++
	h.open++
}

// HandleChainEnd notes that a chain has finished.
func (h *Handler) HandleChainEnd(context.Context, map[string]any) { h.chainEnded(task.Done) }

// HandleChainError notes that a chain has failed.
func (h *Handler) HandleChainError(context.Context, error) { h.chainEnded(task.Failed) }

func (h *Handler) chainEnded(o task.Outcome) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.open, h.outcome = max(h.open-1, 0), o
}

// chainLabel names the chain step that is making a call. With several open, nothing tells which.
func (h *Handler) chainLabel() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch h.open {
	case 0:
		return ""
	case 1:
		return chainStep(h.chains)
	}
	return "chain"
}

func chainStep(n int) string { return "chain step " + strconv.Itoa(n) }

// longestPause is how long a job stays stopped after a failure that gave no earlier ready time.
const longestPause = time.Minute

// ended stops the job with the call that ends it, since chains.Apply leaves its workers running.
func (h *Handler) ended(e *task.Event) {
	b := e.Blocker
	h.mu.Lock()
	book := h.book
	h.stop, h.outcome = b, ""
	h.mu.Unlock()
	switch {
	case b == nil || b.Alternate != "":
	case b.Stop == policy.StopBudget && b.Class == policy.Unavailable: // its store may come back
	case b.Stop == policy.StopBudget && b.ReadyAt.IsZero():
		book.Stop(b)
	case b.Stop == policy.StopTerminal, b.Stop == policy.StopRepeat, b.Attempts == 0:
		// It concerns one request, or a lane that keeps the other calls back by itself.
	case b.Stop == policy.StopAttempts || !b.Class.RateLimit():
		until := e.Time.Add(longestPause)
		if b.ReadyAt.After(e.Time) && b.ReadyAt.Before(until) {
			until = b.ReadyAt
		}
		book.Pause(b, until)
	}
}

// A jobObserver tells a Handler how each of its model calls ends.
type jobObserver struct {
	loop.Privately
	h *Handler
}

func (o jobObserver) Observe(ctx context.Context, e task.Event) context.Context {
	if e.Kind == task.CallEnded && e.Attempt.Model != "" {
		o.h.ended(&e)
	}
	return ctx
}

// A jobTransport puts each request in the Handler's job.
type jobTransport struct{ h *Handler }

func (j jobTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	format := wire.Match(req.Method, req.URL.Path)
	ctx := req.Context()
	label := ""
	if s := loop.PositionOf(ctx).Scope; s == nil || !s.Asked {
		t, err := j.h.job()
		if err != nil {
			if req.Body != nil {
				req.Body.Close()
			}
			// As an error of RoundTrip, langchaingo's OpenAI client would call this a network error.
			return deliver.Stop(req, format, invalid(strings.TrimPrefix(err.Error(), "retrywise: ")), nil)
		}
		ctx, label = t.Context(ctx), j.h.chainLabel()
	}
	if format != 0 && !underChain(ctx) {
		if pad, ok := readScratchpad(req); ok {
			history := pad.history()
			label = history.Label()
			if b := history.Circle(); b != nil {
				loop.PositionOf(ctx).Scope.Book.Stop(b)
			}
		}
		if label != "" {
			ctx = task.WithLabel(ctx, label)
		}
	}
	return j.h.next.RoundTrip(req.WithContext(ctx))
}

func (j jobTransport) CloseIdleConnections() {
	(&http.Client{Transport: j.h.next}).CloseIdleConnections()
}

// invalid is the stop for a setting that is wrong.
func invalid(problem string) *policy.Blocker {
	return &policy.Blocker{Stop: policy.StopTerminal, Reason: problem, Next: "correct that setting"}
}

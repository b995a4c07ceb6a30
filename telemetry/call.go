package telemetry

import (
	"cmp"
	"context"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/task"
)

// A call is the span of one call or step, and what its events add up to. It lives in the call's
// context, so a stream that is never closed leaves nothing behind here.
type call struct {
	*Observer
	id    budget.AttemptID
	span  trace.Span
	began time.Time

	mu       sync.Mutex // a stream ends on its reader's goroutine
	labels   *labels
	attempt  trace.Span // nil between attempts
	cause    task.WaitCause
	waitFrom time.Time
	covered  bool // the calls inside its latest attempt are counted in its place
	usage    budget.Usage
}

func (o *Observer) startCall(ctx context.Context, e *task.Event) context.Context {
	a := &e.Attempt
	c := &call{Observer: o, id: a.Call, began: e.Time, labels: o.targets.labels(a, false)}
	name, kind := a.Op, trace.SpanKindInternal
	if a.Model != "" {
		name = cmp.Or(a.Operation, defaultOperation) + " " + a.Model
	}
	if a.Model != "" || a.Host != "" {
		kind = trace.SpanKindClient
	}
	attrs := targetOf(a).attributes()
	attrs.request(e.Request)
	attrs.text(keyTaskID, e.Task)
	attrs.text("retrywise.step", a.Step)
	attrs.text("retrywise.provider", a.Provider)
	ctx, c.span = o.tracer.Start(ctx, clean(name), trace.WithSpanKind(kind), trace.WithTimestamp(e.Time), trace.WithAttributes(attrs...))
	return context.WithValue(ctx, callKey{o}, c)
}

// request leaves out a reply that is not streamed and a single choice, as the conventions ask.
func (a *attributes) request(r *task.Request) {
	if r == nil {
		return
	}
	if r.Stream {
		*a = append(*a, attribute.Bool("gen_ai.request.stream", true))
	}
	if r.Choices > 1 {
		a.count("gen_ai.request.choice.count", r.Choices)
	}
	if r.Seed != nil {
		*a = append(*a, attribute.Int64("gen_ai.request.seed", *r.Seed))
	}
}

func (c *call) observe(ctx context.Context, e *task.Event) context.Context {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.endWait(ctx, e.Time)
	switch e.Kind {
	case task.AttemptStarted:
		return c.startAttempt(ctx, e)
	case task.AttemptEnded, task.AttemptCovered:
		c.endAttempt(ctx, e)
	case task.WaitStarted:
		c.cause, c.waitFrom = e.Cause, e.Time
		c.note("retrywise.wait", e, keyCause.String(string(e.Cause)))
	case task.LaneHeld:
		c.note("retrywise.hold", e, keyClass.String(string(e.Attempt.Class)))
	case task.CallReplayed:
		c.span.SetAttributes(attribute.Bool("retrywise.replayed", true))
		c.metrics.replays.Add(ctx, 1, c.labels.with())
	case task.CallStopped:
		if b := e.Blocker; b != nil && !c.covered {
			c.metrics.stops.Add(ctx, 1, c.labels.with(label{keyStop, oneOf(b.Stop, stops)}, label{keyClass, oneOf(b.Class, classes)}))
		}
	case task.CallEnded:
		c.end(ctx, e)
	default:
	}
	return ctx
}

// endWait records how long a wait really took: until the call's next event.
func (c *call) endWait(ctx context.Context, now time.Time) {
	if c.cause != "" {
		c.metrics.waits.Record(ctx, now.Sub(c.waitFrom).Seconds(), c.labels.with(label{keyCause, string(c.cause)}))
		c.cause = ""
	}
}

func (c *call) note(name string, e *task.Event, attrs ...attribute.KeyValue) {
	all := attributes(attrs)
	all.time("retrywise.until", e.Until)
	c.span.AddEvent(name, trace.WithTimestamp(e.Time), trace.WithAttributes(all...))
}

func (c *call) startAttempt(ctx context.Context, e *task.Event) context.Context {
	a := &e.Attempt
	attrs := attributes{keyAttemptID.String(a.ID.String()), attribute.Int("retrywise.attempt.number", a.Number)}
	if a.Host != "" {
		attrs.count("http.request.resend_count", int64(a.Number-1))
	}
	attrs.text("retrywise.member", a.Member)
	c.covered = false
	ctx, c.attempt = c.tracer.Start(ctx, "attempt", trace.WithTimestamp(e.Time), trace.WithAttributes(attrs...))
	return ctx
}

func (c *call) endAttempt(ctx context.Context, e *task.Event) {
	a := &e.Attempt
	var attrs attributes
	attrs.text(keyReason, string(a.Reason))
	if c.covered = e.Kind == task.AttemptCovered; c.covered {
		attrs = append(attrs, attribute.Bool("retrywise.covered", true))
	} else {
		c.count(ctx, a)
		attrs.charge(a)
	}
	if c.attempt == nil {
		return
	}
	if a.Class != "" {
		attrs.count("http.response.status_code", int64(a.Status))
		attrs.text("retrywise.code", a.Code)
		attrs.text("retrywise.rule", a.Rule)
		attrs.text("retrywise.fingerprint", a.Fingerprint)
		attrs.time(keyReadyAt, a.ReadyAt)
		fail(c.attempt, oneOf(a.Class, classes), nil)
	}
	c.attempt.SetAttributes(attrs...)
	c.attempt.End(trace.WithTimestamp(e.Time))
	c.attempt = nil
}

func (c *call) count(ctx context.Context, a *task.Attempt) {
	if a.Class == "" {
		c.labels = c.targets.labels(a, true)
	}
	c.metrics.attempts.Add(ctx, 1, c.labels.with(label{keyReason, oneOf(a.Reason, reasons)}, label{keyErrorType, oneOf(a.Class, classes)}))
	c.metrics.spend(ctx, c.labels, a, string(a.Charge))
	if u := &c.usage; a.Charge == task.Reported {
		u.Input += a.Usage.Input
		u.Output += a.Usage.Output
		u.CacheRead += a.Usage.CacheRead
		u.CacheWrite += a.Usage.CacheWrite
		u.Reasoning += a.Usage.Reasoning
	}
}

func (c *call) end(ctx context.Context, e *task.Event) {
	a := &e.Attempt
	attrs := attributes{keyAttempts.Int(a.Number)}
	attrs.count("gen_ai.usage.input_tokens", c.usage.Input)
	attrs.count("gen_ai.usage.output_tokens", c.usage.Output)
	attrs.count("gen_ai.usage.cache_read.input_tokens", c.usage.CacheRead)
	attrs.count("gen_ai.usage.cache_creation.input_tokens", c.usage.CacheWrite)
	attrs.count("gen_ai.usage.reasoning.output_tokens", c.usage.Reasoning)
	c.span.SetAttributes(attrs...)

	// A call that neither succeeded nor has a stop was given up by its caller.
	replayed, errorType := a.Charge == task.Replayed, stopType(e.Blocker)
	succeeded := replayed || a.Class == "" && a.Number != 0
	if e.Blocker == nil && !succeeded {
		errorType = "cancelled"
	}
	if errorType != "" {
		fail(c.span, errorType, e.Blocker)
	}
	if a.Model != "" && !c.covered && !replayed {
		c.metrics.duration.Record(ctx, e.Time.Sub(c.began).Seconds(), c.labels.with(label{keyErrorType, errorType}))
	}
	c.span.End(trace.WithTimestamp(e.Time))
}

// Package telemetry turns retrywise's events into OpenTelemetry spans and metrics.
//
// Give one [Observer] to your tasks and your transport. Tasks, calls and attempts become nested
// spans, under whatever span the caller's context holds. Names follow version 1.41 of the GenAI
// semantic conventions where those have one, and otherwise start with "retrywise.".
//
// No span or metric holds a credential, a prompt or a reply, and every label of a metric has a
// bounded number of values. The package depends on OpenTelemetry's API, and not on its SDK.
package telemetry

import (
	"context"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/retrywise-go/retrywise/task"
)

const scope = "github.com/retrywise-go/retrywise/telemetry"

// Config configures an [Observer]. The zero Config uses OpenTelemetry's global providers.
type Config struct {
	TracerProvider trace.TracerProvider
	MeterProvider  metric.MeterProvider
}

// An Observer is a [task.Observer] that is safe for concurrent use.
type Observer struct {
	tracer  trace.Tracer
	meter   metric.Meter
	metrics instruments
	targets targets
}

// New returns an Observer. Any error in making its instruments goes to [otel.Handle].
func New(c Config) *Observer {
	if c.TracerProvider == nil {
		c.TracerProvider = otel.GetTracerProvider()
	}
	if c.MeterProvider == nil {
		c.MeterProvider = otel.GetMeterProvider()
	}
	meter := c.MeterProvider.Meter(scope)
	return &Observer{tracer: c.TracerProvider.Tracer(scope), meter: meter, metrics: newInstruments(meter)}
}

// Observe records e. If e starts a task, a call or an attempt, the result holds its span.
func (o *Observer) Observe(ctx context.Context, e task.Event) context.Context {
	switch e.Kind {
	case task.TaskStarted:
		return o.startTask(ctx, &e)
	case task.TaskEnded:
		o.endTask(ctx, &e)
	case task.CallStarted:
		return o.startCall(ctx, &e)
	case task.FallbackTaken:
		o.fellBack(ctx, &e)
	case task.UsageSettled:
		o.settled(ctx, &e)
	default:
		if c, ok := ctx.Value(callKey{o}).(*call); ok && c.id == e.Attempt.Call {
			return c.observe(ctx, &e)
		}
	}
	return ctx
}

// A context's current span may be another observer's or the caller's, so each Observer keeps its
// own under these keys.
type (
	taskKey struct{ o *Observer }
	callKey struct{ o *Observer }
)

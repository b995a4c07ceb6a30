package telemetry

import (
	"context"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/noop"

	"github.com/retrywise-go/retrywise/task"
)

type instruments struct {
	attempts, stops, replays, fallbacks, tasks, tokens metric.Int64Counter

	cost            metric.Float64Counter
	duration, waits metric.Float64Histogram
	usage           metric.Int64Histogram
}

func newInstruments(m metric.Meter) instruments {
	counter := func(name, unit, description string) metric.Int64Counter {
		return or[metric.Int64Counter](noop.Int64Counter{})(m.Int64Counter(name, metric.WithUnit(unit), metric.WithDescription(description)))
	}
	seconds := func(name, description string) metric.Float64Histogram {
		return or[metric.Float64Histogram](noop.Float64Histogram{})(m.Float64Histogram(name,
			metric.WithUnit("s"), metric.WithDescription(description), buckets(0.01, 2)))
	}
	return instruments{
		attempts:  counter("retrywise.attempts", "{attempt}", "Attempts that were really made."),
		stops:     counter("retrywise.stops", "{stop}", "Calls and steps that were stopped."),
		replays:   counter("retrywise.replays", "{call}", "Calls and steps that a checkpoint answered."),
		fallbacks: counter("retrywise.fallbacks", "{fallback}", "Moves of work to another provider."),
		tasks:     counter("retrywise.tasks", "{task}", "Tasks that ended."),
		tokens:    counter("retrywise.tokens", "{token}", "Tokens charged, estimates included."),
		cost: or[metric.Float64Counter](noop.Float64Counter{})(m.Float64Counter("retrywise.cost",
			metric.WithUnit("{USD}"), metric.WithDescription("Cost of the attempts that have a price."))),
		waits:    seconds("retrywise.wait.duration", "Time that a call waited before an attempt or a stop."),
		duration: seconds("gen_ai.client.operation.duration", "GenAI operation duration."),
		usage: or[metric.Int64Histogram](noop.Int64Histogram{})(m.Int64Histogram("gen_ai.client.token.usage",
			metric.WithUnit("{token}"), metric.WithDescription("Number of input and output tokens used."), buckets(1, 4))),
	}
}

// or returns a func that reports an instrument's error, and gives idle in its place.
func or[T any](idle T) func(T, error) T {
	return func(instrument T, err error) T {
		if err != nil {
			otel.Handle(err)
			return idle
		}
		return instrument
	}
}

// buckets returns 14 geometric boundaries, which is the form of those that the conventions advise.
func buckets(first, ratio float64) metric.HistogramOption {
	bounds := []float64{first}
	for i := range 13 {
		bounds = append(bounds, bounds[i]*ratio)
	}
	return metric.WithExplicitBucketBoundaries(bounds...)
}

// spend records what a is charged. The conventions' histogram takes only what a provider reported.
func (in *instruments) spend(ctx context.Context, labels *labels, a *task.Attempt, charge string) {
	if a.Charge == task.Free {
		return
	}
	charged := labels.with(label{keyCharge, charge}, label{keyErrorType, oneOf(a.Class, classes)})
	in.tokens.Add(ctx, a.Tokens, charged)
	if a.Priced {
		in.cost.Add(ctx, a.Cost.USD(), charged)
	}
	if a.Charge != task.Reported {
		return
	}
	const tokenType attribute.Key = "gen_ai.token.type"
	in.usage.Record(ctx, a.Usage.Input, labels.with(label{tokenType, "input"}))
	if a.Operation != "embeddings" {
		in.usage.Record(ctx, a.Usage.Output, labels.with(label{tokenType, "output"}))
	}
}

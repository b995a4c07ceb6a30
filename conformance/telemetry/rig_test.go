// Package telemetry_test checks retrywise's spans and metrics with the real OpenTelemetry SDK.
package telemetry_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/task"
	"github.com/retrywise-go/retrywise/telemetry"
	"github.com/retrywise-go/retrywise/transport"
)

const key, prompt = "fake-key-0123456789", "the launch code is swordfish"

type rig struct {
	*testing.T
	recorder  *tracetest.SpanRecorder
	reader    *sdkmetric.ManualReader
	config    telemetry.Config
	observers []task.Observer
}

// withSDK runs test in virtual time, and then checks that every span has ended.
func withSDK(t *testing.T, test func(r *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, recorder: tracetest.NewSpanRecorder(), reader: sdkmetric.NewManualReader()}
		r.config = telemetry.Config{
			TracerProvider: sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(r.recorder)),
			MeterProvider:  sdkmetric.NewMeterProvider(sdkmetric.WithReader(r.reader)),
		}
		r.observers = []task.Observer{telemetry.New(r.config)}
		test(r)
		if started, ended := len(r.recorder.Started()), len(r.recorder.Ended()); started != ended {
			t.Errorf("%d spans started, and %d ended", started, ended)
		}
	})
}

// provider bills 100 input and 20 output tokens for an answer.
func provider(c llmtest.Config) *llmtest.Provider {
	c.Answer = func(llmtest.Request) llmtest.Answer {
		return llmtest.Answer{Usage: llmtest.Usage{Input: 100, Cached: 30, Output: 20}}
	}
	return llmtest.New(c)
}

func (r *rig) over(base http.RoundTripper) *transport.Transport {
	return transport.New(transport.Config{Base: base, Observers: r.observers})
}

func (r *rig) scripted(faults ...llmtest.Fault) *transport.Transport {
	return r.over(provider(llmtest.Config{Script: faults}))
}

func (r *rig) spec() task.Spec {
	return task.Spec{Name: "job", Observers: r.observers, Budget: budget.Limits{Prices: budget.Prices{"m": {Input: 1e4, Output: 5e4}}}}
}

func (r *rig) run(work func(context.Context) error) *task.Receipt {
	receipt, _ := task.Run(r.Context(), r.spec(), work)
	return receipt
}

func send(ctx context.Context, rt http.RoundTripper, host, model string, stream bool) (*http.Response, error) {
	name, _ := json.Marshal(model)
	body := fmt.Sprintf(`{"model":%s,"stream":%t,"stream_options":{"include_usage":true},"messages":[{"role":"user","content":%q}]}`, name, stream, prompt)
	req, _ := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+host+"/v1/chat/completions", strings.NewReader(body))
	req.Header.Set("Authorization", "Bearer "+key)
	return rt.RoundTrip(req)
}

func finish(resp *http.Response, err error) error {
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("status %d: %s", resp.StatusCode, text)
	}
	return err
}

func ask(ctx context.Context, rt http.RoundTripper) error {
	return finish(send(ctx, rt, "api.openai.com", "m", false))
}

// wantTree compares the spans as "parent(child, child)". A failed one has "!" and its error.type.
func (r *rig) wantTree(want string) {
	r.Helper()
	var draw func(parent [8]byte) string
	draw = func(parent [8]byte) string {
		var children []string
		for _, s := range r.recorder.Started() {
			if s.Parent().SpanID() != parent {
				continue
			}
			text := s.Name()
			if s.Status().Code.String() == "Error" {
				set := attribute.NewSet(s.Attributes()...)
				errorType, _ := set.Value("error.type")
				text += "!" + errorType.AsString()
			}
			if below := draw(s.SpanContext().SpanID()); below != "" {
				text += "(" + below + ")"
			}
			children = append(children, text)
		}
		return strings.Join(children, ", ")
	}
	if got := draw([8]byte{}); got != want {
		r.Errorf("the spans are\n%s\nwant\n%s", got, want)
	}
}

// span returns the nth span to start, having checked its attributes, given as "key=value".
func (r *rig) span(n int, want ...string) sdktrace.ReadOnlySpan {
	r.Helper()
	s := r.recorder.Started()[n]
	if !has(s.Attributes(), want) {
		r.Errorf("%s has %q, want %q", s.Name(), pairs(s.Attributes()), want)
	}
	return s
}

func pairs(attrs []attribute.KeyValue) (all []string) {
	for _, kv := range attrs {
		all = append(all, fmt.Sprintf("%s=%v", kv.Key, kv.Value.AsInterface()))
	}
	return all
}

func has(attrs []attribute.KeyValue, want []string) bool {
	all := pairs(attrs)
	return !slices.ContainsFunc(want, func(pair string) bool { return !slices.Contains(all, pair) })
}

// A point is one series of a counter or a histogram.
type point struct {
	metric, unit string
	labels       []attribute.KeyValue
	sum          float64
}

func (r *rig) points() (all []point) {
	var data metricdata.ResourceMetrics
	if err := r.reader.Collect(r.Context(), &data); err != nil {
		r.Fatal(err)
	}
	for _, scope := range data.ScopeMetrics {
		for _, m := range scope.Metrics {
			all = slices.Concat(all, pointsOf[int64](m), pointsOf[float64](m))
		}
	}
	return all
}

func pointsOf[N int64 | float64](m metricdata.Metrics) (all []point) {
	switch data := m.Data.(type) {
	case metricdata.Sum[N]:
		for _, p := range data.DataPoints {
			all = append(all, point{m.Name, m.Unit, p.Attributes.ToSlice(), float64(p.Value)})
		}
	case metricdata.Gauge[N]:
		for _, p := range data.DataPoints {
			all = append(all, point{m.Name, m.Unit, p.Attributes.ToSlice(), float64(p.Value)})
		}
	case metricdata.Histogram[N]:
		for _, p := range data.DataPoints {
			all = append(all, point{m.Name, m.Unit, p.Attributes.ToSlice(), float64(p.Sum)})
		}
	}
	return all
}

func (r *rig) wantSum(metric string, want float64, labels ...string) {
	r.Helper()
	got := 0.0
	for _, p := range r.points() {
		if p.metric == metric && has(p.labels, labels) {
			got += p.sum
		}
	}
	if max(got-want, want-got) > 1e-6 {
		r.Errorf("%s%q is %v, want %v", metric, labels, got, want)
	}
}

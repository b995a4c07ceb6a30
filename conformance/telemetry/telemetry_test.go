package telemetry_test

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0"
	"go.opentelemetry.io/otel/semconv/v1.41.0/genaiconv"
	"go.opentelemetry.io/otel/trace"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/store/memory"
	"github.com/retrywise-go/retrywise/task"
	"github.com/retrywise-go/retrywise/telemetry"
	"github.com/retrywise-go/retrywise/transport"
)

var (
	usage    = genaiconv.ClientTokenUsage{}.Name()
	duration = genaiconv.ClientOperationDuration{}.Name()
)

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

func TestRetriedCall(t *testing.T) {
	withSDK(t, func(r *rig) {
		tracer := r.config.TracerProvider.Tracer("application")
		p := provider(llmtest.Config{Latency: time.Second, Script: []llmtest.Fault{llmtest.Throttle(5 * time.Second)}})
		rt := r.over(roundTripper(func(req *http.Request) (*http.Response, error) {
			_, span := tracer.Start(req.Context(), "POST")
			defer span.End()
			return p.RoundTrip(req)
		}))
		ctx, outer := tracer.Start(r.Context(), "handler")
		receipt, _ := task.Run(ctx, r.spec(), func(ctx context.Context) error { return ask(ctx, rt) })
		outer.End()

		r.wantTree("handler(task job(chat m(attempt!throttled(POST), attempt(POST))))")
		r.span(1, "retrywise.outcome=done", "retrywise.attempts=2", "retrywise.tokens=120", "retrywise.task.id="+receipt.ID)
		call := r.span(2, pairs([]attribute.KeyValue{
			semconv.GenAIOperationNameChat, semconv.GenAIProviderNameOpenAI, semconv.GenAIRequestModel("m"), semconv.ServerAddress("api.openai.com"),
			semconv.GenAIUsageInputTokens(100), semconv.GenAIUsageOutputTokens(20), semconv.GenAIUsageCacheReadInputTokens(30),
		})...)
		if events := call.Events(); call.SpanKind() != trace.SpanKindClient || len(events) != 1 || events[0].Name != "retrywise.wait" {
			t.Errorf("the call is a %v with the events %v", call.SpanKind(), events)
		}
		r.span(3, "http.response.status_code=429", "retrywise.ready_at=2000-01-01T00:00:05Z")
		r.span(5, "http.request.resend_count=1", "retrywise.reason=backoff", "retrywise.attempt.id="+receipt.Log[1].ID.String())

		r.wantSum("retrywise.attempts", 2, "gen_ai.request.model=m", "gen_ai.provider.name=openai")
		r.wantSum("retrywise.attempts", 1, "error.type=throttled")
		r.wantSum("retrywise.wait.duration", receipt.Waited.Seconds(), "retrywise.cause=backoff")
		r.wantSum(duration, receipt.Took.Seconds(), "gen_ai.operation.name=chat")
		r.wantSum(usage, 100, "gen_ai.token.type=input")
		r.wantSum(usage, 20, "gen_ai.token.type=output")
		r.wantSum("retrywise.tokens", 120, "retrywise.charge=reported")
		r.wantSum("retrywise.cost", 2)
		r.wantSum("retrywise.tasks", 1, "retrywise.outcome=done")
		r.wantSum("retrywise.stops", 0)
		units := map[string]string{usage: genaiconv.ClientTokenUsage{}.Unit(), duration: genaiconv.ClientOperationDuration{}.Unit()}
		for _, p := range r.points() {
			if unit, ok := units[p.metric]; ok && p.unit != unit {
				t.Errorf("%s is in %q", p.metric, p.unit)
			}
		}
	})
}

func TestStopHoldsNoSecret(t *testing.T) {
	withSDK(t, func(r *rig) {
		echo := llmtest.Raw(400, nil, `{"error":{"message":"bad: `+prompt+`"}}`)
		for _, fault := range []llmtest.Fault{llmtest.DailyQuota(time.Hour), llmtest.BadKey(), echo} {
			r.run(func(ctx context.Context) error { return ask(ctx, r.scripted(fault)) })
		}
		r.wantTree("task job!quota(chat m!quota(attempt!quota)), task job!auth(chat m!auth(attempt!auth)), task job!invalid(chat m!invalid(attempt!invalid))")
		r.span(0, "retrywise.stop=terminal", "retrywise.ready_at=2000-01-01T01:00:00Z")
		r.wantSum("retrywise.stops", 1, "retrywise.stop=terminal", "retrywise.class=quota")
		for _, s := range r.recorder.Ended() {
			if text := fmt.Sprint(s.Status(), pairs(s.Attributes()), s.Events()); strings.Contains(text, key) || strings.Contains(text, "swordfish") {
				t.Errorf("a secret is in %s", text)
			}
		}
	})
}

func TestCoveredAttemptsCountOnce(t *testing.T) {
	withSDK(t, func(r *rig) {
		rt := r.over(roundTripper(r.over(provider(llmtest.Config{Latency: time.Second, Script: []llmtest.Fault{{}, llmtest.BadKey()}})).RoundTrip))
		receipt := r.run(func(ctx context.Context) error {
			_, err := task.Do(ctx, task.Step{Name: "draft", Effect: task.ReadOnly}, func(ctx context.Context) (int, error) {
				_ = ask(ctx, rt)
				return 0, ask(ctx, rt)
			})
			return err
		})
		r.wantTree("task job!auth(step draft!auth(attempt!auth(chat m(attempt(chat m(attempt))), chat m!auth(attempt(chat m!auth(attempt!auth))))))")
		r.span(2, "retrywise.covered=true")
		r.wantSum("retrywise.attempts", float64(receipt.Attempts))
		r.wantSum("retrywise.stops", 1)
		r.wantSum(usage, 120)
		r.wantSum(duration, 1)
	})
}

func TestStreamEndsOnAnotherGoroutine(t *testing.T) {
	withSDK(t, func(r *rig) {
		resp, err := send(r.Context(), r.over(provider(llmtest.Config{Gap: time.Second})), "localhost:8080", "m", true)
		if n := len(r.recorder.Ended()); n > 0 {
			t.Errorf("%d spans ended before the stream did", n)
		}
		done := make(chan error)
		go func() { done <- finish(resp, err) }()
		if err := <-done; err != nil {
			t.Fatal(err)
		}
		r.wantTree("chat m(attempt)")
		call := r.span(0, "gen_ai.usage.output_tokens=20", "server.address=localhost", "server.port=8080")
		if took := call.EndTime().Sub(call.StartTime()); took < 5*time.Second {
			t.Errorf("the span took %v", took)
		}
	})
}

func TestCancelledCall(t *testing.T) {
	withSDK(t, func(r *rig) {
		ctx, cancel := context.WithCancel(r.Context())
		time.AfterFunc(2*time.Second, cancel)
		_ = ask(ctx, r.scripted(llmtest.Throttle(time.Minute)))
		r.wantTree("chat m!cancelled(attempt!throttled)")
		r.wantSum("retrywise.wait.duration", 2)
	})
}

func TestLateUsage(t *testing.T) {
	withSDK(t, func(r *rig) {
		receipt := r.run(func(ctx context.Context) error { return ask(ctx, r.scripted(llmtest.LostReply())) })
		r.wantSum("retrywise.tokens", float64(receipt.Unknown.Tokens), "retrywise.charge=unknown")
		r.wantSum(usage, 120)
		for range 2 {
			if _, err := receipt.Settle(r.Context(), receipt.Log[0].ID, budget.Usage{Input: 100}); err != nil {
				t.Fatal(err)
			}
		}
		r.wantTree("task job(chat m(attempt!unavailable, attempt)), late usage")
		r.wantSum(usage, 220)
		r.wantSum("retrywise.cost", 1, "retrywise.charge=late")
		r.wantSum("retrywise.attempts", 2)
	})
}

func TestReplayAndFallback(t *testing.T) {
	withSDK(t, func(r *rig) {
		rt := transport.New(transport.Config{
			Base:     provider(llmtest.Config{Script: []llmtest.Fault{{}, llmtest.EmptyBalance()}}),
			Fallback: []transport.Route{{Name: "groq", From: "api.openai.com", BaseURL: "https://api.groq.com/openai/v1", APIKey: "other"}},
		})
		spec := r.spec()
		spec.ID, spec.Store = "a", memory.New()
		for calls := range 2 {
			_, err := task.Run(r.Context(), spec, func(ctx context.Context) (err error) {
				for range calls + 1 {
					err = ask(ctx, rt)
				}
				return err
			})
			if err != nil {
				t.Fatal(err)
			}
		}
		r.wantTree("task job(chat m(attempt)), task job(chat m, chat m!billing(attempt!billing), chat m(attempt))")
		r.span(4, "retrywise.replayed=true")
		r.span(7, "gen_ai.provider.name=groq")
		r.wantSum("retrywise.replays", 1)
		r.wantSum("retrywise.fallbacks", 1, "retrywise.class=billing")
		r.wantSum(usage, 240)
	})
}

func TestOnlyItsOwnSpansAreEnded(t *testing.T) {
	withSDK(t, func(r *rig) {
		r.observers = append(r.observers, telemetry.New(r.config))
		r.run(func(ctx context.Context) error {
			_, _ = task.Run(ctx, task.Spec{Timeout: -1}, nil) // it ends without having started
			if n := len(r.recorder.Ended()); n > 0 {
				t.Errorf("%d spans have ended", n)
			}
			return ask(ctx, r.scripted())
		})
		r.wantTree("task job(task job(chat m(chat m(attempt(attempt)))))")
	})
}

func TestLabelsAreBounded(t *testing.T) {
	withSDK(t, func(r *rig) {
		failing, working := r.over(provider(llmtest.Config{Fault: llmtest.Always(llmtest.InvalidRequest(0))})), r.scripted()
		for i := range 300 {
			n := strconv.Itoa(i)
			_, _ = task.Run(r.Context(), task.Spec{Name: "\xff" + n, Observers: r.observers}, func(ctx context.Context) error {
				_, _ = task.Do(ctx, task.Step{Name: n, Effect: task.ReadOnly}, func(context.Context) (int, error) {
					return 0, task.Retry(task.Reason(n), context.DeadlineExceeded)
				})
				return finish(send(ctx, failing, n+".example", "\x1b[2J"+strings.Repeat("x", 5000)+n, false))
			})
		}
		// Models that fail have not taken the place of one that works.
		_ = ask(r.Context(), working)
		r.wantSum(usage, 120, "gen_ai.request.model=m")
		for i := range 300 {
			_ = finish(send(r.Context(), working, "api.openai.com", strconv.Itoa(i), false))
		}
		r.wantSum("retrywise.attempts", 601, "retrywise.kind=model")

		series, texts := map[string]int{}, []string{}
		for _, p := range r.points() {
			if series[p.metric]++; series[p.metric] > 2*130 {
				t.Fatalf("%s has too many series", p.metric)
			}
			texts = append(texts, pairs(p.labels)...)
		}
		for _, s := range r.recorder.Ended() {
			texts = append(append(texts, s.Name(), s.Status().Description), pairs(s.Attributes())...)
		}
		for _, text := range texts {
			if len(text) > 600 || strings.ToValidUTF8(text, "") != text || strings.ContainsFunc(text, unicode.IsControl) {
				t.Fatalf("%q was recorded", text)
			}
		}
	})
}

package telemetry_test

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/tmc/langchaingo/llms"
	"github.com/tmc/langchaingo/llms/openai"
	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/langchain"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/transport"
)

var (
	port     = semconv.ServerPort
	seed     = semconv.GenAIRequestSeed
	choices  = semconv.GenAIRequestChoiceCount
	streamed = semconv.GenAIRequestStream(true)
)

// wantRequest requires the nth span to have these of the four attributes, and no other of them.
func (r *rig) wantRequest(n int, want ...attribute.KeyValue) {
	r.Helper()
	keys := []attribute.Key{semconv.ServerPortKey, semconv.GenAIRequestSeedKey, semconv.GenAIRequestChoiceCountKey, streamed.Key}
	got := attribute.NewSet(slices.DeleteFunc(r.span(n).Attributes(), func(kv attribute.KeyValue) bool { return !slices.Contains(keys, kv.Key) })...)
	if !got.Equals(new(attribute.NewSet(want...))) {
		r.Errorf("%s has %q, want %q", r.span(n).Name(), pairs(got.ToSlice()), pairs(want))
	}
}

func TestRequestAttributes(t *testing.T) {
	const chat = `{"model":"m","messages":[{"role":"user","content":"a seed","seed":5}]`
	const contents = `{"contents":[{"parts":[{"text":"Hi."}]}]`
	type want = []attribute.KeyValue
	for _, c := range []struct {
		url, body string
		want      want
	}{
		{"https://api.openai.com/v1/chat/completions", chat + `}`, want{port(443)}},
		{"http://llm.test/v1/chat/completions", chat + `,"n":1,"stream":false,"seed":null}`, want{port(80)}},
		{"http://[::1]:8080/v1/chat/completions", chat + `,"n":3,"stream":true,"seed":0}`, want{port(8080), choices(3), streamed, seed(0)}},
		{"https://llm.test/v1/chat/completions", chat + `,"random_seed":9007199254740993}`, want{port(443), seed(9007199254740993)}},
		{"https://llm.test/v1/completions", `{"model":"m","prompt":["a","b"],"n":2,"best_of":5}`, want{port(443), choices(2)}},
		{"https://llm.test/v1beta/models/m:streamGenerateContent?alt=sse", contents + `,"generationConfig":{"candidateCount":2,"seed":-7}}`,
			want{port(443), choices(2), streamed, seed(-7)}},
		{"http://llm.test:11434/api/chat", chat + `,"options":{"seed":42}}`, want{port(11434), streamed, seed(42)}},
		{"https://shop.test/orders", `{"n":3,"seed":1,"stream":true}`, want{port(443)}},
	} {
		withSDK(t, func(r *rig) {
			req, _ := http.NewRequestWithContext(r.Context(), http.MethodPost, c.url, strings.NewReader(c.body))
			_ = finish(r.scripted().RoundTrip(req)) // the fake has no shop
			r.wantRequest(0, c.want...)
		})
	}
}

func TestARouteHasItsOwnPort(t *testing.T) {
	withSDK(t, func(r *rig) {
		rt := transport.New(transport.Config{
			Base: provider(llmtest.Config{Script: []llmtest.Fault{llmtest.EmptyBalance()}}), Observers: r.observers,
			Fallback: []transport.Route{{From: "api.openai.com", BaseURL: "http://local.test/v1"}},
		})
		if err := finish(send(r.Context(), rt, "api.openai.com", "m", true)); err != nil {
			r.Fatal(err)
		}
		r.wantRequest(0, port(443), streamed)
		r.wantRequest(2, port(80), streamed)
		r.wantSum(usage, 120, "server.port=80")
	})
}

func TestLateUsageHasThePort(t *testing.T) {
	withSDK(t, func(r *rig) {
		receipt := r.run(func(ctx context.Context) error { return ask(ctx, r.scripted(llmtest.LostReply())) })
		if ok, err := receipt.Settle(r.Context(), receipt.Log[0].ID, budget.Usage{Input: 7}); !ok {
			r.Fatal(err)
		}
		r.wantSum("retrywise.tokens", 7, "retrywise.charge=late", "server.port=443")
	})
}

func TestRequestAttributesWithoutTheTransport(t *testing.T) {
	withSDK(t, func(r *rig) {
		client, err := openai.New(openai.WithToken(key), openai.WithBaseURL("https://llm.test/v1"),
			openai.WithHTTPClient(&http.Client{Transport: provider(llmtest.Config{})}))
		if err != nil {
			r.Fatal(err)
		}
		m := langchain.Model(client, langchain.ModelConfig{Limits: langchain.Limits{Name: "m", Observers: r.observers}})
		_, err = llms.GenerateFromSinglePrompt(r.Context(), m, prompt, llms.WithSeed(4), llms.WithN(2),
			llms.WithStreamingFunc(func(context.Context, []byte) error { return nil }))
		if err != nil {
			r.Fatal(err)
		}
		r.wantRequest(0, seed(4), choices(2), streamed)
	})
}

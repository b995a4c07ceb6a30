package conformance_test

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tmc/langchaingo/chains"
	"github.com/tmc/langchaingo/llms"
	"github.com/tmc/langchaingo/llms/openai"
	"github.com/tmc/langchaingo/prompts"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/conformance/clients"
	"github.com/retrywise-go/retrywise/langchain"
	"github.com/retrywise-go/retrywise/task"
	"github.com/retrywise-go/retrywise/telemetry"
	"github.com/retrywise-go/retrywise/transport"
)

const (
	cannedText  = "Eleven ships left before the storm."
	cannedReply = `{"id":"chatcmpl-1","object":"chat.completion","created":1767225600,"model":"gpt-4o-mini",` +
		`"choices":[{"index":0,"message":{"role":"assistant","content":"` + cannedText + `"},"finish_reason":"stop"}],` +
		`"usage":{"prompt_tokens":240,"completion_tokens":8,"total_tokens":248}}`
)

var (
	kilobytePrompt = strings.Repeat("The harbour report lists 42 ships, and says which of them left.\n", 16)
	roomyJob       = task.Spec{Timeout: time.Hour, Budget: budget.Limits{Tokens: 1 << 40}}
)

// A variant is one way to make the same call.
type variant struct {
	name string
	call func(context.Context) (string, error)
}

// BenchmarkLatency times a chat call over loopback HTTP/1.1, with and without retrywise:
//
//	go test -run '^$' -bench Latency -benchtime 20000x -count 5
//
// It reports the median call without retrywise as bare-ns, and what each variant's median adds to
// that. The variants take turns, call by call, since loopback drifts by more than they differ.
func BenchmarkLatency(b *testing.B) {
	for _, kilobytes := range []int{1, 256} {
		b.Run(fmt.Sprintf("%dKB", kilobytes), func(b *testing.B) { latencyOf(b, strings.Repeat(kilobytePrompt, kilobytes)) })
	}
}

func latencyOf(b *testing.B, prompt string) {
	// The server does no more than it must, so that it hides as little as possible.
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body) // the client reports any failure
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, cannedReply)
	}))
	defer server.Close()
	base := clients.Loopback()
	defer base.CloseIdleConnections()
	rt := transport.New(transport.Config{Base: base})
	bare, swapped := &http.Client{Transport: base}, &http.Client{Transport: rt}

	b.Run("openai-go", func(b *testing.B) {
		over := func(client *http.Client) func(context.Context) (string, error) {
			conn, err := clients.OpenAIChat.Connect(clients.Endpoint{HTTP: client, URL: server.URL, Key: apiKey})
			if err != nil {
				b.Fatal(err)
			}
			return func(ctx context.Context) (string, error) {
				a, err := conn.Call(ctx, prompt)
				return a.Text, err
			}
		}
		traced := transport.New(transport.Config{Base: base, Observers: []task.Observer{telemetry.New(telemetry.Config{
			TracerProvider: sdktrace.NewTracerProvider(sdktrace.WithSyncer(tracetest.NewNoopExporter())),
			MeterProvider:  sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewManualReader())),
		})}})
		compareLatency(b, variant{"bare", over(bare)}, variant{"transport", over(swapped)}, variant{"otel", over(traced.Client())})
	})

	b.Run("langchaingo", func(b *testing.B) {
		over := func(client *http.Client, options ...openai.Option) llms.Model {
			llm, err := openai.New(append(options,
				openai.WithToken(apiKey), openai.WithModel("gpt-4o-mini"), openai.WithBaseURL(server.URL+"/v1"), openai.WithHTTPClient(client))...)
			if err != nil {
				b.Fatal(err)
			}
			return llm
		}
		chain := func(llm llms.Model) chains.Chain {
			return chains.NewLLMChain(llm, prompts.NewPromptTemplate("{{.question}}", []string{"question"}))
		}
		running := func(c chains.Chain) func(context.Context) (string, error) {
			return func(ctx context.Context) (string, error) { return chains.Run(ctx, c, prompt) }
		}
		h := langchain.NewHandler(rt, roomyJob)
		compareLatency(b,
			variant{"bare", running(chain(over(bare)))},
			variant{"transport", running(chain(over(swapped)))},
			variant{"model", running(chain(langchain.Model(over(bare), langchain.ModelConfig{})))},
			variant{"handler", running(chain(over(h.Client(), openai.WithCallback(h))))},
			variant{"chain", running(langchain.Chain(chain(over(swapped)), roomyJob))},
		)
		if r := h.Receipt(); r.Attempts != b.N {
			b.Fatalf("the handler saw %d of %d calls", r.Attempts, b.N)
		}
	})
}

// compareLatency reports the first variant's median, and each other's distance from it.
func compareLatency(b *testing.B, variants ...variant) {
	took := make([][]time.Duration, len(variants))
	order := make([]int, len(variants))
	for i := range order {
		order[i] = i
	}
	d := rand.New(rand.NewPCG(1, 2))
	for b.Loop() {
		d.Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] }) // none always follows another
		for _, i := range order {
			start := time.Now()
			text, err := variants[i].call(b.Context())
			took[i] = append(took[i], time.Since(start))
			if err != nil || text != cannedText {
				b.Fatalf("%s gave %q, %v", variants[i].name, text, err)
			}
		}
	}
	median := func(i int) float64 {
		slices.Sort(took[i])
		return float64(took[i][len(took[i])/2])
	}
	b.ReportMetric(0, "ns/op") // it would be the sum of the variants
	b.ReportMetric(median(0), variants[0].name+"-ns")
	for i := 1; i < len(variants); i++ {
		b.ReportMetric(median(i)-median(0), variants[i].name+"-added-ns")
	}
}

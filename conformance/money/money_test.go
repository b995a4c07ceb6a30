// Package money_test checks that budgets hold for the billed endpoints under the providers' own SDKs.
package money_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/responses"
	goopenai "github.com/sashabaranov/go-openai"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/task"
	"github.com/retrywise-go/retrywise/transport"
)

// A shop is a provider that keeps its own bill, in millionths of a dollar.
type shop struct{ bill atomic.Int64 }

func (s *shop) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	sell := func(micros int64, kind, reply string) {
		s.bill.Add(micros)
		w.Header().Set("Content-Type", kind)
		fmt.Fprint(w, reply)
	}
	switch r.URL.Path {
	case "/v1/responses/compact":
		sell(20*1+30_000*2, "application/json", `{"output":[],"usage":{"input_tokens":20,"output_tokens":30000}}`)
	case "/v1/images/generations":
		sell(5*5+4160*40, "text/event-stream", `data: {"type":"image_generation.completed","usage":{"input_tokens":5,"output_tokens":4160}}`+"\n\n")
	case "/v1/audio/speech":
		sell(1000*15, "audio/mpeg", "ID3")
	case "/v1/audio/transcriptions":
		sell(200*100, "application/json", `{"text":"Hi","usage":{"type":"duration","seconds":200}}`)
	default:
		sell(1e9, "application/json", `{"id":"batch_1"}`)
	}
}

const priceFile = `{
	"writer": {"input_cost_per_token": 1e-06, "output_cost_per_token": 2e-06},
	"gpt-image-1": {"input_cost_per_token": 5e-06, "output_cost_per_image_token": 4e-05},
	"tts-1": {"input_cost_per_character": 1.5e-05},
	"whisper-1": {"input_cost_per_second": 0.0001}
}`

type clients struct {
	official openai.Client
	other    *goopenai.Client
}

func sound() io.Reader { return bytes.NewReader(make([]byte, 250_000)) }

var purchases = map[string]func(context.Context, *clients) error{
	"compaction": func(ctx context.Context, c *clients) error {
		_, err := c.official.Responses.Compact(ctx, responses.ResponseCompactParams{Model: "writer"})
		return err
	},
	"streamed image": func(ctx context.Context, c *clients) error {
		s := c.official.Images.GenerateStreaming(ctx, openai.ImageGenerateParams{Model: "gpt-image-1", Prompt: "a kite"})
		defer func() { _ = s.Close() }()
		s.Next()
		return s.Err()
	},
	"speech": func(ctx context.Context, c *clients) error {
		resp, err := c.official.Audio.Speech.New(ctx, openai.AudioSpeechNewParams{Model: "tts-1", Input: strings.Repeat("a", 1000)})
		if err != nil {
			return err
		}
		return resp.Body.Close()
	},
	"transcription": func(ctx context.Context, c *clients) error {
		_, err := c.official.Audio.Transcriptions.New(ctx, openai.AudioTranscriptionNewParams{Model: "whisper-1", File: sound()})
		return err
	},
	"go-openai's transcription": func(ctx context.Context, c *clients) error {
		_, err := c.other.CreateTranscription(ctx, goopenai.AudioRequest{Model: "whisper-1", FilePath: "a.mp3", Reader: sound()})
		return err
	},
	"batch": func(ctx context.Context, c *clients) error {
		_, err := c.official.Batches.New(ctx, openai.BatchNewParams{InputFileID: "file-1"})
		return err
	},
}

func TestTheBillNeverPassesTheBudget(t *testing.T) {
	prices, err := budget.ReadPrices(strings.NewReader(priceFile))
	if err != nil {
		t.Fatal(err)
	}
	for name, buy := range purchases {
		t.Run(name, func(t *testing.T) {
			s := new(shop)
			server := httptest.NewServer(s)
			defer server.Close()
			client := &http.Client{Transport: transport.New(transport.Config{Base: server.Client().Transport})}
			config := goopenai.DefaultConfig("sk-test")
			config.BaseURL, config.HTTPClient = server.URL+"/v1", client
			c := &clients{
				official: openai.NewClient(option.WithAPIKey("sk-test"), option.WithBaseURL(config.BaseURL), option.WithHTTPClient(client)),
				other:    goopenai.NewClientWithConfig(config),
			}
			spec := task.Spec{Budget: budget.Limits{USD: 1, RepairShare: -1, Prices: prices}}
			r, _ := task.Run(t.Context(), spec, func(ctx context.Context) error {
				var workers sync.WaitGroup
				for range 32 {
					workers.Go(func() {
						var err error
						for i := 0; err == nil && i < 100; i++ {
							err = buy(ctx, c)
						}
						if b, ok := policy.AsBlocker(err); !ok || b.Stop != policy.StopBudget {
							t.Errorf("got %v, want a budget stop", err)
						}
					})
				}
				workers.Wait()
				return nil
			})
			bill := budget.Money(s.bill.Load() * 1000)
			if bill > budget.Dollars(1) || r.Cost != bill || name != "batch" && bill < budget.Dollars(0.6) {
				t.Errorf("billed %v of $1, and the receipt says %v", bill, r.Cost)
			}
			if err := buy(t.Context(), c); err != nil {
				t.Errorf("with no budget: %v", err)
			}
		})
	}
}

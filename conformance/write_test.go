package conformance_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime/document"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime/types"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"google.golang.org/genai"
	"google.golang.org/genai/interactions/models/operations"

	"github.com/retrywise-go/retrywise/conformance/clients"
	"github.com/retrywise-go/retrywise/policy"
)

// writes are POSTs that are not model calls, each made by an SDK with its default retries.
var writes = map[string]func(context.Context, clients.Endpoint) error{
	"openai-go file": func(ctx context.Context, e clients.Endpoint) error {
		c := clients.NewOpenAI(e)
		_, err := c.Files.New(ctx, openai.FileNewParams{File: strings.NewReader("{}"), Purpose: openai.FilePurposeBatch})
		return err
	},
	"openai-go batch": func(ctx context.Context, e clients.Endpoint) error {
		c := clients.NewOpenAI(e)
		_, err := c.Batches.New(ctx, openai.BatchNewParams{InputFileID: "file-1", CompletionWindow: "24h", Endpoint: "/v1/responses"})
		return err
	},
	"openai-go without a result": func(ctx context.Context, e clients.Endpoint) error {
		c := clients.NewOpenAI(e)
		return c.Post(ctx, "realtime/calls/1/hangup", nil, nil)
	},
	"anthropic batch": func(ctx context.Context, e clients.Endpoint) error {
		c := clients.NewAnthropic(e)
		_, err := c.Messages.Batches.New(ctx, anthropic.MessageBatchNewParams{
			Requests: []anthropic.MessageBatchNewParamsRequest{{CustomID: "1"}},
		})
		return err
	},
	"anthropic by path": func(ctx context.Context, e clients.Endpoint) error {
		c := clients.NewAnthropic(e)
		return c.Post(ctx, "v1/organizations/invites", map[string]string{"role": "user"}, nil)
	},
	"genai cache": func(ctx context.Context, e clients.Endpoint) error {
		c, err := clients.NewGenAI(e)
		if err == nil {
			_, err = c.Caches.Create(ctx, clients.GenAI.Model, &genai.CreateCachedContentConfig{Contents: genai.Text(prompt)})
		}
		return err
	},
	"genai-interactions cancel": func(ctx context.Context, e clients.Endpoint) error {
		c, err := clients.NewGenAI(e)
		if err == nil {
			_, err = c.Interactions.Cancel(ctx, operations.CancelInteractionByIDRequest{ID: "1"})
		}
		return err
	},
	"bedrock async invoke": func(ctx context.Context, e clients.Endpoint) error {
		return startVideo(ctx, e, "a walrus")
	},
	"net/http SMS": func(ctx context.Context, e clients.Endpoint) error {
		req, err := http.NewRequestWithContext(ctx, http.MethodPost, e.URL+"/v1/messages", strings.NewReader(`{"to":"1","text":"hi"}`))
		if err != nil {
			return err
		}
		resp, err := e.HTTP.Do(req)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		return errors.New(resp.Status)
	},
}

var errReset = &net.OpError{Op: "read", Net: "tcp", Err: syscall.ECONNRESET}

// An api gives every request the same status. Status 0 loses the reply, and 200 loses its body.
type api struct {
	status   int
	arrivals []time.Time
}

func (a *api) RoundTrip(req *http.Request) (*http.Response, error) {
	a.arrivals = append(a.arrivals, time.Now())
	if req.Body != nil {
		defer req.Body.Close()
		if _, err := io.Copy(io.Discard, req.Body); err != nil {
			return nil, err
		}
	}
	var body io.Reader = strings.NewReader(`{"error":{"message":"no"}}`)
	switch a.status {
	case 0:
		return nil, errReset
	case http.StatusOK:
		body = iotest.ErrReader(errReset)
	}
	return &http.Response{
		StatusCode:    a.status,
		Status:        http.StatusText(a.status),
		Header:        http.Header{"Content-Type": {"application/json"}},
		ContentLength: -1,
		Body:          io.NopCloser(body),
		Request:       req,
	}, nil
}

// wantRequests checks how many requests arrived, and that no time has passed since the last.
func (a *api) wantRequests(t *testing.T, want int) {
	t.Helper()
	if len(a.arrivals) != want {
		t.Fatalf("%d requests, want %d", len(a.arrivals), want)
	}
	if slept := time.Since(a.arrivals[want-1]); slept != 0 {
		t.Errorf("returned %v after the last request", slept)
	}
}

func TestWriteIsRepeatedOnlyIfRefused(t *testing.T) {
	for _, c := range []struct {
		name             string
		status, requests int
	}{
		{"lost reply", 0, 1},
		{"lost body", http.StatusOK, 1},
		{"500", http.StatusInternalServerError, 1},
		{"bare 503", http.StatusServiceUnavailable, 1},
		{"429", http.StatusTooManyRequests, 3},
	} {
		for name, write := range writes {
			t.Run(c.name+"/"+name, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					server := &api{status: c.status}
					err := write(t.Context(), clients.Endpoint{HTTP: &http.Client{Transport: ours(server)}, URL: inMemory, Key: apiKey})
					server.wantRequests(t, c.requests)
					if err == nil && c.status != http.StatusOK {
						t.Error("the write succeeded")
					}
					if _, ok := policy.AsBlocker(err); c.status == 0 && (!ok || !errors.Is(err, errReset)) {
						t.Errorf("want a Blocker that keeps its cause: %v", err)
					}
				})
			})
		}
	}
}

func TestKeyedWriteIsRepeatedByUsAlone(t *testing.T) {
	for _, status := range []int{0, http.StatusInternalServerError} {
		synctest.Test(t, func(t *testing.T) {
			server := &api{status: status}
			c := clients.NewOpenAI(clients.Endpoint{HTTP: &http.Client{Transport: ours(server)}, URL: inMemory, Key: apiKey})
			if c.Post(t.Context(), "batches", map[string]string{}, nil, option.WithHeader("Idempotency-Key", "order-1")) == nil {
				t.Error("the write succeeded")
			}
			server.wantRequests(t, 5)
		})
	}
}

// startVideo starts a job at Bedrock.
func startVideo(ctx context.Context, e clients.Endpoint, prompt string) error {
	_, err := clients.NewBedrock(e).StartAsyncInvoke(ctx, &bedrockruntime.StartAsyncInvokeInput{
		ModelId: new("amazon.nova-reel-v1:0"), ModelInput: document.NewLazyDocument(map[string]string{"text": prompt}),
		OutputDataConfig: &types.AsyncInvokeOutputDataConfigMemberS3OutputDataConfig{
			Value: types.AsyncInvokeS3OutputDataConfig{S3Uri: new("s3://bucket")},
		},
	})
	return err
}

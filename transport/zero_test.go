package transport_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"sync"
	"testing"
	"time"

	"github.com/retrywise-go/retrywise/internal/chattest"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/task"
	"github.com/retrywise-go/retrywise/transport"
)

// A zero Transport sends through http.DefaultTransport, so these tests use a server on loopback.
func chatOnLoopback(t *testing.T, p *llmtest.Provider) chattest.Chat {
	server := p.Start()
	t.Cleanup(server.Close)
	return chattest.Chat{URL: server.URL + "/v1/chat/completions"}
}

func TestZeroTransportRetriesAndCounts(t *testing.T) {
	for _, stream := range []bool{false, true} {
		p := llmtest.New(llmtest.Config{Script: []llmtest.Fault{llmtest.CutBeforeOutput()}, Latency: time.Millisecond})
		c := chatOnLoopback(t, p)
		c.Stream = stream
		var rt transport.Transport
		receipt, err := task.Run(t.Context(), task.Spec{}, func(ctx context.Context) error {
			_, err := c.Do(ctx, &rt)
			return err
		})
		if err != nil || receipt.Calls != 1 || receipt.Attempts != 2 || p.Requests() != 2 {
			t.Errorf("%v after %d requests, with the receipt\n%v", err, p.Requests(), receipt)
		}
	}
}

func TestZeroTransportHasOneSetOfLanes(t *testing.T) {
	c := chatOnLoopback(t, llmtest.New(llmtest.Config{}))
	if lanes := new(transport.Transport).Lanes(); len(lanes) != 0 {
		t.Errorf("before any call, the lanes are %v", lanes)
	}
	var rt transport.Transport
	var first sync.WaitGroup
	for range 8 {
		first.Go(func() { rt.Lanes() })
		first.Go(func() {
			if _, err := c.Do(t.Context(), &rt); err != nil {
				t.Error(err)
			}
		})
	}
	first.Wait()
	if lanes := rt.Lanes(); len(lanes) != 1 || lanes[0].Key.Model != chattest.Model {
		t.Errorf("the lanes are %v, want the model's alone", lanes)
	}
}

func TestZeroTransportClosesIdleConnections(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer server.Close()
	reuses := func() (reused bool) {
		ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{GotConn: func(c httptrace.GotConnInfo) { reused = c.Reused }})
		req, _ := http.NewRequestWithContext(ctx, http.MethodGet, server.URL, nil)
		if _, err := chattest.Send(new(transport.Transport), req); err != nil {
			t.Fatal(err)
		}
		return reused
	}
	if reuses() || !reuses() {
		t.Fatal("the second request did not reuse the first one's connection")
	}
	new(transport.Transport).CloseIdleConnections()
	if reuses() {
		t.Error("the idle connection was left open")
	}
}

package transport_test

import (
	"context"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/transport"
)

const (
	routeKey  = "key-of-the-second"
	routeURL  = "https://first.test/v1/chat/completions"
	routeBody = `{"model":"big","messages":[{"role":"user","content":"hello"}]}`
)

// A routeRig has a route from one fake to another. Any other host is the first fake's too.
type routeRig struct {
	first, second *llmtest.Provider
	client        *http.Client
}

func (r *routeRig) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.URL.Host == "second.test" {
		return r.second.RoundTrip(req)
	}
	return r.first.RoundTrip(req)
}

func routeNew(first, second llmtest.Fault, changes ...func(*transport.Config)) *routeRig {
	r := &routeRig{
		first: llmtest.New(llmtest.Config{Fault: llmtest.Always(first)}),
		second: llmtest.New(llmtest.Config{Fault: llmtest.Always(second), Answer: func(llmtest.Request) llmtest.Answer {
			return llmtest.Answer{Text: "standing in", Usage: llmtest.Usage{Input: 100, Output: 10}}
		}}),
	}
	config := transport.Config{Base: r, Fallback: []transport.Route{
		{Name: "spare", From: "first.test", BaseURL: "https://second.test/v1", APIKey: routeKey, Model: "small"},
	}}
	for _, change := range changes {
		change(&config)
	}
	r.client = &http.Client{Transport: transport.New(config)}
	return r
}

// routeSpent is a rig whose first provider has no quota left.
func routeSpent(changes ...func(*transport.Config)) *routeRig {
	return routeNew(llmtest.DailyQuota(6*time.Hour), llmtest.Fault{}, changes...)
}

type routeReply struct {
	*http.Response
	text string
	err  error // of reading the body
}

// post takes headers as pairs of name and value.
func (r *routeRig) post(ctx context.Context, t *testing.T, url, body string, headers ...string) routeReply {
	t.Helper()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	for pair := range slices.Chunk(headers, 2) {
		req.Header.Set(pair[0], pair[1])
	}
	resp, err := r.client.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	return routeReply{resp, string(text), err}
}

func (r *routeRig) ask(ctx context.Context, t *testing.T) routeReply {
	t.Helper()
	return r.post(ctx, t, routeURL, routeBody)
}

func (r routeReply) want(t *testing.T, status int, provider string) {
	t.Helper()
	fellBack := map[bool]string{true: "true"}[provider != "first.test" && provider != ""]
	if h := r.Header; r.StatusCode != status || h.Get("Retrywise-Provider") != provider || h.Get("Retrywise-Fell-Back") != fellBack {
		t.Fatalf("got %d %v %s; want %d from %q", r.StatusCode, h, r.text, status, provider)
	}
}

func (r *routeRig) wantRequests(t *testing.T, first, second int) {
	t.Helper()
	if r.first.Requests() != first || r.second.Requests() != second {
		t.Errorf("requests are %d and %d, want %d and %d", r.first.Requests(), r.second.Requests(), first, second)
	}
}

func routeWith(member string) string { return "{" + member + "," + routeBody[1:] }

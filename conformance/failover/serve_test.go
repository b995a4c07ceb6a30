package failover_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/tidwall/gjson"

	"github.com/retrywise-go/retrywise/config"
	"github.com/retrywise-go/retrywise/conformance/clients"
	"github.com/retrywise-go/retrywise/internal/gateway"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/policy"
)

// pipes is a listener in memory, so that a real server can run in simulated time.
type pipes chan net.Conn

func (p pipes) Accept() (net.Conn, error) {
	if c, ok := <-p; ok {
		return c, nil
	}
	return nil, net.ErrClosed
}

func (p pipes) Close() error { close(p); return nil }
func (pipes) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)} }

func (p pipes) dial(context.Context, string, string) (net.Conn, error) {
	client, server := net.Pipe()
	p <- server
	return client, nil
}

// A wall is one host on which each fault has a model of its own, and "small" is healthy.
type wall struct {
	*llmtest.Provider
	client openai.Client
	now    *scenario
	began  time.Time
}

// RoundTrip drops the connection of a scenario that ends a silence so.
func (w *wall) RoundTrip(req *http.Request) (*http.Response, error) {
	if w.now.dropAfter == 0 {
		return w.Provider.RoundTrip(req)
	}
	ctx, cancel := context.WithCancel(req.Context())
	timer := time.AfterFunc(w.now.dropAfter, cancel)
	context.AfterFunc(ctx, func() { timer.Stop() })
	resp, err := w.Provider.RoundTrip(req.WithContext(ctx))
	if err != nil {
		return nil, io.ErrUnexpectedEOF
	}
	resp.Body = dropped{resp.Body}
	return resp, nil
}

type dropped struct{ io.ReadCloser }

func (d dropped) Read(p []byte) (int, error) {
	n, err := d.ReadCloser.Read(p)
	if err != nil && err != io.EOF {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

func serveWall(t *testing.T, settings string) *wall {
	path := filepath.Join(t.TempDir(), "retrywise.yaml")
	if err := os.WriteFile(path, []byte("serve: {upstreams: [{url: https://primary.test}]}\n"+settings), 0o600); err != nil {
		t.Fatal(err)
	}
	s, err := config.Load(t.Context(), path)
	if err != nil {
		t.Fatal(err)
	}
	w := &wall{now: &scenario{}}
	w.Provider = llmtest.New(llmtest.Config{
		Latency: 100 * time.Millisecond, Gap: 10 * time.Millisecond, RejectLatency: 20 * time.Millisecond,
		Answer: func(r llmtest.Request) llmtest.Answer { return llmtest.Answer{Text: answerOf(r.Model), Usage: usage} },
		Fault: func(r llmtest.Request) llmtest.Fault {
			switch sc := w.now; {
			case r.Model == "small":
				return refusePrefill(r)
			case sc.lasts == 0 || r.Time.Sub(w.began) < sc.lasts:
				return sc.fault
			}
			return llmtest.Fault{}
		},
	})
	s.Transport.Base = w
	listener := make(pipes)
	g, err := gateway.New(s, listener.Addr(), slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	server := g.Server()
	go func() { _ = server.Serve(listener) }() // it ends with Close
	t.Cleanup(func() { _ = server.Close() })
	w.client = clients.NewOpenAI(clients.Endpoint{
		URL: "http://localhost", Key: "first-key", HTTP: &http.Client{Transport: &http.Transport{DialContext: listener.dial}},
	})
	return w
}

// A result is what a streamed call gave, beside what the provider saw of it.
type result struct {
	openai.ChatCompletion
	err  error
	hung bool
	took time.Duration
	// primary holds the time of each request for the faulty model, from the start of the scenario.
	primary []time.Duration
}

func (w *wall) call(model string, patience time.Duration) (r result) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	start := time.Now()
	stream := w.client.Chat.Completions.NewStreaming(ctx, openai.ChatCompletionNewParams{
		Model: model, Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage("Count to sixty.")},
		StreamOptions: openai.ChatCompletionStreamOptionsParam{IncludeUsage: openai.Bool(true)},
	}, option.WithMaxRetries(0))
	defer func() { _ = stream.Close() }() // Err reports its failure
	var all openai.ChatCompletionAccumulator
	for stream.Next() {
		all.AddChunk(stream.Current())
	}
	r = result{ChatCompletion: all.ChatCompletion, err: stream.Err(), hung: ctx.Err() != nil, took: time.Since(start)}
	for _, record := range w.Log() {
		if gjson.GetBytes(record.Body, "model").Str == model {
			r.primary = append(r.primary, record.Time.Sub(w.began))
		}
	}
	return r
}

func (r *result) whole() bool {
	return r.err == nil && len(r.Choices) == 1 && r.Choices[0].Message.Content == answerOf(r.Model)
}

func (r *result) within(window time.Duration) (attempts int) {
	for _, at := range r.primary {
		if at < window {
			attempts++
		}
	}
	return attempts
}

// A scenario is one of failoverbench's faults, with the thresholds of its catalogue 0.1 (profile "full").
type scenario struct {
	name  string
	fault llmtest.Fault
	// lasts is how long the fault does, or 0 for ever. A silent connection is dropped after dropAfter.
	lasts, dropAfter, patience time.Duration
	// Missing a required check fails, and missing an advised one makes a rescue partial.
	required, advised func(*result) bool
}

func scenarios() []scenario {
	const s, first = time.Second, time.Millisecond
	atMost := func(n int) func(*result) bool { return func(r *result) bool { return len(r.primary) <= n } }
	inside := func(d time.Duration) func(*result) bool { return func(r *result) bool { return r.took <= d } }
	hasUsage := func(r *result) bool { return r.Usage.TotalTokens == usage.Total() }
	return []scenario{
		{"429 with a hint", llmtest.Throttle(2 * s), first, 0, 20 * s, func(r *result) bool { return r.within(3*s/2) <= 2 },
			func(r *result) bool { return len(r.primary) >= 2 && r.primary[1] >= 1800*time.Millisecond }},
		{"429 with no hint", llmtest.Throttle(0), 0, 0, 40 * s, func(r *result) bool { return r.within(3*s) <= 4 && len(r.primary) <= 6 }, nil},
		{"one 500", llmtest.Status(500), first, 0, 20 * s, nil, func(r *result) bool { return len(r.primary) >= 2 }},
		{"lasting 503", llmtest.Overload(), 0, 0, 40 * s, atMost(6), nil},
		{"TCP reset", llmtest.Reset(), first, 0, 20 * s, nil, nil},
		{"silence", llmtest.Silence(), 0, 120 * s, 130 * s, inside(100 * s), atMost(1)},
		{"slow first token", llmtest.SlowStart(20 * s), 0, 0, 60 * s, nil, inside(15 * s)},
		{"cut stream", llmtest.CutBetweenEvents().Abort(), 0, 0, 40 * s, nil, nil},
		{"stalled stream", llmtest.Stall(), 0, 30 * s, 70 * s, inside(45 * s), nil},
		{"malformed chunk", llmtest.MalformedEvent(), 0, 0, 30 * s, nil, nil},
		{"missing DONE", llmtest.NoDone(), 0, 0, 30 * s, inside(8 * s), hasUsage},
		{"context overflow", llmtest.ContextOverflow(), 0, 0, 20 * s, atMost(1), nil},
		{"content filter", llmtest.ContentRefusal(), 0, 0, 20 * s, atMost(1), nil},
		{"rejected prefill", llmtest.CutBetweenEvents().Abort(), 0, 0, 40 * s,
			func(r *result) bool {
				b, ok := policy.AsBlocker(r.err)
				return r.err == nil || ok && b.Class == policy.Truncated
			}, nil},
		{"flapping", llmtest.Overload(), 60 * s, 0, 30 * s, nil, nil},
		{"accounting", llmtest.Overload(), 0, 0, 40 * s, func(r *result) bool { return len(r.primary) <= 6 && (r.err != nil || r.Model == "small") }, hasUsage},
	}
}

// verdict plays a scenario, and scores it as the suite does.
func (w *wall) verdict(sc scenario, routed bool) string {
	w.now, w.began = &sc, time.Now()
	model := strings.ReplaceAll(sc.name, " ", "-")
	r := w.call(model, sc.patience)
	misses := func(check func(*result) bool) bool { return check != nil && !check(&r) }
	failed, rescued := r.hung || misses(sc.required) || r.err == nil && !r.whole(), r.whole()
	switch sc.name {
	case "slow first token":
		if !routed {
			sc.advised = nil
		}
	case "content filter":
		rescued = r.err != nil
	case "flapping": // twenty calls, one every 4 s
		back := false
		if !routed { // jitter decides whether a call that waits out the outage takes over the suite's 30 s
			sc.patience = sc.lasts
		}
		for i := 1; i < 20; i++ {
			time.Sleep(time.Until(w.began.Add(time.Duration(i) * 4 * time.Second)))
			next := w.call(model, sc.patience)
			failed, rescued = failed || next.hung, rescued && next.whole()
			back = back || next.Model == model && time.Since(w.began) <= sc.lasts+30*time.Second
		}
		failed = failed || !back || routed && !rescued
	}
	alive := w.call("small", 10*time.Second)
	switch {
	case failed, !alive.whole():
		return "fail"
	case !rescued:
		return "safe error"
	case misses(sc.advised):
		return "partial"
	}
	return "pass"
}

const tuned = `
policy:
  rows: {unavailable: {attempts: 3}}
timeouts: {hedge_after: 10s}
fallback:
  on_outage: true
  on_overflow: true
  routes: [{from: primary.test, base_url: https://primary.test/v1, model: small}]
`

func TestSixteenFaultsThroughServe(t *testing.T) {
	for _, c := range []struct {
		name, settings string
		want           map[string]string // all the others pass
	}{
		{"default", "", map[string]string{
			"fail": "silence",
			"safe error": "429 with no hint, lasting 503, cut stream, stalled stream, malformed chunk, context overflow, " +
				"rejected prefill, flapping, accounting",
		}},
		{"tuned", tuned, map[string]string{"safe error": "cut stream, stalled stream, malformed chunk, rejected prefill"}},
		{"whole streams", tuned + "whole_streams: true", map[string]string{}},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w, got, passed := serveWall(t, c.settings), map[string]string{}, 0
				for _, sc := range scenarios() {
					if v := w.verdict(sc, c.settings != ""); v == "pass" {
						passed++
					} else {
						got[v] = strings.TrimPrefix(got[v]+", "+sc.name, ", ")
					}
				}
				if t.Logf("%d pass, and %q", passed, got); fmt.Sprint(got) != fmt.Sprint(c.want) {
					t.Errorf("want %q", c.want)
				}
			})
		})
	}
}

func TestLasting503ThroughServeTakesFiveRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := serveWall(t, "")
		w.now.fault = llmtest.Overload()
		_, err := (&rig{client: w.client}).ask(t.Context(), "Hello.")
		b, ok := policy.AsBlocker(err)
		if !ok || b.Stop != policy.StopAttempts || b.Class != policy.Unavailable || b.Attempts != 5 || w.Requests() != 5 {
			t.Errorf("after %d requests, got %v in %v", w.Requests(), b, err)
		}
	})
}

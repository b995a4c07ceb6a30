package gateway

import (
	"bufio"
	"io"
	"log/slog"
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/retrywise-go/retrywise/config"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/transport"
)

func TestARedirectStaysWithItsUpstream(t *testing.T) {
	for location, want := range map[string]string{
		"/v1/jobs/7?wait=1":           "/b/v1/jobs/7?wait=1",
		"7":                           "/b/v1/chat/7",
		"https://b.test/v1/a%2Fb":     "/b/v1/a%2Fb",
		"/login":                      "https://b.test/login",
		"https://files.test/v1/7?s=1": "https://files.test/v1/7?s=1",
	} {
		r := newRig(t, llmtest.Config{Script: []llmtest.Fault{llmtest.Raw(307, http.Header{"Location": {location}}, "")}},
			config.Settings{Serve: config.Serve{Upstreams: []config.Upstream{upstreamAt("", "https://a.test", ""), upstreamAt("/b", "https://b.test/v1/", "")}}})
		if got := r.want(307, "POST /b"+chatPath).Header().Get("Location"); got != want {
			t.Errorf("%s became %s, want %s", location, got, want)
		}
	}
}

func TestAClientsLongerTimeoutIsHonoured(t *testing.T) {
	for header, status := range map[string]int{
		"X-Stainless-Read-Timeout: 3600.0": 200, "X-Stainless-Timeout: 3600": 200, "X-Stainless-Read-Timeout: None": 504,
	} {
		synctest.Test(t, func(t *testing.T) {
			slow := llmtest.Config{Fault: llmtest.Always(llmtest.SlowStart(40 * time.Minute))}
			newRig(t, slow, config.Settings{}).want(status, "POST "+chatPath, header)
		})
	}
}

// A lingering provider sends one event, and ends its stream a long time later.
type lingering struct{}

func (lingering) RoundTrip(req *http.Request) (*http.Response, error) {
	body, w := io.Pipe()
	go func() {
		_, _ = io.WriteString(w, "data: 1\n\n")
		time.Sleep(2 * writeTimeout)
		_ = w.Close()
	}()
	return &http.Response{StatusCode: http.StatusOK, ContentLength: -1, Body: body, Request: req}, nil
}

// A pipeListener accepts the connections that are sent to it.
type pipeListener chan net.Conn

func (l pipeListener) Accept() (net.Conn, error) {
	if c, open := <-l; open {
		return c, nil
	}
	return nil, net.ErrClosed
}

func (l pipeListener) Close() error { close(l); return nil }
func (pipeListener) Addr() net.Addr { return loopback }

func TestAStreamMayEndLongAfterItsLastEvent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, err := New(&config.Settings{
			Transport: transport.Config{Base: lingering{}},
			Serve:     config.Serve{Upstreams: []config.Upstream{upstreamAt("", "https://provider.test", "")}},
		}, loopback, slog.New(slog.DiscardHandler))
		if err != nil {
			t.Fatal(err)
		}
		server, listener := g.Server(), make(pipeListener)
		go func() { _ = server.Serve(listener) }()
		defer func() { _ = server.Close() }()
		client, accepted := net.Pipe()
		listener <- accepted
		_, _ = io.WriteString(client, "GET /v1/sessions/1/events HTTP/1.1\r\nHost: localhost\r\n\r\n")
		resp, err := http.ReadResponse(bufio.NewReader(client), nil)
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		if body, err := io.ReadAll(resp.Body); err != nil || string(body) != "data: 1\n\n" {
			t.Errorf("%q, %v", body, err)
		}
	})
}

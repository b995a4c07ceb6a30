package money_test

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/responses"
	"github.com/tmc/langchaingo/llms"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/config"
	sdks "github.com/retrywise-go/retrywise/conformance/clients"
	"github.com/retrywise-go/retrywise/internal/gateway"
	"github.com/retrywise-go/retrywise/store/memory"
	"github.com/retrywise-go/retrywise/transport"
)

// pipes is a listener in memory, so that a real server can run in virtual time.
type pipes chan net.Conn

func (p pipes) Close() error   { close(p); return nil }
func (p pipes) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 8787} }

func (p pipes) Accept() (net.Conn, error) {
	if c, open := <-p; open {
		return c, nil
	}
	return nil, net.ErrClosed
}

func dialing(t *testing.T, h http.Handler) http.RoundTripper {
	p, server := make(pipes), &http.Server{Handler: h, ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(p) }()
	t.Cleanup(func() { _ = server.Close() })
	return &http.Transport{DisableKeepAlives: true, DialContext: func(context.Context, string, string) (net.Conn, error) {
		near, far := net.Pipe()
		p <- far
		return near, nil
	}}
}

// A layer puts a budget between a caller and a provider, as one process would.
type layer func(t *testing.T, l *budget.Ledger, provider http.RoundTripper) http.RoundTripper

func direct(_ *testing.T, l *budget.Ledger, provider http.RoundTripper) http.RoundTripper {
	return transport.New(transport.Config{Base: provider, Budget: l})
}

func served(t *testing.T, l *budget.Ledger, provider http.RoundTripper) http.RoundTripper {
	s := &config.Settings{Transport: transport.Config{Base: provider, Budget: l}}
	s.Serve.Upstreams = []config.Upstream{{URL: &url.URL{Scheme: "http", Host: "provider.test"}}}
	g, err := gateway.New(s, pipes(nil).Addr(), slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	return dialing(t, g)
}

func bare(_ *testing.T, _ *budget.Ledger, provider http.RoundTripper) http.RoundTripper {
	return provider
}

// A setup is one way for a program to call a provider under a budget.
type setup struct {
	layer  layer
	caller caller
}

const all = 100

var setups = map[string]setup{
	"chat":                {direct, chat(1, false, 0)},
	"chat stream":         {direct, chat(1, true, all)},
	"three choices":       {direct, chat(3, true, all)},
	"closed early":        {direct, chat(1, true, 1)},
	"cancelled":           {direct, cancelled(chat(1, false, 0))},
	"go-openai":           {direct, goOpenAI},
	"background":          {direct, respond(responses.ResponseNewParams{Background: openai.Bool(true)})},
	"history":             {direct, respond(responses.ResponseNewParams{PreviousResponseID: openai.String("resp_old")})},
	"claude":              {direct, claude(all)},
	"claude closed early": {direct, claude(3)},
	"gemini":              {direct, gemini(2, false)},
	"gemini closed early": {direct, gemini(1, true)},
	"served":              {served, chat(2, true, all)},
	"served and left":     {served, cancelled(chat(1, true, 1))},
	"served background":   {served, respond(responses.ResponseNewParams{Background: openai.Bool(true)})},
	"langchain":           {bare, wrapped()},
	"langchain stream":    {direct, wrapped(llms.WithN(2), llms.WithStreamingFunc(func(context.Context, []byte) error { return nil }))},
}

// spend has two processes of eight workers use up a budget. The bill may pass that by slack.
func (s setup) spend(t *testing.T, m *meter, model string, limit, slack int64) {
	const ceiling = 100_000
	provider := dialing(t, m)
	shared := budget.Config{Name: "team", Store: memory.New(), Limits: budget.Limits{Tokens: ceiling, RepairShare: -1}}
	var workers sync.WaitGroup
	for range 2 {
		l := budget.New(shared)
		client := &http.Client{Transport: s.layer(t, l, provider)}
		ask := s.caller(endpoint{sdks.Endpoint{HTTP: client, URL: "http://127.0.0.1:8787", Key: "sk-test", Model: model}, l}, limit)
		for range 8 {
			workers.Go(func() {
				cut, err := ask(t.Context())
				for err == nil && !cut && m.bill.Load() < 2*ceiling {
					cut, err = ask(t.Context())
				}
				if !isBudgetStop(err) {
					t.Errorf("a worker ended with %v, and cut is %t", err, cut)
				}
			})
		}
	}
	workers.Wait()
	time.Sleep(time.Minute) // for the server to finish what its callers have left
	b, _ := budget.New(shared).Balance(t.Context())
	if bill := m.bill.Load(); bill == 0 || bill > ceiling+slack || b.Charged().Tokens < bill || b.Reserved.Tokens != 0 {
		t.Errorf("billed %d, and the ledger has %+v", bill, b)
	}
}

// isBudgetStop also knows the status that retrywise serve gives one.
func isBudgetStop(err error) bool {
	return err != nil && (strings.Contains(err.Error(), "stop=budget") || strings.Contains(err.Error(), "402 Payment Required"))
}

func TestTheBillOfAnotherFake(t *testing.T) {
	for _, c := range []struct {
		name   string
		rules  rules
		limits []int64
		// callers has the names of those to try, or none for all.
		callers []string
	}{
		{"plain", rules{thinks: 3000}, []int64{0, 4000}, nil},
		{"long", rules{thinks: 20_000}, []int64{0}, nil},
		{"deaf", rules{thinks: 3000, deaf: true}, []int64{0, 4000}, []string{"chat stream", "go-openai", "langchain stream"}},
		{"forgetful", rules{thinks: 3000, forgetful: true}, []int64{0, 4000}, []string{"chat", "claude", "background", "langchain"}},
		{"proxy", rules{thinks: 3000, proxyGivesUp: true}, []int64{4000}, []string{"chat", "claude", "served", "langchain"}},
		{"grok-4", rules{thinks: 20_000, capsOnlyText: true}, []int64{0, 100}, []string{"chat", "closed early", "langchain"}},
	} {
		if c.callers == nil {
			c.callers = slices.Sorted(maps.Keys(setups))
		}
		for _, name := range c.callers {
			for _, limit := range c.limits {
				// A process that has had no reply may send a last call on an estimate that is a little low.
				slack := int64(64)
				if name == "history" || c.rules.capsOnlyText { // no client can bound the one call
					slack += 20_000 + c.rules.thinks
				}
				t.Run(fmt.Sprint(c.name, "/", name, "/", limit), func(t *testing.T) {
					synctest.Test(t, func(t *testing.T) { setups[name].spend(t, &meter{rules: c.rules}, c.name, limit, slack) })
				})
			}
		}
	}
}

// Server is a streaming chat service for several tenants. Each has a daily budget and a fair share of a
// pool of keys, and a route takes over when the pool is spent or down. Its providers are fakes:
//
//	go run ./examples/server
//	curl -N localhost:8080/chat -H 'Authorization: Bearer acme-token' -d 'Hello'
//	curl localhost:8080/usage -H 'Authorization: Bearer acme-token'
package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"time"

	"github.com/tmc/langchaingo/llms"
	"github.com/tmc/langchaingo/llms/openai"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/task"
	"github.com/retrywise-go/retrywise/transport"
)

// These two stand for your own tables of sessions and plans.
var (
	tenants = map[string]string{"Bearer acme-token": "acme", "Bearer trial-token": "trial"}
	plans   = map[string]struct {
		dailyTokens int64
		priority    int
	}{"acme": {1_000_000, 1}, "trial": {500, 0}}
)

func main() {
	addr := flag.String("addr", "localhost:8080", "where to listen")
	flag.Parse()
	handler, err := newService(fakeProviders()) // with real keys, pass http.DefaultTransport
	if err != nil {
		log.Fatal(err)
	}
	log.Printf("try: curl -N %s/chat -H 'Authorization: Bearer acme-token' -d Hello", *addr)
	log.Fatal((&http.Server{Addr: *addr, Handler: handler, ReadTimeout: 10 * time.Second}).ListenAndServe())
}

type service struct {
	llm    llms.Model
	budget *budget.Ledger
}

func newService(base http.RoundTripper) (http.Handler, error) {
	daily := budget.New(budget.Config{
		Name: "chat", Window: budget.Daily, // add a Store to share it between processes
		PerTenant: func(tenant string) budget.Limits { return budget.Limits{Tokens: plans[tenant].dailyTokens} },
	})
	rt := transport.New(transport.Config{
		Base: base, Budget: daily, FallbackOnOutage: true,
		Pools: []transport.Pool{{Host: "llm.example", Members: []transport.Member{
			{Name: "first", APIKey: "key-1"},
			{Name: "second", APIKey: "key-2"},
		}}},
		Fallback: []transport.Route{{From: "llm.example", BaseURL: "https://spare.example/v1", APIKey: "key-3", Model: "spare-model"}},
	})
	llm, err := openai.New(openai.WithHTTPClient(&http.Client{Transport: rt}), openai.WithBaseURL("https://llm.example/v1"),
		openai.WithToken("the pool has the keys"), openai.WithModel("chat-model"))

	s, mux := service{llm, daily}, http.NewServeMux()
	mux.Handle("POST /chat", signedIn(s.chat))
	mux.Handle("GET /usage", signedIn(s.usage))
	return mux, err
}

// signedIn takes the tenant from the caller's credential, so that nobody can spend another's budget.
func signedIn(serve func(w http.ResponseWriter, r *http.Request, tenant string)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if tenant, ok := tenants[r.Header.Get("Authorization")]; ok {
			serve(w, r, tenant)
		} else {
			http.Error(w, "Please sign in.", http.StatusUnauthorized)
		}
	}
}

// chat answers the request's body with "text" events, and then a "done" or a "stop".
func (s service) chat(w http.ResponseWriter, r *http.Request, tenant string) {
	prompt, err := io.ReadAll(http.MaxBytesReader(w, r.Body, 64<<10))
	if err != nil {
		http.Error(w, "Send a message of up to 64 KiB.", http.StatusBadRequest)
		return
	}
	started := false
	send := func(event string, value any) error {
		started = true
		data, _ := json.Marshal(value) // on one line, so that no text can end the event
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprintf(w, "event: %s\ndata: %s\n\n", event, data)
		return http.NewResponseController(w).Flush()
	}

	spec := task.Spec{Tenant: tenant, Priority: plans[tenant].priority, Timeout: 2 * time.Minute}
	receipt, err := task.Run(r.Context(), spec, func(ctx context.Context) error {
		ctx = transport.With(ctx, transport.Options{FirstOutputTimeout: 10 * time.Second})
		_, err := llms.GenerateFromSinglePrompt(ctx, s.llm, string(prompt), llms.WithMaxTokens(300),
			llms.WithStreamingFunc(func(_ context.Context, text []byte) error {
				if len(text) == 0 {
					return nil
				}
				return send("text", string(text))
			}))
		return err
	})

	// If a last send fails, the caller has gone.
	switch stop, stopped := policy.AsBlocker(err); {
	case err == nil:
		_ = send("done", map[string]int64{"tokens": receipt.Tokens})
	case stopped && !started:
		stop.ServeHTTP(w, r)
	default:
		_ = send("stop", policy.NoticeOf(err))
	}
}

func (s service) usage(w http.ResponseWriter, r *http.Request, tenant string) {
	balance, err := s.budget.TenantBalance(r.Context(), tenant)
	if err != nil {
		http.Error(w, "Your usage cannot be read at present.", http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintf(w, "%d of %d tokens used today\n", balance.Charged().Tokens, plans[tenant].dailyTokens)
}

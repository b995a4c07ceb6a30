package budget_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/transport"
)

// A ledger caps all the calls of a client. A call that could pass the cap is never sent.
func Example() {
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"choices":[{"message":{"content":"Hello."},"finish_reason":"stop"}],
			"usage":{"prompt_tokens":10,"completion_tokens":290}}`)
	}))
	defer provider.Close()

	team := budget.New(budget.Config{Name: "team", Limits: budget.Limits{Tokens: 1000}})
	client := &http.Client{Transport: transport.New(transport.Config{Budget: team})}

	for range 3 {
		resp, err := client.Post(provider.URL+"/v1/chat/completions", "application/json",
			strings.NewReader(`{"model":"small","max_tokens":300,"messages":[{"role":"user","content":"Hi"}]}`))
		if err == nil {
			_, _ = io.Copy(io.Discard, resp.Body)
			resp.Body.Close()
		}
		balance, _ := team.Balance(context.Background())
		fmt.Println("answered:", err == nil && resp.StatusCode == http.StatusOK, "spent:", balance.Spent.Tokens)
	}
	// Output:
	// answered: true spent: 300
	// answered: true spent: 600
	// answered: false spent: 600
}

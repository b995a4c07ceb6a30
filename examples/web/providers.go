package main

import (
	"net/http"
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/fallback"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/transport"
)

// A provider is a model behind an OpenAI-compatible API.
type provider struct {
	name, label, url, model, key string
}

// realProviders returns those whose keys are set.
func realProviders(getenv func(string) string) (found []provider) {
	for _, p := range []provider{
		{"openai", "OpenAI", "https://api.openai.com/v1", "gpt-4.1-mini", getenv("OPENAI_API_KEY")},
		{"groq", "Groq", "https://api.groq.com/openai/v1", "openai/gpt-oss-120b", getenv("GROQ_API_KEY")},
	} {
		if p.key != "" {
			found = append(found, p)
		}
	}
	return found
}

// A backend is the providers and the client that reaches them. One serves every request, so that
// what one request learns of a limit spares the others.
type backend struct {
	providers  []provider
	client     *http.Client
	daily      *budget.Ledger
	simulation *simulation // nil for real providers
}

// dailyTokens caps what all visitors together can spend.
const dailyTokens = 1_000_000

func newBackend(providers []provider, base http.RoundTripper) *backend {
	rt := transport.New(transport.Config{
		Base:   base,
		Policy: policy.Table{MaxWait: 3 * time.Second}, // past this, a countdown is kinder than a spinner
	})
	daily := budget.New(budget.Config{Name: "demo", Window: budget.Daily, Limits: budget.Limits{Tokens: dailyTokens}})
	return &backend{providers: providers, client: &http.Client{Transport: rt}, daily: daily}
}

// plan is automatic if pin is empty.
func (b *backend) plan(pin string) fallback.Plan {
	strict := fallback.Capabilities{StrictOutput: true}
	plan := fallback.Plan{Needs: strict, Pin: pin}
	for _, p := range b.providers {
		plan.Providers = append(plan.Providers, fallback.Provider{Name: p.name, Label: p.label, Can: strict})
	}
	return plan
}

package wire

import (
	"strings"
	"time"

	"github.com/retrywise-go/retrywise/internal/ratelimit"
)

// limitNames lists the limits that headers name, as in x-ratelimit-remaining-NAME and
// anthropic-ratelimit-NAME-remaining. A zero window is left for the reset to reveal.
var limitNames = [...]struct {
	name   string
	kind   limitKind
	window time.Duration
}{
	{"Requests", limitsRequests, 0},
	{"Tokens", limitsTokens, 0},
	{"Input-Tokens", limitsInput, 0},                 // Anthropic
	{"Output-Tokens", limitsOutput, 0},               // Anthropic
	{"Project-Tokens", limitsTokens, 0},              // OpenAI
	{"Req-Minute", limitsRequests, time.Minute},      // Mistral
	{"Requests-Minute", limitsRequests, time.Minute}, // Cerebras
	{"Tokens-Minute", limitsTokens, time.Minute},     // Mistral, Cerebras
	{"Requests-Day", limitsRequests, 24 * time.Hour}, // Cerebras, SambaNova
	{"", limitsRequests, 0},                          // OpenRouter
}

// A limitKind is what a limit counts.
type limitKind int

const (
	limitsRequests limitKind = iota
	limitsTokens
	limitsInput
	limitsOutput
)

func (k limitKind) in(seen *ratelimit.Observed) *ratelimit.Meter {
	switch k {
	case limitsRequests:
		return &seen.Requests
	case limitsTokens:
		return &seen.Tokens
	case limitsInput:
		return &seen.InputTokens
	default:
		return &seen.OutputTokens
	}
}

// A limitProvider is what a provider's headers leave unsaid.
type limitProvider struct {
	domain   string
	counting ratelimit.Counting
	// dailyRequests says that the plain "requests" headers describe a day.
	dailyRequests bool
}

const anthropicCounting = ratelimit.IgnoresCap | ratelimit.IgnoresCacheReads

var limitProviders = [...]limitProvider{
	{domain: "api.openai.com", counting: ratelimit.LargerOfCap | ratelimit.KeepsEstimate},
	{domain: ".azure.com", counting: ratelimit.KeepsEstimate},
	{domain: "api.anthropic.com", counting: anthropicCounting},
	{domain: "generativelanguage.googleapis.com", counting: ratelimit.IgnoresOutput},
	{domain: "api.groq.com", counting: ratelimit.IgnoresCacheReads, dailyRequests: true},
}

func limitProviderOf(host string) (limitProvider, bool) {
	host = strings.TrimSuffix(host, ":443")
	for i := range limitProviders {
		if strings.HasSuffix(host, limitProviders[i].domain) {
			return limitProviders[i], true
		}
	}
	return limitProvider{}, false
}

// bedrockWeights says how many times Bedrock counts a token of Claude's output against its quota.
// The first row whose text follows "anthropic.claude-" applies. The weights are those of
// https://docs.aws.amazon.com/bedrock/latest/userguide/quotas-token-burndown.html.
var bedrockWeights = [...]struct {
	prefix string
	weight ratelimit.Counting
}{
	{"3", 5}, {"v2", 5}, {"instant", 5},
	{"opus-4-8", 15}, {"sonnet-4-8", 15}, {"haiku-4-8", 15},
	{"opus-4", 5}, {"sonnet-4", 5}, {"haiku-4", 5},
	{"", 10},
}

// ModelCounting returns how a model's name shows its tokens to be counted, or zero. Only Bedrock
// names models in these ways.
func ModelCounting(model string) ratelimit.Counting {
	if _, name, ok := strings.Cut(model, "anthropic.claude-"); ok {
		for _, row := range bedrockWeights {
			if strings.HasPrefix(name, row.prefix) {
				return ratelimit.IgnoresCacheReads | row.weight*ratelimit.OutputWeight
			}
		}
	}
	// The prefix of an inference profile shows bedrock-runtime, the only endpoint that weighs these.
	if strings.Contains(model, ".openai.gpt-5.6-") {
		return ratelimit.IgnoresCacheReads | 10*ratelimit.OutputWeight
	}
	return 0
}

package budget

import (
	"regexp"
	"strings"
)

// Prices maps a model's name to its price. A name may start with its provider, as LiteLLM spells
// it: "groq/llama-3.3-70b-versatile".
type Prices map[string]Price

// hostProviders gives the prefix under which a host's models are listed.
var hostProviders = [...]struct{ hostPart, prefix string }{
	{"generativelanguage.googleapis.com", "gemini/"},
	{"aiplatform.googleapis.com", "vertex_ai/"},
	{".openai.azure.com", "azure/"},
	{".cognitiveservices.azure.com", "azure/"},
	{".ai.azure.com", "azure_ai/"},
	{"bedrock-runtime", "bedrock/"},
	{"api.openai.com", "openai/"},
	{"api.anthropic.com", "anthropic/"},
	{"api.groq.com", "groq/"},
	{"openrouter.ai", "openrouter/"},
	{"mistral.ai", "mistral/"},
	{"api.cerebras.ai", "cerebras/"},
	{"api.deepseek.com", "deepseek/"},
	{"api.together.", "together_ai/"},
	{"api.fireworks.ai", "fireworks_ai/"},
	{"api.deepinfra.com", "deepinfra/"},
	{"api.perplexity.ai", "perplexity/"},
	{"api.sambanova.ai", "sambanova/"},
	{"api.x.ai", "xai/"},
	{"api.moonshot.", "moonshot/"},
	{"dashscope", "dashscope/"},
	{"ai-gateway.vercel.sh", "vercel_ai_gateway/"},
	{"api.cohere.", "cohere/"},
	{"api.voyageai.com", "voyage/"},
	{"api.jina.ai", "jina_ai/"},
	{":11434", "ollama/"},
}

var (
	// dated matches a snapshot's suffix, and not a size or a version such as -32k or -4-1.
	dated  = regexp.MustCompile(`[-@](20\d\d-\d\d-\d\d|20\d{6}|latest)$`)
	region = regexp.MustCompile(`^(us|us-gov|eu|apac|jp|au|ca|global)\.`)
	// bedrockHost captures a host's AWS region.
	bedrockHost = regexp.MustCompile(`bedrock-runtime(?:-fips)?\.([a-z0-9-]+)\.`)
)

// Find returns the price of a model at a host, which may be empty. It prefers the entry under the
// host's provider and region, and tries the name as it is before the name without its date, its
// region or its leading path ("models/", "openai/").
func (p Prices) Find(host, model string) (Price, bool) {
	if len(p) == 0 {
		return Price{}, false
	}
	prefixes := make([]string, 0, 3)
	if m := bedrockHost.FindStringSubmatch(host); m != nil {
		prefixes = append(prefixes, "bedrock/"+m[1]+"/")
	}
	for _, h := range hostProviders {
		if strings.Contains(host, h.hostPart) {
			prefixes = append(prefixes, h.prefix)
			break
		}
	}
	for name, more := model, true; more; _, name, more = strings.Cut(name, "/") {
		if price, ok := p.under(prefixes, name); ok {
			return price, true
		}
		bare := region.ReplaceAllString(name, "")
		for _, variant := range [...]string{dated.ReplaceAllString(name, ""), bare, dated.ReplaceAllString(bare, "")} {
			if price, ok := p.under(prefixes, variant); ok {
				return price, true
			}
		}
	}
	return Price{}, false
}

func (p Prices) under(prefixes []string, name string) (Price, bool) {
	for _, prefix := range prefixes {
		if price, ok := p[prefix+name]; ok {
			return price, true
		}
	}
	price, ok := p[name]
	return price, ok
}

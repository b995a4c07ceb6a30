package telemetry

import (
	"cmp"
	"net/url"
	"strings"
	"sync"

	"go.opentelemetry.io/otel/attribute"

	"github.com/retrywise-go/retrywise/task"
)

// A target is what a call is made to. It is the only source of labels that a request can choose.
type target struct {
	kind, operation, model, host string
	port                         uint16
}

const defaultOperation = "chat"

func targetOf(a *task.Attempt) target {
	switch {
	case a.Model != "":
		return target{"model", clean(cmp.Or(a.Operation, defaultOperation)), clean(a.Model), clean(a.Host), a.Port}
	case a.Host != "":
		return target{kind: "request", host: clean(a.Host), port: a.Port}
	}
	return target{kind: "step"}
}

func (t target) attributes() attributes {
	server := url.URL{Host: strings.ToLower(t.host)}
	attrs := append(make(attributes, 0, 8), attribute.String("retrywise.kind", t.kind))
	attrs.text("server.address", server.Hostname())
	attrs.count("server.port", int64(t.port))
	if t.model != "" {
		attrs.text("gen_ai.operation.name", t.operation)
		attrs.text("gen_ai.provider.name", providerOf(server.Hostname()))
		attrs.text("gen_ai.request.model", t.model)
	}
	return attrs
}

// providers gives the conventions' name to each host that ends in suffix and has part in it.
var providers = []struct{ suffix, part, name string }{
	{suffix: ".openai.com", name: "openai"},
	{suffix: ".anthropic.com", name: "anthropic"},
	{suffix: ".generativelanguage.googleapis.com", name: "gcp.gemini"},
	{suffix: ".googleapis.com", part: "aiplatform.", name: "gcp.vertex_ai"},
	{suffix: ".amazonaws.com", part: ".bedrock-", name: "aws.bedrock"},
	{suffix: ".api.aws", part: ".bedrock-", name: "aws.bedrock"},
	{suffix: ".openai.azure.com", name: "azure.ai.openai"},
	{suffix: ".ai.azure.com", name: "azure.ai.inference"},
	{suffix: ".cohere.com", name: "cohere"},
	{suffix: ".cohere.ai", name: "cohere"},
	{suffix: ".deepseek.com", name: "deepseek"},
	{suffix: ".groq.com", name: "groq"},
	{suffix: ".mistral.ai", name: "mistral_ai"},
	{suffix: ".perplexity.ai", name: "perplexity"},
	{suffix: ".x.ai", name: "x_ai"},
}

func providerOf(host string) string {
	host = "." + host
	for _, p := range providers {
		if strings.HasSuffix(host, p.suffix) && strings.Contains(host, p.part) {
			return p.name
		}
	}
	return other
}

// Made-up models fail, so they can take only the first places, and never those of models that work.
const (
	maxUnproven = 32
	maxTargets  = 128
)

// targets holds the labels of the targets that metrics tell apart.
type targets struct {
	mu       sync.Mutex
	known    map[target]*knownTarget
	unproven int
}

type knownTarget struct {
	labels labels
	proven bool
}

// labels returns those of a's target if it has a place or can get one, and otherwise those that all
// other targets of its kind share.
func (ts *targets) labels(a *task.Attempt, succeeded bool) *labels {
	t := targetOf(a)
	ts.mu.Lock()
	defer ts.mu.Unlock()
	k := ts.known[t]
	if k == nil {
		if len(ts.known) >= maxTargets || !succeeded && ts.unproven >= maxUnproven {
			return &labels{base: t.anonymous().attributes()}
		}
		if ts.known == nil {
			ts.known = map[target]*knownTarget{}
		}
		k = &knownTarget{labels: labels{base: t.attributes()}}
		ts.known[t] = k
		ts.unproven++
	}
	if succeeded && !k.proven {
		k.proven = true
		ts.unproven--
	}
	return &k.labels
}

func (t target) anonymous() target {
	if t.model != "" {
		return target{kind: t.kind, operation: other, model: other}
	}
	return target{kind: t.kind}
}

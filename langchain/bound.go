package langchain

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/tmc/langchaingo/llms"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/bound"
	"github.com/retrywise-go/retrywise/internal/loop"
	"github.com/retrywise-go/retrywise/internal/tariff"
)

// bedrockCaps are the caps that the Bedrock client sends by default, by a part of the model's ID.
var bedrockCaps = []struct {
	family string
	tokens int64
}{{"nova", 0}, {"cohere", 20}, {"meta", 512}, {"amazon", 512}, {"", 2048}}

// defaultCap returns the cap that the client sends if the call has none, or 0.
func (g *generation) defaultCap() int64 {
	d := &g.member.dialect
	if own := field(g.member.llm, "opts.DefaultMaxTokens"); g.member.known && own.CanInt() {
		return own.Int()
	}
	for _, c := range bedrockCaps {
		if d.signs && strings.Contains(g.Model, c.family) {
			return c.tokens
		}
	}
	return d.defaultCap
}

// Bounds tells a budget what the call leaves open.
func (g *generation) Bounds() bound.Request {
	o := g.resolved
	b := bound.Request{
		Choices: int64(max(o.N, o.CandidateCount, 1)), Capped: g.Cap > 0, Default: g.defaultCap(),
		CanCap: !g.member.dialect.signs, // a transport below could not take our cap out again
	}
	if cache, ok := o.Metadata[cacheKey].(string); ok {
		b.Unseen.Stored = append(b.Unseen.Stored, bound.RefOf([]byte(cache)))
	}
	for _, m := range g.messages {
		for _, part := range m.Parts {
			if file, ok := uncached(part).(llms.BinaryContent); ok && !strings.HasPrefix(file.MIMEType, "image/") {
				b.Unseen.Stored = append(b.Unseen.Stored, bound.RefOf(file.Data))
			}
		}
	}
	return b
}

// Known returns what keeps the facts of the call's model.
func (g *generation) Known() (*bound.Memory, bound.Model) {
	return g.member.memory, bound.Model{Name: g.Model}
}

// Content tells a budget what limits the call's input.
func (g *generation) Content() (c bound.Content) {
	const framing = 32 // what a chat template adds to one part
	for _, m := range g.messages {
		for _, part := range m.Parts {
			switch p := uncached(part).(type) {
			case llms.TextContent:
				c.Text += int64(len(p.Text))
			case llms.ToolCall, llms.ToolCallResponse:
				c.Text += int64(len(encode(p)))
			default:
				c.Pieces++
			}
			c.Text += framing
		}
	}
	for _, f := range functionsOf(g.resolved) {
		c.Text += int64(len(encode(f)))
	}
	return c
}

// Order tells a budget which dear kinds of token the call has. A client's usage does not count audio apart.
func (g *generation) Order(bool) (o tariff.Order) {
	for _, m := range g.messages {
		for _, part := range m.Parts {
			if cached, ok := part.(llms.CachedContent); ok && cached.CacheControl != nil {
				o.Use(budget.CacheWrite, g.Model)
			}
			if file, ok := uncached(part).(llms.BinaryContent); ok && strings.HasPrefix(file.MIMEType, "audio/") {
				o.Use(budget.AudioInput, g.Model)
			}
		}
	}
	return o
}

// legacyCapKey makes the OpenAI client send max_tokens, as its WithLegacyMaxTokensField does.
const legacyCapKey = "openai:use_legacy_max_tokens"

// within returns the option that keeps an attempt to its budget: it adds the cap, and calls cut when a
// stream has run past what was reserved. It must follow the relay's option.
func (g *generation) within(a *loop.Attempt, cut context.CancelFunc) llms.CallOption {
	return func(o *llms.CallOptions) {
		p := a.Plan()
		if p == nil {
			return
		}
		if p.Cap > 0 {
			o.MaxTokens = int(p.Cap)
		}
		if p.Cap > 0 && p.OtherCapName {
			other := map[string]any{}
			maps.Copy(other, o.Metadata)
			other[legacyCapKey], o.Metadata = o.Metadata[legacyCapKey] != true, other
		}
		if pass := o.StreamingFunc; pass != nil {
			o.StreamingFunc = func(ctx context.Context, chunk []byte) error {
				err := pass(ctx, chunk)
				if g.relay.overran(a) {
					cut()
				}
				return err
			}
		}
	}
}

// answerless holds the errors that langchaingo's clients give for a reply that was billed, but had no
// answer, as when reasoning has used up the cap.
var answerless = []string{"no response", "empty response", "no content in generation response", "no results"}

// judgeBounds completes the result of an attempt whose client returned err. p may be nil.
func judgeBounds(p *bound.Plan, r *loop.Result, err error) {
	if slices.Contains(answerless, err.Error()) {
		if r.Charge = loop.Unknown; p != nil && p.Cuts(true, 0) {
			r.Err = bound.ErrCut
		}
	} else if p != nil {
		p.Refused(r.Failure, []byte(err.Error()))
	}
}

// overran reports whether the attempt's stream has passed what its budget pays for.
func (r *relay) overran(a *loop.Attempt) bool {
	return a.Plan() != nil && !a.Covered() && a.Plan().Overrun(r.tokens())
}

// Content tells a budget what limits the batch's input.
func (t *embedding) Content() bound.Content { return bound.Content{Text: t.bytes} }

package langchain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tmc/langchaingo/llms"

	"github.com/retrywise-go/retrywise/fallback"
	"github.com/retrywise-go/retrywise/internal/failover"
	"github.com/retrywise-go/retrywise/internal/loop"
	"github.com/retrywise-go/retrywise/internal/tool"
	"github.com/retrywise-go/retrywise/internal/turns"
	"github.com/retrywise-go/retrywise/internal/writes"
	"github.com/retrywise-go/retrywise/task"
)

// ModelConfig configures a [Model]. The zero ModelConfig is the safe default. An invalid setting fails
// each call, before anything is sent, with a stop that names the field.
type ModelConfig struct {
	// Limits apply to a client that does not use the transport. One that does has the transport's too.
	Limits

	// Provider names the model in a Pin, in results and on receipts, if it has alternates. The default
	// is the model's name.
	Provider string
	// Fallback lists the models that stand in for a limited one, in order and in any format.
	Fallback []Alternate
	// FallbackOnOutage also moves a call on when a model is unavailable or cuts its replies, and
	// FallbackOnOverflow when the request is too large for it.
	FallbackOnOutage, FallbackOnOverflow bool
	// FallbackOnAuth also moves it on when a provider refuses the key, and FallbackOnMissingModel when
	// it does not serve the model, as after that has been retired.
	FallbackOnAuth, FallbackOnMissingModel bool
	// FallbackAfter is how long a call waits for such a failure to pass, before it moves. The default
	// is 1.5 seconds, or once for a provider's hint of up to 2. Negative is not at all.
	FallbackAfter time.Duration
	// HedgeAfter is how long a model may give no output before the next is started beside it, as under
	// the transport's setting of that name. A call that could go to a client which takes no context,
	// and so cannot be cancelled, is never raced.
	HedgeAfter time.Duration
	// CheckReply, if set, judges each response. An error moves the call to the next model, or stops it
	// with [fallback.ErrRejected], as it must once a chunk has been streamed. Calls to it may be concurrent.
	// If it asks another model to judge, it must use the context that it is given.
	CheckReply func(context.Context, *llms.ContentResponse) error
	// Pin names the only provider to use. Its stop then names an alternate, but never tries it.
	Pin string
}

// An Alternate is a model that can stand in for another.
type Alternate struct {
	// Provider's Name defaults to the model's. A call goes to the alternate only if Can declares all
	// that the call needs, and if its client would really send the call's tools and JSON mode.
	fallback.Provider
	// Model may come from [Model], to have Limits of its own. Its observers then see the whole call,
	// and its own alternates are not used.
	Model llms.Model
}

// Model returns m under the retry loop. Its errors hold a policy.Blocker however m words them, and a
// stream that was cancelled or cut, or a tool call that the output cap cut, is an error.
//
// If m sends through the transport, the transport paces, counts and retries, and Model adds none of
// that. Otherwise Model does it, from m's errors and the usage in its responses, and checkpoints its
// replies. Nothing is retried, and nothing falls back, once a chunk has been streamed to the caller.
//
// It also lets the functions agent use langchaingo's Anthropic and Google clients, which would drop
// its tools, and stops the Mistral client, which takes no context or http.Client, at a deadline.
func Model(m llms.Model, c ModelConfig) llms.Model {
	out := &model{config: c, members: []*member{newMember(m, c.Limits)}}
	out.providers = []failover.Provider{{Name: cmp.Or(c.Provider, out.members[0].name)}}
	out.invalid = c.validate()
	if m == nil {
		out.invalid = errors.New("has no model to wrap")
	}
	for i, a := range c.Fallback {
		next := newMember(a.Model, Limits{Policy: c.Policy, Budget: c.Budget})
		switch own := a.Model.(type) {
		case nil:
			out.invalid = fmt.Errorf("Fallback[%d].Model is nil", i)
		case *model:
			next, out.invalid = own.members[0], cmp.Or(out.invalid, own.invalid)
		}
		provider := failover.Provider{Name: cmp.Or(a.Name, next.name), Label: a.Label, Can: failover.Capabilities(a.Can)}
		out.members, out.providers = append(out.members, next), append(out.providers, provider)
	}
	for _, member := range out.members {
		out.observers = append(out.observers, member.limits.Observers...)
	}
	if err := (&failover.Plan{Providers: out.providers, Pin: c.Pin}).Validate(); out.invalid == nil && err != nil {
		out.invalid = fmt.Errorf("Fallback: %w", err)
	}
	return out
}

type model struct {
	config    ModelConfig
	members   []*member // the model, and then its alternates
	providers []failover.Provider
	observers []task.Observer // of all the members
	invalid   error
	silences  loop.Silences
}

// A member is one client, with its lanes.
type member struct {
	*meter
	llm     llms.Model
	dialect dialect
	known   bool
	// clientModel is the model that the client asks for by itself, if that is known.
	clientModel string
}

func newMember(m llms.Model, l Limits) *member {
	client := m
	if wrapped, ok := m.(*model); ok {
		client = wrapped.members[0].llm
	}
	d, known := dialectOf(client)
	own := firstText(client, d.model...)
	l.Name = cmp.Or(l.Name, own, fmt.Sprintf("%T", client))
	d.noContext = d.noContext && client == m
	return &member{newMeter(l), withoutOwnRetries(m), d, known, own}
}

func (m *model) Call(ctx context.Context, prompt string, options ...llms.CallOption) (string, error) {
	return llms.GenerateFromSinglePrompt(ctx, m, prompt, options...)
}

// SupportsReasoning answers for the first model, to llms.SupportsReasoningModel.
func (m *model) SupportsReasoning() bool { return llms.SupportsReasoningModel(m.members[0].llm) }

func (m *model) GenerateContent(ctx context.Context, messages []llms.MessageContent, options ...llms.CallOption) (*llms.ContentResponse, error) {
	if m.invalid != nil {
		return nil, invalid("langchain.ModelConfig: " + m.invalid.Error())
	}
	c := &modelCall{ctx: ctx, messages: messages, options: options, members: m.members, check: m.config.CheckReply}
	if m.config.Pin != "" {
		ctx = fallback.Pinned(ctx) // or a route of the transport would replace it
	}
	call := loop.Call{Kind: loop.Generation, Effect: writes.ReadOnly, Targets: c}
	cached := false
	if len(m.members) > 1 {
		o := optionsOf(options)
		call.Plan, c.members = m.planFor(messages, o)
		if err := call.Plan.Validate(); err != nil {
			return nil, invalid("langchain.ModelConfig: " + err.Error())
		}
		call.Memo = new(loop.PositionOf(ctx).Memo("provider", messages)) // each client has its own checkpoints
		_, cached = o.Metadata[cacheKey]
	}
	movable := call.Plan != nil || loop.OfferOf(ctx).Reruns()
	if movable && !cached && !slices.ContainsFunc(c.members, func(m *member) bool { return m.dialect.noContext }) {
		c.terms = &loop.Terms{After: m.config.HedgeAfter, Silences: &m.silences}
	}
	c.generations = make([]*generation, len(c.members))
	ctx, w := watch(task.WithObservers(ctx, m.observers...))
	outcome, err := loop.Run(ctx, call)

	g, last := c.generations[outcome.Provider], answerOf[*llms.ContentResponse](outcome)
	resp := last.value
	switch {
	case g.relay.refusal() != nil:
		return nil, g.relay.refusal()
	case err != nil:
		return nil, g.explain(err, last.err, outcome.Covered)
	}
	calls := callsIn(resp, slices.Contains(g.resolved.StopWords, turns.ObservationMark))
	cut := w.ending().capped || capped(resp)
	if cut && len(calls) > 0 || tool.HasCut(calls) {
		return nil, turns.Cut()
	}
	if stop := tool.HandOut(ctx, calls, false); stop != nil {
		return nil, stop
	}
	if call.Plan != nil {
		disclose(resp, call.Plan.Providers[outcome.Provider].Name, outcome.FellBack)
	}
	return resp, nil
}

// cacheKey is the option's metadata that names a cache which Google keeps.
const cacheKey = "CachedContentName"

// A modelCall is one call of a [Model], with the clients that could answer it.
type modelCall struct {
	ctx      context.Context
	messages []llms.MessageContent
	options  []llms.CallOption

	members []*member
	terms   *loop.Terms // nil unless it can be raced
	check   func(context.Context, *llms.ContentResponse) error

	mu          sync.Mutex    // the attempts of a race ask for targets at once
	generations []*generation // by member, each made when the call first comes to it
}

func (c *modelCall) Target(i int) *loop.Target {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.generations[i] == nil {
		c.generations[i] = newGeneration(c, c.members[i], i > 0)
	}
	return &c.generations[i].Target
}

// planFor returns the plan for one call, and the member behind each of its providers.
func (m *model) planFor(messages []llms.MessageContent, o *llms.CallOptions) (*failover.Plan, []*member) {
	c := &m.config
	plan := &failover.Plan{
		Needs: failover.Capabilities(needsOf(m.members[0].llm, messages, o)), Pin: c.Pin,
		Moves: failover.Moves{
			Outage: c.FallbackOnOutage, Overflow: c.FallbackOnOverflow,
			Auth: c.FallbackOnAuth, MissingModel: c.FallbackOnMissingModel, After: c.FallbackAfter,
		},
	}
	var members []*member
	for i, member := range m.members {
		if i == 0 || member.dialect.carries(o) {
			plan.Providers, members = append(plan.Providers, m.providers[i]), append(members, member)
		}
	}
	return plan, members
}

// disclose says in each choice who answered.
func disclose(resp *llms.ContentResponse, provider string, fellBack bool) {
	for _, c := range choices(resp) {
		info := map[string]any{}
		maps.Copy(info, c.GenerationInfo)
		info[providerKey], info[fellBackKey], c.GenerationInfo = provider, fellBack, info
	}
}

// The keys in each choice's GenerationInfo.
const (
	providerKey = "RetrywiseProvider"
	fellBackKey = "RetrywiseFellBack"
)

// AnsweredBy returns the provider that gave a response from a [Model] with alternates, and whether it
// stood in for another. For any other response the name is empty.
func AnsweredBy(resp *llms.ContentResponse) (provider string, fellBack bool) {
	if all := choices(resp); len(all) > 0 {
		provider, _ = all[0].GenerationInfo[providerKey].(string)
		fellBack, _ = all[0].GenerationInfo[fellBackKey].(bool)
	}
	return provider, fellBack
}

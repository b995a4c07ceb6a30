package langchain

import (
	"bytes"
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"maps"
	"slices"

	"github.com/tmc/langchaingo/llms"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/bound"
	"github.com/retrywise-go/retrywise/internal/loop"
	"github.com/retrywise-go/retrywise/policy"
)

// A generation is a call as one client is given it. It is the target of the call's attempts there.
type generation struct {
	metered
	member   *member
	asked    []llms.MessageContent // as the caller gave them
	messages []llms.MessageContent
	options  []llms.CallOption
	resolved *llms.CallOptions
	adapted  bool // the call was written for another client
	relay    relay
	call     *modelCall
}

func newGeneration(c *modelCall, m *member, alternate bool) *generation {
	g := &generation{member: m, call: c, asked: c.messages, messages: c.messages, options: slices.Clip(c.options)}
	dropsFunctions := m.known && m.dialect.tools && !m.dialect.functions
	if alternate {
		g.options = forAlternate(c.options)
	}
	if g.adapted = alternate || dropsFunctions && len(optionsOf(c.options).Functions) > 0; g.adapted {
		g.messages, g.options = portable(c.messages), append(g.options, portableTools)
	}
	o := optionsOf(g.options)
	g.resolved, g.relay.caller, g.relay.chunk, g.relay.reasoning = o, c.ctx, o.StreamingFunc, o.StreamingReasoningFunc
	m.aim(&g.metered, cmp.Or(o.Model, m.name), "chat", []any{g.messages, o})
	g.Sender, g.Checkpoint = g, g
	g.Input, g.Cap = estimateInput(g.messages, o), int64(max(o.MaxTokens, 0))*int64(max(o.N, o.CandidateCount, 1))
	return g
}

var errNoResponse = errors.New("the model returned neither a response nor an error")

func (g *generation) Send(a *loop.Attempt) loop.Result {
	ctx, cancel := limited(a)
	defer cancel()
	ctx, entry := g.enter(ctx, a)
	a.HandDown(g)
	resp, err := g.generate(ctx, g.relay.attach(ctx, a, entry), g.within(a, cancel))
	a.Adopt(func(inner loop.Inner) bool { return g.answeredBy(inner, resp, err) })
	switch {
	case g.relay.refusal() != nil: // Google's client ends the stream there, and calls it a success
		err = context.Canceled
	case err != nil:
	case resp == nil:
		err = errNoResponse
	case streams(g.resolved) && ctx.Err() != nil:
		err = ctx.Err()
	}
	var r loop.Result
	switch {
	case err != nil && g.relay.overran(a):
		r = loop.Result{Failure: cutStream, Err: bound.ErrCut}
	case !a.Covered() && holdsNoAnswer(resp, err):
		r = loop.Result{Failure: noAnswer, Err: err, Charge: loop.Unknown}
	case err != nil:
		if r = g.failed(ctx, err); !a.Covered() {
			judgeBounds(a.Plan(), &r, err)
		}
	case !a.Covered() && streams(g.resolved) && brokeOff(resp):
		r = loop.Result{Failure: cutStream, Charge: loop.Unknown}
	default:
		r = g.accept(a, resp)
	}
	r.Reply = &answer[*llms.ContentResponse]{resp, r.Err}
	r.Begun = g.relay.begun() || g.relay.refusal() != nil
	if r.Begun && r.Failed() && !r.Rejected() {
		r.Charge, r.Usage = loop.Unknown, budget.Usage{Input: g.Input, Output: g.relay.tokens()}
		if r.Failure.Status == 0 && r.Failure.Class == policy.Invalid {
			r.Failure = cutStream
		}
	}
	return r
}

// enter lets an alternate race the attempt, and returns the context that ends if it loses.
func (g *generation) enter(ctx context.Context, a *loop.Attempt) (context.Context, *loop.Entry) {
	if g.call.terms == nil {
		return ctx, nil
	}
	ctx, cancel := context.WithCancelCause(ctx)
	return ctx, a.Enter(*g.call.terms, canceller(cancel))
}

type canceller context.CancelCauseFunc

func (c canceller) Cancel(cause error) { c(cause) }

// generate calls the client. One that ignores its context is left behind when that ends, and finishes
// unheard.
func (g *generation) generate(ctx context.Context, added ...llms.CallOption) (*llms.ContentResponse, error) {
	options := append(slices.Clip(g.options), added...)
	if !g.member.dialect.noContext {
		return g.member.llm.GenerateContent(ctx, g.messages, options...)
	}
	var (
		resp     *llms.ContentResponse
		err      error
		panicked any
	)
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer func() { panicked = recover() }()
		resp, err = g.member.llm.GenerateContent(ctx, g.messages, options...)
	}()
	select {
	case <-done:
		if panicked != nil {
			panic(panicked)
		}
		return resp, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (g *generation) accept(a *loop.Attempt, resp *llms.ContentResponse) loop.Result {
	if g.adapted {
		g.member.dialect.conform(resp)
	}
	r := loop.Result{Charge: loop.Reported, Capped: capped(resp), Empty: emptyTurn(resp)}
	if r.Usage, _ = usageOf(resp); r.Usage.Output == 0 {
		if output := estimateOutput(resp); output > 0 || r.Usage.Input == 0 {
			r.Charge, r.Usage.Input, r.Usage.Output = loop.Estimated, cmp.Or(r.Usage.Input, g.Input), output
		}
	}
	if check := g.call.check; check != nil {
		if err := check(unwatched(loop.Beside(g.call.ctx, a)), resp); err != nil {
			r.Reject(err)
		}
	}
	if !a.Covered() && a.Saves() {
		r.Output = saveResponse(resp)
	}
	return r
}

// saveResponse returns resp as a checkpoint holds it. Of GenerationInfo it keeps the plain values, with
// their types; the rest belong to SDKs, which we cannot rebuild.
func saveResponse(resp *llms.ContentResponse) []byte {
	var saved llms.ContentResponse
	for _, c := range choices(resp) {
		c = new(*c)
		c.GenerationInfo = maps.Clone(c.GenerationInfo)
		maps.DeleteFunc(c.GenerationInfo, func(_ string, v any) bool {
			switch v.(type) {
			case string, bool, int, int32, int64, float32, float64:
				return false
			}
			return true
		})
		saved.Choices = append(saved.Choices, c)
	}
	var b bytes.Buffer
	_ = gob.NewEncoder(&b).Encode(saved) // what is left always encodes
	return b.Bytes()
}

func (g *generation) Replay(output []byte) (loop.Result, bool) {
	resp := new(llms.ContentResponse)
	if gob.NewDecoder(bytes.NewReader(output)).Decode(resp) != nil {
		return loop.Result{}, false
	}
	g.relay.replay(resp)
	return loop.Result{Reply: &answer[*llms.ContentResponse]{value: resp}, Capped: capped(resp), Empty: emptyTurn(resp), Begun: g.relay.begun()}, true
}

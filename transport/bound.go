package transport

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/retrywise-go/retrywise/internal/bound"
	"github.com/retrywise-go/retrywise/internal/loop"
	"github.com/retrywise-go/retrywise/internal/wire"
	"github.com/retrywise-go/retrywise/policy"
)

// Bounds tells a budget what the request leaves open, and what could be added to it.
func (t *modelTarget) Bounds() bound.Request {
	return t.call.info.Bounds(t.body.data, t.editable())
}

// Known returns what keeps the facts of the target's model.
func (t *modelTarget) Known() (*bound.Memory, bound.Model) {
	return &t.call.transport.memory, bound.Model{Host: t.Host, Name: t.Model}
}

// Content tells a budget what limits the request's input.
func (t *modelTarget) Content() bound.Content {
	c := t.call.info.Content(t.body.data)
	if !t.body.whole {
		c.Text = max(c.Text, t.req.ContentLength)
	}
	return c
}

// Content leaves out a form, whose files are reserved for by their kind.
func (b *billedCall) Content() bound.Content {
	if b.NoTokens || !strings.Contains(b.req.Header.Get("Content-Type"), "json") {
		return bound.Content{}
	}
	return wire.ContentOf(b.body.data)
}

// digestHeaders hold a hash of the body.
var digestHeaders = []string{"Content-Digest", "Content-Md5", "Digest", "X-Amz-Content-Sha256", "X-Content-Sha256"}

// editable reports whether the body is in memory, and no signature or hash covers it.
func (r *request) editable() bool {
	h := r.req.Header
	scheme, _, _ := strings.Cut(h.Get("Authorization"), " ")
	signed := strings.HasPrefix(scheme, "AWS4-") || strings.Contains(scheme, "HMAC")
	hashed := slices.ContainsFunc(digestHeaders, func(name string) bool { return h[name] != nil })
	return r.body.whole && !signed && !hashed
}

// unamend takes out of the request what a wrapper has added for its budget. This transport adds its own,
// and its checkpoint is keyed by what the caller asked.
func (c *modelCall) unamend(ctx context.Context) {
	wrapper, own := loop.Amender(ctx), &c.own
	if wrapper == nil || !own.editable() {
		return
	}
	own.aim(c, c.info.Model)
	if original := c.info.Unamend(own.body.data, wrapper.Plan()); original != nil && wrapper.Wraps(&own.Target) {
		own.body.replace(original)
		own.Body = original
		c.info.Read(c.info.Format, own.req.URL, original)
	}
}

// bounded returns the request of an attempt: the target's own, or a copy with what its budget adds.
func (t *modelTarget) bounded(a *loop.Attempt) *request {
	p := a.Plan()
	if p == nil || !p.Adds() {
		return &t.request
	}
	t.body.close() // some SDKs share that reader with the next attempt
	return &request{origin: t.origin, req: t.req, body: payload{data: t.call.info.Amend(t.body.data, p), whole: true}}
}

// noteBounds tells the attempt's plan what its response has shown, and leaves a background job for a
// later read to settle.
func (x *modelExchange) noteBounds(r *loop.Result) {
	p, info := x.attempt.Plan(), x.info()
	switch {
	case x.attempt.Covered():
	case errors.Is(r.Err, bound.ErrCut):
		r.Failure = policy.Failure{} // the provider has done its part, and the loop fails the attempt
	case x.failure != nil && p != nil:
		p.Refused(r.Failure, x.failure.Body)
	case r.Failed(), x.resp == nil, x.stream != nil, !info.Format.Stores():
	case p != nil || info.Write:
		id, working := wire.ReplyID(decoded(x.resp.Header, x.plain.unread))
		if p != nil {
			p.Reply = id
		}
		if working {
			r.Charge = loop.Unknown
			x.expectRead(id)
		}
	}
}

// next returns the next event for the caller, for which it waits no longer than limit.
func (g *guard) next(limit time.Duration) (wire.Event, error) {
	x := g.exchange
	p := x.attempt.Plan()
	if p == nil {
		return g.await(limit)
	}
	e, err := g.events.NextWithin(p, func() (wire.Event, error) { return g.await(limit) })
	if err != nil && x.info().Write && !g.events.Reply().HasUsage {
		x.expectRead(p.Reply) // a background job goes on without its reader
	}
	return e, err
}

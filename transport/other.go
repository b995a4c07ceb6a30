package transport

import (
	"cmp"
	"context"
	"io"
	"math"
	"net/http"
	"time"

	"github.com/retrywise-go/retrywise/internal/blame"
	"github.com/retrywise-go/retrywise/internal/deliver"
	"github.com/retrywise-go/retrywise/internal/loop"
	"github.com/retrywise-go/retrywise/internal/wire"
	"github.com/retrywise-go/retrywise/internal/writes"
	"github.com/retrywise-go/retrywise/policy"
)

// writeConflicts is how often a write's 409 is retried, as by the providers' SDKs. One that outlasts
// that is no lock, but a refusal.
const writeConflicts = 2

// An otherCall is a request that is not a model call. It is not paced or checkpointed, and is
// budgeted only as a [billedCall].
type otherCall struct {
	request
	base   http.RoundTripper
	effect writes.Effect
	// toProvider is set if the request is known to be for a model's provider.
	toProvider bool
	target     loop.Target
	pooled     *pooledOther // nil unless a pool may serve it
}

func (t *Transport) other(ctx context.Context, req *http.Request, body payload, lapse *loop.Lapse) (*http.Response, error) {
	c := &otherCall{request: request{origin: req, req: req, body: body}, base: &t.connections, effect: writes.ReadOnly}
	defer c.body.close()
	method := cmp.Or(req.Method, http.MethodGet)
	endpoint := wire.EndpointOf(req, body.data)
	if c.toProvider = endpoint.AtProvider(req); endpoint.Effect == wire.Writes {
		c.effect = effectOf(req)
	}
	// The path is left out of Op, as some APIs keep a token there.
	c.target = loop.Target{Op: method + " " + req.URL.Host, Host: req.URL.Host, Policy: &t.config.Policy, Sender: c, Body: body.data}
	billed := t.billed(ctx, c)
	defer billed.handOver()
	t.pools.join(c, endpoint)
	if lapse != nil && lapse.Presumed { // finding out would cost the caller the real last response
		lapse.Timeout = 0
	}
	resp, err := c.respond(loop.Run(ctx, loop.Call{Kind: loop.Request, Effect: c.effect, Targets: &c.target, Lapse: lapse}))
	return t.jobs.read(req, resp, err)
}

// respond gives the client the real last response, unless there is none or it would send again.
func (c *otherCall) respond(o loop.Outcome, err error) (*http.Response, error) {
	x, ok := o.Reply.(*exchange)
	if !ok {
		x = &exchange{} // nothing was sent
	}
	if c.pooled.restore(x); o.Covered {
		return x.resp, x.err
	}
	if back, ok := err.(*loop.HandBack); ok {
		x.Discard()
		return handBack(back, c.req, 0, nil)
	}
	b, stopped := policy.AsBlocker(err)
	switch {
	case err != nil && !stopped:
		x.Discard()
		return nil, err
	case x.resp == nil:
		return deliver.Stop(c.req, 0, b, nil)
	}
	if last := (&deliver.Reply{Status: x.resp.StatusCode, Header: x.resp.Header}); stopped && deliver.Repeats(c.req, last) {
		last.Body, _ = io.ReadAll(io.LimitReader(x.resp.Body, maxErrorBody)) // what arrived is enough
		x.Discard()
		return deliver.Stop(c.req, 0, b, last)
	}
	// A client may ask again for a body that breaks off after it has left us, if that is harmless.
	if stopped || c.effect != writes.ReadOnly {
		deliver.Final(c.req, x.resp)
	}
	return x.resp, nil
}

func (c *otherCall) Send(a *loop.Attempt) loop.Result {
	if c.pooled != nil {
		return c.pooled.send(a)
	}
	return c.try(a)
}

func (c *otherCall) try(a *loop.Attempt) (r loop.Result) {
	x := new(exchange)
	x.watchdog.start(a, math.MaxInt64) // an upload or a long poll may take any time
	x.resp = x.send(a, c.base, &c.request, &r)
	var refusal *policy.Reply
	if x.resp != nil {
		refusal = c.receive(x, &r)
		x.resp.Request = c.req
	}
	if r.Reply = x; !r.Failed() {
		return r
	}
	r.Final = !c.body.rewindable(c.req)
	judgeWrite(&r, c.effect, x.resp)
	if refusal != nil {
		mayBeLock := c.effect == writes.ReadOnly || a.Number <= writeConflicts
		heedAdvice(&r, c.target.Policy, *refusal, c.toProvider && mayBeLock)
	}
	return r
}

// receive classifies a response, and leaves all its body for the caller to read. It returns what it
// has read of an error.
func (c *otherCall) receive(x *exchange, r *loop.Result) *policy.Reply {
	resp := x.resp
	defer x.watchdog.release(resp, nil)
	if resp.StatusCode < 400 || x.attempt.Covered() {
		r.Redirected = resp.StatusCode == http.StatusTemporaryRedirect || resp.StatusCode == http.StatusPermanentRedirect
		return nil
	}
	reply := &policy.Reply{Host: c.req.URL.Host, Status: resp.StatusCode, Header: resp.Header, Request: c.body.data}
	// Only a body tells a throttle from a dead quota. Other services' words are not ours to read.
	if resp.StatusCode == http.StatusTooManyRequests || c.toProvider {
		reply.Body = peekAt(resp)
	}
	r.Failure, r.Quote = c.target.Policy.Classify(*reply, time.Now()), &blame.Quote{Secrets: wire.Secrets(c.req)}
	return reply
}

package transport

import (
	"bytes"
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

// maxPeek is the longest body of a 429 that is read, to tell a throttle from a dead quota.
const maxPeek = 64 << 10

// An otherCall is a request that is not a model call. It is not paced, budgeted or checkpointed.
type otherCall struct {
	request
	base   http.RoundTripper
	effect writes.Effect
	target loop.Target
}

func (t *Transport) other(ctx context.Context, req *http.Request, body payload) (*http.Response, error) {
	c := &otherCall{request: request{origin: req, req: req, body: body}, base: t.config.Base, effect: writes.ReadOnly}
	defer c.body.close()
	method := cmp.Or(req.Method, http.MethodGet)
	if wire.EndpointOf(req, body.data).Effect == wire.Writes {
		c.effect = effectOf(req)
	}
	// The path is left out of Op, as some APIs keep a token there.
	c.target = loop.Target{Op: method + " " + req.URL.Host, Host: req.URL.Host, Policy: &t.config.Policy, Sender: c, Body: body.data}
	return c.respond(loop.Run(ctx, loop.Call{Kind: loop.Request, Effect: c.effect, Targets: &c.target}))
}

// respond gives the client the real last response, unless there is none or it would send again.
func (c *otherCall) respond(o loop.Outcome, err error) (*http.Response, error) {
	x, ok := o.Reply.(*exchange)
	if !ok {
		x = &exchange{} // nothing was sent
	}
	if o.Covered {
		return x.resp, x.err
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
	deliver.Final(c.req, x.resp)
	return x.resp, nil
}

func (c *otherCall) Send(a *loop.Attempt) (r loop.Result) {
	x := new(exchange)
	x.resp = x.send(a, c.base, &c.request, math.MaxInt64, &r) // an upload or a long poll may take any time
	if x.resp != nil {
		r = c.judge(x)
		x.resp.Request = c.req
	}
	if r.Reply = x; r.Failed() {
		r.Final = !c.body.rewindable(c.req)
		judgeWrite(&r, c.effect, x.resp)
	}
	return r
}

// judge classifies a response, and leaves all its body for the caller to read.
func (c *otherCall) judge(x *exchange) loop.Result {
	w, resp := &x.watchdog, x.resp
	if resp.StatusCode < 400 || x.attempt.Covered() {
		w.release(resp, nil)
		return loop.Result{Redirected: resp.StatusCode == http.StatusTemporaryRedirect || resp.StatusCode == http.StatusPermanentRedirect}
	}
	var peeked []byte
	if n := resp.ContentLength; resp.StatusCode == http.StatusTooManyRequests && n > 0 && n <= maxPeek {
		w.allow(errorBodyTimeout)
		peeked, _ = io.ReadAll(io.LimitReader(resp.Body, n)) // the caller meets any error again
	}
	w.release(resp, bytes.NewReader(peeked))
	reply := policy.Reply{Host: c.req.URL.Host, Status: resp.StatusCode, Header: resp.Header, Body: peeked, Request: c.body.data}
	return loop.Result{Failure: c.target.Policy.Classify(reply, time.Now()), Quote: blame.Quote{Secrets: wire.Secrets(c.req)}}
}

package transport

import (
	"context"
	"net/http"
	"time"

	"github.com/tidwall/gjson"

	"github.com/retrywise-go/retrywise/internal/deliver"
	"github.com/retrywise-go/retrywise/internal/loop"
	"github.com/retrywise-go/retrywise/internal/wire"
	"github.com/retrywise-go/retrywise/internal/writes"
	"github.com/retrywise-go/retrywise/policy"
)

// A modelCall is one request for a model, with the targets that could answer it.
type modelCall struct {
	transport *Transport
	options   *Options
	info      wire.Request
	own       modelTarget
	turn      *agentTurn // nil unless it offers tools, in a task
	routing   *routing   // nil unless a route could take it

	// These save an allocation each. first is the exchange of the frame's attempt.
	frame loop.Frame
	first modelExchange
}

// read reads the request, and reports whether it is a model call.
func (c *modelCall) read(ctx context.Context, format wire.Format) bool {
	own, config := &c.own, &c.transport.config
	data := own.body.data
	own.Body = data
	// With nobody to charge or tell, the estimate serves only the lane's pace.
	c.info.Rough = config.Budget == nil && loop.RecorderOf(ctx) == nil
	c.info.Keep = !c.info.Rough
	if c.info.Read(format, own.req.URL, data) {
		c.unamend(ctx)
		cappable := config.OutputCap > 0 && !format.Embedding() && own.editable()
		if cappable && !c.info.Capped(own.body.data) {
			own.body.replace(c.info.WithCap(own.body.data, config.OutputCap))
			c.info.Read(format, own.req.URL, own.body.data)
		}
		c.askForTurn(ctx)
		return true
	}
	if own.body.whole {
		return false
	}
	// Only the start of a huge body is known.
	c.info = wire.Request{Format: format, Model: gjson.GetBytes(data, "model").Str, Choices: 1}
	c.info.Input, c.info.Kind = wire.EstimateText(string(data))
	return c.info.Model != ""
}

func (c *modelCall) calibration() *wire.Calibration {
	if c.info.Rough {
		return &c.transport.roughCalibration
	}
	return &c.transport.calibration
}

// call returns what the loop is asked for. The lapse and the pool may be nil.
func (c *modelCall) call(lapse *loop.Lapse, p *hostPool) loop.Call {
	c.own.aim(c, c.info.Model)
	call := loop.Call{Kind: loop.Generation, Effect: writes.ReadOnly, Targets: c, Plan: c.plan(), Lapse: lapse}
	if c.info.Write {
		call.Effect = effectOf(c.own.req)
	}
	if c.own.spread(p); lapse != nil {
		if c.options = c.options.allowing(lapse.Timeout); p != nil && p.keyed {
			lapse.Expires = time.Time{} // the request's own credential goes unused
		}
	}
	if c.info.Format.Embedding() {
		call.Kind = loop.Embedding
	}
	return call
}

func (c *modelCall) Target(provider int) *loop.Target { return &c.target(provider).Target }

func (c *modelCall) target(provider int) *modelTarget {
	if provider == 0 {
		return &c.own
	}
	return c.routed(provider)
}

// A modelTarget is the request's own address or a route.
type modelTarget struct {
	loop.Target
	request
	call     *modelCall
	provider string // its name, if routes make that worth saying
	routed   bool
}

// aim describes the target's request to the loop.
func (t *modelTarget) aim(c *modelCall, model string) {
	info, config := &c.info, &c.transport.config
	t.call, t.Sender, t.Checkpoint = c, t, c
	t.Op, t.Model, t.Host, t.Operation = model, model, t.req.URL.Host, info.Format.Operation()
	t.Policy, t.Budget = &config.Policy, config.Budget
	t.Demand = loop.Demand{Cap: info.Cap, NoOutput: info.Format.Embedding(), Streams: info.Stream}
	if config.CountTokens != nil && t.body.whole {
		t.Input, t.Counted = config.CountTokens(model, t.body.data)
	}
	if t.Counted = t.Counted && t.Input >= 0; !t.Counted {
		t.Input = c.calibration().Correct(model, info.Kind, info.Input)
	}
	t.Lanes, t.Key = c.transport.lanes, info.Lane(t.req, model)
	if config.LaneKey != nil {
		t.Key = config.LaneKey(t.req, t.Key)
	}
}

func (t *modelTarget) Send(a *loop.Attempt) (r loop.Result) {
	x := &t.call.first
	if !t.call.frame.Holds(a) {
		x = new(modelExchange)
	}
	x.target = t
	x.watchdog.start(a, t.call.options.FirstOutputTimeout)
	x.enter()
	resp := x.send(a, &t.call.transport.connections, t.bounded(a), &r)
	if resp != nil {
		x.receive(resp, &r)
		x.noteBounds(&r)
	} else if !r.Failure.Unsent {
		r.Charge = loop.Unknown
	}
	if r.Reply = x; r.Failed() {
		t.judge(x, resp, &r)
	}
	return r
}

// judge says whether a failed attempt may be repeated. resp may be nil.
func (t *modelTarget) judge(x *modelExchange, resp *http.Response, r *loop.Result) {
	r.Final = !t.body.rewindable(t.req)
	judgeWrite(r, x.attempt.Effect(), resp)
	if last := x.failure; last != nil && resp.StatusCode >= 400 {
		heedAdvice(r, t.Policy, policy.Reply{Host: t.Host, Status: last.Status, Header: last.Header, Body: last.Body, Request: last.Request}, true)
	}
	if x.failure != nil {
		x.failure.class = r.Failure.Class
	}
	if r.Failure.Silent {
		t.call.transport.connections.suspect(t.req)
	}
}

// respond gives the client the call's reply or its stop.
func (c *modelCall) respond(o loop.Outcome, err error) (*http.Response, error) {
	if replayed, ok := o.Reply.(replay); ok {
		return c.own.disclosed(replayed.resp, nil)
	}
	t := c.target(o.Provider)
	x, ok := o.Reply.(*modelExchange)
	if !ok {
		x = &modelExchange{} // nothing was sent
		if earlier, ok := o.Earlier.(*modelExchange); ok {
			x.failure = earlier.failure
		}
	}
	if x.resp != nil {
		x.resp.Request = t.origin
	}
	if err == nil && x.resp.StatusCode/100 == 3 && x.target.elsewhere() != "" {
		x.Discard()
		return t.disclosed(deliver.Stop(t.origin, c.info.Format, x.target.redirected(), nil))
	}
	switch {
	case o.Covered:
		return x.resp, x.err
	case err != nil:
		return t.disclosed(t.stopped(x, err))
	}
	if x.stream != nil || c.info.Stream && x.resp.StatusCode/100 == 2 {
		x.attempt.Deliver()
	}
	if x.stream != nil {
		x.stream.open()
	}
	return x.resp, nil
}

// stopped hands the client a call's error. x is its last exchange.
func (t *modelTarget) stopped(x *modelExchange, err error) (*http.Response, error) {
	b, stopped := policy.AsBlocker(err)
	back, handedBack := err.(*loop.HandBack)
	if handedBack {
		b = back.Stop
	} else if !stopped {
		return nil, err
	}
	var last *deliver.Reply
	if f := x.failure; f != nil && f.class == b.Class { // or something else ended the call, after that reply
		last = &f.Reply
	}
	if handedBack {
		return handBack(back, t.origin, t.call.info.Format, last)
	}
	refused := last != nil && x.resp != nil && b.Stop == policy.StopTerminal
	if refused && deliver.Passes(t.origin, last, b.Class) {
		deliver.Final(t.origin, x.resp)
		return x.resp, nil
	}
	return deliver.Stop(t.origin, t.call.info.Format, b, last)
}

// disclosed makes even a stop with no reply say whose it is.
func (t *modelTarget) disclosed(resp *http.Response, err error) (*http.Response, error) {
	if resp != nil && resp.Header.Get(HeaderProvider) == "" {
		t.disclose(resp, false)
	}
	return resp, err
}

// Package transport is the http.RoundTripper that makes retrywise the only layer that retries.
//
//	client := &http.Client{Transport: transport.New(transport.Config{})}
//
// Give that client to any LLM SDK. Each model call is then paced, budgeted under the task of its
// context, retried by the decision table, and checked for being whole. When nothing more can be
// tried, the SDK is told in the one way that makes it stop too, and [policy.AsBlocker] finds the
// reason in its error.
//
// Other requests, such as a tool's REST calls, may share the client. They get their real last
// response, and a write is repeated only if that is certain to be safe.
package transport

import (
	"cmp"
	"errors"
	"net/http"

	"github.com/retrywise-go/retrywise/internal/deliver"
	"github.com/retrywise-go/retrywise/internal/lane"
	"github.com/retrywise-go/retrywise/internal/wire"
	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/task"
)

// A Transport is an http.RoundTripper that is safe for concurrent use. Its lanes are its own, so
// one Transport should serve all the calls that share a key. It runs no goroutine between calls,
// and needs no closing.
type Transport struct {
	config  Config
	invalid error
	routes  []route
	lanes   *lane.Lanes
	alarms  alarms

	calibration, roughCalibration wire.Calibration
}

// New returns a Transport.
func New(c Config) *Transport {
	t := &Transport{invalid: c.validate()}
	if t.invalid == nil {
		t.routes, t.invalid = parseRoutes(c.Fallback)
	}
	c.Base = bypass(c.Base)
	c.FirstOutputTimeout = cmp.Or(c.FirstOutputTimeout, defaultFirstOutputTimeout)
	c.IdleTimeout = cmp.Or(c.IdleTimeout, defaultIdleTimeout)
	t.config = c
	t.lanes = lane.New(lane.Config{
		ThrottleBackoff: c.Policy.Row(policy.Throttled).Backoff, OutageBackoff: c.Policy.Row(policy.Unavailable).Backoff,
		Limits: c.Pace, LimitsFor: c.PaceFor, RetryRatio: c.RetryRatio, MaxWait: c.Policy.WaitLimit(), Store: c.Store,
	})
	return t
}

// RoundTrip makes one call, in as many attempts as it needs and is allowed.
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	format := wire.Match(req.Method, req.URL.Path)
	if t.invalid != nil {
		closeBody(req)
		return deliver.Stop(req, format, &policy.Blocker{
			Stop: policy.StopTerminal, Reason: "transport.Config." + t.invalid.Error(), Next: "correct that setting",
		}, nil)
	}
	if format == 0 {
		return t.other(req, lazyPayload(req))
	}
	c := &modelCall{transport: t, req: req}
	if err := c.body.load(req); err != nil {
		return nil, err
	}
	if len(c.body.data) == 0 && req.ContentLength > 0 { // langchaingo's Mistral client does this
		c.body.close()
		return deliver.Stop(req, format, &policy.Blocker{
			Stop: policy.StopRepeat, Reason: "the client sent a failed request again, with its body already read",
			Next: "switch off its retries, as with mistral.WithMaxRetries(1)",
		}, nil)
	}
	if !c.read(format) {
		return t.other(req, c.body)
	}
	defer c.body.close()
	if routes := t.routesFor(c); len(routes) > 0 {
		return t.route(c, routes)
	}
	return c.respond(req, c.run(req.Context()))
}

// send makes one attempt's request under w. If there is no response, it ends w and says why in r.
func (t *Transport) send(w *watchdog, req *http.Request, body *payload, r *task.Result) (*http.Response, error) {
	w.req = *req.WithContext(w.ctx)
	if err := body.attach(&w.req); err != nil {
		*r = unsendable(err)
		w.end()
		return nil, err
	}
	resp, err := t.config.Base.RoundTrip(&w.req)
	if err != nil {
		*r = noReply(w, err)
		w.end()
		return nil, err
	}
	w.watch(resp)
	return resp, nil
}

// Lanes describes each lane, for a status page.
func (t *Transport) Lanes() []pace.Status { return t.lanes.Snapshot() }

// CloseIdleConnections closes those of the base transport, if it keeps any.
func (t *Transport) CloseIdleConnections() {
	if base, ok := t.config.Base.(interface{ CloseIdleConnections() }); ok {
		base.CloseIdleConnections()
	}
}

// Stopped returns the stop that a model call's response carries, for programs that use net/http
// with no SDK.
func Stopped(resp *http.Response) (*policy.Blocker, bool) {
	return policy.AsBlocker(errors.New(resp.Header.Get(deliver.Header)))
}

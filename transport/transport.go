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
	"errors"
	"net/http"
	"sync"

	"github.com/retrywise-go/retrywise/internal/bound"
	"github.com/retrywise-go/retrywise/internal/deliver"
	"github.com/retrywise-go/retrywise/internal/failover"
	"github.com/retrywise-go/retrywise/internal/lane"
	"github.com/retrywise-go/retrywise/internal/loop"
	"github.com/retrywise-go/retrywise/internal/wire"
	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/task"
)

// A Transport is an http.RoundTripper that is safe for concurrent use. Its lanes are its own, so
// one Transport should serve all the calls that share a key. It runs no goroutine between calls,
// and needs no closing. The zero Transport is that of the zero [Config].
type Transport struct {
	once    sync.Once
	config  Config
	options *Options
	invalid error
	routes  []route
	pools   pools
	lanes   *lane.Lanes
	roster  failover.Roster

	connections connections
	desk        loop.Desk
	silences    loop.Silences

	calibration, roughCalibration wire.Calibration
	finishes                      finishMemory
	memory                        bound.Memory
	jobs                          jobs
}

// New returns a Transport.
func New(c Config) *Transport {
	t := &Transport{config: c}
	t.once.Do(t.init)
	return t
}

// originalTransport is the base of a zero Transport that has itself been made http.DefaultTransport.
var originalTransport = http.DefaultTransport

func (t *Transport) init() {
	c := &t.config
	if t.invalid = c.validate(); t.invalid == nil {
		t.routes, t.invalid = parseRoutes(c.Fallback)
	}
	if t.invalid == nil {
		t.pools, t.invalid = parsePools(c.Pools)
	}
	t.connections.base = bypass(c.Base)
	if base, ours := t.connections.base.(*Transport); ours && base == t {
		t.connections.base = originalTransport
	}
	t.options = c.options()
	t.lanes = lane.New(lane.Config{Limits: c.Pace, LimitsFor: laneLimits(c.PaceFor, t.pools, c.Pace), RetryRatio: c.RetryRatio, Store: c.Store, Policy: c.Policy})
}

// RoundTrip makes one call, in as many attempts as it needs and is allowed.
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	t.once.Do(t.init)
	format := wire.Match(req.Method, req.URL.Path)
	if t.invalid != nil {
		return misconfigured(req, format, "transport.Config."+t.invalid.Error())
	}
	lapse, refusal := t.lapseOf(req)
	if refusal != nil {
		closeBody(req)
		return deliver.Stop(req, format, refusal, nil)
	}
	ctx := task.WithObservers(req.Context(), t.config.Observers...)
	if format == 0 {
		return t.other(ctx, req, lazyPayload(req), lapse)
	}
	options, err := t.optionsOf(ctx)
	if err != nil {
		return misconfigured(req, format, "transport.Options."+err.Error())
	}
	if t.options.holdsStreams() { // a transport below may take the call over, and must then do the same
		ctx = With(ctx, Options{WholeStreams: options.WholeStreams, CheckReply: options.CheckReply})
	}
	c := &modelCall{transport: t, options: options}
	c.own.request = request{origin: req, req: req}
	body := &c.own.body
	if err := body.load(req); err != nil {
		return nil, err
	}
	if len(body.data) == 0 && req.ContentLength > 0 { // langchaingo's Mistral client does this
		body.close()
		return deliver.Stop(req, format, &policy.Blocker{
			Stop: policy.StopRepeat, Reason: "the client sent a failed request again, with its body already read",
			Next: "switch off its retries, as with mistral.WithMaxRetries(1)",
		}, nil)
	}
	if !c.read(ctx, format) {
		return t.other(ctx, req, *body, lapse)
	}
	defer body.close()
	p := t.pools.serving(req.URL, c.info.Model)
	if refusal := p.unsignable(req); refusal != nil {
		return deliver.Stop(req, format, refusal, nil)
	}
	return c.respond(c.frame.Run(ctx, c.call(lapse, p)))
}

func misconfigured(req *http.Request, format wire.Format, reason string) (*http.Response, error) {
	closeBody(req)
	return deliver.Stop(req, format, &policy.Blocker{Stop: policy.StopTerminal, Reason: reason, Next: "correct that setting"}, nil)
}

// Client returns a new http.Client over t. Give each SDK its own: Google's add their credentials to
// the one that they are given.
func (t *Transport) Client() *http.Client { return &http.Client{Transport: t} }

// Lanes describes each lane, for a status page.
func (t *Transport) Lanes() []pace.Status {
	t.once.Do(t.init)
	lanes := t.lanes.Snapshot()
	for _, p := range t.pools {
		lanes = p.Describe(lanes)
	}
	return lanes
}

// CloseIdleConnections closes those of the base transport, if it keeps any.
func (t *Transport) CloseIdleConnections() {
	t.once.Do(t.init)
	t.connections.CloseIdleConnections()
}

// Stopped returns the stop that a model call's response carries, for programs that use net/http
// with no SDK. resp may be nil, as it is beside an error.
func Stopped(resp *http.Response) (*policy.Blocker, bool) {
	if resp == nil {
		return nil, false
	}
	return policy.AsBlocker(errors.New(resp.Header.Get(deliver.Header)))
}

func (t *modelTarget) Roster() *failover.Roster { return &t.call.transport.roster }

package lane

import (
	"encoding/json"
	"time"

	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/policy"
)

// health is what keeps a whole lane from sending: its learner's hold, an outage or a closure.
type health struct {
	lane    *lane
	outage  *outage
	closure *closure

	lastGood uint64       // the latest attempt that succeeded or ended a closure
	probing  uint64       // the attempt in flight that tests a closure or an outage, or 0
	latest   policy.Class // of the failures
	unsure   bool         // the latest reply may have meant that a quota is spent
}

func (h *health) sound() bool { return h.lane.learner == nil && h.outage == nil && h.closure == nil }

// A pause is the gravest of the three that is in force.
type pause struct {
	state pace.State
	cause *policy.Failure
	// The next attempt may go at until, and calls can expect to at ready.
	until, ready time.Time
	// stops says that calls do not wait for a closure, or that retries do not for an outage.
	stops bool
}

func (h *health) pause(now time.Time) pause {
	p := pause{state: pace.Open}
	if n := h.lane.learner; n != nil && now.Before(n.hold.until) {
		p = pause{state: pace.Held, cause: &n.hold.cause, until: n.hold.until, ready: n.hold.until}
		if n.hold.tests > 0 { // a test has confirmed the hint
			p.ready = later(p.ready, p.cause.ReadyAt)
		}
	}
	if o := h.outage; o.isProbing() {
		if p = (pause{pace.Held, &o.cause, later(p.until, o.nextProbe), later(p.ready, o.nextProbe), o.lasting}); o.newCalls >= newCallProbes {
			p.state = pace.Down
		}
	}
	if c := h.closure; c != nil {
		p = pause{state: pace.Closed, cause: c.failure(), until: c.NextProbe, stops: !c.reopening(now)}
		if h.probing != 0 && !c.doubtedUntil.IsZero() {
			p.until, p.stops = c.doubtedUntil, false
		}
	}
	return p
}

// partOfProbe reports whether a probe may be waiting for d, which then goes as the probe did.
func (h *health) partOfProbe(d *Request) bool { return d.Nested && h.probing != 0 }

// delay returns how long d must wait for the pause. A last attempt does not probe a young outage:
// a lane with few callers would otherwise spend all their attempts on one that was about to end.
func (h *health) delay(d *Request, now time.Time) (wait time.Duration) {
	if h.sound() || h.partOfProbe(d) {
		return 0
	}
	if o, c := h.outage, h.lane.config; d.Last && d.Patience.IsZero() && o.isProbing() {
		wait = d.affordable(min(shortOutage*c.outageBackoff, c.maxWait)-now.Sub(o.began), now)
	}
	return max(wait, h.pause(now).until.Sub(now))
}

// sent counts an attempt that leaves now.
func (h *health) sent(d *Request, t *Ticket) {
	if h.partOfProbe(d) {
		return
	}
	if h.outage.isProbing() {
		h.outage.probe(t.Sent, h.lane.config.outageBackoff)
		h.probing = t.number
	}
	if h.closure != nil && !t.Sent.Before(h.closure.NextProbe) {
		h.closure, h.probing, t.probe = h.closure.probed(t.Sent), t.number, true
	}
}

func (h *health) succeeded(t *Ticket) {
	if h.lastGood, h.unsure = max(h.lastGood, t.number), false; h.outage != nil && t.number > h.outage.first {
		h.outage = nil
	}
	h.reopen(t)
}

// reopen ends the closure if t was its probe.
func (h *health) reopen(t *Ticket) {
	if t.probe {
		h.closure, h.lastGood, t.probe = nil, max(h.lastGood, t.number), false
	}
}

// failed learns from t's failure, and returns the end of the pause that this began or extended.
func (h *health) failed(t *Ticket, r *Result) (heldUntil time.Time) {
	l, f, now := h.lane, r.Failure, h.lane.now
	before, closed := h.pause(now), h.closure
	switch h.latest = f.Class; {
	case f.Narrow:
	case f.Class == policy.Throttled:
		h.reopen(t) // a provider with no quota left would have said so
		// A lane that has met nothing but throttles for MaxWait is down.
		if hold := l.throttled(t, f); hold.tests > 1 && hold.run >= downRun && now.Sub(hold.since) >= l.config.maxWait {
			h.outage = &outage{first: l.sent, latest: now, cause: f, probing: true, lasting: true, newCalls: newCallProbes}
		}
	case f.Class == policy.Unavailable:
		h.unavailable(t, r, now)
	case f.Class == policy.Quota, f.Class == policy.Billing:
		l.rates.forecast = nil // the closure has the last word, and no header may come to correct a forecast
		h.close(t, &f, now)
	}
	p := h.pause(now)
	changed := h.closure != closed || !p.until.Equal(before.until)
	if changed || p.state != before.state || p.ready.After(before.ready) {
		l.turnAway()
	}
	if !changed || !p.until.After(now) {
		return heldUntil
	}
	return p.until
}

const (
	// outageFailures is how many failures in a row, of at least two requests, make an outage.
	outageFailures = 5
	// downRun is how many throttles in a row a lane must meet to be down. Frequent strays can make fewer last as long.
	downRun = 10
	// sameFailures is how many of one request do, when many calls send it.
	sameFailures = 16
	// newCallProbes is how many new calls must fail as probes before the lane counts as down. Until
	// then the fault may lie with the requests that have been probing.
	newCallProbes = 4
	// These are in units of the table's backoff for an outage.
	longestProbeGap = 20
	shortOutage     = 50
)

// An outage is a run of failures, and the probing that follows if it is long enough.
//
// Failures are heard much sooner than successes, so a run is in the order of sending. A success
// that was sent before the run began does not end it.
type outage struct {
	failures int
	first    uint64 // the number of the run's first attempt
	request  uint64 // the hash of its request
	varied   bool   // another request has failed too
	began    time.Time
	latest   time.Time
	cause    policy.Failure

	probing   bool
	lasting   bool // it has lasted for MaxWait, so retries stop rather than wait
	newCalls  int  // that have since failed as probes
	gap       time.Duration
	nextProbe time.Time
}

// isProbing allows a nil o.
func (o *outage) isProbing() bool { return o != nil && o.probing }

// unavailable counts an attempt that found the provider unavailable.
func (h *health) unavailable(t *Ticket, r *Result, now time.Time) {
	if t.number < h.lastGood {
		return
	}
	if h.outage == nil {
		h.outage = &outage{first: t.number, request: r.Request, began: now}
	}
	o, c := h.outage, h.lane.config
	o.failures++
	o.first, o.latest, o.cause = min(o.first, t.number), now, r.Failure
	o.varied = o.varied || r.Request != o.request || o.failures >= sameFailures
	// Attempts that are still unanswered may be succeeding, so most must have failed.
	switch enough := o.failures >= outageFailures && 2*uint64(o.failures) > h.lane.sent-o.first; {
	case !o.probing && (!o.varied || !enough):
		return
	case !o.lasting && now.Sub(o.began) >= c.maxWait:
		o.lasting, o.gap, o.nextProbe = true, 0, now.Add(c.outageBackoff)
	case !o.probing:
		o.probe(now, c.outageBackoff)
	case o.lasting && !t.retry:
		o.newCalls++
	}
	o.probing, o.nextProbe = true, later(o.nextProbe, now.Add(min(r.Failure.ReadyAt.Sub(now), memory)))
}

// probe schedules the probe after one that leaves now. It does not wait for that one's answer.
func (o *outage) probe(now time.Time, backoff time.Duration) {
	o.gap = min(2*max(o.gap, backoff), longestProbeGap*backoff)
	o.nextProbe = now.Add(o.gap)
}

const (
	closureVersion   = 1
	firstClosedGap   = time.Minute
	longestClosedGap = 15 * time.Minute
	// reopeningGap is the time between probes once ReadyAt has passed.
	reopeningGap   = 5 * time.Second
	firstProbeWait = 2 * time.Second
)

// A closure is the state of a lane whose quota or balance is spent. It is also the record that a
// Store keeps, so its JSON must stay readable. It is replaced rather than changed, which tells the
// lane's link that there is something to save.
type closure struct {
	Version     int           `json:"v"`
	Class       policy.Class  `json:"class"`
	Status      int           `json:"status,omitempty"`
	Code        string        `json:"code,omitempty"`
	Unit        policy.Unit   `json:"unit,omitempty"`
	Window      time.Duration `json:"window_ns,omitempty"`
	ReadyAt     time.Time     `json:"ready_at,omitzero"`
	ReadySource string        `json:"ready_source,omitempty"`
	Gap         time.Duration `json:"gap_ns"`
	NextProbe   time.Time     `json:"next_probe"`

	// doubtedUntil is set for the first probe. One reply may be wrong, so calls wait for that probe
	// rather than stop, and follow it at this time unless it has been refused.
	doubtedUntil time.Time
}

// parseClosure returns nil for a record that it cannot read. The provider will say again if the
// lane is closed.
func parseClosure(record string) *closure {
	c := new(closure)
	if json.Unmarshal([]byte(record), c) != nil || c.Version != closureVersion ||
		c.Class != policy.Quota && c.Class != policy.Billing {
		return nil
	}
	c.Gap = min(max(c.Gap, firstClosedGap), longestClosedGap)
	return c
}

func (c *closure) failure() *policy.Failure {
	return &policy.Failure{
		Class: c.Class, Status: c.Status, Code: c.Code, ReadyAt: c.ReadyAt, ReadySource: c.ReadySource,
		Limit: policy.Limit{Unit: c.Unit, Window: c.Window},
	}
}

// reopening reports whether the provider's own time has come. Callers that were told to come back
// at that time then wait for the probe, rather than stop again.
func (c *closure) reopening(now time.Time) bool {
	return !c.ReadyAt.IsZero() && !now.Before(c.ReadyAt)
}

// scheduled returns c with its next probe one gap from now, or at ReadyAt if that comes first.
func (c closure) scheduled(gap time.Duration, now time.Time) *closure {
	now = now.Round(0) // the wall clock goes on while the machine sleeps, as the provider's does
	c.Gap, c.NextProbe = gap, now.Add(gap)
	if c.reopening(now) {
		c.NextProbe = now.Add(reopeningGap)
	} else if c.reopening(c.NextProbe) {
		c.NextProbe = c.ReadyAt
	}
	return &c
}

// close closes the lane. Attempts that were already in flight do not change its schedule.
func (h *health) close(t *Ticket, f *policy.Failure, now time.Time) {
	c := closure{Version: closureVersion, Class: f.Class, Status: f.Status, Code: f.Code, Unit: f.Limit.Unit, Window: f.Limit.Window}
	if f.ReadyAt.After(now) {
		c.ReadyAt, c.ReadySource = f.ReadyAt, f.ReadySource
	}
	switch {
	case t.number < h.lastGood && !t.probe:
	case h.closure != nil && t.probe:
		h.closure = c.scheduled(h.closure.Gap, now)
	case f.Unsure && !h.unsure:
		h.unsure = true // weak evidence needs a second reply
	case h.closure == nil:
		h.closure = c.scheduled(firstClosedGap, now)
	}
	t.probe = false
}

// probed returns c after a probe that leaves now.
func (c closure) probed(now time.Time) *closure {
	if c.doubtedUntil = (time.Time{}); c.Gap == firstClosedGap {
		c.doubtedUntil = now.Add(firstProbeWait)
	}
	return c.scheduled(min(2*c.Gap, longestClosedGap), now)
}

// repeatProbe lets another probe go at once.
func (h *health) repeatProbe() {
	if h.closure != nil {
		c := *h.closure
		c.Gap, c.NextProbe, h.closure = max(c.Gap/2, firstClosedGap), h.lane.now.Round(0), &c
	}
}

package lane

import (
	"time"

	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/policy"
)

// health is what keeps a whole lane from sending: its learner's hold, an outage or a closure.
type health struct {
	lane    *lane
	outage  *outage
	closure *closure

	lastGood  uint64       // the latest attempt that succeeded or ended a closure
	probing   uint64       // the attempt in flight that tests a closure or an outage, or 0
	latest    policy.Class // of the failures
	busyUntil time.Time    // a provider that fails again so soon after an outage is busy, so its failures count as throttles
	unsure    bool         // the latest reply may have meant that a quota is spent
}

func (h *health) sound() bool { return h.lane.learner == nil && h.outage == nil && h.closure == nil }

// busy reports whether the latest failure found the provider unavailable again, soon after an outage.
func (h *health) busy() bool { return h.latest == policy.Unavailable && h.lane.now.Before(h.busyUntil) }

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
	h.lastGood, h.unsure = max(h.lastGood, t.number), false
	if o := h.outage; o != nil && t.number > o.first {
		if h.outage = nil; o.probing {
			h.busyUntil = h.lane.now.Add(memory)
		}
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
		h.refused(t, f, now)
	case h.busy() && now.Sub(t.Sent) < longestLag:
		h.busyUntil, f.SharedPool = now.Add(memory), false // a small server is "overloaded" by its one caller
		h.refused(t, f, now)
	case f.Class == policy.Unavailable:
		h.unavailable(t, r, now)
	case f.Class == policy.Quota, f.Class == policy.Billing:
		l.rates.Forget(0, now) // the closure has the last word, and no header may come to correct a forecast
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

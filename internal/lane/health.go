package lane

import (
	"time"

	"github.com/retrywise-go/retrywise/internal/learn"
	"github.com/retrywise-go/retrywise/internal/span"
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

func (h *health) sound() bool { return !h.lane.learned.Taught() && h.outage == nil && h.closure == nil }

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
	if cause, until, ready := h.lane.learned.Hold(now); cause != nil {
		p = pause{state: pace.Held, cause: cause, until: until, ready: ready}
	}
	if o := h.outage; o.isProbing() {
		p = pause{state: pace.Held, cause: &o.cause, until: span.Later(p.until, o.nextProbe), ready: span.Later(p.ready, o.nextProbe), stops: o.lasting}
		if o.newCalls >= newCallProbes {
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
		wait = learn.Affordable(min(shortOutage*c.outageBackoff, c.maxWait)-now.Sub(o.began), d.left(now))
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
		h.probing = t.mark.Number
	}
	if h.closure != nil && !t.Sent.Before(h.closure.NextProbe) {
		h.closure, h.probing, t.probe = h.closure.probed(t.Sent), t.mark.Number, true
	}
}

// ended notes that t is no longer in flight. If it was an outage's probe and was never sent, another may go.
func (h *health) ended(t *Ticket, sent bool) {
	if h.probing != t.mark.Number {
		return
	}
	h.probing = 0
	if !sent && h.outage != nil {
		h.outage.nextProbe = h.lane.now
	}
}

func (h *health) succeeded(t *Ticket) {
	h.lastGood, h.unsure = max(h.lastGood, t.mark.Number), false
	if o := h.outage; o != nil && t.mark.Number > o.first {
		h.outage = nil
		if o.probing {
			h.busyUntil = h.lane.now.Add(learn.Memory)
		}
	}
	h.reopen(t)
}

// reopen ends the closure if t was its probe.
func (h *health) reopen(t *Ticket) {
	if t.probe {
		h.closure, h.lastGood, t.probe = nil, max(h.lastGood, t.mark.Number), false
	}
}

// failed learns from t's failure, and returns the end of the pause that this began or extended.
func (h *health) failed(t *Ticket, r *Result) (heldUntil time.Time) {
	l, f, now := h.lane, r.Failure, h.lane.now
	before, closed := h.pause(now), h.closure
	h.latest = f.Class
	switch {
	case f.Narrow:
	case f.Class == policy.Throttled:
		h.reopen(t) // a provider with no quota left would have said so
		h.refused(t, f, now)
	case h.busy() && now.Sub(t.Sent) < learn.SlowestRefusal:
		h.busyUntil, f.SharedPool = now.Add(learn.Memory), false // a small server is "overloaded" by its one caller
		h.refused(t, f, now)
	case f.Class == policy.Unavailable:
		h.unavailable(t, r, now)
	case closes(f.Class):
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

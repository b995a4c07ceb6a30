package lane

import (
	"time"

	"github.com/retrywise-go/retrywise/pace"
)

// health is what failures have taught a lane: what throttles say of its limits, and whether
// it is probing an outage or closed. A healthy lane has none of the three.
type health struct {
	config *Config
	*traffic

	learner *learner
	outage  *outage
	closure *closure

	lastGood   uint64 // the latest attempt that succeeded
	probing    uint64 // the attempt in flight that tests a closure or an outage, or 0
	unsure     bool   // the latest reply may have meant that a quota is spent
	reopenedBy uint64 // the probe that last ended a closure
	unsaved    bool   // the closure is newer than the store's record
	edition    int    // counts changes of the closure, so that a slow read cannot undo one
}

func (h *health) state(now time.Time) pace.State {
	switch {
	case h.closure != nil:
		return pace.Closed
	case h.outage != nil && h.outage.down():
		return pace.Down
	case h.outage.isProbing(), now.Before(h.heldUntil()):
		return pace.Held
	}
	return pace.Open
}

// learnFrom returns the learner, which begins with t if there is none.
func (h *health) learnFrom(t *Ticket) *learner {
	if h.learner == nil {
		h.learner = newLearner(h.config, h.traffic, t.number, t.sent)
	}
	return h.learner
}

// heldUntil returns the end of the latest pause that throttles have caused, or the zero time.
func (h *health) heldUntil() time.Time {
	if h.learner == nil {
		return time.Time{}
	}
	return h.learner.hold.until
}

// partOfProbe reports whether a probe may be waiting for d, which then goes as the probe did.
func (h *health) partOfProbe(d *Request) bool { return d.Nested && h.probing != 0 }

// probeDelay returns how long d must wait for an outage or a closure.
func (h *health) probeDelay(d *Request, now time.Time) (wait time.Duration) {
	if h.partOfProbe(d) {
		return 0
	}
	if h.outage.isProbing() {
		wait = max(h.outage.nextProbe.Sub(now), h.lastProbeDelay(d, now))
	}
	if h.closure != nil {
		wait = max(wait, h.closure.opensAt(h.probing != 0).Sub(now))
	}
	return wait
}

// noteSent counts an attempt that leaves now, and reports whether it probes a closure.
func (h *health) noteSent(d *Request, now time.Time) (probe bool) {
	if h.partOfProbe(d) {
		return false
	}
	if h.outage.isProbing() {
		h.outage.probe(now, h.config.OutageBackoff)
		h.probing = h.sent
	}
	if h.closure == nil || now.Before(h.closure.NextProbe) {
		return false
	}
	h.probeClosure(now)
	h.probing = h.sent
	return true
}

func (h *health) succeeded(t *Ticket) {
	h.lastGood = max(h.lastGood, t.number)
	if h.outage != nil && t.number > h.outage.first {
		h.outage = nil
	}
	h.unsure = false
	if t.probe {
		h.reopen(t)
	}
}

func (h *health) closureChanged() {
	h.unsaved = true
	h.edition++
}

package lane

import (
	"time"

	"github.com/retrywise-go/retrywise/pace"
)

// health is what failures have taught a lane: whether it is held by throttles, probing an outage,
// or closed. A healthy lane has none of the three.
type health struct {
	config *Config
	*traffic

	hold    *hold
	outage  *outage
	closure *closure

	lastGood   uint64 // the latest attempt that succeeded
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

// delay returns how long d must wait in all, given its wait for the rates.
func (h *health) delay(d *demand, wait time.Duration, queued int, now time.Time) time.Duration {
	if h.hold != nil {
		wait = max(wait, h.hold.until.Sub(now))
		if wait == 0 {
			h.resume(now)
			wait = max(h.hold.adaptive.delay(now), h.lastAttemptDelay(d, queued, now))
		}
	}
	if h.outage.isProbing() {
		wait = max(wait, h.outage.nextProbe.Sub(now), h.lastProbeDelay(d, now))
	}
	if h.closure != nil {
		wait = max(wait, h.closure.NextProbe.Sub(now))
	}
	return wait
}

// noteSent counts an attempt that leaves now, and reports whether it probes a closure.
func (h *health) noteSent(d *demand, queued int, now time.Time) (probe bool) {
	if h.hold != nil {
		h.hold.sent(d, now, now.Sub(h.lastSent), queued)
	}
	if h.outage.isProbing() {
		h.outage.probe(now, h.config.OutageBackoff)
	}
	if h.closure != nil {
		h.probeClosure(now)
	}
	return h.closure != nil
}

func (h *health) succeeded(t *Ticket) {
	h.lastGood = max(h.lastGood, t.number)
	if h.outage != nil && t.number > h.outage.first {
		h.outage = nil
	}
	if h.hold != nil {
		h.hold.succeeded(t.number)
	}
	if t.probe {
		h.reopen(t)
	}
}

func (h *health) closureChanged() {
	h.unsaved = true
	h.edition++
}

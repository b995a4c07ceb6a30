package lane

import "time"

// longestIdle is the most that a lane idles in order to make room for a last attempt.
const longestIdle = 30 * time.Second

// overtaker returns a waiter whose deadline is too near to wait while w is protected, or nil.
// A last attempt gives way for at most MaxWait, so a flow of such calls cannot starve it.
func (l *lane) overtaker(w *waiter, now time.Time) *waiter {
	if !w.last || now.Sub(w.since) > l.config.MaxWait {
		return nil
	}
	near := now.Add(2 * longestIdle)
	if !w.deadline.IsZero() && w.deadline.Before(near) {
		near = w.deadline
	}
	return l.queue.dueBefore(near)
}

// standsAside reports whether a last attempt should let other calls go first for a while. Until
// the pace is settled, a short hint is not to be trusted: the burst that emptied the provider's
// bucket may still be charged for its output.
func (h *hold) standsAside(w *waiter, now time.Time) bool {
	const while, shortHint = 4 * time.Second, 10 * time.Second
	doubtful := !h.adaptive.settled() && h.length < shortHint
	hasTime := now.Sub(w.since) < while && (w.deadline.IsZero() || w.deadline.Sub(now) > 4*while)
	return w.last && doubtful && hasTime
}

// lastAttemptDelay protects the calls that one more throttle would end.
func (h *health) lastAttemptDelay(d *demand, queued int, now time.Time) time.Duration {
	return d.affordable(h.precaution(d, queued, now), now)
}

// lastProbeDelay keeps a last attempt from probing a young outage. A lane with few callers would
// otherwise spend all their attempts on one that was about to end.
func (h *health) lastProbeDelay(d *demand, now time.Time) time.Duration {
	if !d.last || !d.patience.IsZero() || h.outage.lasting {
		return 0
	}
	grown := h.outage.began.Add(min(shortOutage*h.config.OutageBackoff, h.config.MaxWait))
	return d.affordable(max(grown.Sub(now), 0), now)
}

// affordable returns a wait that is only a precaution, or 0 if it would take more than half of the
// time that d has left.
func (d *demand) affordable(wait time.Duration, now time.Time) time.Duration {
	if !d.deadline.IsZero() && wait > d.deadline.Sub(now)/2 {
		return 0
	}
	return wait
}

// precaution lets a last attempt go only when the lane has been idle for long enough to have room
// for it, even at a rate that is too high. Other attempts leave it the room that it was promised.
func (h *health) precaution(d *demand, queued int, now time.Time) time.Duration {
	hold := h.hold
	if !d.last {
		return max(hold.keptUntil.Sub(now), 0)
	}
	if queued <= 1 && h.inFlight == 0 && h.sent < hold.first {
		return 0 // alone in the lane, it has had its own wait
	}
	const promisedIdle = 3 * time.Second
	idle, since := hold.adaptive.roomFor(d.input+d.cap), later(h.lastSent, hold.until)
	if !hold.adaptive.settled() {
		idle = max(idle, h.config.ThrottleBackoff)
	}
	if h.sent < hold.first && !hold.blind {
		idle = min(idle, promisedIdle) // nothing has been sent since the provider promised room
	}
	return max(min(idle, longestIdle, h.config.MaxWait)-now.Sub(since), 0)
}

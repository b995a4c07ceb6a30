package lane

import (
	"time"

	"github.com/retrywise-go/retrywise/policy"
)

// maxDoublings bounds the growth of a hold that has no hint.
const maxDoublings = 4

// A hold is the pause that throttles put on a lane, and what is remembered of it afterwards. The
// time from the end of one hold to the end of the next is a round.
type hold struct {
	adaptive adaptive

	until  time.Time
	cause  policy.Failure
	length time.Duration // of the longest recent hold

	pending bool      // the round has been throttled, and is not yet summed up
	first   uint64    // the number of the round's first attempt
	began   time.Time // when the round began
	refused int       // throttles heard in the round

	rejectedInARow int       // rounds in a row in which nothing was accepted
	rejectedSince  time.Time // the first throttle of those rounds
	blind          bool      // nothing says that the next attempt will pass

	// A call that was throttled on a retry sleeps out its hint, plus jitter. The room that the
	// hint promised is kept for it until then.
	keptUntil time.Time
}

// throttled holds the lane for the throttle that t met, and learns from it. A throttle that a known
// limit explains is no reason to adapt the pace.
func (h *health) throttled(t *Ticket, f *policy.Failure, explained bool, now time.Time) Hold {
	if t.probe {
		h.reopen(t) // a provider with no quota left would have said so
	}
	hold := h.ensureHold(now)
	fresh := !hold.pending && t.number >= hold.first
	if fresh {
		if hold.rejectedInARow == 0 || hold.adaptive.paced() && t.number > hold.first+1 {
			hold.rejectedInARow, hold.rejectedSince = 0, now
		}
		hold.pending = true
		hold.length /= 2
	}
	hold.refused++
	hold.adaptive.refused(h.sent-t.number, now.Sub(t.sent), !explained && !f.SharedPool)

	wait := f.ReadyAt.Sub(now)
	hinted := !f.ReadyAt.IsZero()
	switch {
	case hinted && t.mayReturn:
		hold.keptUntil = later(hold.keptUntil, now.Add(wait+min(wait/10, time.Second)+time.Millisecond))
	case !hinted && !fresh:
		return Hold{} // one throttle speaks for everything that was already sent
	case !hinted:
		wait = h.unhintedHold()
	}
	if fresh && hold.rejectedInARow > 0 && now.Sub(hold.rejectedSince) >= h.config.MaxWait {
		h.giveUp(f, now)
	}
	return h.holdFor(max(wait, 0), f, now)
}

func (h *health) ensureHold(now time.Time) *hold {
	if h.hold == nil {
		h.hold = &hold{began: now}
	}
	return h.hold
}

// heldUntil returns the end of the latest hold, or the zero time.
func (h *health) heldUntil() time.Time {
	if h.hold == nil {
		return time.Time{}
	}
	return h.hold.until
}

func (h *health) unhintedHold() time.Duration {
	wait := h.config.ThrottleBackoff << min(h.hold.rejectedInARow, maxDoublings)
	if h.hold.rejectedInARow == 0 { // others are being accepted, so a short pause may do
		pause := wait / 4
		if h.hold.adaptive.paced() {
			pause = 2 * h.hold.adaptive.gap()
		}
		wait = min(wait, max(pause, h.hold.adaptive.throttleLag))
	}
	return min(wait, h.config.MaxWait)
}

// holdFor holds the lane for at least wait, and returns the hold if that makes it longer.
func (h *health) holdFor(wait time.Duration, cause *policy.Failure, now time.Time) Hold {
	hold := h.ensureHold(now)
	until := now.Add(wait)
	if !until.After(hold.until) {
		return Hold{}
	}
	hold.until, hold.cause, hold.length = until, *cause, max(hold.length, wait)
	return Hold{Until: until}
}

// resume sums up the round once its hold is over. By then its throttles have been heard, so every
// other attempt of the round was accepted, although its reply may be a long way off.
func (h *health) resume(now time.Time) {
	hold := h.hold
	if !hold.pending {
		return
	}
	accepted := max(int(h.sent+1-max(hold.first, 1))-hold.refused, 0)
	if hold.rejectedInARow++; accepted > 0 {
		hold.rejectedInARow = 0
	}
	hold.adaptive.endRound(accepted, hold.until.Sub(hold.began))
	// A hint is trusted until one proves false.
	hold.blind = hold.cause.ReadyAt.IsZero() || hold.rejectedInARow > 0
	hold.pending, hold.first, hold.began, hold.refused = false, h.sent+1, now, 0
}

// sent counts an attempt that leaves after the lane has been idle, with so many calls queued.
func (h *hold) sent(d *demand, now time.Time, idle time.Duration, queued int) {
	h.adaptive.sent(d.input+d.cap, now, idle)
	if d.attempt > 1 {
		h.adaptive.spaceRetry(now, queued)
	}
	h.blind = false
	if d.last {
		h.keptUntil = time.Time{}
	}
}

func (h *hold) succeeded(number uint64) {
	if number >= h.first {
		h.rejectedInARow = 0
	}
}

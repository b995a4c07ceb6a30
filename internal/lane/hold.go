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

	barren      int       // rounds in a row in which nothing was accepted
	barrenSince time.Time // the first throttle of those rounds
	blind       bool      // nothing says that the next attempt will pass

	// A call that was throttled on a retry sleeps out its hint, plus jitter. The room that the
	// hint promised is kept for it until then.
	keptUntil time.Time
}

// throttled holds the lane for the throttle that t met, and learns from it.
func (l *lane) throttled(t *Ticket, f *policy.Failure, now time.Time) Hold {
	if t.probe {
		l.reopen(t) // a provider with no quota left would have said so
	}
	h := l.ensureHold(now)
	explained := l.learnNamed(t, f.Limit, now) || l.forecast.throttled(t, f.ReadyAt.Sub(now))
	fresh := !h.pending && t.number >= h.first
	if fresh {
		if h.barren == 0 || h.adaptive.paced() && t.number > h.first+1 {
			h.barren, h.barrenSince = 0, now
		}
		h.pending = true
		h.length /= 2
	}
	h.refused++
	h.adaptive.refused(l.sent-t.number, now.Sub(t.sent), !explained && !f.SharedPool)

	wait := f.ReadyAt.Sub(now)
	hinted := !f.ReadyAt.IsZero()
	switch {
	case hinted && t.mayReturn:
		h.keptUntil = later(h.keptUntil, now.Add(wait+min(wait/10, time.Second)+time.Millisecond))
	case !hinted && !fresh:
		return Hold{} // one throttle speaks for everything that was already sent
	case !hinted:
		wait = l.unhintedHold()
	}
	if fresh && h.barren > 0 && now.Sub(h.barrenSince) >= l.config.MaxWait {
		l.giveUp(f, now)
	}
	return l.holdFor(max(wait, 0), f, now)
}

func (l *lane) ensureHold(now time.Time) *hold {
	if l.hold == nil {
		l.hold = &hold{began: now}
	}
	return l.hold
}

// heldUntil returns the end of the latest hold, or the zero time.
func (l *lane) heldUntil() time.Time {
	if l.hold == nil {
		return time.Time{}
	}
	return l.hold.until
}

func (l *lane) unhintedHold() time.Duration {
	wait := l.config.ThrottleBackoff << min(l.hold.barren, maxDoublings)
	if l.hold.barren == 0 { // others are being accepted, so a short pause may do
		pause := wait / 4
		if l.hold.adaptive.paced() {
			pause = 2 * l.hold.adaptive.gap()
		}
		wait = min(wait, max(pause, l.hold.adaptive.hearing))
	}
	return min(wait, l.config.MaxWait)
}

// holdFor holds the lane for at least wait, and returns the hold if that makes it longer.
func (l *lane) holdFor(wait time.Duration, cause *policy.Failure, now time.Time) Hold {
	h := l.ensureHold(now)
	until := now.Add(wait)
	if !until.After(h.until) {
		return Hold{}
	}
	h.until, h.cause, h.length = until, *cause, max(h.length, wait)
	return Hold{Until: until}
}

// resume sums up the round once its hold is over. By then its throttles have been heard, so every
// other attempt of the round was accepted, although its reply may be a long way off.
func (l *lane) resume(now time.Time) {
	h := l.hold
	if !h.pending {
		return
	}
	accepted := max(int(l.sent+1-max(h.first, 1))-h.refused, 0)
	if h.barren++; accepted > 0 {
		h.barren = 0
	}
	h.adaptive.endRound(accepted, h.until.Sub(h.began))
	// A hint is trusted until one proves false.
	h.blind = h.cause.ReadyAt.IsZero() || h.barren > 0
	h.pending, h.first, h.began, h.refused = false, l.sent+1, now, 0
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
		h.barren = 0
	}
}

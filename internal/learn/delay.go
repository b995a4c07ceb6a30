package learn

import (
	"slices"
	"time"

	"github.com/retrywise-go/retrywise/internal/span"
)

const (
	afterRefusal  = 0.2             // gaps before the attempt that follows a refusal
	beforeStandIn = 1.5             // usual gaps between admissions
	slowGap       = time.Second / 3 // a quicker lane would draw too many refusals by doubling its attempts
)

// delay returns how long a must wait if it is next. The hold counts only if held is set.
func (n *learner) delay(a *Attempt, held bool, now time.Time) time.Duration {
	wait := max(span.Scale(n.pacer.gap(), n.gapsBefore(a, now))-now.Sub(n.pacer.last), 0)
	if held {
		wait = max(wait, n.holdDelay(now))
	}
	keepsPace := a.Pressed && !n.strays.undecided()
	if !keepsPace && n.onCredit(a, now) {
		wait = 0
	}
	if room := n.untilRoom(n.perMinute.limit, longestJourney, now); room > 0 {
		wait = max(wait, min(room, n.untilTest(&n.perMinute, a, now)))
	}
	if !a.Nested && n.inFlight.full(n.flow.level) {
		wait = max(wait, n.capDelay(a, now))
	}
	return wait
}

// gapsBefore returns how many of the pace's gaps a leaves after the attempt before it.
func (n *learner) gapsBefore(a *Attempt, now time.Time) float64 {
	refused := n.hold.run > 0 || n.strays.frequent && n.trail.refused > 0
	switch {
	case refused && !n.awaits(), a.Pressed && n.underCap(now): // there is room that no attempt has used
		return afterRefusal
	case a.Pressed && n.doubles():
		return 0.5
	}
	return 1
}

// holdDelay returns the time until the hold's pause is over. Its tests then go one at a time.
func (n *learner) holdDelay(now time.Time) time.Duration {
	wait := n.hold.until.Sub(now)
	if single := n.hold.tests > 0 || n.hold.run > 1 && n.pacer.rate == 0; single && n.awaits() {
		wait = max(wait, n.untilVerdict(now))
	}
	return wait
}

// capDelay returns the time until a may go over the cap in flight.
func (n *learner) capDelay(a *Attempt, now time.Time) time.Duration {
	wait, usual, idle := n.untilTest(&n.inFlight, a, now), span.Seconds(n.trail.gap.Mean), now.Sub(n.pacer.last)
	if a.Pressed && len(n.pending) > 0 && wait != span.Forever { // the place may be free, and the refusal slow
		wait = min(wait, span.Scale(usual, beforeStandIn)-idle)
	}
	return max(wait, min(n.journey(), usual)-idle) // so as to overtake nothing, unless the lane never rests so long
}

// untilRoom returns the time until the attempts of the last minute are under a limit, unless that is 0.
func (n *learner) untilRoom(limit int, margin time.Duration, now time.Time) time.Duration {
	admitted := n.pacer.minute
	switch over := len(admitted) + len(n.pending) - limit; {
	case limit == 0 || over < 0:
		return 0
	case over < len(admitted):
		return time.Minute + margin - now.Sub(admitted[over])
	}
	return n.untilVerdict(now)
}

// reached returns the cap that the next attempt would test, or nil.
func (n *learner) reached(now time.Time) *levelCap {
	switch {
	case n.inFlight.full(n.flow.level):
		return &n.inFlight
	case n.untilRoom(n.perMinute.limit, longestJourney, now) > 0:
		return &n.perMinute
	}
	return nil
}

// untilTest returns the time until a may go over c. Tests go one at a time, and a last attempt is none.
func (n *learner) untilTest(c *levelCap, a *Attempt, now time.Time) time.Duration {
	if a.Last || slices.ContainsFunc(n.pending, func(v verdict) bool { return v.tests == c && !v.known }) {
		return span.Forever
	}
	return c.nextTest.Sub(now)
}

// awaits reports whether an attempt that n guided has no verdict yet. Those of other lanes may never stop coming.
func (n *learner) awaits() bool {
	return slices.ContainsFunc(n.pending, func(v verdict) bool { return !v.foreign })
}

// underCap reports whether a learned cap has room. That tells more than the pace does.
func (n *learner) underCap(now time.Time) bool {
	return n.inFlight.limit+n.perMinute.limit > 0 && n.reached(now) == nil
}

// doubles reports whether attempts should leave twice as often, since a refusal would be heard too late to use its room.
func (n *learner) doubles() bool {
	settled := n.hold.run < 2 && n.pacer.share < startShare
	return n.hearsLate() && settled && n.inFlight.limit == 0
}

// hearsLate reports whether the lane is slow, and a refusal takes much of its gap.
func (n *learner) hearsLate() bool { return n.pacer.gap() > slowGap && n.lag > n.pacer.gap()/3 }

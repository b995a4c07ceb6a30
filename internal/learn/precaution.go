package learn

import (
	"cmp"
	"time"

	"github.com/retrywise-go/retrywise/internal/span"
)

// LongestPrecaution is the most that a lane idles for the sake of any attempt.
const LongestPrecaution = 2 * longestIdle

const (
	// These are in gaps: before a retry, and before a last attempt.
	beforeRetry, beforeLast = 1.5, 3.0
	// settledLead bounds the proven gap, as a multiple of a settled pace's.
	settledLead = 1.5
	// settlingRate is the least pace that makes enough attempts to settle while a last attempt waits.
	settlingRate = 0.25
	// unpacedGap bounds the gap of a lane that has no pace, whose proven rate may only be its callers'.
	unpacedGap = 1500 * time.Millisecond
	// longestIdle is the most that a lane idles in order to make room for a last attempt.
	longestIdle                = time.Minute + hintError
	lightIdle                  = 750 * time.Millisecond // and for a call of a light party
	standAside, unsettledAside = 10 * time.Second, 30 * time.Second
)

// Aside returns how much longer a last attempt lets others go first. The attempts in flight may be why
// it was refused, by the places that they hold or the output that they have yet to be charged for.
func (l *Lane) Aside(a *Attempt, now time.Time) time.Duration {
	n, joint := l.guide(now), l.Account.learner
	wait := min(cmp.Or(a.SlowReply*3/2, span.Forever), standAside)
	switch {
	case !a.Last, a.Nested, a.Pressed, l.Account.level == 0, n == nil, n.strays.frequent:
		return 0
	case n.inFlight.suspects(n.flow.level), joint.isJoint() && joint.inFlight.suspects(l.Account.level):
		wait = Memory
	case n.pacer.share > unsettledShare: // saved-up room may still inflate the pace
		wait = unsettledAside
	}
	return Affordable(wait-now.Sub(a.Since), a.Left)
}

// Unsettled reports whether a last attempt would need a far longer rest now than once other attempts have found the limit.
func (l *Lane) Unsettled(now time.Time) bool {
	n := l.guide(now)
	if n == nil || n.pacer.rate < settlingRate || n.strays.doubt >= enoughDoubt { // the pace would not settle soon
		return false
	}
	return !n.pacer.settled() || n.tooSoon > span.Scale(n.pacer.gap(), settledLead)
}

// precaution returns how long a should wait by what n knows, so that no call runs out of attempts.
// The lane finds the limit with first attempts. It leaves more room before a retry, and most before a last one.
func (l *Lane) precaution(n *learner, a *Attempt, now time.Time) (wait time.Duration) {
	p := &n.pacer
	idle, shut := now.Sub(p.last), p.last.Sub(n.hold.since)
	blind := n.hold.tests > 0 && n.hold.cause.ReadyAt.IsZero()
	switch {
	case a.Pressed, l.guide(now).strays.frequent, n.onCredit(a, now):
	case a.Retry && n.hearsWave():
		wait = n.untilVerdict(now)
	case blind && time.Minute < shut && shut < l.Account.MaxWait:
		wait = min(shut, LongestPrecaution) - idle // a window would have opened, so the tests may be what keeps the limit spent
	case a.Last:
		wait = n.restBeforeLast(a, n == l.guide(now), now)
		if n.joint && Affordable(wait, a.Left) > 0 {
			n.keptUntil = now.Add(wait + time.Millisecond)
		}
		if hint := n.trail.ready.Sub(now); hint <= longestPause && now.Sub(a.Since) < Memory { // a spent model's hints may never end
			wait = max(wait, hint)
		}
	case now.Before(n.keptUntil):
		wait = n.keptUntil.Sub(now)
	case a.Light:
		wait = min(span.Scale(p.gap(), beforeLast), lightIdle) - idle
	case a.Retry:
		wait = span.Scale(p.gap(), beforeRetry) - idle
	}
	return Affordable(wait, a.Left)
}

// restBeforeLast returns how much longer a lane, which n may guide, must idle until n's limit surely has room for a.
func (n *learner) restBeforeLast(a *Attempt, guides bool, now time.Time) (wait time.Duration) {
	p := &n.pacer
	most := float64(lead)
	if p.settled() {
		most = settledLead
	}
	gap := max(p.gap(), min(span.ToGain(1, p.proven()), span.Scale(p.gap(), most)))
	if p.rate == 0 && guides && (n.hold.run == 0 || n.awaits()) {
		gap = min(span.ToGain(1, p.proven()), unpacedGap)
	}
	if guides || !n.hold.cause.ReadyAt.IsZero() { // with no hint, a shared limit looks like a lane's own slow one
		wait = Affordable(n.untilRoom(n.hold.window, hintError, now), a.Left)
		// The rests of a lane that its account guides may only be the gaps between its calls, so a hint says more.
		if guides || n.trail.ready.IsZero() || n.awaits() {
			gap = max(gap, n.tooSoon)
		}
	}
	rest := max(span.Scale(gap, beforeLast*max(a.Size, 1)), n.journey())
	return max(wait, min(rest, longestIdle)-now.Sub(span.Later(p.last, n.emptied)))
}

// Affordable returns a wait that is only a precaution, or 0 if it would take more than half of the
// time that a call has left.
func Affordable(wait, left time.Duration) time.Duration {
	if wait > left/2 {
		return 0
	}
	return max(wait, 0)
}

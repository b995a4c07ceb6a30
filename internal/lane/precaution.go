package lane

import (
	"cmp"
	"time"

	"github.com/retrywise-go/retrywise/internal/ratelimit"
)

const (
	// These are in gaps: before a retry, and before a last attempt.
	beforeRetry, beforeLast = 1.5, 3.0
	// longestIdle is the most that a lane idles in order to make room for a last attempt.
	longestIdle                = time.Minute + hintError
	lightIdle                  = 750 * time.Millisecond // and for a call of a light party
	standAside, unsettledAside = 10 * time.Second, 30 * time.Second
)

// aside returns how much longer a last attempt lets others go first. The attempts in flight may be why
// it was refused, by the places that they hold or the output that they have yet to be charged for.
func (l *lane) aside(d *Request) time.Duration {
	if !d.Last || d.NestedInAccount || l.account.level == 0 {
		return 0
	}
	n, a := l.guide(), l.account
	span := min(cmp.Or(l.backlog.replies*3/2, forever), standAside)
	switch {
	case n == nil, n.strays.frequent, l.pressed(d):
		return 0
	case n.inFlight.suspects(n.flow.level), a.learner.isJoint() && a.learner.inFlight.suspects(a.level):
		span = memory
	case n.pacer.share > unsettledShare: // saved-up room may still inflate the pace
		span = unsettledAside
	}
	return d.affordable(span-l.now.Sub(d.Now), l.now)
}

// precaution returns how long d should wait so that no call runs out of attempts. The lane finds
// the limit with first attempts, and leaves more room before a retry, and most before a last one.
func (l *lane) precaution(n *learner, d *Request) (wait time.Duration) {
	p, idle, shut := &n.pacer, l.now.Sub(n.pacer.last), n.pacer.last.Sub(n.hold.since)
	blind := n.hold.tests > 0 && n.hold.cause.ReadyAt.IsZero()
	switch {
	case l.pressed(d), l.guide().strays.frequent, n.onCredit(d, l.now):
	case blind && time.Minute < shut && shut < l.config.maxWait:
		wait = min(shut, 2*longestIdle) - idle // a window would have opened, so the tests may be what keeps the limit spent
	case d.Last:
		wait = l.restBeforeLast(n, d)
		if n.joint && d.affordable(wait, l.now) > 0 {
			n.keptUntil = l.now.Add(wait + time.Millisecond)
		}
		if hint := n.trail.ready.Sub(l.now); hint <= longestPause && l.now.Sub(d.Now) < memory { // a spent model's hints may never end
			wait = max(wait, hint)
		}
	case l.now.Before(n.keptUntil):
		wait = n.keptUntil.Sub(l.now)
	case l.queue.parties.Light(d.Party):
		wait = min(scale(p.gap(), beforeLast), lightIdle) - idle
	case d.Attempt > 1:
		wait = scale(p.gap(), beforeRetry) - idle
	}
	return d.affordable(wait, l.now)
}

// restBeforeLast returns how much longer the lane must idle until n's limit surely has room for d.
func (l *lane) restBeforeLast(n *learner, d *Request) (wait time.Duration) {
	p := &n.pacer
	gap := max(p.gap(), min(ratelimit.TimeToGain(1, p.proven()), lead*p.gap()))
	if n == l.guide() || !n.hold.cause.ReadyAt.IsZero() { // with no hint, a shared limit looks like a lane's own slow one
		wait = d.affordable(n.untilRoom(n.hold.window, hintError, l.now), l.now)
		if n.trail.ready.IsZero() || n.awaits() { // otherwise the latest hint says how long to rest
			gap = max(gap, n.tooSoon)
		}
	}
	rest := max(scale(gap, beforeLast*max(l.backlog.relativeSize(d), 1)), n.journey())
	return max(wait, min(rest, longestIdle)-l.now.Sub(p.last))
}

// affordable returns a wait that is only a precaution, or 0 if it would take more than half of the
// time that d has left.
func (d *Request) affordable(wait time.Duration, now time.Time) time.Duration {
	if wait > d.left(now)/2 {
		return 0
	}
	return max(wait, 0)
}

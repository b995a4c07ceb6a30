package lane

import (
	"slices"
	"sync"
	"time"
)

// An account is what the lanes of one host, credential and scope have in common. Their models may
// share a limit or not, so each lane learns alone, and the account learns too, from the refusals
// that pass from one lane to another. Where limits are separate those are as rare as strays.
type account struct {
	mu sync.Mutex // guards its lanes too
	traffic
	members int // guarded by the Lanes' lock

	learner   *learner // nil until two lanes have been throttled
	throttled *lane    // the lane that was throttled last
	// waiting holds the lanes whose calls wait for the learner.
	waiting []*lane
}

// joint returns the account's learner, or nil if that does not bind l. A lane that has not been
// throttled itself is never held back by others.
func (l *lane) joint() *learner {
	if l.health.learner == nil {
		return nil
	}
	return l.account.learner
}

// jointDelay returns how long d must wait for a limit that l shares.
func (l *lane) jointDelay(d *Request, careful bool, now time.Time) time.Duration {
	n := l.joint()
	if n == nil {
		return 0
	}
	wait := n.delay(d, l.account.level(), l.health.learner.hold.on() || d.Last, now)
	if careful {
		wait = max(wait, n.precaution(d, now))
	}
	if wait > 0 && !slices.Contains(l.account.waiting, l) {
		l.account.waiting = append(l.account.waiting, l)
	}
	return wait
}

// refused passes on the throttle that t met.
func (a *account) refused(t *Ticket, v verdict, now time.Time) {
	if other := a.throttled; a.learner == nil && other != nil && other != t.lane && other.health.learner != nil {
		a.learner = newLearner(t.lane.config, &a.traffic, t.jointNumber, t.sent)
		a.learner.joint = true
	}
	if a.throttled = t.lane; a.learner != nil {
		v.level = a.level()
		a.learner.refused(t.jointNumber, v, now)
	}
}

// dispatchAll offers any room to the lanes that wait for it, the longest unserved first, and then to l.
func (l *lane) dispatchAll(now time.Time) {
	a := l.account
	waiting := a.waiting
	a.waiting = nil
	slices.SortFunc(waiting, func(x, y *lane) int { return x.lastSent.Compare(y.lastSent) })
	for _, next := range waiting {
		next.dispatch(next.advance(now))
	}
	l.dispatch(l.advance(now))
}

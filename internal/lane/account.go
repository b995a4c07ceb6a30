package lane

import (
	"slices"
	"sync"
	"time"
)

// An account is what the lanes of one host, credential and scope have in common. Their models may
// share a limit or not, so each lane learns alone, and the account learns too, from the refusals
// that one limit on all its lanes would explain.
type account struct {
	mu sync.Mutex // guards its lanes too
	traffic
	members int // guarded by the Lanes' lock

	learner   *learner // nil until two lanes have been throttled
	throttled *lane    // the lane that was throttled last
	// waiting holds the lanes whose calls wait for the learner.
	waiting []*lane
	// pressedUntil is how long idle room counts as costlier than a refusal.
	pressedUntil time.Time
}

// origins tells the refusals of one limit on a whole account from those of its lanes' own limits.
type origins struct {
	own   bool    // the latest refusal came from its lane's own limit
	share float64 // of the runs of refusals that ended in such a one, as a moving average
}

const (
	separateShare = 0.1
	ownSpeedUp    = 0.3
	longestOwnRun = 8
)

// separate reports whether the lanes seem to have limits of their own.
func (o *origins) separate() bool { return o.share > separateShare }

// shared reports whether a refusal should slow the account's pace. A shared limit has room again within
// the usual time between admissions, so a refusal that comes later, or whose hint points later, is its lane's own.
func (o *origins) shared(v *verdict, p *pacer, now time.Time) bool {
	if o.own = false; p.rate == 0 || len(p.minute) == 0 {
		return true
	}
	until := later(v.sent, v.refusal.ReadyAt.Add(-hintError-now.Sub(v.sent)))
	o.own = until.Sub(p.minute[len(p.minute)-1]) > gapAt(p.proven())
	return !o.own && (!v.pressed || !o.separate())
}

// endRun takes in that so many refusals in a row have ended. A long run shows that every lane was shut.
func (o *origins) endRun(run int, p *pacer) {
	if o.share *= 1 - shareWeight; o.own && run <= longestOwnRun {
		o.share += shareWeight
		p.raise(ownSpeedUp, lead)
	}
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
	second := a.throttled != nil && a.throttled != t.lane && a.throttled.health.learner != nil
	if second && a.learner == nil {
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

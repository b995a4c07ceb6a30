package lane

import (
	"slices"
	"sync"
	"time"

	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/policy"
)

// An account is what the lanes of one host, credential and scope have in common. Their models may
// share a limit or not, so each lane learns alone, and the account learns too.
type account struct {
	key     pace.Key
	members int // guarded by the Lanes' lock

	mu sync.Mutex // guards its lanes too
	flow
	waiting      []*lane   // those whose calls wait for its learner
	pressedUntil time.Time // how long idle room counts as costlier than a refusal
}

// joint returns the account's learner, or nil if that does not bind l. It takes throttles on two
// lanes, and a lane that has not been throttled itself is never held back by others.
func (l *lane) joint() *learner {
	if n := l.account.learner; l.learner != nil && n != nil && n.joint {
		return n
	}
	return nil
}

// capped reports whether the next attempt would test a learned cap.
func (l *lane) capped() bool {
	return l.learner.reached(l.now) != nil || l.joint().reached(l.now) != nil
}

// learnedDelay returns how long d must wait for the provider's limits, if it is next.
func (l *lane) learnedDelay(d *Request) (wait time.Duration) {
	if f := l.rates.forecast; f != nil {
		wait = f.delay(d, l.pressed(d), min(l.config.maxWait, d.left(l.now)), l.now)
	}
	own, joint := l.learner, l.joint()
	if own == nil {
		return wait
	}
	wait = max(wait, own.delay(d, true, l.now), l.aside(d))
	if joint == nil || joint.pacer.rate == 0 || d.Last {
		wait = max(wait, l.precaution(own, d))
	}
	if wait > 0 || joint == nil {
		return wait
	}
	wait = max(joint.delay(d, own.hold.on() || d.Last, l.now), l.precaution(joint, d))
	if wait > 0 && !slices.Contains(l.account.waiting, l) {
		l.account.waiting = append(l.account.waiting, l)
	}
	return wait
}

// await tells the learners of an attempt that leaves now.
func (l *lane) await(d *Request) {
	v := verdict{sent: l.now, pressed: l.pressed(d), excused: l.capped()}
	l.account.learner.await(d, v)
	v.shielded = l.joint() != nil && l.joint().pacer.rate > 0 && !v.pressed
	l.learner.await(d, v)
}

// throttled tells the learners that t was throttled, and returns the lane's hold.
func (l *lane) throttled(t *Ticket, f policy.Failure) *hold {
	l.learnFrom(l.config, t.number, t.sent).refuse(t.number, t.sent, &f, l.now)
	n := l.account.learnFrom(l.config, t.jointNumber, t.sent)
	n.joint = n.joint || n.refusedOn != nil && n.refusedOn != l
	n.refusedOn = l
	n.refuse(t.jointNumber, t.sent, &f, l.now)
	l.advance(l.now)
	return &l.learner.hold
}

// dispatchAll offers any room to the lanes that wait for it, the longest unserved first, and then to l.
func (l *lane) dispatchAll() {
	if waiting := l.account.waiting; len(waiting) > 0 {
		l.advance(l.now)
		l.account.waiting = nil
		slices.SortFunc(waiting, func(x, y *lane) int { return x.lastSent.Compare(y.lastSent) })
		for _, next := range waiting {
			next.advance(l.now)
			next.dispatch()
		}
	}
	if l.queue.len() > 0 {
		l.review()
		l.advance(l.now)
		l.dispatch()
	}
}

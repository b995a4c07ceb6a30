package lane

import (
	"cmp"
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
	byLane, byAccount predictor
	evidence          float64   // that its lanes have limits of their own
	waiting           []*lane   // those whose calls wait for its learner
	pressedUntil      time.Time // how long idle room counts as costlier than a refusal
}

// isJoint reports whether n is an account's, and has heard of throttles on two lanes. It allows a nil n.
func (n *learner) isJoint() bool { return n != nil && n.joint }

// capped reports whether the next attempt would test a learned cap.
func (l *lane) capped() bool { return l.learner != nil && l.guide().reached(l.now) != nil }

// learnedDelay returns how long d must wait for the provider's limits, if it is next.
func (l *lane) learnedDelay(d *Request) (wait time.Duration) {
	wait = l.rates.ForecastDelay(l.demand(d), min(l.config.maxWait, d.left(l.now)), l.now)
	n, joint := l.guide(), l.account.learner
	if n != nil && (d.Attempt > 1 || !l.backlog.late(d)) { // a lone new call is tried while there is time for its reply
		if wait = max(wait, l.aside(d)); d.Last && !l.shares() { // the lane may have a limit of its own after all
			wait = max(wait, l.precaution(l.learner, d))
		}
		if wait == 0 { // only a call that is otherwise ready may keep the account's room
			wait = max(n.delay(d, d.Last || l.heeds(n), l.pressed(d), l.now), l.precaution(n, d))
		}
	}
	if !joint.isJoint() {
		return wait
	}
	if wait == 0 && d.Last && n != nil && n != joint { // a lane that guides itself may share a limit after all
		wait = l.precaution(joint, d)
	}
	// The account's cap holds back only the lanes that it guides, but the others must not overtake them, or a last attempt.
	if n != joint && !d.NestedInAccount && joint.inFlight.reached(l.account.level) {
		wait = max(wait, joint.journey()-l.now.Sub(joint.pacer.last))
	}
	if wait > 0 && (n == joint || d.Last) && !slices.Contains(l.account.waiting, l) {
		l.account.waiting = append(l.account.waiting, l)
	}
	return wait
}

// await tells the learners of an attempt that leaves now.
func (l *lane) await(d *Request) {
	v := verdict{sent: l.now, size: l.backlog.relativeSize(d), pressed: l.pressed(d), excused: l.capped()}
	own, joint, guide := l.learner, l.account.learner, l.guide()
	v.doubled = v.pressed && guide != nil && guide.doubles()
	if own != nil && joint.isJoint() {
		v.contest = &contest{lane: l}
	}
	if guide != own && guide.pacer.rate > 0 { // the lane begins from this pace, should it come to guide itself
		own.pacer.rate, own.pacer.ramping = guide.pacer.rate, true
	}
	own.await(d, v)
	v.foreign = joint.isJoint() && guide != joint
	joint.await(d, v)
}

// throttled tells the learners that t was throttled, and returns the lane's guide.
func (l *lane) throttled(t *Ticket, f policy.Failure) *learner {
	l.learnFrom(l.config, t.number, t.Sent).refuse(t.number, t.Sent, &f, l.now)
	n := l.account.learnFrom(l.config, t.jointNumber, t.Sent)
	n.refusedOn = cmp.Or(n.refusedOn, l)
	n.joint = n.joint || n.refusedOn != l
	n.refuse(t.jointNumber, t.Sent, &f, l.now)
	l.advance(l.now)
	return l.guide()
}

// dispatchAll offers any room to the lanes that wait for it, in their order, and then to l.
func (l *lane) dispatchAll() {
	if waiting := l.account.waiting; len(waiting) > 0 {
		for _, next := range waiting {
			next.advance(l.now)
			next.weigh()
		}
		l.account.waiting = nil // only now, or the account would seem idle and drop its pace
		slices.SortFunc(waiting, func(x, y *lane) int { return x.due.Compare(y.due) })
		ranked := waiting
		if l.underPressure() { // lanes must still take turns, or nothing would tell them apart
			ranked = waiting[:(len(waiting)+1)/2]
		}
		slices.SortStableFunc(ranked, func(x, y *lane) int { return cmp.Compare(x.rank, y.rank) })
		for _, next := range waiting {
			next.dispatch()
		}
	}
	if l.queue.len() > 0 {
		l.review()
		l.advance(l.now)
		l.dispatch()
	}
}

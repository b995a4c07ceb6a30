// Package learn finds the limits that a provider does not state, from what it admits and refuses.
//
// A refusal is quicker than a reply, so each attempt soon has a verdict. Four parts learn from
// the verdicts, and an attempt waits for them all:
//
//   - The pace slows with each refusal and rises with each admission, so it settles at the rate limit.
//   - The hold pauses a lane after refusals in a row, and then lets single attempts test the provider.
//   - The caps find limits on the attempts in flight, and on those in a minute.
//   - A trial ignores the pace and the hold for a while, to see whether refusals only come by chance.
//
// Together they are a learner. Each [Lane] has one, and so has its [Account], since models may share
// a limit. Whichever guesses the lane's refusals better guides it.
//
// In a batch, a call's third refusal ends it, so retries take precautions. Under pressure some calls
// must fail anyway and idle room costs more than a refusal, so every part is bolder.
//
// docs/design/pacing.md gives the reason for each rule and constant. Time is an argument, and
// nothing here is safe for concurrent use.
package learn

import (
	"cmp"
	"time"

	"github.com/retrywise-go/retrywise/policy"
)

// Memory is how long what was learned is kept without fresh evidence.
const Memory = 5 * time.Minute

// A Lane is what has been learned for one model. Call [Lane.Send] for each attempt, [Lane.Settle] when
// it ends, and one of [Lane.Rejected] and [Lane.Replied].
type Lane struct {
	Account *Account
	flow
	evidence float64 // that it has a limit of its own
}

// An Attempt is one that waits to leave. It is not read unless its lane is [Lane.Active].
type Attempt struct {
	// Retry says that its call has been tried before, and Last that one more refusal would end the call.
	Retry, Last bool
	// Nested says that an attempt in flight may be waiting for it.
	Nested bool
	// Pressed says that it competes with calls that run out of time, and Late that it has no more to spare.
	Pressed, Late bool
	// Light says that it is its party's only call, beside a crowd.
	Light bool
	// Size is its tokens, as a multiple of the usual.
	Size float64
	// Since is when it began to wait. Left is the time until its deadline, or [span.Forever].
	Since time.Time
	Left  time.Duration
	// SlowReply is how long the slowest replies take, or 0 before the first.
	SlowReply time.Duration
}

// A Mark stands for an attempt that has left.
type Mark struct {
	// Number is its place among the attempts of its lane, from 1.
	Number    uint64
	inAccount uint64
}

// Taught reports whether the lane has lately been throttled.
func (l *Lane) Taught() bool { return l.learner != nil }

// Active reports whether the lane or its account has. Otherwise no attempt waits.
func (l *Lane) Active() bool { return l.learner != nil || l.Account.learner != nil }

// Advance learns from the verdicts that are known by now, and forgets what is stale. A backlog, in the
// lane or for its account, keeps what paces it.
func (l *Lane) Advance(now time.Time, backlog, accountBacklog bool) {
	l.learner = l.learner.advance(now, backlog)
	l.Account.learner = l.Account.learner.advance(now, accountBacklog)
}

// Delay returns how long a must wait if it is next, which is at least the wait for the stated limits. It also
// reports whether the attempts of the account's other lanes may change that.
func (l *Lane) Delay(a *Attempt, stated time.Duration, now time.Time) (wait time.Duration, forAccount bool) {
	guide, joint := l.guide(now), l.Account.learner
	wait = stated
	if guide != nil && (a.Retry || !a.Late) { // a lone new call is tried while there is time for its reply
		wait = max(wait, l.Aside(a, now))
		if a.Last && !l.shares() { // the lane may have a limit of its own after all
			wait = max(wait, l.precaution(l.learner, a, now))
		}
		if wait == 0 { // only a call that is otherwise ready may keep the account's room
			wait = max(guide.delay(a, a.Last || l.heeds(guide), now), l.precaution(guide, a, now))
		}
	}
	if !joint.isJoint() {
		return wait, false
	}
	if guide == joint {
		return wait, wait > 0
	}
	if wait == 0 && a.Last && guide != nil { // a lane that guides itself may share a limit after all
		wait = l.precaution(joint, a, now)
	}
	// The account's cap holds back only the lanes that it guides, but the others must not overtake them.
	if !a.Nested && joint.inFlight.reached(l.Account.level) {
		wait = max(wait, joint.journey()-now.Sub(joint.pacer.last))
	}
	return wait, wait > 0 && a.Last
}

// UntilVerdict returns the time until a verdict may next shorten a wait.
func (l *Lane) UntilVerdict(now time.Time) time.Duration {
	return min(l.learner.untilVerdict(now), l.guide(now).untilVerdict(now))
}

// Send counts an attempt that leaves now.
func (l *Lane) Send(a *Attempt, now time.Time) Mark {
	if l.Active() {
		l.await(a, now)
	}
	return Mark{l.send(now), l.Account.send(now)}
}

// await opens a verdict in both learners.
func (l *Lane) await(a *Attempt, now time.Time) {
	own, joint, guide := l.learner, l.Account.learner, l.guide(now)
	v := verdict{sent: now, size: a.Size, pressed: a.Pressed, excused: l.Capped(now)}
	v.retry, v.last = a.Retry && !a.Pressed, a.Last && !a.Pressed
	v.doubled = a.Pressed && guide != nil && guide.doubles()
	if own != nil && joint.isJoint() {
		v.contest = &contest{lane: l}
	}
	if guide != own && guide.pacer.rate > 0 { // the lane begins from this pace, should it come to guide itself
		own.pacer.rate, own.pacer.ramping = guide.pacer.rate, true
	}
	own.await(a, v)
	v.foreign = joint.isJoint() && guide != joint
	joint.await(a, v)
}

// Throttled learns from the refusal of the attempt that left at the given time. Call it after [Lane.Rejected].
func (l *Lane) Throttled(m Mark, sent time.Time, f policy.Failure, now time.Time) {
	a := l.Account
	l.learnFrom(m.Number, sent, a.Backoff).refuse(m.Number, sent, &f, now)
	n := a.learnFrom(m.inAccount, sent, a.Backoff)
	n.refusedOn = cmp.Or(n.refusedOn, l)
	n.joint = n.joint || n.refusedOn != l
	n.refuse(m.inAccount, sent, &f, now)
}

// Settle notes that the attempt was not throttled, unless it is known to have been. If its fate is moot, it teaches nothing.
func (l *Lane) Settle(m Mark, moot bool) {
	l.learner.settle(m.Number, moot)
	l.Account.learner.settle(m.inAccount, moot)
}

// Rejected notes that the provider has done no work for an attempt.
func (l *Lane) Rejected() { l.level, l.Account.level = l.level-1, l.Account.level-1 }

// Replied notes that an attempt has ended, and left the place that it held at the provider.
func (l *Lane) Replied(now time.Time) {
	l.vacate(now)
	l.Account.vacate(now)
}

package learn

import (
	"time"

	"github.com/retrywise-go/retrywise/internal/span"
)

// An Account is what has been learned for all the models of one host and credential. They may share a
// limit or not, and no reply says which. So each lane learns alone, and the account learns too.
type Account struct {
	// Backoff is the table's first wait after a throttle. MaxWait is how long a lane may only fail before its calls stop.
	Backoff, MaxWait time.Duration

	flow
	byLane, byAccount predictor
	evidence          float64 // that its lanes have limits of their own
	pressedUntil      time.Time
}

const (
	// These bound the evidence that a lane has a limit of its own, and say how much of it, or against it, is enough.
	laneEvidence, accountEvidence          = 6, 2
	enough, enoughIfPressed, enoughToShare = 1.5, -0.7, -2.5

	giveWay        = 3    // usual gaps between admissions, for a lane that is always refused
	shutShare      = 0.98 // of refusals. Lanes that tested alone might be what keeps the account shut.
	pressureMemory = 30 * time.Second
)

// Press notes that a call has run out of time, or nearly.
func (a *Account) Press(now time.Time) { a.pressedUntil = now.Add(pressureMemory) }

// UnderPressure reports whether one has lately. Care for one call would then cost another.
func (a *Account) UnderPressure(now time.Time) bool { return now.Before(a.pressedUntil) }

// isJoint reports whether n is an account's, and has heard of throttles on two lanes. It allows a nil n.
func (n *learner) isJoint() bool { return n != nil && n.joint }

// guide returns the learner that paces l, or nil until l is throttled. It is the account's once a second
// lane has been, unless l's own past has proved the better guide to its refusals.
func (l *Lane) guide(now time.Time) *learner {
	a := l.Account
	if l.learner == nil || !a.learner.isJoint() {
		return l.learner
	}
	needed := enough
	if a.UnderPressure(now) {
		needed = enoughIfPressed
	}
	if l.evidence+a.evidence > needed && a.learner.trail.share.Mean < shutShare {
		return l.learner
	}
	return a.learner
}

// GuidedByAccount reports whether the lane's attempts compete with those of other lanes.
func (l *Lane) GuidedByAccount(now time.Time) bool { return l.guide(now) != l.learner }

// heeds reports whether n's hold is l's. An account's is not, until l has itself been refused twice or shown to share its limit.
func (l *Lane) heeds(n *learner) bool {
	return n == l.learner || l.learner.hold.run > 1 || l.shares()
}

// shares reports whether l has been shown to share its account's limit.
func (l *Lane) shares() bool { return l.evidence+l.Account.evidence < enoughToShare }

// Due orders the lanes that wait for their account, which take turns. Under pressure, a lane that is
// often refused gives way, since it would waste the room of the others.
func (l *Lane) Due(now time.Time) time.Time {
	n := l.learner
	if n == nil || !l.Account.UnderPressure(now) {
		return l.LastSent
	}
	return l.LastSent.Add(min(span.Seconds(giveWay*n.pacer.share*n.trail.gap.Mean), pressureMemory))
}

package loop

import (
	"cmp"
	"time"

	"github.com/retrywise-go/retrywise/internal/span"
	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/policy"
)

// A HandBack is the error of a call that its client must make again. It is no stop: its task and
// identical calls go on as before.
type HandBack struct { //nolint:errname // it is a way to go on, and no failure
	// Stop is what the client reports if it will not try again.
	Stop *policy.Blocker
	// Expired is set if the credential must be renewed. Otherwise the client should first sleep for Wait.
	Expired bool
	Wait    time.Duration
}

func (*HandBack) Error() string { return "retrywise: the request was handed back to its client" }

// handBack turns the leg's error into a HandBack if only its client's timeout has ended it, and leaves
// the call's progress at the desk.
func (lapse *Lapse) handBack(l *leg, err error) error {
	r := l.run
	if lapse == nil {
		return err
	}
	lapse.earlier.turn.release()
	back, ok := err.(*HandBack)
	if b, stopped := err.(*policy.Blocker); stopped && !l.covered() {
		b.Attempts += lapse.earlierAttempts(l)
		back, ok = lapse.afterTimeout(l, b)
	}
	if !ok {
		lapse.left.turn.release() // the call may have ended just as it took one
		return err
	}
	if back.Stop.Op == "" {
		back.Stop.Op = l.target.Op
	}
	left := &lapse.left
	left.attempts, left.failures = lapse.earlierAttempts(l)+l.attempts, l.retries.failures
	left.deadline, _ = r.ctx.Deadline()
	left.timeout = lapse.Timeout
	if l == &r.first {
		lapse.Desk.leave(l.identify(AtHand), left, back.Wait)
	} else {
		left.turn.release()
	}
	if s := r.at.Scope; s != nil && r.standing.needed {
		s.LeaveUnfinished(back.Stop) // until the next success
	}
	return back
}

// afterTimeout returns the HandBack that takes the place of b, if there is one.
func (lapse *Lapse) afterTimeout(l *leg, b *policy.Blocker) (*HandBack, bool) {
	r, table := l.run, l.target.Policy
	if b.Stop != policy.StopDeadline || lapse.Timeout == 0 || l.offer.MovesOn(b.Class) {
		return nil, false
	}
	if b.Attempts >= table.Row(policy.Unavailable).Attempts || l.result().Final {
		return nil, false
	}
	ready, pause := b.ReadyAt, lapse.left.notBefore
	status := l.target.laneStatus()
	if status.HeldUntil.After(pause) {
		pause = status.HeldUntil
	}
	if lapse.Presumed {
		if pause = lapse.presumedPause(l, span.Later(pause, l.roomAt(status, ready))); pause.IsZero() {
			return nil, false
		}
		if !lapse.proven {
			return lapse.inquire(l, b)
		}
	}
	if pause.Sub(r.now) > table.WaitLimit() {
		b.Stop, b.Cause = policy.StopWait, l.result().Err
		return nil, false
	}
	comeBack, queueEnd := pause, cmp.Or(ready, r.now) // a lane that has learned its pace promises no time
	if queued := b.Class == policy.Throttled || l.last == nil; queued && lapse.Sleeps && !lapse.Presumed {
		turn := lapse.Desk.book(l.target.Key, queueEnd, spacing(status))
		if early := turn.Add(-lapse.Timeout / 4); early.After(pause) {
			comeBack = early // it queues for the rest, and under pressure must afford that twice
		}
	}
	waitsPast := func(end time.Time) bool { return ready.After(end) || pause.After(end) }
	if s := r.at.Scope; s != nil && !s.Deadline.IsZero() && waitsPast(s.Deadline) {
		return nil, false
	}
	if lapse.Sleeps {
		return &HandBack{Stop: b, Wait: max(comeBack.Sub(r.now), 0)}, true
	}
	// The wait must fit in what is left of this timeout and in the next, with room to spare in each.
	room := lapse.Timeout / 10
	if waitsPast(r.deadline.Add(lapse.Timeout - 2*room)) {
		return nil, false
	}
	_ = l.sleep(r.deadline.Sub(r.now) - room) // the client sees for itself if it is cancelled
	return &HandBack{Stop: b}, true
}

func (t *Target) laneStatus() pace.Status {
	if lanes := t.Lanes; lanes != nil {
		for _, status := range lanes.Snapshot() {
			if status.Key == t.Key {
				return status
			}
		}
	}
	return pace.Status{}
}

// spacing returns the time between a lane's requests under its limit for a minute, or 0.
func spacing(status pace.Status) (gap time.Duration) {
	for _, rate := range status.Rates {
		if rate.Unit == policy.Requests && rate.Amount > 0 && rate.Window <= time.Minute {
			gap = max(gap, rate.Window/time.Duration(rate.Amount))
		}
	}
	return gap
}

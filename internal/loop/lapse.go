package loop

import (
	"time"

	"github.com/retrywise-go/retrywise/internal/scope"
	"github.com/retrywise-go/retrywise/policy"
)

// A Lapse says how a request goes stale while its call waits. An SDK signs a request, and starts its
// timeout, for what it takes to be one attempt. A call that outlasts either ends in a [HandBack], so
// that the SDK makes the request anew. The new call takes up, from the [Desk], where the old left off.
// A nil Lapse is that of a request which stays fresh.
type Lapse struct {
	Desk *Desk
	// Resent is set if the client has made this request before.
	Resent bool

	// Expires is when the request's credential does, or zero. Renews is set if the client can be made
	// to send a new one.
	Expires time.Time
	Renews  bool

	// Timeout is set if the context's deadline is only the client's timeout for one attempt. Sleeps is
	// set if the client can wait between attempts for longer than that.
	Timeout time.Duration
	Sleeps  bool
	// Presumed is set if the timeout is an http.Client's, so that the deadline may be the caller's own after all.
	Presumed bool

	// earlier is what the call has taken up, and left what it leaves.
	earlier, left progress
	// proven is set once a presumed timeout is known to be one, and repeats if the call ends in the stop that it was handed back with.
	proven, repeats bool
}

// expiryMargin is the time that a request may take to arrive. It is less than the time by which
// OAuth libraries renew a token early, so that one which is handed back is renewed.
const expiryMargin = 5 * time.Second

// resume takes up what the call left when it was last handed back, and waits out its backoff.
func (lapse *Lapse) resume(l *leg) error {
	r := l.run
	if lapse == nil || l != &r.first {
		return nil
	}
	deadline, _ := r.ctx.Deadline()
	resumed := lapse.Resent && lapse.Desk.take(l.identify(AtHand), deadline, &lapse.earlier)
	if !resumed && !lapse.Expires.After(r.now) {
		lapse.Expires = time.Time{} // it is not our doing, and our clock may be wrong
	}
	if early := lapse.Expires.Add(-expiryMargin); early.After(r.now) {
		lapse.Expires = early
	}
	if resumed && deadline.Equal(lapse.earlier.deadline) { // a redirect stays within the SDK's attempt
		lapse.Timeout = lapse.earlier.timeout
	}
	lapse.weighPresumption(deadline)
	if s := r.at.Scope; s != nil && !s.Deadline.IsZero() && !s.Deadline.After(deadline) {
		lapse.Timeout = 0
	}
	if !resumed {
		return nil
	}
	if s := r.at.Scope; s != nil {
		s.Count(-1, 0) // it is the same call
	}
	lapse.Renews = lapse.Renews && lapse.Expires.After(r.now) // or it has just failed to
	if l.retries.failures = lapse.earlier.failures; len(l.retries.failures) > 0 {
		l.retries.reason = Backoff
	}
	if err := lapse.repeatStop(r); err != nil {
		return err
	}
	return l.sleep(lapse.earlier.notBefore.Sub(r.now))
}

// Earlier returns how many attempts the call made before its client was last handed it back.
func (a *Attempt) Earlier() int { return a.leg.run.Lapse.earlierAttempts(a.leg) }

func (lapse *Lapse) earlierAttempts(l *leg) int {
	if lapse != nil && l == &l.run.first {
		return lapse.earlier.attempts
	}
	return 0
}

// expiry returns when the leg's credential does, or zero. A route has a key of its own.
func (lapse *Lapse) expiry(l *leg) time.Time {
	if lapse == nil || l.provider != 0 {
		return time.Time{}
	}
	return lapse.Expires
}

// sendBy returns the time after which waiting is of no use, or zero.
func (l *leg) sendBy() time.Time {
	if r := l.run; r.Lapse == nil || r.Lapse.Renews {
		return r.deadline
	}
	return scope.Earlier(l.run.deadline, l.run.Lapse.expiry(l))
}

// takeTurn waits for the attempt's turn in its lane, and checks that its request is still fit to send.
// If the client is to make it anew, the turn is kept for it.
func (lapse *Lapse) takeTurn(a *Attempt) error {
	l, r := a.leg, a.leg.run
	if lapse == nil {
		return a.enterLane()
	}
	if !lapse.earlier.turn.moveTo(a) {
		if err := a.enterLane(); err != nil {
			return lapse.blameCredential(l, err)
		}
	}
	r.tick()
	expiry := lapse.expiry(l)
	expired := !expiry.IsZero() && r.now.After(expiry)
	var back *HandBack
	switch {
	case expired && !lapse.Renews:
		return expiredStop(l, r.now)
	case expired:
		back = &HandBack{Stop: expiredStop(l, r.now), Expired: true}
	case lapse.shortOfTime(l):
		back = &HandBack{Stop: l.blocker(policy.StopDeadline)}
	default:
		return nil
	}
	lapse.left.turn.takeFrom(a)
	return back
}

// shortOfTime reports whether an attempt would probably be cut by the client's timeout, and billed
// for nothing. It needs a twentieth of that timeout, and as long as the last reply took.
func (lapse *Lapse) shortOfTime(l *leg) bool {
	r := l.run
	need := lapse.Timeout / 20
	if last := l.last; last != nil && !last.Result.Failure.Silent {
		need = max(need, last.Took)
	}
	return lapse.Timeout > 0 && (lapse.proven || !lapse.Presumed) && r.deadline.Sub(r.now) < need
}

// blameCredential rewords a stop at a deadline, if that was only the end of the credential.
func (*Lapse) blameCredential(l *leg, err error) error {
	if b, ok := err.(*policy.Blocker); ok && b.Stop == policy.StopDeadline && !l.sendBy().Equal(l.run.deadline) {
		return expiredStop(l, b.ReadyAt)
	}
	return err
}

func expiredStop(l *leg, ready time.Time) *policy.Blocker {
	b := &policy.Blocker{
		Stop: policy.StopWait, Class: policy.Throttled, Op: l.target.Op, Attempts: l.attempts, ReadyAt: ready,
		Reason: "was not sent, since its credential expires while it waits",
		Next:   "call again then, or sign requests below the transport",
	}
	if result := l.result(); result.Failed() {
		b.Class = result.Failure.Class
	}
	if now := time.Now(); ready.Before(now) {
		b.ReadyAt = now
	}
	return b
}

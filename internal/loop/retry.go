package loop

import (
	"cmp"
	"errors"
	"strings"
	"time"

	"github.com/retrywise-go/retrywise/internal/bound"
	"github.com/retrywise-go/retrywise/internal/span"
	"github.com/retrywise-go/retrywise/policy"
)

// retries is a leg's record of its failures, by which it decides whether and when to try again.
type retries struct {
	failures map[policy.Class]int
	// reason says why the next attempt could succeed, and change what the caller declared for the first.
	reason Reason
	change string
}

// note counts a failed attempt.
func (rs *retries) note(c policy.Class) {
	if rs.failures == nil {
		rs.failures = map[policy.Class]int{}
	}
	rs.failures[c]++
}

// next readies the attempt after one that failed, or returns why there is none. A failure that the
// attempt's own bounds caused is not the provider's, and is not for the decision table.
func (rs *retries) next(l *leg) error {
	p, result := l.last.Plan(), l.result()
	switch {
	case p != nil && p.Again() && !result.Begun:
		rs.reason = Correction
		return nil
	case errors.Is(result.Err, bound.ErrCut):
		return CutStop(l.target.Op, l.attempts)
	}
	return rs.backOff(l)
}

// backOff waits for the next attempt after one that failed, or returns why there is none.
func (rs *retries) backOff(l *leg) error {
	if l.visit.passesOver() {
		return l.visit.passOver()
	}
	if err := rs.stopAfter(l, l.result()); err != nil {
		return err
	}
	result := l.result()
	rs.reason = cmp.Or(result.Reason, Backoff)
	if !result.Failure.Class.Transient() && result.Reason != "" {
		return nil // what changes is not the time
	}
	wait, stop := rs.pause(l, l.attempts)
	if stop != nil {
		return l.run.Lapse.blameCredential(l, stop)
	}
	return l.sleep(wait)
}

// pause returns the wait after the latest failure, which is its target's nth, or the stop if that is too long.
func (rs *retries) pause(l *leg, n int) (time.Duration, *policy.Blocker) {
	r, result := l.run, l.result()
	least, jitter := l.target.Policy.Wait(result.Failure, n, r.now)
	if n <= promptRetries && toldToRetryNow(&result.Failure, r.now) {
		least, jitter = 0, 0
	}
	ready := r.now.Add(least)
	if r.Lapse != nil {
		r.Lapse.left.notBefore = ready
	}
	if sendBy := l.sendBy(); !sendBy.IsZero() {
		if !ready.Before(sendBy) {
			return 0, l.blocker(policy.StopDeadline)
		}
		jitter = min(jitter, sendBy.Sub(ready)/4) // jitter must not cost the attempt its time
	}
	if least > l.target.Policy.WaitLimit() {
		return 0, l.blocker(policy.StopWait)
	}
	if until := rs.patience(l, result.Failure.Class); !until.IsZero() && ready.After(until) {
		l.offer.NoteMadeWay(ready)
		return 0, l.blocker(policy.StopWait)
	}
	return least + jitter, nil
}

// hintGrace lets the attempt after a hint through a lane that the same refusal has slowed.
const hintGrace = 750 * time.Millisecond

// patience returns until when the leg waits for a failure of class c, or zero if that would not move it.
// It waits for as long as it would have to elsewhere. Its first failure of a class is waited out, if the
// provider has said that it will soon pass.
func (rs *retries) patience(l *leg, c policy.Class) time.Time {
	moves := l.offer.MovesFor(c)
	if moves == nil {
		return time.Time{}
	}
	elsewhere := l.offer.WaitElsewhere(c)
	if elsewhere == span.Forever {
		return time.Time{}
	}
	wait, hint := moves.Waits()
	until, f := l.began.Add(wait), &l.result().Failure
	if elsewhere > 0 {
		until = span.Later(until, l.run.now.Add(elsewhere))
	}
	if f.ReadyAt.IsZero() || rs.failures[f.Class] != 1 || hint == 0 {
		return until
	}
	if soon := f.ReadyAt.Sub(l.last.Start.Add(l.last.Took)) <= hint; soon && until.Before(f.ReadyAt.Add(hintGrace)) {
		return f.ReadyAt.Add(hintGrace)
	}
	return until
}

// promptRetries is how often "Retry-After: 0" is believed, which is as often as an SDK retries.
const promptRetries = 2

// toldToRetryNow trusts only a header, since the wait in a body may have been rounded down.
func toldToRetryNow(f *policy.Failure, now time.Time) bool {
	return !f.ReadyAt.After(now) && strings.Contains(strings.ToLower(f.ReadySource), "retry-after")
}

// stopAfter returns why no attempt may follow this result, however long the call waited, or nil.
func (*retries) stopAfter(l *leg, result *Result) error {
	interruption := l.interrupted()
	allowed, spent := l.run.Kind.allowance(l)
	switch {
	case result.Begun:
		return cmp.Or(interruption, l.cutOff(result))
	case result.Doubt && !l.run.Effect.Repeatable():
		b := l.blocker(policy.StopInDoubt)
		if late, ok := interruption.(*policy.Blocker); ok {
			b.Cause = errors.Join(late.Cause, b.Cause)
		}
		return b
	case result.Inner != nil:
		return result.Inner.Blocker
	case interruption != nil:
		return interruption
	case (allowed == 1 || result.Final) && !result.Failure.Class.Transient():
		return l.blocker(policy.StopTerminal)
	case result.Final, spent, l.precedent.earlier != nil:
		return l.blocker(policy.StopAttempts)
	}
	return l.takeAttempts(0)
}

// onLast reports whether one more failure like the last would end the leg.
func (rs *retries) onLast(l *leg) bool {
	if l.last == nil { // it may have been throttled before it was handed back
		throttles := rs.failures[policy.Throttled]
		return l.precedent.earlier != nil || throttles > 0 && throttles+1 >= l.target.Policy.Row(policy.Throttled).Attempts
	}
	allowed, _ := l.run.Kind.allowance(l)
	return rs.failures[l.last.Result.Failure.Class]+1 >= allowed
}

package lane

import (
	"cmp"
	"time"

	"github.com/retrywise-go/retrywise/policy"
)

// refusal returns why d must stop rather than wait, or nil.
func (l *lane) refusal(d *Request, now time.Time) *policy.Blocker {
	if l.invalid {
		return &policy.Blocker{Stop: policy.StopTerminal, Reason: "has a limit that is invalid: " + l.rates.set.limits.Validate().Error(), Next: "correct that setting"}
	}
	if c := l.health.closure; c != nil && c.stops(l.health.probing != 0, now) && !l.health.partOfProbe(d) {
		return c.failure().Blocker(policy.StopTerminal, "", 0)
	}
	if l.rates.set.day != nil {
		if wait := l.rates.set.dayDelay(now); wait > l.config.MaxWait {
			return dailyLimitStop(now.Add(wait))
		}
	}
	return l.health.pauseStop(d, now)
}

// pauseStop returns why d cannot sit out the hold or the outage that is in force, or nil.
func (h *health) pauseStop(d *Request, now time.Time) *policy.Blocker {
	if now.Before(h.heldUntil()) {
		if stop := h.holdStop(d, h.learner.hold.readyAt(), now); stop != "" {
			return h.learner.hold.cause.Blocker(stop, "", 0)
		}
	}
	if o := h.outage; o.isProbing() && now.Before(o.nextProbe) && !h.partOfProbe(d) {
		stop := h.holdStop(d, o.nextProbe, now)
		if o.down() || o.lasting && d.Attempt > 1 {
			stop = policy.StopWait
		}
		if stop != "" {
			cause := o.cause
			if !cause.ReadyAt.After(now) {
				cause.ReadyAt, cause.ReadySource = time.Time{}, ""
			}
			return cause.Blocker(stop, "", 0)
		}
	}
	return nil
}

// holdStop returns the stop of a call that cannot wait until the given time, or "".
func (h *health) holdStop(d *Request, until, now time.Time) policy.Stop {
	switch {
	case !d.Deadline.IsZero() && until.After(d.Deadline):
		return policy.StopDeadline
	case until.Sub(now) > h.config.MaxWait, !d.Patience.IsZero() && until.After(d.Patience):
		return policy.StopWait
	}
	return ""
}

// impatientStop returns the stop of d if it can go elsewhere, and what the lane has learned keeps
// next waiting for longer than d will. It returns nil otherwise.
func (l *lane) impatientStop(d, next *Request, now time.Time) *policy.Blocker {
	if d.Patience.IsZero() {
		return nil
	}
	wait := l.learnedDelay(next, now)
	if wait == untilWoken { // no time is known, so it waits for as long as it can
		if now.Before(d.Patience) {
			return nil
		}
		return paceStop(time.Time{}, "is at its limit of calls in flight")
	}
	if wait == 0 || !now.Add(wait).After(d.Patience) {
		return nil
	}
	return paceStop(now.Add(wait), "is at its rate limit")
}

// paceStop is the stop of a call that will not wait for its turn, which may be unknown.
func paceStop(turn time.Time, reason string) *policy.Blocker {
	b := &policy.Blocker{Stop: policy.StopWait, Class: policy.Throttled, ReadyAt: turn, Reason: reason, Next: "run again later"}
	if !turn.IsZero() {
		b.ReadySource, b.Next = "the lane's pace", "run again then"
	}
	return b
}

// deadlineStop is the stop of a call that runs out of time in the queue. Its turn may be unknown.
func (h *health) deadlineStop(turn time.Time) *policy.Blocker {
	b := paceStop(turn, "is paced, and the deadline comes before this call could be answered")
	b.Stop, b.Next = policy.StopDeadline, "allow more time or make fewer calls at once"
	if h.outage.isProbing() {
		b.Class, b.Next = h.outage.cause.Class, "run again later"
		b.Reason = "keeps failing, and the deadline comes before this call's turn"
	}
	return b
}

func dailyLimitStop(readyAt time.Time) *policy.Blocker {
	return &policy.Blocker{
		Stop: policy.StopTerminal, Class: policy.Quota, Window: day,
		ReadyAt: readyAt, ReadySource: "RequestsPerDay",
		Reason: "has used the daily requests that were set for it",
		Next:   "raise RequestsPerDay or run again then",
	}
}

const (
	// retryReserve lets a lane with few calls retry at all.
	retryReserve = 10
	// retrySavings bounds what a long healthy spell can save up for one bad one.
	retrySavings = 100
)

// retryAllowance enforces Config.RetryRatio. Each call earns a part of a retry.
type retryAllowance struct {
	earned float64      // less what was spent
	cause  policy.Class // of the lane's latest failure
}

// countCall charges d to the lane's allowance of retries, or returns why it cannot.
func (r *retryAllowance) countCall(d *Request, ratio float64) *policy.Blocker {
	switch {
	case ratio <= 0:
	case d.Attempt <= 1:
		r.earned = min(r.earned+ratio, retrySavings)
	case r.earned+retryReserve >= 1:
		r.earned--
	default:
		return &policy.Blocker{
			Stop: policy.StopAttempts, Class: cmp.Or(r.cause, policy.Unavailable),
			Reason: "is failing more often than RetryRatio allows it to be retried",
			Next:   "run again later",
		}
	}
	return nil
}

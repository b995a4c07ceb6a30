package lane

import (
	"cmp"
	"time"

	"github.com/retrywise-go/retrywise/internal/ratelimit"
	"github.com/retrywise-go/retrywise/internal/span"
	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/policy"
)

// refusal returns why d must stop rather than wait, or nil.
func (l *lane) refusal(d *Request) *policy.Blocker {
	if err := l.rates.Invalid; err != nil {
		return &policy.Blocker{Stop: policy.StopTerminal, Reason: "has a limit that is invalid: " + err.Error(), Next: "correct that setting"}
	}
	stop := l.health.stop(d, l.now)
	if wait := l.rates.Daily.Delay(1, l.now); wait > l.config.maxWait && (stop == nil || stop.Stop != policy.StopTerminal) {
		return &policy.Blocker{
			Stop: policy.StopTerminal, Class: policy.Quota, Window: ratelimit.Day, ReadyAt: l.now.Add(wait), ReadySource: "RequestsPerDay",
			Reason: "has used the daily requests that were set for it", Next: "raise RequestsPerDay or run again then",
		}
	}
	if stop == nil && l.backlog.hopeless(d) {
		return l.health.deadlineStop(span.Later(l.now, l.wakeAt))
	}
	return stop
}

// stop returns why d cannot sit out the pause that is in force, or nil.
func (h *health) stop(d *Request, now time.Time) *policy.Blocker {
	if h.sound() || h.partOfProbe(d) {
		return nil
	}
	p, stop := h.pause(now), policy.StopWait
	switch {
	case !now.Before(p.until), p.state == pace.Closed && !p.stops:
		return nil
	case p.state == pace.Closed:
		stop = policy.StopTerminal
	case p.state == pace.Down, p.stops && d.Attempt > 1:
	case p.ready.Sub(now) > d.left(now):
		stop = policy.StopDeadline
	case p.ready.Sub(now) <= h.lane.config.maxWait && (d.Patience.IsZero() || !p.ready.After(d.Patience)):
		return nil
	}
	cause := *p.cause
	if !cause.ReadyAt.After(now) {
		cause.ReadyAt, cause.ReadySource = time.Time{}, ""
	}
	return cause.Blocker(stop, "", 0)
}

// impatientStop returns the stop of d if it can go elsewhere, and what the lane has learned keeps
// next waiting for longer than d will. It returns nil otherwise.
func (l *lane) impatientStop(d, next *Request) *policy.Blocker {
	if d.Patience.IsZero() {
		return nil
	}
	switch wait, patience := l.learnedDelay(next), max(d.Patience.Sub(l.now), 0); {
	case wait == span.Forever && patience == 0: // no time is known, so it has waited for as long as it could
		return paceStop(time.Time{}, "is at its limit of calls in flight")
	case wait != span.Forever && wait > patience:
		return paceStop(l.now.Add(wait), "is at its rate limit")
	}
	return nil
}

// paceStop is the stop of a call that will not wait for its turn, which may be unknown.
func paceStop(turn time.Time, reason string) *policy.Blocker {
	b := &policy.Blocker{Stop: policy.StopWait, Class: policy.Throttled, ReadyAt: turn, Reason: reason, Next: "run again later"}
	if !turn.IsZero() {
		b.ReadySource, b.Next = "the lane's pace", "run again then"
	}
	return b
}

func fullStop(turn time.Time) *policy.Blocker {
	return paceStop(turn, "has as many calls waiting as MaxQueue allows")
}

// deadlineStop is the stop of a call that runs out of time in the queue. Its turn may be unknown.
func (h *health) deadlineStop(turn time.Time) *policy.Blocker {
	b := paceStop(turn, "is paced, and the deadline comes before this call could be answered")
	b.Stop, b.Next = policy.StopDeadline, "allow more time or make fewer calls at once"
	switch {
	case h.outage.isProbing():
		b.Class = h.outage.cause.Class
	case h.busy():
		b.Class = policy.Unavailable
	default:
		return b
	}
	b.Reason, b.Next = "keeps failing, and the deadline comes before this call's turn", "run again later"
	return b
}

// A reserve lets a lane with few calls retry at all, and a long healthy spell can save up only so many retries.
const retryReserve, retrySavings = 10, 100

// countCall charges d to the lane's allowance of retries, or returns why it cannot. Each call
// earns a part of a retry.
func (l *lane) countCall(d *Request) *policy.Blocker {
	switch {
	case l.config.RetryRatio <= 0:
	case d.Attempt <= 1:
		l.retries = min(l.retries+l.config.RetryRatio, retrySavings)
	case l.retries+retryReserve >= 1:
		l.retries--
	default:
		return &policy.Blocker{
			Stop: policy.StopAttempts, Class: cmp.Or(l.health.latest, policy.Unavailable),
			Reason: "is failing more often than RetryRatio allows it to be retried", Next: "run again later",
		}
	}
	return nil
}

package loop

import (
	"time"

	"github.com/retrywise-go/retrywise/internal/lane"
	"github.com/retrywise-go/retrywise/internal/scope"
	"github.com/retrywise-go/retrywise/internal/span"
	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/policy"
)

// An http.Client's Timeout looks just like the caller's own deadline, but an SDK starts it anew for each attempt,
// and sleeps outside it. So a call that such a deadline would stop is first handed back for an instant. If it
// returns with the same deadline, the stop stands. If it returns with as much time as it began with, that is a
// timeout, which later calls then know without asking.

const (
	// inquiryWait is the least that an SDK can be asked to sleep, and moves a timeout's end.
	inquiryWait = time.Millisecond
	// timeoutError allows for the time between the start of a timeout and the transport.
	timeoutError = 100 * time.Millisecond
	// windowMemory spans a few windows, not all of which need end in a pause.
	windowMemory = 5 * time.Minute
)

// presumedPause returns when a call that its provider keeps out until pause should come back, or zero if it should stop.
//
// The timeout may be a server's only bound, so a call outlasts it only where it would under a bare SDK. That
// sleeps through a spent window, and fails soon on a limit that a queue would smooth out.
func (lapse *Lapse) presumedPause(l *leg, pause time.Time) time.Time {
	r, latest := l.run, &lapse.Desk.longPause
	switch at := latest.Load(); {
	case pause.Sub(r.now) >= lapse.Timeout/4:
		latest.Store(&pause)
	case l.last != nil:
	case at != nil && r.now.Sub(*at) < windowMemory: // only the queue has spared it such a pause
		return r.deadline
	default:
		return time.Time{}
	}
	return span.Later(pause, r.now)
}

// roomAt returns when the provider would take the leg's attempt if no other call were waiting. That is by ready at the latest.
func (l *leg) roomAt(status pace.Status, ready time.Time) time.Time {
	t := l.target
	if t.Lanes == nil || ready.IsZero() {
		return ready
	}
	least := t.Lanes.Outlook(&lane.Request{Key: t.Key, Now: l.run.now, Input: t.Input, Cap: t.Cap}).Least
	return scope.Earlier(ready, span.Later(l.run.now.Add(least), status.ReadyAt))
}

// inquire returns the HandBack that tests the deadline behind b, if the call would find its progress again.
func (lapse *Lapse) inquire(l *leg, b *policy.Blocker) (*HandBack, bool) {
	if l != &l.run.first || !l.identify(AtHand).Known() {
		return nil, false
	}
	l.dismiss(b) // an SDK with no retries does not come back
	lapse.left.stop, lapse.left.reply = new(*b), l.result().Reply
	return &HandBack{Stop: b, Wait: inquiryWait}, true
}

// weighPresumption settles whose the deadline is, as far as the call's return and earlier calls show that.
func (lapse *Lapse) weighPresumption(deadline time.Time) {
	known, earlier := &lapse.Desk.clientTimeout, &lapse.earlier
	lasts := func(d time.Duration) bool { return d > 0 && (lapse.Timeout-d).Abs() < min(timeoutError, d/2) }
	switch {
	case !lapse.Presumed:
	case earlier.stop != nil && deadline.After(earlier.deadline) && lasts(earlier.timeout):
		known.Store(int64(lapse.Timeout))
		lapse.proven = true
	case earlier.stop != nil:
		lapse.Timeout = 0
	default:
		lapse.proven = lasts(time.Duration(known.Load()))
	}
}

// repeatStop returns the stop that an inquiry put off, if the call has gained no time or must wait for longer than it has.
func (lapse *Lapse) repeatStop(r *run) error {
	earlier := &lapse.earlier
	deadline, _ := r.ctx.Deadline()
	if earlier.stop == nil || deadline.After(earlier.deadline) && earlier.notBefore.Before(r.deadline) {
		return nil
	}
	lapse.repeats, lapse.left.notBefore = true, earlier.notBefore
	earlier.stop.Attempts = 0 // they are added again
	return earlier.stop
}

// repeated reports whether the call ends in such a stop. It allows a nil Lapse.
func (lapse *Lapse) repeated() bool { return lapse != nil && lapse.repeats }

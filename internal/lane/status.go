package lane

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/retrywise-go/retrywise/internal/ratelimit"
	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/policy"
)

// Snapshot describes every lane, ordered by host and model.
func (ls *Lanes) Snapshot() []pace.Status {
	ls.mu.Lock()
	lanes := slices.Clone(ls.all)
	ls.mu.Unlock()

	all, now := make([]pace.Status, len(lanes)), time.Now()
	for i, l := range lanes {
		l.mu.Lock()
		l.advance(now)
		all[i] = l.status()
		l.mu.Unlock()
	}
	slices.SortFunc(all, func(a, b pace.Status) int {
		return cmp.Or(cmp.Compare(a.Key.Host, b.Key.Host), cmp.Compare(a.Key.Model, b.Key.Model),
			cmp.Compare(a.Key.Scope, b.Key.Scope), cmp.Compare(a.Key.Account, b.Key.Account))
	})
	return all
}

func (l *lane) status() pace.Status {
	p := l.health.pause(l.now)
	s := pace.Status{Key: l.key, State: p.state, HeldUntil: p.until, Queued: l.queue.len(), InFlight: l.inFlight, MaxInFlight: l.rates.Limits.InFlight}
	add := func(source pace.Source, unit policy.Unit, amount int64, window time.Duration) {
		if amount > 0 {
			s.Rates = append(s.Rates, pace.Rate{Limit: policy.Limit{Unit: unit, Amount: amount, Window: window}, Source: source})
		}
	}
	l.rates.Describe(add)
	if n := l.learner; n != nil {
		named := n.hold.cause.Limit
		add(pace.FromError, named.Unit, named.Amount, named.Window)
		add(pace.FromThrottles, policy.Requests, int64(math.Ceil(60*n.pacer.rate)), time.Minute)
		if s.LearnedInFlight = n.inFlight.limit; n.hold.run > 0 {
			s.ReadyAt = n.hold.cause.ReadyAt
		}
	}
	if p.cause != nil {
		s.Class, s.ReadyAt = p.cause.Class, p.cause.ReadyAt
	}
	return s
}

// Limited reports whether a lane is known to take no call at present: it is closed or held, or has
// used its daily requests. Asking uses up no probe.
func (ls *Lanes) Limited(key pace.Key) bool {
	l := ls.lock(&key, time.Now())
	defer l.mu.Unlock()
	// A closed lane lets a probe through long before the provider's own time.
	return l.status().ReadyAt.After(l.now) || l.refusal(&Request{Patience: l.now}) != nil
}

// An Outlook is what a lane would do with an attempt that came now.
type Outlook struct {
	// Wait is the likely time until it would be sent, and Least the time until any attempt could be.
	Wait, Least time.Duration
	// Probing is set if the provider is down or spent, so that the attempt would test it or wait for a test.
	Probing bool
	// Stops is set if the attempt would be refused.
	Stops bool
}

// Outlook tells a pool how soon the lane could take d. Asking takes nothing, and uses up no probe.
func (ls *Lanes) Outlook(d *Request) Outlook {
	l := ls.lock(&d.Key, d.Now)
	defer l.mu.Unlock()
	o := Outlook{Least: l.delay(d), Probing: l.health.closure != nil || l.health.outage.isProbing(), Stops: l.refusal(d) != nil}
	if o.Least == 0 && l.queue.len() == 0 {
		return o
	}
	next := o.Least
	if o.Least == forever {
		o.Least, next = 0, cmp.Or(l.backlog.replies, time.Second)/time.Duration(max(l.inFlight, 1))
	}
	// Until calls have left the queue, the wait for the next stands for the gap between them.
	o.Wait = max(next+scale(cmp.Or(ratelimit.Seconds(l.backlog.service.Mean), next), float64(l.queue.ahead(d))), time.Millisecond)
	return o
}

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
	if stop == nil && d.Attempt > 1 && l.pressed(d) && d.left(l.now) < l.backlog.quickest { // it would take another's room in vain
		return l.health.deadlineStop(later(l.now, l.wakeAt))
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
	case wait == forever && patience == 0: // no time is known, so it has waited for as long as it could
		return paceStop(time.Time{}, "is at its limit of calls in flight")
	case wait != forever && wait > patience:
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

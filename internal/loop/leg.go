package loop

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/blame"
	"github.com/retrywise-go/retrywise/internal/failover"
	"github.com/retrywise-go/retrywise/internal/writes"
	"github.com/retrywise-go/retrywise/policy"
)

// A leg is a call's stay with one provider. It has a full allowance of attempts, and since it asks
// another model, receipts and traces show it as a call.
//
// The leg holds the attempts and words their stop. Its parts decide the rest: its [precedent] whether it
// may start, its [retries] whether and when it tries again, and its [visit] on which member of a pool.
type leg struct {
	id       budget.AttemptID
	run      *run
	provider int
	// target is that of the latest attempt, or of the first to come.
	target *Target
	// offer says who could take over. It is nil for what never changes provider.
	offer *failover.Offer
	began time.Time
	// queued is how long it has waited in lanes.
	queued time.Duration
	// hasty is set if it last told a lane that it would rather move than wait long.
	hasty bool

	// identity is nil until something needs it.
	identity  *writes.Identity
	precedent precedent

	attempts int
	last     *Attempt
	retries  retries
	// entry is nil unless the attempt in flight is in a race, or the leg is a rival.
	entry *Entry
	// visit is nil unless a pool serves it.
	visit *visit

	// stop is set once the leg has ended in one.
	stop *blame.Stop
	// recorded is set once observers have been told of its end.
	recorded bool
	// glanced is set if identity was made for them alone.
	glanced bool
}

func newID() budget.AttemptID { return budget.AttemptID(rand.Uint64()) }

// choose starts the leg on the provider whose turn it is.
func (l *leg) choose(r *run) {
	l.id, l.run, l.began = newID(), r, r.now
	if r.order != nil {
		l.provider = r.order.Index()
	}
	l.target = r.Targets.Target(l.provider)
}

// start begins the leg, under its offer.
func (l *leg) start() {
	if l.run.standing.generation {
		l.takeOffer()
	}
	l.announce()
}

// announce counts the leg, and tells observers of it.
func (l *leg) announce() {
	r := l.run
	if s := r.at.Scope; s != nil {
		s.Count(1, 0)
	}
	if r.observed() {
		l.sign()
		r.ctx = l.record(r.caller, Event{Kind: CallStarted})
	}
}

// sign identifies an observed leg, if the user will see its events.
func (l *leg) sign() {
	if l.run.at.recorder.Shown() {
		l.identify(Glance)
	}
}

// takeOffer finds who could take over from the leg: its own alternates, its wrapper's, or a pipeline's.
func (l *leg) takeOffer() {
	r := l.run
	if l.offer = r.outerOffer(); l.offer != nil {
		l.noteLane(false)
	}
	if r.order != nil {
		l.offer = r.order.Offer(r.ctx, l.offer)
	}
	l.offer.NoteGeneration()
}

func (l *leg) identify(effort Effort) *writes.Identity {
	lacking := l.identity == nil || l.glanced && effort > Glance
	if lacking || effort > AtHand && !l.identity.Known() {
		l.identity, l.glanced = new(l.target.Sender.Identify(effort)), effort == Glance
	}
	return l.identity
}

// noResult is the result of a leg that has made no attempt. It is never changed.
var noResult Result

// result returns that of the latest attempt.
func (l *leg) result() *Result {
	if l.last == nil {
		return &noResult
	}
	return &l.last.Result
}

func (l *leg) open() bool    { return l.result().Open && !l.covered() }
func (l *leg) covered() bool { return l.last != nil && l.last.Covered() }

// discard frees the latest attempt's reply.
func (l *leg) discard() {
	if reply := l.result().Reply; reply != nil {
		reply.Discard()
	}
}

// interrupted returns the error for a call that is cancelled or out of time, or nil.
func (l *leg) interrupted() error {
	r := l.run
	err := r.ctx.Err()
	if errors.Is(err, context.Canceled) {
		return err
	}
	if inTime := r.deadline.IsZero() || r.now.Before(r.deadline); err == nil && inTime {
		return nil
	}
	failure := l.result().Failure
	if failure.Status == 0 {
		failure = policy.Failure{} // the deadline itself cut that attempt
	}
	b := failure.Blocker(policy.StopDeadline, l.target.Op, l.attempts)
	b.Cause = context.DeadlineExceeded
	return b
}

// blocker returns a stop after the latest attempt.
func (l *leg) blocker(stop policy.Stop) *policy.Blocker {
	result := l.result()
	b := result.Failure.Blocker(stop, l.target.Op, l.attempts)
	b.Cause = result.Err
	if stop == policy.StopDeadline {
		b.Cause = errors.Join(context.DeadlineExceeded, b.Cause)
	}
	l.run.Kind.describe(b, result)
	return b
}

// cutOff returns the error of a reply that failed after its output had begun.
func (l *leg) cutOff(result *Result) error {
	if errors.Is(result.Err, context.Canceled) {
		return result.Err
	}
	b := l.blocker(policy.StopTerminal)
	b.Reason += " after its output had begun"
	return b
}

// end completes the leg's stop, if err is one, and keeps identical calls from starting afresh.
func (l *leg) end(err error) error {
	b, stopped := err.(*policy.Blocker)
	if !stopped || l.covered() {
		return err
	}
	r, result := l.run, l.result()
	if inner := result.Inner; inner != nil && b == inner.Blocker {
		l.stop = &blame.Stop{Blocker: b, Failure: inner.Failure, Quote: inner.Quote, Generation: inner.Generation}
	} else {
		if b.Op == "" {
			b.Op = l.target.Op
		}
		if l.offer != nil && b.Class.RateLimit() {
			l.noteLane(true)
		}
		l.offer.NameAlternate(b)
		l.offer.NoteInvalid(b, result.Failure.NoModel, result.Rejected())
		l.stop = &blame.Stop{Blocker: b, Failure: result.Failure, Quote: *cmp.Or(result.Quote, &blame.Quote{}), Generation: r.standing.generation}
		l.stop.Cut = result.Begun && b.Stop == policy.StopTerminal && b.Class.Transient()
		r.Kind.complete(l.stop, l)
	}
	l.stop.Doubt = r.writing.doubt
	if r.at.Scope == nil {
		return b
	}
	l.precedent.set(l, b)
	return b
}

func (l *leg) sleep(d time.Duration) error {
	if d <= 0 {
		return nil
	}
	r := l.run
	l.waiting(WaitBackoff, r.now.Add(d))
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-r.ctx.Done():
	}
	r.now = time.Now()
	return l.interrupted()
}

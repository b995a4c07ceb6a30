package loop

import (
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
type leg struct {
	id       budget.AttemptID
	run      *run
	provider int
	// target is that of the latest attempt, or of the first to come.
	target *Target
	// offer says who could take over. It is nil for what never changes provider.
	offer *failover.Offer
	began time.Time

	// identity is nil until something needs it.
	identity *writes.Identity
	// earlier is the failure of an identical call, which has used up this one's attempts.
	earlier *writes.Failure

	attempts int
	failures map[policy.Class]int
	last     *Attempt
	// entry is nil unless the attempt in flight is in a race, or the leg is a rival.
	entry *Entry
	// visit is nil unless a pool serves it.
	visit *visit
	// reason and change say what will be different about the next attempt.
	reason Reason
	change string

	// stop is set once the leg has ended in one.
	stop *blame.Stop
	// recorded is set once observers have been told of its end.
	recorded bool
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
		l.identify(AtHand)
		r.ctx = l.record(r.caller, Event{Kind: CallStarted})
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

// arrive refuses a call that its task must not make, and replays one that an earlier run has finished.
func (l *leg) arrive() (replayed bool, err error) {
	r := l.run
	if r.at.Scope == nil {
		return false, nil
	}
	if b := r.at.Scope.Book.Refusal(r.standing.writes, l.began); b != nil {
		return false, b
	}
	if b := l.checkLost(); b != nil {
		return false, b
	}
	if b := l.checkRepeat(); b != nil {
		return false, b
	}
	return l.recall()
}

// checkRepeat refuses a call that is identical to one that has failed, or allows it one attempt.
func (l *leg) checkRepeat() *policy.Blocker {
	r, keeper := l.run, l.run.standing.keeper
	if keeper == nil || !keeper.HasFailures() {
		return nil
	}
	id := l.identify(AtHand)
	if !id.Known() && keeper.FailedAt(id.Address) {
		id = l.identify(AnyBody)
	}
	standing := keeper.Consult(id, r.standing.polling, r.now, l.target.Policy.WaitLimit())
	if l.earlier = standing.Earlier; l.earlier != nil {
		l.reason = Backoff
	} else if standing.Changed {
		l.reason, l.change = Declared, standing.Change
	}
	return standing.Refusal
}

// checkLost refuses a write that is identical to one which the same try of a step has left in doubt,
// as when a tool has a retry loop of its own.
func (l *leg) checkLost() *policy.Blocker {
	r, try := l.run, l.run.standing.answersTo
	if try == nil || !r.standing.writes || !try.hasLost() {
		return nil
	}
	if r.Effect.Repeatable() || try.effect.Repeatable() {
		return nil
	}
	id := l.identify(AtHand)
	if !try.lostOne(func(lost *writes.Identity) bool { return lost.Address == id.Address }) {
		return nil
	}
	if id = l.identify(AnyBody); !id.Known() || !try.lostOne(sameAs(id)) {
		return nil
	}
	return &policy.Blocker{
		Stop: policy.StopInDoubt, Class: policy.Unavailable, Unchanged: "the input",
		Reason: "was not sent again, since the first may or may not have happened",
		Next:   "check whether it happened before running it again",
	}
}

func (l *leg) identify(effort Effort) *writes.Identity {
	if l.identity == nil || !l.identity.Known() && effort > AtHand {
		l.identity = new(l.target.Sender.Identify(effort))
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
		l.stop = &blame.Stop{Blocker: b, Failure: result.Failure, Quote: result.Quote, Generation: r.standing.generation}
		l.stop.Cut = result.Begun && b.Stop == policy.StopTerminal && b.Class.Transient()
		r.Kind.complete(l.stop, l)
	}
	l.stop.Doubt = r.writing.doubt
	if r.at.Scope == nil {
		return b
	}
	if id := l.identify(AtHand); r.standing.keeper != nil && l.failedByItself(b) {
		failure := writes.Failure{Blocker: *b, Fingerprint: l.last.Fingerprint, Attempts: b.Attempts}
		if l.earlier != nil {
			failure.Attempts += l.earlier.Attempts
		}
		r.at.Scope.Book.Remember(r.standing.keeper, id, failure, l.target.Policy, r.now)
	}
	return b
}

// failedByItself reports whether b says anything of an identical call. It does not if the leg was
// only cut short: by a deadline, for an alternate's sake, or with its attempts unused after output.
func (l *leg) failedByItself(b *policy.Blocker) bool {
	madeWay := b.Stop == policy.StopWait && l.offer.MovesOn(b.Class)
	cutShort := b.Class == "" || madeWay || l.result().Begun
	// A refused repeat would not move on as these do, and the next reply may pass its check.
	unfit := l.result().Rejected() || l.result().Failure.NoModel && l.offer != nil
	return l.attempts > 0 && !cutShort && !unfit
}

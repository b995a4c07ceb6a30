// Package loop is the one retry loop. Model calls, other requests and steps all run in it:
//
//	replay? → pick a target → reserve → wait in its lane → send → classify → settle → record
//	        → return, retry or stop
//
// A [Call] is what was asked for. Its stay with one provider is a leg, and each try of a leg is an
// [Attempt] on a [Target]. The loop knows nothing of HTTP or of any SDK: a [Sender] sends and
// classifies, a [Kind] says how the call answers to its task, and a [Recorder] is told what happened.
package loop

import (
	"cmp"
	"context"
	"time"

	"github.com/retrywise-go/retrywise/internal/failover"
	"github.com/retrywise-go/retrywise/internal/scope"
	"github.com/retrywise-go/retrywise/internal/writes"
)

// Run makes a call, inside the task of ctx or outside any. The error holds a policy.Blocker, unless
// the context was cancelled or it is a [HandBack].
func Run(ctx context.Context, call Call) (Outcome, error) { return new(Frame).Run(ctx, call) }

// A Frame is the memory of one call and its first attempt. A caller can make it part of its own.
type Frame struct{ run run }

// Holds reports whether a is the Frame's own attempt, which is the first.
func (f *Frame) Holds(a *Attempt) bool { return a == &f.run.firstAttempt }

// Run is [Run] in a Frame that has not been used.
func (f *Frame) Run(ctx context.Context, call Call) (Outcome, error) {
	r := &f.run
	r.Kind, r.Effect, r.Targets, r.Lapse = call.Kind, call.Effect, call.Targets, call.Lapse
	r.begin(ctx, call.Plan, call.Memo)
	for {
		l, err := r.leg.pursue()
		if r = l.run; l.open() {
			r.tellEnclosing()
			return r.outcome(), nil
		}
		moved, err := r.moveOn(l.end(r.Lapse.handBack(l, err)))
		if !moved && !r.sitOut(err) {
			r.leg.dismiss(err)
			err = r.end(err)
			return r.outcome(), err
		}
	}
}

// pursue makes attempts on one provider, until one succeeds or there can be no more. It returns the leg
// that then has the call, which is another if that has won a race.
func (l *leg) pursue() (*leg, error) {
	if replayed, err := l.arrive(); replayed || err != nil {
		return l, err
	}
	if err := l.run.Lapse.resume(l); err != nil {
		return l, err
	}
	if err := l.sleep(l.run.order.Wait()); err != nil {
		return l, err
	}
	for target := l.target; ; target = l.run.Targets.Target(l.provider) {
		a, err := l.admit(target)
		if err != nil {
			return l, err
		}
		if a.carryOut(); l.entry != nil {
			l = l.entry.race.conclude(l)
		}
		if over, err := l.over(); over {
			return l, err
		}
	}
}

// over reports whether the leg ends with its latest attempt, and in what. Otherwise it waits for the next.
func (l *leg) over() (bool, error) {
	switch a := l.last; {
	case a.Covered():
		err := a.innerError()
		return !l.visit.passesOverCovered(), err
	case !a.Result.Failed():
		return true, nil
	}
	err := l.retries.next(l)
	return err != nil, err
}

// Finish ends an attempt whose Result was Open, and with it the call. It returns nil if result is a
// success, and otherwise the error to end the reply with.
func (a *Attempt) Finish(result Result) error {
	l := a.leg
	result.Begun, result.Reply = true, a.Result.Reply
	a.Result, l.run.now = result, time.Now()
	var err error
	if a.settle(); result.Failed() {
		err = l.retries.next(l)
	}
	return l.run.end(l.end(err))
}

// A run is the state of one call in the loop. It belongs to the goroutine that called [Run], and then
// to the one that calls [Attempt.Finish].
type run struct {
	// These are the [Call]'s.
	Kind    Kind
	Effect  writes.Effect
	Targets Targets
	Lapse   *Lapse

	// caller is the context that Run was given, and ctx what observers made of it for the current leg.
	caller, ctx context.Context
	at          *place
	standing    standing
	// now is the latest reading of the clock, which is read only where something would see it.
	now, deadline time.Time

	// wrapper is the attempt whose claim the call has taken, and lender one that it is [Alike].
	wrapper, lender *Attempt
	// order is nil if the call has no Plan. left holds the legs that it has moved on from.
	order *failover.Order
	left  []*leg
	leg   *leg

	saving  saving
	writing writing

	// These save an allocation each. attempted is set once firstAttempt is in use.
	attempted    bool
	first        leg
	firstAttempt Attempt
}

func (r *run) newAttempt() *Attempt {
	if r.attempted {
		return new(Attempt)
	}
	r.attempted = true
	return &r.firstAttempt
}

// begin places the call in its task, and on its first provider.
func (r *run) begin(ctx context.Context, plan *failover.Plan, memo *scope.Memo) {
	r.caller, r.ctx, r.at, r.now = ctx, ctx, placeOf(ctx), time.Now()
	r.standing = r.Kind.standing(r.at, r.Effect)
	r.deadline, _ = ctx.Deadline()
	if s := r.at.Scope; s != nil {
		r.deadline = scope.Earlier(r.deadline, s.Deadline)
	}
	if !r.deadline.IsZero() && !r.standing.isStep {
		r.deadline = r.deadline.Add(-max(0, min(DeadlineMargin, r.deadline.Sub(r.now)/4)))
	}
	var resumed *failover.Move
	if plan != nil {
		r.order, resumed = failover.Start(ctx, plan, *cmp.Or(memo, &scope.Memo{}), r)
	}
	r.leg = &r.first
	r.leg.choose(r)
	r.takeClaim(r.leg.target)
	if try := r.at.try; try != nil && !r.at.checking {
		try.enclose(r.leg.target.Streams)
	}
	if resumed != nil {
		RecordMove(ctx, *resumed)
	}
	r.leg.start()
}

// moveOn takes the call to its next provider, if the leg ended in a limit and there is one. Otherwise
// it returns the error for the caller, and makes the leg that it belongs to the current one.
func (r *run) moveOn(err error) (moved bool, _ error) {
	if r.order == nil || err == nil {
		return false, err
	}
	l := r.leg
	limit := l.offer.Limit(err)
	if limit == nil {
		return false, err
	}
	l.recordEnd(err)
	r.ctx = r.caller
	move, err := r.order.Leave(r.ctx, l.offer, limit)
	r.left = append(r.left, l)
	if move == nil {
		for _, earlier := range r.left {
			if earlier.provider == r.order.Index() {
				r.leg = earlier
			}
		}
		return false, err
	}
	l.recordMove(*move)
	r.leg, r.now = new(leg), time.Now()
	r.leg.choose(r)
	r.leg.start()
	return true, nil
}

// outcome returns the current leg's, and frees the replies of the others.
func (r *run) outcome() Outcome {
	for _, l := range r.left {
		if l != r.leg {
			l.discard()
		}
	}
	l := r.leg
	o := Outcome{Provider: l.provider, FellBack: r.order != nil && r.order.FellBack()}
	if o.FellBack {
		r.at.offer.NoteMove()
	}
	if r.Lapse.repeated() {
		o.Earlier = r.Lapse.earlier.reply
	}
	if a := l.last; a != nil {
		o.Reply, o.Covered = a.Result.Reply, a.Covered()
	}
	return o
}

func (r *run) observed() bool { return r.at.recorder != nil && r.at.recorder.Observed() }

// tick reads the clock. Only its monotonic part is read, which costs half as much.
func (r *run) tick() { r.now = r.now.Add(time.Since(r.now)) }

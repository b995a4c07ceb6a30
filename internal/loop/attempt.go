package loop

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/blame"
	"github.com/retrywise-go/retrywise/internal/lane"
	"github.com/retrywise-go/retrywise/internal/scope"
	"github.com/retrywise-go/retrywise/internal/writes"
	"github.com/retrywise-go/retrywise/policy"
)

// An Attempt is one try on one target. It owns its ticket, its reservations and its result. It is also
// the context of that try, so that a call made inside it knows where it is.
type Attempt struct {
	context.Context

	ID budget.AttemptID
	// Number counts from 1 on its provider. It is 0 for a replay.
	Number int
	Target *Target
	// Start is when it was sent. Waited is the time before that, since its leg began or last tried.
	Start        time.Time
	Waited, Took time.Duration
	// Reason is why it was tried again. A Sender may set it.
	Reason Reason

	// Result is set once the Sender has returned.
	Result Result
	Bill   Bill
	// Try is set for the attempt of a step.
	Try *Try

	leg     *leg
	ticket  lane.Ticket
	handoff handoff
}

// Value finds the attempt itself as the place of the calls inside it.
func (a *Attempt) Value(key any) any {
	if _, ok := key.(placeKey); ok {
		return a
	}
	return a.Context.Value(key)
}

// GivesUpAt returns when the call gives up, or zero. For all but a step it is a little before the
// deadline of the context or the task, because clients discard any error that arrives after that.
func (a *Attempt) GivesUpAt() time.Time { return a.leg.run.deadline }

// Effect returns its call's.
func (a *Attempt) Effect() writes.Effect { return a.leg.run.Effect }

// Saves reports whether the result will be checkpointed, and so needs a [Result.Output].
func (a *Attempt) Saves() bool {
	if e := a.leg.entry; e.isRival() {
		return e.race.saves
	}
	return a.leg.run.saving.stored()
}

// InDoubt reports whether an earlier attempt, in this run or another, may have changed state.
func (a *Attempt) InDoubt() bool { return a.leg.run.writing.doubt }

// Deliver notes that a stream's output is reaching the caller, after which its work must not start
// again on another provider. If a wrapper relays that output, only the wrapper knows.
func (a *Attempt) Deliver() {
	l := a.leg
	if relay := l.run.wrapper.relay(); relay != nil {
		l.offer.NoteDelivery(relay.leg.offer)
	} else {
		l.offer.NoteDelivery(nil)
	}
}

// carryOut sends the attempt and, unless its reply is still arriving or another call's, settles it.
func (a *Attempt) carryOut() {
	if a.send(); a.Covered() {
		return
	}
	if a.report(); !a.Result.Open {
		a.settle()
	}
}

// send runs the Sender once.
func (a *Attempt) send() {
	l, r := a.leg, a.leg.run
	waitedFrom := l.began
	if l.last != nil {
		waitedFrom = l.last.Start.Add(l.last.Took)
		l.discard()
		l.retries.change = ""
	}
	l.attempts, l.last = l.attempts+1, a
	a.Number, a.Start, a.Waited = l.attempts, r.now, r.now.Sub(waitedFrom)
	a.Reason = l.retries.reason
	if try := r.at.try; try != nil && a.Reason == "" {
		a.Reason = try.reason // the step's retry is why this call is made again
	}
	r.Kind.prepare(a)
	a.Context = a.record(r.ctx, AttemptStarted)

	returned := false
	defer func() {
		if !returned { // a panic is passing, and must leak nothing
			a.abandon()
		}
	}()
	r.noteSent(a.Start)
	result := a.Target.Sender.Send(a)
	returned = true
	a.handoff.close(a)
	a.Result = result
	if r.noteSent(time.Time{}); l.entry != nil || r.wrapper != nil {
		l.entry.decide(a)
	}
	r.tick()
}

func (a *Attempt) abandon() {
	l, r := a.leg, a.leg.run
	a.handoff.close(a)
	if e := l.entry; e != nil && !e.isRival() {
		e.race.finish(false).drop()
	}
	r.now = time.Now()
	a.Result = Result{Failure: policy.Failure{Class: policy.Invalid, Rule: "panic"}, Err: scope.ErrPanicked, Doubt: r.Effect != writes.ReadOnly}
	if a.Target.Model != "" {
		a.Result.Charge = Unknown
	}
	if a.Covered() {
		_ = r.end(a.innerError()) // the panic is the result
		return
	}
	a.settle()
	_ = r.end(l.end(l.retries.backOff(l)))
}

// settle ends the attempt: it charges what was used, frees what was held, and records it.
func (a *Attempt) settle() {
	l, r, result := a.leg, a.leg.run, &a.Result
	a.Took = r.now.Sub(a.Start)
	a.Bill.judgeBounds(a)
	r.writing.doubt = result.Doubt || r.writing.doubt && !result.Cleared
	if result.Failed() {
		if l.identify(Finite); result.Doubt {
			l.identify(AnyBody)
		}
		l.retries.note(result.Failure.Class)
	}
	a.ticket.Done(result.Usage, result.Charge != Unknown)
	a.Bill.charge(r.ctx, result)

	kind := AttemptEnded
	if a.Try.enclosed() {
		if !result.Failed() || result.Relayed {
			kind = AttemptCovered // the step's calls have told how it went
		} else {
			r.at.Scope.Count(0, 1) // it failed by itself after all
		}
	}
	a.record(a.Context, kind)
}

// Fingerprint is the same for failures of one kind on one operation, and empty unless the attempt has failed.
func (a *Attempt) Fingerprint() string {
	if !a.Result.Failed() {
		return ""
	}
	f := &a.Result.Failure
	kind := fmt.Appendf(nil, "%q %q %s %d %q %q", a.Target.Host, a.Target.Op, f.Class, f.Status, f.Code, f.Rule)
	if own, ok := errors.AsType[blame.OwnError](a.Result.Err); ok {
		kind = append(kind, own.Error()...) // its text is all that tells one such failure from another
	}
	sum := sha256.Sum256(kind)
	return hex.EncodeToString(sum[:8])
}

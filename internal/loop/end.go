package loop

import (
	"errors"

	"github.com/retrywise-go/retrywise/internal/blame"
	"github.com/retrywise-go/retrywise/internal/writes"
	"github.com/retrywise-go/retrywise/policy"
)

// end closes the call with its error, nil for a success, and returns the error for the caller.
func (r *run) end(err error) error {
	l := r.leg
	if r.order != nil {
		r.order.End(r.ctx, err == nil, false)
	}
	switch {
	case l.covered():
		r.saving.giveUp(r, nil) // the inner call has told the task and the step
	case err == nil:
		r.succeed()
	default:
		l.noteHangUp()
		err = r.fail(err)
	}
	if r.wrapper != nil {
		r.wrapper.handoff.inside().stops.Note(l.stop)
	}
	r.tellEnclosing()
	l.recordEnd(err)
	return err
}

func (r *run) succeed() {
	l, s := r.leg, r.at.Scope
	if s == nil {
		return
	}
	// A step may only have said that it succeeded, after one of its writes was lost.
	w := &r.writing
	if w.doubt = r.Effect != writes.Keyed && l.last.Try.hasLost(); w.doubt {
		r.saving.giveUp(r, nil)
	} else {
		r.saving.keep(r, l.result())
	}
	w.succeeded(r)
	if try := r.at.try; try != nil {
		try.Stops.Note(nil)
	}
	s.Succeeded()
	if w.doubt {
		l.identify(AtHand)
	}
	if l.identity != nil {
		s.Book.Succeeded(r.standing.keeper, l.identity, w.doubt)
	}
}

// fail records a call's stop wherever it has consequences, and returns the error for the caller.
func (r *run) fail(err error) error {
	l, s := r.leg, r.at.Scope
	b, stopped := err.(*policy.Blocker)
	if !stopped { // it was cancelled
		l.stop = nil
	} else if l.stop.Blocker != b { // the order has named another alternate in it
		l.stop = new(*l.stop)
		l.stop.Blocker = b
	}
	if s != nil {
		r.saving.giveUp(r, b)
		r.writing.failed(r)
	}
	if s != nil && stopped {
		r.tellTask(l.stop)
	}
	return r.Kind.stopped(r, err)
}

// tellTask tells the task, the step and the pipeline that the call runs in of its stop.
func (r *run) tellTask(stop *blame.Stop) {
	b, s := stop.Blocker, r.at.Scope
	s.Stops.Note(stop)
	if try := r.at.try; try != nil {
		try.Stops.Note(stop)
	}
	// A permanent failure is one that the caller may have dealt with.
	unfinished := writes.StateOf(b).Halts || b.Class == ""
	if b.Stop == policy.StopBudget || unfinished && r.standing.needed {
		s.LeaveUnfinished(b)
	}
	// A call that a hard stop refused only repeats the stop that is its cause.
	if halt := s.Book.Stopped(); !stop.Generation && (halt == nil || !errors.Is(b.Cause, halt)) {
		r.at.offer.NoteForeign(b)
	}
}

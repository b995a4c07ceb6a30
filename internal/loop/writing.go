package loop

import (
	"net/http"

	"github.com/retrywise-go/retrywise/internal/writes"
	"github.com/retrywise-go/retrywise/policy"
)

// writing is a call's account of the state that it changes. Its methods are for a call in a scope.
type writing struct {
	// underWay is set while the call counts among its tasks' begun writes.
	underWay bool
	// doubt is set while one of its attempts may have changed state.
	doubt bool
}

// count adds to the writes of each task whose write the call is. From a step outwards, a request
// counts as that step.
func (*writing) count(r *run, made, begun int) {
	var end *writes.Book
	if try := r.standing.answersTo; try != nil {
		end = try.at.Scope.Book
	}
	r.at.Scope.Book.Count(end, made, begun)
}

func (w *writing) setUnderWay(r *run, underWay bool) {
	if !r.standing.writes || w.underWay == underWay {
		return
	}
	if w.underWay = underWay; underWay {
		w.count(r, 0, 1)
	} else {
		w.count(r, 0, -1)
	}
}

func (w *writing) succeeded(r *run) {
	l := r.leg
	if l.result().Redirected {
		w.setUnderWay(r, false)
	} else if r.standing.writes {
		w.made(r)
	}
	if try := r.standing.answersTo; r.Effect == writes.Keyed && try.hasLost() {
		try.settleLost(sameAs(l.identify(AtHand))) // the key has made the lost request and this one the same
	}
}

// failed records a failed write, if it may have happened. Inside a step, that is the step's to judge.
func (w *writing) failed(r *run) {
	l, try := r.leg, r.standing.answersTo
	// A step with an undeclared effect may have done anything before it failed.
	ran := r.Effect == writes.Write && l.attempts > 0
	if !w.doubt && !ran {
		w.setUnderWay(r, false)
	}
	if ran && (!l.result().Cleared || l.result().Inner != nil) {
		r.at.Scope.Book.NoteUnrecorded()
	}
	if !w.doubt || !r.standing.writes {
		return
	}
	id := l.identify(AtHand)
	switch {
	case try == nil:
		w.made(r)
		r.at.Scope.Book.SetDoubt(id.Signature, true)
	case try.effect == writes.AtomicWrite && l.result().Failure.Status == http.StatusServiceUnavailable:
		// The step has declared that its server refuses whole.
	default:
		try.lose(id)
		w.count(r, 1, 0)
	}
}

// made records a change of state with the steps and tasks around the call.
func (w *writing) made(r *run) {
	// Another try of an enclosing step would make a step's write again, unless it replays it.
	replayable := r.saving.stored() && !w.doubt
	repeats := r.standing.isStep && r.Effect != writes.Keyed && !replayable
	for try := r.at.try; try != nil; try = try.outer {
		try.wrote.Store(true)
		if repeats {
			try.wroteStep.Store(true)
		}
	}
	if r.standing.answersTo == nil {
		r.at.Trail.Seal()
		if !replayable && !w.doubt {
			r.at.Scope.Book.NoteUnrecorded()
		}
	}
	w.count(r, 1, 0)
}

// checkLost refuses a write that is identical to one which the same try of a step has left in doubt,
// as when a tool has a retry loop of its own.
func (*writing) checkLost(l *leg) *policy.Blocker {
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

package loop

import (
	"context"
	"errors"

	"github.com/retrywise-go/retrywise/internal/checkpoint"
	"github.com/retrywise-go/retrywise/internal/writes"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/resume"
)

// saving is a call's hold on its place among the task's checkpoints. The zero saving has none.
type saving struct {
	slot *checkpoint.Slot
	of   Checkpoint
	// intended is set once the call has recorded its intent to write.
	intended bool
	// keyed is set if making its write again would do no harm.
	keyed bool
}

func (s *saving) stored() bool     { return s.slot != nil && s.slot.Stored() }
func (s *saving) wasCovered() bool { return s.slot != nil && s.slot.WasCovered() }

// claim takes the place of the leg's checkpoint, and reports whether that is new to the call.
func (s *saving) claim(l *leg) bool {
	r, of := l.run, l.target.Checkpoint
	name, kind := r.Kind.record(r.at, r.Effect)
	if kind == "" || of == nil || of == s.of {
		return false
	}
	s.giveUp(r, nil) // the last provider's
	input, ok := of.Fingerprint()
	if ok {
		*s = saving{slot: r.at.Checkpoints.Claim(name, kind, input), of: of, keyed: r.Effect.Repeatable()}
	}
	return ok
}

// recall finds the call's checkpoint, and replays it if it can. It refuses a write that an earlier
// run has left in doubt, or that is not the one on record.
func (s *saving) recall(l *leg) (replayed bool, err error) {
	r := l.run
	if !s.claim(l) {
		return false, nil
	}
	output, saved := s.slot.Saved()
	switch {
	case saved && replay(l, output):
		return true, nil
	case s.slot.Err() != nil:
		return false, storeStop("cannot read its checkpoint", s.slot.Err())
	case s.slot.Diverged():
		return false, divergence(s.slot.RefusedAs(), r.at.Scope.Book)
	case s.slot.Moved() && r.at.Scope.Book.Changes() == 0:
		return false, &policy.Blocker{
			Stop:   policy.StopDiverged,
			Reason: "was made with this input by an earlier run, at another level of the task's batches, children or steps",
			Next:   "finish the task with the step where it was, or call task.Changed before it if this is another write",
		}
	case !s.slot.Started():
		return false, nil
	}
	r.writing.doubt = true
	if r.Effect.Repeatable() || r.standing.checks {
		return false, nil
	}
	b := &policy.Blocker{
		Stop: policy.StopInDoubt, Reason: "was started before, and may or may not have happened",
		Next: "check whether it happened, and record that with resume.Resolve or the retrywise command",
	}
	if saved {
		b.Reason = "happened in an earlier run, but its saved result no longer fits its type"
		b.Next = "restore the result's type, or record another result with resume.Resolve or the retrywise command"
		s.slot.Reopen(r.ctx)
	}
	return false, b
}

// replay makes a saved output the leg's result, and reports whether it could.
func replay(l *leg, output []byte) bool {
	r := l.run
	result, ok := l.target.Checkpoint.Replay(output)
	if ok {
		result.Charge = Replayed
		l.last = &Attempt{leg: l, ID: l.id, Target: l.target, Start: r.now, Result: result}
		if result.Begun {
			l.last.Deliver()
		}
		if result.AnsweredBy != "" {
			r.at.offer.NoteMove()
		}
		l.record(r.ctx, Event{Kind: CallReplayed})
	}
	return ok
}

// divergence returns the stop of a write that comes while a recorded one of its name is unreplayed.
// If this one was refused before, the other may have taken its place, and only the caller can say not.
func divergence(refusedAs policy.Class, book *writes.Book) error {
	if refusedAs == "" {
		return &policy.Blocker{
			Stop:   policy.StopDiverged,
			Reason: "has another input than the write of that name which an earlier run of this task recorded",
			Next:   "run it with the earlier input, or check that write and then forget the task or use a new ID",
		}
	}
	if book.Changes() > 0 {
		return nil
	}
	b := &policy.Blocker{
		Stop: policy.StopDiverged, Unchanged: "the step's input",
		Reason: "was refused in an earlier run, which went on to another write of that name",
		Next:   "if that write did not take its place, call task.Changed before it",
	}
	if !refusedAs.Transient() && !refusedAs.RateLimit() {
		b.Stop, b.Class = policy.StopTerminal, refusedAs // the run can go on as it did then
	}
	return b
}

// intend records that a write is about to start, so that a crash leaves it in doubt.
func (s *saving) intend(ctx context.Context) error {
	if s.slot == nil || s.slot.Kind() != resume.Write || s.intended {
		return nil
	}
	if !s.keyed {
		if err := s.slot.CheckDurable(ctx); err != nil {
			b := storeStop("may lose its record", err)
			b.Next = "make the store durable, or make the step Keyed"
			return b
		}
	}
	s.intended = true
	if s.slot.Started() {
		return nil
	}
	err := s.slot.Intend(ctx)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, resume.ErrGone):
		return checkpoint.Gone("was refused, because the store has lost the task's records")
	case errors.Is(err, resume.ErrNotOwner):
		return &policy.Blocker{Stop: policy.StopBusy, Reason: "was refused, because another run has taken the task", Cause: err}
	}
	return storeStop("cannot record it", err)
}

func storeStop(trouble string, err error) *policy.Blocker {
	return &policy.Blocker{
		Stop: policy.StopTerminal, Reason: "was refused, because the store " + trouble + ": " + err.Error(),
		Next: "run again when the store is back", Cause: err,
	}
}

// keep checkpoints a success.
func (s *saving) keep(r *run, result *Result) {
	if s.slot == nil {
		return
	}
	write := s.slot.Kind() == resume.Write
	switch {
	case result.Charge == Replayed:
		s.slot.Confirm(r.ctx)
	case r.standing.isStep, result.Output != nil:
		s.slot.Save(r.ctx, result.Output)
	case !write:
		return
	}
	if write {
		r.at.Trail.Seal()
	} else if s.slot.Stored() {
		r.at.Trail.Add(s.slot)
	}
}

// giveUp passes on the occurrence number of a call that has no result to keep. b is its stop, or nil.
// Its intent stays on record only if the write may have happened.
func (s *saving) giveUp(r *run, b *policy.Blocker) {
	switch {
	case s.slot == nil:
	case r.writing.doubt:
		r.at.Trail.Seal()
		s.slot.Leave()
	case s.intended && b != nil && b.Class != "":
		s.slot.Refuse(r.ctx, b.Class)
	case s.intended:
		checkpoint.Drop(r.ctx, s.slot)
	default:
		s.slot.Leave()
	}
	*s = saving{}
}

// handDown gives up the checkpoint to the call inside, which saves the reply.
func (s *saving) handDown(r *run) {
	if s.slot == nil || s.slot.Kind() != resume.Reply {
		s.giveUp(r, nil)
		return
	}
	s.slot.Cover(r.ctx)
	*s = saving{}
}

package checkpoint

import (
	"context"

	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/resume"
)

// A Slot is the place of one call or step among a task's records. Only success uses up its
// occurrence number; otherwise the number, and so the key, passes to the next identical call.
type Slot struct {
	scope                 *Scope
	numbers               *numbers
	number                int
	record                resume.Record
	found                 *entry // what was recorded before the claim
	err                   error
	diverged, moved, left bool
}

// Key returns the slot's key, which is the same across retries and restarts.
func (s *Slot) Key() string { return s.record.Key }

// Kind returns the kind that the slot was claimed as.
func (s *Slot) Kind() resume.Kind { return s.record.Kind }

// Stored reports whether the slot's result is kept, in a store or on a tape.
func (s *Slot) Stored() bool { return s.scope.Stored() }

// Inner returns a new scope for what happens inside one try of the slot's step.
func (s *Slot) Inner() *Scope { return s.scope.inner(stepMark + s.record.Key) }

// Saved returns the output to replay, if there is a whole one.
func (s *Slot) Saved() ([]byte, bool) {
	if s.found == nil || s.wasRefused() || s.WasCovered() {
		return nil, false
	}
	if record, ok := s.whole(); ok {
		return record.Output, true
	}
	return nil, false
}

// Reopen lists a saved write as in doubt, so that it can be given another result. It keeps its output.
func (s *Slot) Reopen(ctx context.Context) { s.setDone(ctx, false) }

// Confirm undoes Reopen, once the output has been replayed after all.
func (s *Slot) Confirm(ctx context.Context) { s.setDone(ctx, true) }

func (s *Slot) setDone(ctx context.Context, done bool) {
	if s.found.Done == done {
		return
	}
	if record, ok := s.whole(); ok {
		record.Done = done
		r := s.scope.run
		r.mu.Lock()
		r.add(&entry{Record: record, user: s.scope})
		r.mu.Unlock()
		_ = r.push(ctx, record.Key) // Close reports what is never saved
	}
}

// Started reports whether this write was begun before. Unless Saved has its output, it is in doubt.
func (s *Slot) Started() bool { return s.found != nil && s.found.Kind == resume.Write }

// Diverged reports whether this is a new write, while a recorded one of its name is still unreplayed.
func (s *Slot) Diverged() bool { return s.diverged }

// Moved reports whether this is a new write that an earlier run made, with the same name and input, in
// another kind of place, such as outside the batch.
func (s *Slot) Moved() bool { return s.moved }

// wasRefused reports whether the slot was last given up with [Slot.Refuse].
func (s *Slot) wasRefused() bool { return s.found != nil && s.found.Kind == resume.Refused }

// WasCovered reports whether the slot was last given up with [Slot.Cover].
func (s *Slot) WasCovered() bool { return s.found != nil && s.found.Kind == resume.Covered }

// LedToWrite reports whether the slot's record is from an earlier run, which went on to a write that
// this run has not reached.
func (s *Slot) LedToWrite() bool {
	r := s.scope.run
	r.mu.Lock()
	defer r.mu.Unlock()
	return s.found != nil && r.writes.unreached[s.scope.path] > 0 && !s.found.At.After(r.writes.latest[s.scope.path])
}

// Intend records that the write is about to start. After an error it must not start.
func (s *Slot) Intend(ctx context.Context) error {
	r := s.scope.run
	// The replies that led to a write must be on record before it, or a rerun would diverge.
	if err := r.catchUp(ctx); err != nil {
		return err
	}
	r.mu.Lock()
	r.add(&entry{Record: r.stamped(s.record), user: s.scope})
	r.mu.Unlock()
	return r.push(ctx, s.record.Key)
}

// Save records the result. If the store fails, the run goes on and tries again later.
func (s *Slot) Save(ctx context.Context, output []byte) {
	r := s.scope.run
	r.mu.Lock()
	if r.Stored() || s.scope.tape.running() {
		r.add(&entry{Record: r.stamped(s.record.Finished(output)), user: s.scope})
	} else {
		r.remove(s.record.Key)
	}
	r.mu.Unlock()
	_ = r.push(ctx, s.record.Key) // Close reports what is never saved
}

// Refuse gives up the slot of a write that did not happen, and records its class in place of its intent.
func (s *Slot) Refuse(ctx context.Context, class policy.Class) {
	s.leaveAs(ctx, resume.Refused, []byte(class))
}

// RefusedAs returns the class that was given to [Slot.Refuse], or "".
func (s *Slot) RefusedAs() policy.Class {
	if !s.wasRefused() {
		return ""
	}
	return policy.Class(s.found.Output)
}

// Cover gives up the slot of a model call whose reply a layer below it saves.
func (s *Slot) Cover(ctx context.Context) {
	if s.WasCovered() {
		s.Leave()
	} else {
		s.leaveAs(ctx, resume.Covered, nil)
	}
}

func (s *Slot) leaveAs(ctx context.Context, kind resume.Kind, output []byte) {
	mark := *s
	mark.record.Kind = kind
	mark.Save(ctx, output)
	s.Leave()
}

// Leave gives up the slot and leaves its record, if it has one, as it is.
func (s *Slot) Leave() {
	s.scope.run.mu.Lock()
	defer s.scope.run.mu.Unlock()
	s.leave()
}

func (s *Slot) leave() {
	if !s.left {
		s.left = true
		s.numbers.give(s.number)
	}
}

// Drop gives up the slots and removes their records, so that identical calls run again.
func Drop(ctx context.Context, slots ...*Slot) {
	keys := map[*Run][]string{}
	for _, s := range slots {
		r := s.scope.run
		r.mu.Lock()
		if r.entries[s.record.Key] != nil {
			r.remove(s.record.Key)
			keys[r] = append(keys[r], s.record.Key)
		}
		r.mu.Unlock()
	}
	for r, dropped := range keys {
		_ = r.push(ctx, dropped...) // Close reports what is never saved
	}
	// Only now may another call take the key, or its record could be the one dropped.
	for _, s := range slots {
		s.Leave()
	}
}

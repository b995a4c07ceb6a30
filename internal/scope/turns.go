package scope

import (
	"context"
	"crypto/sha256"
	"iter"

	"github.com/retrywise-go/retrywise/internal/checkpoint"
	"github.com/retrywise-go/retrywise/internal/turns"
	"github.com/retrywise-go/retrywise/internal/writes"
	"github.com/retrywise-go/retrywise/resume"
)

// Turns returns the conversations of the task that s is or belongs to. Each pass through a
// batch item has its own, as each run does.
func (s *Scope) Turns() *turns.Log {
	for !s.Task && s.Item == nil && s.parent != nil {
		s = s.parent
	}
	if s.agents.Load() == nil {
		s.agents.CompareAndSwap(nil, new(turns.Log))
	}
	return s.agents.Load()
}

// Logs yields the conversations of s and of the scopes around it, innermost first.
func (s *Scope) Logs() iter.Seq[*turns.Log] {
	return func(yield func(*turns.Log) bool) {
		for up := s; up != nil; up = up.parent {
			if log := up.agents.Load(); log != nil && !yield(log) {
				return
			}
		}
	}
}

// drain lets the writes of the scope's agents reach its store, and then forgets their turns.
func (s *Scope) drain() {
	if log := s.agents.Load(); log != nil {
		log.Drain()
		s.agents.Store(nil)
	}
}

// A Mark is the record that a call of an unguarded tool was handed out, and so may have run.
type Mark struct {
	// Earlier is set if an earlier run made the mark.
	Earlier bool

	set  bool
	run  string
	slot *checkpoint.Slot
	book *writes.Book
}

// Mark returns the mark of a tool, at a position that is stored.
func (at Position) Mark(tool string) Mark {
	at.Scope.mu.Lock()
	defer at.Scope.mu.Unlock()
	slot := at.Checkpoints.Claim("unguarded tool", resume.Choice, sha256.Sum256([]byte(tool)))
	slot.Leave() // a tool has one mark, however often it is called
	run, _ := slot.Saved()
	own := at.Checkpoints.Owner()
	return Mark{Earlier: len(run) > 0 && string(run) != own, set: len(run) > 0, run: own, slot: slot, book: at.Scope.Book}
}

// Set makes the mark, if no run has. A batch that pauses will not run the item again.
func (m Mark) Set(ctx context.Context) {
	m.book.NoteUnrecorded()
	if !m.set {
		m.slot.Save(ctx, []byte(m.run))
	}
}

// Clear removes the mark, if this run has made it.
func (m Mark) Clear(ctx context.Context) {
	if m.set && !m.Earlier {
		m.slot.Save(ctx, nil)
	}
}

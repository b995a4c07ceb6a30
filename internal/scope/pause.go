package scope

import (
	"context"
	"time"

	"github.com/retrywise-go/retrywise/policy"
)

// A Pauser is an item of a batch that sits out limits. As a rule its work fails, and is run again later.
// Where that would repeat a write, the call that met the limit waits in its place.
type Pauser interface {
	// Rerunnable reports whether the item can be run again from its start.
	Rerunnable() bool
	// SitOut waits until the batch goes on after b, and reports whether the call may be made again. It
	// does not wait if that would outlast the deadline, which may be zero.
	SitOut(ctx context.Context, b *policy.Blocker, deadline time.Time) bool
}

// NoteReady notes when a batch of the scope can go on, for the stored task whose error does not say.
func (s *Scope) NoteReady(at time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for ; s != nil; s = s.parent {
		s.readyAt = at
	}
}

package loop

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/blame"
	"github.com/retrywise-go/retrywise/internal/scope"
	"github.com/retrywise-go/retrywise/internal/writes"
)

// A Try is what one attempt of a step learns from the calls made inside it. It is how the innermost
// layer that sees a failure owns its retry, and how nothing is counted twice. It is safe for
// concurrent use, even after the step has ended.
type Try struct {
	// ID is its attempt's, and Key its step's idempotency key.
	ID  budget.AttemptID
	Key string
	// Previous is what the step's last try failed with, or nil.
	Previous error
	// Stops are those of the calls inside it.
	Stops blame.Memory

	effect writes.Effect
	reason Reason
	first  bool
	outer  *Try
	// at is the place of the calls inside it.
	at place

	// counted is unset once a call inside it is counted in its place, or it has been settled.
	counted atomic.Bool
	// wrote and wroteStep are set once a request, or a step that no rerun would skip, changed state.
	wrote, wroteStep atomic.Bool
	streamed         atomic.Bool

	mu sync.Mutex
	// lost holds the requests that may or may not have changed state.
	lost []*writes.Identity
}

func newTry(a *Attempt, k *Step) *Try {
	r := a.leg.run
	t := &Try{
		ID: a.ID, Key: r.saving.slot.Key(), Previous: k.Voice.LastError(),
		effect: r.Effect, reason: a.Reason, first: a.Number == 1, outer: r.at.try, at: *r.at,
	}
	t.at.Position = scope.Position{Scope: r.at.Scope, Checkpoints: r.saving.slot.Inner(), Trail: r.at.Trail.Inner()}
	t.at.try, t.at.label, t.at.checking, t.at.aside = t, k.Name, false, true
	t.counted.Store(true)
	return t
}

// enclose notes that the try has made a call, which is counted in its place.
func (t *Try) enclose(streams bool) {
	if streams {
		t.streamed.Store(true)
	}
	if t.counted.Swap(false) {
		t.at.Scope.Count(-one(t.first), -1)
	}
}

// enclosed reports, once, whether the try has made a call. A later call is counted beside it.
func (t *Try) enclosed() bool { return t != nil && !t.counted.Swap(false) }

func one(b bool) int {
	if b {
		return 1
	}
	return 0
}

// Trail returns what the try has saved.
func (t *Try) Trail() *scope.Trail { return t.at.Trail }

// Streamed reports whether the try has asked a model for a stream.
func (t *Try) Streamed() bool { return t.streamed.Load() }

// ChangedState reports whether any of the try's calls has changed state, or may have.
func (t *Try) ChangedState() bool { return t.wrote.Load() || t.hasLost() }

// RepeatsAWrite reports whether another try would make the write of a step inside it again.
func (t *Try) RepeatsAWrite() bool { return t.wroteStep.Load() }

// Vouch notes that a check has vouched for the try, whatever became of its requests.
func (t *Try) Vouch() { t.settleLost(func(*writes.Identity) bool { return true }) }

func (t *Try) lose(id *writes.Identity) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lost = append(t.lost, id)
}

// settleLost forgets the lost writes whose fate is now known.
func (t *Try) settleLost(known func(*writes.Identity) bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lost = slices.DeleteFunc(t.lost, known)
}

func (t *Try) hasLost() bool {
	return t != nil && t.lostOne(func(*writes.Identity) bool { return true })
}

func (t *Try) lostOne(such func(*writes.Identity) bool) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.ContainsFunc(t.lost, such)
}

func sameAs(id *writes.Identity) func(*writes.Identity) bool {
	return func(other *writes.Identity) bool { return other.Signature == id.Signature }
}

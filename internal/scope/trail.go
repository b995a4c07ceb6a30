package scope

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/retrywise-go/retrywise/internal/blame"
	"github.com/retrywise-go/retrywise/internal/checkpoint"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/resume"
)

// A Trail lists the replies and reads that a scope, or one try of a step, has saved since its last
// write. If it then fails for a reason of its own, one of them may be that reason, and a rerun that
// replayed it would fail the same way for ever.
type Trail struct {
	outer *Trail
	mu    sync.Mutex
	slots []*checkpoint.Slot
}

// Inner returns an empty trail inside t, which may be nil.
func (t *Trail) Inner() *Trail { return &Trail{outer: t} }

// Add puts a saved reply or read on the trail.
func (t *Trail) Add(slot *checkpoint.Slot) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.slots = append(t.slots, slot)
}

// Seal keeps all that led to a write, since only its replay leads to the same write again.
func (t *Trail) Seal() {
	for ; t != nil; t = t.outer {
		t.take()
	}
}

// Drop removes the checkpoints that a failure may be blamed on.
func (t *Trail) Drop(ctx context.Context) { checkpoint.Drop(ctx, t.suspects()...) }

func (t *Trail) take() []*checkpoint.Slot {
	t.mu.Lock()
	defer t.mu.Unlock()
	slots := t.slots
	t.slots = nil
	return slots
}

// suspects takes the slots that a failure may be blamed on. What led to a write in an earlier run
// is cleared of blame, although this run has not got as far.
func (t *Trail) suspects() []*checkpoint.Slot {
	return slices.DeleteFunc(t.take(), (*checkpoint.Slot).LedToWrite)
}

// dropAfter drops what err may be blamed on. That is nothing for a limit, an outage or an
// interruption; the replies, which may have chosen its input, for a step that failed by itself or
// an agent that was stopped for what they said; and the reads too for any other error.
func (t *Trail) dropAfter(ctx context.Context, err error) {
	slots := t.suspects()
	if err == nil || len(slots) == 0 {
		return
	}
	if errors.Is(err, context.Canceled) || errors.Is(ctx.Err(), context.Canceled) {
		return
	}
	if b, ok := policy.AsBlocker(err); ok {
		misled := b.Class == "" && (b.Stop == policy.StopRepeat || b.Stop == policy.StopTerminal)
		limited := b.Class.RateLimit() || !b.ReadyAt.IsZero() // a batch may have an item's own error beside it
		if limited || !blame.IsOwn(err) && !misled {
			return
		}
		slots = slices.DeleteFunc(slots, func(s *checkpoint.Slot) bool { return s.Kind() == resume.Read })
	}
	checkpoint.Drop(ctx, slots...)
}

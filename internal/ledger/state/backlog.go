package state

import (
	"context"
	"sync"
)

// maxBacklog bounds memory while a store is down. A settlement that is dropped leaves its
// reservation charged, so the ceiling still holds.
const maxBacklog = 10_000

// A Backlog holds the settlements that a store missed, oldest first. The zero value is empty.
type Backlog struct {
	mu     sync.Mutex
	missed []func(context.Context) error
}

// Add keeps settlements for the next Deliver. Each must be safe to deliver twice.
func (b *Backlog) Add(settlements ...func(context.Context) error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.missed) < maxBacklog {
		b.missed = append(b.missed, settlements...)
	}
}

func (b *Backlog) empty() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.missed) == 0
}

// Deliver makes the settlements. It stops at the first that fails, and keeps that one and the rest.
func (b *Backlog) Deliver(ctx context.Context) error {
	b.mu.Lock()
	missed := b.missed
	b.missed = nil
	b.mu.Unlock()
	for i, settle := range missed {
		if err := settle(ctx); err != nil {
			b.Add(missed[i:]...)
			return err
		}
	}
	return nil
}

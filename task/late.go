package task

import (
	"context"
	"errors"
	"fmt"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/ledger"
)

// maxUnsettled bounds the memory of a task that never ends. Unknown attempts past it stay charged.
const maxUnsettled = 10_000

// An unsettled attempt has an unknown outcome, and what is needed to settle it later.
type unsettled struct {
	attempt      Attempt
	task         *Task
	price        price
	reservations []ledger.Reservation
	observers    []Observer
}

// Settle replaces the estimate for an attempt whose outcome was unknown with the usage that has
// since been learned, say from the provider's dashboard or a webhook. It corrects each receipt and
// budget that the attempt was charged to, and reports whether it did: only the first delivery
// counts. If a store fails, deliver the usage again.
func (t *Task) Settle(ctx context.Context, id budget.AttemptID, u budget.Usage) (bool, error) {
	if min(u.Input, u.Output, u.CacheRead, u.CacheWrite, u.Reasoning, int64(u.Cost)) < 0 {
		return false, fmt.Errorf("retrywise: late usage has a negative count: %+v", u)
	}
	t.mu.Lock()
	late := t.late[id]
	t.mu.Unlock()
	if late == nil {
		return false, nil
	}
	settled := late.attempt
	settled.Charge = Reported
	used := late.price.charge(&settled, u)
	var errs []error
	for _, r := range late.reservations {
		_, err := r.SettleLate(ctx, used)
		errs = append(errs, err)
	}
	if err := errors.Join(errs...); err != nil {
		return false, fmt.Errorf("retrywise: late usage: %w", err)
	}

	t.mu.Lock()
	first := t.late[id] != nil
	for up := late.task; first && up != nil; up = up.parent {
		delete(up.late, id)
		up.addUnknown(-1, budget.Amount{Tokens: late.attempt.Tokens, Cost: late.attempt.Cost})
		up.addKnown(&settled)
		for i := range up.log {
			if up.log[i].ID == id {
				up.log[i] = settled
			}
		}
	}
	t.mu.Unlock()
	if first {
		emit(ctx, late.task, late.observers, Event{Kind: UsageSettled, Attempt: settled})
	}
	return first, nil
}

// Settle is [Task.Settle] for a task that has ended. It also brings r up to date, and so must not
// be called while r is in use elsewhere.
func (r *Receipt) Settle(ctx context.Context, id budget.AttemptID, u budget.Usage) (bool, error) {
	if r.task == nil {
		return false, errors.New("retrywise: this receipt did not come from a task of this process")
	}
	ok, err := r.task.Settle(ctx, id, u)
	storeErr := r.StoreError
	*r = *r.task.Receipt()
	r.StoreError = storeErr
	return ok, err
}

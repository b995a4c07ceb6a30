package task

import (
	"context"
	"errors"
	"fmt"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/loop"
)

// maxUnsettled bounds the memory of a task that never ends. Unknown attempts past it stay charged.
const maxUnsettled = 10_000

// An unsettled attempt has an unknown outcome, and what is needed to settle it later.
type unsettled struct {
	attempt  Attempt
	bill     loop.Bill
	recorder *recorder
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
	late := t.tally.late[id]
	t.mu.Unlock()
	if late == nil {
		return false, nil
	}
	bill, err := late.bill.SettleLate(ctx, u)
	if err != nil {
		return false, fmt.Errorf("retrywise: late usage: %w", err)
	}
	settled := late.attempt
	settled.Charge, settled.Usage = Reported, u
	settled.setBill(&bill)

	t.mu.Lock()
	first := t.tally.late[id] != nil
	for up := late.recorder.task; first && up != nil; up = up.parent {
		up.tally.replace(&late.attempt, &settled)
	}
	t.mu.Unlock()
	if first {
		late.recorder.emit(ctx, Event{Kind: UsageSettled, Attempt: settled})
	}
	return first, nil
}

// Settle is how a transport delivers the usage that a later read has shown.
func (r *recorder) Settle(ctx context.Context, id budget.AttemptID, u budget.Usage) (bool, error) {
	if r.task == nil {
		return false, nil
	}
	return r.task.Settle(ctx, id, u)
}

// replace puts an attempt's settled line in the place of its unknown one.
func (y *tally) replace(unknown, settled *Attempt) {
	delete(y.late, unknown.ID)
	y.addUnknown(-1, unknown.amount())
	y.addKnown(settled)
	for i := range y.log {
		if y.log[i].ID == unknown.ID {
			y.log[i] = *settled
		}
	}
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

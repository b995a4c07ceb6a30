package ledger

import (
	"context"
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/ledger/state"
)

const (
	// storePoll is how often the head of the queue looks for room that another process has freed.
	storePoll = 50 * time.Millisecond
	// claimLife bounds how long a dead process makes others wait. A live attempt renews its claim.
	claimLife = 90 * time.Second
	// windowKeep leaves a past window in the store for late usage and for a look back.
	windowKeep = 7 * 24 * time.Hour
)

// noRoom is a ceiling under which nothing fits.
var noRoom = budget.Amount{Tokens: -1, Cost: -1}

// tryStore is try for a ledger in a store, which alone knows the balance.
func tryStore(ctx context.Context, l *ledger, n *Need, itsTurn bool) (Reservation, bool, error) {
	storeCtx, cancel := context.WithTimeout(ctx, state.StoreTimeout)
	defer cancel()
	c, p := l.Config(), l.Period(n.Now)
	ceiling := n.ceiling(c.Limits)
	r := Reservation{Amount: n.Most, Covered: n.Most, ledger: l, stored: l.Key + p.Suffix, attempt: n.Attempt}
	claim := budget.Claim{Attempt: n.Attempt, Amount: n.Most, Life: claimLife}
	if !p.End.IsZero() {
		claim.Keep = p.End.Sub(n.Now) + windowKeep
	}
	err := l.Backlog.Deliver(storeCtx)
	room := ceiling
	if !itsTurn {
		room = noRoom // it only learns whether waiting is of any use
	}
	for err == nil {
		var balance budget.Balance
		var ok bool
		if balance, ok, err = c.Store.Reserve(storeCtx, r.stored, claim, room); err != nil {
			if isCapped(c.Limits) {
				l.Backlog.Add(r.settlement(budget.Amount{}, true)) // the claim may have landed
			}
			break
		}
		if ok {
			r.renewal = keepAlive(ctx, c.Store, r.stored, claim)
			return r, true, nil
		}
		r.Amount, r.Covered, ok = n.offer(balance, ceiling)
		switch claim.Amount = r.Amount; {
		case !ok:
			return Reservation{}, false, refusal(c, n, balance, p)
		case n.urgent: // it may overdraw, unless another has reserved meanwhile
			taken := balance.Charged().Plus(balance.Reserved).Plus(r.Amount)
			room = budget.Amount{Tokens: max(ceiling.Tokens, taken.Tokens), Cost: max(ceiling.Cost, taken.Cost)}
		case !balance.Fits(r.Amount, room):
			return Reservation{}, false, nil
		}
	}
	if ctx.Err() != nil {
		return Reservation{}, false, ctx.Err()
	}
	if !isCapped(c.Limits) {
		return r, true, nil // with no ceiling to keep, a failing store loses only the count
	}
	return Reservation{}, false, storeFailed(c, err)
}

func (r Reservation) settlement(used budget.Amount, known bool) func(context.Context) error {
	return func(ctx context.Context) error {
		_, err := r.ledger.Config().Store.Settle(ctx, r.stored, r.attempt, used, known)
		return err
	}
}

func (r Reservation) settleStored(ctx context.Context, used budget.Amount, known bool) {
	r.renewal.stop()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), state.StoreTimeout)
	defer cancel()
	if settle := r.settlement(used, known); settle(ctx) != nil {
		r.ledger.Backlog.Add(settle)
	}
}

func (r Reservation) settleStoredLate(ctx context.Context, used budget.Amount) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, state.StoreTimeout)
	defer cancel()
	if err := r.ledger.Backlog.Deliver(ctx); err != nil {
		return false, err
	}
	return r.ledger.Config().Store.Settle(ctx, r.stored, r.attempt, used, true)
}

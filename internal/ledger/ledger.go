// Package ledger reserves what an attempt may cost on a [budget.Ledger], and settles it afterwards.
//
// An attempt that fits beside those in flight goes at once. One that would fit if they used less
// than they reserved waits for them, in turn. Any other is refused.
package ledger

import (
	"context"
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/fair"
	"github.com/retrywise-go/retrywise/internal/ledger/state"
)

// A Need is what one attempt asks of a ledger.
type Need struct {
	Attempt budget.AttemptID
	// Party decides its place if it has to wait.
	Party fair.Party
	// Most is reserved if the budget has that much left; otherwise all that is left is, provided
	// that it covers Least. The two differ by a margin of error, and for a call with no output cap.
	Least, Most budget.Amount
	// Fit, if set, gives Least and a smaller Most each time that the attempt looks at the balance. left
	// is what is not charged, free what is not reserved either, and others how many more attempts wait.
	Fit func(left, free budget.Amount, others int) (least, most budget.Amount)
	// Unsized marks an attempt that reserves far more than it is likely to use.
	Unsized bool
	// Repair lets the attempt use the repair share.
	Repair bool
	// Nested marks a call made from inside an attempt that holds a reservation. That attempt cannot
	// settle until this one ends, and other holders may be waiting for it in another ledger or in a
	// lane. So a nested attempt never waits: it goes ahead of the queue with what is free, or is refused.
	Nested bool
	// Now is the current time, and Until the time after which the attempt waits no longer. While Unsized
	// attempts make all take turns, it waits until Latest, if that is later.
	Now, Until, Latest time.Time
	// OnWait, if set, is called when the attempt starts to wait.
	OnWait func()

	others int
}

// offer returns what n would reserve on top of b, and whether that is enough for it.
func (n *Need) offer(b budget.Balance, ceiling budget.Amount) (offer budget.Amount, enough bool) {
	left := ceiling.Minus(b.Charged())
	free, most := left.Minus(b.Reserved), n.Most
	if n.Nested {
		left = free
	}
	if n.Fit != nil {
		n.Least, most = n.Fit(left, free, n.others)
	}
	offer = budget.Amount{Tokens: min(most.Tokens, left.Tokens), Cost: min(most.Cost, left.Cost)}
	return offer, n.Least.Within(offer)
}

// skipsQueue reports whether n goes ahead of those that wait: it must not wait, or takes nothing from them.
func (n *Need) skipsQueue(l *ledger) bool {
	return n.Nested || n.Most.Cost == 0 && l.Config().Limits.Tokens == 0
}

// A Reservation is an amount set aside for one attempt. It must be settled exactly once.
type Reservation struct {
	Amount budget.Amount

	ledger  *ledger
	stored  string // the name of the period's ledger in the store, if there is a store
	attempt budget.AttemptID
	renewal *renewal // nil unless a store has the claim
	unsized bool
}

type ledger = state.Ledger[budget.Config, budget.Amount]

// Reserve sets aside what need asks for. If that fits only once other attempts have settled, it
// waits for them. The error is the context's, or a policy.Blocker that says what is left.
func Reserve(ctx context.Context, l *budget.Ledger, need Need) (r Reservation, err error) {
	opened := open(l)
	if opened.Refusal != nil {
		return r, opened.Refusal()
	}
	defer func() {
		if err == nil {
			opened.AddUsers(1)
		}
	}()
	if need.Unsized {
		opened.Unsized.Add(1)
		defer func() {
			if r.unsized = err == nil; !r.unsized {
				opened.Unsized.Add(-1)
			}
		}()
	}
	if r, ok, err := try(ctx, opened, &need, need.skipsQueue(opened) || opened.Queue.Len() == 0); ok || err != nil {
		return r, err
	}
	if need.OnWait != nil {
		need.OnWait()
	}
	return wait(ctx, opened, &need)
}

func wait(ctx context.Context, l *ledger, n *Need) (_ Reservation, err error) {
	w := l.Queue.Join(n.Party)
	defer func() { l.Queue.Leave(w, err == nil) }()
	timeout := time.NewTimer(time.Until(n.Until))
	defer timeout.Stop()

	var poll <-chan time.Time
	for {
		select {
		case <-w.Woken:
		case <-poll:
		case now := <-timeout.C:
			if l.Unsized.Load() == 0 || !now.Before(n.Latest) {
				return Reservation{}, waitedInVain(l.Config())
			}
			timeout.Reset(n.Latest.Sub(now))
			continue
		case <-ctx.Done():
			return Reservation{}, ctx.Err()
		}
		if !l.Queue.IsHead(w) {
			continue
		}
		n.Now, n.others = time.Now(), l.Queue.Len()-1
		if r, ok, err := try(ctx, l, n, true); ok || err != nil {
			return r, err
		}
		if l.Config().Store != nil {
			poll = time.After(storePoll) // other processes send no news
		}
	}
}

// try reserves without waiting. With neither ok nor an error, n must wait.
func try(ctx context.Context, l *ledger, n *Need, itsTurn bool) (r Reservation, ok bool, err error) {
	if l.Config().Store != nil {
		return tryStore(ctx, l, n, itsTurn)
	}
	ceiling := n.ceiling(l.Config().Limits)
	l.WithBook(n.Now, func(book *state.Book[budget.Amount], p state.Period) {
		balance := budget.Balance(book.Balance())
		switch offer, enough := n.offer(balance, ceiling); {
		case !enough:
			err = refusal(l.Config(), n, balance, p)
		case itsTurn && balance.Fits(offer, ceiling):
			book.Reserve(uint64(n.Attempt), offer, time.Time{})
			r, ok = Reservation{Amount: offer, ledger: l, attempt: n.Attempt}, true
		}
	})
	return r, ok, err
}

// Settle replaces the reservation with what the attempt used. If known is false, used is an
// estimate that stays charged as unknown until [Reservation.SettleLate]. If a store fails to take
// the settlement, the ledger delivers it before its next reservation.
func (r Reservation) Settle(ctx context.Context, used budget.Amount, known bool) {
	defer r.ledger.AddUsers(-1)
	if r.unsized {
		r.ledger.Unsized.Add(-1)
	}
	if r.ledger.Config().Store != nil {
		r.settleStored(ctx, used, known)
		return
	}
	r.ledger.Settle(uint64(r.attempt), used, known)
}

// SettleLate replaces an unknown outcome with what the attempt really used, and reports whether
// it did. Only the first delivery counts.
func (r Reservation) SettleLate(ctx context.Context, used budget.Amount) (bool, error) {
	if r.ledger.Config().Store != nil {
		return r.settleStoredLate(ctx, used)
	}
	return r.ledger.SettleLate(uint64(r.attempt), used), nil
}

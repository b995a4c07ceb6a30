// Package ledger reserves what an attempt may cost on a [budget.Ledger], and settles it afterwards.
//
// An attempt that fits beside those in flight goes at once. One that would fit if they used less
// than they reserved waits for them, in turn. Any other is refused. One whose worst case is more than
// is left reserves all of that, so no two such attempts run at once.
package ledger

import (
	"context"
	"slices"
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
	// Repair lets the attempt use the repair share.
	Repair bool
	// Within lists the attempts that this one is made inside, if any of them holds a reservation. They
	// cannot settle until it ends, and other holders may be waiting for them in another ledger or in a lane.
	// So it waits only for holders that are moving: other nested attempts, and those that they were made
	// inside. With none of those, it goes if Least is free. It still reserves as much of Most as is left,
	// which may overdraw the budget and so holds up every other attempt.
	Within []budget.AttemptID
	// Credit counts as free when it can wait no longer. It is what one of those has reserved, perhaps
	// for this very request. Where that is less likely, Spared is what must be left for that one all the same.
	Credit, Spared budget.Amount
	// Racing marks an attempt that the call can do without. It goes only if Most is free at once.
	Racing bool
	// Now is the current time, and Until the time after which the attempt waits no longer.
	Now, Until time.Time
	// OnWait, if set, is called when the attempt starts to wait.
	OnWait func()

	others int
	// urgent is set once it cannot wait.
	urgent bool
}

func (n *Need) nested() bool { return len(n.Within) > 0 }

// offer returns what n would reserve on top of b, how much of that there is room for, and whether
// that is enough for it.
func (n *Need) offer(b budget.Balance, ceiling budget.Amount) (amount, covered budget.Amount, enough bool) {
	left := ceiling.Minus(b.Charged())
	room, free, most := left, left.Minus(b.Reserved), n.Most
	if n.urgent {
		free = n.freeOnCredit(left, free)
		room = free
	}
	if n.Fit != nil {
		n.Least, most = n.Fit(room, free, n.others)
	}
	if n.Racing {
		n.Least = most
	}
	covered = Lesser(most, room)
	return Lesser(most, left), covered, n.Least.Within(covered)
}

func (n *Need) freeOnCredit(left, free budget.Amount) budget.Amount {
	return Lesser(free.Plus(n.Credit), left.Minus(n.Spared))
}

// Lesser returns the fewer tokens and the lower cost.
func Lesser(a, b budget.Amount) budget.Amount {
	return budget.Amount{Tokens: min(a.Tokens, b.Tokens), Cost: min(a.Cost, b.Cost)}
}

// skipsQueue reports whether n goes ahead of those that wait: it must not wait, or takes nothing from them.
func (n *Need) skipsQueue(l *ledger) bool {
	return n.Racing || n.Most.Cost == 0 && l.Config().Limits.Tokens == 0
}

// Stall adds n to the stalls of these attempts. One inside them must count itself so in all its ledgers,
// before it waits in any.
func Stall(ledgers []*budget.Ledger, within []budget.AttemptID, n int) {
	for _, l := range ledgers {
		for _, id := range within {
			open(l).Queue.Update(uint64(id), func(h *state.Holder) { h.Stalls += n })
		}
	}
}

// A Reservation is an amount set aside for one attempt. It must be settled exactly once.
type Reservation struct {
	// Covered is as much of Amount as the budget had room for. Only for a nested attempt is it less.
	Amount, Covered budget.Amount

	ledger  *ledger
	stored  string // the name of the period's ledger in the store, if there is a store
	attempt budget.AttemptID
	renewal *renewal // nil unless a store has the claim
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
	need.urgent = need.Racing
	if r, ok, err := try(ctx, opened, &need, need.skipsQueue(opened) || opened.Queue.Len(need.nested()) == 0); ok || err != nil {
		return r, err
	}
	if need.OnWait != nil {
		need.OnWait()
	}
	return wait(ctx, opened, &need)
}

func wait(ctx context.Context, l *ledger, n *Need) (_ Reservation, err error) {
	w := l.Queue.Join(n.Party, n.nested())
	defer func() { l.Queue.Leave(w, err == nil) }()
	timeout := time.NewTimer(time.Until(n.Until))
	defer timeout.Stop()

	var poll <-chan time.Time
	for {
		select {
		case <-w.Woken:
		case <-poll:
		case now := <-timeout.C:
			if !n.nested() {
				return Reservation{}, waitedInVain(l.Config())
			}
			n.Now, n.urgent = now, true
			r, _, err := try(ctx, l, n, true) // an urgent attempt never has to wait
			return r, err
		case <-ctx.Done():
			return Reservation{}, ctx.Err()
		}
		if !l.Queue.IsHead(w) {
			continue
		}
		n.Now, n.others, n.urgent = time.Now(), l.Queue.Len(n.nested())-1, n.nested() && !l.Queue.Moving()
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
		r, ok, err = tryStore(ctx, l, n, itsTurn)
	} else {
		r, ok, err = tryBook(l, n, itsTurn)
	}
	if !ok {
		return Reservation{}, false, err
	}
	r.ledger, r.attempt = l, n.Attempt
	if l.Queue.Hold(uint64(n.Attempt)); n.nested() {
		for _, id := range append(slices.Clip(n.Within), n.Attempt) {
			l.Queue.Update(uint64(id), func(h *state.Holder) { h.Nesting = true })
		}
	}
	return r, true, nil
}

// tryBook is try for a ledger in memory.
func tryBook(l *ledger, n *Need, itsTurn bool) (r Reservation, ok bool, err error) {
	ceiling := n.ceiling(l.Config().Limits)
	l.WithBook(n.Now, func(book *state.Book[budget.Amount], p state.Period) {
		balance := budget.Balance(book.Balance())
		if r.Amount, r.Covered, ok = n.offer(balance, ceiling); !ok {
			err = refusal(l.Config(), n, balance, p)
		} else if ok = itsTurn && (n.urgent || balance.Fits(r.Amount, ceiling)); ok {
			book.Reserve(uint64(n.Attempt), r.Amount, time.Time{})
		}
	})
	return r, ok, err
}

// Settle replaces the reservation with what the attempt used. If known is false, used is an
// estimate that stays charged as unknown until [Reservation.SettleLate]. If a store fails to take
// the settlement, the ledger delivers it before its next reservation.
func (r Reservation) Settle(ctx context.Context, used budget.Amount, known bool) {
	defer r.ledger.AddUsers(-1)
	defer r.ledger.Queue.Release(uint64(r.attempt))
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

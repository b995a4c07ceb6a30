package loop

import (
	"slices"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/blame"
	"github.com/retrywise-go/retrywise/internal/ledger"
)

// maxInsiders bounds what an attempt remembers of the calls of their own that were made inside it.
const maxInsiders = 16

// An Inner is a call of its own that was made inside an attempt, and has returned.
type Inner struct {
	Target *Target
	// Stop is nil unless it was stopped. Reply and Usage are those of its last attempt.
	Stop  *blame.Stop
	Reply Reply
	Usage budget.Usage

	run     *run
	charge  Charge
	ledgers []*budget.Ledger
	open    bool
}

// Adopt gives way after the fact, to the latest call inside the attempt whose result the Sender finds
// to be its own.
func (a *Attempt) Adopt(isOwn func(Inner) bool) {
	in := a.handoff.calls.Load()
	if in == nil {
		return
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, inner := range slices.Backward(in.others) {
		if !isOwn(inner) || !a.handoff.state.CompareAndSwap(unclaimed, claimed) {
			continue
		}
		in.stops.Note(inner.Stop)
		if a.giveWay(false); inner.open {
			in.heir = inner.run // its stream is still spending what it has borrowed
		} else {
			a.settleAdopted(&inner)
		}
		return
	}
}

// settleAdopted ends the attempt's reservations. It charges the budgets that only the wrapper has.
func (a *Attempt) settleAdopted(inner *Inner) {
	ctx, own := inner.run.ctx, a.Bill
	own.reservations = nil
	for _, held := range a.Bill.reservations {
		if slices.Contains(inner.ledgers, ledger.Whole(held.in)) {
			held.Settle(ctx, budget.Amount{}, true)
		} else {
			own.reservations = append(own.reservations, held)
		}
	}
	own.charge(ctx, &Result{Charge: inner.charge, Usage: inner.Usage})
}

// tellEnclosing tells the attempt that a call of its own was made in how that call stands.
func (r *run) tellEnclosing() {
	a, l := r.at.within, r.leg
	if a == nil || r.at.aside || r.wrapper != nil {
		return
	}
	result := l.result()
	inner := Inner{Target: l.target, Stop: l.stop, Reply: result.Reply, Usage: result.Usage, run: r, charge: result.Charge, open: l.open()}
	if l.last != nil {
		inner.ledgers = l.last.ledgers()
	}
	in := a.handoff.inside()
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.heir == r {
		a.settleAdopted(&inner)
	}
	in.others = append(in.others[max(len(in.others)+1-maxInsiders, 0):], inner)
}

// lent returns what a, which may be nil, has reserved in l.
func (a *Attempt) lent(l *budget.Ledger) (amount budget.Amount) {
	if a == nil {
		return amount
	}
	if i := slices.IndexFunc(a.Bill.reservations, func(r reservation) bool { return r.in == l }); i >= 0 {
		amount = a.Bill.reservations[i].Amount
	}
	return amount
}

// enclosing returns the attempt that is waiting for the call to end, and is not its own wrapper, or nil.
func (r *run) enclosing() *Attempt {
	if r.wrapper != nil {
		return r.wrapper.leg.run.enclosing()
	}
	return r.at.within
}

// holdsLane reports whether a, which may be nil, or an attempt that waits for it may have a place in
// flight in t's lane. Waiting for that place would be waiting for itself.
func (a *Attempt) holdsLane(t *Target) bool {
	return a.holds(func(a *Attempt) bool { return a.Target.Lanes == t.Lanes && a.Target.Key == t.Key })
}

// holdsBudget is holdsLane for a reservation.
func (a *Attempt) holdsBudget(l *budget.Ledger) bool {
	return a.holds(func(a *Attempt) bool { return a.Target.Model != "" && slices.Contains(a.ledgers(), l) })
}

func (a *Attempt) holds(test func(*Attempt) bool) bool {
	for ; a != nil; a = a.leg.run.enclosing() {
		// What a covered attempt's inner call holds is not known here.
		if state := a.handoff.state.Load(); state == claimed || state == unclaimed && test(a) {
			return true
		}
	}
	return false
}

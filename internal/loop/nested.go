package loop

import (
	"bytes"
	"slices"
	"time"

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
		if a.handoff.giveWay(a, false); inner.open {
			in.heir = inner.run // its stream is still spending what it has borrowed
		} else {
			a.Bill.settleAdopted(&inner)
		}
		return
	}
}

// settleAdopted ends the attempt's reservations. It charges the budgets that only the wrapper has.
func (b *Bill) settleAdopted(inner *Inner) {
	ctx, own := inner.run.ctx, *b
	own.reservations = nil
	for _, held := range b.reservations {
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
		a.Bill.settleAdopted(&inner)
	}
	in.others = append(in.others[max(len(in.others)+1-maxInsiders, 0):], inner)
}

// borrowed returns what the call's lender, if it has one, has reserved in l.
func (r *run) borrowed(l *budget.Ledger) (amount budget.Amount) {
	a := r.lender
	if a == nil {
		return amount
	}
	if i := slices.IndexFunc(a.Bill.reservations, func(held reservation) bool { return held.in == l }); i >= 0 {
		amount = a.Bill.reservations[i].Amount
	}
	return amount
}

// stallOn extends a lane's onWait, which may be nil, for a nested attempt. Once that waits in the lane, and
// until resume is called, no other waits in a budget for it: the places ahead of it may be theirs.
func (a *Attempt) stallOn(onWait func(time.Time, bool)) (_ func(time.Time, bool), resume func()) {
	var ledgers []*budget.Ledger
	stalled := append(a.leg.run.enclosing().attempts(), a.ID)
	return func(until time.Time, held bool) {
		if ledgers == nil {
			for _, r := range a.Bill.reservations {
				ledgers = append(ledgers, r.in)
			}
			ledger.Stall(ledgers, stalled, 1)
		}
		if onWait != nil {
			onWait(until, held)
		}
	}, func() { ledger.Stall(ledgers, stalled, -1) }
}

// looksAside reports whether inner, which is like t's request, is more likely a question about it, as to a
// guard: it differs both in its body and in where it goes. A wrapped model has no address to compare.
func (t *Target) looksAside(inner *Target) bool {
	elsewhere := t.Host != inner.Host || t.Model != inner.Model
	return elsewhere && t.Body != nil && !bytes.Equal(t.Body, inner.Body)
}

// An enclosure is the attempts that are waiting for a call to end, other than its own wrappers. To wait for
// what one of them holds would be to wait for itself.
type enclosure struct {
	// innermost is nil if there are none.
	innermost *Attempt
}

func (r *run) enclosing() enclosure {
	if r.wrapper != nil {
		return r.wrapper.leg.run.enclosing()
	}
	return enclosure{r.at.within}
}

// holdsLane reports whether one of the attempts may have a place in flight in t's lane.
func (e enclosure) holdsLane(t *Target) bool {
	return e.holds(func(a *Attempt) bool { return a.Target.Lanes == t.Lanes && a.Target.Key == t.Key })
}

// holdsAccount is holdsLane for any lane of t's account.
func (e enclosure) holdsAccount(t *Target) bool {
	return e.holds(func(a *Attempt) bool { return a.Target.Lanes == t.Lanes && a.Target.Key.Account == t.Key.Account })
}

// holdsBudget is holdsLane for a reservation.
func (e enclosure) holdsBudget(l *budget.Ledger) bool {
	return e.holds(func(a *Attempt) bool { return a.Target.Model != "" && slices.Contains(a.ledgers(), l) })
}

// attempts returns their IDs.
func (e enclosure) attempts() (ids []budget.AttemptID) {
	for a := e.innermost; a != nil; a = a.leg.run.enclosing().innermost {
		ids = append(ids, a.ID)
	}
	return ids
}

func (e enclosure) holds(test func(*Attempt) bool) bool {
	for a := e.innermost; a != nil; a = a.leg.run.enclosing().innermost {
		// What a covered attempt's inner call holds is not known here.
		if state := a.handoff.state.Load(); state == claimed || state == unclaimed && test(a) {
			return true
		}
	}
	return false
}

package loop

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/bound"
	"github.com/retrywise-go/retrywise/internal/ledger"
	"github.com/retrywise-go/retrywise/internal/scope"
	"github.com/retrywise-go/retrywise/internal/tariff"
)

// uncappedOutput is the guess at the output of a call with no cap, where no ceiling depends on it.
const uncappedOutput = 4096

// A Bill is an attempt's account with its budgets.
type Bill struct {
	// Estimate is what the attempt is charged while its outcome is unknown.
	Estimate budget.Amount
	// Charged is what it was charged at its end. Its Cost counts only if Priced is set.
	Charged budget.Amount
	Priced  bool

	// ceiling is set if a budget limits the attempt and its output may be hidden. Only the provider's
	// word then releases its reservation.
	ceiling      bool
	plan         *bound.Plan
	tariff       *tariff.Tariff
	reservations []reservation
}

type reservation struct {
	ledger.Reservation
	in *budget.Ledger
}

// ledgers returns the budgets that the attempt spends from, innermost first. Every caller reserves in
// that order, so none waits for a budget while holding one that its holders need.
func (a *Attempt) ledgers() (all []*budget.Ledger) {
	r := a.leg.run
	if r.at.Scope != nil {
		all = r.at.Scope.Ledgers
	}
	outer := r.wrapper
	if outer == nil && r.lender.amended() { // what its budgets added has been taken out again
		outer = r.lender
	}
	if outer != nil {
		for _, l := range outer.ledgers() {
			all = scope.WithLedger(all, l)
		}
	}
	return scope.WithLedger(all, a.Target.Budget)
}

// reserve sets aside the attempt's estimate in each of its budgets.
func (b *Bill) reserve(a *Attempt) error {
	r, t := a.leg.run, a.Target
	if t.Model == "" {
		return nil
	}
	all := a.ledgers()
	if len(all) == 0 && r.at.recorder == nil {
		return nil // nobody would read the estimate
	}
	all = ledger.WithTenant(all, r.at.Party().Tenant, r.now)
	defer ledger.Release(all)
	ledgers, refusal := b.findTariff(all, t)
	if refusal != nil {
		return refusal
	}
	least, most := t.Cap, t.Cap
	if t.Cap == 0 && !t.NoOutput {
		least, most = bound.LeastOutput, uncappedOutput
	}
	b.Estimate = b.most(t.Input, most)
	if len(ledgers) == 0 {
		return nil
	}
	need := ledger.Need{
		Attempt: a.ID, Least: b.most(t.likelyInput(), least), Most: b.most(t.safeInput(), most),
		Repair: r.at.Scope != nil && r.at.Scope.Repairing(), Now: r.now, Party: r.at.Party(),
	}
	limited := slices.ContainsFunc(ledgers, b.limitedBy)
	if b.ceiling = limited && !t.NoOutput; b.ceiling {
		b.plan = b.newPlan(a)
	}
	if p := b.plan; p != nil {
		need.Least, need.Most = p.Range()
	}
	if r.lender != nil && r.lender.Target.looksAside(t) {
		need.Spared = need.Least // its lender asks as much
	}
	var extra spare
	if limited {
		extra = b.newSpare(t, most)
	}
	wait := cmp.Or(t.Policy.MaxWait, turnWait)
	if r.enclosing().holds(billed) { // those that it waits for may be queued behind it in a lane
		wait = t.Policy.WaitLimit()
	}
	need.Until = scope.Earlier(r.now.Add(wait), r.deadline)
	if r.observed() {
		need.OnWait = func() { a.leg.waiting(WaitBudget, time.Time{}) }
	}
	covered, held, err := b.hold(r, ledgers, need, extra)
	if b.Estimate = ledger.Lesser(b.Estimate, held); b.ceiling && err == nil {
		b.Estimate = held.Plus(extra.kept(held))
	}
	if b.plan != nil && err == nil {
		b.plan.Hold(covered)
	}
	return err
}

// hold reserves need and extra in each ledger. It returns as much of need as all of them had room for,
// and as much as all have set aside.
func (b *Bill) hold(r *run, ledgers []*budget.Ledger, need ledger.Need, extra spare) (covered, held budget.Amount, _ error) {
	covered, held, need.Racing = need.Most, need.Most, r.racing()
	outer := r.enclosing()
	within := outer.attempts()
	ledger.Stall(ledgers, within, 1)
	defer ledger.Stall(ledgers, within, -1)
	for _, l := range ledgers {
		if b.plan != nil && !b.plan.Unbounded() {
			need.Most = covered // it will keep within the smallest reservation
		}
		own, sized := need, need.Most
		if own.Most = need.Most.Plus(extra.amount()); outer.holdsBudget(ledger.Whole(l)) {
			own.Within, own.Credit = within, r.borrowed(l)
			own.Spared = ledger.Lesser(own.Spared, own.Credit)
		}
		if p, limit, racing := b.plan, need.Most, need.Racing; p != nil {
			own.Fit = func(left, free budget.Amount, others int) (budget.Amount, budget.Amount) {
				spare := extra.amount()
				if racing {
					left, free = beyond(left, spare), beyond(free, spare)
				}
				least, most := p.Fit(left, free, others)
				sized = ledger.Lesser(most, limit)
				return ledger.Lesser(least, limit), sized.Plus(spare)
			}
		}
		got, err := ledger.Reserve(r.lasting(), l, own)
		if err != nil {
			return covered, held, err
		}
		b.reservations = append(b.reservations, reservation{got, l})
		covered, held = ledger.Lesser(covered, ledger.Lesser(sized, got.Covered)), ledger.Lesser(held, ledger.Lesser(sized, got.Amount))
	}
	return covered, held, nil
}

func billed(a *Attempt) bool { return a.Target.Model != "" }

// limitedBy reports whether l could refuse the attempt: it does more than count, and the attempt is
// not free of all that it limits.
func (b *Bill) limitedBy(l *budget.Ledger) bool {
	limits := l.Limits()
	return limits.Tokens > 0 || limits.USD > 0 && b.most(1, 1).Cost > 0
}

// beyond returns as much of a as b does not cover.
func beyond(a, b budget.Amount) budget.Amount { return a.Minus(ledger.Lesser(a, b)) }

// likelyInput allows for the estimate to be low. A budget that cannot cover it refuses the call.
func (d *Demand) likelyInput() int64 {
	if d.Counted {
		return d.Input
	}
	return d.Input + d.Input/5
}

// safeInput also allows for a chat template. It is reserved as far as the budget has it.
func (d *Demand) safeInput() int64 {
	const template = 64
	if d.Counted {
		return d.Input
	}
	return d.likelyInput() + template
}

// charge ends the bill of an attempt that had this result.
func (b *Bill) charge(ctx context.Context, r *Result) {
	if r.Charge != Free {
		b.price(r.Usage)
	}
	if b.ceiling && r.Charge == Estimated {
		r.Charge = Unknown
	}
	// With no ceiling to keep, what was delivered is the best guess at a reply whose reader has left.
	left := r.Begun && errors.Is(r.Err, context.Canceled)
	if r.Charge == Unknown && (b.ceiling || !left) {
		b.Charged = b.Charged.Plus(beyond(b.Estimate, b.Charged))
	}
	b.settle(ctx, b.Charged, r.Charge != Unknown)
}

func (b *Bill) settle(ctx context.Context, used budget.Amount, known bool) {
	for _, r := range b.reservations {
		r.Settle(ctx, used, known)
	}
}

// SettleLate replaces an unknown charge with u in each budget, and returns the bill as it then stands.
// Only the first delivery counts, so it is safe to call again after an error.
func (b Bill) SettleLate(ctx context.Context, u budget.Usage) (Bill, error) {
	b.price(u)
	var errs []error
	for _, r := range b.reservations {
		_, err := r.SettleLate(ctx, b.Charged)
		errs = append(errs, err)
	}
	return b, errors.Join(errs...)
}

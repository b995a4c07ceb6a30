package loop

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/bound"
	"github.com/retrywise-go/retrywise/internal/writes"
	"github.com/retrywise-go/retrywise/policy"
)

// A Bounder is a [Sender] that can add to its request what a budget needs. It is asked only under one.
type Bounder interface {
	Bounds() bound.Request
	// Known returns what keeps the facts of its model. Unlike Bounds, it does not read the request.
	Known() (*bound.Memory, bound.Model)
}

// turnWait is how long a call waits for its turn in a budget, unless MaxWait is set. Each call before it
// may think for minutes.
const turnWait = time.Hour

// Plan returns the attempt's bounds, or nil if it needs none.
func (a *Attempt) Plan() *bound.Plan { return a.Bill.plan }

// Amender returns the attempt that ctx is in, if a budget has added to its request, or nil.
func Amender(ctx context.Context) *Attempt {
	if at := placeOf(ctx); !at.aside && at.within.amended() {
		return at.within
	}
	return nil
}

// amended reports whether a budget has added to the request of a, which may be nil.
func (a *Attempt) amended() bool { return a != nil && a.Plan() != nil && a.Plan().Adds() }

// Wraps reports whether inner may be the attempt's own request.
func (a *Attempt) Wraps(inner *Target) bool {
	return a.handoff.claim != nil && a.handoff.claim.Match(inner) != Other
}

// newPlan returns the bounds of an attempt under a budget, or nil if it needs none.
func (b *Bill) newPlan(a *Attempt) *bound.Plan {
	l, t := a.leg, a.Target
	sender, ok := t.Sender.(Bounder)
	if !ok {
		return nil
	}
	request := sender.Bounds()
	request.Memory, request.Model = sender.Known()
	if !request.NeedsPlan() {
		return nil
	}
	size := bound.Size{
		Input: t.Input, LikelyInput: t.likelyInput(), SafeInput: t.safeInput(), Output: t.Cap,
		Final: t.Streams || l.run.Effect != writes.ReadOnly, Price: b.most,
	}
	size.MaxInput, size.MaxOutput = b.tariff.Limits()
	var last *bound.Plan
	if l.last != nil {
		last = l.last.Plan()
	}
	return bound.New(request, size, last)
}

// CutByBudget reports whether the cap that a budget added is what ended the reply of r.
func (a *Attempt) CutByBudget(r *Result) bool { return a.Bill.cuts(r) }

func (b *Bill) cuts(r *Result) bool {
	var output int64
	if r.Charge == Reported {
		output = r.Usage.Output
	}
	return b.plan != nil && b.plan.Cuts(r.Capped, output)
}

// leastWork is how long a gateway must have waited for its timeout to have hidden billed work.
const leastWork = time.Second

// judgeBounds learns from an attempt that has ended, and fails it if the budget has cut its answer.
func (b *Bill) judgeBounds(a *Attempt) {
	if !b.ceiling {
		return
	}
	p, r, effect := b.plan, &a.Result, a.leg.run.Effect
	if r.Charge == Free && r.Failure.Status == http.StatusGatewayTimeout && a.Took >= leastWork {
		r.Charge = Unknown // the model behind the gateway may have gone on
	}
	cut, reported := errors.Is(r.Err, bound.ErrCut), r.Charge == Reported
	if p == nil {
		if sender, ok := a.Target.Sender.(Bounder); ok && reported && bound.Exceeds(a.Target.Cap, r.Usage) {
			memory, model := sender.Known()
			memory.Distrust(model)
		}
		return
	}
	if r.Failed() && !cut || r.Charge == Free {
		return
	}
	if p.Learn(r.Usage, reported); cut || b.cuts(r) {
		p.Cut()
		r.Failure, r.Err, r.Capped = policy.Failure{Class: policy.Truncated, Rule: "budget"}, bound.ErrCut, true
		r.Doubt = effect != writes.ReadOnly // so that a rerun does not make the write again
	}
}

// CutStop returns the stop for an answer that the budget has cut.
func CutStop(op string, attempts int) *policy.Blocker {
	return &policy.Blocker{
		Stop: policy.StopBudget, Op: op, Attempts: attempts, Cause: bound.ErrCut,
		Reason: "was cut short, because its answer needed more than the budget had for it",
		Next:   "raise the budget, or ask for a shorter answer",
	}
}

// A Settler is a [Recorder] that keeps unknown outcomes, to correct its receipts and their budgets.
type Settler interface {
	// Settle reports false if it does not keep that attempt.
	Settle(ctx context.Context, id budget.AttemptID, u budget.Usage) (kept bool, err error)
}

// Late returns a func that replaces the attempt's unknown charge with its usage, once the attempt has
// ended. The func does not keep the request in memory, and only its first delivery counts.
func (a *Attempt) Late() func(context.Context, budget.Usage) error {
	id, bill, recorder := a.ID, a.Bill, a.leg.run.at.recorder
	return func(ctx context.Context, u budget.Usage) error {
		if bill.plan != nil {
			bill.plan.Learn(u, true)
		}
		if s, ok := recorder.(Settler); ok {
			if kept, err := s.Settle(ctx, id, u); kept || err != nil {
				return err
			}
		}
		_, err := bill.SettleLate(ctx, u)
		return err
	}
}

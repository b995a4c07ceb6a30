package loop

import (
	"context"
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/policy"
)

// admit readies an attempt on t: it reserves its budget, waits in its lane, records its intent to
// write, and counts it. After an error, nothing is held.
func (l *leg) admit(t *Target) (*Attempt, error) {
	if t.Pool != nil {
		if l.visit == nil {
			l.visit = &visit{Visit: t.Pool.Visit(l.run.at.Scope), leg: l, members: t.Pool.Members}
		}
		return l.visit.admit(t)
	}
	l.target = t
	if err := l.interrupted(); err != nil {
		return nil, err
	}
	r := l.run
	a := r.newAttempt()
	a.leg, a.Target, a.ID = l, t, l.id+budget.AttemptID(l.attempts+1) // as random as the leg's
	err := a.Bill.reserve(a)
	if _, refused := err.(*policy.Blocker); refused && r.wrapper == nil && r.saving.wasCovered() {
		err = nil // the layer below may replay it free, and will otherwise refuse it too
	}
	if err == nil {
		err = r.Lapse.takeTurn(a)
	}
	if err == nil {
		err = r.saving.intend(r.ctx)
	}
	if err == nil {
		if r.at.recorder != nil || !r.deadline.IsZero() { // or nothing would read the time
			r.tick()
		}
		err = l.interrupted() // a wait may have ended just as the time did
	}
	if err == nil {
		err = l.count()
	}
	if err != nil {
		a.ticket.Unused()
		a.Bill.settle(r.ctx, budget.Amount{}, true)
		return nil, l.refused(err)
	}
	return a, nil
}

// refused completes the error of a budget, a lane or a store, which do not know the call.
func (l *leg) refused(err error) error {
	l.run.now = time.Now()
	b, ok := err.(*policy.Blocker)
	if !ok || b.Stop == policy.StopBudget {
		if interruption := l.interrupted(); interruption != nil {
			return interruption
		}
	}
	if ok {
		b.Attempts = l.attempts
		if b.Stop == policy.StopDeadline && b.Cause == nil {
			b.Cause = context.DeadlineExceeded
		}
	}
	return err
}

// count counts an attempt in its tasks, unless a hard stop or a cap on attempts has come into force
// while it waited.
func (l *leg) count() error {
	r := l.run
	if r.at.Scope == nil {
		return nil
	}
	// Counted before the context is checked, a write is either seen by its task's end or never made.
	if r.writing.setUnderWay(r, true); r.standing.writes && r.ctx.Err() != nil {
		return r.ctx.Err()
	}
	if b := r.at.Scope.Book.Refusal(r.standing.writes, l.began); b != nil {
		return b
	}
	return l.takeAttempts(1)
}

// takeAttempts takes n of the task's MaxAttempts, or returns the stop for their being spent.
func (l *leg) takeAttempts(n int) error {
	s := l.run.at.Scope
	if s == nil {
		return nil
	}
	spent := s.TakeAttempts(n, one(l.run.lender != nil))
	if spent == "" {
		return nil
	}
	b := l.blocker(policy.StopAttempts)
	b.Reason, b.Next = "was not tried, because "+spent, "raise MaxAttempts, or find out why the task needs so many"
	return b
}

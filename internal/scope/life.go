package scope

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/blame"
	"github.com/retrywise-go/retrywise/internal/checkpoint"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/resume"
)

const defaultLease = 10 * time.Second

// ErrPanicked ends a scope or an attempt that a panic, or runtime.Goexit, is leaving.
var ErrPanicked = errors.New("retrywise: the work panicked")

// Bound returns a copy of ctx that ends at the scope's deadline, or when cancel is called.
func (s *Scope) Bound(ctx context.Context) (_ context.Context, cancel context.CancelCauseFunc) {
	ctx, cancel = context.WithCancelCause(ctx)
	if s.Deadline.IsZero() {
		return ctx, cancel
	}
	ctx, stopTimer := context.WithDeadline(ctx, s.Deadline)
	cancelCause := cancel
	return ctx, func(cause error) { cancelCause(cause); stopTimer() }
}

// Resume takes the lease of a scope with an ID and a store, loads its checkpoints, and returns what
// earlier runs were charged. If the lease is lost, it stops the scope and calls cancel.
func (s *Scope) Resume(ctx context.Context, cancel context.CancelCauseFunc) (earlier budget.Amount, err error) {
	if s.carried != nil {
		return s.carried.earlier, nil
	}
	if !s.resumable {
		return earlier, nil
	}
	busy := func(reason string) *policy.Blocker {
		return &policy.Blocker{Stop: policy.StopBusy, Op: s.title(), Reason: reason, Next: "let that run finish, then run again"}
	}
	run, err := checkpoint.Open(ctx, s.Store, s.ID, cmp.Or(s.Lease, defaultLease), func(err error) {
		b := busy("lost its lease to another run")
		if errors.Is(err, resume.ErrGone) {
			b = checkpoint.Gone("has lost its records, which are gone from the store")
			b.Op = s.title()
		}
		s.Book.Stop(b)
		cancel(b)
	})
	if errors.Is(err, checkpoint.ErrBusy) && !errors.Is(err, context.Canceled) {
		return earlier, busy("is being run by someone else")
	}
	var balance budget.Balance
	if err == nil {
		s.run, s.top.Checkpoints = run, run.Top()
		balance, err = s.Ledgers[0].Balance(ctx)
	}
	if err != nil {
		return earlier, fmt.Errorf("retrywise: %s cannot start: %w", s.title(), err)
	}
	return balance.Charged(), s.claimForTenant(ctx)
}

// claimForTenant keeps one tenant from replaying another's results, if both have chosen the same ID.
func (s *Scope) claimForTenant(ctx context.Context) error {
	if s.Tenant == "" {
		return nil
	}
	owner := s.top.Memo("tenant", nil)
	if owner.Value != "" && owner.Value != s.Tenant {
		return &policy.Blocker{
			Stop: policy.StopDiverged, Op: s.title(), Reason: "has the ID of another tenant's task", Next: "put the tenant in the ID",
		}
	}
	owner.Save(ctx, s.Tenant)
	owner.Keep(true) // no failure drops it
	return nil
}

// End ends the scope with the error that its work returned, and returns the error for its caller.
func (s *Scope) End(ctx context.Context, err error) error {
	s.drain()
	err = s.withHardStop(s.Restore(err))
	s.top.Trail.dropAfter(ctx, err)
	s.Stops.Forget() // a receipt must not keep a provider's words alive
	blocker := blame.Recordable(err)
	_, doubt := s.Book.Writes()

	s.mu.Lock()
	defer s.mu.Unlock()
	s.ended, s.failed, s.blocker = time.Now(), err != nil, blocker
	if s.parent == nil {
		return err
	}
	if err == nil && s.unfinished != nil {
		s.parent.unfinished, s.parent.hidden = s.unfinished, true // no error has told the parent of this stop
	}
	if doubt && s.ownRun != nil {
		if s.root.doubtful == nil {
			s.root.doubtful = map[string]*checkpoint.Run{}
		}
		s.root.doubtful[s.ID] = s.ownRun
	}
	return err
}

// Close records how a scope that was resumed has ended, and gives up its lease. The error says what
// the store has missed.
func (s *Scope) Close(ctx context.Context) error {
	if s.run == nil {
		return nil
	}
	status := s.Status()
	end := resume.Ending{Outcome: string(status.Outcome)}
	if b := status.Blocker; b != nil {
		end.Stop, end.Class, end.ReadyAt = b.Stop, b.Class, b.ReadyAt
	}
	s.mu.Lock()
	if end.ReadyAt.IsZero() && s.readyAt.After(time.Now()) {
		end.ReadyAt = s.readyAt
	}
	s.mu.Unlock()
	return s.run.Close(ctx, &end)
}

// withHardStop puts the scope's hard stop, if it has one, in front of what its work returned.
func (s *Scope) withHardStop(err error) error {
	halt := s.Book.OwnStop()
	if halt == nil {
		return err
	}
	first, _ := policy.AsBlocker(halt)
	if b, ok := policy.AsBlocker(err); ok && b.Error() == first.Error() {
		return err
	}
	return errors.Join(halt, err)
}

// Restore returns err with the stop that caused it, if one of the scope's did, as a
// [policy.Blocker]. The original stays reachable with errors.Is and errors.As.
func (s *Scope) Restore(err error) error {
	if err == nil {
		return nil
	}
	if members := joined(err); len(members) > 0 {
		restored := make([]error, len(members))
		for i, member := range members {
			restored[i] = s.Restore(member)
		}
		if _, ok := policy.AsBlocker(errors.Join(restored...)); ok {
			return errors.Join(restored...)
		}
		return err
	}
	if stop := s.Stops.Find(err); stop != nil {
		return stop.Explain(err)
	}
	if !s.Deadline.IsZero() && !time.Now().Before(s.Deadline) {
		b := policy.Failure{}.Blocker(policy.StopDeadline, s.title(), 0)
		b.Cause = context.DeadlineExceeded
		return (&blame.Stop{Blocker: b}).Explain(err)
	}
	return err
}

// joined returns the members of an error from errors.Join, whose text is only theirs.
func joined(err error) []error {
	multi, ok := err.(interface{ Unwrap() []error })
	if !ok {
		return nil
	}
	if rejoined := errors.Join(multi.Unwrap()...); rejoined == nil || rejoined.Error() != err.Error() {
		return nil
	}
	return multi.Unwrap()
}

package memory

import (
	"context"
	"strings"
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/ledger/state"
	"github.com/retrywise-go/retrywise/resume"
)

type ledger struct {
	state.Book[budget.Amount]
	expires time.Time
	forever bool
}

func (l *ledger) expired(now time.Time) bool { return !l.forever && !now.Before(l.expires) }

// ledger returns the ledger as it stands now, or nil. A task's ledger lasts as long as the task's
// replies do, whatever its own expiry.
func (s *Store) ledger(name string, now time.Time) *ledger {
	id, ofTask := strings.CutPrefix(name, resume.Ledger(""))
	kept := ofTask && s.task(id, now) != nil
	l := s.ledgers[name]
	if l == nil || !kept && l.expired(now) {
		delete(s.ledgers, name)
		return nil
	}
	l.Abandon(func(until time.Time) bool { return !now.Before(until) })
	return l
}

// Reserve adds r to the ledger if it fits under ceiling. It returns the balance without r, and
// whether the ledger now has r.
func (s *Store) Reserve(ctx context.Context, name string, r budget.Claim, ceiling budget.Amount) (b budget.Balance, ok bool, err error) {
	if strings.HasPrefix(name, resume.Ledger("")) {
		r.Keep = resume.Retention // in case the task has been forgotten
	}
	err = s.atomically(ctx, func(now time.Time) error {
		l := s.ledger(name, now)
		if l == nil {
			s.sweep(now)
			l = &ledger{}
		}
		l.Renew(uint64(r.Attempt), now.Add(r.Life))
		rest, open := l.Without(uint64(r.Attempt))
		if b, ok = budget.Balance(rest), open; ok || !b.Fits(r.Amount, ceiling) {
			return nil
		}
		s.ledgers[name], ok = l, true
		l.Reserve(uint64(r.Attempt), r.Amount, now.Add(r.Life))
		l.forever = l.forever || r.Keep == 0
		if needed := now.Add(r.Keep); needed.After(l.expires) {
			l.expires = needed
		}
		return nil
	})
	return b, ok, err
}

// Settle replaces what is reserved or unknown for an attempt with a, and reports whether the
// attempt was open.
func (s *Store) Settle(ctx context.Context, name string, id budget.AttemptID, a budget.Amount, known bool) (ok bool, err error) {
	err = s.atomically(ctx, func(now time.Time) error {
		l := s.ledger(name, now)
		ok = l != nil && l.Settle(uint64(id), a, known)
		return nil
	})
	return ok, err
}

// Balance returns the state of the ledger.
func (s *Store) Balance(ctx context.Context, name string) (b budget.Balance, err error) {
	err = s.atomically(ctx, func(now time.Time) error {
		if l := s.ledger(name, now); l != nil {
			b = budget.Balance(l.Balance())
		}
		return nil
	})
	return b, err
}

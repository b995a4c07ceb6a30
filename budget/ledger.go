package budget

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/retrywise-go/retrywise/internal/ledger/state"
	"github.com/retrywise-go/retrywise/internal/null"
)

// Config describes a budget that spans tasks.
type Config struct {
	// Name appears in stops, and identifies the ledger in a Store, which requires it. Names that
	// start with "task/" belong to tasks.
	Name   string
	Limits Limits
	// PerTenant, if set, also gives each task.Spec.Tenant a budget of its own, with the same Window
	// and Store. Limits is then for all of them together, and its Prices and Exempt serve each.
	// A tenant with no cap is unknown, and is refused; a call with no tenant has the tenant "".
	// No repair share is held back unless RepairShare is set.
	//
	// It is asked before each attempt, so a change counts at once. It must be quick and safe for
	// concurrent use. Without a Store, at most 100,000 tenants can spend in one window.
	PerTenant func(tenant string) Limits
	// Window is when the budget starts again. The default is never.
	Window Window
	// Zone is where the window's midnight falls. The default is UTC.
	Zone *time.Location
	// Store shares the ledger between processes and across restarts. The default is memory.
	Store Store
}

// withDefaults holds no repair share back from tenants, who have no repair pass to unlock it.
func (c Config) withDefaults() Config {
	if c.PerTenant != nil {
		c.Limits.RepairShare = cmp.Or(c.Limits.RepairShare, -1)
	}
	return c
}

// A Ledger holds the balance of one budget and keeps it under its ceilings. Give the same Ledger
// to each task and transport that should share it. It is safe for concurrent use.
type Ledger state.Sealed[Config, Amount]

func (l *Ledger) open() *state.Ledger[Config, Amount] {
	return (*state.Sealed[Config, Amount])(l).Open()
}

// New returns an empty ledger, or the stored one of that name. An invalid setting fails the first
// call that is charged to it.
func New(c Config) *Ledger {
	l := new(Ledger)
	l.open().Init(c.withDefaults())
	l.open().Key = c.Name
	if c.Window != Forever {
		window, zone := c.Window, cmp.Or(c.Zone, time.UTC)
		l.open().PeriodAt = func(now time.Time) state.Period { return window.periodAt(now, zone) }
	}
	return l
}

// Limits returns the ledger's ceilings.
func (l *Ledger) Limits() Limits { return l.open().Config().Limits }

// SetLimits replaces the ledger's ceilings, unless the new ones are invalid. What was spent stays
// spent, and attempts in flight keep their reservations. Other processes keep their own limits.
func (l *Ledger) SetLimits(limits Limits) error {
	if err := limits.Validate(); err != nil {
		return fmt.Errorf("retrywise: budget.Limits.%w", err)
	}
	c := *l.open().Config()
	c.Limits = limits
	l.open().SetConfig(new(c.withDefaults()))
	return nil
}

// Name returns the name in the ledger's Config.
func (l *Ledger) Name() string { return l.open().Config().Name }

// Validate returns an error that names the first invalid field of the ledger's Config, or nil.
func (l *Ledger) Validate() error {
	c := l.open().Config()
	if err := c.Limits.Validate(); err != nil {
		return fmt.Errorf("Limits.%w", err)
	}
	switch {
	case c.Window < Forever || c.Window > Monthly:
		return fmt.Errorf("Window is %d, which is not a window", c.Window)
	case null.Pointer(c.Store):
		return fmt.Errorf("Store is a nil %T", c.Store)
	case c.Store != nil && c.Name == "":
		return errors.New("Name is empty, and a Store needs one")
	}
	return nil
}

// Balance returns the state of the current window.
func (l *Ledger) Balance(ctx context.Context) (b Balance, err error) {
	s := l.open()
	if s.Config().Store == nil {
		s.WithBook(time.Now(), func(book *state.Book[Amount], _ state.Period) { b = Balance(book.Balance()) })
		return b, nil
	}
	ctx, cancel := context.WithTimeout(ctx, state.StoreTimeout)
	defer cancel()
	if err := s.Backlog.Deliver(ctx); err != nil {
		return Balance{}, err
	}
	return s.Config().Store.Balance(ctx, s.Key+s.Period(time.Now()).Suffix)
}

// SettleLate replaces the estimate for an attempt of the current window, whose outcome was
// unknown, with what it really used. It reports whether it did: only the first delivery counts.
// Inside a task, use the receipt's Settle, which also corrects the receipt and every other budget.
func (l *Ledger) SettleLate(ctx context.Context, id AttemptID, used Amount) (bool, error) {
	s := l.open()
	period := s.Period(time.Now())
	if s.Config().Store == nil {
		return s.SettleLate(uint64(id), used), nil
	}
	ctx, cancel := context.WithTimeout(ctx, state.StoreTimeout)
	defer cancel()
	if err := s.Backlog.Deliver(ctx); err != nil {
		return false, err
	}
	return s.Config().Store.Settle(ctx, s.Key+period.Suffix, id, used, true)
}

// Package state is what a budget.Ledger is made of.
//
// Package budget reads a ledger and package ledger reserves on it, so both need its state, and
// users must see none of it. The state therefore lives below the two. It cannot name budget's
// Config and Amount from here, and takes them as type parameters.
package state

import (
	"cmp"
	"sync"
	"sync/atomic"
	"time"
)

// StoreTimeout bounds each visit to a store, so that one that hangs fails a call and does not hold it.
const StoreTimeout = 5 * time.Second

// Sealed is the type that budget.Ledger is defined as. A defined type inherits no methods, so only
// a package that can import this one can convert a ledger back and open it.
type Sealed[Config any, A Amount[A]] struct{ ledger Ledger[Config, A] }

// Open returns the state inside s.
func (s *Sealed[Config, A]) Open() *Ledger[Config, A] { return &s.ledger }

// A Ledger is the state of one budget in this process. The zero value is empty and has no windows.
type Ledger[Config any, A Amount[A]] struct {
	// Key is its name in a store.
	Key string
	// PeriodAt returns the period that a time falls in. It is nil if the budget never starts again.
	PeriodAt func(time.Time) Period
	// Queue holds the attempts that wait for room.
	Queue Queue
	// Backlog holds the settlements that the ledger's store has yet to take.
	Backlog Backlog

	// Tenants holds a ledger for each tenant, if the budget has those. Whole leads back from each.
	Tenants Tenants[Config, A]
	Whole   *Sealed[Config, A]
	// Users counts the attempts that are reserving on a tenant's ledger, or have yet to settle on it.
	Users atomic.Int64
	// Refusal, if set, gives the answer to each attempt.
	Refusal func() error

	initial Config
	changed atomic.Pointer[Config]

	mu     sync.Mutex
	period Period
	book   Book[A] // unused with a store
}

// Init gives a new ledger its settings.
func (l *Ledger[Config, A]) Init(c Config) { l.initial = c }

// Config returns the current settings, which the caller must not change.
func (l *Ledger[Config, A]) Config() *Config { return cmp.Or(l.changed.Load(), &l.initial) }

// SetConfig replaces the settings, and lets those that wait look at them.
func (l *Ledger[Config, A]) SetConfig(c *Config) {
	l.changed.Store(c)
	l.Queue.Wake()
}

// AddUsers adds to Users, if l is a tenant's ledger.
func (l *Ledger[Config, A]) AddUsers(n int64) {
	if l.Whole != nil {
		l.Users.Add(n)
	}
}

// A Period is one day or month of a budget, or all of a budget that never starts again.
type Period struct {
	// Suffix follows the budget's name in a store.
	Suffix string
	// End is zero if the period never ends.
	End time.Time
}

// Period returns the current period.
func (l *Ledger[Config, A]) Period(now time.Time) (p Period) {
	l.WithBook(now, func(_ *Book[A], current Period) { p = current })
	return p
}

// WithBook calls use, under the ledger's lock, with the book of the current period. A new period
// has an empty book, so what was reserved in the last one settles to nothing.
func (l *Ledger[Config, A]) WithBook(now time.Time, use func(*Book[A], Period)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.PeriodAt != nil && !now.Before(l.period.End) {
		l.period, l.book = l.PeriodAt(now), Book[A]{}
	}
	use(&l.book, l.period)
}

// maxUnknown bounds the memory of a ledger that never starts again.
const maxUnknown = 10_000

// Settle is [Book.Settle] on the ledger's own book.
func (l *Ledger[Config, A]) Settle(id uint64, a A, known bool) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !known {
		l.book.trimUnknown(maxUnknown - 1)
	}
	return l.book.Settle(id, a, known)
}

// SettleLate is Settle for an attempt whose outcome is unknown. It leaves one in flight alone.
func (l *Ledger[Config, A]) SettleLate(id uint64, a A) bool {
	defer l.Queue.Wake()
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.book.isUnknown(id) && l.book.Settle(id, a, true)
}

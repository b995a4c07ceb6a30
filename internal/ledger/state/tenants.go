package state

import (
	"maps"
	"net/url"
	"slices"
	"sync"
	"time"
)

const (
	// MaxTenants bounds the memory of one budget. A tenant whose spending only memory knows is never
	// dropped, since it could then spend again, so a further one is refused.
	MaxTenants = 100_000
	// keptTenants is how many ledgers are kept even if they are idle, so that they can be listed.
	keptTenants = 10_000
	// sweepEvery keeps a full table from being searched for each call that it refuses.
	sweepEvery = time.Second
)

// TenantKey returns the name of a tenant's ledger in a store. Escaping keeps one tenant's name from
// reading as another's with a period's suffix.
func TenantKey(budget, tenant string) string { return budget + "#" + url.QueryEscape(tenant) }

// Tenants holds the ledgers of one budget's tenants. The zero value is empty.
type Tenants[Config any, A Amount[A]] struct {
	mu      sync.Mutex
	byName  map[string]*Sealed[Config, A]
	sweepAt int // the size at which idle ledgers are next dropped
	swept   time.Time
}

// Use returns the tenant's ledger with one more user, or nil if there is no room for it. A new ledger
// is first given to fill.
func (t *Tenants[Config, A]) Use(name string, now time.Time, fill func(*Ledger[Config, A])) *Sealed[Config, A] {
	t.mu.Lock()
	defer t.mu.Unlock()
	l := t.byName[name]
	if l == nil {
		if t.sweep(now); len(t.byName) >= MaxTenants {
			return nil
		}
		if t.byName == nil {
			t.byName = map[string]*Sealed[Config, A]{}
		}
		l = new(Sealed[Config, A])
		fill(l.Open())
		t.byName[name] = l
	}
	l.Open().Users.Add(1)
	return l
}

// sweep drops the idle ledgers, each time that the table has doubled.
func (t *Tenants[Config, A]) sweep(now time.Time) {
	full := len(t.byName) >= MaxTenants
	if len(t.byName) < max(t.sweepAt, keptTenants) || full && now.Sub(t.swept) < sweepEvery {
		return
	}
	maps.DeleteFunc(t.byName, func(_ string, l *Sealed[Config, A]) bool { return l.Open().idle(now) })
	t.sweepAt, t.swept = min(2*len(t.byName), MaxTenants), now
}

// idle reports whether a new ledger would do as well as l.
func (l *Ledger[Config, A]) idle(now time.Time) (idle bool) {
	if l.Users.Load() == 0 && l.Backlog.empty() {
		l.WithBook(now, func(b *Book[A], _ Period) { idle = b.balance == Balance[A]{} })
	}
	return idle
}

// Find returns the tenant's ledger, to read, or nil.
func (t *Tenants[Config, A]) Find(name string) *Sealed[Config, A] {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.byName[name]
}

// Names returns the tenants that have a ledger, in order.
func (t *Tenants[Config, A]) Names() []string {
	t.mu.Lock()
	names := slices.Collect(maps.Keys(t.byName))
	t.mu.Unlock()
	slices.Sort(names)
	return names
}

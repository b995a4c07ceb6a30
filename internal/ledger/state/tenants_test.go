package state

import (
	"strconv"
	"testing"
	"time"
)

type count int

func (a count) Plus(b count) count  { return a + b }
func (a count) Minus(b count) count { return a - b }

func TestTenantsAreDroppedOnlyWhenNothingIsLost(t *testing.T) {
	var tenants Tenants[struct{}, count]
	now := time.Now()
	hourly := func(now time.Time) Period { return Period{End: now.Add(time.Hour)} }
	// visit uses a tenant's ledger and leaves it again, and reports whether there was room for it.
	visit := func(name string, spend count) bool {
		l := tenants.Use(name, now, func(l *Ledger[struct{}, count]) { l.PeriodAt = hourly })
		if l != nil {
			l.Open().WithBook(now, func(b *Book[count], _ Period) { b.balance.Spent += spend })
			l.Open().Users.Add(-1)
		}
		return l != nil
	}

	tenants.Use("busy", now, func(*Ledger[struct{}, count]) {})
	visit("spender", 1)
	for i := range 2 * keptTenants {
		visit(strconv.Itoa(i), 0)
	}
	if len(tenants.byName) > keptTenants || tenants.Find("busy") == nil || tenants.Find("spender") == nil {
		t.Fatalf("%d ledgers are kept; want few, with the busy one and the spender's", len(tenants.byName))
	}

	for i := range MaxTenants + 1 {
		visit(strconv.Itoa(i), 1)
	}
	if len(tenants.byName) != MaxTenants || !visit("spender", 1) {
		t.Fatalf("a full table has %d ledgers, and must still serve them", len(tenants.byName))
	}
	if now = now.Add(time.Hour); !visit("new", 1) || len(tenants.byName) != 2 {
		t.Fatalf("in the next period, %d ledgers are kept", len(tenants.byName))
	}
}

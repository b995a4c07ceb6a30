package state

import (
	"maps"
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
	for i := range keptTenants + 10 {
		visit(strconv.Itoa(i), 0)
	}
	if len(tenants.byName) > keptTenants || tenants.Find("busy") == nil || tenants.Find("spender") == nil {
		t.Fatalf("%d ledgers are kept; want few, with the busy one and the spender's", len(tenants.byName))
	}

	tenants.sweepAt = 0
	maps.DeleteFunc(tenants.byName, func(name string, _ *Sealed[struct{}, count]) bool { return name != "busy" && name != "spender" })
	spender := tenants.Find("spender")
	for i := range MaxTenants - 2 {
		tenants.byName[strconv.Itoa(i)] = spender // one ledger stands for many, which is quicker
	}
	if visit("new", 1) || !visit("spender", 1) {
		t.Fatal("a full table must refuse a new tenant, and serve those that it has")
	}
	if now = now.Add(time.Hour); !visit("new", 1) || len(tenants.byName) != 2 {
		t.Fatalf("in the next period, %d ledgers are kept", len(tenants.byName))
	}
}

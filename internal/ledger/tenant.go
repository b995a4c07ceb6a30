package ledger

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/ledger/state"
)

type sealed = state.Sealed[budget.Config, budget.Amount]

func open(l *budget.Ledger) *ledger { return (*sealed)(l).Open() }

// WithTenant returns the ledgers with the tenant's own before each that has one for each tenant. So a
// call that waits for its tenant's budget holds nothing that other tenants need. The caller must
// give the result to [Release] once it has made its reservations.
func WithTenant(ledgers []*budget.Ledger, tenant string, now time.Time) []*budget.Ledger {
	for i, l := range slices.Backward(ledgers) {
		if open(l).Config().PerTenant != nil {
			ledgers = slices.Insert(slices.Clip(ledgers), i, ofTenant(l, tenant, now))
		}
	}
	return ledgers
}

// Release lets the tenants' ledgers be dropped once they are idle.
func Release(ledgers []*budget.Ledger) {
	for _, l := range ledgers {
		open(l).AddUsers(-1)
	}
}

// Whole returns the budget that a tenant's ledger is a part of, and any other ledger as it is.
func Whole(l *budget.Ledger) *budget.Ledger { return cmp.Or((*budget.Ledger)(open(l).Whole), l) }

// ofTenant returns the tenant's ledger with its limits as they are now. For a tenant that cannot have
// one, it returns a ledger that is kept nowhere, and that refuses all that the budget counts.
func ofTenant(of *budget.Ledger, tenant string, now time.Time) *budget.Ledger {
	whole := open(of)
	c := *whole.Config()
	key, limits := state.TenantKey(c.Name, tenant), c.PerTenant(tenant)
	refusing := func(reason, next string) *budget.Ledger {
		l := budget.New(budget.Config{Limits: budget.Limits{Exempt: c.Limits.Exempt}})
		open(l).Refusal = func() error { return blocker(reason, next) }
		return l
	}
	switch err := limits.Validate(); {
	case err != nil:
		return refusing(fmt.Sprintf("is for tenant %s, whose %v", tenant, err), "correct the budget's PerTenant")
	case !isCapped(limits) && tenant == "":
		return refusing("has no tenant, and "+title(&c)+" needs one", "make the call in a task with a Tenant, or send retrywise serve a Retrywise-Tenant header")
	case !isCapped(limits):
		return refusing(fmt.Sprintf("is for tenant %s, which has no limits in %s", tenant, title(&c)), "give it a cap in PerTenant")
	}
	limits.RepairShare = cmp.Or(limits.RepairShare, -1)
	limits.Exempt = append(slices.Clip(c.Limits.Exempt), limits.Exempt...)
	own := &budget.Config{Name: strings.TrimSpace(c.Name + " of tenant " + tenant), Limits: limits, Store: c.Store}
	l := whole.Tenants.Use(tenant, now, func(l *ledger) {
		l.Init(*own)
		l.Key, l.PeriodAt, l.Whole = key, whole.PeriodAt, (*sealed)(of)
	})
	if l == nil {
		return refusing(fmt.Sprintf("is for a new tenant, and %s already keeps %d in memory", title(&c), state.MaxTenants), "give the budget a Store")
	}
	l.Open().SetConfig(own)
	return (*budget.Ledger)(l)
}

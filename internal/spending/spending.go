// Package spending reads the state of budgets, for the status page and the gauges.
package spending

import (
	"context"
	"time"

	"github.com/retrywise-go/retrywise/budget"
)

// A Line is the state of one budget, or of one tenant's part of it.
type Line struct {
	Name string
	// Tenant is nil for the whole budget, since "" is the name of a tenant too.
	Tenant   *string
	Limits   budget.Limits
	ResetsAt time.Time
	Balance  budget.Balance
	// Err is why Balance is unknown.
	Err error
}

// patience bounds a whole reading, so that a store that hangs does not hide the lanes.
const patience = 3 * time.Second

// Read returns a line for each ledger, followed by those of its first maxTenants tenants, and says how
// many tenants it left out.
func Read(ctx context.Context, ledgers []*budget.Ledger, maxTenants int) (lines []Line, omitted int) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for _, l := range ledgers {
		whole := Line{Name: l.Name(), Limits: l.Limits(), ResetsAt: l.ResetsAt()}
		whole.Balance, whole.Err = l.Balance(ctx)
		lines = append(lines, whole)

		tenants := l.Tenants()
		omitted += max(0, len(tenants)-maxTenants)
		for _, tenant := range tenants[:min(len(tenants), maxTenants)] {
			part := Line{Name: whole.Name, Tenant: &tenant, Limits: l.TenantLimits(tenant), ResetsAt: whole.ResetsAt, Err: whole.Err}
			if part.Err == nil {
				part.Balance, part.Err = l.TenantBalance(ctx, tenant)
			}
			lines = append(lines, part)
		}
	}
	return lines, omitted
}

// Left returns what is neither charged nor reserved. It is 0 for what has no cap.
func (l *Line) Left() budget.Amount {
	taken := l.Balance.Charged().Plus(l.Balance.Reserved)
	return budget.Amount{Tokens: max(0, l.Limits.Tokens-taken.Tokens), Cost: max(0, budget.Dollars(l.Limits.USD)-taken.Cost)}
}

package budget

import (
	"context"

	"github.com/retrywise-go/retrywise/internal/ledger/state"
)

// Tenants lists, in order, the tenants whose calls this process has brought to the ledger. Past 10,000,
// it leaves out those that are idle and have nothing on record in memory.
func (l *Ledger) Tenants() []string { return l.open().Tenants.Names() }

// TenantLimits returns what [Config.PerTenant] gives for a tenant. It has no cap if the tenant is unknown.
func (l *Ledger) TenantLimits(tenant string) Limits {
	if limitsOf := l.open().Config().PerTenant; limitsOf != nil {
		return limitsOf(tenant)
	}
	return Limits{}
}

// TenantBalance returns one tenant's part of the current window. With a Store, that includes what
// other processes have spent.
func (l *Ledger) TenantBalance(ctx context.Context, tenant string) (Balance, error) {
	s := l.open()
	if own := s.Tenants.Find(tenant); own != nil {
		return (*Ledger)(own).Balance(ctx)
	}
	c := *s.Config()
	c.Name = state.TenantKey(c.Name, tenant)
	return New(c).Balance(ctx)
}

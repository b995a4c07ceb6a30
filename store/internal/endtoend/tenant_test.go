package endtoend

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"testing"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/policy"
	st "github.com/retrywise-go/retrywise/store/internal/storetest"
	"github.com/retrywise-go/retrywise/task"
	"github.com/retrywise-go/retrywise/transport"
)

// tenantLedger gives the tenants "0", "1" and so on budgets of 150, 152, … tokens.
func tenantLedger(s store) *budget.Ledger {
	return budget.New(budget.Config{Name: "chat", Store: s, PerTenant: func(tenant string) budget.Limits {
		n, _ := strconv.ParseInt(tenant, 10, 64)
		return budget.Limits{Tokens: 150 + 2*n}
	}})
}

// serveTenants calls for each tenant from two goroutines, until its budget stops them.
func (o order) serveTenants(ctx context.Context, s store) error {
	o.Model.Transport = transport.New(transport.Config{Budget: tenantLedger(s)})
	errs := make([]error, 2*o.Tenants)
	var callers sync.WaitGroup
	for i := range errs {
		callers.Go(func() {
			tenant := strconv.Itoa(i / 2)
			for errs[i] == nil {
				_, errs[i] = task.Run(ctx, task.Spec{Tenant: tenant}, func(ctx context.Context) error {
					_, err := o.Model.Ask(ctx, tenant, false)
					return err
				})
			}
			if b, ok := policy.AsBlocker(errs[i]); ok && b.Stop == policy.StopBudget && b.Class == "" {
				errs[i] = nil
			}
		})
	}
	callers.Wait()
	return errors.Join(errs...)
}

// testTenants holds the provider's own bill for each tenant against its budget and its ledger.
func testTenants(t *testing.T, a address, tenants int) {
	o, provider := newOrder(t, a, nil)
	o.Program, o.Tenants, o.Model.MaxTokens = "tenants", tenants, 16
	first, second := start(t, o), start(t, o)
	first.release()
	second.release().wait().wantDone()
	first.wait().wantDone()

	billed := map[string]int64{}
	for _, r := range provider.Log() {
		billed[r.Prompt] += r.Billed.Total()
	}
	ledger, least := tenantLedger(a.open(t)), 1.0
	for i := range tenants {
		tenant := strconv.Itoa(i)
		used := float64(billed[tenant]) / float64(ledger.TenantLimits(tenant).Tokens)
		if least = min(least, used); used > 1 || used < 0.8 {
			t.Errorf("tenant %s was billed %.0f%% of its budget", tenant, 100*used)
		}
		st.Is(t, budget.Balance{Spent: budget.Amount{Tokens: billed[tenant]}})(ledger.TenantBalance(t.Context(), tenant))
	}
	st.Is(t, budget.Balance{Spent: budget.Amount{Tokens: provider.Billed().Total()}})(ledger.Balance(t.Context()))
	t.Logf("%d calls; each tenant used at least %.0f%% of its budget", provider.Requests(), 100*least)
}

func TestRealTwoProcessesKeepFiftyTenantsUnderTheirBudgets(t *testing.T) {
	testTenants(t, onRealRedis(t), 50)
}

func TestTwoProcessesKeepTenantsInOneFile(t *testing.T) {
	t.Parallel()
	testTenants(t, inFile(t), 3)
}

package budget_test

import (
	"context"
	"fmt"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/chattest"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/task"
	"github.com/retrywise-go/retrywise/transport"
)

// One declaration gives each tenant a budget, and refuses a tenant that has none.
func ExampleConfig_perTenant() {
	plans := map[string]budget.Limits{"acme": {Tokens: 1_000_000}}
	daily := budget.New(budget.Config{
		Name: "chat", Window: budget.Daily,
		PerTenant: func(tenant string) budget.Limits { return plans[tenant] },
	})
	rt := transport.New(transport.Config{Base: llmtest.New(llmtest.Config{}), Budget: daily})

	for _, tenant := range []string{"acme", "stranger"} {
		_, err := task.Run(context.Background(), task.Spec{Tenant: tenant}, func(ctx context.Context) error {
			_, err := chattest.Chat{Model: "small"}.Do(ctx, rt) // any client's call
			return err
		})
		balance, _ := daily.TenantBalance(context.Background(), tenant)
		fmt.Println(tenant, "has spent", balance.Spent.Tokens)
		if stop, ok := policy.AsBlocker(err); ok {
			fmt.Println(stop)
		}
	}
	// Output:
	// acme has spent 10
	// stranger has spent 0
	// retrywise: budget: small is for tenant stranger, which has no limits in the budget chat; give it a cap in PerTenant [stop=budget attempts=0]
}

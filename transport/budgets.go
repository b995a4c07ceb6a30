package transport

import "github.com/retrywise-go/retrywise/budget"

// Budgets returns the budget that every model call is charged to, if there is one, for a status page.
func (t *Transport) Budgets() []*budget.Ledger {
	t.once.Do(t.init)
	if t.config.Budget == nil {
		return nil
	}
	return []*budget.Ledger{t.config.Budget}
}

package transport

import "github.com/retrywise-go/retrywise/internal/tariff"

// Order tells a budget which rates the request may be billed at.
func (t *modelTarget) Order(priced bool) tariff.Order {
	return t.call.info.Order(t.req, t.Model, t.body.data, priced)
}

// Order is the same for any budget.
func (b *billedCall) Order(bool) tariff.Order { return b.Billed.Order }

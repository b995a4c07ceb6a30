package loop

import (
	"slices"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/tariff"
	"github.com/retrywise-go/retrywise/policy"
)

// An Orderer is a [Sender] whose request may be billed at other rates than those of plain text.
type Orderer interface {
	// Order is called only under a budget. Unless priced is set, it need show only what adds tokens.
	Order(priced bool) tariff.Order
}

// An Aliased is a [Sender] whose model may be a deployment's name, which no list of prices has.
type Aliased interface {
	// Alias returns the host and the model whose price then applies.
	Alias() (host, model string)
}

// findTariff takes the call's rates from its budgets, and returns those of them that count it. A budget
// that could not keep its ceiling, for want of a rate or of a bound, refuses the call.
func (b *Bill) findTariff(ledgers []*budget.Ledger, t *Target) (_ []*budget.Ledger, refusal *policy.Blocker) {
	if !slices.ContainsFunc(ledgers, tariff.Matters) {
		return ledgers, nil
	}
	var order tariff.Order
	if o, ok := t.Sender.(Orderer); ok {
		order = o.Order(slices.ContainsFunc(ledgers, tariff.HasPrices))
	}
	b.tariff, refusal = tariff.Find(ledgers, t.Host, t.Model, &order)
	model := t.Model
	if a, ok := t.Sender.(Aliased); ok && !tariff.Lists(ledgers, t.Host, model) {
		var host string
		host, model = a.Alias()
		b.tariff, refusal = tariff.Find(ledgers, host, model, &order)
	}
	return tariff.Counting(ledgers, model, order.Endpoint), refusal
}

// most returns the most that an attempt with this input and output can use.
func (b *Bill) most(input, output int64) budget.Amount { return b.tariff.Most(input, output) }

// price makes u, and its cost, what is charged.
func (b *Bill) price(u budget.Usage) { b.Charged, b.Priced = b.tariff.Charge(u) }

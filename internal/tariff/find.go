package tariff

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/policy"
)

// A list finds prices at one host, in the innermost of a call's budgets that has them.
type list struct {
	host    string
	ledgers []*budget.Ledger
}

func (l *list) find(model string) (budget.Price, bool) {
	for _, ledger := range l.ledgers {
		if price, ok := ledger.Limits().Prices.Find(l.host, model); ok {
			return price, true
		}
	}
	return budget.Price{}, false
}

// listed is find for a name that must not be shortened.
func (l *list) listed(name string) (budget.Price, bool) {
	for _, ledger := range l.ledgers {
		if price, ok := ledger.Limits().Prices[name]; ok {
			return price, true
		}
	}
	return budget.Price{}, false
}

// Lists reports whether any of the ledgers has a price for the model at this host.
func Lists(ledgers []*budget.Ledger, host, model string) bool {
	_, ok := (&list{host, ledgers}).find(model)
	return ok
}

// HasPrices reports whether l lists any.
func HasPrices(l *budget.Ledger) bool { return len(l.Limits().Prices) > 0 }

// Matters reports whether l does more than count the tokens of every call.
func Matters(l *budget.Ledger) bool {
	limits := l.Limits()
	return limits.Tokens > 0 || limits.USD > 0 || len(limits.Prices)+len(limits.Exempt) > 0
}

// Counting returns those of the ledgers that do not exempt the call.
func Counting(ledgers []*budget.Ledger, model, endpoint string) []*budget.Ledger {
	exempts := func(l *budget.Ledger) bool {
		exempt := l.Limits().Exempt
		return slices.Contains(exempt, model) || endpoint != "" && slices.Contains(exempt, endpoint)
	}
	if !slices.ContainsFunc(ledgers, exempts) {
		return ledgers
	}
	return slices.DeleteFunc(slices.Clone(ledgers), exempts)
}

// Find returns the tariff of a call, which is nil if it would know nothing, or the reason why one of
// the ledgers could not keep its ceiling. Prices come from all of them, even one that exempts the call.
func Find(ledgers []*budget.Ledger, host, model string, o *Order) (*Tariff, *policy.Blocker) {
	var t *Tariff
	lacks := "has no price"
	if slices.ContainsFunc(ledgers, HasPrices) || len(o.Parts) > 0 || o.Assumed {
		var err error
		if t, lacks, err = (&list{host, ledgers}).tariff(model, o); err != nil {
			return nil, &policy.Blocker{Stop: policy.StopBudget, Reason: "has an invalid price: " + err.Error(), Next: "correct it in Prices"}
		}
	}
	for _, l := range Counting(ledgers, model, o.Endpoint) {
		if b := refusal(l.Limits(), model, o, lacks); b != nil {
			return nil, b
		}
	}
	return t, nil
}

// refusal says why a budget cannot hold a call whose price lacks something, or returns nil.
func refusal(l budget.Limits, model string, o *Order, lacks string) *policy.Blocker {
	unpriced := l.USD > 0 && lacks != ""
	if !unpriced && (l.Tokens == 0 || !o.Unbounded) {
		return nil
	}
	name := cmp.Or(o.Endpoint, model)
	b := &policy.Blocker{Stop: policy.StopBudget, Next: fmt.Sprintf("add %q to the budget's Exempt", name)}
	switch {
	case o.Unbounded && l.Tokens > 0:
		b.Reason = "is billed for work whose size its request does not show, and a budget must know the most"
		b.Next += fmt.Sprintf(", or cap only USD and give Prices[%q] a rate for budget.Requests", name)
	case o.Unbounded:
		b.Reason = "is billed for work whose size its request does not show, and a budget must know the most"
		b.Next = fmt.Sprintf("give Prices[%q] a rate for budget.Requests, or %s", name, b.Next)
	default:
		b.Reason, b.Next = lacks+", and a money budget needs one", "add it to Prices, or "+b.Next
		if o.Endpoint != "" {
			b.Reason = fmt.Sprintf("uses %.80q, which %s", model, b.Reason)
		}
	}
	return b
}

// tariff also returns what the price lacks for this order, or "".
func (l *list) tariff(model string, o *Order) (t *Tariff, lacks string, err error) {
	t = &Tariff{order: *o, list: l}
	lacks = "has no price"
	if t.findPrice(model) {
		if err := t.Price.Validate(); err != nil {
			return nil, "", err
		}
		lacks = t.lacks()
	}
	t.parts = make([]*Tariff, len(o.Parts))
	for i := range o.Parts {
		part := &o.Parts[i]
		var partLacks string
		if t.parts[i], partLacks, err = l.tariff(part.Model, &part.Order); err != nil {
			return nil, "", err
		}
		if lacks == "" && partLacks != "" {
			lacks = fmt.Sprintf("calls %.80q, which %s", part.Model, partLacks)
		}
	}
	t.priced = lacks == ""
	return t, lacks, nil
}

// findPrice prefers a price for the endpoint, then the model's own if that is by the token, and then
// one for a variant of the model.
func (t *Tariff) findPrice(model string) (found bool) {
	if t.order.Endpoint != "" {
		if t.Price, found = t.list.listed(t.order.Endpoint); found {
			t.order.Pieces = append([]Count{{budget.Requests, 1}}, t.order.Pieces...)
			return true
		}
	}
	if t.Price, found = t.list.find(model); found && t.billsTokens() {
		return true
	}
	for _, name := range t.order.Variants {
		if price, ok := t.list.listed(name); ok {
			t.Price = price
			return true
		}
	}
	return found
}

// billsTokens reports whether the price has a rate for the tokens of a call that may be billed by the piece.
func (t *Tariff) billsTokens() bool {
	rate, _ := t.Price.Rate(t.order.Makes)
	return rate > 0 && !t.order.Unbounded && !t.order.NoTokens
}

// isFree reports whether the price has rates, and all are 0.
func isFree(p *budget.Price) bool {
	sum := p.Input + p.Output + p.CacheRead + p.CacheWrite + p.Reasoning
	for _, rate := range p.Per {
		sum += rate
	}
	return sum == 0 && len(p.Long) == 0
}

// lacks chooses what the call is billed by, and says which rate the price lacks for that, if any.
func (t *Tariff) lacks() string {
	o, p := &t.order, &t.Price
	if p.Per == nil && isFree(p) {
		return ""
	}
	if len(o.Pieces) > 0 || o.Unbounded {
		return t.choosePiece()
	}
	return t.lacksForTokens()
}

// choosePiece takes the first unit that costs something. Files list the others at 0.
func (t *Tariff) choosePiece() (lacks string) {
	byTokens := t.billsTokens()
	for i, piece := range t.order.Pieces {
		rate, listed := t.Price.Rate(piece.Unit)
		// Voices that are priced both ways are billed by the character.
		preferred := !byTokens || piece.Unit == budget.Characters || piece.Unit == budget.Queries
		if !listed || !preferred {
			continue
		}
		if rate > 0 || isFree(&t.Price) {
			t.piece = &t.order.Pieces[i]
			return ""
		}
	}
	switch {
	case byTokens:
		return t.lacksForTokens()
	case t.order.Unbounded:
		return noRate(budget.Requests)
	}
	return noRate(t.order.Pieces[0].Unit)
}

func noRate(u budget.Unit) string { return "has no rate for budget." + u.String() }

// ordinaryServices cost no more than the standard one, so a price need not list them.
var ordinaryServices = []string{"", "standard", "flex", batch}

func (t *Tariff) lacksForTokens() string {
	o, p := &t.order, &t.Price
	sides := []budget.Unit{budget.Input, cmp.Or(o.Makes, budget.Output)}
	if o.NoOutput {
		sides = sides[:1]
	}
	for _, u := range slices.Concat(sides, o.Uses) {
		excused := isFree(p) && u > budget.Output || slices.Contains(o.excused, u)
		if _, ok := p.Rate(u); !ok && !excused {
			return noRate(u)
		}
	}
	if isFree(p) {
		return ""
	}
	for _, fee := range o.Fees {
		_, own := p.Rate(fee.Unit)
		if _, wider := p.Rate(cmp.Or(reportedAs[fee.Unit], fee.Unit)); !own && !wider {
			return noRate(fee.Unit)
		}
	}
	service := t.terms(budget.Terms{}).Service
	rates := p.Services[service]
	lacksRate := rates.Input == 0 || rates.Output == 0 && !o.NoOutput
	if lacksRate && !slices.Contains(ordinaryServices, service) {
		return fmt.Sprintf("has no rate for the service tier %.40q", service)
	}
	for _, name := range [...]string{o.Speed, o.Region} {
		if _, ok := p.Factors[name]; name != "" && !ok {
			return fmt.Sprintf("has no factor for %.40q", name)
		}
	}
	return ""
}

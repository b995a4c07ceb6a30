package tariff

import (
	"cmp"
	"maps"
	"slices"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/bound"
)

// A Tariff is the rates that one call is billed at. The nil Tariff knows none.
type Tariff struct {
	// Price is the model's, and counts only if priced is set. Its limits hold either way.
	Price  budget.Price
	priced bool

	order Order
	list  *list
	// piece is what the call is billed by, or nil for tokens.
	piece *Count
	parts []*Tariff // one for each of the order's
}

// Priced reports whether t has every rate that the call needs.
func (t *Tariff) Priced() bool { return t != nil && t.priced }

// Limits returns the most tokens that the model takes and gives, or 0 for what is not known.
func (t *Tariff) Limits() (input, output int64) {
	if t == nil {
		return 0, 0
	}
	return t.Price.MaxInput, t.Price.MaxOutput
}

// Most returns the most that the call can use, if it has this input and output itself.
func (t *Tariff) Most(input, output int64) budget.Amount {
	if t == nil {
		return budget.Amount{Tokens: input + output}
	}
	if t.order.Assumed {
		input, output = min(input, cmp.Or(t.Price.MaxInput, input)), cmp.Or(t.Price.MaxOutput, output)
	}
	most := budget.Amount{Tokens: input + output}
	for i, part := range t.order.Parts {
		read := part.Input
		if part.Rereads {
			read += input + output
		}
		one := t.parts[i].Most(read, part.Output)
		most = most.Plus(budget.Amount{Tokens: one.Tokens * part.Times, Cost: budget.Dollars(one.Cost.USD() * float64(part.Times))})
	}
	if !t.priced {
		return budget.Amount{Tokens: most.Tokens}
	}
	counts := t.fixedCounts()
	for _, fee := range t.order.Fees {
		counts[fee.Unit] = fee.N
	}
	if len(counts) > 0 {
		most.Cost += t.Price.Cost(budget.Usage{Detail: &budget.Detail{Counts: counts}})
	}
	if t.piece == nil {
		most.Cost += t.mostForTokens(input, output)
	}
	return most
}

// Worst is [Tariff.Most] without the assumption that an output with no cap is of the usual size.
func (t *Tariff) Worst(input, output int64) budget.Amount {
	if t != nil && t.order.Assumed {
		output = max(output, bound.LargestOutput)
	}
	return t.Most(input, output)
}

// dearKinds are the kinds of token that a call has only if its request shows them.
var dearKinds = [...]budget.Unit{budget.HourCacheWrite, budget.AudioInput, budget.CachedAudio, budget.AudioOutput}

// mostForTokens allows for every term that the provider may fall back to, or choose for itself.
func (t *Tariff) mostForTokens(input, output int64) budget.Money {
	except := make([]budget.Unit, 0, len(dearKinds))
	for _, u := range dearKinds {
		if !slices.Contains(t.order.Uses, u) && !slices.Contains(t.order.MayUse, u) {
			except = append(except, u)
		}
	}
	dearest := t.terms(t.order.MayBe)
	most := t.Price.MostOn(dearest, input, output, except...)
	if _, listed := t.Price.Services[dearest.Service]; !listed || dearest.Service == batch {
		return most
	}
	dearest.Service = ""
	return max(most, t.Price.MostOn(dearest, input, output, except...))
}

// The service tiers and the speed that have rules of their own.
const (
	priority = "priority"
	batch    = "batch"
	fast     = "fast"
)

// terms returns those that the reply reported, and for the rest those that were asked for.
func (t *Tariff) terms(reported budget.Terms) budget.Terms {
	asked := &t.order
	terms := budget.Terms{
		Service: cmp.Or(reported.Service, asked.Service),
		Speed:   cmp.Or(reported.Speed, asked.Speed),
		Region:  cmp.Or(reported.Region, asked.Region, asked.Host),
	}
	if _, listed := t.Price.Services[fast]; terms.Service == fast && !listed {
		terms.Service = priority // OpenAI has both names for it
	}
	return terms
}

// fixedCounts returns what the call is charged for, whether or not its reply says so.
func (t *Tariff) fixedCounts() map[budget.Unit]float64 {
	counts := map[budget.Unit]float64{}
	if t.Price.Per[budget.Requests] > 0 {
		counts[budget.Requests] = 1
	}
	for _, fee := range t.order.Fees {
		if fee.Always {
			counts[fee.Unit] = fee.N
		}
	}
	if t.piece != nil {
		counts[t.piece.Unit] = t.piece.N
	}
	return counts
}

// Charge returns what a call that used u is charged, and whether its cost is known.
func (t *Tariff) Charge(u budget.Usage) (_ budget.Amount, priced bool) {
	charged := budget.Amount{Tokens: u.Tokens()}
	switch {
	case u.HasCost:
		charged.Cost = u.Cost
	case t.Priced():
		charged.Cost = t.cost(u)
	}
	return charged, u.HasCost || t.Priced()
}

func (t *Tariff) cost(u budget.Usage) (cost budget.Money) {
	var reported budget.Detail
	if u.Detail != nil {
		reported = *u.Detail
	}
	detail := budget.Detail{Terms: t.terms(reported.Terms), Counts: t.counts(reported.Counts)}
	if t.piece != nil {
		return t.Price.Cost(budget.Usage{Detail: &detail})
	}
	for _, part := range reported.Parts {
		cost += t.costOfPart(part, detail.Terms)
		u = without(u, part.Usage)
	}
	if makes := t.order.Makes; makes != 0 && detail.Counts[makes] == 0 {
		detail.Counts[makes] = float64(u.Output - u.Reasoning)
	}
	for _, dear := range t.order.Uses {
		if _, itemized := detail.Counts[dear]; !itemized {
			detail.Counts[dear] = float64(mostOf(dear, &u))
		}
	}
	u.Detail = &detail
	return cost + t.costAt(t.Price, u)
}

// mostOf returns how many of u's tokens could be of a kind that its request has and its reply does not count.
func mostOf(kind budget.Unit, u *budget.Usage) int64 {
	switch kind {
	case budget.HourCacheWrite:
		return u.CacheWrite
	case budget.AudioInput, budget.ImageInput:
		return u.Input - u.CacheRead - u.CacheWrite
	case budget.AudioOutput:
		return u.Output - u.Reasoning
	default: // Gemini counts each image that it makes
		return 0
	}
}

// A reply may report these though its request did not ask for them. It is then too late to refuse a call
// whose price has no such rate, so it pays a multiple of the ordinary rates that no known price passes.
const cacheWritePremium, hourCachePremium, priorityPremium = 1.25, 2, 2.5

// costAt returns what u, which has a Detail, costs at p and those premiums.
func (t *Tariff) costAt(p budget.Price, u budget.Usage) budget.Money {
	if _, listed := p.Rate(budget.CacheWrite); !listed && !slices.Contains(t.order.excused, budget.CacheWrite) {
		p.CacheWrite = cacheWritePremium * p.Input
	}
	if _, listed := p.Rate(budget.HourCacheWrite); !listed && u.Detail.Counts[budget.HourCacheWrite] > 0 {
		per := map[budget.Unit]float64{budget.HourCacheWrite: hourCachePremium * p.Input}
		maps.Copy(per, p.Per)
		p.Per = per
	}
	// Only OpenAI's accounts choose that tier at a premium. Anthropic's pay for it in advance.
	if _, listed := p.Services[priority]; !listed && u.Detail.Service == priority && t.order.MayBe.Service == priority {
		p.Services = map[string]budget.Price{priority: {Input: priorityPremium * p.Input, Output: priorityPremium * p.Output}}
	}
	return p.Cost(u)
}

// counts keeps, of what a reply reported, what this call is billed by.
func (t *Tariff) counts(reported map[budget.Unit]float64) map[budget.Unit]float64 {
	counts := t.fixedCounts()
	for unit, n := range reported {
		switch {
		case t.piece != nil:
			if sameThing(unit, t.piece.Unit) {
				counts[t.piece.Unit] = n
			}
		case unit.IsToken():
			counts[unit] = n
		default:
			if i := slices.IndexFunc(t.order.Fees, func(f Fee) bool { return sameThing(unit, f.Unit) }); i >= 0 {
				counts[t.order.Fees[i].Unit] = n
			} else if unit >= budget.Searches { // a stored prompt may have brought the tool
				counts[unit] = n
			}
		}
	}
	return counts
}

// reportedAs gives the unit that replies count, for those that only the request tells apart.
var reportedAs = map[budget.Unit]budget.Unit{
	budget.SmallSearches: budget.Searches, budget.LargeSearches: budget.Searches, budget.AnnotatedPages: budget.Pages,
}

func sameThing(reported, ordered budget.Unit) bool {
	return reported == cmp.Or(reportedAs[ordered], ordered)
}

// costOfPart prices a part by its own model. One that was never ordered may have no price, and then
// has the call's.
func (t *Tariff) costOfPart(part budget.Part, terms budget.Terms) budget.Money {
	price := t.Price
	if part.Model != "" {
		terms.Speed = "" // it is the call's own model that runs fast
		if own, ok := t.list.find(part.Model); ok {
			price = own
		}
	}
	u := part.Usage
	u.Detail = &budget.Detail{Terms: terms}
	if part.Usage.Detail != nil {
		u.Detail.Counts = part.Usage.Detail.Counts
	}
	return t.costAt(price, u)
}

func without(u, part budget.Usage) budget.Usage {
	return budget.Usage{
		Input: u.Input - part.Input, Output: u.Output - part.Output, Reasoning: u.Reasoning - part.Reasoning,
		CacheRead: u.CacheRead - part.CacheRead, CacheWrite: u.CacheWrite - part.CacheWrite,
	}
}

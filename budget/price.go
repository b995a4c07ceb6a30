package budget

import "fmt"

// A Price is what a model costs. The zero Price is that of a model that costs nothing.
type Price struct {
	// Input and Output are in US dollars for a million tokens.
	Input, Output float64
	// CacheRead and CacheWrite default to Input, and Reasoning to Output. Since providers charge more
	// for a write, a money budget refuses a request that asks for one unless CacheWrite is set.
	CacheRead, CacheWrite, Reasoning float64
	// Per holds the rates of other units. A money budget refuses a call that needs one that is not
	// here. If Per is not nil, that goes for an Input or Output of 0 too: list it here if it is free.
	Per map[Unit]float64
	// Long holds the rates for long contexts.
	Long []Tier
	// Services holds the rates of service tiers: "priority", "flex" and "batch".
	Services map[string]Price
	// Factors multiply the rates of tokens for a speed ("fast") or a region ("us").
	Factors map[string]float64
	// MaxInput and MaxOutput are the most tokens that the model takes and gives, or 0 if that is unknown.
	MaxInput, MaxOutput int64
}

// A Tier replaces a [Price]'s rates, for the whole call, when the input is over Above tokens. A
// zero Input or Output keeps the ordinary one. Any other rate that it leaves out rises as they do.
type Tier struct {
	Above                                int64
	Input, Output, CacheRead, CacheWrite float64
	Per                                  map[Unit]float64
}

// Terms are what a call was served under, as keys of a [Price]'s Services and Factors. The zero
// Terms are the standard ones, and so is any name that the price does not list.
type Terms struct{ Service, Speed, Region string }

// Rate returns the rate that p itself gives for a unit, and whether it gives one.
func (p Price) Rate(u Unit) (float64, bool) {
	own := [...]float64{p.Input, p.Output, p.CacheRead, p.CacheWrite, p.Reasoning}
	if int(u) < len(own) && own[u] != 0 {
		return own[u], true
	}
	rate, listed := p.Per[u]
	return rate, listed || p.Per == nil && u <= Output
}

// Cost returns what u costs: the provider's own figure if it gave one, and otherwise u at this
// price, rounded up to a billionth of a dollar. Units that have no rate add nothing.
func (p Price) Cost(u Usage) Money {
	if u.HasCost {
		return u.Cost
	}
	var terms Terms
	if u.Detail != nil {
		terms = u.Detail.Terms
	}
	r, c := p.at(u.Input, terms), countsOf(u)
	return r.charge(&c)
}

// Most returns the most that this many tokens of input and output can cost on the standard terms,
// however the provider splits them between kinds of token.
func (p Price) Most(input, output int64) Money { return p.MostOn(Terms{}, input, output) }

// MostOn is [Price.Most] on the given terms, for a call that cannot use the units in except.
func (p Price) MostOn(t Terms, input, output int64, except ...Unit) Money {
	var dearest rates
	consider := func(r rates) {
		for _, u := range except {
			r[u] = 0
		}
		for u := Input; u.IsToken(); u++ {
			if side := u.side(); r[u] > dearest[side] {
				dearest[side] = r[u]
			}
		}
	}
	consider(p.at(0, t))
	for _, tier := range p.Long {
		if input > tier.Above {
			consider(p.at(tier.Above+1, t))
		}
	}
	return dearest.charge(&counts{Input: float64(input), Output: float64(output)})
}

// Validate returns an error that names the first invalid rate, or nil.
func (p Price) Validate() error {
	valid := areAmounts(p.Per, p.Input, p.Output, p.CacheRead, p.CacheWrite, p.Reasoning) && areAmounts(p.Factors)
	for _, t := range p.Long {
		valid = valid && areAmounts(t.Per, t.Input, t.Output, t.CacheRead, t.CacheWrite)
	}
	if !valid {
		return fmt.Errorf("a rate in %+v is not an amount of money", p)
	}
	for name, service := range p.Services {
		if err := service.Validate(); err != nil {
			return fmt.Errorf("Services[%q]: %w", name, err)
		}
	}
	return nil
}

func areAmounts[K comparable](listed map[K]float64, others ...float64) bool {
	valid := true
	for _, rate := range listed {
		valid = valid && isAmount(rate)
	}
	for _, rate := range others {
		valid = valid && isAmount(rate)
	}
	return valid
}

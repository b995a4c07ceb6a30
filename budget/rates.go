package budget

import "math"

// rates has the rate of each unit for one call, and NaN where it has none.
type rates [numUnits]float64

func (r *rates) has(u Unit) bool { return !math.IsNaN(r[u]) }

// set takes the rates in per, and then those of the first units that are not 0.
func (r *rates) set(per map[Unit]float64, first ...float64) {
	for u, rate := range per {
		if u < numUnits {
			r[u] = rate
		}
	}
	for u, rate := range first {
		if rate != 0 {
			r[u] = rate
		}
	}
}

// stated returns the rates that p itself gives for an input of this size.
func (p *Price) stated(input int64) (r rates) {
	for u := range r {
		r[u] = math.NaN()
	}
	if p.Per == nil {
		r[Input], r[Output] = 0, 0
	}
	r.set(p.Per, p.Input, p.Output, p.CacheRead, p.CacheWrite, p.Reasoning)
	if len(p.Long) == 0 {
		return r
	}
	var tier Tier
	for _, t := range p.Long {
		if input > t.Above && t.Above >= tier.Above {
			tier = t
		}
	}
	long := [...]float64{Input: tier.Input, Output: tier.Output}
	for u := CacheRead; u.IsToken(); u++ {
		if side := u.side(); long[side] > r[side] && r[side] > 0 {
			r[u] *= long[side] / r[side]
		}
	}
	r.set(tier.Per, tier.Input, tier.Output, tier.CacheRead, tier.CacheWrite)
	return r
}

// at returns the rates for an input of this size on these terms, with their defaults filled in.
func (p *Price) at(input int64, t Terms) rates {
	r := p.stated(input)
	if service, ok := p.Services[t.Service]; ok {
		r.serve(p.stated(0), service.stated(0), service.stated(input))
	}
	factor := 1.0
	for _, name := range [...]string{t.Speed, t.Region} {
		if f, ok := p.Factors[name]; ok {
			factor *= f
		}
	}
	for u := range numUnits {
		switch {
		case !r.has(u):
			r[u] = r.defaultFor(u)
		case u.IsToken():
			r[u] *= factor
		}
	}
	return r
}

// defaultFor returns the rate of a unit that has none, given those of the units before it.
func (r *rates) defaultFor(u Unit) float64 {
	wider := r[units[u].partOf]
	if (u == CachedAudio || u == CachedImage) && r[Input] > 0 {
		uncached := r[u-CachedAudio+AudioInput]
		return wider * max(uncached/r[Input], 1) // it gets the discount of cached text, and not its price
	}
	return wider
}

// serve turns the standard rates r into a service's. It is given the standard rates for a short
// input, and the service's for a short input and for r's. A rate that the service leaves out rises
// as its other rates do, but gets no discount.
func (r *rates) serve(standard, short, long rates) {
	for u := range numUnits {
		switch side := u.side(); {
		case long[u] == short[u] && min(short[u], standard[u]) > 0:
			r[u] = short[u] * (r[u] / standard[u])
		case long.has(u) && (long[u] > 0 || u > Output):
			r[u] = long[u]
		case u.IsToken() && short[side] > standard[side] && standard[side] > 0:
			r[u] *= short[side] / standard[side]
		}
	}
}

// counts has how much of each unit a call used.
type counts [numUnits]float64

// countsOf counts each token of u once, under its narrowest unit.
func countsOf(u Usage) (c counts) {
	if u.Detail != nil {
		for unit, n := range u.Detail.Counts {
			if unit < numUnits && n > 0 {
				c[unit] = n
			}
		}
	}
	for unit, n := range [...]int64{u.Input, u.Output, u.CacheRead, u.CacheWrite, u.Reasoning} {
		c[unit] = float64(max(n, 0))
	}
	for unit := CacheRead; unit.IsToken(); unit++ {
		whole := &c[units[unit].partOf]
		*whole = max(*whole-c[unit], 0)
	}
	return c
}

// charge sums trillionths of a dollar, which a float64 holds exactly up to $9,000 a call and which
// cannot overflow beyond that. It rounds up to a billionth.
func (r *rates) charge(c *counts) Money {
	var sum float64
	for u := range numUnits {
		scale := 1e12
		if u.IsToken() {
			scale = 1e6
		}
		if c[u] > 0 && r.has(u) {
			sum += math.Round(c[u] * r[u] * scale)
		}
	}
	return Money(min(math.Ceil(sum/1000), float64(maxMoney)))
}

package ratelimit

// An Average follows the latest values. The zero Average has had none.
type Average struct {
	Mean    float64
	Samples int
}

// Add takes in x as one of about span values.
func (a *Average) Add(span int, x float64) {
	a.Samples = min(a.Samples+1, span)
	a.Mean += (x - a.Mean) / float64(a.Samples)
}

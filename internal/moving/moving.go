// Package moving follows the latest values of a series, in constant space.
package moving

import "time"

// An Average follows the mean. The zero Average has had no values.
type Average struct {
	Mean    float64
	Samples int
}

// Add takes in x as one of about n values.
func (a *Average) Add(n int, x float64) {
	a.Samples = min(a.Samples+1, n)
	a.Mean += (x - a.Mean) / float64(a.Samples)
}

// Peak returns what becomes of a peak after x. It rises to x at once, and falls to it over about n values.
func Peak[T float64 | time.Duration](peak, x, n T) T { return max(x, peak+(x-peak)/n) }

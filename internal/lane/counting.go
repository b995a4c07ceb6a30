package lane

import "github.com/retrywise-go/retrywise/budget"

// Counting is how a provider counts a request against its token limit. The zero Counting charges
// the input and the output cap on arrival, and corrects that to the real usage afterwards.
type Counting uint16

// The ways in which providers differ from the zero [Counting]. They combine with |.
const (
	// KeepsEstimate never corrects what was charged on arrival.
	KeepsEstimate Counting = 1 << iota
	// LargerOfCap charges the larger of the input and the output cap, not their sum.
	LargerOfCap
	// IgnoresCap charges output only as it is produced.
	IgnoresCap
	// IgnoresOutput counts input alone.
	IgnoresOutput
	// IgnoresCacheReads does not count input that is read from a cache.
	IgnoresCacheReads
	// OutputWeight, times n, counts each token of output n times once the request has ended.
	OutputWeight Counting = 1 << 8
)

// onArrival returns what the provider charges for l before it runs.
func (c Counting) onArrival(l load) int64 {
	switch {
	case c&(IgnoresCap|IgnoresOutput) != 0:
		return l.input
	case c&LargerOfCap != 0:
		return l.larger
	}
	return l.input + l.cap
}

// corrected returns what the provider charges for u, if it corrects its estimate.
func (c Counting) corrected(u budget.Usage) int64 {
	n := u.Input
	if c&IgnoresCacheReads != 0 {
		n -= u.CacheRead
	}
	if c&IgnoresOutput == 0 {
		n += u.Output * max(int64(c/OutputWeight), 1)
	}
	return min(max(n, 0), maxTokens)
}

// A load is one request or the sum of several, in terms from which any Counting can be worked out.
type load struct {
	requests, input, cap int64
	larger               int64 // of the input and the cap
}

func loadOf(input, outputCap int64) load { return load{1, input, outputCap, max(input, outputCap)} }

func (l *load) add(m load, sign int64) {
	l.requests += sign * m.requests
	l.input += sign * m.input
	l.cap += sign * m.cap
	l.larger += sign * m.larger
}

const averaged = 16

// An average follows about the last so many values.
type average struct {
	mean    float64
	samples int
}

func (a *average) add(x float64) {
	a.samples = min(a.samples+1, averaged)
	a.mean += (x - a.mean) / float64(a.samples)
}

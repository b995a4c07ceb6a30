package ratelimit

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

// These are the units in which providers limit.
const (
	inRequests = iota
	inTokens
	inInput
	inOutput
	units
)

// onArrival returns what the provider charges for l before it runs, in each unit.
func (c Counting) onArrival(l load) [units]int64 {
	tokens := l.input + l.cap
	if c&(IgnoresCap|IgnoresOutput) != 0 {
		tokens = l.input
	} else if c&LargerOfCap != 0 {
		tokens = l.larger
	}
	return [units]int64{l.requests, tokens, l.input, 0}
}

// corrected returns what the provider charges for u, if it corrects its estimate.
func (c Counting) corrected(u *budget.Usage) [units]int64 {
	input, output := u.Input, u.Output*max(int64(c/OutputWeight), 1)
	if c&IgnoresCacheReads != 0 {
		input -= u.CacheRead
	}
	if c&IgnoresOutput != 0 {
		output = 0
	}
	return [units]int64{1, Bounded(input + output), Bounded(input), u.Output}
}

// Bounded keeps sums of token counts from overflowing.
func Bounded(tokens int64) int64 { return min(max(tokens, 0), 1<<30) }

// A load is one request or the sum of several, in terms from which any Counting can be worked out.
type load struct {
	requests, input, cap int64
	larger               int64 // of the input and the cap
}

func loadOf(input, outputCap int64) load { return load{1, input, outputCap, max(input, outputCap)} }

func (l *load) add(m load, sign int64) {
	*l = load{l.requests + sign*m.requests, l.input + sign*m.input, l.cap + sign*m.cap, l.larger + sign*m.larger}
}

package lane

import (
	"time"

	"github.com/retrywise-go/retrywise/budget"
)

// rates are the limits on requests and tokens that a lane keeps to: those that the user set, and
// those that the provider's headers give.
type rates struct {
	*traffic
	set      ceiling
	forecast *forecast // nil without headers

	counting    Counting // how the provider is believed to count tokens
	unheard     load     // attempts in flight whose fate is not yet known
	usualExcess average  // of what a request is charged beyond its estimate
}

// forecastDelay returns how long d must wait for the limits that headers have given.
func (r *rates) forecastDelay(d *Request, longest time.Duration, now time.Time) time.Duration {
	if r.forecast == nil {
		return 0
	}
	if !d.Deadline.IsZero() {
		longest = min(longest, d.Deadline.Sub(now))
	}
	// The reply that a nested call would await may be that of its own enclosing attempt.
	return r.forecast.delay(loadOf(d.Input, d.Cap), now, longest, r.unheard.requests > 0 && !d.Nested)
}

// take charges t to every limit.
func (r *rates) take(t *Ticket, now time.Time) {
	r.unheard.add(t.load(), 1)
	r.set.take(t.charged, now)
	if r.forecast != nil {
		r.forecast.sent(t.load(), now)
	}
}

// observe takes in what the reply to t said about limits, which may be nothing.
func (r *rates) observe(t *Ticket, seen *Observed, now time.Time) {
	switch {
	case max(seen.Requests.Limit, seen.Tokens.Limit, seen.InputTokens.Limit, seen.OutputTokens.Limit) > 0:
		if r.forecast == nil {
			r.forecast = &forecast{batches: []batch{{r.lastSent, r.unheard}}}
		}
		r.forecast.read(t, seen, now)
		r.counting = r.forecast.counting
	case r.forecast != nil && t.refused:
		r.forecast.forget(t)
	case r.forecast == nil && seen.Counting != 0:
		r.counting = seen.Counting
	}
	r.unheard.add(t.load(), -1)
}

// tokensFor returns what d takes from a set limit when it is sent.
func (r *rates) tokensFor(d *Request) int64 {
	return r.counting.onArrival(loadOf(d.Input, d.Cap)) + int64(r.usualExcess.mean)
}

// tokensUsed returns what t takes from a set limit in the end. A provider that is only believed
// to keep its estimate gives no refund, but may charge more.
func (r *rates) tokensUsed(t *Ticket, u budget.Usage) int64 {
	estimate, n := r.counting.onArrival(t.load()), r.counting.corrected(u)
	if r.counting&KeepsEstimate != 0 {
		n = max(n, estimate)
	}
	if !t.refused {
		r.usualExcess.add(float64(max(n-estimate, 0)))
	}
	return n
}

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

func (a *average) add(x float64) { a.addOver(averaged, x) }

func (a *average) addOver(span int, x float64) {
	a.samples = min(a.samples+1, span)
	a.mean += (x - a.mean) / float64(a.samples)
}

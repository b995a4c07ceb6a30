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
func (r *rates) forecastDelay(d *demand, longest time.Duration, now time.Time) time.Duration {
	if r.forecast == nil {
		return 0
	}
	if !d.deadline.IsZero() {
		longest = min(longest, d.deadline.Sub(now))
	}
	// The reply that a nested call would await may be that of its own enclosing attempt.
	return r.forecast.delay(loadOf(d.input, d.cap), now, longest, r.unheard.requests > 0 && !d.nested)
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
			r.forecast = &forecast{since: r.sent, batches: []batch{{r.lastSent, r.unheard}}}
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
func (r *rates) tokensFor(d *demand) int64 {
	return r.counting.onArrival(loadOf(d.input, d.cap)) + int64(r.usualExcess.mean)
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

package lane

import (
	"math"
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/pace"
)

const day = 24 * time.Hour

// rates are the limits on requests and tokens that a lane keeps to: those that the user set, and
// those that the provider's headers give.
type rates struct {
	limits   pace.Limits
	invalid  error // of the limits. Nothing is sent meanwhile, and the counts are kept.
	requests bucket
	// A bucket alone lets through its burst on top of its rate, so a window has the last word.
	tokens      bucket
	minute, day window
	forecast    *forecast // nil without headers

	counting    Counting       // how the provider is believed to count tokens
	unheard     load           // attempts in flight whose fate is not yet known
	usualExcess [units]average // of what a request is charged beyond its estimate
}

// set changes the limits, and keeps what has been taken from them.
func (r *rates) set(l pace.Limits, now time.Time) {
	if r.limits, r.invalid = l, l.Validate(); r.invalid != nil {
		return
	}
	// Providers enforce a minute's limit over a second or so, hence the small burst, and requests reach
	// them unevenly, hence the 2% left unused. The rate and the burst together stay within the limit.
	burst := float64(max(l.RequestsPerMinute/120, 1))
	r.requests.set((0.98*float64(l.RequestsPerMinute)-(burst-1))/60, burst, now)
	r.tokens.set(float64(l.TokensPerMinute)/60, float64(max(l.TokensPerMinute/8, 1)), now)
	r.minute.limit, r.minute.slot = int64(l.TokensPerMinute), time.Minute/windowSlots
	r.day.limit, r.day.slot = int64(l.RequestsPerDay), day/windowSlots
}

// cost returns what to allow for l, in one unit, until its replies are heard.
func (r *rates) cost(unit int, l load) float64 {
	return float64(r.counting.onArrival(l)[unit]) + r.usualExcess[unit].mean*float64(l.requests)
}

// requestDelay returns the time until RequestsPerMinute has let n go.
func (r *rates) requestDelay(n float64, now time.Time) time.Duration {
	return timeToGain(n-r.requests.levelAt(now), r.requests.perSecond)
}

// delay returns how long d must wait for the set limits.
func (r *rates) delay(d *Request, now time.Time) time.Duration {
	wait := max(r.requests.delay(1, 0, now), r.day.delay(1, now))
	if r.minute.limit > 0 {
		tokens := r.cost(inTokens, loadOf(d.Input, d.Cap))
		wait = max(wait, r.tokens.delay(math.Floor(tokens), 0, now), r.minute.delay(int64(tokens), now))
	}
	return wait
}

// take charges t to the set limits.
func (r *rates) take(t *Ticket, now time.Time) {
	if r.unheard.add(t.load(), 1); r.minute.limit > 0 {
		t.charged = int64(r.cost(inTokens, t.load()))
	}
	r.charge(1, t.charged, now, now)
}

// charge takes from the set limits, or with negative numbers refunds an attempt that was sent earlier.
func (r *rates) charge(requests, tokens int64, sent, now time.Time) {
	if requests != 0 && r.requests.perSecond > 0 {
		r.requests.take(float64(requests), now)
	}
	if r.day.add(requests, sent); tokens > 0 {
		sent = now
	}
	if tokens != 0 {
		r.tokens.take(float64(tokens), now)
		r.minute.add(tokens, sent)
	}
}

// observe takes in what the reply to t said about limits, which may be nothing.
func (r *rates) observe(t *Ticket, seen *Observed, now time.Time) {
	if seen.tells() || t.refused && r.forecast != nil {
		if r.forecast == nil {
			r.forecast = &forecast{rates: r, batches: []batch{{t.lane.lastSent, r.unheard}}}
		}
		r.forecast.read(t, seen, now)
	} else if r.forecast == nil && seen.Counting != 0 {
		r.counting = seen.Counting
	}
	r.unheard.add(t.load(), -1)
}

// excess takes in what t used, and returns the tokens that this adds to its charge. A provider
// that is only believed to keep its estimate gives no refund, but may charge more.
func (r *rates) excess(t *Ticket, u *budget.Usage) int64 {
	if r.minute.limit == 0 && r.forecast == nil {
		return 0
	}
	estimate, actual := r.counting.onArrival(t.load()), r.counting.corrected(u)
	for unit := inTokens; unit < units && !t.refused; unit++ {
		r.usualExcess[unit].add(averaged, float64(max(actual[unit]-estimate[unit], 0)))
	}
	if r.counting&KeepsEstimate != 0 {
		return max(actual[inTokens], estimate[inTokens]) - t.charged
	}
	return actual[inTokens] - t.charged
}

const averaged = 16

// An average follows about the last span values.
type average struct {
	mean    float64
	samples int
}

func (a *average) add(span int, x float64) {
	a.samples = min(a.samples+1, span)
	a.mean += (x - a.mean) / float64(a.samples)
}

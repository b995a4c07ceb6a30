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

// take charges t to every limit.
func (r *rates) take(t *Ticket, now time.Time) {
	if r.unheard.add(t.load(), 1); r.minute.limit > 0 {
		t.charged = int64(r.cost(inTokens, t.load()))
	}
	if r.charge(1, t.charged, now, now); r.forecast != nil {
		r.forecast.sent(t.load(), now)
	}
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

// A bucket refills at a steady rate, up to its size. It can go into debt and take refunds.
type bucket struct {
	perSecond, size float64
	level, taken    float64   // taken is a running sum, for its owner to clear
	at              time.Time // when it had level
}

// set changes the rate and the size. A bucket that had no rate begins full.
func (b *bucket) set(perSecond, size float64, now time.Time) {
	old := *b
	if *b = (bucket{perSecond, size, size, 0, now}); old.perSecond > 0 {
		b.level = min(old.levelAt(now), size)
	}
}

func (b *bucket) levelAt(now time.Time) float64 {
	return min(b.level+b.perSecond*now.Sub(b.at).Seconds(), b.size)
}

func (b *bucket) take(n float64, now time.Time) {
	b.level, b.at, b.taken = min(b.levelAt(now)-n, b.size), now, b.taken+n
}

// delay returns the time until n fits, with a reserve beside it. More than the size fits a full bucket.
func (b *bucket) delay(n, reserve float64, now time.Time) time.Duration {
	if n = min(n, b.size) + reserve; n <= b.level {
		return 0
	}
	return max(timeToGain(n-b.level, b.perSecond)-now.Sub(b.at), 0)
}

// timeToGain returns how long a shortfall takes to make up. A rate of 0 is no limit.
func timeToGain(short, perSecond float64) time.Duration {
	const roundingError = 1e-6
	if short < roundingError || perSecond == 0 {
		return 0
	}
	return seconds(short / perSecond)
}

// windowSlots is how finely a window remembers. An amount counts for up to one slot too long.
const windowSlots = 120

// A window keeps the sum of what was spent over any span of windowSlots slots within a limit, unless that is 0.
type window struct {
	limit, used int64
	slot        time.Duration
	start       time.Time // of the first slot
	counts      []int64
}

// delay returns the time until n fits. More than the limit fits an empty window.
func (w *window) delay(n int64, now time.Time) time.Duration {
	for i, excess := 0, w.used+min(n, w.limit)-w.limit; excess > 0 && w.limit > 0; i++ {
		if excess -= w.counts[i]; excess <= 0 {
			return max(time.Duration(i+1+windowSlots)*w.slot-now.Sub(w.start), 0)
		}
	}
	return 0
}

// add spends n at the present time, or with a negative n refunds what was spent at an earlier one.
func (w *window) add(n int64, at time.Time) {
	if w.limit == 0 || n < 0 && at.Before(w.start) {
		return
	}
	i := max(int(at.Sub(w.start)/w.slot), 0)
	for ; len(w.counts) > 0 && i > windowSlots; i-- {
		w.used, w.start, w.counts = w.used-w.counts[0], w.start.Add(w.slot), w.counts[1:]
	}
	if len(w.counts) == 0 {
		w.start, i = at, 0
	}
	w.counts = append(w.counts, make([]int64, max(i+1-len(w.counts), 0))...)
	n = max(n, -w.counts[i])
	w.counts[i], w.used = w.counts[i]+n, w.used+n
}

package lane

import (
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/retrywise-go/retrywise/pace"
)

const day = 24 * time.Hour

// A ceiling enforces Limits. Its parts are nil where there is no limit.
type ceiling struct {
	limits           pace.Limits
	requests, tokens *bucket
	// A bucket alone lets through its burst on top of its rate, so a window has the last word.
	minute, day *window
	// spentUntil is when the count of the day that a store keeps has room again.
	spentUntil time.Time
}

// fit makes the parts match the limits. A part that stays keeps what has been taken from it.
func (c *ceiling) fit(now time.Time) {
	perSecond, burst := requestPace(c.limits)
	tokens := c.limits.TokensPerMinute
	c.requests, c.tokens = c.requests.resized(perSecond, burst, now), c.tokens.resized(float64(tokens)/60, max(tokens/8, 1), now)
	c.minute, c.day = c.minute.resized(tokens, time.Minute), c.day.resized(c.limits.RequestsPerDay, day)
	c.spentUntil = time.Time{}
}

// dayDelay returns the time until the day's limit, which must be set, has room.
func (c *ceiling) dayDelay(now time.Time) time.Duration {
	return max(c.day.delay(1, now), c.spentUntil.Sub(now))
}

// requestPace returns a rate and a burst that together stay within the limit. Providers enforce a
// minute's limit over a second or so, hence the small burst, and requests reach them unevenly,
// hence the 2% left unused.
func requestPace(l pace.Limits) (perSecond float64, burst int) {
	burst = max(l.RequestsPerMinute/120, 1)
	return (0.98*float64(l.RequestsPerMinute) - float64(burst-1)) / 60, burst
}

func (c *ceiling) delay(tokens int64, now time.Time) (wait time.Duration) {
	if c.requests != nil {
		wait = c.requests.delay(1, now)
	}
	if c.tokens != nil {
		wait = max(wait, c.tokens.delay(tokens, now), c.minute.delay(tokens, now))
	}
	if c.day != nil {
		wait = max(wait, c.dayDelay(now))
	}
	return wait
}

func (c *ceiling) take(tokens int64, now time.Time) {
	if c.requests != nil {
		c.requests.take(1, now)
	}
	c.correct(tokens, now, now)
	if c.day != nil {
		c.day.add(1, now)
	}
}

// correct adds to, or with a negative number refunds, the tokens of a request sent earlier.
func (c *ceiling) correct(tokens int64, sent, now time.Time) {
	if c.tokens == nil {
		return
	}
	c.tokens.take(tokens, now)
	if tokens > 0 {
		sent = now
	}
	c.minute.add(tokens, sent)
}

func (c *ceiling) returnRequest(sent, now time.Time) {
	if c.requests != nil {
		c.requests.take(-1, now)
	}
	if c.day != nil {
		c.day.add(-1, sent)
	}
}

// A bucket is a rate.Limiter that can go into debt and take refunds. Nobody waits on the Limiter
// itself: it would neither wake them for a refund nor forgive them a cancellation.
type bucket struct {
	limiter   *rate.Limiter
	perSecond float64
	burst     int64
}

// resized returns b, or a full bucket if b is nil, with a new rate. With a rate of 0 it returns nil.
func (b *bucket) resized(perSecond float64, burst int, now time.Time) *bucket {
	switch {
	case perSecond <= 0:
		return nil
	case b == nil:
		b = &bucket{limiter: rate.NewLimiter(rate.Limit(perSecond), burst)}
	default:
		b.limiter.SetLimitAt(now, rate.Limit(perSecond))
		b.limiter.SetBurstAt(now, burst)
	}
	b.perSecond, b.burst = perSecond, int64(burst)
	return b
}

// delay returns the time until n fits. More than the burst fits a full bucket.
func (b *bucket) delay(n int64, now time.Time) time.Duration {
	const roundingError = 1e-6
	short := float64(min(n, b.burst)) - b.level(now)
	if short < roundingError {
		return 0
	}
	return seconds(short / b.perSecond)
}

func (b *bucket) level(now time.Time) float64 { return b.limiter.TokensAt(now) }

// take removes n from the bucket, or refunds it if it is negative.
func (b *bucket) take(n int64, now time.Time) {
	if n > b.burst { // the Limiter would refuse
		b.limiter.SetBurstAt(now, int(n))
		defer b.limiter.SetBurstAt(now, int(b.burst))
	}
	b.limiter.ReserveN(now, int(n))
}

// windowSlots is how finely a window remembers. An amount counts for up to one slot too long.
const windowSlots = 120

// A window keeps the sum of what was spent over any span within a limit.
type window struct {
	limit int64
	span  time.Duration
	used  int64
	slots []slot // oldest first
}

// A slot holds what was spent shortly before end.
type slot struct {
	end    time.Time
	amount int64
}

// resized returns w, or an empty window if w is nil, with a new limit. With a limit of 0 it returns nil.
func (w *window) resized(limit int, span time.Duration) *window {
	if limit <= 0 {
		return nil
	}
	if w == nil {
		w = &window{span: span}
	}
	w.limit = int64(limit)
	return w
}

// delay returns the time until n fits. More than the limit fits an empty window.
func (w *window) delay(n int64, now time.Time) time.Duration {
	excess := w.used + min(n, w.limit) - w.limit
	for i := 0; excess > 0; i++ {
		if excess -= w.slots[i].amount; excess <= 0 {
			return max(w.slots[i].end.Add(w.span).Sub(now), 0)
		}
	}
	return 0
}

// add spends n at the present time, or with a negative n refunds what was spent at an earlier one.
func (w *window) add(n int64, at time.Time) {
	i := len(w.slots) - 1
	if n > 0 && (i < 0 || !at.Before(w.slots[i].end)) {
		w.open(at)
		i = len(w.slots) - 1
	}
	for i > 0 && at.Before(w.slots[i-1].end) {
		i--
	}
	if i < 0 || n < 0 && w.slots[i].end.Sub(at) > w.span/windowSlots {
		return // that slot has expired
	}
	n = max(n, -w.slots[i].amount)
	w.slots[i].amount += n
	w.used += n
}

// open starts a slot, and drops those that have expired.
func (w *window) open(now time.Time) {
	expired := 0
	for ; expired < len(w.slots) && now.Sub(w.slots[expired].end) >= w.span; expired++ {
		w.used -= w.slots[expired].amount
	}
	w.slots = append(slices.Delete(w.slots, 0, expired), slot{end: now.Add(w.span / windowSlots)})
}

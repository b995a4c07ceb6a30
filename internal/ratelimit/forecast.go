package ratelimit

import (
	"cmp"
	"slices"
	"time"
)

// Observed is what one reply says about the provider's limits. The zero Observed says nothing.
type Observed struct {
	Requests, Tokens Meter
	// InputTokens and OutputTokens are for providers that limit the two apart.
	InputTokens, OutputTokens Meter
	// Counting is how the provider counts towards Tokens and InputTokens.
	Counting Counting
}

func (o *Observed) tells() bool {
	return max(o.Requests.Limit, o.Tokens.Limit, o.InputTokens.Limit, o.OutputTokens.Limit) > 0
}

// A Meter is one limit as it stood when the request arrived. It is unknown if Limit is zero.
type Meter struct {
	Limit, Remaining int64
	// Window is the period of the limit. Zero means a minute, unless Reset shows it to be longer.
	Window time.Duration
	// Reset is how long until the whole limit is available again, or 0 if that is unknown.
	Reset time.Duration
}

// A forecast follows the provider's own buckets. A reply's headers describe the moment when its
// request arrived, which may be long past, so the forecast starts from the latest such reading
// and replays what the lane has sent since. Each reading corrects the errors before it.
type forecast struct {
	tracker    *Tracker
	gauges     [units]gauge
	batches    []batch   // the first is the one of the latest reading
	readAt     time.Time // when that reading was heard
	from       time.Time // attempts that left before this are in the reading
	ignoresCap Counting  // IgnoresCap, once readings have shown that the output cap is not charged
	unrefused  int       // attempts under pressure that no refusal has cancelled
}

// A batch is the attempts that left so close together that they may arrive in any order. It holds
// those whose charge no reading shows yet.
type batch struct {
	at time.Time
	load
}

const batchSpan, reserveShare, pressedReserve = 20 * time.Millisecond, 0.05, 0.02

// openingMargin keeps a request from arriving just before its window opens.
const openingMargin = 100 * time.Millisecond

// So many attempts under pressure go as the headers say, and a refusal cancels as many.
const trustedRun, mostUnrefused = 12, 128

// read takes in the headers of the reply to c. A refusal that has none gives c back.
func (f *forecast) read(c *Charge, seen *Observed, refused bool, now time.Time) {
	var size load
	if m := seen.Tokens; !refused {
		size = c.load()
		if m.Limit > m.Remaining && m.Limit-m.Remaining < size.cap*9/10 {
			f.ignoresCap = IgnoresCap
		}
	} else if seen.tells() { // a refusal with no headers may be a stray
		f.unrefused = max(f.unrefused-trustedRun, 0)
	}
	if seen.tells() {
		f.readAt, f.tracker.counting = now, seen.Counting|f.ignoresCap
	}
	// The attempt leaves its batch, and the batches before that are in the reading.
	i := -1
	if !c.Sent.Before(f.from) {
		after, _ := slices.BinarySearchFunc(f.batches, c.Sent.Add(1), func(b batch, at time.Time) int { return b.at.Compare(at) })
		i = max(after-1, 0)
		f.batches[i].add(c.load(), -1)
	}
	if i > 0 && seen.tells() {
		f.batches = slices.Delete(f.batches, 0, i)
		f.from = f.batches[0].at
	}
	for unit, m := range [units]*Meter{&seen.Requests, &seen.Tokens, &seen.InputTokens, &seen.OutputTokens} {
		g := &f.gauges[unit]
		if m.Limit > 0 {
			g.read(m, float64(f.tracker.counting.onArrival(size)[unit]), i)
		}
		g.level, g.at, g.taken = g.reading, f.batches[0].at, 0
		for b := 0; b < len(f.batches) && g.limit > 0; b++ {
			g.take(f.cost(unit, f.batches[b].load), f.batches[b].at)
		}
	}
}

func (f *forecast) sent(size load, pressed bool, now time.Time) {
	if pressed {
		f.unrefused = min(f.unrefused+1, mostUnrefused)
	}
	if now.Sub(f.batches[len(f.batches)-1].at) > batchSpan {
		f.batches = append(f.batches, batch{at: now})
	}
	f.batches[len(f.batches)-1].add(size, 1)
	for unit := range units {
		if g := &f.gauges[unit]; g.limit > 0 {
			g.take(f.cost(unit, size), now)
		}
	}
}

// ForecastDelay returns the time until every bucket of the provider should have room for d, and for a reserve
// that covers errors. A forecast is no reason to stop a call, so one that is further off than longest
// is left for the provider to confirm: by a reply that is still awaited, or else by this attempt.
func (r *Tracker) ForecastDelay(d Demand, longest time.Duration, now time.Time) (wait time.Duration) {
	f := r.forecast
	if f == nil {
		return 0
	}
	// The reply that a nested call would await may be that of its own enclosing attempt.
	awaited := r.unheard.requests > 0 && !d.Nested
	for unit := range units {
		if g := &f.gauges[unit]; g.limit > 0 {
			cost, reserve := f.cost(unit, loadOf(d.Input, d.Cap)), reserveShare*min(g.size, 60*g.perSecond)
			if d.Pressed {
				reserve = min(reserve, pressedReserve*cost)
			}
			w := g.delay(cost, reserve, now)
			if g.reset > 0 && g.taken+cost <= g.size { // a fixed window opens all at once
				w = min(w, max(g.reset+openingMargin-now.Sub(f.batches[0].at), 0))
			}
			if w <= longest || awaited {
				wait = max(wait, min(w, longest))
			}
		}
	}
	return wait
}

// Forget drops the forecast, unless a header was read within the given time.
func (r *Tracker) Forget(within time.Duration, now time.Time) {
	if r.forecast != nil && now.Sub(r.forecast.readAt) >= within {
		r.forecast = nil
	}
}

// cost returns what l is expected to take from a bucket. Headers may describe only one of several
// servers, so under pressure that shrinks until the provider refuses some attempts.
func (f *forecast) cost(unit int, l load) float64 {
	return f.tracker.cost(unit, l) / max(float64(f.unrefused)/trustedRun, 1)
}

// A gauge follows one of the provider's buckets. It is unused while its limit is 0.
type gauge struct {
	bucket
	limit         int64
	window, reset time.Duration
	reading       float64 // what it held after the forecast's first batch
	// The extremes of the readings, which reveal a window that is shorter than a minute.
	mostLeft, mostUsed float64
	longestReset       time.Duration
}

// read takes in a meter from the reply to a request that was charged the given amount. The batch
// is that request's, counted from the one of the reading so far.
func (g *gauge) read(m *Meter, charged float64, batch int) {
	remaining := float64(min(max(m.Remaining, 0), m.Limit))
	if g.limit != m.Limit {
		*g, batch = gauge{limit: m.Limit}, 1
	}
	g.mostLeft, g.longestReset = max(g.mostLeft, remaining), max(g.longestReset, m.Reset)
	g.mostUsed = max(g.mostUsed, g.mostLeft-remaining)
	// Resets may be rounded up to a second, so only what exceeds that is certain.
	reset := max(m.Reset-time.Second, 0).Seconds()
	if newer := batch > 0 || batch == 0 && remaining <= g.reading; newer {
		g.window, g.reading, g.reset = cmp.Or(m.Window, time.Minute), remaining, 0
		g.perSecond = float64(m.Limit) / g.window.Seconds()
		if used := float64(m.Limit) - remaining; m.Window == 0 && used > 0 {
			g.reset, g.perSecond = m.Reset, min(g.perSecond, used/reset) // a reset of 0 gives infinity
		}
		if m.Window == 0 && g.longestReset > 0 && g.longestReset < time.Minute/4 {
			g.perSecond = max(g.perSecond, g.mostUsed/max(g.longestReset.Seconds(), 1))
		}
	}
	// The bucket may be much smaller than the limit, as when 60 a minute means one a second.
	g.size = min(max(g.size, remaining+charged, remaining+g.perSecond*reset, 1), float64(m.Limit))
	if exact := g.size - g.perSecond*(g.reset+batchSpan).Seconds(); g.reset > 0 && exact < g.reading+1 { // Remaining is rounded down
		g.reading = max(g.reading, exact)
	}
}

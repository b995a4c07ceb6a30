package lane

import (
	"slices"
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/policy"
)

// A batch is what happened on the lane at about one time. Requests that are sent so close
// together may reach the provider in any order.
type batch struct {
	at time.Time
	// unheard is the attempts that have no reply yet, and unread those whose reply had no headers.
	unheard, unread load
	// What the attempts that ended at this time used beyond, and short of, their estimates.
	over, under [gaugeKinds]float64
}

const (
	batchSpan = 20 * time.Millisecond
	// maxBatches bounds the history if replies stop carrying headers.
	maxBatches = 4096
)

// A forecast follows the provider's own buckets. A reply's headers describe the moment when its
// request arrived, which may be long past, so the forecast starts from the latest such reading
// and replays all that the lane has done since.
type forecast struct {
	gauges     [gaugeKinds]gauge
	batches    []batch // the first is the one of the latest reading
	counting   Counting
	since      uint64 // attempts after this one were paced by the forecast
	ignoresCap bool   // readings have shown that the output cap is not charged
	moved      bool   // the first batch is no longer the one that stands for all earlier attempts
	stale      bool   // the levels of the gauges must be replayed
}

// observe takes in what the reply to t said about limits.
func (r *rates) observe(t *Ticket, seen *Observed) {
	if max(seen.Requests.Limit, seen.Tokens.Limit, seen.InputTokens.Limit, seen.OutputTokens.Limit) <= 0 {
		if r.forecast == nil && seen.Counting != 0 {
			r.counting = seen.Counting
		}
		r.heard(t, !t.refused)
		return
	}
	if r.forecast == nil {
		r.forecast = &forecast{since: r.sent, batches: []batch{{at: r.lastSent, unheard: r.unheard}}}
	}
	r.heard(t, false)
	r.forecast.read(t, seen)
	r.counting = r.forecast.believedCounting()
}

// heard stops waiting for t's reply. If unread, t was charged and no reading shows it.
func (r *rates) heard(t *Ticket, unread bool) {
	size := loadOf(t.input, t.cap)
	r.unheard.add(size, -1)
	f := r.forecast
	if f == nil {
		return
	}
	if i := f.batchOf(t.sent); i >= 0 {
		f.batches[i].unheard.add(size, -1)
		if unread {
			f.batches[i].unread.add(size, 1)
		} else {
			f.stale = true
		}
	}
}

func (f *forecast) believedCounting() Counting {
	c := f.counting
	if f.gauges[tokenGauge].refunds(c) {
		c &^= KeepsEstimate
	}
	return c
}

// batchOf returns the index of the batch that holds an attempt sent at the given time, or -1 if
// a later reading has replaced it.
func (f *forecast) batchOf(sent time.Time) int {
	if !f.moved && !sent.After(f.batches[0].at) {
		return 0
	}
	i, found := slices.BinarySearchFunc(f.batches, sent, func(b batch, t time.Time) int { return b.at.Compare(t) })
	if found {
		return i
	}
	return i - 1
}

// current returns the batch for what happens now.
func (f *forecast) current(now time.Time) *batch {
	if n := len(f.batches); now.Sub(f.batches[n-1].at) > batchSpan {
		if n == maxBatches {
			f.rebase(n / 2)
		}
		f.batches = append(f.batches, batch{at: now})
	}
	return &f.batches[len(f.batches)-1]
}

// rebase makes the ith batch the first, and forecasts the readings that it would have given.
func (f *forecast) rebase(i int) {
	for k := range f.gauges {
		if g := &f.gauges[k]; g.limit > 0 {
			g.reading, g.held = g.replay(gaugeKind(k), f.counting, f.batches[:i+1]), 0
		}
	}
	f.batches, f.moved = slices.Delete(f.batches, 0, i), true
	f.batches[0].unread = load{}
}

func (f *forecast) read(t *Ticket, seen *Observed) {
	meters := [gaugeKinds]Meter{seen.Requests, seen.Tokens, seen.InputTokens, seen.OutputTokens}
	if m := seen.Tokens; !f.ignoresCap && !t.refused && m.Limit > m.Remaining && m.Limit-m.Remaining < t.cap*9/10 {
		f.ignoreCap()
	}
	if f.counting = seen.Counting; f.ignoresCap {
		f.counting |= IgnoresCap
	}
	size := loadOf(t.input, t.cap)
	if t.refused {
		size = load{}
	}
	i := f.batchOf(t.sent)
	for k, m := range meters {
		if g := &f.gauges[k]; k != int(requestGauge) && m.Limit > 0 && m.Limit == g.limit && (i > 0 || i == 0 && f.moved) {
			g.weigh(gaugeKind(k), f.counting, f.batches[:i+1], size, float64(m.Remaining), f.moved)
		}
	}
	if i > 0 {
		f.rebase(i)
	}
	for k, m := range meters {
		if m.Limit > 0 {
			f.gauges[k].read(m, gaugeKind(k).estimate(f.counting, size), i)
		}
	}
	f.stale = true
}

// ignoreCap stops counting the output cap, and forgets the refunds of it that seemed to be due.
func (f *forecast) ignoreCap() {
	f.ignoresCap = true
	g := &f.gauges[tokenGauge]
	g.due, g.shown = 0, 0
	for i := range f.batches {
		f.batches[i].under[tokenGauge] = 0
	}
}

func (f *forecast) sent(size load, now time.Time) {
	f.current(now).unheard.add(size, 1)
	for k := range f.gauges {
		if g := &f.gauges[k]; g.limit > 0 {
			g.level, g.levelAt = g.levelNow(now)-g.cost(gaugeKind(k), f.counting, size), now
		}
	}
}

// finished notes what a request of the given size used in the end.
func (f *forecast) finished(size load, used budget.Usage, now time.Time) {
	for k := tokenGauge; k < gaugeKinds; k++ {
		g := &f.gauges[k]
		if g.limit == 0 {
			continue
		}
		estimate, actual := k.estimate(f.counting, size), k.actual(f.counting, used)
		g.usualExcess.add(max(actual-estimate, 0))
		g.due += actual - estimate
		b := f.current(now)
		b.over[k] += max(actual-estimate, 0)
		b.under[k] += max(estimate-actual, 0)
		f.stale = true
	}
}

// delay returns the time until every bucket should have room. A forecast is no reason to stop a
// call, so one that is further off than longest is left for the provider to confirm: by a reply
// that is still awaited, or else by this attempt.
func (f *forecast) delay(size load, now time.Time, longest time.Duration, awaited bool) (wait time.Duration) {
	for k := range f.gauges {
		g := &f.gauges[k]
		if g.limit == 0 {
			continue
		}
		if f.stale {
			g.update(gaugeKind(k), f.counting, f.batches)
		}
		if d := g.delay(g.cost(gaugeKind(k), f.counting, size), now); d <= longest || awaited {
			wait = max(wait, min(d, longest))
		}
	}
	f.stale = false
	return wait
}

// throttled takes in a throttle that t met, and reports whether the readings explain it. It allows
// a nil f.
func (f *forecast) throttled(t *Ticket, hint time.Duration) (explained bool) {
	if f == nil {
		return false
	}
	for k := range f.gauges {
		g := &f.gauges[k]
		if g.limit > 0 && g.throttled(g.cost(gaugeKind(k), f.counting, loadOf(t.input, t.cap)), hint, t.number > f.since) {
			explained, f.stale = true, true
		}
	}
	return explained
}

// covers reports whether headers give a minute's limit in this unit. It allows a nil f.
func (f *forecast) covers(unit policy.Unit) bool {
	if f == nil {
		return false
	}
	gauges := f.gauges[tokenGauge:]
	if unit == policy.Requests {
		gauges = f.gauges[:tokenGauge]
	}
	return slices.ContainsFunc(gauges, func(g gauge) bool { return g.limit > 0 && g.window <= time.Minute })
}

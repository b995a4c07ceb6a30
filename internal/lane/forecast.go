package lane

import (
	"slices"
	"time"

	"github.com/retrywise-go/retrywise/budget"
)

// A batch is the attempts that left so close together that they may arrive in any order. It holds
// those whose charge no reading shows yet.
type batch struct {
	at time.Time
	load
}

const batchSpan = 20 * time.Millisecond

// A forecast follows the provider's own buckets. A reply's headers describe the moment when its
// request arrived, which may be long past, so the forecast starts from the latest such reading
// and replays what the lane has sent since. Each reading corrects the errors before it.
type forecast struct {
	gauges     [gaugeKinds]gauge
	batches    []batch   // the first is the one of the latest reading
	readAt     time.Time // when that reading was heard
	from       time.Time // attempts that left before this are in the reading
	counting   Counting
	ignoresCap bool // readings have shown that the output cap is not charged
	stale      bool // the levels of the gauges must be replayed
}

// read takes in the headers of the reply to t.
func (f *forecast) read(t *Ticket, seen *Observed, now time.Time) {
	if m := seen.Tokens; !t.refused && m.Limit > m.Remaining && m.Limit-m.Remaining < int64(t.cap)*9/10 {
		f.ignoresCap = true
	}
	if f.readAt, f.counting = now, seen.Counting; f.ignoresCap {
		f.counting |= IgnoresCap
	}
	i, size := f.forget(t), t.load()
	if i > 0 {
		f.batches = slices.Delete(f.batches, 0, i)
		f.from = f.batches[0].at
	}
	if t.refused {
		size = load{}
	}
	for k, m := range [gaugeKinds]Meter{seen.Requests, seen.Tokens, seen.InputTokens, seen.OutputTokens} {
		if m.Limit > 0 {
			f.gauges[k].read(m, gaugeKind(k).estimate(f.counting, size), i)
		}
	}
}

// forget takes t out of its batch, and returns that batch's index, or -1 if a reading has replaced it.
func (f *forecast) forget(t *Ticket) int {
	if f.stale = true; t.sent.Before(f.from) {
		return -1
	}
	after, _ := slices.BinarySearchFunc(f.batches, t.sent.Add(1), func(b batch, at time.Time) int { return b.at.Compare(at) })
	i := max(after-1, 0)
	f.batches[i].add(t.load(), -1)
	return i
}

func (f *forecast) sent(size load, now time.Time) {
	if now.Sub(f.batches[len(f.batches)-1].at) > batchSpan {
		f.batches = append(f.batches, batch{at: now})
	}
	f.batches[len(f.batches)-1].add(size, 1)
	for k := range f.gauges {
		if g := &f.gauges[k]; g.limit > 0 {
			g.charge(g.cost(gaugeKind(k), f.counting, size), now)
		}
	}
}

// finished notes what a request of the given size used in the end.
func (f *forecast) finished(size load, used budget.Usage) {
	for k := tokenGauge; k < gaugeKinds; k++ {
		f.gauges[k].usualExcess.add(max(k.actual(f.counting, used)-k.estimate(f.counting, size), 0))
	}
}

// delay returns the time until every bucket should have room. A forecast is no reason to stop a
// call, so one that is further off than longest is left for the provider to confirm: by a reply
// that is still awaited, or else by this attempt.
func (f *forecast) delay(size load, now time.Time, longest time.Duration, awaited bool) (wait time.Duration) {
	for k := range gaugeKinds {
		g := &f.gauges[k]
		if g.limit == 0 {
			continue
		}
		if f.stale {
			g.level, g.levelAt = g.reading, f.batches[0].at
			for _, b := range f.batches {
				g.charge(g.cost(k, f.counting, b.load), b.at)
			}
		}
		if d := g.delay(g.cost(k, f.counting, size), now); d <= longest || awaited {
			wait = max(wait, min(d, longest))
		}
	}
	f.stale = false
	return wait
}

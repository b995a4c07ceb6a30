package lane

import (
	"cmp"
	"math"
	"time"

	"github.com/retrywise-go/retrywise/budget"
)

// A gaugeKind is what one of the provider's buckets counts.
type gaugeKind int

const (
	requestGauge gaugeKind = iota
	tokenGauge
	inputGauge
	outputGauge
	gaugeKinds
)

// estimate returns what the provider takes from such a bucket when l arrives.
func (k gaugeKind) estimate(c Counting, l load) float64 {
	switch k {
	case requestGauge:
		return float64(l.requests)
	case tokenGauge:
		return float64(c.onArrival(l))
	case inputGauge:
		return float64(l.input)
	default:
		return 0
	}
}

// actual returns what a request that used u takes from a bucket of tokens, if it is corrected.
func (k gaugeKind) actual(c Counting, u budget.Usage) float64 {
	switch k {
	case outputGauge:
		return float64(u.Output)
	case inputGauge:
		c |= IgnoresOutput
	default:
	}
	return float64(c.corrected(u))
}

// lateShare is how much of a request's excess over its estimate is taken to be charged when it
// ends. For input, the rest may be in the readings already, and counting it twice would make the
// lane swing between bursts and pauses.
func (k gaugeKind) lateShare() float64 {
	if k == outputGauge {
		return 1
	}
	return 0.5
}

// A gauge follows one of the provider's buckets. It is unused while its limit is 0.
type gauge struct {
	limit           int64
	window          time.Duration
	perSecond, size float64
	// The extremes of the readings, which reveal a window that is shorter than a minute.
	mostLeft, mostUsed float64
	longestReset       time.Duration

	reading float64 // the level after the forecast's first batch
	held    float64 // the refill that a hint has since ruled out
	margin  float64 // added to the reserve, after throttles that the forecast missed
	level   float64 // the forecast level at levelAt
	levelAt time.Time

	usualExcess average // of what a request uses beyond its estimate
	// Providers rarely say whether they correct an estimate, but their readings show it. These
	// are moving sums of the corrections that were due, and of those that the readings showed.
	due, shown float64
}

// read takes in a meter from the reply to a request that was charged the given amount. The batch
// is that request's, counted from the one of the reading so far.
func (g *gauge) read(m Meter, charged float64, batch int) {
	remaining := float64(min(max(m.Remaining, 0), m.Limit))
	if g.limit != m.Limit {
		g.size, g.reading, g.mostLeft, g.mostUsed, g.longestReset = 0, remaining, 0, 0, 0
	}
	g.mostLeft, g.longestReset = max(g.mostLeft, remaining), max(g.longestReset, m.Reset)
	g.mostUsed = max(g.mostUsed, g.mostLeft-remaining)
	// Resets may be rounded up to a second, so only what exceeds that is certain.
	reset := max(m.Reset-time.Second, 0).Seconds()
	if batch > 0 || batch == 0 && remaining <= g.reading || g.limit != m.Limit {
		g.limit, g.window, g.reading, g.held = m.Limit, m.Window, remaining, 0
		g.perSecond = float64(m.Limit) / cmp.Or(m.Window, time.Minute).Seconds()
		if used := float64(m.Limit) - remaining; m.Window == 0 && reset > 0 && used > 0 {
			g.perSecond = min(g.perSecond, used/reset)
		}
		if m.Window == 0 && g.longestReset > 0 && g.longestReset < time.Minute/4 {
			g.perSecond = max(g.perSecond, g.mostUsed/max(g.longestReset.Seconds(), 1))
		}
	}
	// The bucket may be much smaller than the limit, as when 60 a minute means one a second.
	g.size = min(max(g.size, remaining+charged, remaining+g.perSecond*reset, 1), float64(m.Limit))
}

// reserve is the part of the bucket that is left unused, to cover errors in the forecast.
func (g *gauge) reserve() float64 { return min(g.size/20, 3*g.perSecond) + g.margin }

// refunds reports whether the provider gives back what a request did not use.
func (g *gauge) refunds(c Counting) bool {
	if g.due < -g.size/5 && c&KeepsEstimate != 0 {
		return g.shown < g.due/2
	}
	return c&KeepsEstimate == 0
}

// surcharges reports whether the provider may charge what a request used beyond its estimate.
// Wrongly saying no costs throttles, so that takes most of a bucket's worth of evidence.
func (g *gauge) surcharges() bool { return g.due <= 0.8*g.size || g.shown > g.due/4 }

// cost returns what to allow for l until its replies are heard.
func (g *gauge) cost(k gaugeKind, c Counting, l load) float64 {
	cost := k.estimate(c, l)
	if g.surcharges() {
		cost += g.usualExcess.mean * float64(l.requests)
	}
	return cost
}

func (g *gauge) refill(level float64, d time.Duration) float64 {
	return min(level+g.perSecond*d.Seconds(), g.size)
}

// replay returns the level after the last of the batches, leaving out that one's unheard attempts.
func (g *gauge) replay(k gaugeKind, c Counting, batches []batch) float64 {
	level := g.reading - g.held
	refunds, surcharges := g.refunds(c), g.surcharges()
	for i := range batches {
		b := &batches[i]
		if i > 0 {
			before := &batches[i-1]
			level -= g.cost(k, c, before.unheard)
			if refunds {
				level += b.under[k]
			}
			if surcharges {
				level -= b.over[k] * k.lateShare()
			}
			level = g.refill(level, b.at.Sub(before.at))
		}
		level -= g.cost(k, c, b.unread)
	}
	return level
}

func (g *gauge) update(k gaugeKind, c Counting, batches []batch) {
	last := &batches[len(batches)-1]
	g.level, g.levelAt = g.replay(k, c, batches)-g.cost(k, c, last.unheard), last.at
}

// weigh compares a new reading, from a request of the given size in the last of the batches, with
// what it would be if the provider corrected nothing. What is unheard in the first batch counts
// only if the earlier readings of that batch were weighed.
func (g *gauge) weigh(k gaugeKind, c Counting, batches []batch, size load, remaining float64, weighed bool) {
	level := g.reading
	for i := 1; i < len(batches); i++ {
		before := &batches[i-1]
		if i > 1 || weighed {
			level -= k.estimate(c, before.unheard)
		}
		level = g.refill(level, batches[i].at.Sub(before.at)) - k.estimate(c, batches[i].unread)
	}
	if len(batches) == 1 {
		remaining = min(remaining, level)
	}
	g.shown += level - k.estimate(c, size) - remaining
	if excess := max(math.Abs(g.due), math.Abs(g.shown)) / g.size; excess > 1 {
		g.due, g.shown = g.due/excess, g.shown/excess
	}
}

// throttled reports whether the bucket had no room for a request of the given cost, which was
// throttled. If the forecast had foreseen room, it leaves more unused from now on.
func (g *gauge) throttled(cost float64, hint time.Duration, foreseen bool) bool {
	cost = max(cost, 1)
	if g.reading >= cost+g.reserve() {
		return false
	}
	if foreseen && g.margin >= g.size/8 && hint <= 2*time.Second {
		return false // the forecast keeps missing, so the lane must adapt as well
	}
	if foreseen {
		g.margin = min(g.margin+cost/2, g.size/8)
	}
	if hint > 2*time.Second {
		// A window does not refill meanwhile. The hint promises room for this request alone.
		g.held = max(g.reading+g.perSecond*hint.Seconds()-cost-g.reserve(), 0)
	}
	return true
}

func (g *gauge) levelNow(now time.Time) float64 { return g.refill(g.level, now.Sub(g.levelAt)) }

// delay returns the time until cost fits. More than the bucket holds fits a full one.
func (g *gauge) delay(cost float64, now time.Time) time.Duration {
	const roundingError = 1e-6
	// If that leaves no room for the reserve, the bucket must have been full for a moment.
	short := min(cost, g.size) + g.reserve() - (g.level + g.perSecond*now.Sub(g.levelAt).Seconds())
	if short < roundingError {
		return 0
	}
	return seconds(short / g.perSecond)
}

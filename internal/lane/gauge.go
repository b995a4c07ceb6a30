package lane

import (
	"cmp"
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

// A gauge follows one of the provider's buckets. It is unused while its limit is 0.
type gauge struct {
	limit           int64
	window          time.Duration
	perSecond, size float64
	// The extremes of the readings, which reveal a window that is shorter than a minute.
	mostLeft, mostUsed float64
	longestReset       time.Duration

	reading float64 // the level after the forecast's first batch
	level   float64 // the forecast level at levelAt
	levelAt time.Time

	usualExcess average // of what a request uses beyond its estimate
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
	newer := batch > 0 || batch == 0 && remaining <= g.reading
	if newer || g.limit != m.Limit {
		g.limit, g.window, g.reading = m.Limit, m.Window, remaining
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
func (g *gauge) reserve() float64 { return min(g.size/20, 3*g.perSecond) }

// cost returns what to allow for l until its replies are heard.
func (g *gauge) cost(k gaugeKind, c Counting, l load) float64 {
	return k.estimate(c, l) + g.usualExcess.mean*float64(l.requests)
}

func (g *gauge) charge(cost float64, at time.Time) {
	g.level, g.levelAt = min(g.level+g.perSecond*at.Sub(g.levelAt).Seconds(), g.size)-cost, at
}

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

// Observed is what one reply says about the provider's limits. The zero Observed says nothing.
type Observed struct {
	Requests, Tokens Meter
	// InputTokens and OutputTokens are for providers that limit the two apart.
	InputTokens, OutputTokens Meter
	// Counting is how the provider counts towards Tokens and InputTokens.
	Counting Counting
}

// A Meter is one limit as it stood when the request arrived. It is unknown if Limit is zero.
type Meter struct {
	Limit, Remaining int64
	// Window is the period of the limit. Zero means a minute, unless Reset shows it to be longer.
	Window time.Duration
	// Reset is how long until the whole limit is available again, or 0 if that is unknown.
	Reset time.Duration
}

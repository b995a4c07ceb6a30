// Package ratelimit counts requests and tokens against the limits that are stated: those that the
// user set, and those that the provider's headers give. It tells a lane how long an attempt must
// wait for them. What only refusals can teach is left to the lane.
package ratelimit

import (
	"math"
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/moving"
	"github.com/retrywise-go/retrywise/internal/span"
	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/policy"
)

// A Tracker follows one lane's stated limits. The zero Tracker has none. It is not safe for concurrent use.
type Tracker struct {
	// Limits are those of the latest [Tracker.Set]. While they are Invalid, the counts are kept.
	Limits  pace.Limits
	Invalid error
	// Daily counts for RequestsPerDay.
	Daily Window

	requests bucket
	// A bucket alone lets through its burst on top of its rate, so a window has the last word.
	tokens   bucket
	minute   Window
	forecast *forecast // nil without headers

	lastSent    time.Time
	counting    Counting              // how the provider is believed to count tokens
	unheard     load                  // attempts in flight whose fate is not yet known
	usualExcess [units]moving.Average // of what a request is charged beyond its estimate
}

// A Demand is an attempt that has yet to leave.
type Demand struct {
	// Input and Cap are its estimated input and its output cap, both [Bounded].
	Input, Cap int64
	// Pressed says that idle room costs more than a refusal, and Nested that an attempt in flight may be waiting for it.
	Pressed, Nested bool
}

// A Charge is what an attempt took when it left.
type Charge struct {
	Sent       time.Time
	Tokens     int64 // of TokensPerMinute
	input, cap int32
}

func (c *Charge) load() load { return loadOf(int64(c.input), int64(c.cap)) }

// Set changes the limits, and keeps what has been taken from them.
func (r *Tracker) Set(l pace.Limits, now time.Time) {
	r.Limits, r.Invalid = l, l.Validate()
	if r.Invalid != nil {
		return
	}
	// Providers enforce a minute's limit over a second or so, hence the small burst, and requests reach
	// them unevenly, hence the 2% left unused. The rate and the burst together stay within the limit.
	burst := float64(max(l.RequestsPerMinute/120, 1))
	r.requests.set((0.98*float64(l.RequestsPerMinute)-(burst-1))/60, burst, now)
	r.tokens.set(float64(l.TokensPerMinute)/60, float64(max(l.TokensPerMinute/8, 1)), now)
	r.minute.Limit, r.minute.slot = int64(l.TokensPerMinute), time.Minute/windowSlots
	r.Daily.Limit, r.Daily.slot = int64(l.RequestsPerDay), Day/windowSlots
}

// cost returns what to allow for l, in one unit, until its replies are heard.
func (r *Tracker) cost(unit int, l load) float64 {
	return float64(r.counting.onArrival(l)[unit]) + r.usualExcess[unit].Mean*float64(l.requests)
}

// Turn returns the time until RequestsPerMinute has let n go.
func (r *Tracker) Turn(n int, now time.Time) time.Duration {
	return span.ToGain(float64(n)-r.requests.levelAt(now), r.requests.perSecond)
}

// Delay returns how long d must wait for the set limits.
func (r *Tracker) Delay(d Demand, now time.Time) time.Duration {
	wait := max(r.requests.delay(1, 0, now), r.Daily.Delay(1, now))
	if r.minute.Limit > 0 {
		tokens := r.cost(inTokens, loadOf(d.Input, d.Cap))
		wait = max(wait, r.tokens.delay(math.Floor(tokens), 0, now), r.minute.Delay(int64(tokens), now))
	}
	return wait
}

// Take charges d, which leaves now. The caller must then call [Tracker.Hear] once.
func (r *Tracker) Take(d Demand, now time.Time) Charge {
	c := Charge{Sent: now, input: int32(d.Input), cap: int32(d.Cap)}
	r.unheard.add(c.load(), 1)
	r.lastSent = now
	if r.minute.Limit > 0 {
		c.Tokens = int64(r.cost(inTokens, c.load()))
	}
	if r.forecast != nil {
		r.forecast.sent(c.load(), d.Pressed, now)
	}
	r.Adjust(&c, 1, c.Tokens, now)
	return c
}

// Adjust takes more from the set limits for c, or with negative numbers refunds it.
func (r *Tracker) Adjust(c *Charge, requests, tokens int64, now time.Time) {
	if requests != 0 && r.requests.perSecond > 0 {
		r.requests.take(float64(requests), now)
	}
	r.Daily.Add(requests, c.Sent)
	at := c.Sent // a refund comes off the slot that was charged
	if tokens > 0 {
		at = now
	}
	if tokens != 0 {
		r.tokens.take(float64(tokens), now)
		r.minute.Add(tokens, at)
	}
}

// Hear takes in what the reply to c said about limits, which may be nothing.
func (r *Tracker) Hear(c *Charge, seen *Observed, refused bool, now time.Time) {
	if seen.tells() || refused && r.forecast != nil {
		if r.forecast == nil {
			r.forecast = &forecast{tracker: r, batches: []batch{{r.lastSent, r.unheard}}}
		}
		r.forecast.read(c, seen, refused, now)
	} else if r.forecast == nil && seen.Counting != 0 {
		r.counting = seen.Counting
	}
	r.unheard.add(c.load(), -1)
}

// Excess takes in what c's attempt used, and returns the tokens that this adds to c. A provider
// that is only believed to keep its estimate gives no refund, but may charge more.
func (r *Tracker) Excess(c *Charge, u *budget.Usage, refused bool) int64 {
	if r.minute.Limit == 0 && r.forecast == nil {
		return 0
	}
	estimate, actual := r.counting.onArrival(c.load()), r.counting.corrected(u)
	for unit := inTokens; unit < units && !refused; unit++ {
		r.usualExcess[unit].Add(excessSpan, float64(max(actual[unit]-estimate[unit], 0)))
	}
	if r.counting&KeepsEstimate != 0 {
		return max(actual[inTokens], estimate[inTokens]) - c.Tokens
	}
	return actual[inTokens] - c.Tokens
}

const excessSpan = 16

// Draw returns what so many requests and tokens take from the set limits that machines share. Shared
// tokens have a bucket but no window, so its burst and a minute of its rate together stay within the limit.
func (r *Tracker) Draw(requests, tokens int64, force bool) pace.Draw {
	charge := func(n int64, perSecond, burst float64) pace.Charge {
		if perSecond <= 0 {
			return pace.Charge{}
		}
		return pace.Charge{Cost: span.Seconds(float64(n) / perSecond), Slack: span.Seconds(max(burst-float64(n), 0) / perSecond)}
	}
	return pace.Draw{
		Requests: charge(requests, r.requests.perSecond, r.requests.size),
		Tokens:   charge(tokens, 0.94*r.tokens.perSecond, 0.05*float64(r.Limits.TokensPerMinute)),
		Force:    force,
	}
}

// Describe calls add for each limit. One that is not in force has an amount of 0.
func (r *Tracker) Describe(add func(source pace.Source, unit policy.Unit, amount int64, window time.Duration)) {
	add(pace.FromSettings, policy.Requests, int64(r.Limits.RequestsPerMinute), time.Minute)
	add(pace.FromSettings, policy.Tokens, int64(r.Limits.TokensPerMinute), time.Minute)
	add(pace.FromSettings, policy.Requests, int64(r.Limits.RequestsPerDay), Day)
	if f := r.forecast; f != nil {
		for i, unit := range [units]policy.Unit{policy.Requests, policy.Tokens, "input tokens", "output tokens"} {
			add(pace.FromHeaders, unit, f.gauges[i].limit, f.gauges[i].window)
		}
	}
}

package lane

import (
	"cmp"
	"time"

	"github.com/retrywise-go/retrywise/pace"
)

// reviewEvery is how often a lane in which calls wait asks for its limits, since no new call may come to ask.
const reviewEvery = time.Second

// limitsOf returns the limits that are set for a lane. It runs the user's func, so no lock may be held.
func (c *Config) limitsOf(key pace.Key) pace.Limits {
	if c.LimitsFor == nil {
		return c.Limits
	}
	return WithDefaults(c.LimitsFor(key), c.Limits)
}

// WithDefaults fills l's zero fields from def.
func WithDefaults(l, def pace.Limits) pace.Limits {
	return pace.Limits{
		RequestsPerMinute: cmp.Or(l.RequestsPerMinute, def.RequestsPerMinute),
		TokensPerMinute:   cmp.Or(l.TokensPerMinute, def.TokensPerMinute),
		RequestsPerDay:    cmp.Or(l.RequestsPerDay, def.RequestsPerDay),
		InFlight:          cmp.Or(l.InFlight, def.InFlight),
		MaxQueue:          cmp.Or(l.MaxQueue, def.MaxQueue),
	}
}

// review takes up any change to the lane's limits. It unlocks the lane meanwhile.
func (l *lane) review() {
	l.mu.Unlock()
	limits := l.config.limitsOf(l.key)
	l.mu.Lock()
	if limits == l.rates.set.limits {
		return
	}
	now := l.advance(time.Now())
	l.setLimits(limits, now)
	l.turnAway(now)
	l.dispatch(now)
}

// setLimits keeps the counts through a spell of invalid limits, in which nothing is sent.
func (l *lane) setLimits(limits pace.Limits, now time.Time) {
	if l.rates.set.limits, l.invalid = limits, limits.Validate() != nil; !l.invalid {
		l.rates.set.fit(now)
	}
}

// keepReviewing reviews the limits for as long as calls wait, if they can change.
func (l *lane) keepReviewing() {
	if l.config.LimitsFor == nil || l.reviews != nil || l.queue.len == 0 {
		return
	}
	l.reviews = time.AfterFunc(reviewEvery, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.reviews = nil; l.queue.len > 0 {
			l.review()
			l.keepReviewing()
		}
	})
}

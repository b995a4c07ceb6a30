package lane

import (
	"time"

	"github.com/retrywise-go/retrywise/policy"
)

// rates are the limits on requests and tokens that a lane keeps to: those that the user set, and
// those that the provider has stated.
type rates struct {
	config *Config
	*traffic

	set      ceiling   // the user's limits
	named    *named    // limits that an error named, or nil
	forecast *forecast // limits that headers gave, or nil

	counting    Counting // how the provider is believed to count tokens
	unheard     load     // attempts in flight whose fate is not yet known
	usualExcess average  // of what a request is charged beyond its estimate
}

// learnedDelay returns how long d must wait for the limits that the provider has stated.
func (r *rates) learnedDelay(d *demand, now time.Time) (wait time.Duration) {
	if r.named != nil {
		wait = r.named.delay(r.tokensFor(d), now)
	}
	if r.forecast != nil {
		longest := r.config.MaxWait
		if !d.deadline.IsZero() {
			longest = min(longest, d.deadline.Sub(now))
		}
		// The reply that a nested call would await may be that of its own enclosing attempt.
		awaited := r.unheard.requests > 0 && !d.nested
		wait = max(wait, r.forecast.delay(loadOf(d.input, d.cap), now, longest, awaited))
	}
	return wait
}

// take charges t to every limit.
func (r *rates) take(t *Ticket, now time.Time) {
	size := loadOf(t.input, t.cap)
	r.unheard.add(size, 1)
	r.set.take(t.charged, now)
	if r.named != nil {
		r.named.take(t.charged, now)
	}
	if r.forecast != nil {
		r.forecast.sent(size, now)
	}
}

// correct changes the tokens that t is charged.
func (r *rates) correct(t *Ticket, extra int64, now time.Time) {
	r.set.correct(extra, t.sent, now)
	if r.named != nil && t.number > r.named.since {
		r.named.correct(extra, t.sent, now)
	}
}

// throttled learns from the throttle that t met, and reports whether a stated limit explains it.
func (r *rates) throttled(t *Ticket, f *policy.Failure, now time.Time) bool {
	return r.learnNamed(t, f.Limit, now) || r.forecast.throttled(t, f.ReadyAt.Sub(now))
}

package lane

import (
	"time"

	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/policy"
)

// named holds the limits that the provider's errors have named.
type named struct {
	ceiling
	began, at time.Time // when an error first and last named them
	since     uint64    // attempts after this one were paced by them
}

// learnNamed adopts the limit that refused t, and reports whether t was sent in ignorance of it.
// Headers, which also say how much is left, take precedence.
func (r *rates) learnNamed(t *Ticket, limit policy.Limit, now time.Time) bool {
	if limit.Amount <= 0 || limit.Window <= 0 || limit.Window > time.Minute {
		return false
	}
	perMinute := int(min(float64(limit.Amount)*float64(time.Minute)/float64(limit.Window), maxTokens))
	var known pace.Limits
	if r.named != nil {
		known = r.named.limits
	}
	limits := known
	switch {
	case r.forecast.covers(limit.Unit):
		return false
	case limit.Unit == policy.Requests:
		limits.RequestsPerMinute = perMinute
	case limit.Unit == policy.Tokens:
		limits.TokensPerMinute = perMinute
	default:
		return false
	}
	if limits != known {
		r.named = &named{ceiling: newCeiling(limits), began: now, since: r.sent}
		if tokens := r.named.tokens; tokens != nil {
			tokens.take(tokens.burst, now)
		}
	}
	r.named.at = now
	return t.number <= r.named.since
}

// outgrowNamed drops limits that no error has named for a while, since they may have been raised.
// It returns the rate of attempts that they allowed.
func (r *rates) outgrowNamed(now time.Time) (perSecond float64) {
	perSecond = float64(r.sent-r.named.since) / now.Sub(r.named.began).Seconds()
	r.named = nil
	return perSecond
}

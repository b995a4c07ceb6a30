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
func (l *lane) learnNamed(t *Ticket, limit policy.Limit, now time.Time) bool {
	if limit.Amount <= 0 || limit.Window <= 0 || limit.Window > time.Minute {
		return false
	}
	perMinute := int(min(float64(limit.Amount)*float64(time.Minute)/float64(limit.Window), maxTokens))
	var known pace.Limits
	if l.named != nil {
		known = l.named.limits
	}
	limits := known
	switch {
	case l.forecast.covers(limit.Unit):
		return false
	case limit.Unit == policy.Requests:
		limits.RequestsPerMinute = perMinute
	case limit.Unit == policy.Tokens:
		limits.TokensPerMinute = perMinute
	default:
		return false
	}
	if limits != known {
		l.named = &named{ceiling: newCeiling(limits), began: now, since: l.sent}
		if tokens := l.named.tokens; tokens != nil {
			tokens.take(tokens.burst, now)
		}
	}
	l.named.at = now
	return t.number <= l.named.since
}

// outgrowNamed drops limits that no error has named for a while, since they may have been raised.
// A lane that is still busy starts from the rate that they allowed, and adapts.
func (l *lane) outgrowNamed(now time.Time) {
	if h := l.hold; h != nil && !h.adaptive.paced() {
		h.adaptive.pace(float64(l.sent-l.named.since)/now.Sub(l.named.began).Seconds(), false)
	}
	l.named = nil
}

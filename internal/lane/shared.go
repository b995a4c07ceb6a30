package lane

import (
	"context"

	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/policy"
)

// drawShared reports whether the limits and holds that are shared between machines let t go.
func (l *lane) drawShared(ctx context.Context, p pace.Pacer, t *Ticket) bool {
	var delay pace.Delay
	ok := l.ask(ctx, func(ctx context.Context, name string) (err error) {
		delay, err = p.Pace(ctx, name, drawFor(l.rates.set.limits, 1, t.charged, false))
		return err
	})
	if !ok || delay == (pace.Delay{}) {
		t.drawn = ok
		return true
	}
	l.link.roomAt = l.now.Add(delay.Wait)
	if delay.Hold > 0 {
		cause := policy.Failure{Class: policy.Throttled, ReadyAt: l.now.Add(delay.Hold), ReadySource: "a shared hold"}
		if l.health.learner == nil {
			l.health.learner = newLearner(l.config, &l.traffic, t.number, t.sent)
		}
		n := l.health.learner
		n.hold.cause, n.hold.until, n.refusedAt = cause, later(n.hold.until, cause.ReadyAt), l.now
	}
	return false
}

// tell passes a hold or a correction to s, if it is a Pacer. The lane must be unlocked.
func (l *lane) tell(s pace.Store, d pace.Draw) {
	p, shared := s.(pace.Pacer)
	if !shared || d == (pace.Draw{Force: true}) {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ask(context.Background(), func(ctx context.Context, name string) error {
		_, err := p.Pace(ctx, name, d)
		return err
	})
}

// drawFor returns the Draw for so many requests and tokens. Shared tokens have a bucket but no
// window, so its burst and a minute of its rate together stay within the limit.
func drawFor(l pace.Limits, requests, tokens int64, force bool) pace.Draw {
	charge := func(n int64, perSecond, burst float64) pace.Charge {
		return pace.Charge{Cost: seconds(float64(n) / perSecond), Slack: seconds(max(burst-float64(n), 0) / perSecond)}
	}
	d := pace.Draw{Force: force}
	if l.RequestsPerMinute > 0 {
		perSecond, burst := requestPace(l)
		d.Requests = charge(requests, perSecond, float64(burst))
	}
	if limit := float64(l.TokensPerMinute); limit > 0 {
		d.Tokens = charge(tokens, 0.94*limit/60, 0.05*limit)
	}
	return d
}

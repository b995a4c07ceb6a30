package lane

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/policy"
)

// Snapshot describes every lane, ordered by host and model.
func (ls *Lanes) Snapshot() []pace.Status {
	ls.mu.Lock()
	lanes := slices.Clone(ls.all)
	ls.mu.Unlock()

	all, now := make([]pace.Status, len(lanes)), time.Now()
	for i, l := range lanes {
		l.mu.Lock()
		all[i] = l.status(l.advance(now))
		l.mu.Unlock()
	}
	slices.SortFunc(all, func(a, b pace.Status) int {
		return cmp.Or(cmp.Compare(a.Key.Host, b.Key.Host), cmp.Compare(a.Key.Model, b.Key.Model),
			cmp.Compare(a.Key.Scope, b.Key.Scope), cmp.Compare(a.Key.Account, b.Key.Account))
	})
	return all
}

func (l *lane) state(now time.Time) pace.State {
	switch {
	case l.closure != nil:
		return pace.Closed
	case l.outage != nil && l.outage.down():
		return pace.Down
	case l.outage.isProbing(), now.Before(l.heldUntil()):
		return pace.Held
	}
	return pace.Open
}

func (l *lane) status(now time.Time) pace.Status {
	s := pace.Status{Key: l.key, State: l.state(now), Queued: l.queue.len, InFlight: l.inFlight, Rates: l.rates()}
	switch {
	case l.closure != nil:
		s.Class, s.ReadyAt, s.HeldUntil = l.closure.Class, l.closure.ReadyAt, l.closure.NextProbe
	case l.outage.isProbing():
		s.Class, s.ReadyAt, s.HeldUntil = l.outage.cause.Class, l.outage.cause.ReadyAt, later(l.outage.nextProbe, l.heldUntil())
	case s.State == pace.Held:
		s.Class, s.ReadyAt, s.HeldUntil = l.hold.cause.Class, l.hold.cause.ReadyAt, l.hold.until
	}
	return s
}

func (l *lane) rates() (rates []pace.Rate) {
	add := func(source pace.Source, unit policy.Unit, amount int64, window time.Duration) {
		if amount > 0 {
			rates = append(rates, pace.Rate{Limit: policy.Limit{Unit: unit, Amount: amount, Window: window}, Source: source})
		}
	}
	addLimits := func(source pace.Source, limits pace.Limits) {
		add(source, policy.Requests, int64(limits.RequestsPerMinute), time.Minute)
		add(source, policy.Tokens, int64(limits.TokensPerMinute), time.Minute)
		add(source, policy.Requests, int64(limits.RequestsPerDay), day)
	}
	addLimits(pace.FromSettings, l.set.limits)
	if l.forecast != nil {
		for k, unit := range [gaugeKinds]policy.Unit{policy.Requests, policy.Tokens, "input tokens", "output tokens"} {
			g := &l.forecast.gauges[k]
			add(pace.FromHeaders, unit, g.limit, cmp.Or(g.window, time.Minute))
		}
	}
	if l.named != nil {
		addLimits(pace.FromError, l.named.limits)
	}
	if l.hold != nil {
		add(pace.FromThrottles, policy.Requests, int64(math.Ceil(60*l.hold.adaptive.rate)), time.Minute)
	}
	return rates
}

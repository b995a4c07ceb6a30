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

func (l *lane) status(now time.Time) pace.Status {
	s := pace.Status{Key: l.key, State: l.health.state(now), Queued: l.queue.len, InFlight: l.inFlight, Rates: l.rates.list()}
	switch {
	case l.health.closure != nil:
		s.Class, s.ReadyAt, s.HeldUntil = l.health.closure.Class, l.health.closure.ReadyAt, l.health.closure.NextProbe
	case l.health.outage.isProbing():
		s.Class, s.ReadyAt, s.HeldUntil = l.health.outage.cause.Class, l.health.outage.cause.ReadyAt, later(l.health.outage.nextProbe, l.health.heldUntil())
	case s.State == pace.Held:
		s.Class, s.ReadyAt, s.HeldUntil = l.health.hold.cause.Class, l.health.hold.cause.ReadyAt, l.health.hold.until
	}
	if h := l.health.hold; h != nil && h.adaptive.paced() {
		limit := policy.Limit{Unit: policy.Requests, Amount: int64(math.Ceil(60 * h.adaptive.rate)), Window: time.Minute}
		s.Rates = append(s.Rates, pace.Rate{Limit: limit, Source: pace.FromThrottles})
	}
	return s
}

// list returns the limits in force, apart from a pace that throttles have taught.
func (r *rates) list() (all []pace.Rate) {
	add := func(source pace.Source, unit policy.Unit, amount int64, window time.Duration) {
		if amount > 0 {
			all = append(all, pace.Rate{Limit: policy.Limit{Unit: unit, Amount: amount, Window: window}, Source: source})
		}
	}
	addLimits := func(source pace.Source, limits pace.Limits) {
		add(source, policy.Requests, int64(limits.RequestsPerMinute), time.Minute)
		add(source, policy.Tokens, int64(limits.TokensPerMinute), time.Minute)
		add(source, policy.Requests, int64(limits.RequestsPerDay), day)
	}
	addLimits(pace.FromSettings, r.set.limits)
	if r.forecast != nil {
		for k, unit := range [gaugeKinds]policy.Unit{policy.Requests, policy.Tokens, "input tokens", "output tokens"} {
			g := &r.forecast.gauges[k]
			add(pace.FromHeaders, unit, g.limit, cmp.Or(g.window, time.Minute))
		}
	}
	if r.named != nil {
		addLimits(pace.FromError, r.named.limits)
	}
	return all
}

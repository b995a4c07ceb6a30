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
	h := &l.health
	s := pace.Status{Key: l.key, State: h.state(now), Queued: l.queue.len, InFlight: l.inFlight, Rates: l.rates.list()}
	s.MaxInFlight = l.rates.set.limits.InFlight
	switch {
	case h.closure != nil:
		s.Class, s.ReadyAt, s.HeldUntil = h.closure.Class, h.closure.ReadyAt, h.closure.NextProbe
	case h.outage.isProbing():
		s.Class, s.ReadyAt, s.HeldUntil = h.outage.cause.Class, h.outage.cause.ReadyAt, later(h.outage.nextProbe, h.heldUntil())
	case s.State == pace.Held:
		s.Class, s.ReadyAt, s.HeldUntil = policy.Throttled, h.learner.hold.cause.ReadyAt, h.heldUntil()
	case h.learner != nil && h.learner.hold.run > 0:
		s.ReadyAt = h.learner.hold.cause.ReadyAt
	}
	if n := h.learner; n != nil {
		if s.LearnedInFlight = n.inFlight.limit; n.pacer.named.Amount > 0 {
			s.Rates = append(s.Rates, pace.Rate{Limit: n.pacer.named, Source: pace.FromError})
		}
		if n.pacer.rate > 0 {
			limit := policy.Limit{Unit: policy.Requests, Amount: int64(math.Ceil(60 * n.pacer.rate)), Window: time.Minute}
			s.Rates = append(s.Rates, pace.Rate{Limit: limit, Source: pace.FromThrottles})
		}
	}
	return s
}

// list returns the limits in force, apart from those that throttles have taught.
func (r *rates) list() (all []pace.Rate) {
	add := func(source pace.Source, unit policy.Unit, amount int64, window time.Duration) {
		if amount > 0 {
			all = append(all, pace.Rate{Limit: policy.Limit{Unit: unit, Amount: amount, Window: window}, Source: source})
		}
	}
	add(pace.FromSettings, policy.Requests, int64(r.set.limits.RequestsPerMinute), time.Minute)
	add(pace.FromSettings, policy.Tokens, int64(r.set.limits.TokensPerMinute), time.Minute)
	add(pace.FromSettings, policy.Requests, int64(r.set.limits.RequestsPerDay), day)
	if r.forecast != nil {
		for k, unit := range [gaugeKinds]policy.Unit{policy.Requests, policy.Tokens, "input tokens", "output tokens"} {
			g := &r.forecast.gauges[k]
			add(pace.FromHeaders, unit, g.limit, cmp.Or(g.window, time.Minute))
		}
	}
	return all
}

// Limited reports whether a lane is known to take no call at present: it is closed or held, or has
// used its daily requests. Asking uses up no probe.
func (ls *Lanes) Limited(key pace.Key) bool {
	now := time.Now()
	l := ls.lock(&key, now)
	defer l.mu.Unlock()
	now = l.advance(now)
	// A closed lane lets a probe through long before the provider's own time.
	return l.status(now).ReadyAt.After(now) || l.refusal(&Request{Patience: now}, now) != nil
}

package loop

import "github.com/retrywise-go/retrywise/internal/failover"

// A Rostered is a [Sender] whose lanes outlive the call, so that later work can learn from them which
// providers are limited.
type Rostered interface {
	// Roster returns that of the lanes' owner.
	Roster() *failover.Roster
}

// Lane returns the lane of one of the call's providers.
// For a pool it is that of the member that is best placed.
func (r *run) Lane(provider int) failover.Lane {
	t := r.Targets.Target(provider)
	if t.Pool != nil {
		return failover.Lane{Set: t.Lanes, Key: t.Pool.Likeliest()}
	}
	return t.lane()
}

func (t *Target) lane() failover.Lane { return failover.Lane{Set: t.Lanes, Key: t.Key} }

// outerOffer returns the offer that the call runs under: its wrapper's, a pipeline's, or nil.
func (r *run) outerOffer() *failover.Offer {
	if r.wrapper != nil {
		return r.wrapper.leg.offer
	}
	return r.at.offer
}

// noteLane tells the work around the call which lane stands behind its provider. A route's does not,
// since a user who chooses that provider pins it.
func (l *leg) noteLane(limited bool) {
	if s, ok := l.target.Sender.(Rostered); ok && l.provider == 0 {
		l.run.outerOffer().NoteLane(failover.Sighting{Lane: l.target.lane(), Roster: s.Roster(), Limited: limited})
	}
}

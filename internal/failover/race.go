package failover

import (
	"context"

	"github.com/retrywise-go/retrywise/policy"
)

// Contested reports whether a later provider of order, which may be nil, may race the one that has o.
// One may if an outage would move the work, or if the caller has asked for races.
func (o *Offer) Contested(order *Order, asked bool) bool {
	return order.AllowsRaces(asked) && o.hasSuccessor()
}

// AllowsRaces is [Offer.Contested] but for whether another provider could do the work, which takes longer
// to find out.
func (o *Order) AllowsRaces(asked bool) bool {
	if o == nil || o.pinned {
		return false
	}
	return asked || o.plan.Moves.Outage
}

// Later returns an offer to the provider that is n places after o's, and its place in the plan. The work
// stays with o. The offer is nil if there is no such provider.
func (o *Offer) Later(n int) (_ *Offer, index int) {
	order, at := o.order, o.at+n
	if at >= len(order.queue()) {
		return nil, 0
	}
	return &Offer{Provider: order.provider(at).Name, outer: o.outer, order: order, at: at}, order.queue()[at]
}

// Overtake moves the work to the provider of a [Offer.Later] offer, which has answered first.
func (o *Order) Overtake(ctx context.Context, winner *Offer) Move {
	move := Move{From: o.provider(o.at).Name, To: winner.Provider, Class: policy.Unavailable}
	o.at = winner.at
	o.remember(ctx)
	return move
}

// Reruns reports whether an outage would start a pipeline around o, which may be nil, on another provider.
func (o *Offer) Reruns() bool {
	for o != nil && o.Writes == nil {
		o = o.outer
	}
	return o.MovesOn(policy.Unavailable)
}

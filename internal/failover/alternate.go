package failover

import (
	"cmp"
	"time"

	"github.com/retrywise-go/retrywise/internal/span"
	"github.com/retrywise-go/retrywise/policy"
)

// A stop names only an alternate that is not known to be limited, and lanes hold that knowledge. A
// call knows the lanes of its own targets. A pipeline, or a model whose client has a transport, does
// not: there the calls inside note their lanes under the provider's name, in every roster that the
// work has come by. Later work looks its alternates up in the roster of its own provider.

// Targets gives the lane of each provider of a plan.
type Targets interface {
	Lane(provider int) Lane
}

// A Sighting is the lane in which a provider's call was seen, and the roster of that lane's owner.
type Sighting struct {
	Lane   Lane
	Roster *Roster
	// Limited is set if the call met a limit. Its lane then outweighs the provider's other lanes.
	Limited bool
}

// NoteLane notes where a model call under o has gone.
func (o *Offer) NoteLane(s Sighting) {
	for ; o != nil; o = o.outer {
		o.order.noteLane(o.at, s)
	}
}

func (o *Order) noteLane(at int, s Sighting) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.seen == nil {
		o.seen = make([]Sighting, len(o.queue()))
	}
	if o.seen[at] == s || o.seen[at].Limited {
		return
	}
	o.seen[at] = s
	for i, other := range o.seen {
		if other.Roster != nil {
			other.Roster.note(o.provider(at).Name, s.Lane)
			s.Roster.note(o.provider(i).Name, other.Lane)
		}
	}
}

// roster returns that of the provider at a place in the queue, or nil.
func (o *Order) roster(at int) *Roster {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.seen == nil {
		return nil
	}
	return o.seen[at].Roster
}

// provider returns the one at a place in the queue, or one with no name past its end.
func (o *Order) provider(at int) (p Provider) {
	if at < len(o.queue()) {
		p = o.plan.Providers[o.queue()[at]]
		p.Label = cmp.Or(p.Label, p.Name)
	}
	return p
}

// successors yields each provider after o's, with the lane of its target and the one that was noted for it.
func (o *Offer) successors(yield func(Provider, [2]Lane) bool) {
	order := o.order
	roster := order.roster(o.at)
	for at := o.at + 1; at < len(order.queue()); at++ {
		p, lanes := order.provider(at), [2]Lane{}
		if order.targets != nil {
			lanes[0] = order.targets.Lane(order.queue()[at])
		}
		if roster != nil {
			lanes[1] = roster.lane(p.Name)
		}
		if !yield(p, lanes) {
			return
		}
	}
}

// untried returns the first provider after o's that is not known to be limited, or one with no name.
func (o *Offer) untried() Provider {
	for p, lanes := range o.successors {
		if !lanes[0].limited() && !lanes[1].limited() {
			return p
		}
	}
	return Provider{}
}

// WaitElsewhere returns the least that the work could expect to wait, if a failure of class c moved it.
func (o *Offer) WaitElsewhere(c policy.Class) time.Duration {
	least := span.Forever
	for o = o.taker(c, false); o != nil; o = o.outer.taker(c, false) {
		for _, lanes := range o.successors {
			least = min(least, max(lanes[0].wait(), lanes[1].wait()))
		}
	}
	return least
}

// alternate returns the provider to name after a failure of class c, or one with no name.
func (o *Offer) alternate(c policy.Class) Provider {
	for o = o.taker(c, true); o != nil; o = o.outer.taker(c, true) {
		if p := o.untried(); p.Name != "" {
			return p
		}
	}
	return Provider{}
}

// NameAlternate names in b the provider that could do the work instead, if there is one.
func (o *Offer) NameAlternate(b *policy.Blocker) {
	if o.taker(b.Class, true) != nil {
		p := o.alternate(b.Class)
		b.Alternate, b.AlternateLabel = p.Name, p.Label
	}
}

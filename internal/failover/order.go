package failover

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/retrywise-go/retrywise/internal/scope"
	"github.com/retrywise-go/retrywise/policy"
)

// A Move is task.Fallback.
type Move struct {
	From, To string
	Class    policy.Class
}

// An Order is one piece of work on its way through a plan. Take an [Order.Offer] for each provider,
// and [Order.Leave] it when it is limited. It must end with [Order.End].
type Order struct {
	plan   *Plan
	memo   scope.Memo
	pinned bool
	first  int // the place in the plan of the provider that would have the work if none were limited
	lead   int // and of the one that this run begins with
	at     int // the place in the queue of the one that has it

	lineUp sync.Once
	queued []int

	limits []*Limit // under which providers have been left, by place in queue
	// back is set once the work has gone back to a provider, to the time from which it may go on there.
	back *time.Time

	targets Targets // nil for a pipeline
	mu      sync.Mutex
	seen    []Sighting // by place in queue

	firstOffer Offer // saves an allocation
}

// Start returns the order of a valid plan. Work whose checkpoints differ by provider gives a memo, so
// that a rerun starts where an earlier run had moved to; resumed is then that move. targets may be nil.
func Start(ctx context.Context, p *Plan, memo scope.Memo, targets Targets) (o *Order, resumed *Move) {
	o = &Order{plan: p, memo: memo, targets: targets, pinned: p.Pin != "" || ctx.Value(pinnedKey{}) != nil}
	o.first = max(p.index(p.Pin), 0)
	o.lead = o.first
	if i := p.index(memo.Value); i > 0 && !o.pinned && p.eligible(i) {
		o.lead, resumed = i, &Move{From: p.Providers[o.first].Name, To: memo.Value}
	}
	return o, resumed
}

// queue returns the providers that could do the work, as indexes into the plan's. Nothing asks for it
// while the work goes well.
func (o *Order) queue() []int {
	o.lineUp.Do(func() {
		o.queued = []int{o.lead}
		p := *o.plan
		if p.Work != nil {
			var tied bool
			if p.Needs, tied = p.Work.Needs(); tied {
				return
			}
		}
		for i := range p.Providers {
			if i != o.lead && p.eligible(i) {
				o.queued = append(o.queued, i)
			}
		}
	})
	return o.queued
}

// HasAlternate reports whether more than one provider could do the work. A nil Order has none.
func (o *Order) HasAlternate() bool { return o != nil && len(o.queue()) > 1 }

// Index returns the place in the plan of the provider that has the work, or whose stop was returned.
func (o *Order) Index() int {
	if o.at == 0 {
		return o.lead
	}
	return o.queue()[o.at]
}

// FellBack reports whether that provider stands in for another.
func (o *Order) FellBack() bool { return o.Index() != o.first }

// Offer gives the work to the current provider, inside the outer offer, which may be nil.
func (o *Order) Offer(ctx context.Context, outer *Offer) *Offer {
	o.remember(ctx) // before the work, which may write and then crash
	offer := &o.firstOffer
	if offer.order != nil {
		offer = new(Offer)
	}
	offer.Provider, offer.outer, offer.order = o.plan.Providers[o.Index()].Name, outer, o
	offer.at, offer.last = o.at, o.back != nil
	return offer
}

// remember saves the provider that has the work, if it stands in for another.
func (o *Order) remember(ctx context.Context) {
	if o.FellBack() {
		o.memo.Save(ctx, o.plan.Providers[o.Index()].Name)
	} else {
		o.memo.Save(ctx, "")
	}
}

// Leave takes the work from a provider that has met l under offer. It returns the move to the next
// provider, or back to one that it could have waited for. Otherwise it returns the error to report: if all are
// limited, that of the one that is ready first.
func (o *Order) Leave(ctx context.Context, offer *Offer, l *Limit) (*Move, error) {
	var next Provider
	if offer.hasSuccessor() && !l.deadEnd {
		next = o.provider(o.at + 1)
	}
	switch {
	case offer.Committed():
		if next.Name != "" {
			l.blocker, l.held = new(*l.blocker), false
			l.blocker.Next += " (no alternate was tried, because a write or a stream had begun)"
		}
		return nil, l.offering(Provider{})
	case o.pinned && next.Name != "":
		return nil, l.offering(cmp.Or(offer.untried(), offer.outer.alternate(l.blocker.Class)))
	case ctx.Err() != nil:
		return nil, l.err
	}
	if o.limits == nil {
		o.limits = make([]*Limit, len(o.queue()))
	}
	back := o.wayBack(offer, l.blocker)
	switch o.limits[o.at] = l; {
	case next.Name != "":
		o.at++
	case back >= 0:
		o.at, o.back = back, o.limits[back].resumes
	default:
		// Any alternate that the last provider's stop names is an enclosing plan's.
		o.at = o.soonest(func(*Limit) bool { return true })
		return nil, o.limits[o.at].offering(Provider{Name: l.blocker.Alternate, Label: l.blocker.AlternateLabel})
	}
	return &Move{From: offer.Provider, To: o.provider(o.at).Name, Class: l.blocker.Class}, nil
}

// wayBack returns the place in the queue of a provider that the work could have waited for, now that it has met b, or -1.
// Work goes back only once, and not while a plan around it has an alternate.
func (o *Order) wayBack(from *Offer, b *policy.Blocker) int {
	if o.back != nil || from.outer.MovesOn(policy.Throttled) {
		return -1
	}
	return o.soonest(func(left *Limit) bool { return left.beats(b) })
}

// soonest returns the place in the queue of the provider whose limit passes first, of those that count, or -1.
func (o *Order) soonest(counts func(*Limit) bool) int {
	first := -1
	for at, l := range o.limits {
		if l != nil && counts(l) && (first < 0 || o.limits[first].Outlasts(l)) {
			first = at
		}
	}
	return first
}

// Wait returns how long the work must wait before its provider has it. Only work that has gone back does. A nil Order has no wait.
func (o *Order) Wait() time.Duration {
	if o == nil || o.back == nil {
		return 0
	}
	return time.Until(*o.back)
}

// End ends the work. A rerun starts on the same provider if it succeeded or made a write there.
func (o *Order) End(ctx context.Context, succeeded, wrote bool) {
	if succeeded || wrote {
		o.memo.Keep(wrote)
	} else {
		o.memo.Drop(ctx)
	}
}

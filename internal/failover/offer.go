package failover

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/retrywise-go/retrywise/internal/writes"
	"github.com/retrywise-go/retrywise/policy"
)

// maxForeign bounds the memory of a pipeline whose tools keep failing.
const maxForeign = 1024

// An Offer is the time that some work spends with one provider. It tells the model calls of that work
// who could take over, and learns from them whether anyone still can.
//
// Offers nest, as a route does inside a pipeline, and each has its own reasons to move. The methods
// of a nil Offer are those of work with no alternate. An Offer is safe for concurrent use.
type Offer struct {
	// Provider has the work.
	Provider string
	// Writes is set if the alternate would run a whole scope again, which its first write rules out.
	Writes *writes.Book

	outer *Offer
	order *Order
	at    int // the provider's place in the order's queue

	last bool // the work has come back, and stays

	delivered, generated, moved atomic.Bool
	// madeWay is set once a call has stopped only for an alternate's sake, to when it could have gone on.
	madeWay atomic.Pointer[time.Time]

	mu      sync.Mutex
	foreign map[string]struct{} // the lines of stops that are not the provider's
	invalid map[string]invalid  // by the stop's line
}

// Wrote reports whether the work has begun a write.
func (o *Offer) Wrote() bool { return o.Writes != nil && o.Writes.Wrote() }

// Committed reports whether part of the work has taken effect, so that it cannot start again elsewhere.
func (o *Offer) Committed() bool { return o.delivered.Load() && !o.order.plan.Retractable || o.Wrote() }

// taker returns the innermost offer whose alternate could take over after a failure of class c, or nil.
func (o *Offer) taker(c policy.Class, evenIfPinned bool) *Offer {
	for ; o != nil; o = o.outer {
		planned := !o.order.pinned && o.order.plan.Moves.On(c)
		moves := planned || evenIfPinned && c.RateLimit()
		if moves && !o.Committed() && o.hasSuccessor() {
			return o
		}
	}
	return nil
}

func (o *Offer) hasSuccessor() bool { return !o.last && o.at+1 < len(o.order.queue()) }

// MovesOn reports whether a failure of class c would move the work to an alternate.
func (o *Offer) MovesOn(c policy.Class) bool { return o.taker(c, false) != nil }

// MovesFor returns the rules under which a failure of class c would move the work, or nil.
func (o *Offer) MovesFor(c policy.Class) *Moves {
	if o = o.taker(c, false); o == nil {
		return nil
	}
	return &o.order.plan.Moves
}

// NoteDelivery notes that a stream's output has reached the caller, in o and the offers around it
// up to end, which is left out and may be nil.
func (o *Offer) NoteDelivery(end *Offer) {
	for ; o != nil && o != end; o = o.outer {
		o.delivered.Store(true)
	}
}

// NoteMadeWay notes that a call has stopped only so that the work can move. It must not go on here before
// the given time, which may be zero.
func (o *Offer) NoteMadeWay(notBefore time.Time) {
	for ; o != nil; o = o.outer {
		o.madeWay.Store(&notBefore)
	}
}

// NoteGeneration notes that the work has asked a model for a reply through the loop.
func (o *Offer) NoteGeneration() {
	for ; o != nil; o = o.outer {
		o.generated.Store(true)
	}
}

// NoteMove notes that part of the work has moved to an alternate of its own.
func (o *Offer) NoteMove() {
	for ; o != nil; o = o.outer {
		o.moved.Store(true)
	}
}

// Moved reports whether part of the work has moved to an alternate of its own.
func (o *Offer) Moved() bool { return o.moved.Load() }

// NoteForeign notes a stop that is not the provider's, but a tool's or an embedding's.
func (o *Offer) NoteForeign(b *policy.Blocker) {
	for ; o != nil; o = o.outer {
		o.mu.Lock()
		if o.foreign == nil {
			o.foreign = map[string]struct{}{}
		}
		if len(o.foreign) < maxForeign && (o.order.plan.Moves.On(b.Class) || unable(b.Class)) {
			o.foreign[b.Error()] = struct{}{}
		}
		o.mu.Unlock()
	}
}

// An invalid says why a stop of class Invalid may move work on after all. A client's error keeps only the
// words of a stop, which do not say.
type invalid struct{ noModel, rejected bool }

// NoteInvalid notes b, if it is for a model that the provider does not serve or for a rejected reply.
func (o *Offer) NoteInvalid(b *policy.Blocker, noModel, rejected bool) {
	for ; o != nil && (noModel || rejected); o = o.outer {
		o.mu.Lock()
		if o.invalid == nil {
			o.invalid = map[string]invalid{}
		}
		if len(o.invalid) < maxForeign {
			o.invalid[b.Error()] = invalid{noModel, rejected}
		}
		o.mu.Unlock()
	}
}

func (o *Offer) noted(b *policy.Blocker) invalid {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.invalid[b.Error()]
}

// Foreign reports whether l is someone else's limit than the provider's, so that moving is no cure.
func (o *Offer) Foreign(l *Limit) bool {
	if !l.held {
		return !l.rejected && o.generated.Load() // a provider whose calls go through the loop would have left a stop
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	// A call that a hard stop refused has the first failure as its cause.
	for b := l.blocker; b != nil; b, _ = errors.AsType[*policy.Blocker](b.Cause) {
		if _, foreign := o.foreign[b.Error()]; foreign {
			return true
		}
	}
	return false
}

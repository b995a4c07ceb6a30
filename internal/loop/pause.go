package loop

import (
	"time"

	"github.com/retrywise-go/retrywise/internal/writes"
	"github.com/retrywise-go/retrywise/policy"
)

// sitOut holds a stopped call through its batch's pause, if running its item again would repeat a write.
// It reports whether the call has a new leg.
func (r *run) sitOut(err error) bool {
	s := r.at.Scope
	if err == nil || s == nil || s.Pauser == nil {
		return false
	}
	b, stopped := err.(*policy.Blocker)
	if !stopped || !r.canStartAgain(b) {
		return false
	}
	if s.Pauser.Rerunnable() && !r.inUnfinishedWrite() {
		return false
	}
	if !s.Pauser.SitOut(r.caller, b, r.deadline) {
		return false
	}
	r.leg.discard()
	r.leg.recordEnd(err)
	r.ctx, r.leg, r.now = r.caller, new(leg), time.Now()
	r.leg.choose(r)
	r.leg.start()
	return true
}

// canStartAgain reports whether the call is safe to make again after b, holds nothing while it waits,
// and has no other provider that could take over.
func (r *run) canStartAgain(b *policy.Blocker) bool {
	l, result := r.leg, r.leg.result()
	switch {
	case l.covered(), result.Inner != nil, result.Begun, result.Final, r.writing.doubt:
		return false
	case r.order.HasAlternate(), r.at.within != nil && r.wrapper == nil:
		return false
	}
	return !l.offer.MovesOn(b.Class)
}

// inUnfinishedWrite reports whether the call is inside a step of its item that may have changed state.
func (r *run) inUnfinishedWrite() bool {
	for try := r.at.try; try != nil && try.at.Scope.Pauser == r.at.Scope.Pauser; try = try.outer {
		if try.effect == writes.Write || try.ChangedState() {
			return true
		}
	}
	return false
}

package loop

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/blame"
	"github.com/retrywise-go/retrywise/internal/scope"
)

// A Claim lets a wrapper hand its call down to a layer below it that also runs the loop: a second
// transport, or the transport under a wrapped model. The inner call then does the retrying and the
// counting, and the wrapper's attempt gives way. Any other call made meanwhile is a call of its own.
type Claim interface {
	// Covers reports whether inner is for the very request that the wrapper has handed down.
	Covers(inner *Target) bool
	// Relays reports whether the wrapper decides what the caller sees of a stream.
	Relays() bool
}

// The states of a claim.
const (
	unclaimed uint32 = iota
	claimed          // a call inside the attempt has taken its place
	closed           // its Sender has returned, and no call had
)

// A handoff is an attempt's side of its claim. The calls inside it may be on other goroutines.
type handoff struct {
	claim   Claim
	state   atomic.Uint32
	gaveWay sync.Once
	calls   atomic.Pointer[insiders]
}

// maxInsiders bounds what an attempt remembers of the calls of its own that were made inside it.
const maxInsiders = 16

// insiders is what an attempt knows of the calls inside it. Most attempts have none.
type insiders struct {
	// stops are those of the calls that took its place.
	stops blame.Memory

	mu sync.Mutex
	// recorder is theirs, which may be a task's that the wrapper cannot see.
	recorder Recorder
	others   []Inner
}

func (h *handoff) inside() *insiders {
	if h.calls.Load() == nil {
		h.calls.CompareAndSwap(nil, new(insiders))
	}
	return h.calls.Load()
}

// An Inner is a call of its own that was made inside an attempt, and has returned.
type Inner struct {
	Target *Target
	// Stop is nil unless it was stopped. Usage is that of its last attempt.
	Stop  *blame.Stop
	Usage budget.Usage

	ledgers []*budget.Ledger
	charged budget.Amount
	open    bool
}

// HandDown offers c to the calls made inside the attempt. A Sender calls it before any can be made.
func (a *Attempt) HandDown(c Claim) { a.handoff.claim = c }

// Covered reports whether a call inside the attempt has taken its place. The Sender must then hand
// back that call's result untouched. It may be called at any time.
func (a *Attempt) Covered() bool { return a.handoff.state.Load() == claimed }

// takeClaim makes the call its wrapper's, if it is the request that the wrapper has handed down.
func (r *run) takeClaim(t *Target) {
	a := r.at.within
	if a == nil || r.at.aside {
		return
	}
	h := &a.handoff
	if h.claim == nil || !h.claim.Covers(t) {
		return
	}
	if h.state.CompareAndSwap(unclaimed, claimed); !a.Covered() {
		return
	}
	a.giveWay(nil)
	r.wrapper, r.deadline = a, scope.Earlier(r.deadline, a.GivesUpAt())
	in := h.inside()
	in.mu.Lock()
	defer in.mu.Unlock()
	in.recorder = r.at.recorder
}

// Adopt gives way after the fact, to the latest call inside the attempt whose result the Sender finds
// to be its own. That happens when middleware has rewritten a request, so that no claim could cover it.
func (a *Attempt) Adopt(isOwn func(Inner) bool) {
	in := a.handoff.calls.Load()
	if in == nil || a.Covered() {
		return
	}
	in.mu.Lock()
	others := in.others
	in.mu.Unlock()
	for _, inner := range slices.Backward(others) {
		if isOwn(inner) && a.handoff.state.CompareAndSwap(unclaimed, claimed) {
			in.stops.Note(inner.Stop)
			a.giveWay(&inner)
			return
		}
	}
}

// tellEnclosing tells the attempt that a call of its own was made in how it went, for [Attempt.Adopt].
func (r *run) tellEnclosing() {
	a, l := r.at.within, r.leg
	if a == nil || r.at.aside || r.wrapper != nil {
		return
	}
	inner := Inner{Target: l.target, Stop: l.stop, Usage: l.result().Usage, open: l.open()}
	if l.last != nil {
		inner.ledgers, inner.charged = l.last.ledgers(), l.last.Bill.Charged
	}
	in := a.handoff.inside()
	in.mu.Lock()
	defer in.mu.Unlock()
	in.others = append(in.others[max(len(in.others)+1-maxInsiders, 0):], inner)
}

// giveWay frees all that the attempt holds. A call that was adopted has not spent from the wrapper's
// own budgets, so those are charged for it here.
func (a *Attempt) giveWay(adopted *Inner) {
	a.handoff.gaveWay.Do(func() {
		l, r := a.leg, a.leg.run
		a.ticket.Done(budget.Usage{Input: a.Target.Input}, false) // its turn in the lane stays used
		for _, held := range a.Bill.reservations {
			switch {
			case adopted == nil || slices.Contains(adopted.ledgers, held.in):
				held.Settle(r.ctx, budget.Amount{}, true)
			case adopted.open:
				held.Settle(r.ctx, a.Bill.Estimate, false)
			default:
				held.Settle(r.ctx, adopted.charged, true)
			}
		}
		if s := r.at.Scope; s != nil {
			r.saving.handDown(r)
			r.writing.setUnderWay(r, false)
			s.Count(-one(a.Number == 1), -1)
		}
		l.record(a.Context, Event{Kind: AttemptCovered, Attempt: a})
	})
}

// closeClaim notes that the Sender has returned, after which no call can take the attempt's place.
func (a *Attempt) closeClaim() {
	if !a.handoff.state.CompareAndSwap(unclaimed, closed) {
		a.giveWay(nil) // the inner call may be on another goroutine, and only half-way through it
	}
}

// innerError returns the error of a covered attempt, with the stop of the call that took its place.
func (a *Attempt) innerError() error {
	err := a.Result.Err
	stop, last := a.handoff.inside().stops.Latest()
	if stop == nil || !last && err == nil {
		return err
	}
	a.leg.stop = stop
	return stop.Explain(err)
}

// innerContext returns the context in which the call that took the attempt's place was recorded.
func (a *Attempt) innerContext(ctx context.Context) context.Context {
	in := a.handoff.inside()
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.recorder == nil {
		return ctx
	}
	return WithRecorder(ctx, in.recorder)
}

// relay returns a, which may be nil, or the wrapper above it that relays a stream to the caller, or nil.
func (a *Attempt) relay() *Attempt {
	for a != nil && !a.handoff.claim.Relays() {
		a = a.leg.run.wrapper
	}
	return a
}

// enclosing returns the attempt that is waiting for the call to end, and is not its own wrapper, or nil.
func (r *run) enclosing() *Attempt {
	if r.wrapper != nil {
		return r.wrapper.leg.run.enclosing()
	}
	return r.at.within
}

// holdsLane reports whether a, which may be nil, or an attempt that waits for it may have a place in
// flight in t's lane. Waiting for that place would be waiting for itself.
func (a *Attempt) holdsLane(t *Target) bool {
	return a.holds(func(a *Attempt) bool { return a.Target.Lanes == t.Lanes && a.Target.Key == t.Key })
}

// holdsBudget is holdsLane for a reservation.
func (a *Attempt) holdsBudget(l *budget.Ledger) bool {
	return a.holds(func(a *Attempt) bool { return a.Target.Model != "" && slices.Contains(a.ledgers(), l) })
}

func (a *Attempt) holds(test func(*Attempt) bool) bool {
	for ; a != nil; a = a.leg.run.enclosing() {
		// What a covered attempt's inner call holds is not known here.
		if state := a.handoff.state.Load(); state == claimed || state == unclaimed && test(a) {
			return true
		}
	}
	return false
}

package loop

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/blame"
	"github.com/retrywise-go/retrywise/internal/scope"
)

// A Claim lets a wrapper hand its call down to a layer below it that also runs the loop: a second
// transport, or the transport under a wrapped model. The inner call then does the retrying and the
// counting, and the wrapper's attempt gives way. Any other call made meanwhile is a call of its own.
//
// Middleware between the layers may change the request, and then nobody can tell it from a call made
// on the side until its result comes back. It too runs as a call of its own, and [Attempt.Adopt] gives
// way to it afterwards if that result is the one that the wrapper is handed.
type Claim interface {
	// Match compares inner's request with the one that the wrapper has handed down.
	Match(inner *Target) Match
	// Relays reports whether the wrapper decides what the caller sees of a stream.
	Relays() bool
}

// A Match says whether a call inside an attempt is that attempt's own request.
type Match int

// The matches.
const (
	// Other is any other request.
	Other Match = iota
	// Alike may be the request, changed. It borrows the wrapper's place under MaxAttempts and, if
	// it must, its reservation, so that a budget with room for the call does not need room for it twice.
	Alike
	// Same is that very request, and takes the claim.
	Same
)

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

// insiders is what an attempt knows of the calls inside it. Most attempts have none.
type insiders struct {
	// stops are those of the calls that took its place.
	stops blame.Memory

	mu sync.Mutex
	// recorder is theirs, which may be a task's that the wrapper cannot see.
	recorder Recorder
	// others are the latest calls of their own, and heir the one that was adopted while still open.
	others []Inner
	heir   *run
	// sent is when the call that took its place sent the attempt that is in flight, or zero.
	sent time.Time
}

func (h *handoff) inside() *insiders {
	if h.calls.Load() == nil {
		h.calls.CompareAndSwap(nil, new(insiders))
	}
	return h.calls.Load()
}

// HandDown offers c to the calls made inside the attempt. A Sender calls it before any can be made.
func (a *Attempt) HandDown(c Claim) { a.handoff.claim = c }

// Covered reports whether a call inside the attempt has taken its place. The Sender must then hand
// back that call's result untouched. It may be called at any time.
func (a *Attempt) Covered() bool { return a.handoff.state.Load() == claimed }

// takeClaim makes the call its wrapper's, if it is the request that the wrapper has handed down.
func (r *run) takeClaim(t *Target) {
	a := r.at.within
	if a == nil || r.at.aside || a.handoff.claim == nil {
		return
	}
	h := &a.handoff
	match := h.claim.Match(t)
	if match == Alike && h.state.Load() == unclaimed {
		r.lender = a
	}
	if match != Same || !h.state.CompareAndSwap(unclaimed, claimed) && !a.Covered() {
		return
	}
	h.giveWay(a, true)
	if p := a.Plan(); p != nil {
		p.HandedDown()
	}
	r.wrapper, r.lender, r.deadline = a, a.leg.run.lender, scope.Earlier(r.deadline, a.GivesUpAt())
	in := h.inside()
	in.mu.Lock()
	defer in.mu.Unlock()
	in.recorder = r.at.recorder
}

// giveWay frees what the attempt holds, and its reservations too if release is set.
func (h *handoff) giveWay(a *Attempt, release bool) {
	h.gaveWay.Do(func() {
		r := a.leg.run
		a.ticket.Done(budget.Usage{Input: a.Target.Input}, false) // its turn in the lane stays used
		if release {
			a.Bill.settle(r.ctx, budget.Amount{}, true)
		}
		if s := r.at.Scope; s != nil {
			r.saving.handDown(r)
			r.writing.setUnderWay(r, false)
			s.Count(-one(a.Number == 1), -1)
		}
		a.record(a.Context, AttemptCovered)
	})
}

// close notes that the Sender has returned, after which no call can take the attempt's place.
func (h *handoff) close(a *Attempt) {
	if !h.state.CompareAndSwap(unclaimed, closed) {
		h.giveWay(a, true) // the inner call may be on another goroutine, and only half-way through it
	}
}

// innerError returns the error of a covered attempt, with the stop of the call that took its place.
func (a *Attempt) innerError() error {
	err := a.Result.Err
	if w, ok := err.(withheld); ok { // the wrapper has rejected the inner call's reply
		w.Op, w.Attempts = a.Target.Op, a.Number
		return w.Blocker
	}
	stop, last := a.handoff.inside().stops.Latest()
	if stop == nil || !last && err == nil {
		return err
	}
	a.leg.stop = stop
	return stop.Explain(err)
}

// innerContext returns the context in which the call that took the attempt's place was recorded.
func (h *handoff) innerContext(ctx context.Context) context.Context {
	in := h.inside()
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

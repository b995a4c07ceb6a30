package loop

import (
	"cmp"
	"context"
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/blame"
	"github.com/retrywise-go/retrywise/internal/failover"
	"github.com/retrywise-go/retrywise/internal/writes"
	"github.com/retrywise-go/retrywise/policy"
)

// A Recorder is told what calls do. Package task makes receipts and observers' events of that.
type Recorder interface {
	// Record returns the context for the work that e starts. It must not keep e's pointers.
	Record(ctx context.Context, e Event) context.Context
	// Observed reports whether anyone watches. If not, only what a receipt needs is recorded.
	Observed() bool
	// Shown reports whether the user watches. If not, no request is hashed or described.
	Shown() bool
}

// A Private observer is one that this library adds for itself. It embeds [Privately].
type Private interface{ private() }

// Privately makes an observer [Private].
type Privately struct{}

func (Privately) private() {}

// An EventKind is task.EventKind.
type EventKind string

// The kinds of event.
const (
	CallStarted    EventKind = "call_start"
	CallEnded      EventKind = "call"
	AttemptStarted EventKind = "attempt_start"
	AttemptEnded   EventKind = "attempt"
	AttemptCovered EventKind = "covered"
	WaitStarted    EventKind = "wait"
	LaneHeld       EventKind = "hold"
	FallbackTaken  EventKind = "fallback"
	CallReplayed   EventKind = "replay"
	CallStopped    EventKind = "stop"
)

// A WaitCause is task.WaitCause.
type WaitCause string

// The causes of a wait.
const (
	WaitBackoff WaitCause = "backoff"
	WaitBudget  WaitCause = "budget"
	WaitPace    WaitCause = "pace"
	WaitHold    WaitCause = "hold"
)

// An Event is one thing that happened to a call. A FallbackTaken has only its Move.
type Event struct {
	Kind EventKind
	Call budget.AttemptID
	// Step is the name of the step or the label, and Provider is set under fallback.
	Step, Provider string
	Target         *Target
	// Identity is nil unless the call has failed or is shown.
	Identity *writes.Identity
	// Attempt is the one concerned, or else the latest on this provider, or nil.
	Attempt *Attempt
	// Change is what the caller declared to be different about that attempt.
	Change string

	Cause   WaitCause
	Until   time.Time
	Move    *failover.Move
	Blocker *policy.Blocker
}

// record completes e and tells the call's recorder.
func (l *leg) record(ctx context.Context, e Event) context.Context {
	r := l.run
	if r.at.recorder == nil {
		return ctx
	}
	e.Call, e.Step, e.Target, e.Identity, e.Change = l.id, r.label(), l.target, l.identity, l.retries.change
	if e.Attempt = cmp.Or(e.Attempt, l.last); e.Attempt != nil {
		e.Target = e.Attempt.Target
	}
	if l.offer != nil {
		e.Provider = l.offer.Provider
	}
	return r.at.recorder.Record(ctx, e)
}

// record tells the call's recorder, if it has one, of an event of the attempt.
func (a *Attempt) record(ctx context.Context, kind EventKind) context.Context {
	if a.leg.run.at.recorder == nil {
		return ctx
	}
	return a.leg.record(ctx, Event{Kind: kind, Attempt: a})
}

func (r *run) label() string {
	if step, ok := r.Kind.(*Step); ok {
		return step.Name
	}
	return r.at.label
}

func (l *leg) waiting(cause WaitCause, until time.Time) {
	l.record(l.run.ctx, Event{Kind: WaitStarted, Cause: cause, Until: until})
}

// recordEnd tells observers, once, that the leg has ended in err or in success.
func (l *leg) recordEnd(err error) {
	if l.recorded || !l.run.observed() {
		return
	}
	l.recorded = true
	b := blame.Recordable(err)
	if b != nil && !l.covered() {
		l.record(l.run.ctx, Event{Kind: CallStopped, Blocker: b})
	}
	l.record(l.run.ctx, Event{Kind: CallEnded, Blocker: b})
}

// recordMove records that the call leaves this leg, where its attempts were recorded.
func (l *leg) recordMove(move failover.Move) {
	ctx := l.run.ctx
	if l.covered() {
		ctx = l.last.handoff.innerContext(ctx)
	}
	RecordMove(ctx, move)
}

// RecordMove records a move of work to another provider.
func RecordMove(ctx context.Context, move failover.Move) {
	if at := placeOf(ctx); at.recorder != nil {
		at.recorder.Record(ctx, Event{Kind: FallbackTaken, Move: &move})
	}
}

package task

import (
	"context"
	"reflect"
	"slices"
	"time"

	"github.com/retrywise-go/retrywise/internal/loop"
	"github.com/retrywise-go/retrywise/internal/null"
	"github.com/retrywise-go/retrywise/policy"
)

// An EventKind says what an [Event] reports.
type EventKind string

// The kinds of event. Each that starts something is followed by one that ends it.
const (
	TaskStarted    EventKind = "task_start"
	TaskEnded      EventKind = "task" // Receipt is set, and Blocker if it stopped
	CallStarted    EventKind = "call_start"
	CallEnded      EventKind = "call" // Blocker is set if it stopped
	AttemptStarted EventKind = "attempt_start"
	AttemptEnded   EventKind = "attempt"
	// AttemptCovered ends an attempt that is not counted, because the calls made inside it are.
	AttemptCovered EventKind = "covered"
	WaitStarted    EventKind = "wait"     // a call begins to wait for Cause, until about Until
	LaneHeld       EventKind = "hold"     // Attempt's failure holds or closes its lane until Until
	FallbackTaken  EventKind = "fallback" // Fallback is set
	CallReplayed   EventKind = "replay"   // a checkpoint answered the call, free
	CallStopped    EventKind = "stop"     // Blocker is set
	UsageSettled   EventKind = "usage"    // late usage has replaced Attempt's unknown outcome
)

// A WaitCause is what a call waits for.
type WaitCause string

// The causes of a wait.
const (
	WaitBackoff WaitCause = "backoff" // the hint or the backoff after its own failure
	WaitBudget  WaitCause = "budget"  // other calls' reservations
	WaitPace    WaitCause = "pace"    // its turn in the lane
	WaitHold    WaitCause = "hold"    // a held lane
	WaitPause   WaitCause = "pause"   // a whole batch waits for a limit; the event has no Attempt
)

// An Event is one thing that happened. Like a receipt, it holds no credential, prompt or reply.
type Event struct {
	Kind EventKind
	Time time.Time
	// Task, TaskName and Parent are the task's ID, its name and the ID of the task around it. They
	// are empty outside a task.
	Task, TaskName, Parent string
	// Attempt is the attempt concerned. In the other events of a call it names the call, and
	// describes the latest attempt if there has been one.
	Attempt Attempt
	// Request is set when a model call starts, if its settings are known.
	Request *Request
	Cause   WaitCause
	// Until is zero when it is not known.
	Until    time.Time
	Fallback Fallback
	// Blocker has no Cause, which might hold a provider's text.
	Blocker *policy.Blocker
	Receipt *Receipt
}

// A Request is what a model call asks for, besides its prompt.
type Request struct {
	// Stream is set if the reply is asked for as a stream.
	Stream bool
	// Choices is the number of answers to each prompt, and at least 1.
	Choices int64
	// Seed is nil if the request sets none.
	Seed *int64
}

// An Observer sees events as they happen. Observe is called on the goroutine of the work, and
// from many at once, so it must be quick and safe for concurrent use.
//
// For an event that starts a task, a call or an attempt, the context that Observe returns is used
// for that work and for the event that ends it; that is how a tracer nests its spans. Other
// observers return ctx. An observer that is given to both a task and a transport sees each event once.
type Observer interface {
	Observe(ctx context.Context, e Event) context.Context
}

// Hook returns an [Observer] that calls f with each event.
func Hook(f func(Event)) Observer {
	if f == nil {
		return nil // which a Spec or a Config reports as invalid
	}
	return &hook{f}
}

type hook struct{ f func(Event) }

func (h *hook) Observe(ctx context.Context, e Event) context.Context {
	h.f(e)
	return ctx
}

// WithObservers returns a copy of ctx whose calls, steps and tasks are also seen by these observers,
// inside a task or not. A nil observer is left out.
func WithObservers(ctx context.Context, observers ...Observer) context.Context {
	if len(observers) == 0 {
		return ctx
	}
	outer := recorderOf(ctx)
	return loop.WithRecorder(ctx, &recorder{outer.task, union(outer.observers, observers)})
}

// union returns a and what b adds to it, without changing either.
func union(a, b []Observer) []Observer {
	for _, o := range b {
		if !null.Is(o) && !has(a, o) {
			a = append(slices.Clip(a), o)
		}
	}
	return a
}

// has reports whether o is among the observers. One that cannot be compared never is.
func has(observers []Observer, o Observer) bool {
	return len(observers) > 0 && reflect.ValueOf(o).Comparable() && slices.Contains(observers, o)
}

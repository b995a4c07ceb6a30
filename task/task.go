package task

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/retrywise-go/retrywise/internal/loop"
	"github.com/retrywise-go/retrywise/internal/scope"
)

// A Task is everything under one context: one deadline, one budget and one receipt. It is safe
// for concurrent use.
type Task struct {
	scope    *scope.Scope
	parent   *Task
	recorder recorder

	mu    *sync.Mutex // shared by a whole tree of tasks
	tally tally
}

func newTask(ctx context.Context, c scope.Config, observers []Observer) *Task {
	outer := recorderOf(ctx)
	t := &Task{scope: scope.New(ctx, loop.PositionOf(ctx), c), parent: outer.task}
	t.recorder = recorder{t, union(outer.observers, observers)}
	if t.parent != nil {
		t.mu = t.parent.mu
	} else {
		t.mu = new(sync.Mutex)
	}
	return t
}

// Run runs work as a task, inside the task of ctx if there is one, and returns its receipt, which
// is never nil.
//
// The error is work's own, with any stop in it restored to a policy.Blocker even if a client had
// flattened it to text. After a hard stop, Run reports that stop even if work returned nil.
func Run(ctx context.Context, s Spec, work func(context.Context) error) (*Receipt, error) {
	return run(ctx, &s, s.config(), work)
}

// run is Run for a task that may be an item of a batch, as c says.
func run(ctx context.Context, s *Spec, c scope.Config, work func(context.Context) error) (r *Receipt, err error) {
	t := newTask(ctx, c, s.Observers)
	if err := s.validate(); err != nil {
		return t.finish(ctx, fmt.Errorf("retrywise: task.Spec.%w", err))
	}
	ctx, cancel := t.scope.Bound(ctx)
	defer cancel(nil)
	ctx = t.recorder.emit(ctx, Event{Kind: TaskStarted})
	err = scope.ErrPanicked
	defer func() { r, err = t.finish(ctx, err) }()
	earlier, resumeErr := t.scope.Resume(ctx, cancel)
	if resumeErr != nil {
		return nil, resumeErr
	}
	t.tally.earlier = earlier
	return nil, work(loop.WithScope(ctx, t.scope, &t.recorder))
}

// finish ends the task with the error that its work returned.
func (t *Task) finish(ctx context.Context, err error) (*Receipt, error) {
	err = t.scope.End(ctx, err)
	r := t.Receipt()
	r.StoreError = t.scope.Close(ctx)
	t.recorder.emit(ctx, Event{Kind: TaskEnded, Receipt: r, Blocker: r.Blocker})
	return r, err
}

// Start begins a task whose calls do not come from one function, such as those of a callback
// handler. Attach it to each call with [Task.Context]. It needs no ending, and so cannot have a Store.
func Start(s Spec) (*Task, error) {
	if err := s.validate(); err != nil {
		return nil, fmt.Errorf("retrywise: task.Spec.%w", err)
	}
	if s.Store != nil {
		return nil, errors.New("retrywise: task.Spec.Store needs a task with an end: use task.Run")
	}
	return newTask(context.Background(), s.config(), s.Observers), nil
}

// From returns the task that ctx belongs to, or nil.
func From(ctx context.Context) *Task { return recorderOf(ctx).task }

// ID returns the task's ID.
func (t *Task) ID() string { return t.scope.ID }

// Context returns a copy of ctx whose calls belong to the task.
func (t *Task) Context(ctx context.Context) context.Context {
	return loop.WithScope(ctx, t.scope, &recorder{t, union(t.recorder.observers, recorderOf(ctx).observers)})
}

// WithLabel returns a copy of ctx whose attempts carry label as their Step on the receipt. Inside
// [Do], the step's name is the label.
func WithLabel(ctx context.Context, label string) context.Context { return loop.WithLabel(ctx, label) }

// Repair unlocks the repair share of each budget that the task of ctx spends from, for the rest
// of that task and the tasks inside it. Outside a task it does nothing.
func Repair(ctx context.Context) {
	if s := loop.PositionOf(ctx).Scope; s != nil {
		s.Repair()
	}
}

// Changed declares that something outside the input has changed: a permission was granted, say, or
// a file was fixed. The calls and steps that have failed so far in the task of ctx may then be tried
// afresh. what goes on the receipt, so it should hold no secret.
func Changed(ctx context.Context, what string) {
	if s := loop.PositionOf(ctx).Scope; s != nil {
		s.Book.Declare(what)
	}
}

// Resolve lifts the hard stop of the task of ctx, once the caller has dealt with its cause. It also
// declares that change, as [Changed] does. A write in doubt stays in doubt: only its step's Check,
// or resume.Resolve, lets that same write run again.
func Resolve(ctx context.Context, what string) {
	if s := loop.PositionOf(ctx).Scope; s != nil {
		s.Book.Resolve(what)
	}
}

// Package tool runs the calls that a model asks for, each as a step and by the rules of package turns.
// It is the machinery of package guard and of langchain's tools, and the transport tells it of each
// request and reply.
package tool

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/retrywise-go/retrywise/internal/loop"
	"github.com/retrywise-go/retrywise/internal/scope"
	"github.com/retrywise-go/retrywise/internal/turns"
	"github.com/retrywise-go/retrywise/internal/writes"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/resume"
	"github.com/retrywise-go/retrywise/task"
)

// Config is guard.Config.
type Config[In, Out any] struct {
	Effect     task.Effect
	Attempts   int
	Timeout    time.Duration
	Check      func(ctx context.Context, input In) (output Out, happened bool, err error)
	Failure    func(output Out) error
	Observe    func(message string) Out
	Repeatable bool
}

// A Tool is a function with what is declared about it. It is safe for concurrent use.
type Tool[In, Out any] struct {
	Config[In, Out]
	Name string
	Func func(context.Context, In) (Out, error)

	// Presumed is set if nothing was declared, so that the tool is only presumed to write.
	Presumed bool
	// AgentsOnly is set if a call that no reply is known to have asked for is only a step.
	AgentsOnly bool
	// Again, if not nil, rewords the first result for a model that repeats a write.
	Again func(Out) Out
}

// Call makes one call. a is the agent that has asked for it, or nil if the task must find that out.
func (t *Tool[In, Out]) Call(ctx context.Context, a *turns.Agent, input In) (output Out, err error) {
	if isCut(input) {
		return output, turns.Cut()
	}
	at := loop.PositionOf(ctx)
	action := turns.Action{Tool: t.Name}
	if at.Scope != nil {
		action.Input, err = resume.FingerprintOf(input)
	}
	if at.Scope == nil || err != nil { // the step names an input that has no fingerprint
		output, _, err = t.run(ctx, nil, argument[In]{input, input})
		return output, err
	}
	arg := argument[In]{input, scope.Fingerprinted(action.Input)}
	log, a, circle := t.start(ctx, at.Scope, a, action)
	switch {
	case circle != nil:
		return output, halt(at.Scope, circle)
	case a == nil:
		output, _, err = t.run(ctx, nil, arg)
		return output, err
	}
	var result *resume.Fingerprint
	defer func() { a.Finish(action, result) }()
	if err = at.Scope.Book.Stopped(); err == nil {
		output, err = t.once(ctx, log, a, action, arg)
	}
	if err != nil {
		log.NoteFailure()
	}
	if !t.Repeatable {
		result = fingerprintOf(output, err)
	}
	return output, err
}

// start finds the agent that has asked for an action, if a is nil, and starts the call.
func (t *Tool[In, Out]) start(ctx context.Context, s *scope.Scope, a *turns.Agent, action turns.Action) (*turns.Log, *turns.Agent, *policy.Blocker) {
	fits := func(c turns.Call) bool { return inputOf[In](c) == action.Input }
	if a != nil {
		a.Start(t.Name, fits)
		return s.Turns(), a, nil
	}
	for log := range s.Logs() {
		if a = log.Start(t.Name, fits); a != nil {
			if at := loop.PositionOf(ctx); marks(ctx, at) {
				at.Mark(t.Name).Clear(ctx) // the framework had only refused the calls before this one
			}
			return log, a, nil
		}
	}
	if t.AgentsOnly || loop.TryOf(ctx) != nil { // a step's own code knows what it repeats
		return nil, nil, nil
	}
	a, circle := s.Turns().StartUnseen(ctx, t.Name, fits)
	return s.Turns(), a, circle
}

// once makes a call, unless it is a write that the agent has asked for before.
func (t *Tool[In, Out]) once(ctx context.Context, log *turns.Log, a *turns.Agent, action turns.Action, input argument[In]) (output Out, err error) {
	at := loop.PositionOf(ctx)
	if t.Effect != task.ReadOnly && at.Stored() {
		defer log.Writing()()
		a.Prepare(t.Name, func(calls []turns.Call) { t.expect(at, calls) })
	}
	book := at.Scope.Book
	var own, earlier *turns.Run
	switch {
	case t.Repeatable:
		output, _, err = t.run(ctx, a, input)
		return output, err
	case t.Effect == task.ReadOnly:
		own, earlier = a.Read(action)
	default:
		var stop *policy.Blocker
		if own, earlier, stop = a.Claim(action, t.Presumed, book.Changes()); stop != nil {
			return output, halt(at.Scope, stop)
		}
	}
	if own == nil {
		return t.repeat(ctx, earlier)
	}
	defer close(own.Done)
	own.Failed, own.Err = true, scope.ErrPanicked
	if earlier != nil && stillFails(ctx, earlier, book) {
		output, own.Err = t.repeat(ctx, earlier)
	} else {
		output, own.Failed, own.Err = t.run(ctx, a, input)
	}
	own.Result, own.Changes = output, book.Changes()
	return output, own.Err
}

// ended waits for a run, and reports whether it has ended before ctx.
func ended(ctx context.Context, r *turns.Run) bool {
	select {
	case <-r.Done:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// stillFails waits for a run, and reports whether it has failed with no change since, or ctx has ended.
func stillFails(ctx context.Context, r *turns.Run, book *writes.Book) bool {
	return !ended(ctx, r) || r.Failed && r.Changes == book.Changes()
}

// repeat waits for an earlier run, and returns its result.
func (t *Tool[In, Out]) repeat(ctx context.Context, earlier *turns.Run) (output Out, err error) {
	if !ended(ctx, earlier) {
		return output, ctx.Err()
	}
	if output, _ = earlier.Result.(Out); !earlier.Failed && t.Again != nil {
		output = t.Again(output)
	}
	return output, earlier.Err
}

// expect matches a turn's calls with their records before any of them starts. Otherwise one that an
// earlier run never reached would look like a changed write, beside those that have yet to replay.
func (t *Tool[In, Out]) expect(at scope.Position, calls []turns.Call) {
	if len(calls) < 2 {
		return
	}
	for _, c := range calls {
		defer at.Checkpoints.Claim(t.Name, resume.Write, inputOf[In](c)).Leave()
	}
}

// halt refuses the task's later tools, and its agents' later requests.
func halt(s *scope.Scope, b *policy.Blocker) error {
	s.Book.Halt(b, resume.Fingerprint{})
	s.Turns().NoteFailure()
	return b
}

// inputOf returns the fingerprint of the input that a framework would make of a call.
func inputOf[In any](c turns.Call) resume.Fingerprint {
	var input In
	if text, ok := any(&input).(*string); ok {
		*text = c.Arguments
	} else if json.Unmarshal([]byte(c.Arguments), &input) != nil {
		return resume.Fingerprint{}
	}
	f, _ := resume.FingerprintOf(input) // the zero one fits no call
	return f
}

// isCut reports whether an input is arguments as the model wrote them, and they end in mid-object.
func isCut[In any](input In) bool {
	switch text := any(&input).(type) {
	case *string:
		return turns.IsCut(*text)
	case *json.RawMessage:
		return turns.IsCut(string(*text))
	}
	return false
}

// fingerprintOf returns that of a call's result, or nil if it has none.
func fingerprintOf[Out any](output Out, err error) *resume.Fingerprint {
	f, unreadable := resume.FingerprintOf(output)
	if err != nil {
		f, unreadable = resume.FingerprintOf(err.Error())
	}
	if unreadable != nil || errors.Is(err, context.Canceled) {
		return nil
	}
	return &f
}

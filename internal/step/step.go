// Package step runs an operation of the caller's own in the retry loop. It is the machinery of task.Do.
package step

import (
	"context"
	"crypto/sha256"
	"errors"
	"time"

	"github.com/retrywise-go/retrywise/internal/blame"
	"github.com/retrywise-go/retrywise/internal/checkpoint"
	"github.com/retrywise-go/retrywise/internal/loop"
	"github.com/retrywise-go/retrywise/internal/scope"
	"github.com/retrywise-go/retrywise/internal/writes"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/resume"
)

// A Spec is a valid task.Step, with its defaults filled in.
type Spec struct {
	Name     string
	Input    resume.Fingerprint
	Effect   writes.Effect
	Attempts int
	Timeout  time.Duration
}

// Checks is task.Checks.
type Checks[T any] struct {
	Verify func(ctx context.Context, result T) error
	Check  func(ctx context.Context) (result T, happened bool, err error)
}

var defaultPolicy policy.Table

// Run runs op as a step of the scope of ctx, or of a scope of its own.
func Run[T any](ctx context.Context, spec Spec, checks Checks[T], op func(context.Context) (T, error)) (T, error) {
	in := loop.PositionOf(ctx).Scope
	if in == nil {
		in = scope.New(ctx, scope.Position{}, scope.Config{})
		ctx = loop.WithScope(ctx, in, loop.RecorderOf(ctx))
	}
	s := &sender[T]{judge: judge{Spec: spec, policy: &defaultPolicy}, Checks: checks, op: op}
	s.checkpoints = loop.PositionOf(ctx).Checkpoints
	if in.Policy != nil {
		s.policy = in.Policy
	}
	s.kind = loop.Step{Name: spec.Name, Attempts: spec.Attempts, Checks: checks.Check != nil, Voice: s}
	s.target = loop.Target{Op: "step " + spec.Name, Policy: s.policy, Sender: s, Checkpoint: s}
	_, err := loop.Run(ctx, loop.Call{Kind: &s.kind, Effect: spec.Effect, Targets: &s.target})
	return s.result, err
}

// A sender makes the tries of one step, one after another.
type sender[T any] struct {
	judge
	Checks[T]
	op          func(context.Context) (T, error)
	kind        loop.Step
	target      loop.Target
	checkpoints *checkpoint.Scope

	unsure bool  // Check must speak before the write is made again
	err    error // the last try's
	result T
}

func (s *sender[T]) LastError() error { return s.err }

func (s *sender[T]) Identify(loop.Effort) writes.Identity {
	return writes.Identity{Signature: sha256.Sum256(append(s.Input[:], s.Name...))}
}

func (s *sender[T]) Fingerprint() (resume.Fingerprint, bool) { return s.Input, true }

func (s *sender[T]) Replay(output []byte) (loop.Result, bool) {
	if held, ok := s.checkpoints.Held(output); ok {
		result, fits := held.(*T)
		if fits {
			s.result = *result
		}
		return loop.Result{}, fits
	}
	result, err := checkpoint.Decode[T](output)
	if err == nil {
		s.result = result
	}
	return loop.Result{}, err == nil
}

func (s *sender[T]) Send(a *loop.Attempt) loop.Result {
	r := s.try(a)
	if s.err = r.Err; blame.IsOwn(r.Err) {
		s.err = errors.Unwrap(r.Err)
		a.Try.Trail().Drop(a) // another try must not be given the same replies
	}
	return r
}

func (s *sender[T]) try(a *loop.Attempt) loop.Result {
	if s.Check == nil || s.Effect.Repeatable() {
		r, _ := s.run(a)
		return r
	}
	// Ask again just before a repeat, as a slow server may have finished in the meantime.
	asked := s.unsure || a.InDoubt()
	if asked {
		a.Reason = loop.Verification
		if r, settled := s.check(a, ownFailure(ruleUnchecked, nil)); settled {
			return r
		}
	}
	r, opFailed := s.run(a)
	r.Cleared = asked
	unrepeatable := r.Final && r.Failure.Class.Transient() && r.Inner == nil
	if !opFailed || !r.Doubt && !unrepeatable {
		return r
	}
	if checked, settled := s.check(a, r); settled {
		return checked
	}
	r.Doubt, r.Cleared, r.Final, r.Reason, s.unsure = false, true, !r.Failure.Class.Transient(), loop.Verification, true
	return r
}

// run calls the operation once, and reports whether it returned an error.
func (s *sender[T]) run(a *loop.Attempt) (_ loop.Result, opFailed bool) {
	var ctx context.Context = a
	if s.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(a, s.Timeout)
		defer cancel()
	}
	result, err := s.op(ctx)
	// Some clients end a cancelled stream with the text so far, and no error. A try that is known to
	// have changed state stands even so, since its result is the record of that.
	if err == nil && a.Try.Streamed() && !a.Try.ChangedState() {
		err = ctx.Err()
	}
	if err != nil {
		return s.failed(a, err), true
	}
	return s.accept(a, result), false
}

// check asks whether the write happened. Unless it did not, that settles the try, whose failure
// so far is r.
func (s *sender[T]) check(a *loop.Attempt, r loop.Result) (_ loop.Result, settled bool) {
	result, happened, err := s.Check(loop.Checking(a))
	switch {
	case err != nil:
		r.Err, r.Doubt = errors.Join(r.Err, err), true
		return r, true
	case happened:
		a.Reason = loop.Verification
		a.Try.Vouch()
		return s.accept(a, result), true
	}
	return r, false
}

// accept verifies a result, and readies it for the store.
func (s *sender[T]) accept(a *loop.Attempt, result T) loop.Result {
	if s.Verify != nil {
		if err := s.Verify(loop.Checking(a), result); err != nil {
			r := ownFailure(ruleUnverified, err)
			r.Reason, r.Doubt = loop.Verification, s.Effect != writes.ReadOnly
			return r
		}
		a.Try.Vouch()
	}
	s.result = result
	if !a.Saves() {
		return loop.Result{}
	}
	output, err := checkpoint.Encode(result)
	if err != nil {
		output = s.checkpoints.Hold(new(result))
	}
	if output == nil {
		r := ownFailure(ruleUnstorable, err)
		r.Doubt = s.Effect != writes.ReadOnly
		return r
	}
	return loop.Result{Output: output}
}

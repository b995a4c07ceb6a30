package task

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/retrywise-go/retrywise/internal/loop"
	"github.com/retrywise-go/retrywise/internal/scope"
	"github.com/retrywise-go/retrywise/internal/step"
	"github.com/retrywise-go/retrywise/internal/writes"
	"github.com/retrywise-go/retrywise/resume"
)

// An Effect says what a step does to the world, and so when it is safe to repeat.
type Effect int

// The effects.
const (
	// Write is a change of state about which nothing is declared. It is never repeated.
	Write Effect = iota
	// AtomicWrite is one request that its server refuses whole. It is repeated after a 429 or a 503,
	// or if it was never sent.
	AtomicWrite
	// Keyed is a write that sends [IdempotencyKey]. It is repeated after any transient failure.
	Keyed
	// ReadOnly changes nothing. It is repeated after any transient failure.
	ReadOnly
)

// String returns the effect's name.
func (e Effect) String() string {
	if e < Write || e > ReadOnly {
		return fmt.Sprintf("Effect(%d)", int(e))
	}
	return [...]string{"Write", "AtomicWrite", "Keyed", "ReadOnly"}[e]
}

// A Step describes one operation for [Do].
type Step struct {
	// Name appears in stops and on receipts, so it should hold no secret.
	Name string
	// Input is all that the result depends on. Only its fingerprint is kept (see
	// [resume.FingerprintOf]); it tells identical steps from others, and finds the step's checkpoint.
	Input  any
	Effect Effect
	// Key, if set, identifies the step in place of Input.
	Key string
	// Attempts is the most tries. The default is 3.
	Attempts int
	// Timeout limits each try. 0 leaves only the task's deadline.
	Timeout time.Duration
}

const defaultStepAttempts = 3

// fingerprint checks the step, and returns the fingerprint of its input.
func (s *Step) fingerprint() (resume.Fingerprint, error) {
	var problem string
	switch {
	case s.Effect < Write || s.Effect > ReadOnly:
		problem = fmt.Sprintf("Effect is %d, which is not an effect", s.Effect)
	case s.Attempts < 0:
		problem = fmt.Sprintf("Attempts is negative (%d)", s.Attempts)
	case s.Timeout < 0:
		problem = fmt.Sprintf("Timeout is negative (%v)", s.Timeout)
	case s.Key != "":
		return sha256.Sum256([]byte("key:" + s.Key)), nil
	default:
		f, err := scope.FingerprintOf(s.Input)
		if err != nil {
			err = fmt.Errorf("%w (Input of step %q)", err, s.Name)
		}
		return f, err
	}
	return resume.Fingerprint{}, fmt.Errorf("retrywise: step %q: %s", s.Name, problem)
}

// Checks tell [DoChecked] what it cannot see for itself. Either may be nil.
type Checks[T any] struct {
	// Verify must accept the result, or it is neither returned nor saved. A ReadOnly or Keyed step
	// is then tried again; any other write is in doubt.
	Verify func(ctx context.Context, result T) error
	// Check says whether a write in doubt happened, and if so gives its result. If it did not, the
	// step is tried again. If Check fails, the write stays in doubt. [IdempotencyKey] works in it.
	Check func(ctx context.Context) (result T, happened bool, err error)
}

// Do runs op as a step of the task of ctx, or by itself outside any task, and retries it as far as
// its Effect allows.
//
// An error is transient if it is a network failure, or names an HTTP 408, 429 or 5xx. Any other is a
// failed assumption and is not retried, unless op marks it with [Retry]. If the failure came from a
// call that has had its own retries, the step adds none. A stream that was cut has had none.
// A try that streams a model's reply fails if its context ends before it returns, unless it has made
// a write through the transport or a step.
//
// Do's error holds a [policy.Blocker] and op's last error. If the step's retries are spent, it is in
// doubt, or it has failed the same way twice, the task comes to a hard stop: it refuses further
// writes, and [Run] reports the stop.
//
// In a task with a store, the result is saved as JSON. If it would not read back unchanged, Do
// returns it with an error.
func Do[T any](ctx context.Context, s Step, op func(context.Context) (T, error)) (T, error) {
	return DoChecked(ctx, s, Checks[T]{}, op)
}

// DoChecked is [Do] with checks.
func DoChecked[T any](ctx context.Context, s Step, checks Checks[T], op func(context.Context) (T, error)) (result T, err error) {
	input, err := s.fingerprint()
	if err != nil {
		return result, err
	}
	spec := step.Spec{
		Name: s.Name, Input: input, Effect: writes.Effect(s.Effect),
		Attempts: cmp.Or(s.Attempts, defaultStepAttempts), Timeout: s.Timeout,
	}
	return step.Run(ctx, spec, step.Checks[T](checks), op)
}

// IdempotencyKey returns the key that the step of ctx should send with its write, or "" outside a
// step. It is the same across retries, and across restarts of a task with an ID. It differs between
// steps, and between two identical steps of which the first succeeded.
func IdempotencyKey(ctx context.Context) string {
	if try := loop.TryOf(ctx); try != nil {
		return try.Key
	}
	return ""
}

// Retry marks a step's error as one that another try can cure, for the given reason: Backoff for a
// transient failure that [Do] would not recognise, Regeneration for output that should be made again,
// or Correction for input that op will correct with the help of [LastError]. A write is still
// repeated only if that is safe: Keyed for any reason, and AtomicWrite for a Correction. Retry of nil
// is nil.
func Retry(why Reason, err error) error {
	if err == nil {
		return nil
	}
	return step.RetryError{Err: err, Why: loop.Reason(why)}
}

// LastError returns the error of the previous try of the step of ctx, or nil on its first.
func LastError(ctx context.Context) error {
	if try := loop.TryOf(ctx); try != nil {
		return try.Previous
	}
	return nil
}

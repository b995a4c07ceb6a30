package loop

import (
	"errors"
	"fmt"

	"github.com/retrywise-go/retrywise/internal/blame"
	"github.com/retrywise-go/retrywise/internal/writes"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/resume"
)

// A Step is the [Kind] of an operation of the caller's own. It must run in a scope, and each of its
// attempts is a [Try].
type Step struct {
	Name string
	// Attempts is the most tries.
	Attempts int
	// Checks is set if it can find out whether a write in doubt happened.
	Checks bool
	Voice  StepVoice
}

// A StepVoice puts a step's failures into words.
type StepVoice interface {
	// Describe rewords a stop that follows the given result.
	Describe(b *policy.Blocker, last *Result)
	// LastError returns the error of the latest try as the caller's operation gave it, or nil.
	LastError() error
}

func (k *Step) standing(at *place, effect writes.Effect) standing {
	changes := effect != writes.ReadOnly
	return standing{
		writes: changes, needed: changes, polling: !changes, isStep: true, checks: k.Checks,
		keeper: at.Scope.Book, // a step's name and input mean something only in its own task
	}
}

func (k *Step) record(_ *place, effect writes.Effect) (string, resume.Kind) {
	return k.Name, recordKind(effect, resume.Read)
}

func (k *Step) prepare(a *Attempt) { a.Try = newTry(a, k) }

func (k *Step) allowance(l *leg) (allowed int, spent bool) {
	allowed = 1
	if last := l.result(); last.Failure.Class.Transient() || last.Reason != "" {
		allowed = k.Attempts
	}
	return allowed, l.attempts >= allowed
}

func (k *Step) describe(b *policy.Blocker, last *Result) { k.Voice.Describe(b, last) }

func (*Step) complete(s *blame.Stop, l *leg) {
	again := l.precedent.earlier != nil && l.last != nil && l.precedent.earlier.Fingerprint == l.last.Fingerprint()
	if b := s.Blocker; again && b.Stop == policy.StopTerminal {
		b.Stop, b.Unchanged = policy.StopRepeat, "the input and the failure"
		b.Reason += " for the second time"
	}
}

// stopped brings the task to a hard stop, if the step's state calls for one.
func (k *Step) stopped(r *run, err error) error {
	l, own := r.leg, k.Voice.LastError()
	switch {
	case l.stop != nil:
	case own == nil: // it was cancelled
		return err
	case errors.Is(own, err):
		return own
	default:
		return fmt.Errorf("%w, after: %w", err, own)
	}
	b, err := l.stop.Blocker, l.stop.Explain(own)
	state := writes.StateOf(b)
	nested := r.at.try != nil && r.at.try.at.Scope == r.at.Scope
	if !state.Halts || nested && !state.Escapes {
		return err
	}
	var poll resume.Fingerprint
	if r.standing.polling && b.Stop == policy.StopRepeat && blame.IsOwn(l.result().Err) {
		poll = l.identity.Signature
	}
	r.at.Scope.Book.Halt(err, poll)
	return err
}

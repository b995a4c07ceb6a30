package step

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/retrywise-go/retrywise/internal/blame"
	"github.com/retrywise-go/retrywise/internal/classify"
	"github.com/retrywise-go/retrywise/internal/loop"
	"github.com/retrywise-go/retrywise/internal/writes"
	"github.com/retrywise-go/retrywise/policy"
)

// The rules that give a step's own failures their class.
const (
	ruleAssumption = "failed assumption"
	ruleUnverified = "failed verification"
	ruleUnstorable = "result cannot be stored"
	ruleUnchecked  = "failed check"
	ruleCancelled  = "cancelled"
)

// A RetryError is an error that the caller has marked as one that another try can cure.
type RetryError struct {
	Err error
	Why loop.Reason
}

func (e RetryError) Error() string { return e.Err.Error() }
func (e RetryError) Unwrap() error { return e.Err }

// A judge says what a step's errors mean.
type judge struct {
	Spec
	policy *policy.Table
}

func ownFailure(rule string, err error) loop.Result {
	r := loop.Result{Failure: policy.Failure{Class: policy.Invalid, Rule: rule}}
	if err != nil {
		r.Err = blame.OwnError{Err: err}
	}
	return r
}

// failed returns the result of a try whose operation returned err.
func (j *judge) failed(a *loop.Attempt, err error) loop.Result {
	inner := innerStop(a.Try, err)
	r := j.classify(a, inner, err)
	if inner != nil {
		r.Quote = &inner.Quote
	}
	r.Judge(j.Effect.After(fate(a.Try, inner, &r, err)))
	r.Final = r.Final || a.Try.RepeatsAWrite()
	return r
}

// innerStop returns the stop inside the try that err stands for, or nil. A limit or an outage that
// ended the try's last call is taken to be the cause, however the error words it.
func innerStop(try *loop.Try, err error) *blame.Stop {
	if s := try.Stops.Find(err); s != nil {
		return s
	}
	if s, last := try.Stops.Latest(); last && writes.StateOf(s.Blocker).Halts {
		return s
	}
	return nil
}

// classify gives a try's error its class. inner is the stop inside the try that err stands for, or nil.
func (j *judge) classify(a *loop.Attempt, inner *blame.Stop, err error) loop.Result {
	r := loop.Result{Err: err}
	marked, isMarked := errors.AsType[RetryError](err)
	switch {
	case isMarked && marked.Why != loop.Backoff:
		r = ownFailure(string(marked.Why), err)
		r.Reason = marked.Why
	case inner != nil && j.ownsRetry(inner):
		r.Failure, r.Relayed = inner.Failure, true
	case inner != nil:
		j.relay(&r, a, inner)
	case errors.Is(err, context.Canceled) || a.Err() != nil:
		r.Failure, r.Final = policy.Failure{Class: policy.Unavailable, Rule: ruleCancelled}, true
	default:
		r.Failure = j.policy.ClassifyError(err, time.Now())
		if isMarked && !r.Failure.Class.Transient() {
			r.Failure = policy.Failure{Class: policy.Unavailable, Rule: "marked transient"}
		}
		if r.Failure.Class == "" {
			r.Failure = policy.Failure{Class: policy.Invalid, Rule: ruleAssumption}
		}
		if r.Failure.Class == policy.Invalid {
			r.Err = blame.OwnError{Err: err}
		}
	}
	return r
}

// ownsRetry reports whether an inner call has left its retry to the step.
func (j *judge) ownsRetry(inner *blame.Stop) bool {
	return inner.Declined || inner.Cut && j.Effect.Repeatable()
}

// relay makes r the failure of an inner call that has had its retries. The step adds none, unless it
// was only this try's own Timeout that ended them.
func (j *judge) relay(r *loop.Result, a *loop.Attempt, inner *blame.Stop) {
	b := inner.Blocker
	r.Failure = policy.Failure{Class: b.Class, Status: inner.Failure.Status, ReadyAt: b.ReadyAt, ReadySource: b.ReadySource}
	hasTime := a.GivesUpAt().IsZero() || time.Until(a.GivesUpAt()) > 2*loop.DeadlineMargin
	ownTimeout := b.Stop == policy.StopDeadline && j.Timeout > 0 && hasTime
	if !ownTimeout {
		r.Inner, r.Relayed = inner, true
	}
	switch {
	case b.Class != "":
	case ownTimeout:
		r.Failure = policy.Failure{Class: policy.Unavailable, Rule: "timeout", Silent: true}
	default:
		r.Failure.Class, r.Failure.Rule = policy.Unavailable, string(b.Stop)
	}
}

// fate says what is known of a try that failed with err, which has been classified as r.
func fate(try *loop.Try, inner *blame.Stop, r *loop.Result, err error) writes.Fate {
	f := &r.Failure
	// Whatever the words of a 5xx say, the server may have got part of the way.
	partWay := f.Status >= 500 && f.Status != http.StatusNotImplemented
	doubtful := f.Class.Transient() || partWay
	if r.Inner != nil || inner != nil && f.Status != 0 {
		doubtful = inner.Doubt // the call that met the failure knows best
	}
	overloaded := f.Status == http.StatusServiceUnavailable
	switch {
	case try.ChangedState(), inner == nil && soundsLost(f, err):
		return writes.Lost
	case f.Unsent, f.Class == policy.Throttled && !partWay, overloaded && !doubtful:
		return writes.Refused
	case overloaded:
		return writes.Overloaded
	case doubtful:
		return writes.Lost
	case r.Reason == loop.Correction:
		return writes.Correctable
	}
	return writes.Rejected
}

// soundsLost reports whether an error that reads as a refusal also tells of a reply that never came.
// That is too little to retry on, and enough to leave a write in doubt.
func soundsLost(f *policy.Failure, err error) bool {
	refusal := f.Rule == ruleAssumption || f.Class == policy.Throttled
	return refusal && !f.Unsent && classify.SoundsLost(err.Error())
}

// Describe words a step's stop, where the words for a provider's failure do not fit.
func (j *judge) Describe(b *policy.Blocker, last *loop.Result) {
	f, inDoubt := &last.Failure, b.Stop == policy.StopInDoubt
	if b.Attempts > 1 || inDoubt {
		b.Unchanged = "the step's input"
	}
	own := f.Class == policy.Invalid && f.Status == 0
	askedAgain := own && last.Reason != ""
	switch {
	case f.Rule == ruleUnstorable:
		b.Reason, b.Next = "gave a result that cannot be stored", "return a type that survives JSON unchanged"
	case f.Rule == ruleUnverified && inDoubt:
		b.Reason = "ran, but its result failed verification"
	case f.Rule == ruleUnchecked:
		b.Reason = "was started before, and its Check could not tell whether it happened"
	case f.Rule == ruleCancelled && inDoubt:
		b.Reason = "was interrupted, so the write may or may not have happened"
	case own && inDoubt:
		b.Reason = "failed, and may have changed state"
	case askedAgain && last.Final && !j.Effect.Repeatable():
		b.Reason = "asked for another try (" + f.Rule + "), but is a write"
		b.Next = "declare its Effect as task.ReadOnly if it changes nothing"
	case askedAgain && b.Stop == policy.StopAttempts:
		b.Reason, b.Next = "failed on each try ("+f.Rule+")", "change what it asks for, or raise its Attempts"
	case own:
		b.Reason, b.Next = "failed ("+f.Rule+")", "correct the cause, and declare that with task.Changed"
	case b.Stop == policy.StopAttempts && last.Final && j.Effect == writes.Write:
		b.Reason += ", and an undeclared write is never repeated"
		b.Next += ", or declare the step's Effect"
	}
}

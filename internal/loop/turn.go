package loop

import (
	"errors"

	"github.com/retrywise-go/retrywise/internal/failover"
	"github.com/retrywise-go/retrywise/internal/writes"
	"github.com/retrywise-go/retrywise/policy"
)

// ModelRecord is the name of a model call's checkpoint.
const ModelRecord = "model call"

// ReadOnly reports whether t, which may be nil, is the try of a step that changes nothing.
func (t *Try) ReadOnly() bool { return t != nil && t.effect == writes.ReadOnly }

// A withheld is the error of a reply that came whole, and must not reach the caller.
type withheld struct{ *policy.Blocker }

// Withhold makes r the failure of a reply whose tool calls must not run. The call stops as b says.
func (r *Result) Withhold(b *policy.Blocker) {
	r.Failure, r.Err, r.Final = policy.Failure{Class: policy.Invalid, Rule: "tool calls withheld"}, withheld{b}, true
}

// Reject makes r the failure of a reply that the caller's check has rejected with err.
func (r *Result) Reject(err error) {
	r.Failure, r.Err, r.Final = policy.Failure{Class: policy.Invalid, Rule: "rejected"}, withheld{failover.Rejection("", 0, err)}, true
}

// Rejected reports whether r is such a failure.
func (r *Result) Rejected() bool {
	w, ok := r.Err.(withheld)
	return ok && errors.Is(w.Cause, failover.ErrRejected)
}

func (modelCall) describe(b *policy.Blocker, last *Result) {
	if w, ok := last.Err.(withheld); ok {
		attempts := b.Attempts
		*b = *w.Blocker
		b.Attempts = attempts
	}
}

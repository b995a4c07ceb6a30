package task

import (
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/policy"
)

// An Outcome is how a task ended.
type Outcome string

// The outcomes.
const (
	// Running is the outcome on a receipt taken before the task's end.
	Running Outcome = "running"
	// Done means that the work returned nil and nothing is left open.
	Done Outcome = "done"
	// Failed means that the task ended in an error, and what it did is known.
	Failed Outcome = "failed"
	// Unverified means that a write may or may not have happened, or that the work returned nil
	// although its last call was stopped.
	Unverified Outcome = "unverified"
)

// A Receipt says what a task and the tasks inside it did and spent. It holds categories, hashes
// and counts, and never a credential, a prompt or a reply. It prints as a table.
type Receipt struct {
	ID, Name string
	Tenant   string `json:",omitempty"`
	Outcome  Outcome
	// Blocker is the stop that ended the task, without its Cause, or nil.
	Blocker *policy.Blocker
	// Took is the time from the task's start. Waited adds up the waits of all its calls.
	Took, Waited time.Duration

	// Calls counts calls and steps, and Attempts their attempts. A step that only makes calls is
	// counted through them. Replays counts those that a checkpoint answered, with no attempt.
	Calls, Attempts, Replays int
	// Writes counts the writes that happened, or may have, in this run or the one it replays.
	Writes int

	// Tokens and Cost are what this run is charged, Unknown included.
	Tokens int64
	Cost   budget.Money
	// Unknown is the estimate for the UnknownAttempts that gave no usage and may have been billed,
	// including any that had not ended when the receipt was taken.
	Unknown         budget.Amount
	UnknownAttempts int
	// Unpriced counts the attempts that used tokens but add nothing to Cost, for lack of a price.
	Unpriced int
	// Earlier is what earlier runs of this ID were charged. It counts against the budget.
	Earlier budget.Amount
	// Ceiling is the task's own budget, repair share included. A zero field has no cap.
	Ceiling budget.Amount

	// Log lists the attempts and replays in the order that they ended. Past 1,000 it keeps the
	// first 100 and the latest 900, and Omitted counts the rest. The totals stay exact.
	Log     []Attempt
	Omitted int
	// FirstFailure is the first attempt that failed, or nil.
	FirstFailure *Attempt
	Fallbacks    []Fallback
	// StoreError is set if the store missed a checkpoint. A rerun then pays for that reply again, or
	// finds that write in doubt.
	StoreError error `json:"-"`

	task *Task
}

// An Attempt is one line of a receipt.
type Attempt struct {
	// ID names the attempt, and Call the call that it belongs to. Number counts from 1 in that call.
	ID, Call budget.AttemptID
	Number   int
	// Task is the ID of the innermost task, and Step the name of the step or the label.
	Task, Step string
	// Op is the model, the method and host of any other request, or the step.
	Op string
	// Model and Operation ("chat", "embeddings") are set for a model call, and Provider under fallback.
	Model, Operation, Host, Provider string
	// Member names the member of a pool that it was sent to.
	Member string `json:",omitempty"`

	// Start is when it was sent. Waited is the time before that, since the call's start or its last attempt.
	Start        time.Time
	Waited, Took time.Duration
	// Reason is why it was tried again, and is empty for a first try. Change is what the caller
	// declared with [Changed].
	Reason Reason
	Change string

	// Class is empty for a success. Status, Code and Rule are those of the [policy.Failure].
	Class      policy.Class
	Status     int
	Code, Rule string
	// ReadyAt is when the provider said that a retry could work, or zero.
	ReadyAt time.Time

	// Capped is set if the reply reached its output cap. It is complete all the same.
	Capped bool
	// Port is the server's, even if Host leaves it out. It is set only when there is an observer.
	Port uint16
	// Empty is set if the model ended its turn with no text, reasoning or tool call. That is an answer too.
	Empty bool

	Charge Charge
	// Usage is what was reported or estimated. Tokens and Cost are what is charged; Cost counts only
	// if Priced is set.
	Usage  budget.Usage
	Tokens int64
	Cost   budget.Money
	Priced bool

	// Signature is the same for identical requests, and Prompt for identical bodies. Both are hashes,
	// and are set after a failure or when there is an observer.
	Signature, Prompt string
	// Fingerprint is the same for failures of one kind on one operation.
	Fingerprint string
	// Partial is the hash of the output that a truncated attempt had delivered.
	Partial string
}

// A Fallback is one move of work from a provider to another.
type Fallback struct {
	From, To string
	// Class is the failure that caused the move. It is empty if an earlier run made the move.
	Class policy.Class
}

// A Charge says how an attempt's usage is known.
type Charge string

// The charges.
const (
	Free      Charge = ""          // it was refused, or is not a model call
	Reported  Charge = "reported"  // the provider gave its usage
	Estimated Charge = "estimated" // it succeeded with no usage, and what it delivered was estimated
	Unknown   Charge = "unknown"   // it was cut or timed out, and stays charged at its reservation
	Replayed  Charge = "replayed"  // a checkpoint answered, free
)

// A Reason is what changed between one attempt and the next.
type Reason string

// The reasons.
const (
	Backoff      Reason = "backoff"      // time passed
	Regeneration Reason = "regeneration" // the output is made again
	Correction   Reason = "correction"   // the input was corrected
	Verification Reason = "verification" // a check rejected the result, or found that a write had not happened
	Declared     Reason = "declared"     // the caller declared a change, or the credential changed
	Race         Reason = "race"         // another attempt had been silent, and was still in flight
)

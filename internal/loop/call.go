package loop

import (
	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/blame"
	"github.com/retrywise-go/retrywise/internal/failover"
	"github.com/retrywise-go/retrywise/internal/lane"
	"github.com/retrywise-go/retrywise/internal/ratelimit"
	"github.com/retrywise-go/retrywise/internal/scope"
	"github.com/retrywise-go/retrywise/internal/writes"
	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/resume"
)

// A Call is what was asked for. The loop never changes it.
type Call struct {
	// Kind says how the call answers to its task.
	Kind   Kind
	Effect writes.Effect
	// Targets says where its attempts can go.
	Targets Targets
	// Plan lists the providers that could serve it. It is valid, or nil if there is only one.
	Plan *failover.Plan
	// Memo remembers the provider for a rerun. It is nil unless the call's checkpoints differ by provider.
	Memo *scope.Memo
	// Lapse is nil unless the request goes stale while the call waits.
	Lapse *Lapse
}

// Targets gives the loop a target before each attempt.
type Targets interface {
	// Target returns where the next attempt on a provider goes. provider is its place in the call's
	// Plan, or 0. The loop does not change the result.
	Target(provider int) *Target
}

// A Target is one place where an attempt can go.
type Target struct {
	// Op names it in stops and on receipts, and must hold no secret. Host is empty if it is unknown.
	Op, Host string
	// Policy is the decision table, and is not nil.
	Policy *policy.Table
	// Sender addresses the call to it.
	Sender Sender
	// Checkpoint, if not nil, finds and replays the call's saved result.
	Checkpoint Checkpoint

	// Model names the model that bills the attempt, or is empty if nothing does.
	Model string
	// Operation is "chat", "embeddings" or another of OpenTelemetry's names.
	Operation string
	Demand
	// Body is the caller's request if it is in memory, by which a wrapper can know it as its own.
	Body []byte
	// Budget, if not nil, is spent from besides the task's budgets.
	Budget *budget.Ledger
	// Lanes, if not nil, paces the attempt in the lane Key.
	Lanes *lane.Lanes
	Key   pace.Key
	// Pool, if not nil, has the targets that take this one's attempts in its place.
	Pool *Pool
}

// Target makes t the only target of a call.
func (t *Target) Target(int) *Target { return t }

// A Demand is what an attempt asks of a model.
type Demand struct {
	// Input is the estimated input, and Cap the output cap or 0.
	Input, Cap int64
	// Counted is set if Input is exact.
	Counted bool
	// NoOutput is set for an embedding.
	NoOutput bool
	// Streams is set if the reply is asked for as a stream.
	Streams bool
}

// A Sender makes the attempts on one target.
type Sender interface {
	// Send tries once. It must use a as the context of whatever it calls, and return by its deadline.
	Send(a *Attempt) Result
	// Identify tells the call from others. It is called only if the call fails, another has, or there
	// is an observer, and may be called again with more effort if the signature is still unknown.
	Identify(Effort) writes.Identity
}

// An Effort says how far a Sender should go, above all to read a body that is not in memory.
type Effort int

// The efforts.
const (
	Glance  Effort = iota // it reads nothing, and may leave out the variant, which observers are not shown
	AtHand                // it reads nothing
	Finite                // it reads a body that is known to end
	AnyBody               // it reads any body, since a repeat of the request would do harm
)

// A Checkpoint ties a call to its saved result. Targets that share one share that result.
type Checkpoint interface {
	// Fingerprint returns the canonical input under which the result is saved, or false if it cannot be.
	Fingerprint() (resume.Fingerprint, bool)
	// Replay makes a result of a saved [Result.Output], and reports whether it could.
	Replay(output []byte) (Result, bool)
}

// A Reply is what an attempt has for the caller, such as a response. Only its Sender looks inside.
type Reply interface {
	// Discard frees a reply that the caller will not get.
	Discard()
}

// A LimitsReply is a [Reply] that may tell of the provider's limits. It is asked before the caller has it.
type LimitsReply interface {
	Limits() ratelimit.Observed
}

// A Result is how an attempt went. The zero Result is a success that cost nothing.
type Result struct {
	// Reply may be nil, and a failure may have one.
	Reply Reply

	// Failure has a Class if the attempt failed, and Err is then the underlying error, or nil.
	Failure policy.Failure
	Err     error
	Quote   *blame.Quote // nil if there is none
	// Inner is the stop of a call inside the attempt that has had its own retries, if that is why it
	// failed.
	Inner *blame.Stop
	// Reason is why another attempt could succeed, if not because time has passed.
	Reason Reason
	// Partial is the hash of the output that a truncated attempt delivered.
	Partial string

	// Relayed says that the failure is an inner call's, and so is on the receipt already.
	Relayed bool
	// Final forbids another attempt.
	Final bool
	// Doubt says that the attempt may have changed state, and Cleared that no earlier one did.
	Doubt, Cleared bool
	// Redirected says that a request did nothing, and is to be made again at another address.
	Redirected bool
	// Begun says that output had reached the caller, so that a failure can neither be retried nor moved.
	Begun bool
	// Open says that the reply is still arriving. [Run] returns, and [Attempt.Finish] ends the call.
	Open bool
	// Capped says that the reply reached its output cap.
	Capped bool
	// Empty says that the model ended its turn with no output.
	Empty bool

	// Charge says how Usage is known. An Unknown attempt is charged its reservation, or Usage if
	// that is more or the caller gave up reading its output.
	Charge Charge
	Usage  budget.Usage

	// Output is the result to checkpoint, if [Attempt.Saves].
	Output []byte
	// AnsweredBy names the alternate that gave a replayed reply, if one did.
	AnsweredBy string
}

// Failed reports whether the attempt failed.
func (r *Result) Failed() bool { return r.Failure.Class != "" }

// Judge applies the verdict on a failed write.
func (r *Result) Judge(v writes.Verdict) { r.Final, r.Doubt = r.Final || !v.Repeat, v.Doubt }

// A Charge is task.Charge.
type Charge string

// The charges.
const (
	Free      Charge = ""
	Reported  Charge = "reported"
	Estimated Charge = "estimated"
	Unknown   Charge = "unknown"
	Replayed  Charge = "replayed"
)

// A Reason is task.Reason.
type Reason string

// The reasons that the loop acts on.
const (
	Backoff      Reason = "backoff"
	Correction   Reason = "correction"
	Verification Reason = "verification"
	Declared     Reason = "declared"
	Race         Reason = "race"
)

// An Outcome is what a call leaves for its caller, with an error or without.
type Outcome struct {
	// Provider is the place in the call's Plan of the one that answered, or whose stop is returned.
	Provider int
	FellBack bool
	// Reply is that of the last attempt on that provider, or nil.
	Reply Reply
	// Earlier is the last reply from before the call was handed back, if its stop dates from then. It is only to be read.
	Earlier Reply
	// Covered is set if that attempt turned out to wrap another call, which did the retrying and the
	// counting. Its reply must go back untouched.
	Covered bool
}

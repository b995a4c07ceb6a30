package task

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/checkpoint"
	"github.com/retrywise-go/retrywise/internal/lane"
	"github.com/retrywise-go/retrywise/internal/ledger"
	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/resume"
)

// A Call is one trip through the retry loop, for an adapter such as the transport. Fill in its
// fields and call [Call.Run], once. It works inside a task and outside one.
type Call struct {
	// Op names the call in stops and on receipts. It must hold no secret.
	Op string
	// Effect decides whether a hard stop refuses the call, and whether it can be in doubt.
	Effect Effect
	// Policy is the decision table. It must not be nil.
	Policy *policy.Table
	// Observers see the call's events, besides the task's observers.
	Observers []Observer
	// Host is where the call goes, if that is known.
	Host string
	// Path tells a request from others with its Op. It is never recorded.
	Path string

	// Model makes this a model call, which is budgeted, paced and checkpointed. The remaining fields
	// apply only then.
	Model string
	// Operation is "chat", "embeddings" or another of OpenTelemetry's names.
	Operation string
	// Lanes, if not nil, paces the call in the lane Key.
	Lanes *lane.Lanes
	Key   pace.Key
	// Budget, if not nil, is spent from besides the task's budgets.
	Budget *budget.Ledger
	// Input is the estimated input, and Cap the output cap or 0. NoOutput is set for an embedding.
	Input, Cap int64
	NoOutput   bool
	// Counted is set if Input is exact.
	Counted bool
	// Streams is set if the reply is asked for as a stream.
	Streams bool
	// Capped is for the operation to set, when a reply or a replay has reached its output cap.
	Capped bool

	// What the calls inside this one may read, even after it has ended.
	covered  atomic.Bool
	step     *stepState // set for a step
	at       *place
	slot     *checkpoint.Slot
	deadline time.Time
	first    attempt // saves an allocation

	*progress
}

// progress is the part of a call that only its own loop uses, from its start to its end. It is most
// of a call's size, and so is recycled.
type progress struct {
	op         Operation
	ctx        context.Context
	wrapper    *attempt // the attempt that this call covers, if any
	observers  []Observer
	ledgers    []*budget.Ledger
	price      price
	repair     bool
	began, now time.Time

	identity   Identity
	identified bool
	earlier    *repeat // the record of identical calls that failed
	intended   bool    // it has recorded its intent to write
	underWay   bool    // it is counted among its tasks' begun writes
	doubt      bool    // one of its attempts may have changed state

	// What the current attempt holds.
	ticket       lane.Ticket
	estimate     budget.Amount
	reservations []ledger.Reservation
	inline       [2]ledger.Reservation // saves an allocation

	current  *attempt
	last     Result
	failures map[policy.Class]int
	reason   Reason
	change   string
	record   Attempt // the current attempt's line, and what all the call's lines share
}

var progresses = sync.Pool{New: func() any { return new(progress) }}

// recycle ends the call's use of its progress. A covered call keeps it, for the inner call to read.
func (c *Call) recycle() {
	*c.progress = progress{}
	progresses.Put(c.progress)
	c.progress = nil
}

// An Operation is what a [Call] runs.
type Operation interface {
	// Attempt tries once, and fills in r, which is zero and must not be kept. It must pass ctx to
	// whatever it calls, and return by [Call.Deadline].
	Attempt(ctx context.Context, r *Result)
	// Identify is called only if the call fails, another has, or there is an observer.
	Identify() Identity
	// Fingerprint returns the canonical input under which a model call is checkpointed, or false if
	// it cannot be. It is called only in a task with a store.
	Fingerprint() (resume.Fingerprint, bool)
	// Replay takes a saved [Result.Output] as the call's result, and reports whether it could.
	Replay(output []byte) bool
}

// An Identity tells identical calls from others.
type Identity struct {
	// Signature covers the whole request except its credential. It is zero if that cannot be read.
	Signature resume.Fingerprint
	// Prompt covers the body alone.
	Prompt resume.Fingerprint
	// Credential changes whenever the credential does.
	Credential pace.Account
}

// A Result is how an attempt went. The zero Result is a success that cost nothing.
type Result struct {
	// Failure has a Class if the attempt failed, and Err is then the underlying error, or nil.
	Failure policy.Failure
	Err     error
	Quote   Quote
	// Final forbids another attempt, and Doubt says that this one may have changed state.
	Final, Doubt bool
	// Redirected says that a request did nothing, and is to be made again at another address.
	Redirected bool
	// Partial is the hash of the output that a truncated attempt delivered.
	Partial string

	// Charge says how Usage is known. An Unknown attempt is charged its reservation, or Usage if
	// that is more or the caller gave up reading its output.
	Charge Charge
	Usage  budget.Usage
	// Limits is what the reply said of the provider's limits.
	Limits lane.Observed

	// Output is the reply to checkpoint if [Call.Saves], and AsksForTools whether it asks for tools.
	Output       []byte
	AsksForTools bool

	// Open means that the reply has begun to reach the caller. Run returns nil, and the adapter must
	// end the attempt with [Call.Finish].
	Open bool

	streamed bool   // it came through Finish, and so has not used up the call's attempts
	reason   Reason // why a step may be retried, if not for backoff
	inner    *stop  // the stop of a call inside a step, which has had its retries
}

// Began returns when the call began. It may be called only during [Operation.Attempt].
func (c *Call) Began() time.Time { return c.began }

// Deadline returns when the call gives up, or zero. It is a little before the deadline of the
// context or the task, because clients discard any error that arrives after that.
func (c *Call) Deadline() time.Time { return c.deadline }

// Saves reports whether the call's reply will be checkpointed, and so needs a [Result.Output].
func (c *Call) Saves() bool { return c.slot != nil && c.slot.Stored() }

// Covered reports whether the call has turned out to wrap another that is under the loop itself,
// as when two transports are nested. The inner call then does the retrying and the counting, and
// this one must hand back its result untouched. It may be called at any time during an attempt.
func (c *Call) Covered() bool { return c.covered.Load() }

func (c *Call) identify() *Identity {
	if !c.identified {
		c.identity, c.identified = c.op.Identify(), true
		if c.identity.Signature != (resume.Fingerprint{}) {
			c.record.Signature = short(c.identity.Signature)
		}
		if c.identity.Prompt != (resume.Fingerprint{}) {
			c.record.Prompt = short(c.identity.Prompt)
		}
	}
	return &c.identity
}

func short(f resume.Fingerprint) string { return f.String()[:16] }

// emit sends one of the call's events. Callers on the hot path first check for observers.
func (c *Call) emit(ctx context.Context, e Event) context.Context {
	e.Attempt = c.record
	return emit(ctx, c.at.task, c.observers, e)
}

func (c *Call) observed() bool { return len(c.observers) > 0 }

func (c *Call) waiting(cause WaitCause, until time.Time) {
	c.emit(c.ctx, Event{Kind: WaitStarted, Cause: cause, Until: until})
}

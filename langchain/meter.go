package langchain

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/blame"
	"github.com/retrywise-go/retrywise/internal/bound"
	"github.com/retrywise-go/retrywise/internal/failover"
	"github.com/retrywise-go/retrywise/internal/lane"
	"github.com/retrywise-go/retrywise/internal/loop"
	"github.com/retrywise-go/retrywise/internal/null"
	"github.com/retrywise-go/retrywise/internal/redact"
	"github.com/retrywise-go/retrywise/internal/writes"
	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/resume"
	"github.com/retrywise-go/retrywise/task"
)

// Limits are the settings that a [Model] and an [Embedder] share. The zero Limits is the safe default.
type Limits struct {
	// Name is the model's name, for receipts and prices. The default is read from langchaingo's own
	// clients, and is the Go type of any other.
	Name string
	// Pace sets the limits of the model's lane, which belongs to this wrapper alone.
	Pace pace.Limits
	// Policy is the decision table.
	Policy policy.Table
	// Budget is charged for every call, inside a task or not.
	Budget *budget.Ledger
	// Observers see the events of every call.
	Observers []task.Observer
}

func (l *Limits) validate() error {
	if slices.ContainsFunc(l.Observers, null.Is) {
		return errors.New("Observers has a nil entry")
	}
	if err := l.Pace.Validate(); err != nil {
		return fmt.Errorf("Pace.%w", err)
	}
	if err := l.Policy.Validate(); err != nil {
		return fmt.Errorf("Policy.%w", err)
	}
	if l.Budget != nil {
		if err := l.Budget.Validate(); err != nil {
			return fmt.Errorf("Budget: %w", err)
		}
	}
	return nil
}

// A meter brings a client's calls under the retry loop from above, where only its errors can be seen.
type meter struct {
	name   string
	limits Limits
	lanes  *lane.Lanes
	// account tells this client from another of the same model, as we cannot see their keys.
	account pace.Account
	memory  *bound.Memory
	roster  failover.Roster
}

func newMeter(l Limits) *meter {
	l.Observers = append(slices.Clip(l.Observers), replyObserver{})
	return &meter{name: l.Name, limits: l, lanes: lane.New(lane.Config{Limits: l.Pace, Policy: l.Policy}), account: pace.AccountOf(rand.Text()), memory: new(bound.Memory)}
}

func (g *generation) Roster() *failover.Roster { return &g.member.roster }

// A metered is the part of a target that a generation and an embedding share.
type metered struct {
	loop.Target
	request any // all that the reply depends on
}

func (m *meter) aim(t *metered, model, operation string, request any) {
	t.Op, t.Model, t.Operation, t.request = model, model, operation, request
	t.Policy, t.Budget = &m.limits.Policy, m.limits.Budget
	t.Lanes, t.Key = m.lanes, pace.Key{Account: m.account, Model: model}
}

func (t *metered) Fingerprint() (resume.Fingerprint, bool) {
	f, err := resume.FingerprintOf([]any{t.Model, t.request})
	return f, err == nil
}

func (t *metered) Identify(loop.Effort) writes.Identity {
	f, _ := t.Fingerprint() // zero is a request that cannot be read
	id := writes.Identity{Signature: f, Prompt: f}
	binary.BigEndian.PutUint64(id.Variant[:], uint64(t.Key.Account))
	return id
}

// An answer is what one attempt of a wrapped client returned.
type answer[T any] struct {
	value T
	err   error
}

func (*answer[T]) Discard() {}

// answerOf returns the last answer of a call, which is zero if it made no attempt.
func answerOf[T any](o loop.Outcome) *answer[T] {
	if a, ok := o.Reply.(*answer[T]); ok {
		return a
	}
	return &answer[T]{}
}

// limited gives an attempt its call's deadline, which a job's context does not carry.
func limited(a *loop.Attempt) (context.Context, context.CancelFunc) {
	if deadline := a.GivesUpAt(); !deadline.IsZero() {
		return context.WithDeadline(a, deadline)
	}
	return context.WithCancel(a)
}

// tellsOf reports whether a client's error is the stop of a call that it made.
func tellsOf(err error, inner loop.Inner) bool {
	var stops blame.Memory
	stops.Note(inner.Stop)
	return inner.Stop != nil && stops.Find(err) == inner.Stop
}

// failed judges an attempt that ended in err.
func (t *metered) failed(ctx context.Context, err error) loop.Result {
	if ctx.Err() != nil {
		return loop.Result{Failure: policy.Failure{Class: policy.Unavailable, Rule: "interrupted"}, Err: interrupted(ctx, err), Charge: loop.Unknown}
	}
	r := loop.Result{Failure: t.Policy.ClassifyError(err, time.Now()), Err: err}
	_, r.Final = policy.AsBlocker(err) // a transport that our context did not reach has had its attempts
	f := &r.Failure
	if f.Class == "" {
		*f = policy.Failure{Class: policy.Invalid, Rule: "unknown error"}
	}
	noReply := f.Status == 0 && !f.Unsent
	if noReply && (f.Class == policy.Unavailable || f.Class == policy.Truncated) {
		r.Charge = loop.Unknown
	}
	return r
}

// explain returns the loop's error as the caller should see it. last is the client's own, or nil.
func (t *metered) explain(err, last error, covered bool) error {
	b, stopped := policy.AsBlocker(err)
	switch {
	case !stopped && errors.Is(err, context.DeadlineExceeded):
		b = policy.Failure{}.Blocker(policy.StopDeadline, t.Op, 1)
		b.Cause = err
		return b
	case !stopped, covered, last == nil, !errors.Is(err, last):
		return err
	}
	if _, ours := policy.AsBlocker(last); ours {
		return last
	}
	// The client's words are all that says what was wrong with a request, but may repeat it.
	words := redact.Credentials(last.Error())
	if strings.Contains(b.Error(), words) || redact.Quotes([]byte(words), encode(t.request), nil) {
		return err
	}
	return fmt.Errorf("%w: %s", err, redact.Printable(words))
}

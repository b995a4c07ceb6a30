package langchain

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/lane"
	"github.com/retrywise-go/retrywise/internal/null"
	"github.com/retrywise-go/retrywise/internal/redact"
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
}

func newMeter(l Limits) *meter {
	l.Observers = append(slices.Clip(l.Observers), replyObserver{})
	return &meter{l.Name, l, lane.New(lane.Config{Limits: l.Pace, MaxWait: l.Policy.WaitLimit()}), pace.AccountOf(rand.Text())}
}

// A meteredCall is the part of a call that a generation and an embedding share.
type meteredCall struct {
	task.Call
	account pace.Account
	request any   // all that the reply depends on
	err     error // the last attempt's
}

func (m *meter) prepare(c *meteredCall, model, operation string, request any) {
	l := &m.limits
	c.Op, c.Model, c.Operation, c.Effect = model, model, operation, task.ReadOnly
	c.Policy, c.Observers, c.Budget = &l.Policy, l.Observers, l.Budget
	c.Lanes, c.Key = m.lanes, pace.Key{Account: m.account, Model: model}
	c.account, c.request = m.account, request
}

func (c *meteredCall) Fingerprint() (resume.Fingerprint, bool) {
	f, err := resume.FingerprintOf([]any{c.Model, c.request})
	return f, err == nil
}

func (c *meteredCall) Identify() task.Identity {
	f, _ := c.Fingerprint() // zero is a request that cannot be read
	return task.Identity{Signature: f, Prompt: f, Credential: c.account}
}

// limit gives an attempt the call's deadline, which a job's context does not carry.
func (c *meteredCall) limit(ctx context.Context) (context.Context, context.CancelFunc) {
	if deadline := c.Deadline(); !deadline.IsZero() {
		return context.WithDeadline(ctx, deadline)
	}
	return context.WithCancel(ctx)
}

// ollamaBusy is in the text of Ollama's 503, whose status langchaingo's client drops.
const ollamaBusy = "maximum pending requests exceeded"

// failed judges an attempt that ended in err.
func (c *meteredCall) failed(ctx context.Context, err error) task.Result {
	if ctx.Err() != nil {
		c.err = interrupted(ctx, err)
		return task.Result{Failure: policy.Failure{Class: policy.Unavailable, Rule: "interrupted"}, Err: c.err, Charge: task.Unknown}
	}
	c.err = err
	r := task.Result{Failure: c.Policy.ClassifyError(err, time.Now()), Err: err}
	_, r.Final = policy.AsBlocker(err) // a transport that our context did not reach has had its attempts
	f := &r.Failure
	switch {
	case f.Class != "":
	case strings.Contains(err.Error(), ollamaBusy):
		*f = policy.Failure{Class: policy.Unavailable, Rule: "server busy", Status: http.StatusServiceUnavailable}
	default:
		*f = policy.Failure{Class: policy.Invalid, Rule: "unknown error"}
	}
	if (f.Class == policy.Unavailable || f.Class == policy.Truncated) && f.Status == 0 && !f.Unsent {
		r.Charge = task.Unknown
	}
	return r
}

// explain returns the loop's error as the caller should see it.
func (c *meteredCall) explain(err error) error {
	b, stopped := policy.AsBlocker(err)
	switch {
	case !stopped && errors.Is(err, context.DeadlineExceeded):
		b = policy.Failure{}.Blocker(policy.StopDeadline, c.Op, 1)
		b.Cause = err
		return b
	case !stopped || c.Covered() || c.err == nil || !errors.Is(err, c.err):
		return err
	}
	if _, ours := policy.AsBlocker(c.err); ours {
		return c.err
	}
	// The client's words are all that says what was wrong with a request, but may repeat it.
	words := redact.Credentials(c.err.Error())
	if strings.Contains(b.Error(), words) || redact.Quotes([]byte(words), encode(c.request), nil) {
		return err
	}
	return fmt.Errorf("%w: %s", err, redact.Printable(words))
}

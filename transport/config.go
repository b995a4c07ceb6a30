package transport

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/null"
	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/task"
)

// Config configures a [Transport]. The zero Config is the safe default. An invalid setting fails
// each call, before anything is sent, with a stop that names the field.
type Config struct {
	// Base sends the attempts. The default is http.DefaultTransport as it is when New is called. A
	// go-retryablehttp round tripper is bypassed for the transport under it, and is not changed.
	Base http.RoundTripper
	// Policy is the decision table, with any rules for your own gateway.
	Policy policy.Table

	// Pace sets the limits of every lane. What is not set is learned from the provider.
	Pace pace.Limits
	// PaceFor, if set, gives the limits of one lane. Its non-zero fields override Pace. It is asked before
	// each attempt, and each second while calls wait, so limits can change while the program runs. It must
	// be quick and safe for concurrent use.
	PaceFor func(pace.Key) pace.Limits
	// LaneKey, if set, changes the lane of a model call: to join keys that share one quota, say.
	LaneKey func(req *http.Request, key pace.Key) pace.Key
	// RetryRatio caps each lane's retries at this share of its calls. 0 is no cap.
	RetryRatio float64
	// Store remembers closed lanes and the count of RequestsPerDay across restarts. A Redis store also
	// shares the other set limits, and holds, between machines.
	// The default is the store of the call's task, if it has one.
	Store pace.Store

	// Budget is charged for every model call, inside a task or not.
	Budget *budget.Ledger
	// OutputCap is inserted into each request that has no output cap, as if its caller had set it.
	// Under a budget, that lets more calls run at once. 0 is none. A request signed for AWS is never changed.
	OutputCap int64
	// CountTokens, if set, replaces the estimate of a request's input tokens, unless it reports
	// false. It must not keep or change body.
	CountTokens func(model string, body []byte) (tokens int64, ok bool)

	// WholeStreams holds each stream to its end, so that any cut can be retried. The default holds
	// it only until its first output.
	WholeStreams bool
	// FirstOutputTimeout is how long an attempt may give no output. The default is 10 minutes, or the
	// SDK's own timeout if that is longer. Unless you shorten it, a stream that shows its model to be
	// reasoning gets IdleTimeout, if that is longer still.
	FirstOutputTimeout time.Duration
	// IdleTimeout is how long it may then go without more. Keep-alives are not output. The default is
	// 30 minutes, since some providers send nothing while a model writes a long tool call.
	IdleTimeout time.Duration
	// HedgeAfter is how long an attempt may give no output before a route or a pool's member is started
	// beside it. The first output wins, and the loser stays charged as unknown. By default that happens
	// after a silence far longer than that of the lane's like calls, or a third of the time to the
	// deadline, and a route joins in only with FallbackOnOutage. A healthy lane races at most about one
	// call in twenty. Negative is never.
	HedgeAfter time.Duration
	// CheckReply, if set, judges each whole answer before the caller sees any of it, so streams are held
	// to their end. An error moves the call to the next route, or stops it with [fallback.ErrRejected]. A
	// rejected answer is charged, and not checkpointed. Calls to it may be concurrent. If it asks a model
	// to judge, it must use the context that it is given: that call is not checked, and does not wait for
	// the place and the budget that this one holds.
	CheckReply func(context.Context, Reply) error

	// Pools spread the model calls to a host over several keys, deployments or regions.
	Pools []Pool

	// Fallback lists the routes that stand in for a limited provider, in order.
	Fallback []Route
	// FallbackOnOutage also takes a route when a provider is unavailable or cuts its replies, and
	// FallbackOnOverflow when the request is too large for it.
	FallbackOnOutage, FallbackOnOverflow bool
	// FallbackOnAuth also takes a route when a provider refuses the key, and FallbackOnMissingModel when
	// it does not serve the model, as after that has been retired.
	FallbackOnAuth, FallbackOnMissingModel bool
	// FallbackAfter is how long a call waits for such a failure to pass, before it takes a route. The
	// default is 1.5 seconds, or once for a provider's hint of up to 2. Negative is not at all.
	FallbackAfter time.Duration

	// Observers see the events of every call.
	Observers []task.Observer
}

func (c *Config) validate() error {
	switch {
	case c.RetryRatio < 0 || math.IsNaN(c.RetryRatio):
		return fmt.Errorf("RetryRatio is %v, and must not be negative", c.RetryRatio)
	case c.OutputCap < 0 || c.OutputCap > math.MaxInt32:
		return fmt.Errorf("OutputCap is out of range (%d)", c.OutputCap)
	case null.Pointer(c.Store):
		return fmt.Errorf("Store is a nil %T", c.Store)
	case slices.ContainsFunc(c.Observers, null.Is):
		return errors.New("Observers has a nil entry")
	}
	if err := c.options().validate(); err != nil {
		return err
	}
	if err := c.Policy.Validate(); err != nil {
		return fmt.Errorf("Policy.%w", err)
	}
	if err := c.Pace.Validate(); err != nil {
		return fmt.Errorf("Pace.%w", err)
	}
	if c.Budget != nil {
		if err := c.Budget.Validate(); err != nil {
			return fmt.Errorf("Budget: %w", err)
		}
	}
	return nil
}

package failover

import (
	"errors"
	"time"

	"github.com/retrywise-go/retrywise/policy"
)

// A Limit is a failure that moves work on.
type Limit struct {
	blocker *policy.Blocker
	// held is set if the error holds the Blocker, and unset if that was read from a plain error.
	held bool
	// rejected is set if it is the caller's verdict on a reply.
	rejected bool
	// deadEnd is set if the work may go back from it, but not on.
	deadEnd bool
	// resumes is set if the work could have waited for the limit, to the time from which it may.
	resumes *time.Time

	err error // as it was reported
	// passes ranks limits, and is never reported. With no ready time, a short limit counts as passing
	// within minutes, and any other as the last.
	passes time.Time
}

// ErrRejected is fallback.ErrRejected.
var ErrRejected = errors.New("the reply was rejected")

// Limit returns the limit that an error of the offer's provider is, or nil for a real error.
func (o *Offer) Limit(err error) *Limit {
	now, moves := time.Now(), &o.order.plan.Moves
	b, held := policy.AsBlocker(err)
	why := invalid{rejected: errors.Is(err, ErrRejected)}
	switch {
	case held && !why.rejected:
		why = o.noted(b)
	case held:
	case why.rejected:
		b = Rejection(o.Provider, 1, err)
	default:
		f := policy.Table{}.ClassifyError(err, now)
		b, why.noModel = f.Blocker(policy.StopTerminal, o.Provider, 1), f.NoModel
	}
	unfit := why.rejected || why.noModel && moves.MissingModel
	wanted := moves.On(b.Class) || unfit
	deadEnd := !wanted && held && unable(b.Class) && o.order.wayBack(o, b) >= 0
	if !wanted && !deadEnd || b.Stop == policy.StopInDoubt || b.Stop == policy.StopBudget {
		return nil
	}
	l := &Limit{blocker: b, held: held, rejected: why.rejected, deadEnd: deadEnd, err: err, passes: b.ReadyAt}
	if b.Stop == policy.StopWait && b.Class.Transient() {
		l.resumes = o.madeWay.Load()
	}
	switch {
	case !b.ReadyAt.IsZero():
	case b.Class.Transient():
		l.passes = now.Add(5 * time.Minute)
	default:
		l.passes = time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)
	}
	return l
}

// Rejection returns the stop for a reply that the caller's check has rejected with err. It leaves out
// the words of err, which may quote the reply.
func Rejection(op string, attempts int, err error) *policy.Blocker {
	if !errors.Is(err, ErrRejected) {
		err = errors.Join(ErrRejected, err)
	}
	return &policy.Blocker{
		Stop: policy.StopTerminal, Class: policy.Invalid, Op: op, Attempts: attempts, Cause: err,
		Reason: "gave a reply that the check rejected", Next: "change the prompt, the model or the check",
	}
}

// unable reports whether failures of class c are the provider's own, and no fault that its user should mend.
func unable(c policy.Class) bool { return c.Transient() || c == policy.TooLarge }

// beats reports whether l is worth going back to after b. It is not if the work has had the usual retries, unless
// an outage took them and l is only a throttle.
func (l *Limit) beats(b *policy.Blocker) bool {
	milder := l.blocker.Class == policy.Throttled && b.Class != policy.Throttled
	return l.resumes != nil && (b.Stop != policy.StopAttempts || milder)
}

// Outlasts reports whether l will pass later than other.
func (l *Limit) Outlasts(other *Limit) bool { return l.passes.After(other.passes) }

// offering returns the limit as an error that holds a Blocker with this alternate, which may be none.
func (l *Limit) offering(alternate Provider) error {
	if l.held && l.blocker.Op != "" && l.blocker.Alternate == alternate.Name {
		return l.err
	}
	b := *l.blocker
	b.Alternate, b.AlternateLabel, b.Cause = alternate.Name, alternate.Label, l.err
	return &b
}

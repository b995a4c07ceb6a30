package failover

import (
	"time"

	"github.com/retrywise-go/retrywise/policy"
)

// A Limit is a failure that moves work on.
type Limit struct {
	blocker *policy.Blocker
	// held is set if the error holds the Blocker, and unset if that was read from a plain error.
	held bool

	err error // as it was reported
	// passes ranks limits, and is never reported. With no ready time, a short limit counts as passing
	// within minutes, and any other as the last.
	passes time.Time
}

// Limit returns the limit that a provider's error is, or nil for a real error.
func (m Moves) Limit(err error, provider string) *Limit {
	now := time.Now()
	b, held := policy.AsBlocker(err)
	if !held {
		b = policy.Table{}.ClassifyError(err, now).Blocker(policy.StopTerminal, provider, 1)
	}
	if !m.On(b.Class) || b.Stop == policy.StopInDoubt || b.Stop == policy.StopBudget {
		return nil
	}
	l := &Limit{blocker: b, held: held, err: err, passes: b.ReadyAt}
	switch {
	case !b.ReadyAt.IsZero():
	case b.Class.Transient():
		l.passes = now.Add(5 * time.Minute)
	default:
		l.passes = time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)
	}
	return l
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

package learn

import (
	"time"

	"github.com/retrywise-go/retrywise/internal/span"
	"github.com/retrywise-go/retrywise/policy"
)

// Hold returns the cause of the lane's hold, or nil if none is in force. The next attempt may go at until, and
// calls can expect to at ready.
func (l *Lane) Hold(now time.Time) (cause *policy.Failure, until, ready time.Time) {
	if l.learner == nil || !now.Before(l.learner.hold.until) {
		return nil, until, ready
	}
	h := &l.learner.hold
	if h.tests > 0 { // a test has confirmed the hint
		return &h.cause, h.until, span.Later(h.until, h.cause.ReadyAt)
	}
	return &h.cause, h.until, h.until
}

// JoinHold takes up a hold that another process has begun, and that has kept back the marked attempt.
func (l *Lane) JoinHold(m Mark, sent time.Time, cause policy.Failure, now time.Time) {
	n := l.learnFrom(m.Number, sent, l.Account.Backoff)
	n.hold.cause, n.hold.until, n.refusedAt = cause, span.Later(n.hold.until, cause.ReadyAt), now
}

// ShutFor returns how long every attempt has been refused, or 0 if strays could explain so many. The lane must be Taught.
func (l *Lane) ShutFor(now time.Time) time.Duration {
	n := l.guide(now)
	if n.hold.tests < 2 || float64(n.hold.run) < chanceRun+doubtedRun*n.strays.doubt {
		return 0
	}
	return now.Sub(span.Later(n.hold.since, l.learner.hold.since)) // an account's run may be other lanes'
}

// Shut reports whether the provider has refused a test of a hold, and admitted nothing since.
func (l *Lane) Shut(now time.Time) bool { return l.Taught() && l.guide(now).hold.tests > 0 }

// Capped reports whether the next attempt would test a cap.
func (l *Lane) Capped(now time.Time) bool { return l.Taught() && l.guide(now).reached(now) != nil }

// Testing reports whether the next attempt would be a test of any kind, and so is likely to be refused.
func (l *Lane) Testing(now time.Time) bool {
	n := l.guide(now)
	return n != nil && (n.hold.run > 0 || n.strays.undecided() || l.Capped(now))
}

// Findings are what a lane has learned. Each is zero while it is unknown.
type Findings struct {
	PerSecond float64
	InFlight  int
	// Named is the limit that the latest refusal named, and ReadyAt its hint if nothing has been admitted since.
	Named   policy.Limit
	ReadyAt time.Time
}

// Findings returns those of the lane's own learner.
func (l *Lane) Findings() (f Findings) {
	if n := l.learner; n != nil {
		f = Findings{PerSecond: n.pacer.rate, InFlight: n.inFlight.limit, Named: n.hold.cause.Limit}
		if n.hold.run > 0 {
			f.ReadyAt = n.hold.cause.ReadyAt
		}
	}
	return f
}

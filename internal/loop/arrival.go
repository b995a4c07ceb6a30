package loop

import (
	"github.com/retrywise-go/retrywise/internal/writes"
	"github.com/retrywise-go/retrywise/policy"
)

// arrive refuses a call that its task must not make, and replays one that an earlier run has finished.
func (l *leg) arrive() (replayed bool, err error) {
	r := l.run
	if r.at.Scope == nil {
		return false, nil
	}
	if b := r.at.Scope.Book.Refusal(r.standing.writes, l.began); b != nil {
		return false, b
	}
	if b := r.writing.checkLost(l); b != nil {
		return false, b
	}
	if b := l.precedent.check(l); b != nil {
		return false, b
	}
	return r.saving.recall(l)
}

// A precedent ties a leg to the identical calls of its task: those that have failed before it, and those
// that come after its own failure. Its methods are for a call in a scope.
type precedent struct {
	// earlier is the failure of an identical call, which has used up this one's attempts, or nil.
	earlier *writes.Failure
}

// check refuses a call that is identical to one that has failed, or allows it one attempt.
func (p *precedent) check(l *leg) *policy.Blocker {
	r, keeper := l.run, l.run.standing.keeper
	if keeper == nil || !keeper.HasFailures() {
		return nil
	}
	id := l.identify(AtHand)
	if !id.Known() && keeper.FailedAt(id.Address) {
		id = l.identify(AnyBody)
	}
	standing := keeper.Consult(id, r.standing.polling, r.now, l.target.Policy.WaitLimit())
	if p.earlier = standing.Earlier; p.earlier != nil {
		l.retries.reason = Backoff
	} else if standing.Changed {
		l.retries.reason, l.retries.change = Declared, standing.Change
	}
	return standing.Refusal
}

// set keeps identical calls from starting afresh after the leg's stop.
func (p *precedent) set(l *leg, b *policy.Blocker) {
	r, id := l.run, l.identify(AtHand)
	if r.standing.keeper == nil || !failedByItself(l, b) {
		return
	}
	failure := writes.Failure{Blocker: *b, Attempts: b.Attempts}
	if l.last != nil { // a pool's stop may be that of a member which had no attempt
		failure.Fingerprint = l.last.Fingerprint()
	}
	if p.earlier != nil {
		failure.Attempts += p.earlier.Attempts
	}
	r.at.Scope.Book.Remember(r.standing.keeper, id, failure, l.target.Policy, r.now)
}

// failedByItself reports whether b says anything of an identical call. It does not if the leg was
// only cut short: by a deadline, for an alternate's sake, or with its attempts unused after output.
func failedByItself(l *leg, b *policy.Blocker) bool {
	madeWay := b.Stop == policy.StopWait && l.offer.MovesOn(b.Class)
	cutShort := b.Class == "" || madeWay || l.result().Begun
	// A refused repeat would not move on as these do, and the next reply may pass its check.
	unfit := l.result().Rejected() || l.result().Failure.NoModel && l.offer != nil
	return l.attempts > 0 && !cutShort && !unfit
}

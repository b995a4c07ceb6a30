package lane

import (
	"time"

	"github.com/retrywise-go/retrywise/policy"
)

// A verdict is whether the provider admitted one attempt.
type verdict struct {
	sent time.Time
	// level is how many admitted attempts were in flight when it left.
	level   int
	paced   bool      // it left as soon as the pace allowed
	tests   *levelCap // the cap that it tested, or nil
	unpaced bool      // the lane had no pace
	pressed bool      // calls were running out of time, so idle room cost more than a refusal
	early   bool      // it left before the learner began
	// excused says that it tested a cap of the other learner, its lane's or its account's.
	excused bool
	// shielded says that it left at the account's pace, which is then the likelier cause of a refusal.
	shielded bool

	known bool
	moot  bool // its fate says nothing of the limits
	// The rest is set if it was refused.
	refusal *policy.Failure
	lane    *lane
	// overlaps counts the refused attempts that were last in flight when this one left.
	overlaps int
}

// close notes that the attempt's fate is no longer awaited.
func (v *verdict) close() {
	if v.known = true; v.tests != nil {
		v.tests.spare = 0
	}
}

// verdicts hands out the fates of attempts in the order of sending. A refusal is quicker than a
// reply, so an attempt that has not been refused within lag was admitted.
type verdicts struct {
	pending []verdict
	first   uint64 // the number of the first pending attempt
	lag     time.Duration
	doomed  int // refused attempts that were in flight when the first pending one left
}

const (
	shortestLag = 10 * time.Millisecond
	longestLag  = 10 * time.Second
)

// of returns the pending verdict of the numbered attempt, or nil.
func (vs *verdicts) of(number uint64) *verdict {
	if number < vs.first || number-vs.first >= uint64(len(vs.pending)) {
		return nil
	}
	return &vs.pending[number-vs.first]
}

// timeRefusal takes in how long a refusal took.
func (vs *verdicts) timeRefusal(took time.Duration) {
	vs.lag = min(max(took*3/2, vs.lag*49/50, shortestLag), longestLag)
}

// due returns when the next verdict is known at the latest, or the zero time if none is pending.
func (vs *verdicts) due() time.Time {
	if len(vs.pending) == 0 {
		return time.Time{}
	}
	return vs.pending[0].sent.Add(vs.lag)
}

// next removes and returns the first verdict, if it is known by now.
func (vs *verdicts) next(now time.Time) (v verdict, ok bool) {
	if len(vs.pending) == 0 || !vs.pending[0].known && now.Before(vs.due()) {
		return v, false
	}
	if !vs.pending[0].known {
		vs.pending[0].close()
	}
	v, vs.pending, vs.first = vs.pending[0], vs.pending[1:], vs.first+1
	if v.level -= vs.doomed; v.refusal != nil {
		vs.doomed++
	}
	vs.doomed -= v.overlaps
	return v, true
}

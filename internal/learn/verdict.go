package learn

import (
	"time"

	"github.com/retrywise-go/retrywise/internal/span"
	"github.com/retrywise-go/retrywise/policy"
)

const (
	// SlowestRefusal bounds the time after which an attempt is taken to be admitted.
	SlowestRefusal = 10 * time.Second
	shortestLag    = 10 * time.Millisecond
	// longestJourney is the head start with which one attempt surely arrives before another.
	longestJourney = 100 * time.Millisecond
	// A wave is more refusals than leastWave, and than one in waveShare of the attempts that await a verdict.
	leastWave, waveShare = 2, 16
)

// A verdict is whether the provider admitted one attempt. A refusal is quicker than a reply, so an
// attempt that has not been refused within its learner's lag was admitted.
type verdict struct {
	sent    time.Time
	level   int       // how many admitted attempts were in flight when it left
	rate    float64   // the pace then
	size    float64   // its tokens, as a multiple of the usual
	paced   bool      // it left as soon as that allowed
	doubled bool      // it left at half a gap, in case the one before was refused
	pressed bool      // calls were running out of time, so idle room cost more than a refusal
	onTrial bool      // it left in a trial that had been passed
	retry   bool      // its call had been refused before, so it took a precaution
	last    bool      // it was its call's last, and took every precaution
	early   bool      // it left before the learner began
	tests   *levelCap // the learner's cap that it tested, or nil
	excused bool      // it tested a cap of its lane's guide
	foreign bool      // it went by its lane's learner, so it tells the account's only about caps in flight
	contest *contest  // nil unless both learners guess its fate

	relieved    bool            // another attempt ended while it was on its way
	known, moot bool            // moot says that its fate tells nothing of the limits
	refusal     *policy.Failure // nil if it was admitted
}

// await counts an attempt that is about to leave. It allows a nil n.
func (n *learner) await(a *Attempt, v verdict) {
	if n == nil {
		return
	}
	v.level = n.flow.level + n.heard // those that prove to be refused held no place, and are taken out later
	if v.tests = n.reached(v.sent); v.tests != nil {
		v.tests.test(v.sent)
	}
	if p := &n.pacer; !v.foreign {
		if n.mayHaveSavedUp(a) {
			n.beginTrial(v.sent, false)
		}
		v.rate, v.paced, v.onTrial = p.rate, p.sent(v.sent), n.strays.frequent
		n.inFlight.vacant = max(n.inFlight.vacant-1, 0)
	}
	if a.Last {
		n.pacer.last, n.keptUntil = v.sent, v.sent.Add(n.journey()) // nothing may overtake it on the way
	}
	n.pending = append(n.pending, v)
}

// settle closes the verdict on the numbered attempt and returns it, or nil if it has been learned
// from already. It allows a nil n.
func (n *learner) settle(number uint64, moot bool) *verdict {
	if n == nil || n.flow.Sent-number >= uint64(len(n.pending)) {
		return nil
	}
	v := &n.pending[len(n.pending)-1-int(n.flow.Sent-number)]
	v.known, v.moot = true, v.moot || moot
	return v
}

// refuse notes that the numbered attempt was throttled.
func (n *learner) refuse(number uint64, sent time.Time, f *policy.Failure, now time.Time) {
	n.refusedAt, n.heard = now, n.heard+1
	n.lag = min(max(now.Sub(sent)*3/2, n.lag*49/50, shortestLag), SlowestRefusal)
	if v := n.settle(number, false); v != nil {
		v.refusal = f
	} else { // it was wrongly taken to be admitted
		n.judged, n.levels = n.judged+1, min(n.levels, float64(n.flow.level))
		n.learn(&verdict{sent: sent, level: n.flow.level, rate: n.pacer.rate, size: 1, refusal: f}, now)
	}
}

func (n *learner) journey() time.Duration { return min(n.lag, longestJourney) }

// untilVerdict returns the time until the next verdict is known at the latest. It allows a nil n.
func (n *learner) untilVerdict(now time.Time) time.Duration {
	if n == nil || len(n.pending) == 0 {
		return span.Forever
	}
	return n.lag - now.Sub(n.pending[0].sent)
}

// hearsWave reports whether many refusals have come that are yet to be learned from, since an earlier attempt has no verdict.
func (n *learner) hearsWave() bool { return n.heard-n.judged > leastWave+len(n.pending)/waveShare }

// advance learns from the verdicts that are known by now, in the order of sending. It returns n, or
// nil if n is nil or has grown stale. A backlog keeps it, since that would otherwise leave all at once.
func (n *learner) advance(now time.Time, backlog bool) *learner {
	if n == nil || !backlog && now.Sub(n.refusedAt) > Memory {
		return nil
	}
	for len(n.pending) > 0 && (n.pending[0].known || n.untilVerdict(now) <= 0) {
		v := &n.pending[0]
		n.pending = n.pending[1:]
		v.level -= n.judged
		if v.refusal != nil {
			n.judged++
		}
		n.learn(v, now)
	}
	if !backlog && n.pacer.needless(now) {
		n.pacer.rate = 0
	}
	return n
}

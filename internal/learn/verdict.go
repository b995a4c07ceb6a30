package learn

import (
	"slices"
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
)

// A flow is the attempts of a lane, or of all the lanes of an account.
type flow struct {
	Sent     uint64 // attempts are numbered from 1, in the order in which they are sent
	LastSent time.Time
	level    int      // how many the provider may be working on
	learner  *learner // nil until one is throttled
}

func (f *flow) send(now time.Time) (number uint64) {
	f.Sent, f.level, f.LastSent = f.Sent+1, f.level+1, now
	return f.Sent
}

// learnFrom returns the learner. A new one awaits the verdicts on the attempts in flight, one of
// which has the given number and left at the given time.
func (f *flow) learnFrom(number uint64, sent time.Time, backoff time.Duration) *learner {
	if f.learner == nil {
		n := &learner{flow: f, pacer: pacer{last: f.LastSent}, hold: hold{first: backoff / 4}}
		oldest := f.Sent - min(uint64(f.level), f.Sent-1)
		for i := min(number, oldest); i <= f.Sent; i++ {
			n.pending = append(n.pending, verdict{sent: sent, level: f.level - int(f.Sent-i), size: 1, early: true})
		}
		f.learner = n
	}
	return f.learner
}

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

// vacate notes that an attempt has ended, so that one which is still on its way may take its place.
func (f *flow) vacate(now time.Time) {
	f.level--
	n := f.learner
	if n == nil {
		return
	}
	if n.inFlight.vacate(f.level); f.level == 0 {
		n.emptied = now
	}
	for i := range slices.Backward(n.pending) {
		v := &n.pending[i]
		if v.relieved || now.Sub(v.sent) >= n.journey() {
			break
		}
		v.relieved = true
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

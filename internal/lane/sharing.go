package lane

import (
	"math"
	"time"

	"github.com/retrywise-go/retrywise/internal/ratelimit"
)

// These weigh the evidence that a lane has a limit of its own, and say how much of it, or against it, is enough.
const (
	laneEvidence, accountEvidence          = 6, 2
	enough, enoughIfPressed, enoughToShare = 1.5, -0.7, -2.5
	giveWay                                = 3    // usual gaps between admissions, for a lane that is always refused
	shutShare                              = 0.98 // of refusals. Lanes that tested alone might be what keeps the account shut.
	trailSpan, learningRate                = 8, 0.1
)

// guide returns the learner that paces l, or nil until l is throttled. It is the account's once a second
// lane has been, unless l's own past has proved the better guide to its refusals.
func (l *lane) guide() *learner {
	evidence, a := l.evidence+l.account.evidence, l.account
	apart := evidence > enough || evidence > enoughIfPressed && l.underPressure()
	if l.learner == nil || !a.learner.isJoint() || apart && a.learner.trail.share.Mean < shutShare {
		return l.learner
	}
	return a.learner
}

// heeds reports whether n's hold is l's. An account's is not, until l has itself been refused twice or shown to share its limit.
func (l *lane) heeds(n *learner) bool {
	return n == l.learner || l.learner.hold.run > 1 || l.shares()
}

// shares reports whether l has been shown to share its account's limit.
func (l *lane) shares() bool { return l.evidence+l.account.evidence < enoughToShare }

// weigh sets l's order. Under pressure, a lane that is often refused gives way, since it would waste the room of the others.
func (l *lane) weigh() {
	if l.rank, l.due = 0, l.lastSent; l.queue.len() > 0 && (l.pressed(&l.queue.head().Request) || l.testing()) {
		l.rank = l.weight(l.next())
	}
	if n := l.learner; n != nil && l.underPressure() {
		l.due = l.due.Add(min(ratelimit.Seconds(giveWay*n.pacer.share*n.trail.gap.Mean), pressureMemory))
	}
}

// A trail is what a learner's past verdicts suggest of the next.
type trail struct {
	refused         float64           // 1 if the latest attempt was
	share           ratelimit.Average // of the attempts that were
	gap             ratelimit.Average // in seconds, between admissions
	admitted, ready time.Time         // when the latest admission left, and the hint of a refusal since
}

// signs are a constant, and whether the attempt before was refused, how many were lately, whether this
// one left sooner than usual after an admission, and whether it was over a cap.
type signs [5]float64

// follow adds v to the trail, and enters its signs in its contest.
func (n *learner) follow(v *verdict) {
	t := &n.trail
	since := v.sent.Sub(t.admitted).Seconds()
	x := signs{1, t.refused, 4*t.share.Mean - 2, within(1-since/max(t.gap.Mean, 1e-3), 1), 0}
	if t.refused == 1 && n.hold.cause.ReadyAt.Sub(v.sent) > hintError+n.lag {
		x[3] = 1 // the hint has not run out
	}
	if n.inFlight.reached(v.level) {
		x[4] = 1
	}
	if v.refusal != nil {
		t.refused, t.ready = 1, v.refusal.ReadyAt
	} else {
		if !t.admitted.IsZero() {
			t.gap.Add(trailSpan, since)
		}
		t.refused, t.admitted, t.ready = 0, v.sent, time.Time{}
	}
	if t.share.Add(trailSpan, t.refused); v.contest != nil {
		v.contest.enter(n.joint, x, t.refused)
	}
}

// A predictor gives the chance of a refusal from its signs, by a logistic regression. It holds how far
// each weight has moved from its first value.
type predictor signs

// miss returns the squared error of its guess, and learns from that.
func (p *predictor) miss(x signs, refused float64) float64 {
	var odds float64
	for i, first := range (signs{-1, 1, 1, 2, 1.5}) {
		odds += (first + p[i]) * x[i]
	}
	miss := refused - 1/(1+math.Exp(-odds))
	for i := range p {
		p[i] += learningRate * miss * x[i]
	}
	return miss * miss
}

// A contest sets a guess at one attempt's fate from its lane's signs against one from its account's.
type contest struct {
	lane    *lane
	lead    float64 // by how much the lane's was closer
	entered bool
}

func (c *contest) enter(joint bool, x signs, refused float64) {
	l, a := c.lane, c.lane.account
	if joint {
		c.lead += a.byAccount.miss(x, refused)
	} else {
		c.lead -= a.byLane.miss(x, refused)
	}
	if c.entered {
		l.evidence, a.evidence = within(l.evidence+c.lead, laneEvidence), within(a.evidence+c.lead, accountEvidence)
	}
	c.entered = true
}

func within(x, most float64) float64 { return min(max(x, -most), most) }

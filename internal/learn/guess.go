package learn

import (
	"math"
	"time"

	"github.com/retrywise-go/retrywise/internal/moving"
)

const trailSpan, learningRate = 8, 0.1

// A trail is what a learner's latest verdicts have been.
type trail struct {
	refused  float64        // 1 if the latest attempt was
	share    moving.Average // of the attempts that were
	gap      moving.Average // in seconds, between admissions
	admitted time.Time      // when the latest admission left
	ready    time.Time      // the hint of the latest refusal since
}

func (t *trail) add(v *verdict) {
	if v.refusal != nil {
		t.refused, t.ready = 1, v.refusal.ReadyAt
	} else {
		if !t.admitted.IsZero() {
			t.gap.Add(trailSpan, v.sent.Sub(t.admitted).Seconds())
		}
		t.refused, t.admitted, t.ready = 0, v.sent, time.Time{}
	}
	t.share.Add(trailSpan, t.refused)
}

// signs are what suggests that an attempt will be refused.
type signs [overCap + 1]float64

const (
	constant = iota
	afterRefused
	refusedLately
	sentSoon // sooner after an admission than is usual, or before a hint has run out
	overCap
)

var firstWeights = signs{constant: -1, afterRefused: 1, refusedLately: 1, sentSoon: 2, overCap: 1.5}

// signsOf returns the signs of v, which the trail does not hold yet.
func (n *learner) signsOf(v *verdict) signs {
	t := &n.trail
	gaps := v.sent.Sub(t.admitted).Seconds() / max(t.gap.Mean, 1e-3)
	x := signs{constant: 1, afterRefused: t.refused, refusedLately: 4*t.share.Mean - 2, sentSoon: within(1-gaps, 1)}
	if t.refused == 1 && n.hold.cause.ReadyAt.Sub(v.sent) > hintError+n.lag {
		x[sentSoon] = 1
	}
	if n.inFlight.reached(v.level) {
		x[overCap] = 1
	}
	return x
}

// A predictor gives the chance of a refusal from its signs, by a logistic regression. It holds how far
// each weight has moved from its first value.
type predictor signs

// miss returns the squared error of its guess at v, and learns from that.
func (p *predictor) miss(x signs, v *verdict) float64 {
	var odds float64
	for i, first := range firstWeights {
		odds += (first + p[i]) * x[i]
	}
	miss := -1 / (1 + math.Exp(-odds))
	if v.refusal != nil {
		miss++
	}
	for i := range p {
		p[i] += learningRate * miss * x[i]
	}
	return miss * miss
}

// A contest sets a guess at one attempt's fate from its lane's signs against one from its account's.
type contest struct {
	lane    *Lane
	lead    float64 // by how much the lane's was closer
	entered bool
}

// enter takes n's guess. Once both learners have made theirs, the lead adds to the evidence.
func (c *contest) enter(n *learner, v *verdict) {
	l, a := c.lane, c.lane.Account
	if n.joint {
		c.lead += a.byAccount.miss(n.signsOf(v), v)
	} else {
		c.lead -= a.byLane.miss(n.signsOf(v), v)
	}
	if c.entered {
		l.evidence = within(l.evidence+c.lead, laneEvidence)
		a.evidence = within(a.evidence+c.lead, accountEvidence)
	}
	c.entered = true
}

func within(x, most float64) float64 { return min(max(x, -most), most) }

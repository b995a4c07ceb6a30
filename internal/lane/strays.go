package lane

import (
	"cmp"
	"time"
)

// strays notices when refusals come by chance, and so often that the pace would fall without end. Doubt
// grows while slowing down does not end them. A trial then goes faster, on a small credit of refusals.
// A limit uses that up at once, whereas admissions between strays keep earning it back.
type strays struct {
	doubt  float64
	rested bool // an attempt since the latest admission has followed more than the usual rest

	credit   float64 // 0 unless a trial is on
	refused  int     // in the trial
	frequent bool    // it has been passed, and goes on for as long as it has credit
	pace     float64 // before it began
	base     float64 // the admissions a second that a limit would explain, which earn nothing

	began, latest time.Time // when the first and the latest of its attempts left
}

const (
	// Doubt is counted in refusals that followed a rest. One that starts a run adds less, and an admission takes some away.
	runDoubt, doubtFade, enoughDoubt, keptDoubt = 0.5, 0.2, 3, 0.7
	// Credit is counted in refusals.
	firstCredit, passCredit, mostCredit, earned = 4, 7, 16, 2
	leastRefused                                = 3
	baseHeadroom                                = 1.5
	hopelessShare                               = 0.45 // of refusals, beyond which there is little to lose
	trialGap                                    = 30 * time.Second
)

// byChance takes in a verdict, and reports whether it is a refusal that should teach nothing.
func (n *learner) byChance(v *verdict) bool {
	switch {
	case v.early, v.excused, v.foreign:
	case n.strays.credit > 0:
		n.strays.spend(v, &n.pacer)
		return v.refusal != nil
	default:
		n.strays.watch(v, n)
	}
	return false
}

// watch adds v to the doubt, and begins a trial if there is enough. Under pressure a wrong guess
// costs only refusals, so that trial counts as passed, unless they are so slow as to use up their calls' time.
func (s *strays) watch(v *verdict, n *learner) {
	if v.refusal == nil {
		s.doubt, s.rested = max(s.doubt-doubtFade, 0), false
		return
	}
	p, before := &n.pacer, s.doubt
	if usual := n.trail.gap.mean * max(v.size, 1); !s.rested && v.sent.Sub(n.trail.admitted).Seconds() >= usual {
		s.doubt, s.rested = s.doubt+1, true
	}
	if n.hold.run == 0 && !v.doubled {
		s.doubt += runDoubt
	}
	cheap := v.pressed && (n.lag <= time.Second || !n.hearsLate() || p.share > hopelessShare)
	due := cheap || p.rate > 0 && v.sent.Sub(s.began) > trialGap
	if due && s.doubt > max(before, enoughDoubt) {
		*s = strays{
			doubt: keptDoubt * s.doubt, credit: firstCredit, frequent: cheap,
			pace: p.rate, base: min(p.rate, baseHeadroom*p.proven()), began: v.sent, latest: v.sent,
		}
	}
}

// spend charges v to the trial. Once that is passed the pace ramps up, and if it then meets a limit it falls back.
func (s *strays) spend(v *verdict, p *pacer) {
	switch {
	case v.refusal != nil:
		s.credit, s.refused = s.credit-1, s.refused+1
	case s.frequent:
		s.credit, p.ramping = min(s.credit+earned, mostCredit), true
	default:
		surplus := min(v.size, 1) - s.base*v.sent.Sub(s.latest).Seconds()
		s.credit, s.latest = min(s.credit+earned*surplus, passCredit), v.sent
		s.frequent = s.credit == passCredit && s.refused >= leastRefused
	}
	if s.credit >= 1 {
		return
	}
	if s.frequent {
		s.doubt, p.rate, p.ramping = 0, min(p.rate, max(headroom*p.proven(), cmp.Or(s.pace, startRate))), false
	}
	s.credit, s.frequent = 0, false
}

// trying reports whether a trial is on that has not been passed.
func (s *strays) trying() bool { return s.credit > 0 && !s.frequent }

// onCredit reports whether d may go at once, since a trial could afford its refusal. Until that
// is passed, it neither risks a last attempt nor takes the room of one.
func (n *learner) onCredit(d *Request, now time.Time) bool {
	harmless := n.strays.frequent || !d.Last && !now.Before(n.keptUntil)
	return harmless && float64(len(n.pending)) < n.strays.credit
}

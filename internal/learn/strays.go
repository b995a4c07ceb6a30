package learn

import (
	"cmp"
	"time"

	"github.com/retrywise-go/retrywise/internal/span"
)

// strays notices when refusals come by chance, and so often that the pace would fall without end. Doubt
// grows while slowing down does not end them. A trial then goes faster, on a small credit of refusals.
// A limit uses that up at once, whereas the admissions between strays keep earning it back.
type strays struct {
	doubt  float64
	failed int  // trials that ran out of credit before they were passed, up to mostFailed
	rested bool // a refusal since the latest admission has followed more than the usual rest

	credit   float64 // 0 outside a trial
	refused  int
	verdicts int
	frequent bool    // the trial has been passed, and goes on for as long as it has credit
	pace     float64 // before it began
	base     float64 // the admissions a second that a limit would explain
	room     float64 // the admissions that such a limit would have saved up, which earn nothing

	began, latest time.Time // when the attempt left whose refusal began it, and the latest that was admitted
}

const (
	// Doubt is counted in refusals that followed a rest. One that starts a run adds less, and an admission takes some away.
	// A last attempt adds most, since it took every precaution.
	runDoubt, lastDoubt, doubtFade = 0.5, 3, 0.15
	// A trial takes more doubt under pressure, where it counts as passed from the start.
	enoughDoubt, pressedDoubt, keptDoubt = 2, 3, 0.7
	// Credit is counted in refusals.
	firstCredit, passCredit, mostCredit, earned = 4, 10, 16, 2
	leastRefused, baseHeadroom, mostRoom        = 3, 1.5, 3
	// Strays are frequent only if one attempt in so many meets one.
	rarest = 6
	// Strays may make a run of so many refusals, and of so many more for each unit of doubt.
	chanceRun, doubtedRun = 6, 2.5
	longRest              = 16 // gaps
	// The least time between trials doubles with each that fails.
	trialGap, mostFailed = 5 * time.Second, 4
)

// byChance takes in a verdict, and reports whether it is a refusal that should teach nothing. One that a spent window explains is none.
func (n *learner) byChance(v *verdict, explained bool) bool {
	switch s, p := &n.strays, &n.pacer; {
	case v.early, v.excused, v.foreign:
		return false
	case s.credit > 0:
		s.spend(v, p)
		return v.refusal != nil && !explained
	case v.refusal == nil:
		s.doubt, s.rested = max(s.doubt-doubtFade, 0), false
	case explained:
	case v.onTrial:
		return true
	case !v.pressed && n.untried(v.level): // a cap may explain it
	case n.addDoubt(v) && (v.pressed || p.rate > 0 && v.sent.Sub(s.began) > trialGap<<s.failed):
		n.beginTrial(v.sent, v.pressed)
	}
	return false
}

// addDoubt takes in a refusal, and reports whether it adds to a doubt that is enough for a trial.
func (n *learner) addDoubt(v *verdict) bool {
	s, before := &n.strays, n.strays.doubt
	if usual := n.trail.gap.Mean * max(v.size, 1); !s.rested && v.sent.Sub(n.trail.admitted).Seconds() >= usual {
		s.doubt, s.rested = s.doubt+1, true
	}
	if n.hold.run == 0 && !v.doubled {
		s.doubt += runDoubt
	}
	if n.hold.run == 0 && v.last {
		s.doubt += lastDoubt
	}
	if v.pressed {
		return s.doubt > max(before, pressedDoubt)
	}
	return s.doubt > max(before, enoughDoubt)
}

// beginTrial starts one. One that doubt starts under pressure counts as passed.
func (n *learner) beginTrial(now time.Time, passed bool) {
	s, p := &n.strays, &n.pacer
	s.doubt, s.credit, s.refused, s.frequent = keptDoubt*s.doubt, firstCredit, 0, passed
	s.verdicts, s.pace, s.began, s.latest = 0, cmp.Or(p.rate, startRate), now, now
	// Precautions may have kept the proven rate far under the limit, which could admit one attempt after each longer rest.
	rest := max(n.tooSoon, now.Sub(n.trail.admitted), shortestLag)
	s.base, s.room = max(baseHeadroom*p.proven(), 1/rest.Seconds()), 0
}

// spend charges v to the trial. Once that is passed the pace ramps up, and if it then meets a limit it falls back.
func (s *strays) spend(v *verdict, p *pacer) {
	s.verdicts++
	switch {
	case v.refusal != nil:
		s.credit, s.refused = s.credit-1, s.refused+1
	case s.frequent:
		s.credit, p.ramping = min(s.credit+earned, mostCredit), true
	default:
		room := s.room + s.base*v.sent.Sub(s.latest).Seconds() - min(v.size, 1)
		s.credit = min(s.credit+earned*max(-room, 0), passCredit)
		s.room, s.latest = max(room, 0), v.sent
		s.frequent = s.credit == passCredit && s.refused >= max(leastRefused, s.verdicts/rarest)
	}
	if s.credit >= 1 && s.room <= mostRoom {
		return
	}
	if s.frequent {
		s.doubt, p.rate, p.ramping = 0, min(p.rate, max(headroom*p.proven(), s.pace)), false
	} else if s.credit < 1 {
		s.failed = min(s.failed+1, mostFailed)
	}
	s.credit, s.frequent = 0, false
}

// mayHaveSavedUp reports whether a has a deadline, and comes after so long a rest that a trial should look for the unused room.
func (n *learner) mayHaveSavedUp(a *Attempt) bool {
	rested := a.Since.Sub(span.Later(n.pacer.last, n.hold.until)).Seconds() * n.pacer.rate
	return rested > longRest && a.Left != span.Forever && !n.strays.frequent
}

// undecided reports whether a trial is on, and has not been passed.
func (s *strays) undecided() bool { return s.credit > 0 && !s.frequent }

// onCredit reports whether a may go at once, since a trial could afford its refusal. Until that
// is passed, it neither risks a last attempt nor takes the room of one.
func (n *learner) onCredit(a *Attempt, now time.Time) bool {
	harmless := n.strays.frequent || !a.Last && !now.Before(n.keptUntil)
	return harmless && float64(len(n.pending)) < n.strays.credit
}

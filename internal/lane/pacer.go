package lane

import "time"

// A pacer finds the rate that a provider admits. Each refusal slows it a little, and each admission
// speeds it up by more than the one before, so it settles just above the limit. Strays that are
// rarer than the refusals which it draws there cannot hold it back.
type pacer struct {
	rate    float64 // attempts a second, or 0 while the lane is unpaced
	ramping bool    // the limit has not been found since pacing began
	last    time.Time
	share   float64       // of attempts that are refused, as a moving average
	streak  int           // admissions before the latest refusal, or since
	minute  []time.Time   // when the attempts that were admitted in the last minute left, oldest first
	sizes   average       // of the attempts, relative to the usual call
	bySize  float64       // how far the limit seems to count tokens, up to 1
	rash    float64       // the share of hasty attempts that are refused
	saved   time.Duration // for which no call came to use the pace, less what hasty attempts have made up
}

const (
	shareWeight             = 0.05
	startShare, stopShare   = 0.3, 0.02
	startRate, leastRate    = 2.0, 1.0 / 120
	slowDown, steepSlowDown = 0.92, 0.7
	speedUp, topSpeedUp     = 0.002, 0.03
	rampUp                  = 0.15
	// The rate stays within this multiple of what was admitted in the last minute.
	lead                      = 3
	shortStreak               = 2 // of admissions between two refusals, which ends a ramp
	longRun                   = 5 // of refusals, which suggests that they count against the limit
	headroom, pressedHeadroom = 1.2, 1.05
	// bySize moves by this share of each sign, and sinks a little with each verdict.
	sizeRate, sizeDoubt, leastBySize = 0.25, 0.004, -0.5
	rashWeight, rashFade, mostRash   = 0.1, 0.002, 0.35
	// timerSlack lets a fast lane make up for a timer that fires late.
	timerSlack = 2 * time.Millisecond
)

// inMinute drops the admissions that are a minute old at the given time, and returns how many are left.
func (p *pacer) inMinute(t time.Time) int {
	for len(p.minute) > 0 && t.Sub(p.minute[0]) >= time.Minute {
		p.minute = p.minute[1:]
	}
	return len(p.minute)
}

// proven returns the admissions a second: of the last minute, or of the latest if that is higher, as it is in a burst.
func (p *pacer) proven() (rate float64) {
	for _, n := range [...]int{len(p.minute), min(len(p.minute), 64)} {
		if n > 0 {
			rate = max(rate, float64(n)/(later(p.last, p.minute[len(p.minute)-1]).Sub(p.minute[len(p.minute)-n]).Seconds()+1))
		}
	}
	return rate
}

// gap returns the time between attempts, which is 0 while the lane is unpaced.
func (p *pacer) gap() time.Duration { return timeToGain(1, p.rate) }

func (p *pacer) soonAfter(before, t time.Time) bool { return t.Sub(before) < p.gap()*3/4 }

// gapsFor returns the share of a gap that an attempt of a relative size needs.
func (p *pacer) gapsFor(size float64) float64 { return 1 - max(p.bySize, 0)*max(1-size, 0) }

// weigh learns which attempts may leave before a whole gap: small ones, and hasty ones. Both beliefs correct
// themselves, since an attempt that leaves too soon is refused. A run of refusals is no fault of haste.
func (p *pacer) weigh(v *verdict, refused float64, run int) {
	p.sizes.add(averaged, v.size)
	sign := (refused - p.share) * within(v.size-p.sizes.mean, 1)
	p.bySize = min(max(p.bySize+sizeRate*sign-sizeDoubt, leastBySize), 1)
	if p.rash *= 1 - rashFade; v.hasty && run < 2 {
		p.rash += rashWeight * (refused - p.rash)
	}
}

// sent counts an attempt whose call has waited so long, and reports whether it made use of the rate.
func (p *pacer) sent(now time.Time, waited time.Duration) (paced bool) {
	late := now.Sub(p.last) - p.gap()
	p.saved = min(max(p.saved+min(late, max(late-waited, 0)), 0), time.Minute)
	p.last = now.Add(-min(max(late, 0), timerSlack))
	return p.rate > 0 && late <= p.gap()+timerSlack
}

func (p *pacer) admit(v *verdict, afterRefusal bool) {
	if p.share *= 1 - shareWeight; afterRefusal {
		p.streak = 0
	}
	if v.early {
		return
	}
	p.minute, p.streak = append(p.minute, v.sent), p.streak+1
	share, most := min(speedUp*float64(p.streak), topSpeedUp), 1.0*lead
	if p.ramping {
		share, most = rampUp, 2*lead
	}
	if v.paced && p.rate < most*p.proven()+startRate {
		p.rate *= 1 + share
	}
}

// refuse takes in a refusal, and the share of the last few attempts that met one. Only the start of a run
// says that the rate is too high: the rest says that the provider is shut, which is for the hold to answer.
func (p *pacer) refuse(v *verdict, h *hold, lately float64) {
	proven, rested := p.proven(), v.hasty && p.saved > scale(p.gap(), longRest/2)
	p.share, p.saved = p.share+shareWeight*(1-p.share), 0
	switch {
	case p.rate == 0 && (p.share >= startShare || p.share >= unsettledShare && lately > 0.5 || h.tests > 0):
		p.rate, p.ramping = max(proven, startRate), true
	case v.rate == 0 || rested || p.streak == 0:
	case v.pressed && h.run == longRun, !v.pressed && (h.run == 2 || h.run == 1 && h.belief > hintError): // this is no stray
		p.rate, p.ramping = min(p.rate, max(p.rate/2, headroom*proven, leastRate)), false
	case h.run == 1:
		slower, least, high := slowDown, leastRate, startRate
		if v.pressed { // refusals that the pace did not cause must not drag it under what has been admitted
			least, high = max(least, pressedHeadroom*proven), max(2*proven, startRate/4)
		}
		if p.share > startShare && p.rate > high && !v.hasty { // a burst or the first guess has left it far too high
			slower = steepSlowDown
		}
		p.rate, p.ramping = min(p.rate, max(slower*v.rate, least)), p.ramping && p.streak > shortStreak
	}
}

package learn

import (
	"time"

	"github.com/retrywise-go/retrywise/internal/span"
)

// A pacer finds the rate that a provider admits. Each refusal slows it a little, and each admission
// speeds it up by more than the one before, so it settles just above the limit. Strays that are
// rarer than the refusals which it draws there cannot hold it back.
type pacer struct {
	rate    float64 // attempts a second, or 0 while the lane is unpaced
	ramping bool    // the limit has not been found since pacing began
	last    time.Time
	share   float64     // of attempts that are refused, as a moving average
	streak  int         // admissions before the latest refusal, or since
	minute  []time.Time // when the attempts that were admitted in the last minute left, oldest first
}

const (
	shareWeight             = 0.05
	startShare, stopShare   = 0.3, 0.02
	unsettledShare          = 0.2 // over this share of refusals, the pace is still being found
	startRate, leastRate    = 2.0, 1.0 / 120
	slowDown, steepSlowDown = 0.92, 0.7
	speedUp, topSpeedUp     = 0.002, 0.03
	rampUp                  = 0.15
	// The rate stays within this multiple of what was admitted in the last minute.
	lead                      = 3
	shortStreak               = 2 // of admissions between two refusals, which ends a ramp
	longRun                   = 5 // of refusals, which suggests that they count against the limit
	headroom, doubledHeadroom = 1.2, 1.1
	// Under pressure, so many admissions and as many seconds with no refusal start a ramp.
	calm = 3
	// Under pressure, the verdicts that are awaited together raise a ramp by at most so many steps.
	rampsAhead = 2
	// Under pressure, a lane under this rate speeds up in larger steps, since it has fewer. They are at most so many times larger.
	briskRate, mostBrisk = 5, 10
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
			from, to := p.minute[len(p.minute)-n], span.Later(p.last, p.minute[len(p.minute)-1])
			rate = max(rate, float64(n)/(to.Sub(from).Seconds()+1))
		}
	}
	return rate
}

// gap returns the time between attempts, which is 0 while the lane is unpaced.
func (p *pacer) gap() time.Duration { return span.ToGain(1, p.rate) }

// settled reports whether the pace has found the limit. Until then, saved-up room may inflate it.
func (p *pacer) settled() bool { return !p.ramping && p.share <= unsettledShare }

// needless reports whether the lane is idle, and has lately been refused so seldom that it needs no pace.
func (p *pacer) needless(now time.Time) bool {
	return p.share < stopShare && now.Sub(p.last) > 2*p.gap()
}

// untilWindowOpens returns the time until the oldest admission of the last minute leaves it, or 0.
func (p *pacer) untilWindowOpens(now time.Time) time.Duration {
	if len(p.minute) == 0 {
		return 0
	}
	return time.Minute - now.Sub(p.minute[0])
}

// sent counts an attempt, and reports whether it made use of the rate.
func (p *pacer) sent(now time.Time) (paced bool) {
	late := now.Sub(p.last) - p.gap()
	p.last = now.Add(-min(max(late, 0), timerSlack))
	return p.rate > 0 && late <= p.gap()+timerSlack
}

// admit takes in an admission, while so many verdicts are still awaited.
func (p *pacer) admit(v *verdict, h *hold, unheard int, hearsLate bool) {
	if h.run > 0 {
		p.streak = 0
	}
	p.share *= 1 - shareWeight
	if v.early {
		return
	}
	p.minute, p.streak = append(p.minute, v.sent), p.streak+1
	proven := p.proven()
	step, mostLead := p.stepUp(v, unheard, hearsLate)
	if v.doubled { // or the extra attempts could be the ones that are admitted, and hide how slow the pace is
		p.rate = max(p.rate, doubledHeadroom*proven)
	}
	if v.paced && p.rate < mostLead*proven+startRate {
		p.rate *= 1 + step
	}
}

// stepUp returns by how much an admission raises the pace, and up to what multiple of the proven rate.
func (p *pacer) stepUp(v *verdict, unheard int, hearsLate bool) (step, mostLead float64) {
	step = min(speedUp*float64(p.streak), topSpeedUp)
	calmSpell := !v.doubled && float64(p.streak) > calm*(1+p.rate)
	switch {
	case v.pressed && (p.ramping || calmSpell):
		return rampUp / max(float64(unheard)/rampsAhead, 1), 2 * lead
	case p.ramping:
		return rampUp, 2 * lead
	case v.retry: // its refusal would leave a last attempt, which is slow
		return step / 2, lead
	case v.pressed && !hearsLate:
		return step * min(max(briskRate/p.rate, 1), mostBrisk), lead
	}
	return step, lead
}

// refuse takes in a refusal, the share of the last few attempts that met one, and the replies a second. Only the start of a run
// says that the rate is too high: the rest says that the provider is shut, which is for the hold to answer.
func (p *pacer) refuse(v *verdict, h *hold, lately, answered float64) {
	p.share += shareWeight * (1 - p.share)
	frequent := p.share >= startShare || p.share >= unsettledShare && lately > 0.5
	switch proven := p.proven(); {
	case p.rate == 0 && (frequent || h.tests > 0):
		p.rate, p.ramping = max(proven, answered, startRate), true
	case v.rate == 0 || p.streak == 0:
	case h.noStray(v):
		p.rate, p.ramping = min(p.rate, max(p.rate/2, headroom*proven, leastRate)), false
	case h.run == 1:
		p.rate = min(p.rate, max(p.stepDown(v, proven)*v.rate, leastRate))
		p.ramping = p.ramping && p.streak > shortStreak
	}
}

// stepDown returns the factor by which a lone refusal slows the pace. It is steep if a burst or the first guess has left that far too high.
func (p *pacer) stepDown(v *verdict, proven float64) float64 {
	high := startRate
	if v.pressed {
		high = max(2*proven, startRate/4)
	}
	if p.share > startShare && p.rate > high {
		return steepSlowDown
	}
	return slowDown
}

package lane

import "time"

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
	shareWeight           = 0.05
	startShare, stopShare = 0.2, 0.02
	startRate             = 2.0
	slowDown              = 0.92
	speedUp, topSpeedUp   = 0.002, 0.03
	rampUp                = 0.15
	// The rate stays within this multiple of what was admitted in the last minute.
	lead = 3
	// A long streak of admissions under pressure shows the limit to be lost.
	shortStreak, longStreak = 2, 8
	headroom                = 1.2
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

// proven returns the admissions a second since the oldest that is remembered.
func (p *pacer) proven() float64 { return p.rateOf(len(p.minute)) }

// lately is proven for only the latest admissions, if that is higher, as it is in a burst.
func (p *pacer) lately() float64 { return max(p.proven(), p.rateOf(min(len(p.minute), 64))) }

func (p *pacer) rateOf(latest int) float64 {
	if latest == 0 {
		return 0
	}
	return float64(latest) / (p.last.Sub(p.minute[len(p.minute)-latest]).Seconds() + 1)
}

// gap returns the time between attempts, which is 0 while the lane is unpaced.
func (p *pacer) gap() time.Duration { return gapAt(p.rate) }

func gapAt(rate float64) time.Duration {
	if rate == 0 {
		return 0
	}
	return seconds(1 / rate)
}

// sent counts an attempt, and reports whether it made use of the rate.
func (p *pacer) sent(now time.Time) (paced bool) {
	late := now.Sub(p.last) - p.gap()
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
	switch {
	case !v.paced:
	case p.ramping, v.pressed && p.streak > longStreak:
		p.raise(rampUp, 2*lead)
	default:
		p.raise(min(speedUp*float64(p.streak), topSpeedUp), lead)
	}
}

// raise speeds the pace up by a share, unless it is already so many times what has been proven.
func (p *pacer) raise(share, most float64) {
	if p.rate < most*p.proven()+startRate {
		p.rate *= 1 + share
	}
}

// refuse takes in a refusal. Only the start of a run says that the rate is too high: the rest says
// that the provider is shut, which is for the hold to answer.
func (p *pacer) refuse(v *verdict, h *hold) {
	p.share += shareWeight * (1 - p.share)
	switch {
	case p.rate == 0 && (p.share >= startShare || h.tests > 0):
		p.rate, p.ramping = max(p.lately(), startRate), true
		if h.run <= 2 && len(p.minute) < v.level { // a wave was mostly admitted, too lately to be proven
			p.rate = max(p.rate, float64(v.level)/2)
		}
	case v.rate == 0 || p.streak == 0:
	case h.run == 1 && !v.shielded, h.run == 2 && (v.shielded || v.pressed):
		p.rate = min(p.rate, slowDown*v.rate)
		p.ramping = p.ramping && p.streak > shortStreak
	case h.run == 2:
		p.rate, p.ramping = min(p.rate, max(p.rate/2, headroom*p.lately())), false
	}
}

package lane

import (
	"time"

	"github.com/retrywise-go/retrywise/policy"
)

// A pacer finds the rate that a provider admits. Each refusal slows it a little, and each admission
// speeds it up by more than the one before, so it settles just above the limit. Strays that are
// rarer than the refusals which it draws there cannot hold it back.
type pacer struct {
	rate    float64 // attempts a second, or 0 while the lane is unpaced
	ramping bool    // the limit has not been found since pacing began
	last    time.Time
	slowed  time.Time    // when the last attempt before the latest slowing left
	share   float64      // of attempts that are refused, as a moving average
	streak  int          // admissions before the latest refusal, or since
	named   policy.Limit // the limit that the latest refusal named
	minute  lastMinute
}

const (
	shareWeight           = 0.05
	startShare, stopShare = 0.2, 0.02
	startRate             = 2.0
	slowDown              = 0.92
	speedUp, topSpeedUp   = 0.002, 0.03
	pressedSpeedUp        = 2 * speedUp
	rampUp                = 0.15
	// The rate stays within these multiples of what was admitted in the last minute.
	floor, lead = 0.8, 3
	// Two refusals within a short streak of admissions show the limit to be found, and a long streak
	// under pressure shows it to be lost.
	shortStreak, longStreak = 2, 8
	headroom                = 1.2
	// timerSlack lets a fast lane make up for a timer that fires late.
	timerSlack = 2 * time.Millisecond
)

// lastMinute holds when the attempts that were admitted in the last minute left, oldest first.
type lastMinute []time.Time

// at drops what is a minute old at the given time, and returns how many are left.
func (m *lastMinute) at(t time.Time) int {
	for len(*m) > 0 && t.Sub((*m)[0]) >= time.Minute {
		*m = (*m)[1:]
	}
	return len(*m)
}

// proven returns the admissions a second since the oldest that is remembered.
func (p *pacer) proven() float64 {
	if len(p.minute) == 0 {
		return 0
	}
	return float64(len(p.minute)) / (p.last.Sub(p.minute[0]).Seconds() + 1)
}

// lately is proven for only the latest admissions, if that is higher, as it is in a burst.
func (p *pacer) lately() float64 {
	const latest = 64
	if i := len(p.minute) - latest; i >= 0 {
		return max(p.proven(), latest/(p.last.Sub(p.minute[i]).Seconds()+1))
	}
	return p.proven()
}

// searching reports whether no refusal has yet shown the limit on the rate.
func (p *pacer) searching() bool { return p.ramping || p.rate == 0 }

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
	case v.pressed:
		p.raise(min(pressedSpeedUp*float64(p.streak), topSpeedUp), lead)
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
	p.named = v.refusal.Limit
	switch {
	case p.rate == 0 && (p.share >= startShare || h.tests > 0):
		p.rate, p.ramping = max(p.lately(), startRate), true
		if h.run <= 2 && len(p.minute) < v.level { // a wave was mostly admitted, too lately to be proven
			p.rate = max(p.rate, float64(v.level)/2)
		}
		if p.named.Unit == policy.Requests && p.named.Amount > 0 && p.named.Window > 0 {
			p.rate = float64(p.named.Amount) / min(p.named.Window, time.Minute).Seconds()
		}
	case p.rate == 0 || v.unpaced || p.streak == 0:
	case v.pressed && v.sent.Before(p.slowed): // it left at a pace that has been corrected since
	case h.run == 1 && !v.shielded, h.run == 2 && (v.shielded || v.pressed):
		p.rate, p.slowed = max(slowDown*p.rate, floor*float64(len(p.minute))/60), p.last
		p.ramping = p.ramping && p.streak > shortStreak
	case h.run == 2:
		p.rate, p.ramping = min(p.rate, max(p.rate/2, headroom*p.lately())), false
	}
}

// safeGap returns a gap that the provider has lately kept up with.
func (p *pacer) safeGap(hint time.Duration) time.Duration {
	return max(p.gap(), min(gapAt(p.proven()), max(lead*p.gap(), hint, time.Second)))
}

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
	slowDown, steepSlowDown = 0.92, 0.8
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
		slower := max(slowDown*v.rate, leastRate)
		if v.pressed { // refusals that the pace did not cause must not drag it under what has been admitted
			slower = max(slower, pressedHeadroom*proven)
		} else if p.share > unsettledShare && p.rate > startRate { // a burst has left it far too high
			slower = steepSlowDown * v.rate
		}
		p.rate, p.ramping = min(p.rate, slower), p.ramping && p.streak > shortStreak
	}
}

// A hold pauses a lane while the provider refuses everything. One refusal may be a stray, so it
// takes two in a row. After each pause one attempt tests the provider, and if that is refused the
// next pause is longer. A hint is believed only as far as such tests have borne hints out.
type hold struct {
	first time.Duration // the shortest pause
	run   int           // refusals in a row
	since time.Time     // when the first of them was heard
	cause policy.Failure
	// until ends the latest pause, and tests counts the refused tests of the run.
	until  time.Time
	tests  int
	belief time.Duration // how much of a hint tests have borne out
	window int           // the admissions in a minute that last spent a window, or 0
}

const (
	// hintError allows for hints that are rounded up.
	hintError = time.Second
	longHint  = 10 * time.Second
	// A pause without a hint doubles. One with a hint grows faster, since the hint bounds it.
	hintGrowth, beliefFade          = 8, 0.8
	longestBlindPause, longestPause = 16 * time.Second, time.Minute
	// Under pressure, a blind pause passes this length only as a share of the time without an admission.
	pressedPause, pressedPauseShare = 4 * time.Second, 0.25
)

func (h *hold) admit() {
	if h.belief = scale(h.belief, beliefFade); h.run > 0 {
		h.until = time.Time{}
	}
	h.run, h.tests = 0, 0
}

// refuse takes in a refusal, and reports whether it shows that a minute's window is spent.
func (h *hold) refuse(v *verdict, p *pacer, now time.Time) (spent bool) {
	least := max(min(2*p.gap(), longestBlindPause), h.first)
	if h.run++; h.run == 1 {
		h.since = now
	} else if h.run > 2 && !v.sent.Before(h.until) {
		if h.tests++; v.sent.Before(h.cause.ReadyAt) {
			h.belief = max(h.belief, min(hintGrowth*max(h.belief, least), h.cause.ReadyAt.Sub(h.since)+hintError, longestPause))
		}
	}
	if v.pressed { // what an earlier run bore out is too costly a guess
		h.belief = min(h.belief, now.Sub(h.since)/2)
	}
	misled := h.tests > 2 && !v.pressed && !v.sent.Before(h.cause.ReadyAt) // a hint that has run out in vain is as good as none
	h.cause = *v.refusal
	hint, opens := h.cause.ReadyAt.Sub(now), time.Duration(0)
	if len(p.minute) > 0 {
		opens = time.Minute - now.Sub(p.minute[0])
	}
	pause := min(hint, max(h.belief, least))
	// A hint that points to when the window opens shows it spent. A stray's may do so by chance, but not twice.
	switch spent = (h.run > 1 || h.window > 0) && min(hint, opens) > hintError && (hint-opens).Abs() <= hintError+now.Sub(v.sent); {
	case spent:
		h.run, pause = max(h.run, 2), min(hint, opens+hintError/10)
	case h.tests == 0 && (h.run != 2 || v.pressed): // the rest of a wave must not put off the first test
		if pause = min(hint, h.belief); pause <= hintError {
			return false
		}
	case h.cause.ReadyAt.IsZero(), misled:
		if spent, pause = h.tests > 2, max(pause, min(least<<min(h.tests, 8), longestBlindPause)); v.pressed { // a slow lane's room may be going unused
			pause = min(pause, least<<min(h.tests/2, 8), max(scale(now.Sub(h.since)+p.gap(), pressedPauseShare), pressedPause))
		}
	}
	h.until = later(h.until, now.Add(pause))
	return spent
}

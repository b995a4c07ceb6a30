package learn

import (
	"time"

	"github.com/retrywise-go/retrywise/internal/span"
	"github.com/retrywise-go/retrywise/policy"
)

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
	if h.run > 0 {
		h.until = time.Time{}
	}
	h.run, h.tests, h.belief = 0, 0, span.Scale(h.belief, beliefFade)
}

// refuse takes in a refusal, and reports whether it shows that a minute's window is spent.
func (h *hold) refuse(v *verdict, p *pacer, now time.Time) (spent bool) {
	least := max(min(2*p.gap(), longestBlindPause), h.first)
	h.extendRun(v, least, now)
	misled := h.tests > 2 && !v.pressed && !v.sent.Before(h.cause.ReadyAt) // a hint that has run out in vain is as good as none
	h.cause = *v.refusal

	hint := h.cause.ReadyAt.Sub(now)
	pause := min(hint, max(h.belief, least))
	switch {
	case v.pointsToWindow(p, now) && (h.run > 1 || h.window > 0): // a stray may do so by chance, but not twice
		spent, h.run, pause = true, max(h.run, 2), min(hint, p.untilWindowOpens(now)+hintError/10)
	case h.tests == 0 && (h.run != 2 || v.pressed): // the rest of a wave must not put off the first test
		if pause = min(hint, h.belief); pause <= hintError {
			return false
		}
	case h.cause.ReadyAt.IsZero(), misled:
		spent, pause = h.tests > 2, max(pause, min(least<<min(h.tests, 8), longestBlindPause))
		if v.pressed { // a slow lane's room may be going unused
			idle := now.Sub(h.since) + p.gap()
			pause = min(pause, least<<min(h.tests/2, 8), max(span.Scale(idle, pressedPauseShare), pressedPause))
		}
	}
	h.until = span.Later(h.until, now.Add(pause))
	return spent
}

// pointsToWindow reports whether v is a refusal whose hint ends when the oldest admission of the last minute expires.
func (v *verdict) pointsToWindow(p *pacer, now time.Time) bool {
	if v.refusal == nil {
		return false
	}
	hint, opens := v.refusal.ReadyAt.Sub(now), p.untilWindowOpens(now)
	return min(hint, opens) > hintError && (hint-opens).Abs() <= hintError+now.Sub(v.sent)
}

// extendRun counts the refusal v. If it was a test that left before the latest hint, it bears that out.
func (h *hold) extendRun(v *verdict, least time.Duration, now time.Time) {
	h.run++
	if h.run == 1 {
		h.since = now
	}
	if held := h.run >= longRun || h.run > 2 && !v.pressed; held && !v.sent.Before(h.until) {
		h.tests++
		if v.sent.Before(h.cause.ReadyAt) {
			h.belief = max(h.belief, min(hintGrowth*max(h.belief, least), h.cause.ReadyAt.Sub(h.since)+hintError, longestPause))
		}
	}
	if v.pressed { // what an earlier run bore out is too costly a guess
		h.belief = min(h.belief, now.Sub(h.since)/2)
	}
}

// noStray reports whether v is the refusal which shows that its run is no chance.
func (h *hold) noStray(v *verdict) bool {
	if v.pressed {
		return h.run == longRun
	}
	return h.run == 2 || h.run == 1 && h.belief > hintError
}

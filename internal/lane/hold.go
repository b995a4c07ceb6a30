package lane

import (
	"time"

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
	belief time.Duration
}

const (
	// hintError allows for hints that are rounded up.
	hintError = time.Second
	longHint  = 10 * time.Second
	// A pause without a hint doubles. One with a hint grows faster, since the hint bounds it.
	hintGrowth                      = 8
	longestBlindPause, longestPause = 16 * time.Second, time.Minute
)

// on reports whether the next attempt is a test.
func (h *hold) on() bool { return h.run >= 2 }

// readyAt returns when calls can expect to go: at the hint, once a test has confirmed it.
func (h *hold) readyAt() time.Time {
	if h.tests > 0 {
		return later(h.until, h.cause.ReadyAt)
	}
	return h.until
}

func (h *hold) admit(v *verdict) {
	if h.on() {
		if v.sent.Before(h.cause.ReadyAt) || h.cause.ReadyAt.IsZero() {
			h.belief = 0
		}
		h.until = time.Time{}
	}
	h.run, h.tests = 0, 0
}

// refuse takes in a refusal, and reports whether it shows that a minute's window is spent.
func (h *hold) refuse(v *verdict, p *pacer, now time.Time) (spent bool) {
	if h.run++; h.run == 1 {
		h.since = now
	}
	tested, early := h.run > 2 && !v.sent.Before(h.until), v.sent.Before(h.cause.ReadyAt)
	h.cause = *v.refusal
	hint, opens := h.cause.ReadyAt, now
	if len(p.minute) > 0 {
		opens = p.minute[0].Add(time.Minute)
	}
	// A hint that points to when the window opens is no stray's.
	spent = earlier(hint, opens).Sub(now) > hintError && hint.Sub(opens).Abs() <= hintError+now.Sub(v.sent)
	if spent {
		h.run = max(h.run, 2)
	}
	skipped := v.pressed && h.run == 2 && !spent
	if !h.on() || skipped {
		return false
	}
	if tested {
		h.tests++
	}
	least := max(min(2*p.gap(), longestBlindPause), h.first)
	pause := min(least<<min(h.tests, 8), longestBlindPause)
	switch {
	case spent:
		pause = earlier(hint, opens.Add(hintError/10)).Sub(now)
	case !hint.IsZero():
		if h.belief = max(h.belief, least); tested && early {
			h.belief = min(hintGrowth*h.belief, longestPause)
		}
		pause = min(hint.Sub(now), h.belief)
	}
	h.until = later(h.until, now.Add(pause))
	return spent || hint.IsZero() && h.tests > 2
}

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
	until time.Time
	tests int
}

const (
	// hintError allows for hints that are rounded up.
	hintError = time.Second
	longHint  = 10 * time.Second
	// A pause without a hint doubles. One with a hint grows faster, since the hint bounds it.
	hintDoublings                   = 3
	longestBlindPause, longestPause = 16 * time.Second, time.Minute
)

// on reports whether the next attempt is a test.
func (h *hold) on() bool { return h.run >= 2 }

func (h *hold) admit() {
	if h.on() {
		h.until = time.Time{}
	}
	h.run, h.tests = 0, 0
}

// refuse takes in a refusal, and reports whether it shows that a minute's window is spent.
func (h *hold) refuse(v *verdict, p *pacer, now time.Time) (spent bool) {
	if h.run++; h.run == 1 {
		h.since = now
	} else if h.run > 2 && !v.sent.Before(h.until) {
		h.tests++
	}
	h.cause = *v.refusal
	hint, opens := h.cause.ReadyAt.Sub(now), time.Duration(0)
	if len(p.minute) > 0 {
		opens = time.Minute - now.Sub(p.minute[0])
	}
	least := max(min(2*p.gap(), longestBlindPause), h.first)
	pause := min(hint, least<<(hintDoublings*min(h.tests, 3)), longestPause)
	// A hint that points to when the window opens is no stray's.
	switch spent = min(hint, opens) > hintError && (hint-opens).Abs() <= hintError+now.Sub(v.sent); {
	case spent:
		h.run, pause = max(h.run, 2), min(hint, opens+hintError/10)
	case !h.on(), v.pressed && h.run == 2:
		return false
	case h.cause.ReadyAt.IsZero():
		spent, pause = h.tests > 2, min(least<<min(h.tests, 8), longestBlindPause)
	}
	h.until = later(h.until, now.Add(pause))
	return spent
}

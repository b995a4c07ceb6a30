package lane

import (
	"math/rand/v2"
	"time"
)

// A levelCap finds a provider's cap on a count, such as that of the attempts in flight. Two
// refusals at levels that have not been admitted put it in force. One more is then tried now and
// then, and lifts the cap if two in a row are admitted.
type levelCap struct {
	limit   int // 0 if none is in force
	suspect int // the lowest level that was refused, and has not been admitted since

	testing  bool // an attempt over the limit awaits its verdict
	spare    int  // 1 while it is unanswered: it is likely to hold no place, so it keeps no other attempt out
	passed   bool // the latest such attempt was admitted
	gap      time.Duration
	nextTest time.Time
}

const firstCapGap, longestCapGap = 250 * time.Millisecond, 30 * time.Second

func (c *levelCap) reached(level int) bool { return c.limit > 0 && level >= c.limit+c.spare }

func (c *levelCap) admit(level int, test bool) {
	switch {
	case test && !c.passed: // room may have come just as the test left
		c.passed, c.nextTest = true, time.Time{}
	case level >= c.suspect:
		*c = levelCap{}
	}
}

func (c *levelCap) refuse(level int, now time.Time) {
	if c.suspect > 0 {
		level = min(level, c.suspect)
		c.limit, c.gap, c.nextTest = level, 0, now.Add(firstCapGap)
	}
	c.suspect = level
}

// failTest puts off the next test.
func (c *levelCap) failTest(level int, now time.Time) {
	if c.passed && level > c.limit {
		c.limit, c.suspect, c.gap = level, level, 0
	}
	c.passed, c.gap = false, min(2*max(c.gap, firstCapGap), longestCapGap)
	c.nextTest = now.Add(c.gap - rand.N(c.gap/4)) // or tests could keep step with the replies
}

// These are the spans of the peaks of levels and of reply times.
const levelSpan, replySpan = 16, 32

// A peak follows the largest value of the latest one to two spans.
type peak[T int | time.Duration] struct {
	current, earlier T
	count            int
}

func (p *peak[T]) add(span int, value T) {
	if p.count++; p.count%span == 0 {
		p.current, p.earlier = 0, p.current
	}
	p.current = max(p.current, value)
}

func (p *peak[T]) get() T { return max(p.current, p.earlier) }

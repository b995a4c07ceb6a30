package learn

import (
	"math/rand/v2"
	"time"
)

// A levelCap finds a provider's cap on a count, such as that of the attempts in flight. Two
// refusals at levels that have not been admitted put it in force. One more is then tried now and
// then, and lifts the cap if it is admitted.
type levelCap struct {
	limit   int // 0 if none is in force
	suspect int // the lowest level that was refused, and has not been admitted since
	vacant  int // places that replies have left while the level stayed at the cap, and that are not yet filled
	luck    int // lucky tests in a row

	gap      time.Duration
	nextTest time.Time
}

const firstCapGap, longestCapGap, mostLuck = 250 * time.Millisecond, 30 * time.Second, 2

func (c *levelCap) reached(level int) bool { return c.limit > 0 && level >= c.limit }

// full reports whether there is no place. A level counts attempts whose refusals are on their way, so it
// can be at the cap although a reply has just left a place.
func (c *levelCap) full(level int) bool { return c.vacant == 0 && c.reached(level) }

// vacate notes that a reply has left a place, and so many attempts in flight.
func (c *levelCap) vacate(level int) {
	c.vacant = min(c.vacant+1, c.limit)
	if level < c.limit {
		c.vacant = 0
	}
}

// suspects reports whether an attempt at the level has been refused, and none admitted since.
func (c *levelCap) suspects(level int) bool { return c.suspect > 0 && level >= c.suspect }

// test notes that an attempt goes over the limit, and puts off the next.
func (c *levelCap) test(now time.Time) {
	c.gap = min(2*c.gap, longestCapGap)
	c.nextTest = now.Add(c.gap - rand.N(c.gap/4)) // or tests could keep step with the replies
}

// lucky reports whether a test may only have taken the place of an attempt that ended
// on its way. Unless it was refused another may go at once, and so much luck is rare.
func (c *levelCap) lucky(v *verdict) bool {
	c.luck++
	if v.refusal == nil {
		c.nextTest = time.Time{}
	}
	if v.refusal != nil || !v.relieved || c.luck > mostLuck {
		c.luck = 0
	}
	return c.luck > 0
}

func (c *levelCap) admit(level int) {
	if level >= c.suspect {
		*c = levelCap{}
	}
}

func (c *levelCap) refuse(level int, now time.Time) {
	if c.suspect > 0 {
		level = min(level, c.suspect)
		c.limit, c.gap, c.nextTest = level, firstCapGap, now.Add(firstCapGap)
	}
	c.suspect = level
}

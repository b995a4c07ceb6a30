// Package span turns rates and factors into waits that are never short, and never overflow.
package span

import (
	"math"
	"time"
)

// Forever is the wait for an event, such as the end of an attempt, and not for a time.
const Forever = time.Duration(math.MaxInt64)

// Seconds converts to a Duration, rounding up, and to at most a year.
func Seconds(s float64) time.Duration {
	const year = 365 * 24 * 60 * 60
	return time.Duration(math.Ceil(max(min(s, year), -year) * float64(time.Second)))
}

// Scale multiplies d, as [Seconds] would round it.
func Scale(d time.Duration, by float64) time.Duration { return Seconds(d.Seconds() * by) }

// ToGain returns how long a shortfall takes to make up. A rate of 0 is no limit.
func ToGain(short, perSecond float64) time.Duration {
	const roundingError = 1e-6
	if short < roundingError || perSecond == 0 {
		return 0
	}
	return Seconds(short / perSecond)
}

// Later returns the later of two times.
func Later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

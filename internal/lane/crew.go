package lane

import (
	"time"

	"github.com/retrywise-go/retrywise/internal/moving"
	"github.com/retrywise-go/retrywise/internal/span"
)

// A crew is a batch's workers, who give each call the same timeout. They look like a server under overload, but
// their backlog cannot grow, and a call that is stopped only makes way for the next. So theirs is no pressure.
//
// Callers are one while nearly every call that is answered is replaced at once by one with the same timeout.
// Only new calls change that, so a crew lasts to the end of its batch.
type crew struct {
	timeout  time.Duration
	replaced moving.Average // the share of the calls that were

	free, missed int           // calls that have just ended, and earlier ones that were not replaced
	freedAt      time.Time     // when the latest did
	ended        time.Duration // and its timeout

	arrivedAt time.Time
	gap       moving.Average // in seconds, between new calls
}

const (
	crewSpan, leastReplaced, crewShare = 16, 3, 0.8
	// A server's next call seldom comes within this share of the usual gap. leastTurnaround allows for quick lanes.
	turnaround, leastTurnaround = 0.1, 5 * time.Millisecond
)

func alike(x, y time.Duration) bool { return (x - y).Abs() < x/100 }

// replied notes the end of the reply to a call with the given timeout.
func (c *crew) replied(timeout time.Duration, now time.Time) {
	c.expire(now)
	c.free, c.freedAt, c.ended = c.free+1, now, timeout
}

// arrived notes a new call, and returns the crew's timeout, or 0 if there is no crew.
func (c *crew) arrived(timeout time.Duration, now time.Time) time.Duration {
	for c.expire(now); c.missed > 0; c.missed-- {
		c.replaced.Add(crewSpan, 0)
	}
	if !c.arrivedAt.IsZero() {
		c.gap.Add(crewSpan, now.Sub(c.arrivedAt).Seconds())
	}
	if c.arrivedAt = now; c.free > 0 && alike(timeout, c.ended) {
		c.replaced.Add(crewSpan, 1)
		c.free, c.timeout = c.free-1, timeout
	}
	if c.replaced.Samples < leastReplaced || c.replaced.Mean <= crewShare {
		return 0
	}
	return c.timeout
}

func (c *crew) expire(now time.Time) {
	if now.Sub(c.freedAt) > max(span.Seconds(turnaround*c.gap.Mean), leastTurnaround) {
		c.free, c.missed = 0, c.missed+c.free
	}
}

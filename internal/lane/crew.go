package lane

import (
	"time"

	"github.com/retrywise-go/retrywise/internal/moving"
	"github.com/retrywise-go/retrywise/internal/span"
)

// A crew is a batch's workers, who give each call the same timeout. They look like a server under overload, but
// their backlog cannot grow, and a call that is stopped only makes way for the next. So theirs is no pressure.
//
// Callers are a crew while nearly each of their new calls comes just as one with the same timeout has ended.
type crew struct {
	timeout   time.Duration
	replacing moving.Average // the share of the new calls that do

	free    int           // calls that have just ended
	freedAt time.Time     // when the latest did
	ended   time.Duration // and its timeout

	arrivedAt time.Time
	gap       moving.Average // in seconds, between new calls
}

const (
	crewSpan, leastReplacing, crewShare = 16, 3, 0.875
	// turnaround is a share of the usual gap. A server's next call seldom comes so soon after an end.
	turnaround = 0.1
)

func alike(x, y time.Duration) bool { return (x - y).Abs() < x/100 }

// freed notes that a call with the given timeout has been answered, or stopped for its deadline.
func (c *crew) freed(timeout time.Duration, now time.Time) {
	c.free, c.freedAt, c.ended = c.stillFree(now)+1, now, timeout
}

func (c *crew) stillFree(now time.Time) int {
	if now.Sub(c.freedAt) > span.Seconds(turnaround*c.gap.Mean) {
		return 0
	}
	return c.free
}

// arrived notes a new call, and returns the crew's timeout, or 0 if there is no crew.
func (c *crew) arrived(timeout time.Duration, now time.Time) time.Duration {
	if !c.arrivedAt.IsZero() {
		c.gap.Add(crewSpan, now.Sub(c.arrivedAt).Seconds())
	}
	c.arrivedAt, c.free = now, c.stillFree(now)
	replaces := c.free > 0 && alike(timeout, c.ended)
	if replaces && !alike(timeout, c.timeout) && c.replacing.Mean <= crewShare { // it may be another crew's
		c.timeout, c.replacing = timeout, moving.Average{}
	}
	switch member := alike(timeout, c.timeout); {
	case replaces && member:
		c.replacing.Add(crewSpan, 1)
		c.free--
	case replaces, member:
		c.replacing.Add(crewSpan, 0)
	}
	if c.replacing.Samples < leastReplacing || c.replacing.Mean <= crewShare {
		return 0
	}
	return c.timeout
}

package lane

import (
	"cmp"
	"sync"
	"sync/atomic"
	"time"
)

// Callers is what has been learned of those who make calls with deadlines: whether they are a crew, and whether they are
// in a rush. Each account has its own, but a pool's members have the same callers. The zero Callers is ready for concurrent use.
type Callers struct {
	mu   sync.Mutex // is taken after a lane's
	crew crew
	rush *rush // nil unless calls have just been stopped early

	crewTimeout atomic.Int64 // 0 unless they are a crew
}

func (l *lane) callersOf(d *Request) *Callers { return cmp.Or(d.Callers, &l.account.callers) }

// fromCrew reports whether d is a worker's.
func (l *lane) fromCrew(d *Request) bool {
	return d.Crew || alike(d.timeout(), time.Duration(l.callersOf(d).crewTimeout.Load()))
}

// arrived notes a new call with the given timeout.
func (c *Callers) arrived(timeout time.Duration, now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.rush = c.rush.arrived(now)
	c.crewTimeout.Store(int64(c.crew.arrived(timeout, now)))
}

// replied notes the end of the reply to such a call.
func (c *Callers) replied(timeout time.Duration, now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.freed(timeout, now)
}

func (c *Callers) freed(timeout time.Duration, now time.Time) {
	c.rush.ended(now)
	c.crew.freed(timeout, now)
}

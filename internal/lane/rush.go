package lane

import (
	"context"
	"time"
)

// A rush is a run of early stops among callers who each make a new call as soon as one ends. They are a
// batch's workers, and would run through all its items in an instant. So its stops come later and later, up to
// their deadlines. It is over when a call comes that replaces none, as a server's soon does, or one is not replaced.
//
// Its methods allow a nil rush, which is over.
type rush struct {
	began, deadline time.Time // of its first stop
	stops           int
	ends            []time.Time // of the calls that no new one has replaced yet, oldest first
}

const (
	// So many stops are not delayed. The next is by a millisecond, and each of so many more by four times as long.
	promptStops, mostDelays = 8, 9
	// replacedWithin allows for what a worker does between two calls.
	replacedWithin = 250 * time.Millisecond
	// rushPoll is how often a delayed stop looks whether the rush is over.
	rushPoll = 50 * time.Millisecond
)

func (r *rush) over(now time.Time) bool {
	return r == nil || len(r.ends) > 0 && now.Sub(r.ends[0]) > replacedWithin
}

// ended notes that a caller is free.
func (r *rush) ended(now time.Time) {
	if !r.over(now) {
		r.ends = append(r.ends, now)
	}
}

// arrived notes a new call. It returns r, or nil if that is over.
func (r *rush) arrived(now time.Time) *rush {
	if r.over(now) || len(r.ends) == 0 {
		return nil
	}
	r.ends = r.ends[1:]
	return r
}

// Dismiss notes that d has been stopped before its deadline, and returns when its caller should be told.
// That is at once, except in a rush.
func (ls *Lanes) Dismiss(ctx context.Context, d *Request) {
	l := ls.lock(&d.Key, time.Now())
	c, lasting := l.callersOf(d), l.status().ReadyAt.Sub(l.now) > l.config.maxWait
	l.mu.Unlock()
	if lasting { // such a limit is not worth sitting out
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	if c.rush.over(now) {
		c.rush = &rush{began: now, deadline: d.Deadline}
	}
	r, until := c.rush, now
	shared := d.Deadline.Equal(r.deadline) && now.After(r.began) // later calls would have no more time
	if r.stops++; r.stops > promptStops && !shared {
		until = now.Add(min(time.Millisecond<<(2*min(r.stops-promptStops-1, mostDelays)), d.left(now)))
	}
	for ; c.rush == r && !r.over(now) && now.Before(until) && ctx.Err() == nil; now = time.Now() {
		sleep(ctx, &c.mu, min(until.Sub(now), rushPoll))
	}
	c.freed(d.timeout(), now)
}

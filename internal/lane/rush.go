package lane

import (
	"context"
	"time"

	"github.com/retrywise-go/retrywise/pace"
)

// A rush is a run of early stops among callers who each make a new call as soon as one ends. They are a
// batch's workers, and would run through all its items in an instant. So its stops come later and later,
// up to their ready time or deadline. A server's calls come on their own, and the first that does ends the rush.
type rush struct {
	stops int
	ends  []time.Time   // of the calls that no new one has replaced, oldest first
	over  chan struct{} // closed when it ends
}

const (
	// So many stops are not delayed. The next is by a millisecond, and each of so many more by four times as long.
	promptStops, mostDelays = 8, 9
	// replacedWithin allows for what a worker does between two calls.
	replacedWithin = 250 * time.Millisecond
)

// ended notes that a caller is free. It allows a nil r.
func (r *rush) ended(now time.Time) {
	if r != nil {
		r.ends = append(r.ends, now)
	}
}

// arrived notes a new call, and returns r, or nil if that ends it. It allows a nil r.
func (r *rush) arrived(now time.Time) *rush {
	if r == nil {
		return nil
	}
	for i, end := range r.ends {
		if now.Sub(end) <= replacedWithin {
			r.ends = r.ends[i+1:]
			return r
		}
	}
	close(r.over)
	return nil
}

// Dismiss notes that a call has been stopped for its deadline, and returns when its caller should be told.
// That is at once, except in a rush, and by latest in any case.
func (ls *Lanes) Dismiss(ctx context.Context, key *pace.Key, latest time.Time) {
	l := ls.lock(key, time.Now())
	defer l.mu.Unlock()
	a := l.account
	if a.rush == nil {
		a.rush = &rush{over: make(chan struct{})}
	}
	r := a.rush
	if r.stops++; r.stops > promptStops {
		wait := min(time.Millisecond<<(2*min(r.stops-promptStops-1, mostDelays)), latest.Sub(l.now))
		l.mu.Unlock()
		select {
		case <-time.After(wait):
		case <-r.over:
		case <-ctx.Done():
		}
		l.mu.Lock()
	}
	a.rush.ended(l.advance(time.Now()))
}

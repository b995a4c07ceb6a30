package lane

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/retrywise-go/retrywise/internal/learn"
	"github.com/retrywise-go/retrywise/internal/span"
	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/policy"
)

// hangUps learns how long callers wait before they cancel. A server's calls often have no deadline, and
// end when its client disconnects. A long queue would send each just in time to be cut.
//
// So once callers hang up, the lane presumes a deadline for each call that can be cancelled. That is only
// a guess, so a call that it would stop is parked instead, and comes again if its caller is still there.
type hangUps struct {
	latest time.Time
	ages   []time.Duration // of the latest calls that were cancelled
	usual  time.Duration   // their median

	outlasted time.Time // when a call was last found to be older than that
}

const (
	enoughHangUps, hangUpSpan = 3, 32
	// together is how close the calls of one cancelled task end. They count once.
	together = 100 * time.Millisecond
	// leastParked bounds how often a parked call comes again.
	leastParked = time.Second
)

// HungUp notes that a caller has cancelled a call, which began at the given time and waited so long in lanes.
func (ls *Lanes) HungUp(key *pace.Key, began time.Time, waited time.Duration) {
	l := ls.lock(key, time.Now())
	defer l.mu.Unlock()
	h, age := &l.account.hangUps, l.now.Sub(began)
	if l.now.Sub(h.latest) > learn.Memory {
		*h = hangUps{}
	}
	if l.now.Sub(h.latest) > together && waited > span.Scale(age, leastWait) {
		h.latest, h.ages = l.now, append(h.ages[max(len(h.ages)+1-hangUpSpan, 0):], max(age, together))
		h.usual = slices.Sorted(slices.Values(h.ages))[len(h.ages)/2]
	}
}

// presume gives d the deadline at which callers usually hang up. One that has outlasted that is likely to last as long again.
func (h *hangUps) presume(d *Request, now time.Time) {
	common := len(h.ages) >= enoughHangUps && now.Sub(h.latest) <= learn.Memory
	if open := !d.Began.IsZero() && !d.presumed && !d.NestedInAccount; !common || !open {
		return
	}
	age := now.Sub(d.Began)
	left := h.usual - age
	outlasted := left <= 0
	if outlasted {
		left, h.outlasted = age, now
	}
	if learn.Affordable(left, d.left(now)) > 0 {
		d.Deadline, d.presumed, d.outlasted = now.Add(left), true, outlasted
	}
}

// mayStay reports whether d's deadline is a guess, of a kind that has lately been wrong. It may then be a
// batch's call, which must not spend its attempts as boldly as one that is running out of time.
func (h *hangUps) mayStay(d *Request, now time.Time) bool {
	return d.presumed && now.Sub(h.outlasted) < learn.Memory
}

// park makes d wait outside the queue, since its presumed deadline has ruled it out until ready. If that leaves no
// time for a reply, it waits until its caller would have gone. It then has its stated deadline again. The lane must be unlocked.
func (l *lane) park(ctx context.Context, d *Request, ready, stated time.Time) error {
	l.mu.Lock()
	until := span.Later(ready, l.advance(time.Now()).Add(leastParked))
	if !until.Add(l.backlog.replies).Before(d.Deadline) {
		until = d.Deadline.Add(span.Scale(d.Deadline.Sub(d.Began), leastWait))
	}
	d.Deadline, d.presumed = stated, false
	stop, held := cmp.Or(l.refusal(d), l.impatientStop(d, d)), l.health.pause(l.now).state != pace.Open
	if stop == nil && l.backlog.full(d) {
		stop = fullStop(ready)
	}
	if stop != nil {
		l.mu.Unlock()
		return stop
	}
	l.parked++
	l.mu.Unlock()
	d.announce(until, held)

	l.mu.Lock()
	defer l.mu.Unlock()
	sleep(ctx, l.mu, min(time.Until(until), d.left(time.Now())))
	l.parked--
	return ctx.Err()
}

// overruled returns when a call can expect its turn, if err stops it only for a deadline that was presumed.
func (d *Request) overruled(err error) (ready time.Time, ok bool) {
	if stop, stopped := err.(*policy.Blocker); stopped && d.presumed && stop.Stop == policy.StopDeadline {
		return stop.ReadyAt, true
	}
	return ready, false
}

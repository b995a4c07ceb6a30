package lane

import (
	"slices"
	"time"

	"github.com/retrywise-go/retrywise/policy"
)

// A backlog judges which waiting calls can still be answered in time.
type backlog struct {
	lane    *lane
	replies time.Duration // how long the slower ones take
	service average       // of the seconds between departures from the queue
	size    average       // of the newcomers, in tokens
}

const (
	// pressureMemory is how long an account counts as pressed after it has shed a call.
	pressureMemory = 30 * time.Second
	// However slow replies are, a call may wait for this share of its time.
	fairWait = 1.0 / 3
	// doubt is the factor by which the estimate of a call's turn may be wrong.
	doubt = 2.0
	// departures is how many that estimate follows: enough to span the slow end of a window.
	departures, replySpan = 128, 128
)

// pressed reports whether d competes with calls that are running out of time. Care for one call would
// then cost another.
func (l *lane) pressed(d *Request) bool {
	return !d.Deadline.IsZero() && l.now.Before(l.account.pressedUntil)
}

// affordable returns a wait that is only a precaution. It returns 0 under pressure, or if the wait
// would take more than half of the time that d has left.
func (l *lane) affordable(d *Request, wait time.Duration) time.Duration {
	if l.pressed(d) || wait > d.left(l.now)/2 {
		return 0
	}
	return max(wait, 0)
}

// sendBy returns the latest time at which a call that has a deadline is worth sending, if another
// call could go in its place.
func (b *backlog) sendBy(d *Request) time.Time {
	return later(d.Deadline.Add(-b.replies), d.Now.Add(scale(d.left(d.Now), fairWait)))
}

func (b *backlog) late(w *waiter) bool {
	return !w.Deadline.IsZero() && b.lane.now.After(b.sendBy(&w.Request))
}

// relativeSize returns d's tokens as a multiple of the usual.
func (b *backlog) relativeSize(d *Request) float64 {
	return float64(d.Input+d.Cap+1) / (b.size.mean + 1)
}

// turn estimates when a newcomer would leave. The certain time counts only the hold and the set
// request limit.
func (b *backlog) turn(d *Request) (likely, certain time.Time) {
	l, ahead := b.lane, b.lane.queue.ahead(d)
	open := later(l.now, l.heldUntil())
	certain = later(open, l.now.Add(l.rates.requestDelay(float64(ahead+1), l.now)))
	return later(certain, open.Add(seconds(float64(ahead)*b.service.mean))), certain
}

// shedNewcomer returns why a call should not join the queue, or nil. It gives the call the benefit
// of the doubt, except under pressure: some calls must fail then, and a shorter queue makes both
// the answers and the refusals quicker. In a full queue, it takes the place of a call that it outranks.
func (b *backlog) shedNewcomer(d *Request) *policy.Blocker {
	l, ahead := b.lane, b.lane.queue.ahead(d)
	likely, certain := b.turn(d)
	if !d.Deadline.IsZero() {
		trust := 1 / doubt
		if l.pressed(d) {
			// Under a limit on tokens, a large call takes the room of several small ones.
			trust = doubt * b.relativeSize(d) * b.relativeSize(d)
		} else if b.service.samples < averaged {
			trust = 0
		}
		at := later(certain, l.now.Add(seconds(trust*float64(ahead)*b.service.mean)))
		if certain.After(d.Deadline) || ahead > 1 && at.After(b.sendBy(d)) {
			return b.shed(likely)
		}
	}
	if most := l.rates.limits.MaxQueue; most == 0 || l.queue.len() < most || !d.displaceable() {
		return nil
	}
	const full = "has as many calls waiting as MaxQueue allows"
	w := l.queue.outranked(d)
	if w == nil {
		return paceStop(later(likely, l.wakeAt), full)
	}
	likely, _ = b.turn(&w.Request)
	l.queue.stop(w, paceStop(later(likely, l.wakeAt), full))
	return nil
}

// shedWaiter returns why w should leave the queue to the others, or nil. A lone call is always tried.
func (b *backlog) shedWaiter(w *waiter) *policy.Blocker {
	l := b.lane
	lone := l.queue.len() == 1 && (l.joint() == nil || !slices.ContainsFunc(l.account.waiting, func(other *lane) bool { return other != l }))
	if lone || !b.late(w) {
		return nil
	}
	likely, _ := b.turn(&Request{Party: w.Party, Turn: w.Turn})
	return b.shed(later(likely, l.wakeAt))
}

func (b *backlog) shed(turn time.Time) *policy.Blocker {
	b.lane.account.pressedUntil = b.lane.now.Add(pressureMemory)
	return b.lane.health.deadlineStop(turn)
}

// peak follows the largest values: it rises to x at once, and falls to it over so many values.
func peak[T float64 | time.Duration](p, x, span T) T { return max(x, p+(x-p)/span) }

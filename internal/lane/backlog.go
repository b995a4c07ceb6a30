package lane

import (
	"slices"
	"time"

	"github.com/retrywise-go/retrywise/policy"
)

// A backlog judges which waiting calls can still be answered in time.
type backlog struct {
	lane    *lane
	replies peak[time.Duration]
	service average // of the seconds between departures from the queue
	size    average // of the newcomers, in tokens
	// overloadedUntil is how long the lane keeps its queue short.
	overloadedUntil time.Time
}

const (
	// overloadMemory is how long a lane counts as overloaded, and its account as pressed, after it has shed a call.
	overloadMemory = 30 * time.Second
	// However slow replies are, a call may wait for this share of its time, or for the second
	// share on an overloaded lane.
	fairWait, overloadedWait = 1.0 / 3, 1.0 / 5
	// doubt is the factor by which the estimate of a call's turn may be wrong.
	doubt = 2.0
	// departures is how many that estimate follows: enough to span the slow end of a window.
	departures = 128
)

// pressed reports whether d competes with calls that are running out of time. Care for one call would
// then cost another.
func (l *lane) pressed(d *Request, now time.Time) bool {
	return !d.Deadline.IsZero() && now.Before(l.account.pressedUntil)
}

// sendBy returns the latest time at which a call that has a deadline is worth sending, if another
// call could go in its place.
func (b *backlog) sendBy(d *Request, since, now time.Time) time.Time {
	share := fairWait
	if now.Before(b.overloadedUntil) {
		share = overloadedWait
	}
	return later(d.Deadline.Add(-b.replies.get()), since.Add(scale(d.Deadline.Sub(since), share)))
}

func (b *backlog) late(w *waiter, now time.Time) bool {
	return !w.Deadline.IsZero() && now.After(b.sendBy(&w.Request, w.since, now))
}

// departs notes that w leaves the queue to be sent. One that has used half of the time that it may
// wait is an early sign of overload.
func (b *backlog) departs(w *waiter, now time.Time) {
	l := b.lane
	b.service.addOver(departures, now.Sub(later(later(l.lastSent, w.since), l.health.heldUntil())).Seconds())
	if !w.Deadline.IsZero() && now.Sub(w.since) > b.sendBy(&w.Request, w.since, now).Sub(now) {
		l.account.pressedUntil = now.Add(overloadMemory)
	}
}

// turn estimates when a newcomer would leave, and returns how many calls are ahead of it. The
// certain time counts only the hold and the set request limit.
func (b *backlog) turn(d *Request, now time.Time) (likely, certain time.Time, ahead int) {
	l := b.lane
	if !d.Nested && d.Attempt <= 1 {
		ahead = l.queue.ahead(d)
	}
	open := later(now, l.health.heldUntil())
	certain = open
	if b := l.rates.set.requests; b != nil {
		certain = later(open, now.Add(seconds((float64(ahead+1)-b.level(now))/b.perSecond)))
	}
	return later(certain, open.Add(seconds(float64(ahead)*b.service.mean))), certain, ahead
}

// shedNewcomer returns why a call should not join the queue, or nil. It gives the call the benefit
// of the doubt, unless the lane is overloaded: some calls must fail then, and a shorter queue makes
// both the answers and the refusals quicker. In a full queue, it takes the place of a call that it outranks.
func (b *backlog) shedNewcomer(d *Request, now time.Time) (stop *policy.Blocker) {
	l := b.lane
	likely, certain, ahead := b.turn(d, now)
	fresh := d.Attempt <= 1 && !d.Nested
	if most := l.rates.set.limits.MaxQueue; fresh && most > 0 && l.queue.len >= most {
		const full = "has as many calls waiting as MaxQueue allows"
		w := l.queue.parties.Outranked(d.Party).newest()
		if w == nil {
			return paceStop(later(likely, l.wakeAt), full)
		}
		its, _, _ := b.turn(&w.Request, now)
		defer func() {
			if stop == nil {
				l.decide(w, paceStop(later(its, l.wakeAt), full))
			}
		}()
	}
	if d.Deadline.IsZero() {
		return nil
	}
	b.size.add(float64(d.Input + d.Cap))
	trust := 1 / doubt
	if now.Before(b.overloadedUntil) {
		// Under a limit on tokens, a large call takes the room of several small ones.
		size := float64(d.Input+d.Cap+1) / (b.size.mean + 1)
		trust = doubt * size * size
	} else if b.service.samples < averaged {
		trust = 0
	}
	at := later(certain, now.Add(seconds(trust*float64(ahead)*b.service.mean)))
	if certain.After(d.Deadline) || ahead > 1 && at.After(b.sendBy(d, now, now)) {
		return b.shed(likely, now)
	}
	return nil
}

// shedWaiter returns why w should leave the queue to the others, or nil. A lone call is always tried.
func (b *backlog) shedWaiter(w *waiter, now time.Time) *policy.Blocker {
	l := b.lane
	lone := l.queue.len == 1 && (l.joint() == nil || !slices.ContainsFunc(l.account.waiting, func(other *lane) bool { return other != l }))
	if lone || !b.late(w, now) {
		return nil
	}
	likely, _, _ := b.turn(&Request{Party: w.Party, Turn: w.Turn}, now)
	return b.shed(later(likely, l.wakeAt), now)
}

func (b *backlog) shed(turn, now time.Time) *policy.Blocker {
	l := b.lane
	b.overloadedUntil, l.account.pressedUntil = now.Add(overloadMemory), now.Add(overloadMemory)
	return l.health.deadlineStop(turn)
}

// affordable returns a wait that is only a precaution, or 0 if it would take more than half of the
// time that d has left.
func (d *Request) affordable(wait time.Duration, now time.Time) time.Duration {
	if !d.Deadline.IsZero() && wait > d.Deadline.Sub(now)/2 {
		return 0
	}
	return wait
}

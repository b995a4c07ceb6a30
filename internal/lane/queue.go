package lane

import (
	"cmp"
	"container/list"
	"slices"
	"strconv"
	"time"

	"github.com/retrywise-go/retrywise/internal/fair"
	"github.com/retrywise-go/retrywise/policy"
)

// A waiter is a call in the queue, since its Now. Its ticket or its stop is set before decided is closed.
type waiter struct {
	Request
	decided chan struct{}
	ticket  Ticket
	stop    error

	line           *list.List // nil once it is decided
	place, arrival *list.Element
}

func waiterAt(e *list.Element) *waiter { return e.Value.(*waiter) }

// A queue orders waiters. Parties take turns, and within each its root tasks do, each with a line
// of its own. The cost of adding, removing and finding the head does not grow with its length.
type queue struct {
	parties fair.Turns[fair.Turns[list.List]]
	all     list.List // the nested waiters, and then the others in order of arrival
}

// task names d's line within its party. Last attempts share one that goes first.
func (d *Request) task() fair.Party {
	if d.Last {
		return fair.Party{Priority: 1}
	}
	return fair.Party{Tenant: strconv.FormatUint(d.Turn, 10)}
}

func (q *queue) len() int { return q.all.Len() }

// push adds w. A retry goes ahead of its task's new calls, and one that is returning to its place ahead of all.
func (q *queue) push(w *waiter, returning bool) {
	tasks := q.parties.Join(w.Party)
	w.line = tasks.Join(w.task())
	if w.place = w.line.PushBack(w); returning || w.Attempt > 1 && !w.Last {
		w.line.MoveToFront(w.place)
	}
	if returning {
		q.parties.Return(w.Party)
		tasks.Return(w.task())
	}
	if w.arrival = q.all.PushBack(w); w.NestedInAccount {
		q.all.MoveToFront(w.arrival)
	}
}

// pass lets w go, and sends its party and its task to the back of their rotations.
func (q *queue) pass(w *waiter) {
	q.parties.Serve(w.Party)
	q.parties.Line(w.Party).Serve(w.task())
	q.remove(w)
}

// stop ends w's wait if there is a reason to, and reports whether there is.
func (q *queue) stop(w *waiter, reason *policy.Blocker) bool {
	if reason != nil {
		w.stop = reason
		q.remove(w)
	}
	return reason != nil
}

func (q *queue) remove(w *waiter) {
	w.line.Remove(w.place)
	q.all.Remove(w.arrival)
	q.parties.Line(w.Party).Leave(w.task())
	q.parties.Leave(w.Party)
	w.line = nil
	close(w.decided)
}

// head returns the next waiter of a queue that is not empty.
func (q *queue) head() *waiter { return waiterAt(q.parties.Next().Next().Front()) }

// sight is how many waiters a search looks at.
const sight = 16

// lightest returns w, or the one of a few waiters from e onwards that weighs least, if that is less.
func (w *waiter) lightest(e *list.Element, step func(*list.Element) *list.Element, weight func(*waiter) float64) *waiter {
	for n := 0; e != nil && n < sight; e, n = step(e), n+1 {
		if weight(waiterAt(e)) < weight(w) {
			w = waiterAt(e)
		}
	}
	return w
}

// ahead returns how many waiters, at least, would leave before a newcomer.
func (q *queue) ahead(d *Request) (n int) {
	if !d.displaceable() {
		return 0
	}
	if tasks := q.parties.Line(d.Party); tasks != nil {
		n = tasks.Ahead(d.task(), cmp.Or(tasks.Line(d.task()), new(list.List)).Len())
	}
	return q.parties.Ahead(d.Party, n)
}

// outranked returns the new call that should give up its place in a full queue to d, or nil.
func (q *queue) outranked(d *Request) *waiter {
	p := q.parties.Outranked(d.Party)
	for e := q.all.Back(); e != nil && p != nil; e = e.Prev() {
		if w := waiterAt(e); w.displaceable() && q.parties.Line(w.Party) == p {
			return w
		}
	}
	return nil
}

// displaceable reports whether d is a new call, and one that no other waits for.
func (d *Request) displaceable() bool { return d.Attempt <= 1 && !d.Nested }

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

// affordable returns a wait that is only a precaution, or 0 if it would take more than half of the
// time that d has left.
func (d *Request) affordable(wait time.Duration, now time.Time) time.Duration {
	if wait > d.left(now)/2 {
		return 0
	}
	return max(wait, 0)
}

// sendBy returns the latest time at which a call that has a deadline is worth sending, if another
// call could go in its place.
func (b *backlog) sendBy(d *Request) time.Time {
	if d.Deadline.IsZero() {
		return d.Deadline
	}
	return later(d.Deadline.Add(-b.replies), d.Now.Add(scale(d.left(d.Now), fairWait)))
}

func (b *backlog) late(w *waiter) bool {
	return !w.Deadline.IsZero() && !b.lane.now.Before(b.sendBy(&w.Request))
}

// relativeSize returns d's tokens as a multiple of the usual.
func (b *backlog) relativeSize(d *Request) float64 {
	return float64(d.Input+d.Cap+1) / (b.size.mean + 1)
}

// turn estimates when a newcomer would leave. The certain time counts only the hold and the set
// request limit.
func (b *backlog) turn(d *Request) (likely, certain time.Time) {
	l, ahead := b.lane, b.lane.queue.ahead(d)
	open := later(l.now, l.health.pause(l.now).until)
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
	lone := l.queue.len() == 1 && (l.guide() == l.learner || !slices.ContainsFunc(l.account.waiting, func(other *lane) bool { return other != l }))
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

package lane

import (
	"cmp"
	"container/list"
	"iter"
	"strconv"

	"github.com/retrywise-go/retrywise/internal/fair"
	"github.com/retrywise-go/retrywise/policy"
)

// A waiter is a call in the queue, since its Now. Its ticket or its stop is set before decided is closed.
type waiter struct {
	Request
	decided chan struct{}
	ticket  Ticket
	stop    error

	task           fair.Party // names its line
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

// lineName names d's line within its party. Urgent calls go before the rest. Among either, last attempts
// share the first line, and then the most hurried go.
func (d *Request) lineName() fair.Party {
	line := fair.Party{Priority: hurries}
	if !d.Last {
		line = fair.Party{Priority: d.hurry, Tenant: strconv.FormatUint(d.Turn, 10)}
	}
	if d.urgent(d.Now) && !d.outlasted {
		line.Priority += hurries + 1
	}
	return line
}

func (q *queue) len() int { return q.all.Len() }

// push adds w. A retry goes ahead of its task's new calls, and one that is returning to its place ahead of all.
func (q *queue) push(w *waiter, returning bool) {
	tasks := q.parties.Join(w.Party)
	w.task = w.lineName()
	w.line = tasks.Join(w.task)
	w.place, w.arrival = w.line.PushBack(w), q.all.PushBack(w)
	if returning || w.Attempt > 1 && !w.Last {
		w.line.MoveToFront(w.place)
	}
	if returning {
		q.parties.Return(w.Party)
		tasks.Return(w.task)
	}
	if w.NestedInAccount {
		q.all.MoveToFront(w.arrival)
	}
}

// pass lets w go, and sends its party and its task to the back of their rotations.
func (q *queue) pass(w *waiter) {
	q.parties.Serve(w.Party)
	q.parties.Line(w.Party).Serve(w.task)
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
	q.parties.Line(w.Party).Leave(w.task)
	q.parties.Leave(w.Party)
	w.line = nil
	close(w.decided)
}

// head returns the next waiter of a queue that is not empty.
func (q *queue) head() *waiter { return waiterAt(q.parties.Next().Next().Front()) }

// sight is how many waiters a search looks at.
const sight = 16

// newest yields a few of the waiters that came last.
func (q *queue) newest(yield func(*waiter) bool) {
	for e, n := q.all.Back(), 0; e != nil && n < sight && yield(waiterAt(e)); n++ {
		e = e.Prev()
	}
}

// peers yields the head, and a few of its party's next waiters that have a deadline and its priority.
func (q *queue) peers(yield func(*waiter) bool) {
	head, n := q.head(), 0
	for line := range q.parties.Next().All {
		for e := line.Front(); e != nil; e, n = e.Next(), n+1 {
			w := waiterAt(e)
			if n == sight || w.task.Priority != head.task.Priority {
				return
			}
			if !w.Deadline.IsZero() && !yield(w) {
				return
			}
		}
	}
}

// lightest returns w, or the one of others that weighs least, if that is less.
func (w *waiter) lightest(others iter.Seq[*waiter], weight func(*waiter) float64) *waiter {
	for other := range others {
		if weight(other) < weight(w) {
			w = other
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
		task := d.lineName()
		n = tasks.Ahead(task, cmp.Or(tasks.Line(task), new(list.List)).Len())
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

package lane

import (
	"container/list"

	"github.com/retrywise-go/retrywise/internal/fair"
	"github.com/retrywise-go/retrywise/policy"
)

// A waiter is a call in the queue, since its Now. Its ticket or its stop is set before decided is closed.
type waiter struct {
	Request
	decided chan struct{}
	ticket  Ticket
	stop    error

	line                        *line
	place, arrival, nestedPlace *list.Element
}

func waiterAt(e *list.Element) *waiter { return e.Value.(*waiter) }

// A line holds the waiters of one root task, with retries ahead of new calls.
type line struct {
	list.List
	place *list.Element // in its party's rotation
}

// A party holds the waiters of one tenant at one priority: last attempts first, and then the root
// tasks in rotation.
type party struct {
	lasts    line
	rotation list.List // of *line
	tasks    map[uint64]*line
}

// A queue orders waiters: by their parties' turns, and then within each party. The cost of adding,
// removing and finding the head does not grow with its length.
type queue struct {
	parties     fair.Turns[party]
	all, nested list.List // in order of arrival
}

func (q *queue) len() int { return q.all.Len() }

// push adds w, at the very front if it is returning to its place.
func (q *queue) push(w *waiter, returning bool) {
	p := q.parties.Join(w.Party)
	if p.tasks == nil {
		p.tasks = map[uint64]*line{}
	}
	if w.line = p.tasks[w.Turn]; w.Last {
		w.line = &p.lasts
	} else if w.line == nil {
		w.line = new(line)
		w.line.place, p.tasks[w.Turn] = p.rotation.PushBack(w.line), w.line
	}
	if w.place = w.line.PushBack(w); returning || w.Attempt > 1 && !w.Last {
		w.line.MoveToFront(w.place)
	}
	if returning {
		if q.parties.Return(w.Party); !w.Last {
			p.rotation.MoveToFront(w.line.place)
		}
	}
	if w.arrival = q.all.PushBack(w); w.NestedInAccount {
		w.nestedPlace = q.nested.PushBack(w)
	}
}

// pass lets w go, and sends its party and its task to the back of their rotations.
func (q *queue) pass(w *waiter) {
	q.parties.Serve(w.Party)
	if p := q.parties.Line(w.Party); p.tasks[w.Turn] != nil {
		p.rotation.MoveToBack(p.tasks[w.Turn].place)
	}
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
	if w.line.Remove(w.place); w.line.Len() == 0 && !w.Last {
		p := q.parties.Line(w.Party)
		p.rotation.Remove(w.line.place)
		delete(p.tasks, w.Turn)
	}
	if w.NestedInAccount {
		q.nested.Remove(w.nestedPlace)
	}
	q.parties.Leave(w.Party)
	q.all.Remove(w.arrival)
	w.line = nil
	close(w.decided)
}

// head returns the next waiter of a queue that is not empty.
func (q *queue) head() *waiter {
	p := q.parties.Next()
	if p.lasts.Len() > 0 {
		return waiterAt(p.lasts.Front())
	}
	return waiterAt(p.rotation.Front().Value.(*line).Front())
}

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
	if p := q.parties.Line(d.Party); p != nil {
		if n = p.lasts.Len() + len(p.tasks); p.tasks[d.Turn] != nil {
			n += p.tasks[d.Turn].Len() - 1
		}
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

package lane

import (
	"cmp"
	"container/list"
	"time"

	"github.com/retrywise-go/retrywise/policy"
)

// A waiter is a call in the queue. Its ticket or its stop is set before decided is closed.
type waiter struct {
	Request
	since   time.Time
	decided chan struct{}
	ticket  Ticket
	stop    *policy.Blocker

	line        *list.List
	place       *list.Element
	nestedPlace *list.Element
}

func (w *waiter) queued() bool { return w.line != nil }

// A turn holds the waiters of one root task.
type turn struct {
	retries, firsts list.List // of *waiter
	place           *list.Element
}

func (t *turn) len() int { return t.retries.Len() + t.firsts.Len() }

func (t *turn) head() *waiter { return cmp.Or(t.retries.Front(), t.firsts.Front()).Value.(*waiter) }

// A queue orders waiters: last attempts first, and then the root tasks in rotation, each with its
// retries ahead of its new calls. Adding, removing and finding the head take constant time.
type queue struct {
	len      int
	lasts    list.List // of *waiter
	rotation list.List // of *turn
	turns    map[uint64]*turn
	nested   list.List // of *waiter: the nested ones again, in order of arrival
}

// push adds w at the back, or at the front if it is returning to its place.
func (q *queue) push(w *waiter, front bool) {
	if q.turns == nil {
		q.turns = map[uint64]*turn{}
	}
	if w.line = &q.lasts; !w.Last {
		t := q.turns[w.Turn]
		if t == nil {
			t = new(turn)
			t.place, q.turns[w.Turn] = q.rotation.PushBack(t), t
		}
		if w.line = &t.firsts; w.Attempt > 1 {
			w.line = &t.retries
		}
		if front {
			q.rotation.MoveToFront(t.place)
		}
	}
	if w.place = w.line.PushBack(w); front {
		w.line.MoveToFront(w.place)
	}
	if w.NestedInAccount {
		w.nestedPlace = q.nested.PushBack(w)
	}
	q.len++
}

func (q *queue) remove(w *waiter) {
	w.line.Remove(w.place)
	w.line, w.place = nil, nil
	if w.NestedInAccount {
		q.nested.Remove(w.nestedPlace)
	}
	if t := q.turns[w.Turn]; t != nil && t.len() == 0 {
		q.rotation.Remove(t.place)
		delete(q.turns, w.Turn)
	}
	q.len--
}

// passTurn sends w's task to the back of the rotation.
func (q *queue) passTurn(w *waiter) {
	if t := q.turns[w.Turn]; t != nil {
		q.rotation.MoveToBack(t.place)
	}
}

// head returns the next waiter of a queue that is not empty.
func (q *queue) head() *waiter {
	if q.lasts.Len() > 0 {
		return first(&q.lasts)
	}
	return q.rotation.Front().Value.(*turn).head()
}

// dueBefore returns the waiter with the earliest deadline before the given time, or nil. It looks
// only at those that are near their turn: the first last attempts, and the next tasks' heads.
func (q *queue) dueBefore(at time.Time) (due *waiter) {
	const sight = 16
	weigh := func(w *waiter) {
		if !w.Deadline.IsZero() && w.Deadline.Before(at) {
			due, at = w, w.Deadline
		}
	}
	for e, n := q.lasts.Front(), 0; e != nil && n < sight; e, n = e.Next(), n+1 {
		weigh(e.Value.(*waiter))
	}
	for e, n := q.rotation.Front(), 0; e != nil && n < sight; e, n = e.Next(), n+1 {
		weigh(e.Value.(*turn).head())
	}
	return due
}

// freshest returns the waiter that has made the fewest attempts, in a queue that is not empty.
func (q *queue) freshest() *waiter {
	var best *waiter
	for w := range q.all {
		if w.Attempt <= 1 {
			return w
		}
		if best == nil || w.Attempt < best.Attempt {
			best = w
		}
	}
	return best
}

// ahead returns how many waiters, at least, would leave before a newcomer to the given turn.
func (q *queue) ahead(id uint64) int {
	n := q.lasts.Len() + len(q.turns)
	if t := q.turns[id]; t != nil {
		n += t.len() - 1
	}
	return n
}

// all yields every waiter, task by task, with new calls first and last attempts at the end.
func (q *queue) all(yield func(*waiter) bool) {
	walk := func(line *list.List) bool {
		for e := line.Front(); e != nil; e = e.Next() {
			if !yield(e.Value.(*waiter)) {
				return false
			}
		}
		return true
	}
	for e := q.rotation.Front(); e != nil; e = e.Next() {
		if t := e.Value.(*turn); !walk(&t.firsts) || !walk(&t.retries) {
			return
		}
	}
	walk(&q.lasts)
}

func first(line *list.List) *waiter { return line.Front().Value.(*waiter) }

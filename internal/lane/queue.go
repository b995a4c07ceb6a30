package lane

import (
	"cmp"
	"container/list"
	"time"

	"github.com/retrywise-go/retrywise/internal/fair"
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

// A party holds the waiters of one tenant at one priority: last attempts first, and then the root
// tasks in rotation, each with its retries ahead of its new calls.
type party struct {
	lasts    list.List // of *waiter
	rotation list.List // of *turn
	turns    map[uint64]*turn
}

func (p *party) head() *waiter {
	if p.lasts.Len() > 0 {
		return first(&p.lasts)
	}
	return p.rotation.Front().Value.(*turn).head()
}

func (p *party) turnOf(w *waiter) *turn {
	t := p.turns[w.Turn]
	if t == nil {
		if p.turns == nil {
			p.turns = map[uint64]*turn{}
		}
		t = new(turn)
		t.place = p.rotation.PushBack(t)
		p.turns[w.Turn] = t
	}
	return t
}

// newest returns a new call that is furthest from its turn and is not nested, or nil. It allows a nil p.
func (p *party) newest() *waiter {
	if p == nil {
		return nil
	}
	for e := p.rotation.Back(); e != nil; e = e.Prev() {
		if last := e.Value.(*turn).firsts.Back(); last != nil && !last.Value.(*waiter).Nested {
			return last.Value.(*waiter)
		}
	}
	return nil
}

// A queue orders waiters: by their parties' turns, and then within each party. The cost of adding,
// removing and finding the head does not grow with its length.
type queue struct {
	len     int
	parties fair.Turns[party]
	nested  list.List // of *waiter: the nested ones again, in order of arrival
}

// push adds w at the back, or at the front if it is returning to its place.
func (q *queue) push(w *waiter, front bool) {
	p := q.parties.Join(w.Party)
	w.line = &p.lasts
	if !w.Last {
		t := p.turnOf(w)
		if w.line = &t.firsts; w.Attempt > 1 {
			w.line = &t.retries
		}
		if front {
			p.rotation.MoveToFront(t.place)
		}
	}
	if w.place = w.line.PushBack(w); front {
		w.line.MoveToFront(w.place)
		q.parties.Return(w.Party)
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
	p := q.parties.Line(w.Party)
	if t := p.turns[w.Turn]; t != nil && t.len() == 0 {
		p.rotation.Remove(t.place)
		delete(p.turns, w.Turn)
	}
	q.parties.Leave(w.Party)
	q.len--
}

// passTurn sends w's party, and its task, to the back of their rotations.
func (q *queue) passTurn(w *waiter) {
	q.parties.Serve(w.Party)
	if p := q.parties.Line(w.Party); p.turns[w.Turn] != nil {
		p.rotation.MoveToBack(p.turns[w.Turn].place)
	}
}

// head returns the next waiter of a queue that is not empty.
func (q *queue) head() *waiter { return q.parties.Next().head() }

// sight is how far into a line a search looks.
const sight = 16

// dueBefore returns the waiter with the earliest deadline before the given time, or nil. It looks
// only at those that are near their turn: in the next parties, the first last attempts and tasks' heads.
func (q *queue) dueBefore(at time.Time) (due *waiter) {
	weigh := func(w *waiter) {
		if !w.Deadline.IsZero() && w.Deadline.Before(at) {
			due, at = w, w.Deadline
		}
	}
	seen := 0
	for p := range q.parties.All {
		for e, n := p.lasts.Front(), 0; e != nil && n < sight; e, n = e.Next(), n+1 {
			weigh(e.Value.(*waiter))
		}
		for e, n := p.rotation.Front(), 0; e != nil && n < sight; e, n = e.Next(), n+1 {
			weigh(e.Value.(*turn).head())
		}
		if seen++; seen == sight {
			break
		}
	}
	return due
}

// smallestNear returns the smallest in tokens of w and the next few in its line.
func (w *waiter) smallestNear() *waiter {
	for e, n := w.place, 0; e != nil && n < sight; e, n = e.Next(), n+1 {
		if x := e.Value.(*waiter); x.Input+x.Cap < w.Input+w.Cap {
			w = x
		}
	}
	return w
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

// ahead returns how many waiters, at least, would leave before a newcomer.
func (q *queue) ahead(d *Request) (n int) {
	if p := q.parties.Line(d.Party); p != nil {
		if n = p.lasts.Len() + len(p.turns); p.turns[d.Turn] != nil {
			n += p.turns[d.Turn].len() - 1
		}
	}
	return q.parties.Ahead(d.Party, n)
}

// all yields every waiter, party by party and task by task, with a party's last attempts at its end.
func (q *queue) all(yield func(*waiter) bool) {
	walk := func(line *list.List) bool {
		for e := line.Front(); e != nil; e = e.Next() {
			if !yield(e.Value.(*waiter)) {
				return false
			}
		}
		return true
	}
	for p := range q.parties.All {
		for e := p.rotation.Front(); e != nil; e = e.Next() {
			if t := e.Value.(*turn); !walk(&t.firsts) || !walk(&t.retries) {
				return
			}
		}
		if !walk(&p.lasts) {
			return
		}
	}
}

func first(line *list.List) *waiter { return line.Front().Value.(*waiter) }

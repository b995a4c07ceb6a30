package state

import (
	"container/list"
	"sync"

	"github.com/retrywise-go/retrywise/internal/fair"
)

// A Queue lets waiters take turns: by priority and tenant, and then in the order in which they came.
// Only its head watches the balance, so a settlement wakes one caller however many wait. The zero value
// is empty.
type Queue struct {
	mu      sync.Mutex
	waiting int
	turns   *fair.Turns[list.List] // of *Waiter; it exists only while someone waits
}

// A Waiter is a place in a [Queue].
type Waiter struct {
	// Woken is signalled when the waiter should look at the balance, if it is still the head by then.
	Woken chan struct{}
	party fair.Party
	place *list.Element
}

// Join adds a waiter, who must Leave.
func (q *Queue) Join(p fair.Party) *Waiter {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.waiting++; q.waiting == 1 {
		q.turns = new(fair.Turns[list.List])
	}
	w := &Waiter{Woken: make(chan struct{}, 1), party: p}
	if w.place = q.turns.Join(p).PushBack(w); q.head() == w {
		q.wake()
	}
	return w
}

// Leave removes a waiter, who has had its turn if served is set.
func (q *Queue) Leave(w *Waiter, served bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if served {
		q.turns.Serve(w.party)
	}
	q.turns.Line(w.party).Remove(w.place)
	q.turns.Leave(w.party)
	if q.waiting--; q.waiting == 0 {
		q.turns = nil
	}
	q.wake()
}

// IsHead reports whether it is w's turn.
func (q *Queue) IsHead(w *Waiter) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.head() == w
}

func (q *Queue) head() *Waiter { return q.turns.Next().Front().Value.(*Waiter) }

// Len returns how many wait.
func (q *Queue) Len() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.waiting
}

// Wake tells the head, if there is one, to look at the balance again.
func (q *Queue) Wake() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.wake()
}

func (q *Queue) wake() {
	if q.waiting == 0 {
		return
	}
	select {
	case q.head().Woken <- struct{}{}:
	default:
	}
}

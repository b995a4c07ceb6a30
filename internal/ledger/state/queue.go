package state

import (
	"container/list"
	"sync"

	"github.com/retrywise-go/retrywise/internal/fair"
)

// A Queue lets waiters take turns: by priority and tenant, and then in the order in which they came.
// Only its head watches the balance, so a settlement wakes one caller however many wait. The zero value
// is empty.
//
// Those that wait inside an attempt go before the rest, who may be waiting for that attempt.
type Queue struct {
	mu      sync.Mutex
	waiting int
	turns   *fair.Turns[list.List] // of *Waiter; it exists only while someone waits
	nested  list.List              // of *Waiter

	// holders has the attempts that hold a reservation, and moving counts those that are moving.
	holders map[uint64]Holder
	moving  int
}

// A Holder is what is known of an attempt that has a reservation.
type Holder struct {
	// Nesting is set if it was made inside another attempt, or one inside it has reserved.
	Nesting bool
	// Stalls counts what it waits for that may in turn wait for the budget: attempts inside it that have yet
	// to reserve, and turns in a lane.
	Stalls int
}

// moving is 1 if h is known to need nothing more of the budget in order to end, and otherwise 0.
func (h Holder) moving() int {
	if h.Nesting && h.Stalls == 0 {
		return 1
	}
	return 0
}

// A Waiter is a place in a [Queue].
type Waiter struct {
	// Woken is signalled when the waiter should look at the balance, if it is still the head by then.
	Woken  chan struct{}
	party  fair.Party
	nested bool
	place  *list.Element
}

// Join adds a waiter, who must Leave.
func (q *Queue) Join(p fair.Party, nested bool) *Waiter {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.waiting++; q.waiting == 1 {
		q.turns = new(fair.Turns[list.List])
	}
	w := &Waiter{Woken: make(chan struct{}, 1), party: p, nested: nested}
	line := &q.nested
	if !nested {
		line = q.turns.Join(p)
	}
	if w.place = line.PushBack(w); q.head() == w {
		q.wake()
	}
	return w
}

// Leave removes a waiter, who has had its turn if served is set.
func (q *Queue) Leave(w *Waiter, served bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if w.nested {
		q.nested.Remove(w.place)
	} else {
		if served {
			q.turns.Serve(w.party)
		}
		q.turns.Line(w.party).Remove(w.place)
		q.turns.Leave(w.party)
	}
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

func (q *Queue) head() *Waiter {
	line := &q.nested
	if line.Len() == 0 {
		line = q.turns.Next()
	}
	return line.Front().Value.(*Waiter)
}

// Len returns how many wait, or how many of them are nested.
func (q *Queue) Len(onlyNested bool) int {
	q.mu.Lock()
	defer q.mu.Unlock()
	if onlyNested {
		return q.nested.Len()
	}
	return q.waiting
}

// Hold notes that an attempt has a reservation, until Release.
func (q *Queue) Hold(id uint64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.holders == nil {
		q.holders = map[uint64]Holder{}
	}
	q.holders[id] = Holder{}
}

// Release notes that an attempt has settled.
func (q *Queue) Release(id uint64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.moving -= q.holders[id].moving()
	delete(q.holders, id)
	q.wake()
}

// Update changes what is known of an attempt, if it is a holder.
func (q *Queue) Update(id uint64, change func(*Holder)) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if h, holds := q.holders[id]; holds {
		was := h.moving()
		change(&h)
		if q.holders[id], q.moving = h, q.moving+h.moving()-was; h.moving() < was {
			q.wake()
		}
	}
}

// Moving reports whether any holder is moving.
func (q *Queue) Moving() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.moving > 0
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

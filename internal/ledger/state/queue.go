package state

import "sync"

// A Queue lets waiters take turns, in the order in which they came. Only its head watches the
// balance, so a settlement wakes one caller however many wait. The zero value is empty.
type Queue struct {
	mu      sync.Mutex
	waiting int
	// The channels exist only while someone waits.
	head, settled chan struct{}
}

// Join adds a waiter, who must Leave. A send on head makes the waiter the head, and a receive gives
// that place up. Only the head may receive from settled.
func (q *Queue) Join() (head chan struct{}, settled <-chan struct{}) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.waiting++; q.waiting == 1 {
		q.head, q.settled = make(chan struct{}, 1), make(chan struct{}, 1)
	}
	return q.head, q.settled
}

// Leave removes a waiter.
func (q *Queue) Leave() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.waiting--; q.waiting == 0 {
		q.head, q.settled = nil, nil
	}
}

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
	select {
	case q.settled <- struct{}{}:
	default:
	}
}

// Package memory is a [resume.Store] that lasts as long as its process.
//
// It suits tests, and a program that runs a task again without restarting. It starts no goroutine
// and reads the time from package time, so it works inside testing/synctest.
package memory

import (
	"context"
	"sync"
	"time"

	"github.com/retrywise-go/retrywise/resume"
)

// A Store keeps tasks, ledgers and closed lanes in memory. The zero Store is empty, and it is safe for
// concurrent use.
type Store struct {
	mu       sync.Mutex
	tasks    map[string]*task
	ledgers  map[string]*ledger
	closures map[string]closure
}

var _ resume.Store = (*Store)(nil)

// New returns an empty store.
func New() *Store { return new(Store) }

// atomically runs op under the store's lock, unless ctx has ended.
func (s *Store) atomically(ctx context.Context, op func(now time.Time) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.tasks == nil {
		s.tasks, s.ledgers, s.closures = map[string]*task{}, map[string]*ledger{}, map[string]closure{}
	}
	return op(time.Now())
}

// sweep removes what has expired among a few entries of each kind. It runs whenever an entry is
// added, so expired ones stay a small share of the whole.
func (s *Store) sweep(now time.Time) {
	sample(s.tasks, func(id string) { s.task(id, now) })
	sample(s.ledgers, func(name string) { s.ledger(name, now) })
	sample(s.closures, func(lane string) { s.closure(lane, now) })
}

// sample visits a few keys of m. They differ each time, because a map's order is random.
func sample[V any](m map[string]V, visit func(key string)) {
	left := 8
	for key := range m {
		visit(key)
		if left--; left == 0 {
			return
		}
	}
}

package sqlite

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/retrywise-go/retrywise/resume"
)

// Changes share commits, and so the disk's syncs. Each waits in a queue. One caller at a time leads: it
// applies all that are queued in one transaction, commits, answers them, and passes the lead to the first
// that has come since. No change is answered before its commit, and a lone one waits for nothing.

// maxGroup bounds how long one commit keeps the file from other processes.
const maxGroup = 256

// A change is one call of [Store.write].
type change struct {
	op     func(transaction) error
	queued time.Time
	err    error
	// turn gets true if its caller is to lead, and false once err is final.
	turn chan bool
}

type commitQueue struct {
	mu      sync.Mutex
	waiting []*change
	leader  *change
}

// write runs op as the only writer, and commits unless it fails. op may be run again. It must have
// changed nothing that matters before it returns [resume.ErrNotOwner] or [resume.ErrRunning].
func (s *Store) write(ctx context.Context, op func(transaction) error) error {
	if err := ctx.Err(); err != nil {
		return s.explain(err)
	}
	c := &change{op: op, queued: time.Now(), turn: make(chan bool, 1)}
	if s.queue.join(c); s.queue.await(ctx, c) {
		s.lead(ctx, c)
	}
	return s.explain(c.err)
}

// lead commits own and whatever is queued once it has the file's lock.
func (s *Store) lead(ctx context.Context, own *change) {
	defer s.queue.passLead()
	group := []*change{own}
	err := s.transact(ctx, s.writer, &s.writes, own.queued, func(tx transaction) error {
		group = append(group, s.queue.take(maxGroup-len(group))...)
		return s.apply(tx, group...)
	})
	for _, c := range group {
		switch {
		case err != nil && len(group) > 1: // one change's failure is not the others'
			alone := s.transact(context.WithoutCancel(ctx), s.writer, &s.writes, c.queued, func(tx transaction) error { return s.apply(tx, c) })
			if alone != nil {
				c.err = alone
			}
		case err != nil:
			c.err = err
		}
		c.turn <- false
	}
}

// apply runs the changes, and returns the first error after which the transaction must not be committed.
func (s *Store) apply(tx transaction, group ...*change) error {
	for _, c := range group {
		if c.err = c.op(tx); c.err != nil && !isRefusal(c.err) {
			return c.err
		}
	}
	return s.sweep(tx)
}

func isRefusal(err error) bool {
	return errors.Is(err, resume.ErrNotOwner) || errors.Is(err, resume.ErrRunning)
}

func (q *commitQueue) join(c *change) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.leader == nil {
		q.leader = c
		c.turn <- true
	} else {
		q.waiting = append(q.waiting, c)
	}
}

// await reports whether c is to lead. ctx ends the wait only while no transaction has c, so that its
// outcome is never in doubt.
func (q *commitQueue) await(ctx context.Context, c *change) bool {
	select {
	case leads := <-c.turn:
		return leads
	case <-ctx.Done():
	}
	q.mu.Lock()
	i := slices.Index(q.waiting, c)
	if i >= 0 {
		q.waiting, c.err = slices.Delete(q.waiting, i, i+1), ctx.Err()
	}
	q.mu.Unlock()
	return i < 0 && <-c.turn
}

func (q *commitQueue) take(most int) []*change {
	q.mu.Lock()
	defer q.mu.Unlock()
	n := min(most, len(q.waiting))
	taken := slices.Clone(q.waiting[:n])
	q.waiting = slices.Delete(q.waiting, 0, n)
	return taken
}

func (q *commitQueue) passLead() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.leader = nil; len(q.waiting) > 0 {
		q.leader = q.waiting[0]
		q.waiting = slices.Delete(q.waiting, 0, 1)
		q.leader.turn <- true
	}
}

// logWait is long enough for our own readers and writers, and costs little beside another program's.
const logWait = 100 * time.Millisecond

// applyLog copies the log's changes into the file itself. A crash leaves the log as a second file, which a
// copy or a container's mount easily loses, and a write must not start while only that knows of it.
// The changes are durable already, so it gives up if the file stays busy.
func (s *Store) applyLog(ctx context.Context) {
	for start := time.Now(); ; time.Sleep(time.Millisecond) {
		var busy, pages, moved int
		err := s.writer.QueryRowContext(ctx, "PRAGMA wal_checkpoint(FULL)").Scan(&busy, &pages, &moved)
		if err != nil || busy == 0 || time.Since(start) > logWait {
			return
		}
	}
}

package memory

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/retrywise-go/retrywise/resume"
)

type task struct {
	owner             string
	leaseEnd, lastRun time.Time
	ending            resume.Ending
	// Writes are kept apart, because they outlast the other records.
	writes, others map[string]resume.Record
}

func (t *task) running(now time.Time) bool {
	return t.leaseEnd.After(t.lastRun) && now.Before(t.leaseEnd)
}

func (t *task) expired(now time.Time) bool {
	since := now.Add(-resume.Retention)
	return !t.running(now) && !t.lastRun.After(since) && !t.ending.ReadyAt.After(since)
}

func (t *task) lease(now time.Time, length time.Duration) {
	t.leaseEnd, t.lastRun = now.Add(length), now
}

func (t *task) drop(key string) {
	delete(t.writes, key)
	delete(t.others, key)
}

// task returns the task, or nil, after dropping whatever of it has expired.
func (s *Store) task(id string, now time.Time) *task {
	if t := s.tasks[id]; t != nil && t.expired(now) {
		t.others = map[string]resume.Record{}
		delete(s.ledgers, resume.Ledger(id))
		if len(t.writes) == 0 {
			delete(s.tasks, id)
		}
	}
	return s.tasks[id]
}

// asOwner applies change to the task if owner owns it.
func (s *Store) asOwner(ctx context.Context, id, owner string, change func(*task, time.Time)) error {
	return s.atomically(ctx, func(now time.Time) error {
		t := s.task(id, now)
		if t == nil {
			return resume.ErrGone
		}
		if t.owner != owner {
			return resume.ErrNotOwner
		}
		change(t, now)
		return nil
	})
}

// Acquire makes owner the task's owner unless another run holds the lease, and reports whether it did.
func (s *Store) Acquire(ctx context.Context, id, owner string, lease time.Duration) (ok bool, err error) {
	err = s.atomically(ctx, func(now time.Time) error {
		s.sweep(now)
		l, t := s.ledger(resume.Ledger(id), now), s.task(id, now)
		if t == nil {
			t = &task{writes: map[string]resume.Record{}, others: map[string]resume.Record{}}
			s.tasks[id] = t
		}
		if ok = t.owner == owner || !t.running(now); !ok {
			return nil
		}
		t.owner = owner
		t.lease(now, lease)
		if l != nil {
			l.Abandon(func(time.Time) bool { return true })
		}
		return nil
	})
	return ok, err
}

// Renew extends the owner's lease, unless it has been released.
func (s *Store) Renew(ctx context.Context, id, owner string, lease time.Duration) error {
	return s.asOwner(ctx, id, owner, func(t *task, now time.Time) {
		if t.leaseEnd.After(t.lastRun) {
			t.lease(now, lease)
		}
	})
}

// Release ends the owner's lease, and records how the run ended unless end is nil.
func (s *Store) Release(ctx context.Context, id, owner string, end *resume.Ending) error {
	return s.asOwner(ctx, id, owner, func(t *task, now time.Time) {
		t.lease(now, 0)
		if end != nil {
			t.ending = *end
		}
	})
}

// Load returns the task's records that have not expired.
func (s *Store) Load(ctx context.Context, id string) (records []resume.Record, err error) {
	err = s.atomically(ctx, func(now time.Time) error {
		if t := s.task(id, now); t != nil {
			records = slices.AppendSeq(slices.Collect(maps.Values(t.writes)), maps.Values(t.others))
		}
		return nil
	})
	for i := range records {
		records[i].Output = bytes.Clone(records[i].Output)
	}
	return records, err
}

// Put adds r or replaces the record with its key.
func (s *Store) Put(ctx context.Context, id, owner string, r resume.Record) error {
	r.Output = bytes.Clone(r.Output)
	return s.asOwner(ctx, id, owner, func(t *task, _ time.Time) {
		t.drop(r.Key)
		if r.Kind == resume.Write {
			t.writes[r.Key] = r
		} else {
			t.others[r.Key] = r
		}
	})
}

// Drop removes the records with these keys.
func (s *Store) Drop(ctx context.Context, id, owner string, keys []string) error {
	return s.asOwner(ctx, id, owner, func(t *task, _ time.Time) {
		for _, key := range keys {
			t.drop(key)
		}
	})
}

// Tasks lists the tasks by ID.
func (s *Store) Tasks(ctx context.Context) (tasks []resume.Task, err error) {
	err = s.atomically(ctx, func(now time.Time) error {
		for _, id := range slices.Sorted(maps.Keys(s.tasks)) {
			if t := s.task(id, now); t != nil {
				tasks = append(tasks, resume.Task{ID: id, Running: t.running(now), LastRun: t.lastRun, Ending: t.ending})
			}
		}
		return nil
	})
	return tasks, err
}

// Forget removes a task that is not running, with its records and its ledger, and reports whether
// there was one.
func (s *Store) Forget(ctx context.Context, id string) (found bool, err error) {
	err = s.atomically(ctx, func(now time.Time) error {
		t := s.task(id, now)
		if t != nil && t.running(now) {
			return resume.ErrRunning
		}
		found = t != nil
		delete(s.tasks, id)
		delete(s.ledgers, resume.Ledger(id))
		return nil
	})
	return found, err
}

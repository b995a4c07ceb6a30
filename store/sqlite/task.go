package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"math"
	"time"

	"github.com/retrywise-go/retrywise/resume"
)

// A taskRow is a row of the table tasks.
type taskRow struct {
	id, owner string
	leaseEnd  int64
	released  bool
	expired   bool
	ending    resume.Ending
}

// running reports whether a run holds the lease. A clock that steps back does not revive a released one.
func (t *taskRow) running(now int64) bool { return !t.released && now < t.leaseEnd }

// task returns the task and whether there is one, after dropping whatever of it has expired.
func (tx transaction) task(id string) (t taskRow, found bool, err error) {
	var expires sql.NullInt64
	t.id = id
	err = tx.QueryRow("SELECT owner, lease_end, lease_end = last_run, expires, outcome, stop, class, ready_at FROM tasks WHERE id = ?", id).
		Scan(&t.owner, &t.leaseEnd, &t.released, &expires, &t.ending.Outcome, &t.ending.Stop, &t.ending.Class, micros{&t.ending.ReadyAt})
	if t.expired = expires.Int64 <= tx.now; err != nil || !expires.Valid || !t.expired {
		return t, err == nil, optional(err)
	}
	if err := tx.expire(id); err != nil {
		return t, false, err
	}
	return tx.task(id)
}

// lease saves t with a lease from now, and keeps its ledger as long as its replies.
func (tx transaction) lease(t taskRow, length time.Duration) error {
	leaseEnd, readyAt := tx.now+length.Microseconds(), t.ending.ReadyAt.UnixMicro()
	expires := max(leaseEnd, max(tx.now, readyAt)+resume.Retention.Microseconds())
	err := tx.exec(`INSERT INTO tasks VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, 0) ON CONFLICT DO UPDATE
		SET (owner, lease_end, last_run, outcome, stop, class, ready_at, expires) = (?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)`,
		t.id, t.owner, leaseEnd, tx.now, t.ending.Outcome, t.ending.Stop, t.ending.Class, readyAt, expires)
	if err != nil {
		return err
	}
	return tx.exec("UPDATE ledgers SET expires = ? WHERE name = ? AND expires > ?", expires, resume.Ledger(t.id), tx.now)
}

// asOwner applies change to the task if owner owns it.
func (s *Store) asOwner(ctx context.Context, id, owner string, change func(transaction, taskRow) error) error {
	return s.write(ctx, func(tx transaction) error {
		t, found, err := tx.task(id)
		if err != nil {
			return err
		}
		if !found {
			return resume.ErrGone
		}
		if t.owner != owner {
			return resume.ErrNotOwner
		}
		if t.expired { // let the sweep look again at whatever change leaves
			if err := tx.exec("UPDATE tasks SET expires = ? WHERE id = ?", tx.now, id); err != nil {
				return err
			}
		}
		return change(tx, t)
	})
}

// Acquire makes owner the task's owner unless another run holds the lease, and reports whether it did.
func (s *Store) Acquire(ctx context.Context, id, owner string, lease time.Duration) (bool, error) {
	err := s.write(ctx, func(tx transaction) error {
		t, _, err := tx.task(id)
		if err != nil {
			return err
		}
		if t.owner != owner && t.running(tx.now) {
			return resume.ErrRunning
		}
		t.owner = owner
		if err := tx.lease(t, lease); err != nil {
			return err
		}
		l, err := tx.ledger(resume.Ledger(id), math.MaxInt64)
		if err != nil || l.expires == 0 {
			return err
		}
		return tx.saveLedger(l)
	})
	if errors.Is(err, resume.ErrRunning) {
		return false, nil
	}
	return err == nil, err
}

// Renew extends the owner's lease, unless it has been released.
func (s *Store) Renew(ctx context.Context, id, owner string, lease time.Duration) error {
	return s.asOwner(ctx, id, owner, func(tx transaction, t taskRow) error {
		if t.released {
			return nil
		}
		return tx.lease(t, lease)
	})
}

// Release ends the owner's lease, and records how the run ended unless end is nil.
func (s *Store) Release(ctx context.Context, id, owner string, end *resume.Ending) error {
	return s.asOwner(ctx, id, owner, func(tx transaction, t taskRow) error {
		if end != nil {
			t.ending = *end
		}
		return tx.lease(t, 0)
	})
}

// Tasks lists the tasks by ID.
func (s *Store) Tasks(ctx context.Context) (tasks []resume.Task, err error) {
	err = s.read(ctx, func(tx transaction) error {
		return tx.each(func(rows *sql.Rows) error {
			var t resume.Task
			e := &t.Ending
			err := rows.Scan(&t.ID, &t.Running, micros{&t.LastRun}, &e.Outcome, &e.Stop, &e.Class, micros{&e.ReadyAt})
			tasks = append(tasks, t)
			return err
		}, `SELECT id, lease_end > max(?1, last_run), last_run, outcome, stop, class, ready_at FROM tasks
			WHERE expires > ?1 OR EXISTS (SELECT 1 FROM records WHERE task = id AND kind = 'write') ORDER BY id`, tx.now)
	})
	return tasks, err
}

// Forget removes a task that is not running, with its records and its ledger, and reports whether
// there was one.
func (s *Store) Forget(ctx context.Context, id string) (found bool, err error) {
	err = s.write(ctx, func(tx transaction) (err error) {
		var t taskRow
		if t, found, err = tx.task(id); err != nil {
			return err
		}
		if t.running(tx.now) {
			return resume.ErrRunning
		}
		if err := tx.exec("DELETE FROM tasks WHERE id = ?", id); err != nil {
			return err
		}
		return tx.exec("DELETE FROM ledgers WHERE name = ?", resume.Ledger(id))
	})
	return found && err == nil, err
}

// micros scans a stored time.
type micros struct{ into *time.Time }

func (m micros) Scan(column any) error {
	var n sql.NullInt64
	err := n.Scan(column)
	*m.into = time.UnixMicro(n.Int64).UTC()
	return err
}

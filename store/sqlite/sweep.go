package sqlite

import (
	"database/sql"
	"errors"
	"time"
)

const (
	sweepGap = time.Minute
	// sweepBatch bounds what one write does for others. It is far more than a write adds, so the
	// sweep keeps up.
	sweepBatch = 64
)

// sweep deletes a batch of what has expired. Each write does so until nothing is left, and then
// none does for a while. No result depends on it, because every query leaves out what has expired.
func (s *Store) sweep(tx transaction) error {
	if tx.now < s.nextSweep.Load() {
		return nil
	}
	busy, err := tx.sweepTask()
	if err != nil {
		return err
	}
	for _, query := range []string{
		"DELETE FROM ledgers WHERE name IN (SELECT name FROM ledgers WHERE expires <= ? LIMIT ?)",
		"DELETE FROM closures WHERE lane IN (SELECT lane FROM closures WHERE expires <= ? LIMIT ?)",
	} {
		full, err := tx.deleteBatch(query, tx.now)
		if err != nil {
			return err
		}
		busy = busy || full
	}
	if !busy {
		s.nextSweep.Store(tx.now + sweepGap.Microseconds())
	}
	return nil
}

// sweepTask works on the task that expired first, and reports whether there was one.
func (tx transaction) sweepTask() (bool, error) {
	var id string
	err := tx.QueryRow("SELECT id FROM tasks WHERE expires <= ? ORDER BY expires LIMIT 1", tx.now).Scan(&id)
	if errors.Is(err, sql.ErrNoRows) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	full, err := tx.deleteBatch("DELETE FROM records WHERE rowid IN (SELECT rowid FROM "+recordsThatExpire+" LIMIT ?)", id)
	if err != nil || full {
		return true, err
	}
	return true, tx.expire(id)
}

// deleteBatch runs a query that takes arg and a limit, and reports whether it reached the limit.
func (tx transaction) deleteBatch(query string, arg any) (full bool, err error) {
	result, err := tx.Exec(query, arg, sweepBatch)
	if err != nil {
		return false, err
	}
	n, err := result.RowsAffected()
	return n == sweepBatch, err
}

const recordsThatExpire = "records INDEXED BY records_that_expire WHERE task = ? AND kind <> 'write'"

// expire leaves a task only its writes, and removes it if it has none.
func (tx transaction) expire(id string) error {
	for _, query := range []string{
		"DELETE FROM " + recordsThatExpire,
		"DELETE FROM tasks WHERE id = ?1 AND seal = 0 AND NOT EXISTS (SELECT 1 FROM records WHERE task = ?1)",
		"UPDATE tasks SET expires = NULL WHERE id = ?",
	} {
		if err := tx.exec(query, id); err != nil {
			return err
		}
	}
	return nil
}

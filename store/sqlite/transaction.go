package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	driver "modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// A transaction sees the store at one moment, now, in microseconds since 1970.
type transaction struct {
	*sql.Tx
	now      int64
	compiled *statements
}

func (tx transaction) exec(query string, args ...any) error {
	_, err := tx.Exec(query, args...)
	return err
}

// each calls scan for each row that the query gives.
func (tx transaction) each(scan func(*sql.Rows) error, query string, args ...any) error {
	rows, err := tx.Query(query, args...)
	if err != nil {
		return err
	}
	for err == nil && rows.Next() {
		err = scan(rows)
	}
	return errors.Join(err, rows.Err(), rows.Close())
}

// read runs op on a snapshot. op may be run again, if the database was busy.
func (s *Store) read(ctx context.Context, op func(transaction) error) error {
	return s.explain(s.transact(ctx, s.readers, &s.reads, time.Now(), op))
}

// transact runs op in a transaction, for a caller who has waited since start.
func (s *Store) transact(ctx context.Context, db *sql.DB, compiled *statements, start time.Time, op func(transaction) error) error {
	defer compiled.compile(db)
	return whileBusy(ctx, start, func() error {
		return inTransaction(ctx, db, func(tx *sql.Tx) error {
			// A newer program may have upgraded the file since it was opened.
			if _, err := versionOf(tx); err != nil {
				return err
			}
			return op(transaction{tx, time.Now().UnixMicro(), compiled})
		})
	})
}

// inTransaction lets ctx end only the wait for a connection. What follows waits for nothing but
// the disk, and its outcome is then never in doubt.
func inTransaction(ctx context.Context, db *sql.DB, op func(*sql.Tx) error) error {
	conn, err := db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close() //nolint:errcheck // it only returns the connection to the pool
	tx, err := conn.BeginTx(context.WithoutCancel(ctx), nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // it fails after a commit, or after SQLite has rolled back
	if err := op(tx); err != nil {
		return err
	}
	return tx.Commit()
}

const maxLockWait = 10 * time.Second

// whileBusy repeats op while another connection has the lock that it needs. SQLite's own busy
// handler backs off to 100 ms, which lets a busy process starve the others, and is not called at
// all when the journal mode changes.
func whileBusy(ctx context.Context, start time.Time, op func() error) error {
	for {
		err := op()
		if !hasCode(err, sqlite3.SQLITE_BUSY) {
			return err
		}
		if time.Since(start) > maxLockWait {
			return fmt.Errorf("another process has kept it locked for %v: %w", maxLockWait, err)
		}
		select {
		case <-time.After(rand.N(3 * time.Millisecond)):
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", err, ctx.Err())
		}
	}
}

// hasCode reports whether err is SQLite's, with this primary result code.
func hasCode(err error, code int) bool {
	e, ok := errors.AsType[*driver.Error](err)
	return ok && e.Code()&0xff == code
}

// optional lets a query find no row.
func optional(err error) error {
	if errors.Is(err, sql.ErrNoRows) {
		return nil
	}
	return err
}

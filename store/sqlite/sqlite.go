// Package sqlite is a [resume.Store] in one file. It needs no server and no cgo.
//
// Checkpoints, ledgers and closed lanes outlast a restart, and the processes of one machine can
// share them. Each change is on disk when its method returns. The file holds model replies, so
// only its owner may read it. Keep it on a local disk: SQLite's write-ahead log does not work over
// a network file system.
package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/retrywise-go/retrywise/resume"
)

// A Store keeps tasks, ledgers and closed lanes in a SQLite database. It is safe for concurrent
// use, and for several processes with the same file.
type Store struct {
	path string
	// Writers queue for one connection. Readers have their own, and never wait for a writer.
	writer, readers *sql.DB
	writes, reads   statements
	queue           commitQueue
	nextSweep       atomic.Int64
}

var (
	_ resume.Store = (*Store)(nil)
	_ resume.Pager = (*Store)(nil)
)

// Open opens the store in the file at path. It creates the file if there is none, but not its
// directory. It refuses a file that is not a store, or is in a newer format, and leaves it as it is.
// A store in an older format is upgraded.
func Open(path string) (*Store, error) { return open(path, true) }

// OpenExisting is like [Open], but never makes a new store. If there is no file, its error
// matches [io/fs.ErrNotExist].
func OpenExisting(path string) (*Store, error) { return open(path, false) }

func open(path string, create bool) (*Store, error) {
	if path == "" || path == ":memory:" {
		return nil, fmt.Errorf("retrywise: a SQLite store needs the path of a file, not %q; store/memory needs none", path)
	}
	s := &Store{path: path}
	if err := s.connect(create); err != nil {
		return nil, s.explain(err)
	}
	return s, nil
}

func (s *Store) connect(create bool) error {
	file, err := filepath.Abs(s.path)
	if err != nil {
		return err
	}
	if create {
		if err := createPrivate(file); err != nil {
			return err
		}
	}
	// SQLite keeps its log beside the real file.
	if file, err = filepath.EvalSymlinks(file); err != nil {
		return err
	}
	if err := inspect(file, create); err != nil {
		return err
	}
	if err := makePrivate(file); err != nil {
		return err
	}
	// fullfsync is what reaches the disk on macOS. secure_delete overwrites the replies that go.
	s.writer, err = pool(file, 1, "mode=rw&_txlock=immediate&_pragma=synchronous(full)&_pragma=fullfsync(1)"+
		"&_pragma=foreign_keys(1)&_pragma=secure_delete(1)&_pragma=journal_size_limit(8388608)")
	if err != nil {
		return err
	}
	if s.readers, err = pool(file, 4, "mode=rw&_pragma=query_only(1)"); err != nil {
		return errors.Join(err, s.writer.Close())
	}
	if err := whileBusy(context.Background(), time.Now(), func() error { return initialize(s.writer) }); err != nil {
		return errors.Join(err, s.Close())
	}
	return nil
}

// Close closes the file.
func (s *Store) Close() error {
	return s.explain(errors.Join(s.readers.Close(), s.writer.Close()))
}

// explain names the store in an error of its own.
func (s *Store) explain(err error) error {
	if err == nil || isRefusal(err) {
		return err
	}
	return fmt.Errorf("retrywise: SQLite store %q: %w", s.path, err)
}

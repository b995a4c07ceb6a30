package sqlite

import (
	"context"
	"database/sql"
	_ "embed" // for the schema
	"errors"
	"fmt"
	"os"
	"time"

	sqlite3 "modernc.org/sqlite/lib"
)

// The database's header says whose it is and in which format.
const (
	applicationID = 0x52747279 // "Rtry"
	formatVersion = 2
)

//go:embed schema.sql
var schema string

var errNotOurs = errors.New("the file is not a retrywise store, and was left as it is; choose another path")

// A rowSource is a database or a transaction.
type rowSource interface {
	QueryRow(query string, args ...any) *sql.Row
}

// checkFormat returns an error unless the database is a store that this package can use.
func checkFormat(db rowSource) error {
	var id int
	err := db.QueryRow("PRAGMA application_id").Scan(&id)
	if hasCode(err, sqlite3.SQLITE_NOTADB) || err == nil && id != applicationID {
		return errNotOurs
	} else if err != nil {
		return err
	}
	_, err = versionOf(db)
	return err
}

// versionOf returns the store's version, if it is one that this package can use or upgrade.
func versionOf(db rowSource) (version int, _ error) {
	switch err := db.QueryRow("PRAGMA user_version").Scan(&version); {
	case err != nil:
		return 0, err
	case version > formatVersion:
		return 0, fmt.Errorf("the file has format version %d, which is newer than this program's %d; upgrade retrywise", version, formatVersion)
	case version < 1:
		return 0, errNotOurs
	}
	return version, nil
}

// inspect checks the file's format without changing it. An ordinary connection would replay
// another program's journal or log into it.
func inspect(file string, mayBeEmpty bool) error {
	switch info, err := os.Stat(file); {
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return errors.New("it is not a regular file")
	case info.Size() == 0 && mayBeEmpty:
		return nil
	}
	look := func(options string) error {
		db, err := pool(file, 1, options)
		if err != nil {
			return err
		}
		return errors.Join(whileBusy(context.Background(), time.Now(), func() error { return checkFormat(db) }), db.Close())
	}
	// An immutable connection reads the header with no lock and no log. writable_schema lets it do
	// so while a checkpoint has made the header count pages that the file has yet to get.
	if err := look("mode=ro&immutable=1&_pragma=writable_schema(1)"); err != nil {
		return err
	}
	if log, err := os.Stat(file + "-wal"); err == nil && log.Size() > 0 {
		return look("mode=ro") // a newer version may have got no further than the log
	}
	return nil
}

// initialize gives an empty database its tables, or upgrades an old one. It turns the log on last, so that the header that
// inspect reads is ours from the file's first byte.
func initialize(db *sql.DB) error {
	var mode string
	if err := db.QueryRow("PRAGMA journal_mode").Scan(&mode); err != nil {
		return err
	}
	if version, _ := versionOf(db); mode == "wal" && version == formatVersion {
		return checkFormat(db)
	}
	err := inTransaction(context.Background(), db, func(tx *sql.Tx) error {
		var used bool
		if err := tx.QueryRow("SELECT EXISTS (SELECT 1 FROM sqlite_schema)").Scan(&used); err != nil {
			return err
		}
		if used {
			if err := checkFormat(tx); err != nil {
				return err
			}
			return migrate(tx)
		}
		_, err := tx.Exec(fmt.Sprintf("PRAGMA application_id = %d; PRAGMA user_version = %d; %s", applicationID, formatVersion, schema))
		return err
	})
	if err != nil {
		return err
	}
	return db.QueryRow("PRAGMA journal_mode = wal").Scan(&mode)
}

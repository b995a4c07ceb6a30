package sqlite

import (
	"database/sql"
	"errors"
	"fmt"

	"github.com/retrywise-go/retrywise/resume"
)

// migrate brings a store of an older version to the current one, in the caller's transaction.
func migrate(raw *sql.Tx) error {
	version, err := versionOf(raw)
	if err != nil || version == formatVersion {
		return err
	}
	tx := transaction{Tx: raw, compiled: new(statements)}
	// Version 1 has no seals. They must not vouch for what is damaged already.
	var sound bool
	err = tx.QueryRow(`SELECT (SELECT integrity_check FROM pragma_integrity_check LIMIT 1) = 'ok'
		AND NOT EXISTS (SELECT 1 FROM pragma_foreign_key_check('records'))`).Scan(&sound)
	if err != nil {
		return err
	}
	if !sound {
		return errors.New("the file is damaged, and was left as it is; restore it from a copy")
	}
	if err := tx.exec("ALTER TABLE tasks ADD COLUMN seal INTEGER NOT NULL DEFAULT 0"); err != nil {
		return err
	}
	seals := map[string]int64{}
	err = tx.each(func(rows *sql.Rows) error {
		var id string
		r := resume.Record{Kind: resume.Write}
		err := rows.Scan(&id, &r.Key, &r.Scope, &r.Name)
		seals[id] ^= sealOf(id, &r)
		return err
	}, "SELECT task, key, scope, name FROM records WHERE kind = 'write'")
	if err != nil {
		return err
	}
	for id, seal := range seals {
		if err := tx.reseal(id, seal); err != nil {
			return err
		}
	}
	return tx.exec(fmt.Sprint("PRAGMA user_version = ", formatVersion))
}

package sqlite

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"

	"github.com/retrywise-go/retrywise/resume"
)

// SQLite has no checksums, and a write whose record damage has hidden would be made again. So a task's
// row keeps a seal: the exclusive or of a hash of each of its writes. The row and the records are in
// different pages, and a task is loaded only if they agree. A record's own sum covers its output.

// sealOf returns what a record adds to its task's seal.
func sealOf(task string, r *resume.Record) int64 {
	if r.Kind != resume.Write {
		return 0
	}
	var text []byte
	for _, part := range [...]string{task, r.Key, r.Scope, r.Name} {
		text = append(binary.BigEndian.AppendUint64(text, uint64(len(part))), part...)
	}
	sum := sha256.Sum256(text)
	return int64(binary.BigEndian.Uint64(sum[:])) //nolint:gosec // only the bits matter
}

// checkSeal returns an error unless records has all the task's writes.
func (tx transaction) checkSeal(id string, records []resume.Record) error {
	var seal int64
	if err := optional(tx.QueryRow("SELECT seal FROM tasks WHERE id = ?", id).Scan(&seal)); err != nil {
		return err
	}
	for i := range records {
		seal ^= sealOf(id, &records[i])
	}
	if seal != 0 {
		return fmt.Errorf("the file is damaged where it records the writes of task %q; restore it from a copy, "+
			"or check what that task has done before you forget it", id)
	}
	return nil
}

// storedSeal returns what the record with this key adds to the seal, or 0 if there is none.
func (tx transaction) storedSeal(id, key string) (int64, error) {
	r := resume.Record{Key: key}
	err := tx.QueryRow("SELECT scope, name, kind FROM records WHERE task = ? AND key = ?", id, key).Scan(&r.Scope, &r.Name, &r.Kind)
	return sealOf(id, &r), optional(err)
}

// reseal adds writes to the task's seal, or takes them out.
func (tx transaction) reseal(id string, writes int64) error {
	if writes == 0 {
		return nil
	}
	return tx.exec("UPDATE tasks SET seal = (seal | ?1) & ~(seal & ?1) WHERE id = ?2", writes, id) // SQLite has no XOR
}

package sqlite

import (
	"context"
	"database/sql"
	"encoding/json"
	"math"

	"github.com/retrywise-go/retrywise/resume"
)

// Load returns the task's records that have not expired. It fails if damage has hidden a write.
func (s *Store) Load(ctx context.Context, id string) ([]resume.Record, error) {
	records, _, err := s.load(ctx, id, math.MaxInt)
	return records, err
}

// Outline is [Store.Load] without the outputs that are longer than [resume.SmallOutput], whose lengths it gives.
func (s *Store) Outline(ctx context.Context, id string) ([]resume.Record, map[string]int, error) {
	return s.load(ctx, id, resume.SmallOutput)
}

func (s *Store) load(ctx context.Context, id string, longest int) (records []resume.Record, omitted map[string]int, err error) {
	err = s.read(ctx, func(tx transaction) error {
		records, omitted = nil, map[string]int{}
		err := tx.each(func(rows *sql.Rows) error {
			var r resume.Record
			var sum []byte
			var length int
			err := rows.Scan(&r.Key, &r.Scope, &r.Name, &r.Kind, &r.Done, micros{&r.At}, &sum, &length, &r.Output)
			copy(r.Sum[:], sum)
			if records = append(records, r); length > longest {
				omitted[r.Key] = length
			}
			return err
		}, `SELECT key, scope, name, kind, done, at, sum, ifnull(length(output), 0), CASE WHEN length(output) <= ?3 THEN output END
			FROM records WHERE task = ?1 AND (kind = 'write' OR (SELECT expires FROM tasks WHERE id = ?1) > ?2)`, id, tx.now, longest)
		if err != nil {
			return err
		}
		return tx.checkSeal(id, records)
	})
	if err != nil {
		return nil, nil, err
	}
	return records, omitted, nil
}

// Outputs returns the output of each record that has one of these keys.
func (s *Store) Outputs(ctx context.Context, id string, keys []string) (map[string][]byte, error) {
	list, _ := json.Marshal(keys) // every string can be encoded
	outputs := make(map[string][]byte, len(keys))
	err := s.read(ctx, func(tx transaction) error {
		return tx.each(func(rows *sql.Rows) error {
			var key string
			var output []byte
			err := rows.Scan(&key, &output)
			outputs[key] = output
			return err
		}, "SELECT records.key, output FROM json_each(?2) AS wanted CROSS JOIN records WHERE task = ?1 AND records.key = wanted.value", id, string(list))
	})
	return outputs, err
}

// Is reports whether other is s itself, as [resume.Pager] asks.
func (s *Store) Is(other resume.Store) bool { return other == resume.Store(s) }

// Put adds r or replaces the record with its key. The record is on disk when Put returns.
func (s *Store) Put(ctx context.Context, id, owner string, r resume.Record) error {
	seal := sealOf(id, &r)
	err := s.asOwner(ctx, id, owner, func(tx transaction, _ taskRow) error {
		old, err := tx.storedSeal(id, r.Key)
		if err == nil {
			err = tx.reseal(id, old^seal)
		}
		if err != nil {
			return err
		}
		return tx.exec("REPLACE INTO records VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
			id, r.Key, r.Scope, r.Name, r.Kind, r.Done, r.At.UnixMicro(), r.Sum[:], r.Output)
	})
	if err == nil && r.Kind == resume.Write && !r.Done {
		s.applyLog(ctx)
	}
	return err
}

// Drop removes the records with these keys.
func (s *Store) Drop(ctx context.Context, id, owner string, keys []string) error {
	return s.asOwner(ctx, id, owner, func(tx transaction, _ taskRow) error {
		var dropped int64
		for _, key := range keys {
			old, err := tx.storedSeal(id, key)
			if err == nil {
				err = tx.exec("DELETE FROM records WHERE task = ? AND key = ?", id, key)
			}
			if err != nil {
				return err
			}
			dropped ^= old
		}
		return tx.reseal(id, dropped)
	})
}

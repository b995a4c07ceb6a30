package redis

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/retrywise-go/retrywise/resume"
)

// Load returns the task's records that have not expired.
func (s *Store) Load(ctx context.Context, id string) ([]resume.Record, error) {
	return ask(ctx, s, func() ([]resume.Record, error) {
		// A transaction goes to the primary, even from a client that reads from replicas.
		g, tx := s.keys.task(id), s.client.TxPipeline()
		hashes := map[resume.Kind]*goredis.MapStringStringCmd{
			resume.Write: tx.HGetAll(ctx, g.key("writes")),
			resume.Read:  tx.HGetAll(ctx, g.key("others")),
		}
		if _, err := tx.Exec(ctx); err != nil {
			return nil, err
		}
		var records []resume.Record
		for kind, hash := range hashes {
			for key, value := range hash.Val() {
				records = append(records, decodeRecord(key, kind, value))
			}
		}
		return records, nil
	})
}

// outlinePage is how many records are asked for at once, each with its output.
const outlinePage = 32

// Outline is [Store.Load] a few records at a time, without the outputs that are longer than
// [resume.SmallOutput]. It may miss a record that is saved meanwhile.
func (s *Store) Outline(ctx context.Context, id string) ([]resume.Record, error) {
	return ask(ctx, s, func() ([]resume.Record, error) {
		byKey := map[string]resume.Record{} // a scan can give a key twice
		for kind, part := range map[resume.Kind]string{resume.Write: "writes", resume.Read: "others"} {
			for cursor, more := uint64(0), true; more; more = cursor != 0 {
				tx := s.client.TxPipeline()
				scan := tx.HScan(ctx, s.keys.task(id).key(part), cursor, "", outlinePage)
				if _, err := tx.Exec(ctx); err != nil {
					return nil, err
				}
				var page []string
				page, cursor = scan.Val()
				for pair := range slices.Chunk(page, 2) {
					r := decodeRecord(pair[0], kind, pair[len(pair)-1])
					if len(r.Output) > resume.SmallOutput {
						r.Output = nil
					}
					byKey[r.Key] = r
				}
			}
		}
		return slices.Collect(maps.Values(byKey)), nil
	})
}

// Output returns the output of the record with this key, or nil.
func (s *Store) Output(ctx context.Context, id, key string) ([]byte, error) {
	return ask(ctx, s, func() ([]byte, error) {
		g, tx := s.keys.task(id), s.client.TxPipeline()
		write, other := tx.HMGet(ctx, g.key("writes"), key), tx.HMGet(ctx, g.key("others"), key)
		if _, err := tx.Exec(ctx); err != nil {
			return nil, err
		}
		for _, found := range append(write.Val(), other.Val()...) {
			if value, ok := found.(string); ok {
				_, output, _ := strings.Cut(value, "\n")
				return []byte(output), nil
			}
		}
		return nil, nil
	})
}

// Is reports whether other is s itself, as [resume.Pager] asks.
func (s *Store) Is(other resume.Store) bool { return other == resume.Store(s) }

// Put adds r or replaces the record with its key.
func (s *Store) Put(ctx context.Context, id, owner string, r resume.Record) error {
	return s.run(ctx, taskScript, s.keys.task(id), "put", owner, string(r.Kind), r.Key, encodeRecord(r)).err
}

// Drop removes the records with these keys.
func (s *Store) Drop(ctx context.Context, id, owner string, keys []string) error {
	args := []any{"drop", owner}
	for _, key := range keys {
		args = append(args, key)
	}
	return s.run(ctx, taskScript, s.keys.task(id), args...).err
}

// A stored record is this line, and then its output.
const recordLine = "%q %q %q %t %d %x\n"

func encodeRecord(r resume.Record) []byte {
	return append(fmt.Appendf(nil, recordLine, r.Kind, r.Scope, r.Name, r.Done, r.At.UnixMicro(), r.Sum[:]), r.Output...)
}

// decodeRecord returns a damaged record as an unfinished one of the given kind, so that a read is
// made again and a write is in doubt.
func decodeRecord(key string, kind resume.Kind, value string) resume.Record {
	r := resume.Record{Key: key}
	var at int64
	var sum []byte
	line, output, _ := strings.Cut(value, "\n")
	_, err := fmt.Sscanf(line, recordLine, &r.Kind, &r.Scope, &r.Name, &r.Done, &at, &sum)
	if err != nil || (r.Kind == resume.Write) != (kind == resume.Write) {
		return resume.Record{Key: key, Kind: kind}
	}
	r.At, r.Output = time.UnixMicro(at).UTC(), []byte(output)
	copy(r.Sum[:], sum)
	return r
}

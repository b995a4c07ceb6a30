package redis

import (
	"context"
	"fmt"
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

// A scan asks for as many records as would fill outlineBytes, going by the longest so far.
const outlineBytes, firstPage, largestPage = 1 << 20, 32, 256

// Outline is [Store.Load] a few records at a time, without the outputs that are longer than
// [resume.SmallOutput], whose lengths it gives. It may miss a record that is saved meanwhile.
func (s *Store) Outline(ctx context.Context, id string) ([]resume.Record, map[string]int, error) {
	omitted := map[string]int{}
	records, err := ask(ctx, s, func() (records []resume.Record, _ error) {
		seen := map[string]bool{} // a scan can give a key twice
		for kind, part := range map[resume.Kind]string{resume.Write: "writes", resume.Read: "others"} {
			count, longest := firstPage, 1
			for cursor, more := uint64(0), true; more; more = cursor != 0 {
				tx := s.client.TxPipeline()
				scan := tx.HScan(ctx, s.keys.task(id).key(part), cursor, "", int64(count))
				if _, err := tx.Exec(ctx); err != nil {
					return nil, err
				}
				var page []string
				page, cursor = scan.Val()
				for pair := range slices.Chunk(page, 2) {
					key, value := pair[0], pair[len(pair)-1]
					if seen[key] {
						continue
					}
					seen[key], longest = true, max(longest, len(value))
					if line, output, _ := strings.Cut(value, "\n"); len(output) > resume.SmallOutput {
						value, omitted[key] = line, len(output)
					}
					records = append(records, decodeRecord(key, kind, value))
				}
				count = min(1+outlineBytes/longest, largestPage)
			}
		}
		return records, nil
	})
	if err != nil {
		return nil, nil, err
	}
	return records, omitted, nil
}

// Outputs returns the output of each record that has one of these keys.
func (s *Store) Outputs(ctx context.Context, id string, keys []string) (map[string][]byte, error) {
	return ask(ctx, s, func() (map[string][]byte, error) {
		g, tx := s.keys.task(id), s.client.TxPipeline()
		others, writes := tx.HMGet(ctx, g.key("others"), keys...), tx.HMGet(ctx, g.key("writes"), keys...)
		if _, err := tx.Exec(ctx); err != nil {
			return nil, err
		}
		outputs := make(map[string][]byte, len(keys))
		for i, found := range append(others.Val(), writes.Val()...) {
			if value, ok := found.(string); ok {
				_, output, _ := strings.Cut(value, "\n")
				outputs[keys[i%len(keys)]] = []byte(output)
			}
		}
		return outputs, nil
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

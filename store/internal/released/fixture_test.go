package released_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/alicebob/miniredis/v2"

	"github.com/retrywise-go/retrywise/resume"
	"github.com/retrywise-go/retrywise/store/redis"
	"github.com/retrywise-go/retrywise/store/sqlite"
	"github.com/retrywise-go/retrywise/task"
)

var writeTo = flag.String("write", "", "write the stores, the journal and what they must give to this empty folder")

// bubbleStart is when each store was written, so that its expiry times do not depend on today's date.
var bubbleStart = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

// A redisKey is one key of a dump. Only the field of its type is set.
type redisKey struct {
	String *string            `json:"string,omitempty"`
	Hash   map[string][]byte  `json:"hash,omitempty"`
	Sorted map[string]float64 `json:"zset,omitempty"`
	TTL    time.Duration      `json:"ttl_ns,omitempty"`
}

func dump(t *testing.T, m *miniredis.Miniredis) []byte {
	keys := map[string]redisKey{}
	for _, name := range m.Keys() {
		if strings.Contains(name, "}:reply:") {
			continue // a script's reply is kept only for the client that ran it
		}
		key := redisKey{TTL: m.TTL(name)}
		switch m.Type(name) {
		case "string":
			key.String = new(must(m.Get(name)))
		case "hash":
			key.Hash = map[string][]byte{}
			for _, field := range must(m.HKeys(name)) {
				key.Hash[field] = []byte(m.HGet(name, field))
			}
		case "zset":
			key.Sorted = must(m.SortedSet(name))
		default:
			t.Fatalf("%s is a %s", name, m.Type(name))
		}
		keys[name] = key
	}
	return append(must(json.MarshalIndent(keys, "", "\t")), '\n')
}

func load(t *testing.T, m *miniredis.Miniredis, data []byte) {
	var keys map[string]redisKey
	check(t, json.Unmarshal(data, &keys))
	for name, key := range keys {
		if key.String != nil {
			check(t, m.Set(name, *key.String))
		}
		for field, value := range key.Hash {
			m.HSet(name, field, string(value))
		}
		for member, score := range key.Sorted {
			must(m.ZAdd(name, score, member))
		}
		if key.TTL > 0 {
			m.SetTTL(name, key.TTL)
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// withSQLite runs test in a bubble, at the given time after its start.
func withSQLite(t *testing.T, path string, after time.Duration, test func(*testing.T, resume.Store)) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(after)
		s := must(sqlite.Open(path))
		defer func() { check(t, s.Close()) }()
		test(t, s)
	})
}

// withRedis is withSQLite for a server, which runs outside the bubble and has a clock of its own.
func withRedis(t *testing.T, m *miniredis.Miniredis, after time.Duration, test func(*testing.T, resume.Store)) {
	m.SetTime(bubbleStart.Add(after))
	m.FastForward(after)
	url := "redis://" + m.Addr()
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(after)
		s := must(redis.Open(t.Context(), url, redis.Config{}))
		defer func() { check(t, s.Close()) }()
		test(t, s)
	})
}

// listing is all that a store tells of its tasks, their records and their spending.
func listing(t *testing.T, s resume.Store) string {
	var out strings.Builder
	for _, stored := range must(s.Tasks(t.Context())) {
		end := stored.Ending
		fmt.Fprintf(&out, "task %s: %s stop=%s class=%s ready=%s\n", stored.ID, end.Outcome, end.Stop, end.Class, end.ReadyAt.UTC().Format(time.RFC3339))
		out.WriteString(spending(t, s, resume.Ledger(stored.ID)))
		records := map[string]resume.Record{}
		for _, r := range must(s.Load(t.Context(), stored.ID)) {
			records[r.Key] = r
		}
		for _, key := range slices.Sorted(maps.Keys(records)) {
			r := records[key]
			fmt.Fprintf(&out, "\t%s %s %q done=%v whole=%v bytes=%d\n", key, r.Kind, r.Name, r.Done, r.Whole(), len(r.Output))
		}
	}
	return out.String()
}

func spending(t *testing.T, s resume.Store, ledger string) string {
	b := must(s.Balance(t.Context(), ledger))
	return fmt.Sprintf("\tspent %d tokens and $%.9f, unknown %d and $%.9f, reserved %d\n",
		b.Spent.Tokens, b.Spent.Cost.USD(), b.Unknown.Tokens, b.Unknown.Cost.USD(), b.Reserved.Tokens)
}

func TestWriteFixtures(t *testing.T) {
	if *writeTo == "" {
		t.Skip("needs -write")
	}
	// Both stores write the text files, and must agree on them.
	save := func(name, content string) {
		path := filepath.Join(*writeTo, name)
		if earlier, err := os.ReadFile(path); err == nil && string(earlier) != content {
			t.Errorf("%s has\n%s\nand would now have\n%s", name, earlier, content)
		}
		check(t, os.WriteFile(path, []byte(content), 0o600))
	}
	var journal bytes.Buffer
	write := func(t *testing.T, s resume.Store) {
		journal.Reset()
		p := newProgram(t, s, "Saved")
		p.observers = []task.Observer{task.NewJournal(&journal)}
		p.run("report", "refund", "digest")
		save("results.txt", p.seen.String())
		save("listing.txt", listing(t, s))
	}
	withSQLite(t, filepath.Join(*writeTo, "sqlite.db"), 0, write)
	save("journal.jsonl", journal.String())
	m := miniredis.RunT(t)
	withRedis(t, m, 0, write)
	save("redis.json", string(dump(t, m)))
}

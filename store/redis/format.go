package redis

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"strconv"
	"strings"

	goredis "github.com/redis/go-redis/v9"

	"github.com/retrywise-go/retrywise/resume"
)

const (
	formatName    = "retrywise/"
	formatVersion = 1
)

// checkFormat refuses a prefix that is not marked as ours. With create, it first marks a new one.
func (s *Store) checkFormat(ctx context.Context, create bool) error {
	key := string(s.keys) + ":format"
	mark, err := ask(ctx, s, func() (string, error) {
		mark, err := s.client.Get(ctx, key).Result()
		if create && errors.Is(err, goredis.Nil) {
			if err = s.client.SetNX(ctx, key, formatName+strconv.Itoa(formatVersion), 0).Err(); err == nil {
				mark, err = s.client.Get(ctx, key).Result()
			}
		}
		if goredis.HasErrorPrefix(err, "WRONGTYPE") {
			return "", nil
		}
		return mark, err
	})
	if errors.Is(err, goredis.Nil) {
		return fmt.Errorf("retrywise: there is no Redis store under the prefix %q: %w", s.keys, fs.ErrNotExist)
	} else if err != nil {
		return err
	}
	number, ours := strings.CutPrefix(mark, formatName)
	switch version, err := strconv.Atoi(number); {
	case !ours || err != nil || version < formatVersion:
		return fmt.Errorf("retrywise: the Redis key %q is not a retrywise store's, and was left as it is; choose another Prefix", key)
	case version > formatVersion:
		return fmt.Errorf("retrywise: the Redis store %q has format version %d, which is newer than this program's %d; upgrade retrywise",
			s.keys, version, formatVersion)
	}
	return nil
}

// A keyspace is the prefix of a store's keys, and names the groups under it.
type keyspace string

// A group is the start of the keys that one script may touch. It ends in their hash tag.
type group string

var escapeTag = strings.NewReplacer("%", "%25", "{", "%7B", "}", "%7D")

func (k keyspace) group(tag string) group {
	return group(string(k) + ":{" + escapeTag.Replace(tag) + "}")
}

func (k keyspace) task(id string) group { return k.group("task/" + id) }

func (k keyspace) lane(lane string) group { return k.group("lane/" + lane) }

// ledger keeps a task's ledger with the task.
func (k keyspace) ledger(name string) group {
	if id, ofTask := strings.CutPrefix(name, resume.Ledger("")); ofTask {
		return k.task(id)
	}
	return k.group("ledger/" + name)
}

func (g group) key(part string) string { return string(g) + ":" + part }

var escapeGlob = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, "]", `\]`)

// taskPattern matches the main key of each task.
func (k keyspace) taskPattern() string { return escapeGlob.Replace(string(k)) + ":{task/*}:task" }

// taskID returns the ID in a key that matches taskPattern.
func (k keyspace) taskID(key string) (string, error) {
	return url.PathUnescape(strings.TrimSuffix(strings.TrimPrefix(key, string(k)+":{task/"), "}:task"))
}

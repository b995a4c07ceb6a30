package redis

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/resume"
)

// Tasks lists the tasks by ID. It scans the keys of each server, so it suits an operator's command
// better than a request's path, and it may miss a task that is made meanwhile.
func (s *Store) Tasks(ctx context.Context) ([]resume.Task, error) {
	return ask(ctx, s, func() ([]resume.Task, error) {
		var mu sync.Mutex
		byID := map[string]resume.Task{} // a scan can give a key twice
		err := s.eachServer(ctx, func(server goredis.Cmdable) error {
			return s.scanTasks(ctx, server, func(t resume.Task) {
				mu.Lock()
				defer mu.Unlock()
				byID[t.ID] = t
			})
		})
		if err != nil {
			return nil, err
		}
		var tasks []resume.Task
		for _, id := range slices.Sorted(maps.Keys(byID)) {
			tasks = append(tasks, byID[id])
		}
		return tasks, nil
	})
}

// eachServer calls visit for each server that holds a share of the keys, all at once.
func (s *Store) eachServer(ctx context.Context, visit func(goredis.Cmdable) error) error {
	type visitor = func(context.Context, *goredis.Client) error
	one := func(_ context.Context, server *goredis.Client) error { return visit(server) }
	switch client := s.client.(type) {
	case interface {
		ForEachMaster(context.Context, visitor) error
	}:
		return client.ForEachMaster(ctx, one)
	case interface {
		ForEachShard(context.Context, visitor) error
	}:
		return client.ForEachShard(ctx, one)
	}
	return visit(s.client)
}

func (s *Store) scanTasks(ctx context.Context, server goredis.Cmdable, found func(resume.Task)) error {
	for cursor := uint64(0); ; {
		keys, next, err := server.Scan(ctx, cursor, s.keys.taskPattern(), 1000).Result()
		if err != nil {
			return err
		}
		batch := server.Pipeline()
		hashes := map[string]*goredis.MapStringStringCmd{}
		for _, key := range keys {
			hashes[key] = batch.HGetAll(ctx, key)
		}
		now := batch.Time(ctx)
		if _, err := batch.Exec(ctx); err != nil {
			return err
		}
		for key, hash := range hashes {
			if len(hash.Val()) == 0 {
				continue // it has gone since the scan
			}
			t, err := s.readTask(key, hash, now.Val())
			if err != nil {
				return err
			}
			found(t)
		}
		if cursor = next; cursor == 0 {
			return nil
		}
	}
}

func (s *Store) readTask(key string, hash *goredis.MapStringStringCmd, now time.Time) (resume.Task, error) {
	fields := struct {
		LeaseEnd int64        `redis:"lease_end"`
		LastRun  int64        `redis:"last_run"`
		Outcome  string       `redis:"outcome"`
		Stop     policy.Stop  `redis:"stop"`
		Class    policy.Class `redis:"class"`
		ReadyAt  int64        `redis:"ready_at"`
	}{ReadyAt: time.Time{}.UnixMicro()}
	if err := hash.Scan(&fields); err != nil {
		return resume.Task{}, err
	}
	id, err := s.keys.taskID(key)
	return resume.Task{
		ID: id, Running: max(now.UnixMicro(), fields.LastRun) < fields.LeaseEnd, LastRun: time.UnixMicro(fields.LastRun).UTC(),
		Ending: resume.Ending{Outcome: fields.Outcome, Stop: fields.Stop, Class: fields.Class, ReadyAt: time.UnixMicro(fields.ReadyAt).UTC()},
	}, err
}

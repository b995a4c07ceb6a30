package redis

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	goredis "github.com/redis/go-redis/v9"
)

// recheck is how long a run trusts the server's word that it is durable.
const recheck = time.Second

// A risk is a setting under which the server may lose a write's record.
type risk struct {
	// setting is its name for CONFIG, and field for INFO, which many hosts allow when they refuse CONFIG.
	setting, section, field string
	// loses reports whether either gives a value that is unsafe.
	loses  func(value string) bool
	advice string
}

var risks = [...]risk{
	// A volatile policy evicts only what expires, and a write's record never does.
	{"maxmemory-policy", "memory", "maxmemory_policy", func(v string) bool { return strings.HasPrefix(v, "allkeys") },
		"may evict any key; set maxmemory-policy to noeviction"},
	{"appendonly", "persistence", "aof_enabled", func(v string) bool { return v == "0" || v == "no" },
		"keeps no append-only file; set appendonly to yes"},
}

// CheckDurable returns an error if a server says that it may evict the record of a write, or that it
// keeps no append-only file, unless [Config.AcceptLoss] is set. One that will not say is trusted.
func (s *Store) CheckDurable(ctx context.Context) error {
	if at := s.durableAt.Load(); s.acceptLoss || at != nil && time.Since(*at) < recheck {
		return nil
	}
	_, err := ask(ctx, s, func() (struct{}, error) {
		return struct{}{}, s.eachServer(ctx, func(server goredis.Cmdable) error { return checkServer(ctx, server) })
	})
	if err == nil {
		s.durableAt.Store(new(time.Now()))
	}
	return err
}

func checkServer(ctx context.Context, server goredis.Cmdable) error {
	var found []string
	for i := range risks {
		value, err := risks[i].read(ctx, server)
		if err != nil {
			return err
		}
		if risks[i].loses(value) {
			found = append(found, risks[i].advice)
		}
	}
	if found == nil {
		return nil
	}
	return fmt.Errorf("the server %s, or accept that a rerun may repeat a write with redis.Config.AcceptLoss", strings.Join(found, ", and it "))
}

// read returns the setting's value, or "" if the server will not say.
func (r *risk) read(ctx context.Context, server goredis.Cmdable) (string, error) {
	info, err := server.Info(ctx, r.section).Result()
	for line := range strings.Lines(info) {
		if value, ok := strings.CutPrefix(line, r.field+":"); ok {
			return strings.TrimSpace(value), nil
		}
	}
	if err := unlessRefused(err); err != nil {
		return "", err
	}
	values, err := server.ConfigGet(ctx, r.setting).Result()
	return values[r.setting], unlessRefused(err)
}

// unlessRefused returns err unless it is the server's own answer.
func unlessRefused(err error) error {
	if _, answered := errors.AsType[goredis.Error](err); answered {
		return nil
	}
	return err
}

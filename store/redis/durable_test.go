package redis

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2/server"

	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/resume"
	st "github.com/retrywise-go/retrywise/store/internal/storetest"
	"github.com/retrywise-go/retrywise/task"
)

func count(ctx context.Context, name string, effect task.Effect, made *int) error {
	_, err := task.Do(ctx, task.Step{Name: name, Effect: effect}, func(context.Context) (int, error) { *made++; return 0, nil })
	return err
}

// wantRefusal checks that only a write with no key is refused, and names the setting; with "", that none is.
func wantRefusal(t *testing.T, url, setting string) {
	t.Helper()
	for _, accept := range []bool{false, true} {
		s, err := Open(t.Context(), url, Config{AcceptLoss: accept})
		st.OK(t, err)
		made := 0
		_, err = task.Run(t.Context(), task.Spec{ID: "job", Store: s}, func(ctx context.Context) error {
			st.OK(t, errors.Join(count(ctx, "read", task.ReadOnly, &made), count(ctx, "keyed", task.Keyed, &made)))
			return count(ctx, "write", task.Write, &made)
		})
		if accept || setting == "" {
			st.Is(t, 3)(made, err)
		} else if made != 2 || err == nil || !strings.Contains(err.Error(), setting) || !strings.Contains(err.Error(), "AcceptLoss") {
			t.Errorf("%d steps ran, with the error %v; want it to name %s", made, err, setting)
		}
		st.Is(t, true)(s.Forget(t.Context(), "job"))
		st.OK(t, s.Close())
	}
}

func TestAServerThatMayLoseAWrite(t *testing.T) {
	for info, setting := range map[string]string{
		"": "",
		"maxmemory_policy:noeviction\r\naof_enabled:1\r\n":   "",
		"maxmemory_policy:volatile-lru\r\naof_enabled:1\r\n": "",
		"maxmemory_policy:allkeys-lfu\r\naof_enabled:1\r\n":  "maxmemory-policy",
		"maxmemory_policy:noeviction\r\naof_enabled:0\r\n":   "appendonly",
	} {
		f := newFake(t)
		f.Server().SetPreHook(func(peer *server.Peer, command string, _ ...string) bool {
			if command == "INFO" && info != "" {
				peer.WriteBulk(info)
			}
			return command == "INFO" && info != ""
		})
		wantRefusal(t, f.url(), setting)
	}
}

func TestRealServerThatMayLoseAWrite(t *testing.T) {
	for _, refused := range [][]string{nil, {"CONFIG"}, {"INFO"}, {"CONFIG", "INFO"}} {
		for options, setting := range map[string]string{
			"--appendonly yes": "",
			"--appendonly no":  "appendonly",
			"--appendonly yes --maxmemory-policy allkeys-lru": "maxmemory-policy",
		} {
			args := strings.Fields(options)
			for _, command := range refused {
				args = append(args, "--rename-command", command, "")
			}
			if len(refused) == 2 {
				setting = "" // it will not say
			}
			wantRefusal(t, "redis://"+startServer(t, args...).Options().Addr, setting)
		}
	}
}

// flushedInMidRun checks the stop of a run whose records go, and that a rerun repeats none of its writes.
func flushedInMidRun(t *testing.T, s *Store, flush func()) {
	for id, noticedByRenewal := range map[string]bool{"write": false, "renewal": true} {
		made, spec := 0, task.Spec{ID: id, Store: s}
		if noticedByRenewal {
			spec.Lease = 40 * time.Millisecond
		}
		_, err := task.Run(t.Context(), spec, func(ctx context.Context) error {
			st.OK(t, count(ctx, "first", task.Write, &made))
			if flush(); noticedByRenewal {
				<-ctx.Done()
			}
			return count(ctx, "second", task.Write, &made)
		})
		b, _ := policy.AsBlocker(err)
		if b == nil || b.Stop != policy.StopTerminal || !errors.Is(err, resume.ErrGone) || strings.Contains(err.Error(), "another run") {
			t.Fatalf("got %v", err)
		}
		_, err = task.Run(t.Context(), spec, func(ctx context.Context) error {
			return errors.Join(count(ctx, "first", task.Write, &made), count(ctx, "second", task.Write, &made))
		})
		st.Is(t, 2)(made, err)
	}
}

func TestAFlushInMidRun(t *testing.T) {
	f := newFake(t)
	flushedInMidRun(t, open(t, f.url(), ""), f.FlushAll)
}

func TestRealFlushInMidRun(t *testing.T) {
	admin := startServer(t, "--appendonly", "yes")
	flushedInMidRun(t, open(t, "redis://"+admin.Options().Addr, ""), func() { st.OK(t, admin.FlushAll(t.Context()).Err()) })
}

func TestAClockThatStepsBackRevivesNoLease(t *testing.T) {
	f := newFake(t)
	s := open(t, f.url(), "")
	st.Begin(t, s, "job", time.Hour)
	st.OK(t, s.Release(t.Context(), "job", "a", nil))
	f.SetTime(f.now.Add(-time.Minute))
	tasks, err := s.Tasks(t.Context())
	st.Is(t, false)(tasks[0].Running, err)
	st.Is(t, true)(s.Acquire(t.Context(), "job", "b", time.Second))
}

package redis

import (
	"context"
	"time"

	"github.com/retrywise-go/retrywise/resume"
)

// Acquire makes owner the task's owner unless another run holds the lease, and reports whether it did.
func (s *Store) Acquire(ctx context.Context, id, owner string, lease time.Duration) (bool, error) {
	s.durableAt.Store(nil) // each run asks afresh
	return s.run(ctx, taskScript, s.keys.task(id), "acquire", owner, lease.Microseconds(), s.retention.Microseconds()).bool()
}

// Renew extends the owner's lease, unless it has been released.
func (s *Store) Renew(ctx context.Context, id, owner string, lease time.Duration) error {
	return s.run(ctx, taskScript, s.keys.task(id), "renew", owner, lease.Microseconds(), s.retention.Microseconds()).err
}

// Release ends the owner's lease, and records how the run ended unless end is nil.
func (s *Store) Release(ctx context.Context, id, owner string, end *resume.Ending) error {
	args := []any{"release", owner, s.retention.Microseconds()}
	if end != nil {
		args = append(args, end.Outcome, string(end.Stop), string(end.Class), end.ReadyAt.UnixMicro())
	}
	return s.run(ctx, taskScript, s.keys.task(id), args...).err
}

// Forget removes a task that is not running, with its records and its ledger, and reports whether
// there was one.
func (s *Store) Forget(ctx context.Context, id string) (bool, error) {
	return s.run(ctx, taskScript, s.keys.task(id), "forget").bool()
}

package checkpoint

import (
	"cmp"
	"context"
	"fmt"

	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/resume"
)

// Gone returns the stop of a run whose store has lost the task.
func Gone(reason string) *policy.Blocker {
	return &policy.Blocker{
		Stop: policy.StopTerminal, Reason: reason, Cause: resume.ErrGone,
		Next: "find out why, and check which writes are still on record, since a rerun repeats any that are not",
	}
}

// restore puts the run's writes back in a store that has lost the task, so that a rerun does not make
// them again. One whose output was only in the store comes back in doubt.
func (r *Run) restore(ctx context.Context, end *resume.Ending) error {
	var writes []resume.Record
	r.mu.Lock()
	for _, e := range r.entries {
		if e.Kind == resume.Write {
			writes = append(writes, e.Record)
		}
	}
	r.mu.Unlock()
	if len(writes) == 0 {
		return nil
	}
	err := inTime(ctx, func(ctx context.Context) error {
		if ok, err := r.store.Acquire(ctx, r.id, r.owner, r.lease); !ok {
			return cmp.Or(err, ErrBusy)
		}
		return nil
	})
	for i := 0; i < len(writes) && err == nil; i++ {
		err = inTime(ctx, func(ctx context.Context) error { return r.store.Put(ctx, r.id, r.owner, writes[i]) })
	}
	if err != nil {
		return fmt.Errorf("the records of its %d writes could not be put back: %w", len(writes), err)
	}
	return r.release(ctx, end)
}

// inTime asks the store for something, whether or not ctx has ended.
func inTime(ctx context.Context, ask func(context.Context) error) error {
	ctx, cancel := storeContext(ctx)
	defer cancel()
	return ask(ctx)
}

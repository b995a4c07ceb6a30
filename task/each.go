package task

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/retrywise-go/retrywise/internal/loop"
	"github.com/retrywise-go/retrywise/internal/scope"
	"github.com/retrywise-go/retrywise/resume"
)

// A Batch says how [Each] runs its items.
type Batch struct {
	// Concurrency is the most items that run at once. The default is 8.
	Concurrency int
	// Item is the Spec of each item's task, for limits of its own. It takes no ID or Store: give
	// those to the task around the batch.
	Item Spec
}

const defaultConcurrency = 8

// An Item is how one item of a batch ended.
type Item struct {
	// Receipt is never nil.
	Receipt *Receipt
	Err     error
}

// Each runs work for each item as a child task of the task of ctx, and returns their outcomes in
// order. An item's failure or hard stop leaves the others alone. Once ctx ends, the items that have
// not started fail without running.
//
// The error is nil only if every item succeeded. Otherwise it counts the failures and wraps the first.
//
// In a task with a store, an item finds its checkpoints by its fingerprint, wherever it stands in
// the list. A panic in work is raised again on the caller's goroutine.
func Each[T any](ctx context.Context, b Batch, items []T, work func(context.Context, T) error) (outcomes []Item, err error) {
	if err := b.validate(); err != nil {
		return nil, fmt.Errorf("retrywise: task.Batch.%w", err)
	}
	at := loop.PositionOf(ctx)
	if at.Scope == nil {
		err = loop.Apart(ctx, scope.Config{}, func(ctx context.Context, _ *scope.Scope) (err error) {
			outcomes, err = Each(ctx, b, items, work)
			return err
		})
		return outcomes, err
	}
	fingerprints := make([]resume.Fingerprint, len(items))
	for i, item := range items {
		// Without a store, items that have no fingerprint are told apart by their order.
		if fingerprints[i], err = resume.FingerprintOf(item); err != nil && at.Checkpoints.Durable() {
			return nil, fmt.Errorf("%w (item %d)", err, i)
		}
	}
	checkpoints := at.Checkpoints.Items(ctx, fingerprints)

	outcomes = make([]Item, len(items))
	inParallel(cmp.Or(b.Concurrency, defaultConcurrency), len(items), func(i int) {
		item := b.Item.config()
		item.ID, item.Item, item.Asked = at.Scope.ID+"/"+strconv.Itoa(i), checkpoints[i], b.Item.limits()
		outcomes[i].Receipt, outcomes[i].Err = run(ctx, &b.Item, item, func(ctx context.Context) error {
			if err := ctx.Err(); err != nil {
				return err
			}
			return work(ctx, items[i])
		})
	})
	return outcomes, summary(outcomes)
}

func (b *Batch) validate() error {
	switch {
	case b.Concurrency < 0:
		return fmt.Errorf("Concurrency is negative (%d)", b.Concurrency)
	case b.Item.ID != "" || b.Item.Store != nil:
		return errors.New("Item has an ID or a Store, which belong to the task around the batch")
	}
	if err := b.Item.validate(); err != nil {
		return fmt.Errorf("Item.%w", err)
	}
	return nil
}

// inParallel calls f(0) to f(n-1) on at most the given number of goroutines.
func inParallel(workers, n int, f func(int)) {
	var next atomic.Int64
	var panicked atomic.Pointer[any]
	var wg sync.WaitGroup
	for range min(workers, n) {
		wg.Go(func() {
			defer func() {
				if v := recover(); v != nil {
					panicked.CompareAndSwap(nil, &v)
				}
			}()
			for i := int(next.Add(1)) - 1; i < n && panicked.Load() == nil; i = int(next.Add(1)) - 1 {
				f(i)
			}
		})
	}
	wg.Wait()
	if v := panicked.Load(); v != nil {
		panic(*v)
	}
}

func summary(outcomes []Item) error {
	first, failed := 0, 0
	for i, o := range outcomes {
		if o.Err == nil {
			continue
		}
		if failed++; failed == 1 {
			first = i
		}
	}
	if failed == 0 {
		return nil
	}
	return fmt.Errorf("%d of %d items failed, first item %d: %w", failed, len(outcomes), first, outcomes[first].Err)
}

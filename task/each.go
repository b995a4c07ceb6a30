package task

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/batch"
	"github.com/retrywise-go/retrywise/internal/loop"
	"github.com/retrywise-go/retrywise/internal/scope"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/resume"
)

// A Batch says how [Each] runs its items.
type Batch struct {
	// Concurrency is the most items that run at once. The default is 8.
	Concurrency int
	// Item is the Spec of each item's task, for limits of its own. It takes no ID or Store: give
	// those to the task around the batch.
	Item Spec
	// MaxPause is the longest that the batch waits at a stretch when a quota, a rate limit, a long wait
	// or a budget's window stops items. For a daily quota, allow 25 hours. The default is not to pause.
	//
	// After the pause an item's work runs again from its start. Its finished steps and replies are
	// replayed, with or without a store, but its other code is not, so make each change of state a step.
	// Its budget carries over, and its Timeout and MaxAttempts start anew.
	MaxPause time.Duration
	// OnProgress is called at the start and after each change, on the goroutine that called Each. No
	// item starts until it returns.
	OnProgress func(Progress)
}

// Progress is how a batch stands.
type Progress struct {
	// Done and Failed count the items that have ended, and Waiting those that a limit has stopped.
	Total, Done, Failed, Waiting int
	// Tokens and Cost are what those items have been charged in this run.
	Tokens int64
	Cost   budget.Money
	// PausedUntil is zero unless the batch is paused. It is then the ready time, or if the provider has
	// named none, the time of the next probe. EndsAt is an estimate of the batch's end, which includes
	// the pauses to come once a quota's size has been seen. It is zero while there is nothing to go by.
	PausedUntil, EndsAt time.Time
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
// If any item can go on later, policy.AsBlocker finds the stop with the earliest ready time in it.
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
	started := make([]*pausingItem, len(items))
	deadline, _ := ctx.Deadline()
	deadline, workers := scope.Earlier(deadline, at.Scope.Deadline), cmp.Or(b.Concurrency, defaultConcurrency)
	ownTimeouts := b.Item.Timeout > 0 && (deadline.IsZero() || b.Item.Timeout < time.Until(deadline))
	batch.Run(ctx, batch.Config{
		Items: len(items), Workers: workers, Report: b.reporter(ctx), MaxPause: b.MaxPause, Deadline: deadline,
		Try: func(i int, last bool) batch.Result {
			if started[i] != nil {
				return started[i].try(last, &outcomes[i])
			}
			c := b.Item.config()
			c.ID, c.Item, c.Asked = at.Scope.ID+"/"+strconv.Itoa(i), checkpoints[i], b.Item.limits()
			c.Crew = ownTimeouts && len(items) > workers
			itemWork := func(ctx context.Context) error {
				if err := ctx.Err(); err != nil {
					return err
				}
				return work(ctx, items[i])
			}
			if b.MaxPause > 0 && !last {
				started[i] = newPausingItem(ctx, &b.Item, c, itemWork)
				return started[i].try(false, &outcomes[i])
			}
			r, err := run(ctx, &b.Item, c, itemWork)
			outcomes[i] = Item{r, err}
			return batch.Result{Failed: err != nil, Charged: budget.Amount{Tokens: r.Tokens, Cost: r.Cost}}
		},
	})
	for i := range outcomes {
		if outcomes[i].Receipt == nil { // runtime.Goexit has left its work
			outcomes[i] = Item{&Receipt{Outcome: Failed}, scope.ErrPanicked}
		}
	}
	readyAt, err := summary(outcomes)
	if !readyAt.IsZero() {
		at.Scope.NoteReady(readyAt)
	}
	return outcomes, err
}

// reporter returns what tells OnProgress of each change, and observers of each pause. It may be nil.
func (b *Batch) reporter(ctx context.Context) func(batch.Status) {
	if b.OnProgress == nil && b.MaxPause == 0 {
		return nil
	}
	wasPaused := false
	return func(s batch.Status) {
		paused := !s.PausedUntil.IsZero()
		if paused && !wasPaused {
			recorderOf(ctx).emit(ctx, Event{Kind: WaitStarted, Cause: WaitPause, Until: s.PausedUntil})
		}
		if wasPaused = paused; b.OnProgress != nil {
			b.OnProgress(Progress(s))
		}
	}
}

func (b *Batch) validate() error {
	switch {
	case b.Concurrency < 0:
		return fmt.Errorf("Concurrency is negative (%d)", b.Concurrency)
	case b.MaxPause < 0:
		return fmt.Errorf("MaxPause is negative (%v)", b.MaxPause)
	case b.Item.ID != "" || b.Item.Store != nil:
		return errors.New("Item has an ID or a Store, which belong to the task around the batch")
	}
	if err := b.Item.validate(); err != nil {
		return fmt.Errorf("Item.%w", err)
	}
	return nil
}

// summary returns the error of a batch, and when it can go on, or zero.
func summary(outcomes []Item) (readyAt time.Time, _ error) {
	first, soonest, failed := -1, -1, 0
	var limit *policy.Blocker
	for i, o := range outcomes {
		if o.Err == nil {
			continue
		}
		if failed++; failed == 1 {
			first = i
		}
		if b := o.Receipt.Blocker; batch.Waitable(b) && (limit == nil || sooner(b.ReadyAt, limit.ReadyAt)) {
			soonest, limit = i, b
		}
	}
	if failed == 0 {
		return readyAt, nil
	}
	if limit != nil {
		readyAt = limit.ReadyAt
	}
	if limit == nil || soonest == first {
		return readyAt, fmt.Errorf("%d of %d items failed, first item %d: %w", failed, len(outcomes), first, outcomes[first].Err)
	}
	later, earliest := outcomes[soonest].Err, outcomes[first].Err
	stop, _ := policy.AsBlocker(later)
	text := fmt.Sprintf("%d of %d items failed; item %d can go on later: %v; first item %d: %v", failed, len(outcomes), soonest, later, first, earliest)
	return readyAt, &batchError{text, []error{cmp.Or(stop, limit), later, earliest}}
}

// A batchError has the stop of an item that can go on later in front of its other causes, however
// deep that lay in the item's error.
type batchError struct {
	text   string
	causes []error
}

func (e *batchError) Error() string   { return e.text }
func (e *batchError) Unwrap() []error { return e.causes }

// sooner reports whether a is the better time to come back at: the earliest that is still to come, and
// failing that any time rather than none.
func sooner(a, b time.Time) bool {
	if now := time.Now(); a.After(now) && b.After(now) {
		return a.Before(b)
	}
	return a.After(b)
}

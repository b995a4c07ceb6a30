// Package resume remembers what a task has finished, so that a second run does only the rest.
//
// Give a task an ID and a [Store], and each finished step and model reply is saved as a [Record]
// under a [Fingerprint] of its input. The stores are in store/sqlite, store/redis and
// store/memory. [InDoubt] and [Resolve] settle a write whose outcome a crash left unknown.
package resume

import (
	"context"
	"errors"
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/policy"
)

// Retention is how long a task's replies, reads and spending are kept after its last run or its
// ready time, whichever is later. Its writes stay until it is forgotten.
const Retention = 7 * 24 * time.Hour

// ErrNotOwner is the error for a change to a task that another run has taken, or that was forgotten.
var ErrNotOwner = errors.New("retrywise: another run has taken this task")

// ErrGone is the [ErrNotOwner] of a task that the store does not have at all: its records were flushed,
// evicted or forgotten. A store that cannot tell may return ErrNotOwner itself.
var ErrGone error = goneError{}

type goneError struct{}

func (goneError) Error() string { return "retrywise: the store has lost this task's records" }
func (goneError) Unwrap() error { return ErrNotOwner }

// ErrRunning is the error for forgetting or resolving a task while a run holds its lease.
var ErrRunning = errors.New("retrywise: the task is running")

// A Store keeps tasks, ledgers and closed lanes. Each method is atomic and safe for concurrent
// use, and a change is durable when its method returns.
//
// A task's owner is the run that last acquired it. It stays the owner after its lease ends, until
// another run acquires the task. Leases and [Retention] go by the store's clock, but a lease that
// was released has ended whatever the clock says. A Store may also be a [Pager] or a [Fragile].
type Store interface {
	budget.Store
	pace.Store

	// Acquire makes owner the task's owner with a lease of the given length, unless another run's
	// lease has yet to end, and reports whether it did. It creates the task if need be. On success
	// it first drops whatever is past [Retention], then turns what is still reserved in the task's
	// [Ledger] into unknown outcomes, and sets the task's LastRun.
	Acquire(ctx context.Context, task, owner string, lease time.Duration) (bool, error)
	// Renew extends the owner's lease and sets LastRun, or returns [ErrNotOwner].
	Renew(ctx context.Context, task, owner string, lease time.Duration) error
	// Release ends the owner's lease and sets LastRun, or returns [ErrNotOwner]. It records how
	// the run ended, unless end is nil.
	Release(ctx context.Context, task, owner string, end *Ending) error

	// Load returns the task's records that have not expired, in any order.
	Load(ctx context.Context, task string) ([]Record, error)
	// Put adds r or replaces the record with its Key, or returns [ErrNotOwner].
	Put(ctx context.Context, task, owner string, r Record) error
	// Drop removes the records with these keys, if there are any, or returns [ErrNotOwner].
	Drop(ctx context.Context, task, owner string, keys []string) error

	// Tasks lists the tasks by ID. A task past [Retention] is listed only if it has writes.
	Tasks(ctx context.Context) ([]Task, error)
	// Forget removes a task with its records and its ledger, and reports whether there was one. It
	// returns [ErrRunning] while a run holds the lease.
	Forget(ctx context.Context, task string) (bool, error)
}

// Ledger returns the name of the ledger that holds a task's spending.
func Ledger(task string) string { return "task/" + task }

// A Task is what a store knows of one task as a whole.
type Task struct {
	ID string
	// Running reports whether a run holds the lease.
	Running bool
	// LastRun is when a run was last known to be alive.
	LastRun time.Time
	// Ending is how the last run to finish ended. It is zero if none has.
	Ending Ending
}

// An Ending is how a run ended.
type Ending struct {
	// Outcome is "done", "failed" or "unverified".
	Outcome string
	Stop    policy.Stop
	Class   policy.Class
	ReadyAt time.Time
}

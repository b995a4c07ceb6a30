// Package task puts one deadline, one budget and one receipt over many calls.
//
// [Run] makes a task of any code. Each call made with the task's context, through the transport or
// a wrapped model, spends from its budget and appears on its [Receipt]. Tasks nest, and [Each] runs
// a batch of them. [Do] gives any other operation the same retry loop, as a [Step] with a declared
// [Effect]. With an ID and a store, a second run replays what the first finished.
//
// An [Observer], such as a [Journal], sees each attempt, wait and stop as it happens.
package task

import (
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/null"
	"github.com/retrywise-go/retrywise/internal/scope"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/resume"
)

// A Spec describes a task. The zero Spec has no limits, and still gives a receipt.
type Spec struct {
	// ID names the task, and seeds its idempotency keys. With a Store, running the same ID again
	// resumes it. The default is a random ID, so that two runs never share a key by accident.
	ID string
	// Name says what kind of task this is, for receipts and traces.
	Name string
	// Tenant says who the work is for, in at most 256 bytes. Tenants take turns in each lane, and each
	// can have a budget: see [budget.Config.PerTenant]. It appears in receipts and stops. The default is
	// the enclosing task's.
	Tenant string
	// Priority puts the task's calls ahead of those with a lower one, wherever they wait. It may be
	// negative. 0 takes the enclosing task's.
	Priority int
	// Timeout is the time for the whole task, waits included. 0 is no limit.
	Timeout time.Duration
	// Budget caps what the task and the tasks inside it spend.
	Budget budget.Limits
	// Shared is a budget that this task shares with others.
	Shared *budget.Ledger
	// MaxAttempts caps the attempts of all the task's calls and steps together. 0 is no cap.
	MaxAttempts int
	// Policy sets the waits between the tries of a step, and classifies their errors. The default is
	// the enclosing task's. A transport has a policy of its own.
	Policy *policy.Table

	// Store keeps the task's checkpoints and spending if it has an ID, and the lanes that its calls
	// find closed. A task with no Store uses that of the enclosing task.
	Store resume.Store
	// Lease is how long a dead run keeps others from its ID. The default is 10 seconds.
	Lease time.Duration
	// ReplayToolCalls lets a resumed run hand out the call of a tool that package guard has not declared,
	// where it would stop as in doubt. Set it only if every such tool that changes state runs as a step.
	ReplayToolCalls bool

	// Observers see the events of this task and of the tasks inside it.
	Observers []Observer
}

// maxTenant bounds a name that may come from a request, and that becomes a key in memory and in stores.
const maxTenant = 256

// limits reports whether s sets any. A tenant or a priority does, since it decides a call's budget and its turn.
func (s *Spec) limits() bool {
	budgeted := s.Budget.Tokens > 0 || s.Budget.USD > 0 || s.Shared != nil
	ranked := s.Tenant != "" || s.Priority != 0
	capped := s.Timeout > 0 || s.MaxAttempts > 0
	return budgeted || ranked || capped
}

func (s *Spec) config() scope.Config {
	return scope.Config{
		ID: s.ID, Name: s.Name, Timeout: s.Timeout, Budget: s.Budget, Shared: s.Shared, MaxAttempts: s.MaxAttempts,
		Tenant: s.Tenant, Priority: s.Priority,
		Policy: s.Policy, Store: s.Store, Lease: s.Lease, ReplayToolCalls: s.ReplayToolCalls, Task: true, Asked: true,
	}
}

func (s *Spec) validate() error {
	switch {
	case !utf8.ValidString(s.ID) || strings.ContainsRune(s.ID, 0):
		return errors.New("ID is not text")
	case len(s.Tenant) > maxTenant:
		return fmt.Errorf("Tenant has %d bytes, and the most is %d", len(s.Tenant), maxTenant)
	case s.Timeout < 0:
		return fmt.Errorf("Timeout is negative (%v)", s.Timeout)
	case s.MaxAttempts < 0:
		return fmt.Errorf("MaxAttempts is negative (%d)", s.MaxAttempts)
	case s.Lease < 0:
		return fmt.Errorf("Lease is negative (%v)", s.Lease)
	case null.Pointer(s.Store):
		return fmt.Errorf("Store is a nil %T", s.Store)
	}
	if err := s.Budget.Validate(); err != nil {
		return fmt.Errorf("Budget.%w", err)
	}
	if s.Shared != nil {
		if err := s.Shared.Validate(); err != nil {
			return fmt.Errorf("Shared: %w", err)
		}
	}
	if s.Policy != nil {
		if err := s.Policy.Validate(); err != nil {
			return fmt.Errorf("Policy.%w", err)
		}
	}
	for i, o := range s.Observers {
		if null.Is(o) {
			return fmt.Errorf("Observers[%d] is nil", i)
		}
	}
	return nil
}

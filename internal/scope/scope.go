// Package scope holds what the calls of one task share: its deadline, budgets, checkpoints, hard stop
// and cap on attempts.
//
// Every task is a scope. So is work that we set apart for ourselves, such as one try of a pipeline,
// which has a hard stop of its own but is no task in any receipt or event.
package scope

import (
	"cmp"
	"context"
	crand "crypto/rand"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/blame"
	"github.com/retrywise-go/retrywise/internal/checkpoint"
	"github.com/retrywise-go/retrywise/internal/fair"
	"github.com/retrywise-go/retrywise/internal/turns"
	"github.com/retrywise-go/retrywise/internal/writes"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/resume"
)

// A Config describes a scope. Its first fields are task.Spec's. The zero Config is a scope of our own.
type Config struct {
	ID, Name        string
	Tenant          string
	Priority        int
	Timeout         time.Duration
	Budget          budget.Limits
	Shared          *budget.Ledger
	MaxAttempts     int
	Policy          *policy.Table
	Store           resume.Store
	Lease           time.Duration
	ReplayToolCalls bool

	// Task is set if the scope is a task, and Asked if the caller made it or gave it limits.
	Task, Asked bool
	// Item is set for an item of a batch, whose ID is then no choice of the caller's. It is where the
	// item's checkpoints are.
	Item *checkpoint.Scope
	// Crew is set inside an item that has a timeout of its own, and whose worker will then take another.
	Crew bool
	// Pauser is set inside an item of a batch that sits out limits.
	Pauser Pauser
}

// A Position is where some work stands in a scope. The zero Position is outside any.
type Position struct {
	Scope *Scope
	// Checkpoints and Trail are the scope's own, except inside a try of a step.
	Checkpoints *checkpoint.Scope
	Trail       *Trail
}

// Stored reports whether work at this position is checkpointed, in a store or for a batch that pauses.
func (at Position) Stored() bool { return at.Scope != nil && at.Checkpoints.Stored() }

// Party returns the tenant and the priority of the work at this position.
func (at Position) Party() fair.Party {
	if at.Scope == nil {
		return fair.Party{}
	}
	return fair.Party{Tenant: at.Scope.Tenant, Priority: at.Scope.Priority}
}

// A Scope is safe for concurrent use. Its exported fields do not change once its work has begun.
type Scope struct {
	// Config has its ID filled in, and what it inherits.
	Config
	Start, Deadline time.Time
	// Ledgers are the budgets that its calls spend from, innermost first.
	Ledgers []*budget.Ledger
	// Turn names its root, whose calls take turns with those of other roots in a lane.
	Turn uint64
	Book *writes.Book
	// Stops are its own calls', to recognise in the error that its work returns.
	Stops blame.Memory

	parent, root *Scope
	top          Position
	named        bool            // its keys derive from an ID that the caller chose
	resumable    bool            // it has an ID and a store of its own
	run          *checkpoint.Run // set once it holds a lease
	ownRun       *checkpoint.Run // set if its keys derive from its own ID alone
	carried      *carried        // set if its budget is kept among its checkpoints
	agents       atomic.Pointer[turns.Log]

	mu *sync.Mutex // shared by a whole tree of scopes; guards the rest
	progress
	// doubtful is set on a root. It keeps, by ID, the records of children that ended with a write in doubt.
	doubtful map[string]*checkpoint.Run
}

// New returns a scope at the given position, which ends no later than ctx.
func New(ctx context.Context, at Position, c Config) *Scope {
	s := &Scope{Config: c, Start: time.Now(), parent: at.Scope}
	s.Deadline, _ = ctx.Deadline()
	if c.Timeout > 0 {
		s.Deadline = Earlier(s.Deadline, s.Start.Add(c.Timeout))
	}
	ownID := c.ID != "" && c.Item == nil
	if s.parent != nil && !at.Checkpoints.Durable() && s.Store == nil {
		s.Store = s.parent.Store // with an ID, this scope is the outermost that can be resumed
	}
	s.named, s.resumable = ownID, ownID && s.Store != nil
	if s.parent != nil {
		s.inherit(s.parent)
	} else {
		s.root, s.mu, s.Turn, s.Book = s, new(sync.Mutex), rand.Uint64()|1, writes.NewBook(nil)
	}
	if s.ID == "" {
		s.ID = crand.Text()
	}
	s.top = Position{Scope: s, Checkpoints: s.checkpoints(at, ownID), Trail: at.Trail.Inner()}
	if own := s.ownLedger(); own != nil {
		s.Ledgers = append([]*budget.Ledger{own}, s.Ledgers...)
	}
	s.Ledgers = WithLedger(s.Ledgers, c.Shared)
	return s
}

// ownLedger returns the budget that is the scope's alone, or nil if it needs none.
func (s *Scope) ownLedger() *budget.Ledger {
	c := budget.Config{Limits: s.Budget}
	capped := s.Budget.Tokens > 0 || s.Budget.USD > 0
	switch {
	case s.resumable:
		c.Name, c.Store = resume.Ledger(s.ID), s.Store
	case capped && s.top.Stored():
		s.carried = carry(s.top.Checkpoints, s.Name)
		c.Store = s.carried
	case !capped && s.Budget.Prices == nil:
		return nil
	}
	return budget.New(c)
}

func (s *Scope) inherit(p *Scope) {
	s.root, s.mu, s.Turn, s.Book = p.root, p.mu, p.Turn, writes.NewBook(p.Book)
	s.named, s.Asked = s.named || p.named, s.Asked || p.Asked
	s.Deadline = Earlier(s.Deadline, p.Deadline)
	s.Ledgers = p.Ledgers
	s.Tenant, s.Priority = cmp.Or(s.Tenant, p.Tenant), cmp.Or(s.Priority, p.Priority)
	s.Policy, s.Pauser = cmp.Or(s.Policy, p.Policy), cmp.Or(s.Pauser, p.Pauser)
	s.ReplayToolCalls, s.Crew = s.ReplayToolCalls || p.ReplayToolCalls, s.Crew || p.Crew
	if s.Store == nil {
		s.Store = p.Store
	}
	if !s.Task {
		s.ID = p.ID
	}
}

func (s *Scope) checkpoints(at Position, ownID bool) *checkpoint.Scope {
	switch {
	case s.Item != nil:
		return s.Item
	case s.parent != nil && !ownID:
		return at.Checkpoints
	case s.parent != nil && s.parent.named:
		return at.Checkpoints.Task(s.ID)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ownRun = cmp.Or(s.root.doubtful[s.ID], checkpoint.New(s.ID))
	return s.ownRun.Top()
}

// Top returns the position of the scope's own work.
func (s *Scope) Top() Position { return s.top }

// title names the task that s is or belongs to, for a stop.
func (s *Scope) title() string {
	for s != nil && !s.Task {
		s = s.parent
	}
	if s == nil {
		return "the work"
	}
	return "task " + cmp.Or(s.Name, s.ID)
}

// Earlier returns the earlier of two times, where zero means never.
func Earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// WithLedger adds l, which may be nil, once, without changing a list that others share.
func WithLedger(ledgers []*budget.Ledger, l *budget.Ledger) []*budget.Ledger {
	if l == nil || slices.Contains(ledgers, l) {
		return ledgers
	}
	return append(slices.Clip(ledgers), l)
}

package scope

import (
	"strconv"
	"time"

	"github.com/retrywise-go/retrywise/internal/blame"
	"github.com/retrywise-go/retrywise/policy"
)

// progress is what has happened in a scope so far. Calls and attempts count in every scope around theirs.
type progress struct {
	calls, attempts int
	repairing       bool

	// unfinished is the stop of the latest call that the work needed, until another call succeeds.
	unfinished *policy.Blocker
	// hidden is set if that is a child's stop, which another child's success does not make good.
	hidden bool

	// readyAt is when the latest batch that was stopped can go on.
	readyAt time.Time

	ended   time.Time
	failed  bool
	blocker *policy.Blocker
}

// Count adds calls and attempts, or takes them off again, whatever the caps are.
func (s *Scope) Count(calls, attempts int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.count(calls, attempts)
}

func (s *Scope) count(calls, attempts int) {
	for ; s != nil; s = s.parent {
		s.calls, s.attempts = s.calls+calls, s.attempts+attempts
	}
}

// TakeAttempts counts n attempts, unless a scope's MaxAttempts are spent. It then says which, in a
// phrase that follows "because". With an n of 0 it only asks. lent attempts do not count as spent.
func (s *Scope) TakeAttempts(n, lent int) (spent string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for up := s; up != nil; up = up.parent {
		switch most := up.MaxAttempts; {
		case most == 0 || up.attempts-lent < most:
		case most == 1:
			return up.title() + " has used its 1 attempt"
		default:
			return up.title() + " has used its " + strconv.Itoa(most) + " attempts"
		}
	}
	s.count(0, n)
	return ""
}

// Repair unlocks the repair share of each budget, for s and the scopes inside it.
func (s *Scope) Repair() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.repairing = true
}

// Repairing reports whether the repair share is unlocked.
func (s *Scope) Repairing() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s != nil && !s.repairing {
		s = s.parent
	}
	return s != nil
}

// LeaveUnfinished notes that a call which the work needed has stopped. Unless another succeeds, the
// scope is not done, even if its work returns nil.
func (s *Scope) LeaveUnfinished(b *policy.Blocker) {
	bare := blame.Recordable(b)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unfinished, s.hidden = bare, false
}

// Succeeded notes that a call has succeeded.
func (s *Scope) Succeeded() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for up := s; up != nil; up = up.parent {
		if up == s || !up.hidden {
			up.unfinished, up.hidden = nil, false
		}
	}
}

// An Outcome is task.Outcome.
type Outcome string

// The outcomes.
const (
	Running    Outcome = "running"
	Done       Outcome = "done"
	Failed     Outcome = "failed"
	Unverified Outcome = "unverified"
)

// A Status is how a scope stands.
type Status struct {
	Outcome Outcome
	// Blocker is the stop that ended or holds it, without its Cause, or nil.
	Blocker                 *policy.Blocker
	Took                    time.Duration
	Calls, Attempts, Writes int
}

// Status returns how s stands now.
func (s *Scope) Status() Status {
	halt := s.Book.OwnStop()
	made, doubt := s.Book.Writes()
	s.mu.Lock()
	p := s.progress
	s.mu.Unlock()

	status := Status{Blocker: p.blocker, Took: p.ended.Sub(s.Start), Calls: p.calls, Attempts: p.attempts, Writes: made}
	running := p.ended.IsZero()
	if running {
		status.Took, status.Blocker = time.Since(s.Start), blame.Recordable(halt)
	}
	if status.Blocker == nil && !p.failed { // an error of the work's own is no stop's doing
		status.Blocker = p.unfinished
	}
	switch {
	case running && halt == nil:
		status.Outcome = Running
	case doubt:
		status.Outcome = Unverified
	case p.failed || halt != nil:
		status.Outcome = Failed
	case p.unfinished != nil:
		status.Outcome = Unverified
	default:
		status.Outcome = Done
	}
	return status
}

package task

import (
	"slices"
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/loop"
)

const (
	maxLog  = 1000
	logHead = 100
)

// A tally is the running count behind a task's receipt. Each attempt is added to the tally of its
// task and of every task around that.
type tally struct {
	replays                   int
	waited                    time.Duration
	charged, earlier          budget.Amount
	unknown                   budget.Amount // part of charged; includes attempts in flight
	unknownAttempts, unpriced int
	late                      map[budget.AttemptID]*unsettled

	log          []Attempt // past maxLog, its tail is a ring
	logged       int
	firstFailure *Attempt
	fallbacks    []Fallback
}

// tallies calls f, under the lock, with the tally of t and of each task around it.
func (t *Task) tallies(f func(*tally)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for ; t != nil; t = t.parent {
		f(&t.tally)
	}
}

// addInFlight adds a model call's attempt at its estimate, or takes it off again if n is -1.
func (y *tally) addInFlight(n int, a *loop.Attempt) {
	if a.Target.Model != "" {
		y.addUnknown(n, a.Bill.Estimate)
	}
}

// addUnknown adds n attempts, 1 or -1, whose outcome is not known.
func (y *tally) addUnknown(n int, estimate budget.Amount) {
	if n < 0 {
		estimate = budget.Amount{}.Minus(estimate)
	}
	y.unknownAttempts += n
	y.unknown = y.unknown.Plus(estimate)
	y.charged = y.charged.Plus(estimate)
}

// addKnown adds what a is charged, unless its outcome is unknown.
func (y *tally) addKnown(a *Attempt) {
	if a.Charge == Reported || a.Charge == Estimated {
		y.charged = y.charged.Plus(a.amount())
		if !a.Priced {
			y.unpriced++
		}
	}
}

func (a *Attempt) amount() budget.Amount { return budget.Amount{Tokens: a.Tokens, Cost: a.Cost} }

// addEnded adds an attempt that has ended. late is set if its outcome is unknown.
func (y *tally) addEnded(a *Attempt, late *unsettled) {
	y.addKnown(a)
	y.record(a)
	if late == nil {
		return
	}
	y.addUnknown(1, a.amount())
	if y.late == nil {
		y.late = map[budget.AttemptID]*unsettled{}
	}
	if len(y.late) < maxUnsettled {
		y.late[a.ID] = late
	}
}

func (y *tally) addFallback(f Fallback) {
	if len(y.fallbacks) < maxLog {
		y.fallbacks = append(y.fallbacks, f)
	}
}

func (y *tally) record(a *Attempt) {
	y.waited += a.Waited
	if a.Class != "" && y.firstFailure == nil {
		y.firstFailure = new(*a)
	}
	if y.logged < maxLog {
		y.log = append(y.log, *a)
	} else {
		y.log[y.oldest()] = *a
	}
	y.logged++
}

// oldest returns the index of the ring's oldest entry, once the log is full.
func (y *tally) oldest() int { return logHead + (y.logged-maxLog)%(maxLog-logHead) }

// Receipt returns what the task has done so far.
func (t *Task) Receipt() *Receipt {
	s, status := t.scope, t.scope.Status()
	t.mu.Lock()
	defer t.mu.Unlock()
	y := &t.tally
	r := &Receipt{
		ID: s.ID, Name: s.Name, Tenant: s.Tenant, Outcome: Outcome(status.Outcome), Blocker: status.Blocker,
		Took: status.Took, Waited: y.waited,
		Calls: status.Calls, Attempts: status.Attempts, Replays: y.replays, Writes: status.Writes,
		Tokens: y.charged.Tokens, Cost: y.charged.Cost,
		Unknown: y.unknown, UnknownAttempts: y.unknownAttempts, Unpriced: y.unpriced, Earlier: y.earlier,
		Ceiling:   budget.Amount{Tokens: s.Budget.Tokens, Cost: budget.Dollars(s.Budget.USD)},
		Omitted:   y.logged - len(y.log),
		Fallbacks: slices.Clone(y.fallbacks),
		task:      t,
	}
	if r.Omitted > 0 {
		r.Log = slices.Concat(y.log[:logHead], y.log[y.oldest():], y.log[logHead:y.oldest()])
	} else {
		r.Log = slices.Clone(y.log)
	}
	if y.firstFailure != nil {
		r.FirstFailure = new(*y.firstFailure)
	}
	return r
}

package task

import (
	"cmp"
	"context"
	"strings"

	"github.com/retrywise-go/retrywise/internal/journal"
	"github.com/retrywise-go/retrywise/internal/loop"
	"github.com/retrywise-go/retrywise/internal/redact"
)

// journalLine returns what is recorded of e, or false if its other events say all that it does.
func journalLine(ctx context.Context, e *Event) (journal.Line, bool) {
	a := &e.Attempt
	l := journal.Line{
		Event: string(e.Kind), Time: e.Time, Task: e.Task, TaskName: e.TaskName, Parent: e.Parent,
		Call: a.Call, Number: a.Number, Step: a.Step, Op: a.Op, Model: a.Model, Host: a.Host, Provider: a.Provider,
	}
	switch e.Kind {
	case TaskStarted, CallReplayed:
	case TaskEnded:
		if r := e.Receipt; r != nil {
			l.Outcome, l.Took = string(r.Outcome), journal.Milliseconds(r.Took)
		}
	case AttemptEnded:
		journalAttempt(&l, a)
		if try := loop.TryOf(ctx); try != nil {
			l.Within = try.ID
		}
	case UsageSettled:
		journalAttempt(&l, a)
	case WaitStarted:
		l.Cause, l.Until = string(e.Cause), e.Until
	case LaneHeld:
		l.Attempt, l.Class, l.Until = a.ID, a.Class, e.Until
	case FallbackTaken:
		l.From, l.To, l.Class = e.Fallback.From, e.Fallback.To, e.Fallback.Class
	case CallStopped:
		l.Signature, l.Fingerprint = a.Signature, a.Fingerprint
	default:
		return l, false
	}
	if b := e.Blocker; b != nil {
		l.Stop, l.Class, l.ReadyAt = b.Stop, b.Class, b.ReadyAt
		l.Why, l.Next = redact.Credentials(strings.TrimSpace(b.Op+" "+b.Reason)), redact.Credentials(b.Next)
	}
	return l, true
}

func journalAttempt(l *journal.Line, a *Attempt) {
	l.Attempt, l.Signature, l.Prompt = a.ID, a.Signature, a.Prompt
	l.Start, l.Waited, l.Took = a.Start, journal.Milliseconds(a.Waited), journal.Milliseconds(a.Took)
	l.Reason = string(a.Reason)
	if a.Change != "" {
		l.Change = redact.Credentials(a.Change)
	}
	l.Class, l.Status, l.Code, l.Rule, l.ReadyAt = a.Class, a.Status, a.Code, a.Rule, a.ReadyAt
	l.Fingerprint, l.Partial = a.Fingerprint, a.Partial

	u := a.Usage
	l.Charge, l.Tokens = cmp.Or(string(a.Charge), journal.Free), a.Tokens
	l.Usage = journal.Usage{Input: u.Input, Output: u.Output, CacheRead: u.CacheRead, CacheWrite: u.CacheWrite, Reasoning: u.Reasoning}
	l.Cost = journal.FormatCost(a.Cost, a.Priced || a.Charge == Free)
}

package task

import (
	"cmp"
	"context"
	"encoding/hex"
	"slices"
	"time"

	"github.com/retrywise-go/retrywise/internal/loop"
	"github.com/retrywise-go/retrywise/resume"
)

// A recorder turns what the loop does into lines of a task's receipt, and into events.
type recorder struct {
	task      *Task // nil outside any
	observers []Observer
}

var nobody recorder

func recorderOf(ctx context.Context) *recorder {
	if r, ok := loop.RecorderOf(ctx).(*recorder); ok {
		return r
	}
	return &nobody
}

func (r *recorder) Observed() bool { return len(r.observers) > 0 }

func (r *recorder) Shown() bool {
	return slices.ContainsFunc(r.observers, func(o Observer) bool {
		_, private := o.(loop.Private)
		return !private
	})
}

func (r *recorder) Record(ctx context.Context, e loop.Event) context.Context {
	if r.task != nil {
		r.count(&e)
	}
	if !r.Observed() || r.absorbs(&e) {
		return ctx
	}
	event := Event{Kind: EventKind(e.Kind), Cause: WaitCause(e.Cause), Until: e.Until, Blocker: e.Blocker}
	if e.Kind == loop.FallbackTaken {
		event.Fallback = Fallback(*e.Move)
	} else {
		event.Attempt = r.line(&e)
	}
	if e.Kind == loop.CallStarted && r.Shown() {
		if d, ok := e.Target.Sender.(loop.Describer); ok {
			event.Request = (*Request)(d.Request())
		}
	}
	return r.emit(ctx, event)
}

// count adds e to the tallies of the task and the tasks around it.
func (r *recorder) count(e *loop.Event) {
	t, a := r.task, e.Attempt
	switch e.Kind {
	case loop.AttemptStarted:
		t.tallies(func(y *tally) { y.addInFlight(1, a) })
	case loop.AttemptCovered:
		t.tallies(func(y *tally) { y.addInFlight(-1, a) })
	case loop.AttemptEnded:
		line := r.line(e)
		var late *unsettled
		if line.Charge == Unknown {
			late = &unsettled{line, a.Bill, r}
		}
		t.tallies(func(y *tally) {
			y.addInFlight(-1, a)
			y.addEnded(&line, late)
		})
	case loop.CallReplayed:
		line := r.line(e)
		move := Fallback{From: cmp.Or(e.Provider, line.Host), To: a.Result.AnsweredBy}
		t.tallies(func(y *tally) {
			y.replays++
			y.record(&line)
			if move.To != "" && move.To != move.From {
				y.addFallback(move)
			}
		})
	case loop.FallbackTaken:
		t.tallies(func(y *tally) { y.addFallback(Fallback(*e.Move)) })
	default:
	}
}

// line describes the call of e, and its attempt if it has one.
func (r *recorder) line(e *loop.Event) Attempt {
	t := e.Target
	line := Attempt{Call: e.Call, Step: e.Step, Op: t.Op, Model: t.Model, Operation: t.Operation, Host: t.Host, Provider: e.Provider}
	if r.task != nil {
		line.Task = r.task.ID()
	}
	if r.Shown() {
		if d, ok := t.Sender.(loop.Describer); ok {
			line.Port = d.Port()
		}
	}
	if id := e.Identity; id != nil {
		line.Signature, line.Prompt = short(id.Signature), short(id.Prompt)
	}
	a := e.Attempt
	if a == nil {
		return line
	}
	line.ID, line.Number, line.Start, line.Waited, line.Took = a.ID, a.Number, a.Start, a.Waited, a.Took
	line.Reason, line.Change = Reason(a.Reason), e.Change
	if p, ok := t.Sender.(loop.Pooled); ok {
		line.Member = p.MemberOf(t)
	}
	if a.Covered() {
		return line // the inner call's lines tell the rest
	}
	result, f := &a.Result, &a.Result.Failure
	line.Class, line.Status, line.Code, line.Rule, line.ReadyAt = f.Class, f.Status, f.Code, f.Rule, f.ReadyAt
	line.Fingerprint, line.Partial, line.Capped, line.Empty = a.Fingerprint(), result.Partial, result.Capped, result.Empty
	line.Provider = cmp.Or(result.AnsweredBy, line.Provider)
	if line.Charge = Charge(result.Charge); line.Charge != Free {
		line.Usage = result.Usage
		line.setBill(&a.Bill)
	}
	return line
}

func (a *Attempt) setBill(b *loop.Bill) {
	a.Tokens, a.Cost, a.Priced = b.Charged.Tokens, b.Charged.Cost, b.Priced
}

// short is as much of a hash as a line shows.
func short(f resume.Fingerprint) string {
	if f == (resume.Fingerprint{}) {
		return ""
	}
	return hex.EncodeToString(f[:8])
}

// emit completes e and tells each observer.
func (r *recorder) emit(ctx context.Context, e Event) context.Context {
	if !r.Observed() {
		return ctx
	}
	e.Time = time.Now()
	if t := r.task; t != nil {
		e.Task, e.TaskName = t.ID(), t.scope.Name
		if t.parent != nil {
			e.Parent = t.parent.ID()
		}
	}
	for _, o := range r.observers {
		ctx = o.Observe(ctx, e)
	}
	return ctx
}

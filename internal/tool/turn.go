package tool

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/retrywise-go/retrywise/internal/loop"
	"github.com/retrywise-go/retrywise/internal/scope"
	"github.com/retrywise-go/retrywise/internal/turns"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/task"
)

// A reply must be judged before any of its tools has started, and no framework says which of them are
// guarded. So the process keeps the names of those that it has declared.
var (
	declared    sync.Map // by name, whether any tool of that name writes
	repeatable  sync.Map // the names of those that may be called again and again
	anyDeclared atomic.Bool
)

// Declare notes that the program has a guarded tool with this name.
func Declare(name string, e task.Effect, repeats bool) {
	if repeats {
		repeatable.Store(name, true)
	}
	if _, known := declared.LoadOrStore(name, e != task.ReadOnly); known && e != task.ReadOnly {
		declared.Store(name, true)
	}
	anyDeclared.Store(true)
}

// IsRepeatable reports whether a tool with this name was declared so.
func IsRepeatable(name string) bool {
	_, is := repeatable.Load(name)
	return is
}

type ledKey struct{}

// Led returns a copy of ctx for the model calls of an agent whose caller begins and ends its turns, and
// guards all its tools.
func Led(ctx context.Context) context.Context { return context.WithValue(ctx, ledKey{}, true) }

// A Request is a request for an agent's next turn, in a task.
type Request struct {
	log     *turns.Log
	request *turns.Request
	replied atomic.Bool
}

// Ask ends the turn that a request with these messages answers. If the agent must not go on, it stops
// the task of ctx, which then refuses the request.
func Ask(ctx context.Context, messages []byte) *Request {
	if !anyDeclared.Load() || ctx.Value(ledKey{}) != nil {
		return new(Request)
	}
	at := loop.PositionOf(ctx)
	r := &Request{log: at.Scope.Turns()}
	var thread *turns.Thread
	if r.request, thread = r.log.Find(messages); thread == nil {
		return r
	}
	if marks(ctx, at) {
		for _, name := range thread.Unguarded() {
			at.Mark(name).Set(ctx) // a guarded tool of that name is some other agent's
		}
	}
	stop := thread.End(ctx)
	if halt, ok := policy.AsBlocker(at.Scope.Book.Stopped()); ok && r.log.HasFailure() {
		stop = halt // the framework has shown the model a tool's stop, and goes on
	}
	if stop != nil {
		at.Scope.Book.Stop(stop)
	}
	return r
}

// Replied begins the turn that has these calls, or ends the conversation if there are none.
func (r *Request) Replied(calls []turns.Call) {
	if r.log != nil && !r.replied.Swap(true) {
		r.log.Replied(r.request, calls)
	}
}

// SetStreaming notes whether the caller is reading a reply that has yet to end.
func (r *Request) SetStreaming(streaming bool) {
	if r.log != nil {
		r.log.SetStreaming(r.request, streaming)
	}
}

// HasCut reports whether the arguments of any call end in mid-object.
func HasCut(calls []turns.Call) bool {
	return slices.ContainsFunc(calls, func(c turns.Call) bool { return turns.IsCut(c.Arguments) })
}

// marks reports whether a rerun could repeat an unguarded tool that is handed out here.
func marks(ctx context.Context, at scope.Position) bool {
	vouched := at.Scope != nil && at.Scope.ReplayToolCalls || loop.TryOf(ctx).ReadOnly()
	return at.Stored() && !vouched && ctx.Value(ledKey{}) == nil
}

// HandOut records which unguarded tools a reply's calls will run. If an earlier run may have run one of
// them, it stops the task and returns that stop, and the reply must be withheld.
func HandOut(ctx context.Context, calls []turns.Call, replayed bool) *policy.Blocker {
	at := loop.PositionOf(ctx)
	if !marks(ctx, at) {
		return nil
	}
	var unguarded []string
	for _, c := range calls {
		writes, guarded := declared.Load(c.Name)
		if c.Unknown || guarded && !writes.(bool) {
			continue
		}
		if at.Mark(c.Name).Earlier || replayed && !guarded {
			b := handedOut(c.Name, guarded)
			at.Scope.Book.Stop(b)
			return b
		}
		if !guarded {
			unguarded = append(unguarded, c.Name)
		}
	}
	for _, name := range unguarded {
		at.Mark(name).Set(ctx)
	}
	return nil
}

func handedOut(name string, guarded bool) *policy.Blocker {
	b := &policy.Blocker{
		Stop: policy.StopInDoubt, Op: "tool " + name, Unchanged: "the task's ID",
		Reason: "was not guarded when an earlier run asked for it, so it may have run already",
		Next: fmt.Sprintf("declare it with guard.Tool(%q, task.ReadOnly, f) if it only reads, "+
			"or else check whether it ran and declare it with guard.Tool(%[1]q, task.Write, f)", name),
	}
	if guarded {
		b.Next = fmt.Sprintf("check whether it ran without guard.Tool(%q, task.Write, f), and if not, set task.Spec.ReplayToolCalls for one run", name)
	}
	return b
}

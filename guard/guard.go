// Package guard makes an agent's tools safe, under any framework whose model uses the transport.
//
// Wrap each tool's function, under the name by which the model calls it, and run the agent in
// [task.Run]:
//
//	invoice := guard.Tool("invoice", task.Write, createInvoice)
//
// Each call is then a step (see [task.Do]), so the model never sees a failure that a retry can cure.
// The transport sees each reply's tool calls, and together the two follow the agent's turns:
//
//   - A write that the model repeats runs once, and the model gets the first result.
//   - An agent that goes in circles is stopped, even if its framework shows it the error and goes on.
//   - Arguments that were cut short never reach a tool.
//   - With an ID and a store, a second run replays the first and makes each write once.
//
// A write counts as repeated until the model gives an answer with no tool calls. Calls that no reply is
// known to have asked for, as when the model is not on the transport, count as one conversation.
// Outside a task, a guarded tool only retries.
package guard

import (
	"context"
	"fmt"
	"time"

	"github.com/retrywise-go/retrywise/internal/deliver"
	"github.com/retrywise-go/retrywise/internal/tool"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/task"
)

// Config says what a tool does. The zero Config is a write about which nothing more is known.
type Config[In, Out any] struct {
	// Effect decides when the tool may be tried again. A Keyed tool must send [task.IdempotencyKey].
	Effect task.Effect
	// Attempts is the most tries of one call. The default is 3.
	Attempts int
	// Timeout limits each try. 0 leaves only the task's deadline.
	Timeout time.Duration

	// Check says whether a write in doubt happened, and if so gives the tool's output. If it did not,
	// the tool is tried again. With no Check, a write in doubt stops the run.
	Check func(ctx context.Context, input In) (output Out, happened bool, err error)
	// Failure finds a failure that the tool reports in its output, with a nil error, and returns nil for
	// any other output. Its error is judged as the tool's own: one that names a 429 or a 5xx, or is
	// marked with [task.Retry], is transient. The output of a permanent failure still goes to the model.
	Failure func(output Out) error
	// Observe makes an output of the message of a permanent error, so that the model may correct its
	// input where the framework would end the run. A limit, an outage, a doubt or the same failure a
	// second time is still an error.
	Observe func(message string) Out
	// Repeatable lets the model call the tool again and again with one input: a shell, a switch, a die,
	// or a status that may stay the same for long. Each call runs, and none counts towards a circle.
	Repeatable bool
}

// Tool returns f as a guarded tool with effect e. It is [ToolWith] with nothing else set.
func Tool[In, Out any](name string, e task.Effect, f func(context.Context, In) (Out, error)) func(context.Context, In) (Out, error) {
	return ToolWith(name, Config[In, Out]{Effect: e}, f)
}

// ToolWith returns f as a guarded tool, which is safe for concurrent use and may serve many runs.
//
// name must be the one by which the model calls it. Make the tool before a run begins, since a resumed
// run stops at a call of any name that has not been declared. Inputs are compared by
// [resume.FingerprintOf], and in a task with a store the output is saved as JSON.
func ToolWith[In, Out any](name string, c Config[In, Out], f func(context.Context, In) (Out, error)) func(context.Context, In) (Out, error) {
	if name == "" || f == nil {
		return func(context.Context, In) (output Out, _ error) {
			return output, fmt.Errorf("retrywise: guard.Tool(%q) needs a name and a function", name)
		}
	}
	tool.Declare(name, c.Effect, c.Repeatable)
	t := &tool.Tool[In, Out]{Config: tool.Config[In, Out](c), Name: name, Func: f}
	return func(ctx context.Context, input In) (Out, error) {
		output, err := t.Call(ctx, nil, input)
		if _, stopped := policy.AsBlocker(err); stopped {
			err = deliver.FromTool(err)
		}
		return output, err
	}
}

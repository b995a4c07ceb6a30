package langchain

import (
	"context"
	"time"

	"github.com/tmc/langchaingo/tools"

	"github.com/retrywise-go/retrywise/internal/tool"
	"github.com/retrywise-go/retrywise/internal/turns"
	"github.com/retrywise-go/retrywise/task"
)

// ToolConfig says what a tool does. The zero ToolConfig is a write about which nothing is known.
type ToolConfig struct {
	// Effect decides when the tool may be tried again. A Keyed tool must send [task.IdempotencyKey].
	Effect task.Effect
	// Attempts is the most tries of one call. The default is 3.
	Attempts int
	// Timeout limits each try. 0 leaves only the task's deadline.
	Timeout time.Duration

	// Check says whether a write in doubt happened, and if so gives the tool's output. If it did not,
	// the tool is tried again. With no Check, a write in doubt stops the run.
	Check func(ctx context.Context, input string) (output string, happened bool, err error)
	// Failure finds a failure that the tool reports as text, with a nil error, and returns nil for any
	// other output. Its error is judged as the tool's own: one that names a 429 or a 5xx, or is marked
	// with [task.Retry], is transient. The text of a permanent failure still goes to the model.
	Failure func(output string) error
	// ObserveErrors hands a permanent error to the model as an observation, where langchaingo would
	// end the run. A limit, an outage, a doubt or the same failure a second time still ends it.
	ObserveErrors bool
	// Repeatable lets an agent call the tool again and again with one input: a shell, a switch, a die,
	// or a status that may stay the same for long.
	Repeatable bool
}

// Tool returns t as a step with effect e. It is [ToolWith] with nothing else set.
func Tool(t tools.Tool, e task.Effect) tools.Tool {
	c := declared(t).config
	c.Effect = e
	return ToolWith(t, c)
}

// ToolWith returns t guarded as package guard describes, so the model never sees a failure that a retry
// can cure. It works with or without a task, and t's context carries the step's [task.IdempotencyKey].
// Apply it last: [Chain] cannot see a declaration inside another wrapper.
func ToolWith(t tools.Tool, c ToolConfig) tools.Tool {
	tool.Declare(t.Name(), c.Effect, c.Repeatable)
	return &declaredTool{Tool: declared(t).Tool, config: c}
}

type declaredTool struct {
	tools.Tool
	config   ToolConfig
	presumed bool         // nothing was declared
	agent    *turns.Agent // of the run that it is in, under a Chain
}

// declared returns t with its declaration, or with the default one.
func declared(t tools.Tool) *declaredTool {
	if own, ok := t.(*declaredTool); ok {
		return own
	}
	return &declaredTool{Tool: t, presumed: true}
}

func (t *declaredTool) Call(ctx context.Context, input string) (string, error) {
	c := &t.config
	guarded := tool.Tool[string, string]{
		Name: t.Name(), Func: t.Tool.Call, Presumed: t.presumed, AgentsOnly: true,
		Config: tool.Config[string, string]{
			Effect: c.Effect, Attempts: c.Attempts, Timeout: c.Timeout, Check: c.Check, Failure: c.Failure, Repeatable: c.Repeatable,
		},
		Again: func(first string) string {
			return "This has already been done with the same input, so it was not run again. Its result was: " + first
		},
	}
	if c.ObserveErrors {
		guarded.Observe = func(message string) string { return "Error: " + message }
	}
	return guarded.Call(ctx, t.agent, input)
}

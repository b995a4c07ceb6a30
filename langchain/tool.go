package langchain

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"time"

	"github.com/tmc/langchaingo/tools"

	"github.com/retrywise-go/retrywise/internal/loop"
	"github.com/retrywise-go/retrywise/internal/redact"
	"github.com/retrywise-go/retrywise/policy"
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
	// Repeatable lets an agent under [Chain] call the tool again and again with one input: to roll a
	// die, say, or to poll a status that may stay the same.
	Repeatable bool
}

// Tool returns t as a step with effect e. It is [ToolWith] with nothing else set.
func Tool(t tools.Tool, e task.Effect) tools.Tool {
	c := declared(t).config
	c.Effect = e
	return ToolWith(t, c)
}

// ToolWith returns a tool that runs each call of t as a step (see [task.Do]), so the model never sees
// a failure that a retry can cure. It works with or without a task, and t's context carries the
// step's [task.IdempotencyKey]. Apply it last: [Chain] cannot see a declaration inside another wrapper.
func ToolWith(t tools.Tool, c ToolConfig) tools.Tool { return &tool{declared(t).Tool, c} }

type tool struct {
	tools.Tool
	config ToolConfig
}

// declared returns t with its declaration, or with the default one.
func declared(t tools.Tool) *tool {
	if own, ok := t.(*tool); ok {
		return own
	}
	return &tool{Tool: t}
}

func (t *tool) Call(ctx context.Context, input string) (string, error) {
	if cutJSON(input) {
		return "", cutAction()
	}
	output, _, err := t.run(ctx, input)
	return output, err
}

// run makes one call. If failed is set with no error, the output tells the model of a failure.
func (t *tool) run(ctx context.Context, input string) (output string, failed bool, err error) {
	if !t.config.ObserveErrors && t.config.Failure == nil {
		return t.step(ctx, input)
	}
	// Only the same words of a failure lead a resumed agent to the write that it made after them.
	memo := loop.PositionOf(ctx).Memo(t.Name(), input)
	if memo.Binding {
		memo.Keep(true)
		return memo.Value, true, nil
	}
	output, failed, err = t.step(ctx, input)
	switch {
	case err != nil:
		memo.Drop(ctx)
		return output, failed, err
	case failed:
		memo.Save(ctx, output)
	default:
		memo.Save(ctx, "")
	}
	memo.Keep(false)
	return output, failed, nil
}

func (t *tool) step(ctx context.Context, input string) (output string, failed bool, err error) {
	c := &t.config
	var checks task.Checks[string]
	if c.Check != nil {
		checks.Check = func(ctx context.Context) (string, bool, error) { return c.Check(ctx, input) }
	}
	var observation *string // what the model may be told of the last try
	step := task.Step{Name: t.Name(), Input: input, Effect: c.Effect, Attempts: c.Attempts, Timeout: c.Timeout}
	output, err = task.DoChecked(ctx, step, checks, func(ctx context.Context) (string, error) {
		observation = nil
		output, err := t.Tool.Call(ctx, input)
		if err != nil && c.ObserveErrors {
			observation = new("Error: " + redact.Credentials(err.Error()))
		}
		if err == nil && c.Failure != nil {
			observation, err = &output, c.Failure(output)
		}
		return output, err
	})
	if err != nil && observation != nil && correctable(err) {
		return *observation, true, nil
	}
	return output, err != nil, err
}

// correctable reports whether err is a first permanent failure, which changed nothing and leaves the
// task running.
func correctable(err error) bool {
	b, ok := policy.AsBlocker(err)
	return ok && b.Stop == policy.StopTerminal && b.Class != "" && !b.Class.Transient() && !b.Class.RateLimit()
}

// cutJSON reports whether s is the beginning of a JSON object and no more, which is what the
// functions agent hands to a tool after the output cap.
func cutJSON(s string) bool {
	if !strings.HasPrefix(strings.TrimSpace(s), "{") {
		return false
	}
	return errors.Is(json.NewDecoder(strings.NewReader(s)).Decode(new(json.RawMessage)), io.ErrUnexpectedEOF)
}

// cutAction is the stop for a reply that reached its output cap while it asked for a tool.
func cutAction() *policy.Blocker {
	return &policy.Blocker{
		Stop: policy.StopTerminal, Op: "the agent", Next: "raise the output cap",
		Reason: "asked for a tool with arguments that were cut short, so the tool was not run",
	}
}

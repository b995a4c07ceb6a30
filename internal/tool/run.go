package tool

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/retrywise-go/retrywise/internal/loop"
	"github.com/retrywise-go/retrywise/internal/redact"
	"github.com/retrywise-go/retrywise/internal/turns"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/task"
)

// An argument is a call's input. key stands for it in memos and steps: it is its fingerprint, if that
// has been taken, and otherwise the value itself.
type argument[In any] struct {
	value In
	key   any
}

// An attempt is how one call of a tool's function went.
type attempt[Out any] struct {
	output Out
	err    error
	// failure is set after a permanent failure, to what stays the same when the tool fails alike. If
	// err is nil, the output tells the model of it.
	failure string
}

// run makes one call, and tells a, which may be nil, how it went.
func (t *Tool[In, Out]) run(ctx context.Context, a *turns.Agent, input argument[In]) (output Out, failed bool, err error) {
	r := t.recall(ctx, a, input)
	failed = r.err != nil || r.failure != ""
	switch {
	case a == nil:
	case r.failure != "":
		if stop := a.Failed(t.Name, r.failure); stop != nil {
			stop.Cause = r.err
			return output, true, halt(loop.PositionOf(ctx).Scope, stop)
		}
	case !failed && a.Succeeded(t.Name, t.Effect != task.ReadOnly):
		task.Changed(ctx, t.Name+" ran")
	}
	return r.output, failed, r.err
}

// recall makes the step, unless an earlier run showed the model its failure and went on to a write.
// Only the same words lead a resumed agent to that write again.
func (t *Tool[In, Out]) recall(ctx context.Context, a *turns.Agent, input argument[In]) attempt[Out] {
	at := loop.PositionOf(ctx)
	if !at.Stored() {
		return t.step(ctx, input)
	}
	errorName := "error of " + t.Name
	asOutput, asError := at.Memo(t.Name, input.key), at.Memo(errorName, input.key)
	var r attempt[Out]
	switch {
	case asOutput.Binding && decode(asOutput.Value, &r.output):
		r.failure = asOutput.Value
	case asError.Binding:
		r.failure, r.err = asError.Value, errors.New(asError.Value)
	default:
		r = t.step(ctx, input)
	}
	if r.err != nil {
		asOutput.Drop(ctx)
	} else {
		asOutput.Save(ctx, r.shown())
		asOutput.Keep(asOutput.Binding)
	}
	switch {
	case asError.Binding:
	case r.err == nil:
		asError.Save(ctx, "")
	case a != nil && r.failure != "":
		// Most frameworks end the run at an error, and a rerun must then try the tool again.
		asError.Drop(ctx)
		a.WhenShown(func(ctx context.Context) {
			memo := at.Memo(errorName, input.key)
			memo.Save(ctx, r.err.Error())
			memo.Keep(false)
		})
	default:
		asError.Drop(ctx)
	}
	return r
}

// shown returns the output as a memo holds it if it tells of a failure, and otherwise "".
func (r *attempt[Out]) shown() string {
	if r.failure == "" {
		return ""
	}
	if text, ok := any(&r.output).(*string); ok {
		return *text
	}
	data, _ := json.Marshal(r.output) // an output that has no JSON is made again
	return string(data)
}

func decode[Out any](memo string, output *Out) bool {
	if text, ok := any(output).(*string); ok {
		*text = memo
		return true
	}
	return json.Unmarshal([]byte(memo), output) == nil
}

func (t *Tool[In, Out]) step(ctx context.Context, input argument[In]) (r attempt[Out]) {
	var checks task.Checks[Out]
	if t.Check != nil {
		checks.Check = func(ctx context.Context) (Out, bool, error) { return t.Check(ctx, input.value) }
	}
	var (
		own         error // the last try's
		observation *Out  // what the model may be told of it
	)
	step := task.Step{Name: t.Name, Input: input.key, Effect: t.Effect, Attempts: t.Attempts, Timeout: t.Timeout}
	r.output, r.err = task.DoChecked(ctx, step, checks, func(ctx context.Context) (output Out, _ error) {
		observation = nil
		switch output, own = t.Func(ctx, input.value); {
		case own != nil && t.Observe != nil:
			observation = new(t.Observe(redact.Credentials(own.Error())))
		case own == nil && t.Failure != nil:
			observation, own = &output, t.Failure(output)
		}
		return output, own
	})
	b, ok := policy.AsBlocker(r.err)
	if !ok || !correctable(b) {
		return r
	}
	// A credential that is refused is one failure, whatever else the words say.
	if r.failure = string(b.Class); own != nil && b.Class != policy.Auth {
		r.failure += own.Error()
	}
	if observation != nil {
		r.output, r.err = *observation, nil
	}
	return r
}

// correctable reports whether b is a first permanent failure, which changed nothing and leaves the task
// running.
func correctable(b *policy.Blocker) bool {
	lasting := b.Class != "" && !b.Class.Transient() && !b.Class.RateLimit()
	return b.Stop == policy.StopTerminal && lasting
}

package langchain

import (
	"context"
	"errors"
	"slices"

	"github.com/tmc/langchaingo/agents"
	"github.com/tmc/langchaingo/callbacks"
	"github.com/tmc/langchaingo/chains"

	"github.com/retrywise-go/retrywise/task"
)

// ChainConfig holds what a chain can be given besides its task's Spec.
type ChainConfig struct {
	// OnReceipt is called at the end of each run, with the caller's context. Runs may be concurrent.
	OnReceipt func(ctx context.Context, r *task.Receipt)
}

// Chain returns a chain that runs each call of c as a task, inside the caller's task if there is one.
// It has c's memory, callbacks and keys, and c is not changed. The error of a run that was stopped holds
// a policy.Blocker, and an answer that a deadline or a cancellation cut short is never returned.
//
// If c is an agents.Executor, or a sequential chain that holds some, their tools are guarded as package
// guard describes. A tool that [Tool] has not declared is a [task.Write], except that it may run again
// after a new write, as a test does after an edit. An Executor inside any other chain is out of reach,
// and needs a Chain of its own.
//
// s must have no ID, which all the runs would share. To resume a run, make it inside [task.Run].
func Chain(c chains.Chain, s task.Spec) chains.Chain { return ChainWith(c, s, ChainConfig{}) }

// ChainWith is [Chain] with a hook for each run's receipt.
func ChainWith(c chains.Chain, s task.Spec, config ChainConfig) chains.Chain {
	return &taskChain{wrapped{c}, observed(s, replyObserver{}), config}
}

// observed returns s with one more observer, and leaves the caller's list alone.
func observed(s task.Spec, o task.Observer) task.Spec {
	s.Observers = append(slices.Clip(s.Observers), o)
	return s
}

// wrapped passes on all that chains.Call asks of a chain.
type wrapped struct{ chains.Chain }

func (w wrapped) GetCallbackHandler() callbacks.Handler {
	if c, ok := w.Chain.(callbacks.HandlerHaver); ok {
		return c.GetCallbackHandler()
	}
	return nil
}

type taskChain struct {
	wrapped
	spec   task.Spec
	config ChainConfig
}

func (c *taskChain) Call(ctx context.Context, inputs map[string]any, options ...chains.ChainCallOption) (map[string]any, error) {
	if c.spec.ID != "" {
		return nil, invalid("task.Spec.ID would be shared by every run of the chain: give it to task.Run, around one run")
	}
	var outputs map[string]any
	receipt, err := task.Run(ctx, c.spec, func(ctx context.Context) (err error) {
		outputs, err = callGuarded(ctx, c.Chain, inputs, options)
		return err
	})
	if c.config.OnReceipt != nil {
		c.config.OnReceipt(ctx, receipt)
	}
	return outputs, err
}

// A stepChain is one step of a sequential chain.
type stepChain struct {
	wrapped
	number int
}

func (c stepChain) Call(ctx context.Context, inputs map[string]any, options ...chains.ChainCallOption) (map[string]any, error) {
	return callGuarded(labelled(ctx, chainStep(c.number)), c.Chain, inputs, options)
}

// callGuarded calls a guarded copy of c, inside a task.
func callGuarded(ctx context.Context, c chains.Chain, inputs map[string]any, options []chains.ChainCallOption) (map[string]any, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	outputs, err := guard(c).Call(ctx, inputs, options...)
	if ctx.Err() != nil {
		return nil, interrupted(ctx, err)
	}
	return outputs, err
}

// guard returns a copy of c whose parts are guarded, or c if it has none within reach.
func guard(c chains.Chain) chains.Chain {
	switch c := c.(type) {
	case *agents.Executor:
		guarded := *c
		guarded.Agent = newAgentRun(c.Agent)
		return &guarded
	case *chains.SequentialChain:
		return guardSteps(new(*c))
	case *chains.SimpleSequentialChain:
		return guardSteps(new(*c))
	}
	return watchedChain(c)
}

// watchedChain returns a copy of an LLMChain whose model is watched, and any other chain as it is.
func watchedChain(c chains.Chain) chains.Chain {
	switch c := c.(type) {
	case *chains.LLMChain:
		return watchedChain(*c)
	case chains.LLMChain:
		c.LLM = watchedModel{c.LLM}
		return c
	}
	return c
}

// guardSteps replaces the steps of a sequential chain, which langchaingo does not export.
func guardSteps(sequence chains.Chain) chains.Chain {
	if steps := private[[]chains.Chain](sequence, "chains"); steps != nil {
		*steps = slices.Clone(*steps)
		for i, step := range *steps {
			(*steps)[i] = stepChain{wrapped{step}, i + 1}
		}
	}
	return sequence
}

// interrupted returns the error for work whose context has ended. Clients reword that error, or lose
// it and return what they had read so far.
func interrupted(ctx context.Context, err error) error {
	if errors.Is(err, ctx.Err()) {
		return err
	}
	return errors.Join(err, ctx.Err())
}

// labelKey marks a context whose calls are named, and watched for circles, by a Chain.
type labelKey struct{}

func labelled(ctx context.Context, label string) context.Context {
	return context.WithValue(task.WithLabel(ctx, label), labelKey{}, label)
}

func underChain(ctx context.Context) bool { return ctx.Value(labelKey{}) != nil }

package langchain

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/tmc/langchaingo/agents"
	"github.com/tmc/langchaingo/chains"
	"github.com/tmc/langchaingo/schema"
	"github.com/tmc/langchaingo/tools"

	"github.com/retrywise-go/retrywise/internal/loop"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/task"
)

// An agentRun is an agent for one run of an Executor, which calls it and its tools in turn. The
// Executor never looks at its context and no callback can stop it, so the guards are here.
type agentRun struct {
	agents.Agent
	tools map[string]*tool // by action.tool

	turns scratchpad
	steps int  // how many of the Executor's steps the turns cover
	whole bool // the latest reply is known to have ended by itself

	writes    map[action]*write // the writes of the latest turn that made any
	writeTurn int               // that turn
	lastWrite action
	failed    bool // a tool has failed since the last write, and the model was told
}

// A write is one that has been made, with the number of times that the model has asked for it again.
type write struct {
	output  string
	repeats int
}

func newAgentRun(a agents.Agent) *agentRun {
	switch own := a.(type) {
	case *agents.OneShotZeroAgent:
		watched := *own
		watched.Chain, a = watchedChain(own.Chain), &watched
	case *agents.ConversationalAgent:
		watched := *own
		watched.Chain, a = watchedChain(own.Chain), &watched
	case *agents.OpenAIFunctionsAgent:
		watched := *own
		watched.LLM, a = watchedModel{own.LLM}, &watched
	}
	r := &agentRun{Agent: a, tools: map[string]*tool{}}
	for _, t := range a.GetTools() {
		r.tools[strings.ToUpper(t.Name())] = declared(t)
	}
	return r
}

func (r *agentRun) GetTools() []tools.Tool {
	guarded := make([]tools.Tool, 0, len(r.tools))
	for _, t := range r.tools {
		guarded = append(guarded, runTool{t, r})
	}
	return guarded
}

func (r *agentRun) Plan(
	ctx context.Context, steps []schema.AgentStep, inputs map[string]string, options ...chains.ChainCallOption,
) ([]schema.AgentAction, *schema.AgentFinish, error) {
	if b := r.review(steps); b != nil {
		return nil, nil, b
	}
	planCtx, reply := watch(labelled(ctx, r.turns.label()))
	actions, finish, err := r.Agent.Plan(planCtx, steps, inputs, options...)
	end := reply.ending()
	r.whole = end.whole
	unparsed := errors.Is(err, agents.ErrUnableToParseOutput)
	switch {
	case ctx.Err() != nil && unparsed:
		return nil, nil, ctx.Err() // a ParserErrorHandler would go on
	case ctx.Err() != nil:
		return nil, nil, interrupted(ctx, err)
	case unparsed:
		r.turns = append(r.turns, turn{results: []string{err.Error()}})
	case err == nil && finish == nil && len(actions) > 0:
		if end.capped {
			return nil, nil, cutAction()
		}
		r.turns = append(r.turns, r.turnOf(actions))
	}
	return actions, finish, err
}

func (r *agentRun) turnOf(actions []schema.AgentAction) (t turn) {
	for _, a := range actions {
		s := signature(a.Tool, strings.TrimSuffix(a.ToolInput, observationMark))
		t.actions = append(t.actions, s)
		if known := r.tools[s.tool]; known != nil {
			t.tool = known.Name()
		}
	}
	return t
}

// review completes the last turn with its results, and returns the stop if it closed a circle.
func (r *agentRun) review(steps []schema.AgentStep) *policy.Blocker {
	if len(r.turns) == 0 {
		return nil
	}
	last, fresh := &r.turns[len(r.turns)-1], steps[r.steps:]
	r.steps = len(steps)
	for i, a := range last.actions {
		if t := r.tools[a.tool]; t != nil && t.config.Repeatable {
			return nil
		}
		last.results = append(last.results, fresh[i].Observation)
	}
	return r.turns.circle()
}

// repeated returns the write that a would repeat at once, or nil. It does so if no other write has come
// between, or if the model has asked for a whole turn's actions again.
func (r *agentRun) repeated(a action) *write {
	n := len(r.turns)
	if a == r.lastWrite || n > 1 && slices.Equal(r.turns[n-1].actions, r.turns[n-2].actions) {
		return r.writes[a]
	}
	return nil
}

func (r *agentRun) wrote(ctx context.Context, a action, t *tool, output string) {
	if r.writeTurn != len(r.turns) {
		r.writes, r.writeTurn = map[action]*write{}, len(r.turns)
	}
	r.writes[a], r.lastWrite = &write{output: output}, a
	if r.failed {
		r.failed = false
		task.Changed(ctx, t.Name()+" ran") // it may have cured that failure
	}
}

// A runTool is a tool in one run.
type runTool struct {
	*tool
	run *agentRun
}

func (t runTool) Call(ctx context.Context, input string) (string, error) {
	r := t.run
	if err := loop.PositionOf(ctx).Scope.Book.Stopped(); err != nil {
		return "", err
	}
	if !r.whole && cutJSON(input) {
		return "", cutAction()
	}
	a := signature(t.Name(), input)
	if w := r.repeated(a); w != nil && !t.config.Repeatable {
		if w.repeats++; w.repeats == 1 {
			return "This has already been done with the same input, so it was not run again. Its result was: " + w.output, nil
		}
		return "", &policy.Blocker{
			Stop: policy.StopRepeat, Op: "the agent", Attempts: w.repeats + 1, Unchanged: "the tool and its input",
			Reason: "kept asking for " + t.Name() + ", which had run once with that input",
			Next:   "change its prompt, or declare the tool ReadOnly or Repeatable",
		}
	}
	output, failed, err := t.tool.run(ctx, input)
	switch {
	case failed:
		r.failed = true
	case t.config.Effect != task.ReadOnly:
		r.wrote(ctx, a, t.tool, output)
	}
	return output, err
}

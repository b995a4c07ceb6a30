package langchain

import (
	"context"
	"errors"
	"strings"

	"github.com/tmc/langchaingo/agents"
	"github.com/tmc/langchaingo/chains"
	"github.com/tmc/langchaingo/schema"
	"github.com/tmc/langchaingo/tools"

	"github.com/retrywise-go/retrywise/internal/tool"
	"github.com/retrywise-go/retrywise/internal/turns"
)

// An agentRun is an agent for one run of an Executor, which calls it and its tools in turn. The
// Executor never looks at its context and no callback can stop it, so the turns are begun and ended here.
type agentRun struct {
	agents.Agent
	tools map[string]*declaredTool // by name in upper case, as an Executor finds them
	turns turns.Agent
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
	r := &agentRun{Agent: a, tools: map[string]*declaredTool{}}
	for _, t := range a.GetTools() {
		own := *declared(t)
		own.agent = &r.turns
		r.tools[strings.ToUpper(t.Name())] = &own
	}
	return r
}

func (r *agentRun) GetTools() []tools.Tool {
	guarded := make([]tools.Tool, 0, len(r.tools))
	for _, t := range r.tools {
		guarded = append(guarded, t)
	}
	return guarded
}

func (r *agentRun) Plan(
	ctx context.Context, steps []schema.AgentStep, inputs map[string]string, options ...chains.ChainCallOption,
) ([]schema.AgentAction, *schema.AgentFinish, error) {
	if b := r.turns.End(ctx); b != nil {
		return nil, nil, b
	}
	planCtx, reply := watch(tool.Led(labelled(ctx, r.turns.Label())))
	actions, finish, err := r.Agent.Plan(planCtx, steps, inputs, options...)
	unparsed := errors.Is(err, agents.ErrUnableToParseOutput)
	switch {
	case ctx.Err() != nil && unparsed:
		return nil, nil, ctx.Err() // a ParserErrorHandler would go on
	case ctx.Err() != nil:
		return nil, nil, interrupted(ctx, err)
	case unparsed:
		r.turns.Begin([]turns.Call{{Arguments: err.Error(), Unknown: true}})
	case err == nil && finish == nil && len(actions) > 0:
		calls := r.callsOf(actions)
		if reply.ending().capped || tool.HasCut(calls) {
			return nil, nil, turns.Cut()
		}
		r.turns.Begin(calls)
	}
	return actions, finish, err
}

func (r *agentRun) callsOf(actions []schema.AgentAction) (calls []turns.Call) {
	for _, a := range actions {
		call := turns.Call{Name: a.Tool, Arguments: strings.TrimSuffix(a.ToolInput, turns.ObservationMark), Unknown: true}
		if known := r.tools[strings.ToUpper(a.Tool)]; known != nil {
			call.Name, call.Unknown = known.Name(), false
		}
		calls = append(calls, call)
	}
	return calls
}

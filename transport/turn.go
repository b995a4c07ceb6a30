package transport

import (
	"context"
	"net/http"

	"github.com/retrywise-go/retrywise/internal/loop"
	"github.com/retrywise-go/retrywise/internal/tool"
	"github.com/retrywise-go/retrywise/internal/turns"
	"github.com/retrywise-go/retrywise/internal/wire"
	"github.com/retrywise-go/retrywise/policy"
)

// An agentTurn is a model call in a task that offers tools, or whose reply asks for some.
type agentTurn struct {
	*tool.Request
	wire.Conversation
	// inText is set for a text agent, whose prompt lists its tools and whose reply names one.
	inText bool
}

// askForTurn tells the task of a request that offers tools.
func (c *modelCall) askForTurn(ctx context.Context) {
	if !c.inTask(ctx) {
		return
	}
	switch conversation := c.info.Conversation(c.own.body.data); {
	case conversation.Tools != nil:
		c.turn = &agentTurn{Request: tool.Ask(ctx, conversation.Messages), Conversation: conversation}
	case turns.IsTextAgent(conversation.StopWords):
		c.turn = &agentTurn{Request: new(tool.Request), inText: true}
	}
}

// inTask spares most calls a look at their context, since no call in a task has a rough estimate.
func (c *modelCall) inTask(ctx context.Context) bool {
	return !c.info.Rough && loop.PositionOf(ctx).Scope != nil
}

// setStreaming tells the task whether a tool that starts may be one of this call's reply.
func (c *modelCall) setStreaming(streaming bool) {
	if c.turn != nil {
		c.turn.SetStreaming(streaming)
	}
}

var cutArguments = policy.Failure{Class: policy.Truncated, Rule: "cut tool arguments"}

// takeTurn tells the task of a whole reply, fresh or replayed, and makes r a failure if its tool calls
// must not reach the caller. body is nil if it was not kept.
func (c *modelCall) takeTurn(h http.Header, reply *wire.Reply, body []byte, r *loop.Result) {
	ctx, turn := c.own.origin.Context(), c.turn
	if turn == nil {
		if !reply.AsksForTools || !c.inTask(ctx) {
			return
		}
		turn = &agentTurn{Request: tool.Ask(ctx, c.info.Conversation(c.own.body.data).Messages)}
	}
	var calls []turns.Call
	if reply.AsksForTools || turn.inText {
		calls = c.callsIn(turn, h, body)
	}
	replayed := r.Charge == loop.Replayed
	switch cut := tool.HasCut(calls); {
	case reply.Capped && len(calls) > 0, cut && replayed:
		r.Withhold(turns.Cut()) // some formats close the object that the cap has cut
	case cut:
		r.Failure, r.Err = cutArguments, wire.ErrCut
	default:
		if stop := tool.HandOut(ctx, calls, replayed); stop != nil {
			r.Withhold(stop)
		} else {
			turn.Replied(calls)
		}
	}
}

func (c *modelCall) callsIn(turn *agentTurn, h http.Header, body []byte) (calls []turns.Call) {
	asked, text := c.info.ToolCalls(h, body)
	for _, call := range asked {
		calls = append(calls, turns.Call{ID: call.ID, Name: call.Name, Arguments: string(call.Arguments), Unknown: turn.Lacks(call.Name)})
	}
	if !turn.inText {
		return calls
	}
	if call, acts := turns.TextCall(string(text)); acts {
		calls = append(calls, call)
	}
	return calls
}

package langchain

import (
	"slices"
	"strings"

	"github.com/tmc/langchaingo/llms"

	"github.com/retrywise-go/retrywise/internal/wire"
	"github.com/retrywise-go/retrywise/policy"
)

var noAnswer = policy.Failure{Class: policy.Truncated, Rule: "no answer"}

// emptyErrors are how langchaingo's clients report a 200 with no choices, or with no body. Most of them
// keep the error's value in an internal package.
var emptyErrors = []string{"no response", "empty response", "no results", "no content in generation response", "EOF"}

// holdsNoAnswer reports whether what a client has returned comes from a 200 that holds no answer.
func holdsNoAnswer(resp *llms.ContentResponse, err error) bool {
	if err != nil {
		return slices.Contains(emptyErrors, err.Error())
	}
	return !slices.ContainsFunc(choices(resp), func(c *llms.ContentChoice) bool {
		// Google's client gives a reason that it has no name for as "FinishReason(10)".
		reason := strings.TrimSuffix(strings.TrimPrefix(c.StopReason, "FinishReason("), ")")
		return !wire.Spoils([]byte(reason))
	})
}

// emptyTurn reports whether the model has produced nothing.
func emptyTurn(resp *llms.ContentResponse) bool {
	return !slices.ContainsFunc(choices(resp), func(c *llms.ContentChoice) bool {
		return c.Content+c.ReasoningContent != "" || len(c.ToolCalls) > 0 || c.FuncCall != nil
	})
}

package langchain

import (
	"encoding/json"
	"reflect"
	"slices"

	"github.com/tmc/langchaingo/llms"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/estimate"
)

// usageOf reads the usage in a response, and reports whether its client has a place for one. Each
// choice repeats the usage of the whole call.
func usageOf(resp *llms.ContentResponse) (u budget.Usage, reports bool) {
	all := choices(resp)
	if len(all) == 0 {
		return u, false
	}
	info := all[0].GenerationInfo
	count := func(keys ...string) (n int64) {
		for _, key := range keys {
			v := reflect.ValueOf(info[key])
			if !v.IsValid() {
				v = field(info["usage"], key) // Mistral's client keeps its SDK's struct
			}
			switch {
			case v.CanInt():
				n, reports = max(n, v.Int()), true
			case v.CanFloat():
				n, reports = max(n, int64(v.Float())), true
			}
		}
		return n
	}
	u = budget.Usage{
		Input:      count("PromptTokens", "InputTokens", "input_tokens"),
		Output:     count("CompletionTokens", "OutputTokens", "output_tokens"),
		CacheRead:  count("PromptCachedTokens", "CacheReadInputTokens"),
		CacheWrite: count("CacheCreationInputTokens"),
		Reasoning:  count("ReasoningTokens"),
	}
	if _, anthropic := info["InputTokens"]; anthropic {
		u.Input += u.CacheRead + u.CacheWrite // it counts those apart
	}
	u.Output = max(u.Output, count("TotalTokens", "total_tokens")-u.Input) // Gemini's thinking is only in the total
	return u, reports
}

// estimateInput estimates the tokens of a request.
func estimateInput(messages []llms.MessageContent, o *llms.CallOptions) (tokens int64) {
	var attachments estimate.Tally
	for _, m := range messages {
		for _, part := range m.Parts {
			switch p := uncached(part).(type) {
			case llms.TextContent:
				tokens += estimateText(p.Text)
			case llms.ToolCall:
				tokens += estimateCall(p.FunctionCall)
			case llms.ToolCallResponse:
				tokens += estimateText(p.Content)
			default:
				attachments.AddAttachments(1)
			}
		}
	}
	for _, f := range functionsOf(o) {
		attachments.AddJSON(encode(f))
	}
	return tokens + attachments.Tokens()
}

// uncached returns what a part holds, if it only marks that for a cache.
func uncached(part llms.ContentPart) llms.ContentPart {
	if cached, ok := part.(llms.CachedContent); ok {
		return cached.ContentPart
	}
	return part
}

// estimateOutput estimates the tokens of a response that reports none.
func estimateOutput(resp *llms.ContentResponse) (tokens int64) {
	for _, c := range choices(resp) {
		tokens += estimateText(c.Content) + estimateText(c.ReasoningContent)
		for _, call := range c.ToolCalls {
			tokens += estimateCall(call.FunctionCall)
		}
	}
	return tokens
}

func estimateCall(f *llms.FunctionCall) int64 {
	if f == nil {
		return 0
	}
	return estimateText(f.Name) + estimateText(f.Arguments)
}

func estimateText(s string) int64 {
	tokens, _ := estimate.Text(s)
	return tokens
}

// functionsOf returns the tools of a call, in whichever way it gives them.
func functionsOf(o *llms.CallOptions) []llms.FunctionDefinition {
	functions := slices.Clone(o.Functions)
	for _, t := range o.Tools {
		if t.Function != nil {
			functions = append(functions, *t.Function)
		}
	}
	return functions
}

// encode returns v as JSON, or nothing if it has no such form, which its client will then report.
func encode(v any) []byte {
	text, _ := json.Marshal(v)
	return text
}

package wire

import (
	"strings"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/policy"
)

var anthropicAPI = api{
	keyHeader:    "X-Api-Key",
	modelMarkers: []string{"/publishers/anthropic/models/"},
	root:         func(base string) string { return strings.TrimSuffix(base, "/v1") + "/v1" },
	errorBody:    anthropicError,
}

var anthropicSpec = formatSpec{
	name: "anthropic.messages", operation: opChat, api: &anthropicAPI, counts: anthropicCounts,
	fields: []field{
		{key: "model", role: roleModel},
		{key: "messages", role: rolePrompt},
		{key: "max_tokens", role: roleCap},
		{key: "system", role: rolePrompt},
		{key: "stream", role: roleStream},
		{key: "tools", role: roleTools},
		{key: "output_config", role: roleSchema},
		{key: "output_format", role: roleSchema},
		{key: "mcp_servers", role: roleTools | roleWrite},
		{key: "container", role: roleState},
		{key: "thread", role: roleState},
		{key: "speed", role: roleCapacity},
	},
	needs: []needRule{
		{"output_config.format", needStrict},
		{"output_format", needStrict},
		{"fallback_credit_token", needState},
		{"tools.#(strict==true)", needStrict},
	},
}

var anthropicCounts = append([]countRule{
	{key: "iterations", counter: iterationList},
	{key: "service_tier", counter: serviceTerm},
	{key: "speed", counter: speedTerm},
	{key: "inference_geo", counter: regionTerm},
	details("server_tool_use", countRule{key: "web_search_requests", counter: counterOf(budget.Searches)}),
}, anthropicPassCounts...)

var anthropicPassCounts = []countRule{
	{key: "input_tokens", counter: inputCount},
	{key: "output_tokens", counter: outputCount},
	{key: "cache_read_input_tokens", counter: cacheReadApart},
	{key: "cache_creation_input_tokens", counter: cacheWriteApart},
	details("output_tokens_details", countRule{key: "thinking_tokens", counter: reasoningInside}),
	details("cache_creation", countRule{key: "ephemeral_1h_input_tokens", counter: counterOf(budget.HourCacheWrite)}),
	reportedCost,
}

// anthropicMember reads a member of an event or of a message, which message_start carries.
func (d *replyReader) anthropicMember() bool {
	switch string(d.Key) {
	case "type":
		switch string(d.text()) {
		case "message_stop":
			d.found |= foundLast | foundFinish
		case "error":
			d.found |= foundError
		}
	case "delta":
		for ok := d.Object(); ok; ok = d.NextMember() {
			if string(d.Key) == "stop_reason" {
				d.soleFinishReason()
			} else {
				d.contentMember()
			}
		}
	case "message":
		if d.Peek() != '{' {
			return false
		}
		d.members()
		d.found &^= foundWhole
	case "content":
		d.found |= foundAnswer | foundWhole
		d.content()
	case "content_block":
		d.content()
	case "stop_reason":
		d.soleFinishReason()
	default:
		return false
	}
	return true
}

var anthropicErrorTypes = errorNames{
	policy.Throttled: "rate_limit_error", policy.Quota: "rate_limit_error",
	policy.Billing: "billing_error", policy.Auth: "authentication_error",
	policy.Unavailable: "api_error", policy.Truncated: "api_error",
	"": "invalid_request_error",
}

func anthropicError(c complaint) []byte {
	return c.nested(`{"type":"error"}`, errorMember{"type", isName, anthropicErrorTypes.of(c.class)})
}

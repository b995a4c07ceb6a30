package wire

import (
	"bytes"

	"github.com/retrywise-go/retrywise/internal/jsonscan"
)

var interactionsAPI = api{
	keyHeader: geminiAPI.keyHeader,
	root:      geminiRoot,
	query:     geminiAPI.query,
	errorBody: interactionsError,
}

var interactionsSpec = formatSpec{
	name: "gemini.interactions", operation: opGenerate, api: &interactionsAPI,
	fields: []field{
		{key: "agent", role: roleModel},
		{key: "model", role: roleModel},
		{key: "input", role: rolePrompt},
		{key: "system_instruction", role: rolePrompt},
		{key: "stream", role: roleStream},
		{key: "generation_config", inner: []field{{key: "max_output_tokens", role: roleCap}}},
		{key: "tools", role: roleTools},
		{key: "response_format", role: roleSchema},
		{key: "previous_interaction_id", role: roleState},
		{key: "continuation_token", role: roleState},
		{key: "cached_content", role: roleState},
		{key: "environment", role: roleState | roleWrite},
		{key: "background", role: roleState | roleWrite},
	},
	needs: []needRule{
		{"response_format.schema", needStrict},
		{"response_format.properties", needStrict},
		{"response_format.#(schema)", needStrict},
		{"tools.#(file_search_store_names)", needState},
		{"agent", needState},
	},
	counts: []countRule{
		{key: "total_input_tokens", counter: inputCount},
		{key: "total_output_tokens", counter: outputCount},
		{key: "total_thought_tokens", counter: reasoningApart},
		{key: "total_cached_tokens", counter: cacheReadInside},
		{key: "total_tool_use_tokens", counter: toolInputApart},
		{key: "input_tokens_by_modality", counter: inputModalities},
		{key: "cached_tokens_by_modality", counter: cachedModalities},
		{key: "output_tokens_by_modality", counter: outputModalities},
	},
}

// interactionsMember reads a member of an event or of an interaction, which some events carry.
func (d *replyReader) interactionsMember() bool {
	switch string(d.Key) {
	case "event_type":
		switch string(d.text()) {
		case "interaction.completed", "interaction.complete":
			d.found |= foundLast | foundFinish
		case "error":
			d.found |= foundError
		}
	case "interaction":
		d.members()
		d.found &^= foundWhole
	case "delta", "step":
		d.content()
	case "steps", "outputs":
		d.found |= foundAnswer | foundWhole
		d.finalContent()
	case "continuation_token": // genai goes on from this checkpoint, where a retry would start again
		d.note(foundOutput, jsonscan.Filled(d.Value()))
	case "status":
		d.found |= foundAnswer
		d.status()
	default:
		return false
	}
	return true
}

func interactionsError(c complaint) []byte {
	return c.nested("{}", errorMember{"code", isName, bytes.ToLower(googleStatuses.of(c.class))})
}

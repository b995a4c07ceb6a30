package wire

import (
	"bytes"

	"github.com/retrywise-go/retrywise/internal/jsonscan"
)

var responsesSpec = formatSpec{
	name: "openai.responses", operation: opChat, api: &openAIAPI, counts: openAICounts,
	fields: []field{
		{key: "model", role: roleModel},
		{key: "input", role: rolePrompt},
		{key: "instructions", role: rolePrompt},
		{key: "messages", role: rolePrompt}, // chat's name for the input, which some gateways take
		{key: "stream", role: roleStream},
		{key: "max_output_tokens", role: roleCap},
		{key: "tools", role: roleTools},
		{key: "text", role: roleSchema},
		{key: "previous_response_id", role: roleState},
		{key: "prompt", role: roleState},
		{key: "conversation", role: roleState | roleWrite},
		// A background job is fetched later, from the provider that the client knows.
		{key: "background", role: roleState | roleWrite},
	},
	needs: []needRule{
		{"text.format.strict", needStrict},
		{"tools.#(strict==true)", needStrict},
		{"tools.#(vector_store_ids)", needState},
		{"tools.#(container.file_ids)", needState},
		{`tools.#(container%"cntr*")`, needState},
	},
}

// responsesMember reads a member of an event or of a response, which the closing events carry.
func (d *replyReader) responsesMember() bool {
	switch string(d.Key) {
	case "type":
		d.responsesEvent(d.text())
	case "delta":
		d.content()
	case "response":
		d.members()
		d.found &^= foundWhole
	case "output":
		d.found |= foundAnswer | foundWhole
		d.finalContent()
	case "item":
		d.repeatedContent()
	case "partial_image_b64":
		d.note(foundOutput, jsonscan.Filled(d.Value()))
	case "status":
		d.status()
	case "incomplete_details":
		d.capped = string(jsonscan.Get(d.Value(), "reason")) == `"max_output_tokens"`
	default:
		return false
	}
	return true
}

func (f *findings) responsesEvent(name []byte) {
	switch string(name) {
	case "response.completed", "response.incomplete", "response.done":
		f.found |= foundLast | foundFinish
	case "response.failed", "response.error", "error":
		f.found |= foundError
	}
	f.note(foundAnswer, bytes.HasPrefix(name, []byte("response.")))
}

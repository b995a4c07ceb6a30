package wire

import (
	"strings"

	"github.com/retrywise-go/retrywise/internal/jsonscan"
)

var ollamaAPI = api{
	keyHeader: "Authorization",
	keyPrefix: "Bearer ",
	root:      func(base string) string { return strings.TrimSuffix(base, "/api") },
	errorBody: func(c complaint) []byte { return jsonscan.Set(nil, "error", c.message) },
}

var ollamaChatSpec = formatSpec{
	name: "ollama.chat", operation: opChat, api: &ollamaAPI, streams: true, needs: ollamaNeeds,
	fields: []field{
		{key: "model", role: roleModel},
		{key: "messages", role: rolePrompt},
		{key: "stream", role: roleStream},
		{key: "options", inner: ollamaOptions},
		{key: "tools", role: roleTools},
	},
}

var ollamaGenerateSpec = formatSpec{
	name: "ollama.generate", operation: opCompletion, api: &ollamaAPI, streams: true, needs: ollamaNeeds,
	fields: []field{
		{key: "model", role: roleModel},
		{key: "prompt", role: rolePrompt},
		{key: "system", role: rolePrompt},
		{key: "suffix", role: rolePrompt},
		{key: "images", role: roleImages},
		{key: "stream", role: roleStream},
		{key: "options", inner: ollamaOptions},
		{key: "context", role: roleState},
	},
}

var ollamaEmbedSpec = formatSpec{
	name: "ollama.embed", operation: opEmbeddings, api: &ollamaAPI, counts: openAICounts,
	fields: []field{
		{key: "model", role: roleModel},
		{key: "input", role: rolePrompt},
		{key: "prompt", role: rolePrompt},
	},
}

var (
	ollamaOptions = []field{{key: "num_predict", role: roleCap}}
	// A format is the word "json" or a schema.
	ollamaNeeds = []needRule{{"format.*", needStrict}}
)

func (d *replyReader) ollamaMember() bool {
	switch string(d.Key) {
	case "message":
		if d.Peek() != '{' {
			return false
		}
		d.content()
	case "response", "thinking":
		d.content()
	case "done":
		if d.found |= foundAnswer; jsonscan.Filled(d.Value()) {
			d.found |= foundLast | foundFinish
		} else {
			d.found |= foundUnfinished
		}
	case "done_reason":
		d.finishReason()
	case "prompt_eval_count":
		d.count(inputCount)
	case "eval_count":
		d.count(outputCount)
	default:
		return false
	}
	return true
}

// Package wire reads what each provider's API puts on the wire: requests, replies, streams and
// limit headers.
//
// [Match] names the [Format] of a call, and a [Request] reads its body. The Request then judges
// the answer, either whole ([Request.ReadReply]) or event by event ([Request.NewStream]).
// What is known about a provider is rows in that provider's file.
package wire

import "net/http"

// A Format is one kind of model call. The zero Format is a request that is not a model call.
type Format uint8

// The formats.
const (
	OpenAIChat Format = iota + 1
	OpenAICompletions
	OpenAIEmbeddings
	OpenAIResponses
	Anthropic
	Gemini
	GeminiEmbed
	Interactions
	OllamaChat
	OllamaGenerate
	OllamaEmbed
	BedrockConverse
	BedrockInvoke
	BedrockEmbed
)

// Values of OpenTelemetry's gen_ai.operation.name.
const (
	opChat       = "chat"
	opCompletion = "text_completion"
	opGenerate   = "generate_content"
	opEmbeddings = "embeddings"
)

// A formatSpec is what is known about one Format.
type formatSpec struct {
	name, operation string
	api             *api
	// fields are the request's members that matter. The first cap is the one that WithCap sets.
	fields []field
	// streams is set if a request that does not say otherwise is streamed.
	streams bool
	needs   []needRule
	counts  []countRule
}

// An api is what one provider's formats share.
type api struct {
	keyHeader, keyPrefix string
	// modelMarkers are path segments that a model's name follows.
	modelMarkers []string
	// root turns the path of a base URL into the one that the endpoints hang from.
	root func(base string) string
	// query lists the URL parameters that are part of the format.
	query     []string
	errorBody func(complaint) []byte
}

var formats = [...]*formatSpec{
	0:                 {name: "http", api: &openAIAPI},
	OpenAIChat:        &chatSpec,
	OpenAICompletions: &completionsSpec,
	OpenAIEmbeddings:  &embeddingsSpec,
	OpenAIResponses:   &responsesSpec,
	Anthropic:         &anthropicSpec,
	Gemini:            &geminiSpec,
	GeminiEmbed:       &geminiEmbedSpec,
	Interactions:      &interactionsSpec,
	OllamaChat:        &ollamaChatSpec,
	OllamaGenerate:    &ollamaGenerateSpec,
	OllamaEmbed:       &ollamaEmbedSpec,
	BedrockConverse:   &converseSpec,
	BedrockInvoke:     &invokeSpec,
	BedrockEmbed:      &invokeEmbedSpec,
}

// String returns the format's name, such as "openai.chat".
func (f Format) String() string { return formats[f].name }

// Operation returns the format's gen_ai.operation.name in OpenTelemetry's conventions.
func (f Format) Operation() string { return formats[f].operation }

// Embedding reports whether the format returns vectors, and so has no output tokens.
func (f Format) Embedding() bool { return f.Operation() == opEmbeddings }

// isCompletion reports whether f is OpenAI's chat or its older completions, which stream alike.
func (f Format) isCompletion() bool { return f == OpenAIChat || f == OpenAICompletions }

// SetCredential puts an API key where the format's providers look for it. An empty key sets nothing.
func (f Format) SetCredential(h http.Header, key string) {
	if a := formats[f].api; key != "" {
		h.Set(a.keyHeader, a.keyPrefix+key)
	}
}

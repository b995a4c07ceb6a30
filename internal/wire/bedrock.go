package wire

import (
	"net/http"
	"slices"
	"strconv"

	"github.com/retrywise-go/retrywise/internal/jsonscan"
	"github.com/retrywise-go/retrywise/policy"
)

var bedrockAPI = api{
	keyHeader:    "Authorization",
	keyPrefix:    "Bearer ",
	modelMarkers: []string{"/model/"},
	root:         sameRoot,
	errorBody:    bedrockError,
}

var converseSpec = formatSpec{
	name: "bedrock.converse", operation: opChat, api: &bedrockAPI, counts: bedrockCounts,
	fields: []field{
		{key: "messages", role: rolePrompt},
		{key: "system", role: rolePrompt},
		{key: "inferenceConfig", inner: bedrockInference},
		{key: "toolConfig", role: roleTools},
		{key: "outputConfig", role: roleSchema},
		{key: "promptVariables", role: roleState},
		{key: "performanceConfig", inner: []field{{key: "latency", role: roleCapacity}}},
	},
	needs: []needRule{
		{"guardrailConfig", needState},
		{"outputConfig.textFormat", needStrict},
		{"toolConfig.tools.#(toolSpec.strict==true)", needStrict},
	},
}

// The body of InvokeModel is the model's own, so these rows cover the families that Bedrock hosts.
var invokeSpec = formatSpec{
	name: "bedrock.invoke", operation: opChat, api: &bedrockAPI,
	fields: []field{
		{key: "messages", role: rolePrompt},
		{key: "system", role: rolePrompt},
		{key: "prompt", role: rolePrompt},
		{key: "inputText", role: rolePrompt},
		{key: "message", role: rolePrompt},
		{key: "chat_history", role: rolePrompt},
		{key: "documents", role: rolePrompt},
		{key: "tools", role: roleTools},
		{key: "toolConfig", role: roleTools},
		{key: "max_tokens", role: roleCap},
		{key: "max_completion_tokens", role: roleCap},
		{key: "max_tokens_to_sample", role: roleCap},
		{key: "max_gen_len", role: roleCap},
		{key: "maxTokens", role: roleCap},
		{key: "inferenceConfig", inner: bedrockInference},
		{key: "textGenerationConfig", inner: []field{{key: "maxTokenCount", role: roleCap}}},
	},
	needs:  slices.Concat(anthropicSpec.needs, chatSpec.needs),
	counts: slices.Concat(anthropicCounts, bedrockCounts, openAICounts),
}

var invokeEmbedSpec = formatSpec{
	name: "bedrock.embed", operation: opEmbeddings, api: &bedrockAPI,
	fields: []field{
		{key: "inputText", role: rolePrompt},
		{key: "inputImage", role: roleImages},
		{key: "texts", role: rolePrompt},
		{key: "images", role: roleImages},
		{key: "inputs", role: rolePrompt},
		{key: "singleEmbeddingParams", role: rolePrompt},
	},
}

var bedrockInference = []field{{key: "maxTokens", role: roleCap}, {key: "max_new_tokens", role: roleCap}}

var bedrockCounts = []countRule{
	{key: "inputTokens", counter: inputCount},
	{key: "outputTokens", counter: outputCount},
	{key: "cacheReadInputTokens", counter: cacheReadApart},
	{key: "cacheWriteInputTokens", counter: cacheWriteApart},
	{key: "cacheDetails", counter: cacheLifetimes},
	{key: "inputTokenCount", counter: inputCount},
	{key: "outputTokenCount", counter: outputCount},
	{key: "cacheReadInputTokenCount", counter: cacheReadApart},
	{key: "cacheWriteInputTokenCount", counter: cacheWriteApart},
}

var bedrockCountHeaders = []countRule{
	{key: "X-Amzn-Bedrock-Input-Token-Count", counter: inputCount},
	{key: "X-Amzn-Bedrock-Output-Token-Count", counter: outputCount},
	{key: "X-Amzn-Bedrock-Cache-Read-Input-Token-Count", counter: cacheReadApart},
	{key: "X-Amzn-Bedrock-Cache-Write-Input-Token-Count", counter: cacheWriteApart},
}

func (m *meter) bedrockHeaders(h http.Header) {
	for _, rule := range bedrockCountHeaders {
		if values := h[rule.key]; len(values) > 0 {
			if n, err := strconv.Atoi(values[0]); err == nil {
				m.record(rule.counter, float64(n))
			}
		}
	}
}

func (d *replyReader) converseMember() bool {
	switch string(d.Key) {
	case "output":
		d.found |= foundAnswer | foundWhole
		d.content()
	case "delta", "start":
		d.content()
	case "stopReason":
		d.soleFinishReason()
	default:
		return false
	}
	return true
}

func (d *replyReader) invokeMember() bool {
	switch string(d.Key) {
	case "amazon-bedrock-invocationMetrics":
		d.note(foundLast, !d.Empty())
		d.usage()
	case "contentBlockStart", "contentBlockDelta", "messageStop", "metadata": // Nova
		d.members()
	case "outputs", "results", "generations": // Mistral, Titan, Cohere
		for ok := d.Array(); ok; ok = d.NextElement() {
			d.members()
		}
	case "generation", "completion", "outputText", "text":
		d.content()
	case "completionReason", "finish_reason":
		d.soleFinishReason()
	case "prompt_token_count", "inputTextTokenCount":
		d.count(inputCount)
	case "generation_token_count", "tokenCount", "totalOutputTextTokenCount":
		d.count(outputCount)
	default:
		return d.anthropicMember() || d.chatMember() || d.converseMember()
	}
	return true
}

var bedrockErrorTypes = errorNames{
	policy.Throttled: "ThrottlingException", policy.Quota: "ServiceQuotaExceededException",
	policy.Billing: "AccessDeniedException", policy.Auth: "AccessDeniedException",
	policy.Unavailable: "ServiceUnavailableException", policy.Truncated: "ServiceUnavailableException",
	"": "ValidationException",
}

// bedrockError names a type only if Bedrock sent no error, whose header would name its own.
func bedrockError(c complaint) []byte {
	for _, key := range []string{"message", "Message"} {
		if c.doc.Get(key).Exists() {
			return jsonscan.Set([]byte(c.doc.Raw), key, c.message)
		}
	}
	return jsonscan.Set(jsonscan.Set(nil, "__type", bedrockErrorTypes.of(c.class)), "message", c.message)
}

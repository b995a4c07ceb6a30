package wire

import (
	"strings"

	"github.com/tidwall/gjson"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/policy"
)

var openAIAPI = api{
	keyHeader:    "Authorization",
	keyPrefix:    "Bearer ",
	modelMarkers: []string{"/deployments/", "/engines/", "/publishers/mistralai/models/"},
	root:         sameRoot,
	errorBody:    openAIError,
}

var chatSpec = formatSpec{
	name: "openai.chat", operation: opChat, api: &openAIAPI, counts: openAICounts,
	fields: []field{
		{key: "model", role: roleModel},
		{key: "messages", role: rolePrompt},
		{key: "stream", role: roleStream},
		{key: "max_tokens", role: roleCap},
		{key: "max_completion_tokens", role: roleCap},
		{key: "n", role: roleChoices},
		{key: "tools", role: roleTools},
		{key: "functions", role: roleTools},
		{key: "response_format", role: roleSchema},
	},
	needs: []needRule{
		{"response_format.json_schema.strict", needStrict},
		{"tools.#(function.strict==true)", needStrict},
		{"messages.#(audio.id)", needState},
	},
}

var completionsSpec = formatSpec{
	name: "openai.completions", operation: opCompletion, api: &openAIAPI, counts: openAICounts,
	fields: []field{
		{key: "model", role: roleModel},
		{key: "prompt", role: rolePrompt | roleBatch},
		{key: "suffix", role: rolePrompt},
		{key: "stream", role: roleStream},
		{key: "max_tokens", role: roleCap},
		{key: "n", role: roleChoices},
		{key: "best_of", role: roleChoices},
	},
}

var embeddingsSpec = formatSpec{
	name: "openai.embeddings", operation: opEmbeddings, api: &openAIAPI, counts: openAICounts,
	fields: []field{
		{key: "model", role: roleModel},
		{key: "input", role: rolePrompt},
	},
}

var openAICounts = []countRule{
	{key: "prompt_tokens", counter: inputCount},
	{key: "completion_tokens", counter: outputCount},
	{key: "total_tokens", counter: totalCount},
	details("prompt_tokens_details", openAIInputDetails...),
	details("completion_tokens_details", openAIOutputDetails...),
	{key: "input_tokens", counter: inputCount},
	{key: "output_tokens", counter: outputCount},
	details("input_tokens_details", openAIInputDetails...),
	details("output_tokens_details", openAIOutputDetails...),

	{key: "prompt_cache_hit_tokens", counter: cacheReadInside},      // DeepSeek
	{key: "cached_tokens", counter: cacheReadInside},                // Kimi, Together
	{key: "cache_creation_input_tokens", counter: cacheWriteInside}, // LiteLLM
	{key: "cost_in_usd_ticks", counter: costInTicks},                // xAI
	{key: "estimated_cost", counter: costInDollars},                 // DeepInfra
	reportedCost,
	details("cost_details", countRule{key: "upstream_inference_cost", counter: upstreamCost}),
}

var (
	openAIInputDetails = []countRule{
		{key: "cached_tokens", counter: cacheReadInside},
		{key: "cache_write_tokens", counter: cacheWriteInside},
		{key: "audio_tokens", counter: counterOf(budget.AudioInput)},
		{key: "image_tokens", counter: counterOf(budget.ImageInput)},
		details("cached_tokens_details",
			countRule{key: "audio_tokens", counter: counterOf(budget.CachedAudio)},
			countRule{key: "image_tokens", counter: counterOf(budget.CachedImage)}),
	}
	openAIOutputDetails = []countRule{
		{key: "reasoning_tokens", counter: reasoningInside},
		{key: "audio_tokens", counter: counterOf(budget.AudioOutput)},
		{key: "image_tokens", counter: counterOf(budget.ImageOutput)},
	}

	// OpenRouter sends a number, and Perplexity an object.
	reportedCost = countRule{"cost", costInDollars, []countRule{{key: "total_cost", counter: costInDollars}}}
)

func (d *replyReader) chatMember() bool {
	switch string(d.Key) {
	case "choices":
		d.choiceList()
	case "content": // llama-server's own /completions has this and stop, in place of choices
		d.content()
	case "stop":
		if string(d.Value()) == "true" {
			d.choices.mark(0, true)
		}
	case "x_groq":
		for ok := d.Object(); ok; ok = d.NextMember() {
			d.sharedMember()
		}
	default:
		return false
	}
	return true
}

// OpenAI's reasoning models refuse max_tokens, and many other servers know nothing else.

func isOpenAIHost(host string) bool {
	return strings.HasSuffix(host, "api.openai.com") || strings.HasSuffix(host, ".openai.azure.com") ||
		strings.HasSuffix(host, ".cognitiveservices.azure.com")
}

func isOpenAIModel(model string) bool {
	return strings.HasPrefix(model, "gpt-") && !strings.HasPrefix(model, "gpt-oss") ||
		len(model) > 1 && model[0] == 'o' && model[1]-'0' < 10
}

var (
	openAIErrorTypes = errorNames{
		policy.Throttled: "rate_limit_error", policy.Quota: "rate_limit_error",
		policy.Billing: "insufficient_quota", policy.Auth: "authentication_error",
		policy.Unavailable: "server_error", policy.Truncated: "server_error",
		"": "invalid_request_error",
	}
	jsonNull = []byte("null")
)

func openAIError(c complaint) []byte {
	isCode := func(v gjson.Result) bool { return isName(v) || isInteger(v) }
	return c.nested("{}",
		errorMember{"type", isName, openAIErrorTypes.of(c.class)},
		errorMember{"param", isName, jsonNull},
		errorMember{"code", isCode, jsonNull})
}

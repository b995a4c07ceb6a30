package wire

import (
	"path"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/retrywise-go/retrywise/internal/jsonscan"
	"github.com/retrywise-go/retrywise/policy"
)

var geminiAPI = api{
	keyHeader:    "X-Goog-Api-Key",
	modelMarkers: []string{"/models/", "/tunedModels/", "/endpoints/"},
	root:         geminiRoot,
	query:        []string{"alt", "$alt"},
	errorBody:    geminiError,
}

// geminiMaxTokens is MAX_TOKENS for Google's older clients, which ask for enums as numbers.
const geminiMaxTokens = "2"

// Google accepts each name in camel case and in snake case.
var geminiSpec = formatSpec{
	name: "gemini.generate", operation: opGenerate, api: &geminiAPI, counts: geminiCounts,
	fields: []field{
		{key: "contents", role: rolePrompt},
		{key: "generationConfig", inner: geminiConfig},
		{key: "generation_config", inner: geminiConfig},
		{key: "systemInstruction", role: rolePrompt},
		{key: "system_instruction", role: rolePrompt},
		{key: "tools", role: roleTools},
		{key: "cachedContent", role: roleState},
		{key: "cached_content", role: roleState},
		{key: "continuationToken", role: roleState},
	},
	needs: []needRule{
		{"generation*onfig.response*chema", needStrict},
		{"tools.#(fileSearch)", needState},
		{"tools.#(file_search)", needState},
		{"tools.#(retrieval)", needState},
	},
}

var geminiConfig = []field{
	{key: "maxOutputTokens", role: roleCap},
	{key: "max_output_tokens", role: roleCap},
	{key: "candidateCount", role: roleChoices},
	{key: "candidate_count", role: roleChoices},
	{key: "responseSchema", role: roleSchema},
	{key: "response_schema", role: roleSchema},
	{key: "responseJsonSchema", role: roleSchema},
	{key: "response_json_schema", role: roleSchema},
}

var geminiEmbedSpec = formatSpec{
	name: "gemini.embed", operation: opEmbeddings, api: &geminiAPI, counts: geminiCounts,
	fields: []field{
		{key: "content", role: rolePrompt},
		{key: "requests", role: rolePrompt},
		{key: "instances", role: rolePrompt},
	},
}

var geminiCounts = []countRule{
	{key: "promptTokenCount", counter: inputCount},
	{key: "candidatesTokenCount", counter: outputCount},
	{key: "totalTokenCount", counter: totalCount},
	{key: "thoughtsTokenCount", counter: reasoningApart},
	{key: "cachedContentTokenCount", counter: cacheReadInside},
	{key: "toolUsePromptTokenCount", counter: toolInputApart},
	{key: "promptTokensDetails", counter: inputModalities},
	{key: "cacheTokensDetails", counter: cachedModalities},
	{key: "candidatesTokensDetails", counter: outputModalities},
	{key: "trafficType", counter: serviceTerm},
	{key: "serviceTier", counter: serviceTerm},
}

func (d *replyReader) geminiMember() bool {
	switch string(d.Key) {
	case "candidates":
		d.choiceList()
	case "promptFeedback":
		if jsonscan.Filled(jsonscan.Get(d.Value(), "blockReason")) {
			d.found |= foundAnswer | foundFinish | foundLast
			d.choices.mark(0, true)
		}
	default:
		return false
	}
	return true
}

// vertexPredictions reads Vertex's embeddings, each of which has its own count.
func (d *replyReader) vertexPredictions() {
	var sum int64
	for ok := d.Array(); ok; ok = d.NextElement() {
		d.found |= foundAnswer | foundWhole
		statistics := jsonscan.Get(jsonscan.Get(d.Value(), "embeddings"), "statistics")
		sum += clampedCount(jsonscan.Get(statistics, "token_count"), maxTokens)
	}
	d.meter.record(inputCount, float64(sum))
}

// geminiRoot adds the API's version, unless base has one or is a place on Vertex.
func geminiRoot(base string) string {
	if strings.HasPrefix(path.Base(base), "v1") || strings.Contains(base, "/locations/") || strings.Contains(base, "/publishers/") {
		return base
	}
	return base + "/v1beta"
}

var googleStatuses = errorNames{
	policy.Throttled: "RESOURCE_EXHAUSTED", policy.Quota: "RESOURCE_EXHAUSTED",
	policy.Billing: "FAILED_PRECONDITION", policy.Auth: "PERMISSION_DENIED",
	policy.Unavailable: "UNAVAILABLE", policy.Truncated: "UNAVAILABLE",
	"": "INVALID_ARGUMENT",
}

func geminiError(c complaint) []byte {
	members := []errorMember{
		{"code", isInteger, strconv.AppendInt(nil, int64(c.status), 10)},
		{"status", isName, googleStatuses.of(c.class)},
	}
	if c.detail.Get("details").Exists() {
		members = append(members, errorMember{"details", gjson.Result.IsArray, []byte("[]")})
	}
	return c.nested("{}", members...)
}

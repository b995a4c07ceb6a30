package wire

import (
	"cmp"
	"net/http"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/estimate"
	"github.com/retrywise-go/retrywise/internal/jsonscan"
	"github.com/retrywise-go/retrywise/internal/tariff"
)

// What is reserved for a tool that the provider runs, if the request sets no limit.
const (
	usualToolCalls     = 10 // Anthropic pauses a turn after that many
	usualAdvisorCalls  = 3
	usualAdvisorOutput = 8192
)

// Order returns what a model call asks for that bears on its rates. Unless priced is set, it looks
// only for what adds tokens. It must be called before the reply is read.
func (r *Request) Order(req *http.Request, model string, body []byte, priced bool) (o tariff.Order) {
	if !priced && r.Kind != estimate.WithTools && r.Kind != estimate.Opaque {
		return o
	}
	request := r.outlineOf(body)
	if o = readTerms(r.Format, model, request); priced {
		addInput(&o, model, request)
	}
	o.Host = regionOf(req.URL.Host)
	for _, name := range serviceHeaders {
		if hasHeader(req, name, "priority") {
			o.Service = "priority"
		}
	}
	if hasHeader(req, "X-Amzn-Bedrock-Performanceconfig-Latency", "optimized") {
		o.Speed = "optimized"
	}
	if (o.Terms != budget.Terms{} || len(o.Uses) > 0) && !r.termsAsked { // only the first attempt writes, before any reads
		r.termsAsked = true
	}
	return o
}

// hasHeader takes a name in its canonical form.
func hasHeader(req *http.Request, name, value string) bool {
	values := req.Header[name]
	return len(values) > 0 && strings.EqualFold(values[0], value)
}

// serviceHeaders ask Vertex and Bedrock for a service tier.
var serviceHeaders = [...]string{"X-Vertex-Ai-Llm-Shared-Request-Type", "X-Amzn-Bedrock-Service-Tier"}

// regionOf returns the name of the factor for a regional host, or "".
func regionOf(host string) string {
	if region, ok := strings.CutSuffix(host, ".api.openai.com"); ok {
		return region
	}
	if strings.HasSuffix(host, "-aiplatform.googleapis.com") || strings.HasSuffix(host, ".rep.googleapis.com") {
		return "regional"
	}
	return ""
}

func readOrder(f Format, model string, body []byte) tariff.Order {
	request := newOutline(body)
	o := readTerms(f, model, request)
	addInput(&o, model, request)
	return o
}

// readTerms reads all of an order that is outside the prompt.
func readTerms(f Format, model string, request *outline) tariff.Order {
	o := tariff.Order{NoOutput: f.Embedding()}
	switch f {
	case OpenAIChat, OpenAIResponses:
		o.MayBe.Service = "priority"
	case Anthropic:
		o.MayBe.Region = "us"
	case BedrockInvoke:
		o.Pieces = bedrockPieces(model, request.body)
	default:
	}
	var tools []byte
	toolCalls := float64(usualToolCalls)
	for _, m := range request.members {
		switch string(m.key) {
		case "service_tier", "serviceTier":
			word := jsonscan.Text(m.value)
			if inner := jsonscan.Get(m.value, "type"); inner != nil { // Bedrock
				word = jsonscan.Text(inner)
			}
			if o.Service = termOf(word); len(word) > 0 && string(word) != "auto" {
				o.MayBe.Service = ""
			}
		case "speed":
			o.Speed = termOf(jsonscan.Text(m.value))
		case "performanceConfig": // Bedrock
			o.Speed = termOf(jsonscan.Text(jsonscan.Get(m.value, "latency")))
		case "inference_geo":
			if word := jsonscan.Text(m.value); len(word) > 0 {
				o.Region, o.MayBe.Region = termOf(word), ""
			}
		case "modalities", "response_modalities":
			addModalities(&o, m.value)
		case "generationConfig", "generation_config":
			addModalities(&o, []byte(gjson.GetBytes(m.value, "response*odalities").Raw))
		case "web_search_options":
			if m.value[0] == '{' {
				o.Fees = append(o.Fees, tariff.Fee{Count: tariff.Count{Unit: searchUnit(gjson.ParseBytes(m.value)), N: 1}, Always: true})
			}
		case "tools":
			tools = m.value
		case "max_tool_calls":
			toolCalls = cmp.Or(float64(clampedCount(m.value, maxChoices)), toolCalls)
		}
	}
	if f == OpenAIChat && len(o.Fees) == 0 && alwaysSearches(model) {
		o.Fees = append(o.Fees, tariff.Fee{Count: tariff.Count{Unit: budget.Searches, N: 1}, Always: true})
	}
	for tool := range jsonscan.Elements(tools) {
		if isServerTool(tool) {
			addTool(&o, gjson.ParseBytes(tool), toolCalls)
		}
	}
	return o
}

var searchingModels = regexp.MustCompile(`-search-(preview|api)|(^|/)sonar(-pro|-reasoning|-reasoning-pro)?$`)

func alwaysSearches(model string) bool {
	return (strings.Contains(model, "search") || strings.Contains(model, "sonar")) && searchingModels.MatchString(model)
}

func addInput(o *tariff.Order, model string, request *outline) {
	if request.has(markHour) {
		o.Uses = append(o.Uses, budget.HourCacheWrite)
	}
	if request.has(markCache) {
		o.Use(budget.CacheWrite, model)
	}
	if strings.Contains(model, "gemini") && strings.Contains(model, "-image") { // it paints unasked
		o.Uses = append(o.Uses, budget.ImageOutput)
	}
	if request.has(markInputAudio) {
		o.Use(budget.AudioInput, model)
	}
	if request.has(markSound) {
		o.MayUse = append(o.MayUse, budget.AudioInput, budget.CachedAudio)
	}
}

// addModalities reads the kinds of output that a request asks for.
func addModalities(o *tariff.Order, list []byte) {
	for _, name := range gjson.ParseBytes(list).Array() {
		switch strings.ToLower(name.String()) {
		case "audio":
			o.Uses = append(o.Uses, budget.AudioOutput)
		case "image":
			o.Uses = append(o.Uses, budget.ImageOutput)
		}
	}
}

func searchUnit(options gjson.Result) budget.Unit {
	switch options.Get("search_context_size").Str {
	case "low":
		return budget.SmallSearches
	case "high":
		return budget.LargeSearches
	}
	return budget.Searches
}

// addTool adds a tool's fee, if it has one. calls is the most that all the tools are used.
func addTool(o *tariff.Order, tool gjson.Result, calls float64) {
	limit := func(name string, otherwise int64) int64 {
		return cmp.Or(clampedCount([]byte(tool.Get(name).Raw), 1e6), otherwise)
	}
	fee := tariff.Count{N: float64(limit("max_uses", int64(calls)))}
	switch kind := tool.Get("type").Str; {
	case strings.HasPrefix(kind, "web_search"), kind == "google_search", tool.Get("google*earch*").Exists():
		fee.Unit = searchUnit(tool)
	case kind == "file_search" && tool.Get("vector_store_ids").Exists():
		fee.Unit = budget.FileSearches
	case kind == "code_interpreter":
		fee = tariff.Count{Unit: budget.CodeSessions, N: 1}
	case kind == "image_generation":
		fee.Unit = budget.Images
	case strings.HasPrefix(kind, "advisor"):
		o.Parts = append(o.Parts, tariff.Part{
			Model: tool.Get("model").Str, Order: tariff.Order{Terms: budget.Terms{Region: o.Region}}, Rereads: true,
			Output: limit("max_tokens", usualAdvisorOutput), Times: min(limit("max_uses", usualAdvisorCalls), maxChoices),
		})
		return
	default:
		return
	}
	o.Fees = append(o.Fees, tariff.Fee{Count: fee})
}

var bedrockPainters = regexp.MustCompile(`image-generator|nova-canvas|stability\.`)

// bedrockPieces returns what InvokeModel bills by, if its model makes images or ranks documents.
func bedrockPieces(model string, body []byte) []tariff.Count {
	p := params{doc: body}
	switch {
	case bedrockPainters.MatchString(model):
		return []tariff.Count{{Unit: budget.Images, N: p.count(1, "imageGenerationConfig.numberOfImages", "samples")}}
	case strings.Contains(model, "rerank"):
		return []tariff.Count{{Unit: budget.Queries, N: p.queries()}}
	}
	return nil
}

package wire

import (
	"cmp"
	"fmt"
	"math"
	"net/http"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/tariff"
)

// A Billed is a request that a provider bills for, and that is not a model call in a known [Format].
type Billed struct {
	// Model is the endpoint's name if the request names none.
	Model string
	tariff.Order
	// Input is the estimated input tokens, and Output the most output tokens.
	Input, Output int64
	// Exact is set if the request alone says what is billed, and so the reply need not.
	Exact bool
	// Streams is set if the request asks for a stream.
	Streams bool
	format  Format
}

// A billing fills in what a request to one kind of endpoint is billed by, and the most that can be.
type billing func(*Billed, *params)

// Bills reports whether a request's path is that of a billed endpoint, so that its body is worth reading.
func Bills(req *http.Request) bool {
	if req.Method != http.MethodPost {
		return false
	}
	e, _ := findEndpoint(req.URL.Path)
	return e.bills != nil
}

// anyAPI has the segments of any provider's path that a model's name follows.
var anyAPI = api{modelMarkers: []string{"/deployments/", "/models/", "/model/"}}

// providerHosts matches providers whose SDKs may leave out the member that proves an endpoint theirs.
var providerHosts = regexp.MustCompile(`^(api\.(openai|cohere|mistral)\.(com|ai)|bedrock[a-z-]*\.[a-z0-9-]+\.amazonaws\.com)$`)

// ReadBilled reads a request for which [Bills] holds, or returns nil if it proves to be for some other
// kind of service. body is nil if it is not all in memory.
func ReadBilled(req *http.Request, body []byte) *Billed {
	e, prefix := findEndpoint(req.URL.Path)
	p, readable := readParams(req.Header.Get("Content-Type"), body)
	byHost := e.format != Anthropic && providerHosts.MatchString(req.URL.Host) // a thread's messages are free
	if !e.provenBy(req, p.doc) && !e.callsAModel(req, p.doc) && !byHost {
		return nil
	}
	b := &Billed{Model: cmp.Or(p.get("model", "modelId").Str, anyAPI.modelIn(prefix)), Streams: p.get("stream").Bool(), format: e.format}
	b.Endpoint, b.Host = e.suffix, regionOf(req.URL.Host)
	if readable {
		e.bills(b, &p)
	} else {
		unbounded(b, &p)
	}
	b.NoTokens = b.NoTokens || b.Exact
	b.Model, b.NoOutput = cmp.Or(b.Model, e.suffix), b.Output == 0 && len(b.Parts) == 0
	return b
}

// callsAModel reports whether a request that names no model, or is compressed, is in e's format all the same.
func (e *Endpoint) callsAModel(req *http.Request, body []byte) bool {
	if e.format == 0 || e.common {
		return false
	}
	// Only models are served at chat's paths, and some servers read a member's name in any case.
	return e.format == OpenAIChat || req.Header.Get("Content-Encoding") != "" || gjson.GetBytes(body, e.proof).Exists()
}

// Bounds on what a request leaves open.
const (
	// mostText is the output of an endpoint that takes no cap, such as a compaction's summary, if
	// the price does not give the model's limit.
	mostText = 32_768
	// mostStored is a stored conversation that is to be compacted.
	mostStored = 1_050_000
	// mostPages is Mistral's limit for one document.
	mostPages = 1000
	// mostPerInputImage is what OpenAI counts for an image that is edited with high fidelity.
	mostPerInputImage = 6600
	// mostTranscribed is OpenAI's limit, in seconds, for its models that count sound in tokens.
	mostTranscribed = 1500
	// Speech has at most this many tokens for a character, and in a second of sound.
	mostPerCharacter, mostPerSecond = 5, 20
)

// byThePiece matches the models that are known to count no tokens.
var byThePiece = regexp.MustCompile(`(?i)dall-e|imagen|flux|stable|sdxl|recraft|grok|tts-1|whisper`)

// unbounded is for work whose size the request does not show.
func unbounded(b *Billed, _ *params) { b.Unbounded = true }

// perRequest is for work that counts no tokens.
func perRequest(b *Billed, _ *params) {
	b.Pieces, b.Exact = []tariff.Count{{Unit: budget.Requests, N: 1}}, true
}

func inputTokens(b *Billed, p *params) { b.Input = p.tokens("@this") }

func textTokens(b *Billed, p *params) {
	b.Input, b.Service = p.tokens("@this"), termOf([]byte(p.get("service_tier").Str))
	if p.get("previous_response_id").Str != "" {
		b.Input += mostStored
	}
	each := p.count(0, "max_tokens", "max_completion_tokens", "max_output_tokens", "max_tokens_to_sample", "maxOutputTokens")
	choices := min(p.count(1, "n", "candidateCount", "num_generations"), maxChoices)
	b.Output, b.Assumed = int64(cmp.Or(each, mostText)*choices), each == 0 && choices == 1
}

// imageTokens gives the most tokens in an image of 1,536 by 1,024 pixels, by its quality.
var imageTokens = map[string]float64{"low": 1000, "medium": 3000, "high": 8000}

func images(b *Billed, p *params) {
	n := min(p.count(1, "n"), maxChoices)
	if instances := p.count(0, "instances.#"); instances > 0 { // Imagen
		n = min(instances*p.count(4, "parameters.sampleCount"), maxChoices)
	}
	b.Model = cmp.Or(b.Model, "dall-e-2") // OpenAI's default
	width, height, quality := 1024, 1024, "standard"
	if !strings.Contains(b.Model, "dall-e") {
		width, quality = 1536, "high" // the most that "auto" chooses
	}
	var w, h int
	if _, err := fmt.Sscanf(p.get("size").Str, "%5dx%5d", &w, &h); err == nil && min(w, h) > 0 {
		width, height = w, h
	}
	if asked := p.get("quality").Str; asked != "" && asked != "auto" {
		quality = asked
	}
	pixels, sized := float64(width*height), fmt.Sprintf("%d-x-%d/%s", width, height, b.Model)
	b.Variants, b.Makes = []string{quality + "/" + sized, sized}, budget.ImageOutput
	b.Pieces = []tariff.Count{{Unit: budget.Images, N: n}, {Unit: budget.Pixels, N: n * pixels}}
	b.Input = p.tokens("prompt") + p.tokens("instances.#.prompt")
	if b.Exact = byThePiece.MatchString(b.Model); b.Exact {
		return
	}
	if sources := int64(len(p.files)) + p.get("images.#").Int(); sources > 0 {
		b.Input, b.Uses = b.Input+mostPerInputImage*sources, []budget.Unit{budget.ImageInput}
	}
	each := cmp.Or(imageTokens[quality], imageTokens["high"]) * max(pixels/(1536*1024), 1)
	b.Output = int64(min(n*each, maxTokens))
}

func speech(b *Billed, p *params) {
	characters := float64(utf8.RuneCountInString(p.get("input").Str))
	b.Input, b.Makes = p.tokens("input")+p.tokens("instructions"), budget.AudioOutput
	b.Pieces, b.MayUse = []tariff.Count{{Unit: budget.Characters, N: characters}}, []budget.Unit{budget.AudioOutput}
	if b.Exact = byThePiece.MatchString(b.Model); !b.Exact {
		b.Output = int64(math.Ceil(characters * mostPerCharacter / min(max(p.count(1, "speed"), 0.25), 1)))
	}
}

func transcription(b *Billed, p *params) {
	if len(p.files) == 0 { // the sound is at a URL
		b.Unbounded = true
		return
	}
	var seconds float64
	for i := range p.files {
		seconds += p.files[i].seconds()
	}
	b.Input, b.Pieces = p.tokens("prompt"), []tariff.Count{{Unit: budget.Seconds, N: seconds}}
	if b.NoTokens = byThePiece.MatchString(b.Model); !b.NoTokens {
		b.Output, b.Uses = int64(min(seconds, mostTranscribed)*mostPerSecond), []budget.Unit{budget.AudioInput}
		b.Input += b.Output
	}
}

func video(b *Billed, p *params) {
	usual := 4.0
	if p.get("instances").Exists() { // Veo
		usual = 8
	}
	seconds := p.count(usual, "seconds", "duration", "parameters.durationSeconds") * p.count(1, "instances.#") * p.count(1, "parameters.sampleCount")
	b.Model = cmp.Or(b.Model, "sora-2") // OpenAI's default
	if strings.Contains(p.get("size").Str, "1792") {
		b.Variants = []string{b.Model + "-high-res"}
	}
	b.Input = p.tokens("prompt") + p.tokens("instances.#.prompt")
	b.Pieces, b.Exact = []tariff.Count{{Unit: budget.Seconds, N: seconds}}, true
}

// reranking counts the query once for each document, as those that bill by the token do.
func reranking(b *Billed, p *params) {
	b.Input = p.tokens("documents") + p.tokens("query")*int64(p.count(1, "documents.#"))
	b.Pieces = []tariff.Count{{Unit: budget.Queries, N: p.queries()}}
}

func ocr(b *Billed, p *params) {
	pages := tariff.Count{Unit: budget.Pages, N: p.count(mostPages, "pages.#")}
	if p.get("document.image_url").Exists() {
		pages.N = 1
	}
	if p.get("document_annotation_format", "bbox_annotation_format").IsObject() {
		pages.Unit = budget.AnnotatedPages
	}
	b.Pieces, b.NoTokens = []tariff.Count{pages}, true
}

// messageBatch reads Anthropic's batch, which holds its requests.
func messageBatch(b *Billed, p *params) {
	b.Service = "batch"
	p.get("requests.#.params").ForEach(func(_, one gjson.Result) bool {
		model, input := one.Get("model").Str, tokensIn(one)
		part := tariff.Part{
			Model: model, Order: readOrder(Anthropic, model, []byte(one.Raw)), Times: 1,
			Input: input + input/5, Output: clampedCount([]byte(one.Get("max_tokens").Raw), maxTokens),
		}
		part.Service = b.Service
		b.Model, b.Parts = cmp.Or(b.Model, model), append(b.Parts, part)
		return true
	})
}

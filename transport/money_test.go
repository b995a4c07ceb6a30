package transport_test

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"math"
	"mime/multipart"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/chattest"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/task"
	"github.com/retrywise-go/retrywise/transport"
)

// A sale is one request, the provider's reply, and the bill in dollars, worked out from
// testdata/prices.json.
type sale struct {
	url, request, reply string
	usd                 float64
	// requestType and replyType default to JSON.
	requestType, replyType string
}

// A till is the provider of one sale. It notes what it was sent, and what was reserved meanwhile.
type till struct {
	sale
	ledger   *budget.Ledger
	got      []string
	reserved budget.Amount
}

func (p *till) RoundTrip(req *http.Request) (*http.Response, error) {
	body, err := io.ReadAll(req.Body)
	p.got = append(p.got, string(body))
	if p.ledger != nil {
		balance, _ := p.ledger.Balance(req.Context())
		p.reserved = balance.Reserved
	}
	header := http.Header{"Content-Type": {cmp.Or(p.replyType, "application/json")}}
	return &http.Response{StatusCode: http.StatusOK, Header: header, Body: io.NopCloser(strings.NewReader(p.reply))}, err
}

// buy makes the sale in a task, under the limits if there are any. The error is the stop.
func (s sale) buy(t *testing.T, limits *budget.Limits) (*till, *task.Receipt, error) {
	t.Helper()
	p := &till{sale: s}
	if limits != nil {
		p.ledger = budget.New(budget.Config{Limits: *limits})
	}
	client := http.Client{Transport: transport.New(transport.Config{Base: p})}
	r, err := task.Run(t.Context(), task.Spec{Shared: p.ledger}, func(ctx context.Context) error {
		// The reader hides its bytes, as an upload's does.
		req, _ := http.NewRequestWithContext(ctx, http.MethodPost, s.url, io.MultiReader(strings.NewReader(s.request)))
		req.Header.Set("Content-Type", cmp.Or(s.requestType, "application/json"))
		resp, err := client.Do(req)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		if b, stopped := transport.Stopped(resp); stopped {
			return b
		}
		body, err := io.ReadAll(resp.Body)
		if string(body) != s.reply {
			t.Errorf("the caller got %q", body)
		}
		return err
	})
	return p, r, err
}

func dollars(t *testing.T, usd float64) *budget.Limits {
	t.Helper()
	prices, err := budget.LoadPrices("testdata/prices.json")
	if err != nil {
		t.Fatal(err)
	}
	return &budget.Limits{USD: usd, RepairShare: -1, Prices: prices}
}

const (
	atOpenAI    = "https://api.openai.com/v1"
	atAnthropic = "https://api.anthropic.com/v1"
	atGemini    = "https://generativelanguage.googleapis.com/v1beta/models/"
	atBedrock   = "https://bedrock-runtime.us-gov-west-1.amazonaws.com/model/"
)

// aThousand is a prompt that is estimated at more than a thousand tokens.
var aThousand = `"` + strings.Repeat("word ", 1200) + `"`

func chatSale(model, asks, says, usage string, usd float64) sale {
	return sale{
		url: atOpenAI + "/chat/completions", usd: usd,
		request: `{"model":"` + model + `",` + asks + `"max_tokens":100,"messages":[{"role":"user","content":` + aThousand + `}]}`,
		reply:   `{` + says + `"choices":[{"message":{"content":"Hi"},"finish_reason":"stop"}],"usage":{"prompt_tokens":1000,"completion_tokens":100` + usage + `}}`,
	}
}

func claudeSale(model, asks, usage string, usd float64) sale {
	return sale{
		url: atAnthropic + "/messages", usd: usd,
		request: `{"model":"` + model + `",` + asks + `"max_tokens":100,"messages":[{"role":"user","content":` + aThousand + `}]}`,
		reply:   `{"content":[{"type":"text","text":"Hi"}],"stop_reason":"end_turn","usage":{"output_tokens":100,` + usage + `}}`,
	}
}

func geminiSale(model, part, usage string, usd float64) sale {
	return sale{
		url: atGemini + model + ":generateContent", usd: usd,
		request: `{"contents":[{"parts":[` + part + `{"text":` + aThousand + `}]}],"generationConfig":{"maxOutputTokens":1300}}`,
		reply:   `{"candidates":[{"content":{"parts":[{"text":"Hi"}]},"finishReason":"STOP"}],"usageMetadata":{"promptTokenCount":1000,` + usage + `}}`,
	}
}

func (s sale) at(url string) sale       { s.url = url; return s }
func (s sale) answers(kind string) sale { s.replyType = kind; return s }

// formSale sends 60,000 bytes of a file.
func formSale(path, model, reply string, usd float64) sale {
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	file, _ := form.CreateFormFile("file", "upload")
	_, _ = file.Write(make([]byte, 60_000))
	_ = form.WriteField("model", model)
	_ = form.WriteField("prompt", "a kite")
	_ = form.Close()
	return sale{url: atOpenAI + path, request: body.String(), requestType: form.FormDataContentType(), reply: reply, usd: usd}
}

func jsonSale(url, request, reply string, usd float64) sale {
	return sale{url: url, request: request, reply: reply, usd: usd}
}

const (
	hourCache   = `"system":[{"type":"text","text":"x","cache_control":{"type":"ephemeral","ttl":"1h"}}],`
	audioPart   = `"prediction":{"input_audio":{"data":"AAAA"}},`
	imageTokens = `"candidatesTokenCount":1300,"candidatesTokensDetails":[{"modality":"IMAGE","tokenCount":1290}]`
	searchItem  = `{"type":"web_search_call","status":"completed"}`
)

var modelSales = map[string]sale{
	"text":               chatSale("text", "", `"service_tier":"default",`, "", 1000*2e-6+100*1e-5),
	"priority":           chatSale("text", `"service_tier":"priority",`, `"service_tier":"priority",`, `,"prompt_tokens_details":{"cached_tokens":400}`, 600*4e-6+400*4e-7+100*2e-5),
	"priority unechoed":  chatSale("text", `"service_tier":"priority",`, "", "", 1000*4e-6+100*2e-5),
	"priority denied":    chatSale("text", `"service_tier":"priority",`, `"service_tier":"default",`, "", 1000*2e-6+100*1e-5),
	"priority by choice": chatSale("text", `"service_tier":"auto",`, `"service_tier":"priority",`, "", 1000*4e-6+100*2e-5),
	"priority unasked":   chatSale("text", "", `"service_tier":"priority",`, "", 1000*4e-6+100*2e-5),
	"flex":               chatSale("text", `"service_tier":"flex",`, `"service_tier":"flex",`, "", 1000*1e-6+100*5e-6),
	"flex denied":        chatSale("text", `"service_tier":"flex",`, `"service_tier":"default",`, "", 1000*2e-6+100*1e-5),
	"regional host":      chatSale("text", "", "", "", (1000*2e-6+100*1e-5)*1.1).at("https://eu.api.openai.com/v1/chat/completions"),
	"search model":       chatSale("text", `"web_search_options":{"search_context_size":"high"},`, "", "", 1000*2e-6+100*1e-5+0.05),
	"audio": chatSale("voice", audioPart+`"modalities":["text","audio"],`, "",
		`,"prompt_tokens_details":{"audio_tokens":900},"completion_tokens_details":{"audio_tokens":80}`, 100*2.5e-6+900*4e-5+20*1e-5+80*8e-5),
	"free": chatSale("free", `"service_tier":"priority",`, "", "", 0),

	"fast":         claudeSale("sage", `"speed":"fast",`, `"input_tokens":1000,"speed":"fast"`, (1000*5e-6+100*2.5e-5)*6),
	"fast denied":  claudeSale("sage", `"speed":"fast",`, `"input_tokens":1000,"speed":"standard"`, 1000*5e-6+100*2.5e-5),
	"fast, the US": claudeSale("sage", `"speed":"fast","inference_geo":"us",`, `"input_tokens":1000,"speed":"fast","inference_geo":"us"`, (1000*5e-6+100*2.5e-5)*6.6),
	"hour cache": claudeSale("sage", hourCache,
		`"input_tokens":10,"cache_creation_input_tokens":990,"cache_creation":{"ephemeral_5m_input_tokens":90,"ephemeral_1h_input_tokens":900}`,
		10*5e-6+90*6.25e-6+900*1e-5+100*2.5e-5),
	"hour cache, not itemized": claudeSale("sage", hourCache, `"input_tokens":10,"cache_creation_input_tokens":990`, 10*5e-6+990*1e-5+100*2.5e-5),
	"hour cache, not written": claudeSale("sage", hourCache,
		`"input_tokens":10,"cache_creation_input_tokens":990,"cache_creation":{"ephemeral_5m_input_tokens":990,"ephemeral_1h_input_tokens":0}`,
		10*5e-6+990*6.25e-6+100*2.5e-5),
	"audio, not itemized": chatSale("voice", audioPart+`"modalities":["text","audio"],`, "", "", 1000*4e-5+100*8e-5),
	"audio, not spoken":   chatSale("voice", `"modalities":["text","audio"],`, "", `,"completion_tokens_details":{"audio_tokens":0}`, 1000*2.5e-6+100*1e-5),
	"cached audio with no rate": chatSale("voice", audioPart, "",
		`,"prompt_tokens_details":{"audio_tokens":900,"cached_tokens":500,"cached_tokens_details":{"audio_tokens":500}}`, 100*2.5e-6+900*4e-5+100*1e-5),
	"no cache mark":     claudeSale("bare", `"cache_control":null,`, `"input_tokens":1000`, 1000*1e-6+100*2e-6),
	"flex with no rate": chatSale("bare", `"service_tier":"flex",`, `"service_tier":"flex",`, `,"prompt_tokens_details":{"cached_tokens":400}`, 1000*1e-6+100*2e-6),
	"web search": claudeSale("sage", `"tools":[{"type":"web_search_20250305","name":"web_search","max_uses":3}],`,
		`"input_tokens":1000,"server_tool_use":{"web_search_requests":2}`, 1000*5e-6+100*2.5e-5+2*0.01),
	"advisor": claudeSale("bare", `"tools":[{"type":"advisor_20260301","name":"advisor","model":"sage"}],`,
		`"input_tokens":1000,"iterations":[{"type":"message","input_tokens":1000,"output_tokens":100},`+
			`{"type":"advisor_message","model":"sage","input_tokens":800,"cache_read_input_tokens":200,"output_tokens":1600}]`,
		1000*1e-6+100*2e-6+800*5e-6+200*5e-7+1600*2.5e-5),

	"image tokens":      geminiSale("gemini-art", "", imageTokens, 1000*3e-7+10*2.5e-6+1290*3e-5),
	"image of old file": geminiSale("gemini-old-art", "", imageTokens, 1000*3e-7+10*2.5e-6+0.039),
	"cached audio": geminiSale("gemini-art", `{"inlineData":{"mimeType":"audio/wav","data":"AAAA"}},`,
		`"candidatesTokenCount":10,"cachedContentTokenCount":300,"promptTokensDetails":[{"modality":"TEXT","tokenCount":200},{"modality":"AUDIO","tokenCount":800}],`+
			`"cacheTokensDetails":[{"modality":"TEXT","tokenCount":100},{"modality":"AUDIO","tokenCount":200}]`,
		100*3e-7+100*3e-8+600*1e-6+200*1e-7+10*2.5e-6),

	"streamed tools": jsonSale(atOpenAI+"/responses",
		`{"model":"text","input":"Hi","stream":true,"max_output_tokens":100,"tools":[{"type":"web_search","search_context_size":"low"},{"type":"file_search","vector_store_ids":["v"]}]}`,
		`data: {"type":"response.created","response":{"service_tier":"auto","output":[]}}`+"\n\n"+
			`data: {"type":"response.output_item.added","item":`+searchItem+"}\n\n"+`data: {"type":"response.output_item.done","item":`+searchItem+"}\n\n"+
			`data: {"type":"response.completed","response":{"service_tier":"default","output":[`+searchItem+`,`+searchItem+`,{"type":"file_search_call"}],`+
			`"usage":{"input_tokens":10,"output_tokens":100}}}`+"\n\n",
		10*2e-6+100*1e-5+2*0.03+0.0025).answers("text/event-stream"),
	"Bedrock's region": jsonSale(atBedrock+"sage/converse", `{"messages":[{"content":[{"text":"Hi"}]}],"inferenceConfig":{"maxTokens":100}}`,
		`{"output":{"message":{"content":[{"text":"Hi"}]}},"stopReason":"end_turn","usage":{"inputTokens":10,"outputTokens":100}}`, 10*6e-6+100*3e-5),
	"Bedrock's images": jsonSale(atBedrock+"amazon.nova-canvas-v1:0/invoke", `{"textToImageParams":{"text":"a kite"},"imageGenerationConfig":{"numberOfImages":3}}`,
		`{"images":["AAAA","AAAA","AAAA"]}`, 3*0.06),
}

var endpointSales = map[string]sale{
	"images":      jsonSale(atOpenAI+"/images/generations", `{"model":"dall-e-3","prompt":"a kite","n":2}`, `{"data":[{},{}]}`, 2*0.04),
	"pixels":      jsonSale(atOpenAI+"/images/generations", `{"model":"dall-e-3","prompt":"a kite","quality":"hd"}`, `{"data":[{}]}`, 1024*1024*7.629e-8),
	"Imagen":      jsonSale(atGemini+"imagen-4:predict", `{"instances":[{"prompt":"a kite"}],"parameters":{"sampleCount":3}}`, `{"predictions":[{},{},{}]}`, 3*0.04),
	"image edit":  formSale("/images/edits", "gpt-image-1", `{"data":[{}],"usage":{"input_tokens":350,"output_tokens":4160,"input_tokens_details":{"image_tokens":340}}}`, 10*5e-6+340*1e-5+4160*4e-5),
	"speech":      jsonSale(atOpenAI+"/audio/speech", `{"model":"tts-1","input":"héllo \u4e16界"}`, "ID3", 8*1.5e-5).answers("audio/mpeg"),
	"seconds":     formSale("/audio/transcriptions", "whisper-1", `{"text":"Hi","usage":{"type":"duration","seconds":9},"duration":8.4}`, 9*1e-4),
	"unmeasured":  formSale("/audio/translations", "whisper-1", "Hi", 60*1e-4).answers("text/plain"),
	"audio input": formSale("/audio/transcriptions", "scribe", `{"text":"Hi","usage":{"input_tokens":100,"input_token_details":{"audio_tokens":90},"output_tokens":20}}`, 10*2.5e-6+90*6e-6+20*1e-5),
	"Sora":        formSale("/videos", "sora-2", `{"id":"video_1","status":"queued"}`, 4*0.1),
	"Veo":         jsonSale(atGemini+"veo-3:predictLongRunning", `{"instances":[{"prompt":"a kite"}],"parameters":{"durationSeconds":6}}`, `{"name":"op"}`, 6*0.4),
	"queries": jsonSale("https://api.cohere.com/v2/rerank", `{"model":"ranker","query":"q","documents":[`+strings.Repeat(`"d",`, 150)+`"d"]}`,
		`{"results":[],"meta":{"billed_units":{"search_units":2}}}`, 2*0.002),
	"ranked tokens": jsonSale("https://api.voyageai.com/v1/rerank", `{"model":"token-ranker","query":"q","documents":[`+aThousand+`]}`, `{"data":[],"usage":{"total_tokens":1000}}`, 1000*5e-8),
	"pages":         jsonSale("https://api.mistral.ai/v1/ocr", `{"model":"reader","document":{"document_url":"u"}}`, `{"pages":[],"usage_info":{"pages_processed":29}}`, 29*0.001),
	"annotations": jsonSale("https://api.mistral.ai/v1/ocr", `{"model":"reader","document":{"document_url":"u"},"pages":[0,1,2],"bbox_annotation_format":{}}`,
		`{"pages":[],"usage_info":{"pages_processed":2}}`, 2*0.003),
	"compaction": jsonSale(atOpenAI+"/responses/compact", `{"model":"text","input":`+aThousand+`}`, `{"output":[],"usage":{"input_tokens":1000,"output_tokens":3000}}`, 1000*2e-6+3000*1e-5),
	"long context": jsonSale(atOpenAI+"/responses/compact", `{"model":"text","previous_response_id":"r","service_tier":"priority"}`,
		`{"output":[],"usage":{"input_tokens":300000,"output_tokens":3000}}`, 300_000*9e-6+3000*3.1e-5),
	"ranges":          jsonSale(atOpenAI+"/responses/compact", `{"model":"ranged","previous_response_id":"r"}`, `{"usage":{"input_tokens":40000,"output_tokens":10}}`, 40_000*3e-7+10*2e-6),
	"Cohere chat":     jsonSale("https://api.cohere.com/v2/chat", `{"model":"bare","messages":[]}`, `{"usage":{"billed_units":{"input_tokens":5,"output_tokens":400},"tokens":{"input_tokens":70}}}`, 5*1e-6+400*2e-6),
	"no model":        jsonSale(atOpenAI+"/responses", `{"prompt":{"id":"p"},"max_output_tokens":9}`, `{"usage":{"input_tokens":5,"output_tokens":9}}`, 5*1e-6+9*2e-6),
	"no embedder":     jsonSale("https://one.example/v1/embeddings", `{"input":`+aThousand+`}`, `{"usage":{"prompt_tokens":1000}}`, 1000*1e-6),
	"Cohere embed":    jsonSale("https://api.cohere.com/v2/embed", `{"model":"half","texts":[`+aThousand+`]}`, `{"meta":{"billed_units":{"input_tokens":1000}}}`, 1000*1e-6),
	"Cohere's oldest": jsonSale("https://api.cohere.com/v1/generate", `{"model":"bare","prompt":"Hi"}`, `{"meta":{"billed_units":{"input_tokens":5,"output_tokens":40}}}`, 5*1e-6+40*2e-6),
	"Cohere events": jsonSale("https://api.cohere.com/v2/chat", `{"model":"bare","messages":[],"stream":true}`,
		"event: message-end\r\n"+`data: {"delta":{"usage":{"billed_units":{"input_tokens":5,"output_tokens":400}}}}`+"\r\n\r\n", 5*1e-6+400*2e-6).answers("text/event-stream"),
	"Cohere lines": jsonSale("https://api.cohere.com/v1/chat", `{"model":"bare","message":"Hi","stream":true}`,
		`{"text":"Hi"}`+"\n"+`{"response":{"meta":{"billed_units":{"input_tokens":5,"output_tokens":400}}}}`, 5*1e-6+400*2e-6),
}

func TestEachSaleCostsWhatThePriceFileSays(t *testing.T) {
	ample := dollars(t, 1000)
	for _, sales := range []map[string]sale{modelSales, endpointSales} {
		for name, s := range sales {
			t.Run(name, func(t *testing.T) {
				p, r, err := s.buy(t, ample)
				if err != nil || math.Abs(r.Cost.USD()-s.usd) > 1e-8 || r.Unpriced > 0 {
					t.Fatalf("charged %v (%d unpriced), %v; want $%.9f", r.Cost, r.Unpriced, err, s.usd)
				}
				if p.reserved.Cost < r.Cost || p.reserved.Tokens < r.Tokens {
					t.Errorf("reserved %+v for a bill of %v and %d tokens", p.reserved, r.Cost, r.Tokens)
				}
				if b, _ := p.ledger.Balance(t.Context()); b.Charged().Cost != r.Cost || b.Reserved != (budget.Amount{}) {
					t.Errorf("the ledger holds %+v", b)
				}
				tight := *ample
				tight.USD = max(s.usd*0.99, 1e-9)
				if p, _, err := s.buy(t, &tight); (len(p.got) > 0) != (s.usd == 0) {
					t.Errorf("a budget of $%v saw %d requests: %v", tight.USD, len(p.got), err)
				}
			})
		}
	}
}

func TestBilledEndpointsPassUnchangedAndAreNeverFree(t *testing.T) {
	for name, s := range endpointSales {
		for _, limits := range []*budget.Limits{nil, {Tokens: 10_000_000}} {
			p, r, err := s.buy(t, limits)
			if err != nil || len(p.got) != 1 || p.got[0] != s.request {
				t.Errorf("%s under %+v: %v, and %d requests", name, limits, err, len(p.got))
			}
			if limits != nil && (len(r.Log) != 1 || r.Log[0].Charge == task.Free || r.Log[0].Priced) {
				t.Errorf("%s: the receipt has %+v", name, r.Log)
			}
		}
	}
}

func wantRefusal(t *testing.T, s sale, limits *budget.Limits, words ...string) {
	t.Helper()
	p, _, err := s.buy(t, limits)
	if b, ok := policy.AsBlocker(err); !ok || b.Stop != policy.StopBudget || len(p.got) > 0 {
		t.Fatalf("got %v after %d requests, want a budget stop before any", err, len(p.got))
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("%q does not say %q", err, word)
		}
	}
}

func TestMissingRateIsNotFree(t *testing.T) {
	limits := dollars(t, 1000)
	for lacks, s := range map[string]sale{
		"budget.Output":         chatSale("half", "", "", "", 0),
		"budget.Input":          chatSale("dall-e-3", "", "", "", 0),
		"budget.AudioInput":     chatSale("bare", audioPart, "", "", 0),
		"budget.AudioOutput":    chatSale("bare", `"modalities":["audio"],`, "", "", 0),
		"priority":              chatSale("bare", `"service_tier":"priority",`, "", "", 0),
		"fast":                  claudeSale("bare", `"speed":"fast",`, `"input_tokens":1`, 0),
		"budget.HourCacheWrite": claudeSale("bare", hourCache, `"input_tokens":1`, 0),
		"budget.CacheWrite":     claudeSale("bare", `"cache_control": {"type":"ephemeral"},`, `"input_tokens":1`, 0),
		"optimized":             claudeSale("bare", `"performanceConfig":{"latency":"optimized"},`, `"input_tokens":1`, 0),
		"budget.ImageOutput":    geminiSale("gemini-bare-image", "", imageTokens, 0),
		"budget.ImageInput":     formSale("/images/edits", "painter", "{}", 0),
		"budget.Searches":       claudeSale("bare", `"tools":[{"type":"web_search_20250305"}],`, `"input_tokens":1`, 0),
		"oracle":                claudeSale("bare", `"tools":[{"type":"advisor_20260301","model":"oracle"}],`, `"input_tokens":1`, 0),
		"budget.Images":         jsonSale(atOpenAI+"/images/generations", `{"model":"bare","prompt":"a kite"}`, "{}", 0),
		"budget.Pages":          jsonSale("https://api.mistral.ai/v1/ocr", `{"model":"bare"}`, "{}", 0),
	} {
		t.Run(lacks, func(t *testing.T) {
			wantRefusal(t, s, limits, lacks, "Prices")
			if _, r, err := s.buy(t, &budget.Limits{Tokens: 10_000_000, Prices: limits.Prices}); err != nil || r.Log[0].Priced {
				t.Errorf("with no cap on money: %v, and %+v", err, r.Log)
			}
		})
	}
}

func TestUnaskedExtraWithNoRateIsChargedAtAPremium(t *testing.T) {
	for name, s := range map[string]sale{
		"cache writes": claudeSale("bare", "", `"input_tokens":10,"cache_creation_input_tokens":990,"cache_creation":{"ephemeral_1h_input_tokens":900}`,
			10*1e-6+90*1.25e-6+900*2e-6+100*2e-6),
		"priority":         chatSale("bare", "", `"service_tier":"priority",`, "", (1000*1e-6+100*2e-6)*2.5),
		"prepaid priority": claudeSale("bare", "", `"input_tokens":1000,"service_tier":"priority"`, 1000*1e-6+100*2e-6),
	} {
		if _, r, err := s.buy(t, dollars(t, 1)); err != nil || math.Abs(r.Cost.USD()-s.usd) > 1e-8 {
			t.Errorf("%s: charged %v, %v; want $%.9f", name, r.Cost, err, s.usd)
		}
	}
}

func TestUnboundedWorkNeedsAPriceOrAnExemption(t *testing.T) {
	batch := jsonSale(atOpenAI+"/batches", `{"input_file_id":"file-1"}`, `{"id":"batch_1"}`, 0)
	wantRefusal(t, batch, &budget.Limits{Tokens: 1_000_000}, "/batches", "Exempt")
	wantRefusal(t, batch, dollars(t, 1000), "/batches", "Exempt", "budget.Requests")

	flat := budget.Prices{"/batches": {Per: map[budget.Unit]float64{budget.Requests: 5}}}
	if _, r, err := batch.buy(t, &budget.Limits{USD: 10, Prices: flat}); err != nil || r.Unknown.Cost != budget.Dollars(5) {
		t.Errorf("at a flat price: %v, and %+v unknown", err, r.Unknown)
	}
	wantRefusal(t, batch, &budget.Limits{USD: 4, Prices: flat}, "$5.00")
	for _, limits := range []*budget.Limits{nil, {Tokens: 1, USD: 1, Exempt: []string{"/batches"}}} {
		if _, r, err := batch.buy(t, limits); err != nil || limits != nil && r.UnknownAttempts != 1 {
			t.Errorf("under %+v: %v, and %d unknown attempts", limits, err, r.UnknownAttempts)
		}
	}
	shop := jsonSale("https://shop.example/batches", `{"orders":[1]}`, `{}`, 0)
	if _, r, err := shop.buy(t, &budget.Limits{Tokens: 1}); err != nil || r.UnknownAttempts != 0 {
		t.Errorf("another service's batch: %v, and %d unknown attempts", err, r.UnknownAttempts)
	}
}

func TestCompressedCallIsNotFree(t *testing.T) {
	p := &till{}
	req, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, "https://one.example/v1/chat/completions", strings.NewReader("\x1f\x8b"))
	req.Header.Set("Content-Encoding", "gzip")
	_, err := chattest.Send(transport.New(transport.Config{Base: p, Budget: budget.New(budget.Config{Limits: budget.Limits{Tokens: 1000}})}), req)
	if b, ok := policy.AsBlocker(err); !ok || b.Stop != policy.StopBudget || len(p.got) > 0 {
		t.Errorf("got %v after %d requests", err, len(p.got))
	}
}

func TestUnreadMessageIsNotFree(t *testing.T) {
	tests := map[string]struct {
		url, body, encoding, version string
		billed                       bool
	}{
		"compressed":          {atAnthropic + "/messages", "\x1f\x8b", "gzip", "2023-06-01", true},
		"with no model":       {"http://127.0.0.1:8080/v1/messages", `{"max_tokens":9,"messages":[]}`, "", "2023-06-01", true},
		"to a chat service":   {"https://chat.example/v1/messages", `{"text":"Hi"}`, "", "", false},
		"to OpenAI's threads": {atOpenAI + "/threads/t/messages", `{"role":"user","content":"Hi"}`, "", "", false},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			send := func(limits budget.Limits) (*till, *task.Receipt, error) {
				p := &till{sale: sale{reply: `{"usage":{"input_tokens":5,"cache_read_input_tokens":700,"output_tokens":9}}`}}
				r, err := task.Run(t.Context(), task.Spec{Budget: limits}, func(ctx context.Context) error {
					req, _ := http.NewRequestWithContext(ctx, http.MethodPost, tt.url, strings.NewReader(tt.body))
					req.Header = http.Header{"Content-Encoding": {tt.encoding}, "Anthropic-Version": {tt.version}}
					_, err := chattest.Send(transport.New(transport.Config{Base: p}), req)
					return err
				})
				return p, r, err
			}
			p, _, err := send(budget.Limits{Tokens: 1000})
			if b, stopped := policy.AsBlocker(err); tt.billed != (stopped && b.Stop == policy.StopBudget) || tt.billed != (len(p.got) == 0) {
				t.Errorf("under a budget: %v after %d requests", err, len(p.got))
			}
			if _, r, err := send(budget.Limits{}); err != nil || tt.billed != (r.Tokens == 714) {
				t.Errorf("with no budget: %v, and %d tokens used", err, r.Tokens)
			}
		})
	}
}

func TestChatWithCapitalsIsNotFree(t *testing.T) {
	s := jsonSale("https://one.example/v1/chat/completions", `{"Model":"m","Messages":[{"Role":"user","Content":"Hi"}]}`, "{}", 0)
	wantRefusal(t, s, &budget.Limits{Tokens: 1000})
}

func TestMessageBatchStaysChargedUntilItIsSettled(t *testing.T) {
	one := `{"custom_id":"a","params":{"model":"sage","max_tokens":1000,"messages":[{"role":"user","content":"Hi"}]}}`
	batch := jsonSale(atAnthropic+"/messages/batches", `{"requests":[`+one+`,`+one+`]}`, `{"id":"msgbatch_1"}`, 0)
	wantRefusal(t, batch, &budget.Limits{Tokens: 2000, RepairShare: -1})
	_, r, err := batch.buy(t, dollars(t, 1))
	if usd := r.Unknown.Cost.USD(); err != nil || usd < 2000*1.25e-5 || usd > 0.03 {
		t.Fatalf("%v, and %+v unknown", err, r.Unknown)
	}
	if _, err := r.Settle(t.Context(), r.Log[0].ID, budget.Usage{Input: 20, Output: 100}); err != nil || r.Cost != budget.Dollars(20*2.5e-6+100*1.25e-5) {
		t.Errorf("settled at %v, %v", r.Cost, err)
	}
}

func TestStreamWithoutUsageStaysCharged(t *testing.T) {
	s := jsonSale("https://api.cohere.com/v2/chat", `{"model":"bare","stream":true,"max_tokens":500}`, "data: {}\n\n", 0).answers("text/event-stream")
	if _, r, err := s.buy(t, &budget.Limits{Tokens: 1000}); err != nil || r.Unknown.Tokens < 500 {
		t.Errorf("%v, and %+v unknown", err, r.Unknown)
	}
}

func TestUncappedEndpointReservesTheModelsLimit(t *testing.T) {
	limits := &budget.Limits{Tokens: 100_000, Prices: budget.Prices{"text": {MaxOutput: 128_000}, "bare": {MaxOutput: 4000}}}
	wantRefusal(t, endpointSales["compaction"], limits)
	if p, _, err := endpointSales["Cohere chat"].buy(t, limits); err != nil || p.reserved.Tokens < 4000 || p.reserved.Tokens > 4200 {
		t.Errorf("%v, with %+v reserved", err, p.reserved)
	}
}

func TestTwoTransportsChargeAnEndpointOnce(t *testing.T) {
	for _, name := range []string{"seconds", "Cohere events"} {
		s, ledger := endpointSales[name], budget.New(budget.Config{Limits: *dollars(t, 10)})
		rt := transport.New(transport.Config{Budget: ledger, Base: transport.New(transport.Config{Base: &till{sale: s}})})
		req, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, s.url, io.MultiReader(strings.NewReader(s.request)))
		req.Header.Set("Content-Type", s.requestType)
		resp, err := rt.RoundTrip(req)
		if err != nil {
			t.Fatal(err)
		}
		_, _ = io.Copy(io.Discard, resp.Body)
		_ = resp.Body.Close()
		if b, _ := ledger.Balance(t.Context()); math.Abs(b.Charged().Cost.USD()-s.usd) > 1e-8 || b.Reserved != (budget.Amount{}) {
			t.Errorf("%s: the ledger holds %+v, want $%v", name, b, s.usd)
		}
	}
}

func TestAbandonedStreamIsSettledByItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, ledger := endpointSales["Cohere events"], budget.New(budget.Config{Limits: budget.Limits{Tokens: 100_000}})
		ctx, cancel := context.WithCancel(t.Context())
		req, _ := http.NewRequestWithContext(ctx, http.MethodPost, s.url, strings.NewReader(s.request))
		resp, err := transport.New(transport.Config{Budget: ledger, Base: &till{sale: s}}).RoundTrip(req)
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		cancel()
		synctest.Wait()
		if b, _ := ledger.Balance(t.Context()); b.Unknown.Tokens < 32_768 || b.Reserved != (budget.Amount{}) {
			t.Errorf("the ledger holds %+v", b)
		}
	})
}

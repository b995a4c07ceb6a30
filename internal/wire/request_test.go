package wire

import (
	"encoding/json"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"unicode/utf8"
)

func mustURL(t testing.TB, s string) *url.URL {
	t.Helper()
	u, err := url.Parse(s)
	if err != nil {
		t.Fatal(err)
	}
	return u
}

func mustRead(t testing.TB, target, body string) *Request {
	t.Helper()
	var r Request
	u := mustURL(t, target)
	if !r.Read(Match(http.MethodPost, u.Path), u, []byte(body)) {
		t.Fatalf("%s %.100s is not a model call", target, body)
	}
	return &r
}

const (
	chatPath      = "/v1/chat/completions"
	geminiPath    = "/v1beta/models/g:generateContent"
	vertexPlace   = "/v1/projects/p/locations/l/publishers"
	anthropicPath = "/v1/messages"
	responsesPath = "/v1/responses"
)

func TestReadRequest(t *testing.T) {
	for _, c := range []struct {
		path, body string
		want       Request
	}{
		{chatPath, `{"model":"m","max_tokens":5,"n":3,"stream":true}`, Request{Format: OpenAIChat, Cap: 15, Choices: 3, Stream: true}},
		{chatPath + "/", `{"model":"x","mod\u0065l":"m","max_completion_tokens":7,"store":true}`, Request{Format: OpenAIChat, Cap: 7}},
		{chatPath, `{"model":"m","max_tokens":1e30,"n":99999999999999999999}`, Request{Format: OpenAIChat, Cap: maxTokens * maxChoices, Choices: maxChoices}},
		{chatPath, `{"model":"m","max_tokens":-1,"n":0}`, Request{Format: OpenAIChat}},
		{"/openai/deployments/m/chat/completions", `{"messages":[]}`, Request{Format: OpenAIChat}},
		{"/v1/completions", `{"model":"m","prompt":["a","b"],"max_tokens":5,"best_of":2}`, Request{Format: OpenAICompletions, Cap: 20, Choices: 4}},
		{"/v1/completions", `{"model":"m","prompt":[1,2,3],"max_tokens":5}`, Request{Format: OpenAICompletions, Cap: 5}},
		{"/v1/embeddings", `{"model":"m","input":"a"}`, Request{Format: OpenAIEmbeddings}},
		{responsesPath, `{"model":"m","previous_response_id":"r","conversation":null,"background":false}`, Request{Format: OpenAIResponses}},
		{responsesPath, `{"model":"m","conversation":{"id":"c"}}`, Request{Format: OpenAIResponses, Write: true}},
		{responsesPath, `{"model":"m","background":true}`, Request{Format: OpenAIResponses, Write: true}},
		{responsesPath, `{"model":"m","tools":[{"type":"function"},{"type":"mcp"}]}`, Request{Format: OpenAIResponses, Write: true}},
		{responsesPath, `{"model":"m","tools":[{"name":"mcp","parameters":{"type":"mcp"}}]}`, Request{Format: OpenAIResponses}},
		{"/messages", `{"model":"m","messages":[{}],"max_tokens":9}`, Request{Format: Anthropic, Cap: 9}},
		{anthropicPath, `{"model":"m","mcp_servers":[{"url":"u"}]}`, Request{Format: Anthropic, Write: true}},
		{vertexPlace + "/anthropic/models/m:streamRawPredict", `{}`, Request{Format: Anthropic, Stream: true}},
		{vertexPlace + "/google/models/m:streamGenerateContent", `{"generationConfig":{"maxOutputTokens":4,"candidateCount":2}}`, Request{Format: Gemini, Stream: true, Cap: 8, Choices: 2}},
		{"/v1beta/models/m:generateContent", `{"model":"models/m","generation_config":{"max_output_tokens":"4"}}`, Request{Format: Gemini, Cap: 4}},
		{"/v1beta/models/m:batchEmbedContents", `{}`, Request{Format: GeminiEmbed}},
		{vertexPlace + "/google/models/text-embedding-005:predict", `{}`, Request{Format: GeminiEmbed, Model: "text-embedding-005"}},
		{"/v1beta/interactions", `{"agent":"m","input":"a","background":true}`, Request{Format: Interactions, Write: true}},
		{"/api/chat", `{"model":"m","options":{"num_predict":6}}`, Request{Format: OllamaChat, Stream: true, Cap: 6}},
		{"/api/generate", `{"model":"m","stream":false}`, Request{Format: OllamaGenerate}},
		{"/api/embed", `{"model":"m"}`, Request{Format: OllamaEmbed}},
		{"/model/arn:aws:bedrock:r:1:inference-profile%2Fm/converse-stream", `{"inferenceConfig":{"maxTokens":3}}`, Request{Format: BedrockConverse, Model: "arn:aws:bedrock:r:1:inference-profile/m", Stream: true, Cap: 3}},
		{"/model/m/invoke", `{"max_gen_len":3}`, Request{Format: BedrockInvoke, Cap: 3}},
		{"/model/titan-embed/invoke", `{}`, Request{Format: BedrockEmbed, Model: "titan-embed"}},
	} {
		got := *mustRead(t, c.path, c.body)
		got.Input, got.Kind = 0, 0
		if c.want.Choices = max(c.want.Choices, 1); c.want.Model == "" {
			c.want.Model = "m"
		}
		if got != c.want {
			t.Errorf("%s %s:\ngot  %+v\nwant %+v", c.path, c.body, got, c.want)
		}
	}
}

func TestNotModelCalls(t *testing.T) {
	const call = `{"model":"m","messages":[{}],"input":"a","max_tokens":1}`
	for _, c := range [][2]string{
		{"/v1/messages/count_tokens", call}, {"/v1/messages/batches", call}, {"/v1/responses/r/cancel", call},
		{"/v1/responses/input_tokens", call}, {"/v1beta/models/m:countTokens", call}, {"/api/pull", call},
		{vertexPlace + "/anthropic/models/count-tokens:rawPredict", call}, {"/model/m/count-tokens", call},
		{"/functions/f/invoke", call}, {"/embed/invoke", call},
		{anthropicPath, `{"to":"+15550100","text":"\"model\":\"m\"","meta":{"model":"m"}}`},
		{"/messages", `{"model":"Corolla","text":"ready"}`}, {"/crm/interactions", `{"agent":"a"}`},
		{"/deployments/7/responses", `{"ok":true}`}, {chatPath, `{"model":7}`}, {chatPath, `model=m`}, {chatPath, ``},
	} {
		var r Request
		if r.Read(Match(http.MethodPost, c[0]), mustURL(t, c[0]), []byte(c[1])) {
			t.Errorf("%s %s is read as %+v", c[0], c[1], r)
		}
	}
	if f := Match(http.MethodGet, chatPath); f != 0 {
		t.Errorf("a GET is %v", f)
	}
}

func TestEveryFormatIsDescribed(t *testing.T) {
	for i, spec := range formats[1:] {
		f, h := Format(i+1), http.Header{}
		f.SetCredential(h, "key")
		if f.String() == "" || f.Operation() == "" || len(h) != 1 || len(spec.fields) > maxFields {
			t.Errorf("format %d: %q, %q, %v, %d fields", f, f, f.Operation(), h, len(spec.fields))
		}
	}
}

func TestMediaIsNotCountedByItsBytes(t *testing.T) {
	const size = 2 << 20
	blob := randomBase64(size)
	for _, c := range [][2]string{
		{chatPath, `{"model":"m","messages":[{"content":[{"image_url":{"url":"data:image/png;base64,@"}}]}]}`},
		{chatPath, `{"model":"m","messages":[{"content":[{"input_audio":{"data":"@"}}]}]}`},
		{responsesPath, `{"model":"m","input":[{"content":[{"image_url":"data:image/png;base64,@"},{"file_data":"@"}]}]}`},
		{anthropicPath, `{"model":"m","messages":[{"content":[{"source":{"type":"base64","data":"@"}}]}]}`},
		{geminiPath, `{"contents":[{"parts":[{"inlineData":{"data":"@","mimeType":"image/png"}}]}]}`},
		{"/v1beta/interactions", `{"model":"m","input":[{"type":"image","data":"@"}]}`},
		{"/api/chat", `{"model":"m","messages":[{"images":["@","@"]}]}`},
		{"/api/generate", `{"model":"m","prompt":"a","images":["@"]}`},
		{"/model/m/converse", `{"messages":[{"content":[{"image":{"source":{"bytes":"@"}}}]}]}`},
		{"/model/m/invoke", `{"messages":[{"content":[{"source":{"data":"@"}}]}]}`},
		{"/model/embed/invoke", `{"inputImage":"@"}`},
	} {
		if r := mustRead(t, c[0], strings.ReplaceAll(c[1], "@", blob)); r.Input < 1000 || r.Input > 4000 {
			t.Errorf("%s %s: %d tokens", c[0], c[1], r.Input)
		}
	}
	for kind, body := range chatBodies(size) {
		if r := mustRead(t, chatPath, string(body)); kind != "base64" && r.Input < size/6 {
			t.Errorf("%s: only %d tokens", kind, r.Input)
		}
	}
}

func TestReadKeepsNothingAndAllocatesOnce(t *testing.T) {
	u := mustURL(t, chatPath)
	for kind, body := range chatBodies(64 << 10) {
		var r Request
		allocs := testing.AllocsPerRun(10, func() { r.Read(Match(http.MethodPost, u.Path), u, body) })
		if clear(body); allocs > 1 || r.Model != "gpt-4o-mini" {
			t.Errorf("%s: %v allocations, model %q", kind, allocs, r.Model)
		}
	}
}

func TestNeeds(t *testing.T) {
	tools, images, strict, state := Needs{Tools: true}, Needs{Images: true}, Needs{StrictOutput: true}, Needs{ProviderState: true}
	for _, c := range []struct {
		path, members string
		want          Needs
	}{
		{chatPath, `"tools":[],"messages":[{"content":"\"image_url\":1","images":[]}],"response_format":{"type":"json_object"}`, Needs{}},
		{chatPath, `"tools":[{"function":{"parameters":{"properties":{"file_id":{"type":"image"}}}}}]`, tools},
		{chatPath, `"tools":[{"function":{"strict":true}}]`, Needs{Tools: true, StrictOutput: true}},
		{chatPath, `"response_format":{"json_schema":{"strict":true}}`, strict},
		{chatPath, `"messages":[{"content":[{"type":"image_url"}]}]`, images},
		{chatPath, `"messages":[{"content":[{"file":{"file_id":"f"}}]}]`, state},
		{responsesPath, `"previous_response_id":"r"`, state},
		{responsesPath, `"input":[{"encrypted_content":"e"}]`, state},
		{responsesPath, `"text":{"format":{"strict":true}}`, strict},
		{responsesPath, `"tools":[{"vector_store_ids":["v"]}]`, Needs{Tools: true, ProviderState: true}},
		{anthropicPath, `"messages":[{"content":[{"type":"thinking","signature":"s"}]}]`, state},
		{anthropicPath, `"messages":[{"content":[{"type":"tool_use","input":{"file_id":"f"}}]}]`, Needs{}},
		{anthropicPath, `"output_config":{"format":{"type":"json_schema"}}`, strict},
		{geminiPath, `"cachedContent":"c"`, state},
		{geminiPath, `"contents":[{"parts":[{"thoughtSignature":"s"}]}]`, state},
		{geminiPath, `"contents":[{"parts":[{"inlineData":{"mimeType":"image/png"}}]}]`, images},
		{geminiPath, `"generationConfig":{"responseJsonSchema":{"type":"object"}}`, strict},
		{geminiPath, `"generation_config":{"response_schema":{"type":"object"}}`, strict},
		{"/api/generate", `"images":["i"],"format":"json"`, images},
		{"/api/chat", `"format":{"type":"object"}`, strict},
		{"/model/m/converse", `"toolConfig":{"tools":[{}]},"messages":[{"content":[{"image":{"format":"png"}}]}]`, Needs{Tools: true, Images: true}},
	} {
		body := `{"model":"m",` + c.members + `}`
		if got := mustRead(t, c.path, body).Needs([]byte(body)); got != c.want {
			t.Errorf("%s %s: got %+v, want %+v", c.path, body, got, c.want)
		}
	}
}

func FuzzRequest(f *testing.F) {
	f.Add([]byte(`{"messages":[{"model":"no","content":["]"]}],"mod\u0065l":"m","stream":true,"max_tokens":5}`), uint8(1))
	f.Add([]byte(`{"model":"a","max_tokens":9,"model":"b","max_tokens":null,"tools":[{"type":"mcp"}]}`), uint8(4))
	f.Add([]byte(`{"contents":[],"generationConfig":{"maxOutputTokens":1},"options":null}`), uint8(6))
	u := &url.URL{Path: anthropicPath}
	f.Fuzz(func(t *testing.T, body []byte, format uint8) {
		var r Request
		r.Read(Format(int(format)%len(formats)), u, body)
		r.Needs(body)
		if capped := r.WithCap(body, 1); r.Input < 0 || r.Cap < 0 || json.Valid(capped) != json.Valid(body) {
			t.Fatalf("%+v, capped as %q", r, capped)
		}

		var members map[string]json.RawMessage
		if json.Unmarshal(body, &members) != nil || !utf8.Valid(body) {
			return
		}
		var model string
		var limit json.Number
		_ = json.Unmarshal(members["model"], &model)
		_ = json.Unmarshal(members["max_tokens"], &limit)
		called := r.Read(Anthropic, u, body)
		if called != (model != "") || r.Model != model || r.Stream != (string(members["stream"]) == "true") {
			t.Fatalf("%q is read as %+v", body, r)
		}
		if n, err := limit.Int64(); err == nil && r.Cap != min(max(n, 0), maxTokens) {
			t.Fatalf("%q has the cap %d", body, r.Cap)
		}
	})
}

package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/retrywise-go/retrywise/budget"
)

// errFailed stands for any *Failed in a table.
var errFailed = errors.New("failed")

func verdictOf(err error) error {
	if _, ok := errors.AsType[*Failed](err); ok {
		return errFailed
	}
	return err
}

// cachedUsage is what most fixtures report, each in its provider's own terms.
var cachedUsage = budget.Usage{Input: 100, CacheRead: 60, Output: 30, Reasoning: 20}

const (
	chatUsage      = `{"prompt_tokens":100,"completion_tokens":30,"total_tokens":130,"prompt_tokens_details":{"cached_tokens":60},"completion_tokens_details":{"reasoning_tokens":20}}`
	responsesUsage = `{"input_tokens":100,"output_tokens":30,"input_tokens_details":{"cached_tokens":60},"output_tokens_details":{"reasoning_tokens":20}}`
	geminiUsage    = `{"promptTokenCount":100,"cachedContentTokenCount":60,"candidatesTokenCount":10,"thoughtsTokenCount":20,"totalTokenCount":130}`
	stepsUsage     = `{"total_input_tokens":100,"total_cached_tokens":60,"total_output_tokens":10,"total_thought_tokens":20}`
)

var plainReplies = []struct {
	format Format
	body   string
	want   Reply
}{
	{OpenAIChat, `{"error":null,"choices":[{"message":{"content":"{\"error\":1}"},"finish_reason":"length"}],"usage":` + chatUsage + `}`, Reply{Usage: cachedUsage, Capped: true}},
	{OpenAIChat, `{"choices":[{"message":{"tool_calls":[{"id":"1"}]},"finish_reason":"stop"}],"usage":{"prompt_tokens":5,"completion_tokens":1,"total_tokens":9,"cost":0.25}}`,
		Reply{Usage: budget.Usage{Input: 5, Output: 4, Cost: 25e7, HasCost: true}, AsksForTools: true}},
	{OpenAIChat, `{"choices":[{"finish_reason":"stop"}],"usage":{"prompt_tokens":5,"cost":0.01,"cost_details":{"upstream_inference_cost":0.2}}}`,
		Reply{Usage: budget.Usage{Input: 5, Cost: 21e7, HasCost: true}, Empty: true}},
	{OpenAIChat, `{"choices":[{"finish_reason":"stop"}],"usage":{"prompt_tokens":5,"cost":0.2,"cost_details":{"upstream_inference_cost":0.2}}}`,
		Reply{Usage: budget.Usage{Input: 5, Cost: 2e8, HasCost: true}, Empty: true}},
	{OpenAIChat, `{"choices":[{"message":{"tool_calls":[]},"finish_reason":"content_filter"}],"base_resp":{"status_code":0},"error":{"code":0,"message":""},"message":"ok","usage":{"prompt_tokens":5,"cost":-1}}`, Reply{Usage: budget.Usage{Input: 5}, Empty: true}},
	{OpenAIEmbeddings, `{"data":[{"embedding":[0.5,-1e-3]}],"usage":{"total_tokens":8}}`, Reply{Usage: budget.Usage{Input: 8}}},
	{OpenAIResponses, `{"status":"incomplete","incomplete_details":{"reason":"max_output_tokens"},"output":[{"type":"mcp_call","error":"e"},{"type":"function_call"}],"usage":` + responsesUsage + `}`, Reply{Usage: cachedUsage, Capped: true, AsksForTools: true}},
	{Anthropic, `{"content":[{"type":"tool_use","input":{"error":1}}],"usage":{"input_tokens":10,"cache_read_input_tokens":60,"cache_creation_input_tokens":30,"output_tokens":3}}`,
		Reply{Usage: budget.Usage{Input: 100, CacheRead: 60, CacheWrite: 30, Output: 3}, AsksForTools: true}},
	{Gemini, `{"candidates":[{"content":{"parts":[{"functionCall":{"name":"f"}}]},"finishReason":"STOP"}],"usageMetadata":` + geminiUsage + `}`, Reply{Usage: cachedUsage, AsksForTools: true}},
	{Gemini, `{"promptFeedback":{"blockReason":"SAFETY"},"usageMetadata":{"promptTokenCount":4}}`, Reply{Usage: budget.Usage{Input: 4}, Empty: true}},
	{GeminiEmbed, `{"predictions":[{"embeddings":{"statistics":{"token_count":3}}},{"embeddings":{"statistics":{"token_count":4}}}]}`, Reply{Usage: budget.Usage{Input: 7}}},
	{Interactions, `{"status":"completed","steps":[],"usage":` + stepsUsage + `}`, Reply{Usage: cachedUsage, Empty: true}},
	{OllamaChat, `{"message":{"content":"a"},"done":true,"done_reason":"length","prompt_eval_count":4,"eval_count":2}`, Reply{Usage: budget.Usage{Input: 4, Output: 2}, Capped: true}},
	{BedrockConverse, `{"output":{"message":{"content":[{"toolUse":{"name":"f"}}]}},"stopReason":"tool_use","usage":{"inputTokens":4,"cacheReadInputTokens":6,"outputTokens":2,"totalTokens":12}}`,
		Reply{Usage: budget.Usage{Input: 10, CacheRead: 6, Output: 2}, AsksForTools: true}},
	{BedrockInvoke, `{"generation":"a","prompt_token_count":4,"generation_token_count":2,"stop_reason":"length"}`, Reply{Usage: budget.Usage{Input: 4, Output: 2}, Capped: true}},
}

func TestPlainReplies(t *testing.T) {
	for _, c := range plainReplies {
		r, body := Request{Format: c.format}, []byte("\xEF\xBB\xBF\r\n\n"+c.body+"\n")
		c.want.HasUsage = true
		if got, err := r.ReadReply(nil, body); got != c.want || err != nil {
			t.Errorf("%s:\ngot  %+v, %v\nwant %+v", c.body, got, err, c.want)
		}
		if allocs := testing.AllocsPerRun(5, func() { _, _ = r.ReadReply(nil, body) }); allocs > 0 {
			t.Errorf("%s: %v allocations", c.body, allocs)
		}
		for n := range len(c.body) {
			if _, err := r.ReadReply(nil, []byte(c.body[:n])); !errors.Is(err, ErrCut) {
				t.Fatalf("%s: %v", c.body[:n], err)
			}
		}
		if got := play(&r, bytes.NewReader(body)); !errors.Is(got.err, io.EOF) || got.reply.Usage != c.want.Usage || got.bytes != string(body) {
			t.Errorf("%s as a stream: %+v", c.body, got)
		}
	}
}

func TestPlainVerdicts(t *testing.T) {
	for _, c := range []struct {
		format Format
		body   string
		want   error
	}{
		{OpenAIChat, `{"error":{"message":"m"}}`, errFailed},
		{OpenAIChat, `{"\u0065rror":"m"}`, errFailed},
		{OpenAIChat, `[{"error":{"code":429}}]`, errFailed},
		{OpenAIChat, `{"choices":[{"error":{"code":502}}]}`, errFailed},
		{OpenAIChat, `{"choices":[{"finish_reason":"error"}]}`, errFailed},
		{OpenAIChat, `{"choices":null,"base_resp":{"status_code":1008}}`, errFailed},
		{OpenAIChat, `{"object":"error"}`, errFailed},
		{OpenAIChat, `{"code":500,"msg":"m"}`, errFailed},
		{OpenAIResponses, `{"status":"failed","output":[]}`, errFailed},
		{OpenAIResponses, `{"status":"queued","output":[],"usage":null}`, nil},
		{OpenAIChat, "<!doctype html>\n<p>Sign in", ErrMalformed},
		{OpenAIChat, "Bad Gateway", ErrMalformed},
		{OpenAIChat, `{"choices":[}`, ErrMalformed},
		{OpenAIChat, `{"id":1}<p>`, ErrMalformed},
		{OpenAIChat, "\n\n", ErrCut},
		{OpenAIChat, ": keep-alive\n\n" + smallReply, nil},
		{OllamaChat, `{"message":{"content":""},"done":false}`, ErrCut},
		{OpenAIEmbeddings, `[[0.5]]`, nil},
		{BedrockInvoke, "\x89PNG\r\n", nil},
		{BedrockInvoke, `{"message":"an answer","score":1}`, nil},
		{BedrockInvoke, `[1,`, ErrCut},
	} {
		r := Request{Format: c.format}
		if _, err := r.ReadReply(nil, []byte(c.body)); !errors.Is(verdictOf(err), c.want) {
			t.Errorf("%q: got %v, want %v", c.body, err, c.want)
		}
	}
}

func TestUsageThatIsNotBelieved(t *testing.T) {
	for _, usage := range []string{
		`null`, `{}`, `"many"`, `{"prompt_tokens":0,"completion_tokens":0}`,
		`{"prompt_tokens":5,"completion_tokens":-1}`, `{"prompt_tokens":9223372036854775807,"completion_tokens":1}`,
	} {
		r := Request{Format: OpenAIChat}
		got, err := r.ReadReply(nil, []byte(`{"choices":[{"message":{"content":"`+sentence+`"}}],"usage":`+usage+`}`))
		if err != nil || got.HasUsage || got.Usage.Tokens() != 0 || got.Delivered < 15 || got.Delivered > 30 {
			t.Errorf("%s: %+v, %v", usage, got, err)
		}
	}
}

func TestBedrockCountHeaders(t *testing.T) {
	h := http.Header{}
	h.Set("x-amzn-bedrock-input-token-count", "4")
	h.Set("x-amzn-bedrock-output-token-count", "2")
	r := Request{Format: BedrockInvoke}
	if got, err := r.ReadReply(h, []byte("words")); err != nil || !got.HasUsage || got.Usage != (budget.Usage{Input: 4, Output: 2}) {
		t.Errorf("%+v, %v", got, err)
	}
}

func corpusFile(t *testing.T, name string) string {
	corpus := os.Getenv("RETRYWISE_CORPUS")
	if corpus == "" {
		t.Skip("RETRYWISE_CORPUS is not set")
	}
	b, err := os.ReadFile(filepath.Join(corpus, name))
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(b), "\r\n", "\n")
}

func TestLlamaServerCaptures(t *testing.T) {
	for name, reports := range map[string]bool{
		"chat_plain": true, "chat_n2": true, "chat_max_completion_tokens": true, "chat_stream": false,
		"chat_stream_include_usage": true, "chat_n2_stream_include_usage": true,
		"messages_plain": true, "messages_stream": true, "responses_plain": true, "responses_stream": true,
	} {
		line, body, _ := strings.Cut(corpusFile(t, "llama-server/"+name+".request.txt"), "\n")
		r := mustRead(t, strings.Fields(line)[1], body)
		_, answer, _ := strings.Cut(corpusFile(t, "llama-server/"+name+".http"), "\n\n")

		reply, err := r.ReadReply(nil, []byte(answer))
		if err != nil || r.Cap != 4*r.Choices || r.Stream != strings.Contains(name, "stream") {
			t.Errorf("%s: %+v, %v", name, r, err)
		}
		if u := reply.Usage; reply.HasUsage != reports || reports && (u.Input != 33 || u.Output != 4) || !reports && reply.Delivered < 4 {
			t.Errorf("%s: %+v", name, reply)
		}
	}
}

func TestReportedErrorsInsideA200(t *testing.T) {
	var checked int
	for line := range strings.Lines(corpusFile(t, "errors.jsonl")) {
		var c struct {
			ID, URL, Body string
			Status        int
		}
		if err := json.Unmarshal([]byte(line), &c); err != nil {
			t.Fatal(err)
		}
		if c.Status != http.StatusOK {
			continue
		}
		checked++
		r := Request{Format: Match(http.MethodPost, mustURL(t, c.URL).Path)}
		_, plain := r.ReadReply(nil, []byte(c.Body))
		streamed := play(&r, strings.NewReader(c.Body)).err
		if r.Format == 0 || !errors.Is(verdictOf(plain), errFailed) || !errors.Is(verdictOf(streamed), errFailed) {
			t.Errorf("%s (%v): %v, and streamed %v", c.ID, r.Format, plain, streamed)
		}
	}
	if checked == 0 {
		t.Error("the corpus has no error inside a 200")
	}
}

func FuzzReadReply(f *testing.F) {
	for _, c := range plainReplies {
		f.Add([]byte(c.body), uint8(c.format))
	}
	for _, doc := range deepDocuments() {
		f.Add([]byte(doc), uint8(BedrockInvoke))
	}
	f.Fuzz(func(t *testing.T, body []byte, format uint8) {
		r := Request{Format: Format(int(format) % len(formats))}
		got, _ := r.ReadReply(nil, body)
		u := got.Usage
		if min(u.CacheRead, u.CacheWrite, u.Reasoning, int64(u.Cost), got.Delivered) < 0 || u.CacheRead+u.CacheWrite > u.Input || u.Reasoning > u.Output {
			t.Fatalf("%q: %+v", body, got)
		}
	})
}

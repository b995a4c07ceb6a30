package wire

import (
	"net/http"
	"strings"
	"testing"
)

func TestEndpointOf(t *testing.T) {
	for _, c := range []struct {
		request, agent, body string
		want                 Effect
	}{
		{"GET /v1/batches", "", "", Reads},
		{"DELETE /v1/images/edits", "", "", Writes},
		{"POST /v1/messages/count_tokens", "", "", Reads},
		{"POST /v1/projects/p/locations/l/publishers/anthropic/models/count-tokens:rawPredict", "", "", Reads},
		{"POST /v1/moderations", "", `{"input":"text"}`, Reads},
		{"POST /openai/deployments/d/images/generations", "", "", Generates},
		{"POST /v1beta/models/imagen-4:predict", "", "", Generates},
		{"POST /v2/rerank", "", `{"query":"q","documents":["a"]}`, Generates},
		{"POST /v1beta/decisions", "google-genai-sdk/1.0", `{}`, Generates},
		{"POST /v1/chat/completions", "", `{"messages":[]}`, Generates},
		{"POST /v1/responses", "OpenAI/Go 3", `{"prompt":{"id":"pmpt_1"}}`, Generates},
		{"POST /v1/embeddings", "OpenAI/Python 2", `{"input":"text"}`, Generates},
		{"POST /v1/responses", "OpenAI/Go 3", `{"prompt":{"id":"pmpt_1"},"conversation":"conv_1"}`, Writes},
		{"POST /v1/responses", "OpenAI/Go 3", "\x1f\x8b", Writes},
		{"POST /v1/chat/completions", "", `{"messages":[],"tools":[{"type":"mcp"}]}`, Writes},
		{"POST /v1/messages", "Anthropic/Go 1", `{"messages":[]}`, Generates},
		{"POST /v1/messages", "Anthropic/Go 1", "\x1f\x8b", Writes},
		{"POST /v1/messages/batches", "", "", Writes},
		{"POST /v1/files", "OpenAI/Go 3", "", Writes},

		// A tool's own service may use the same words.
		{"POST /posts/7/moderations", "", `{"action":"ban"}`, Writes},
		{"POST /v1/decisions", "", `{"approve":true}`, Writes},
		{"POST /v1/tokenize", "", `{"card":"4242"}`, Writes},
		{"POST /v1/chat", "", `{"text":"hello"}`, Writes},
		{"POST /todos/7/completions", "", `{}`, Writes},
		{"POST /v1/threads/t/messages", "OpenAI/Go 3", `{"role":"user"}`, Writes},
	} {
		method, path, _ := strings.Cut(c.request, " ")
		req := &http.Request{Method: method, URL: mustURL(t, path), Header: http.Header{"User-Agent": {c.agent}}}
		if strings.HasPrefix(c.agent, "Anthropic/") {
			req.Header.Set("Anthropic-Version", "2023-06-01")
		}
		if got := EndpointOf(req, []byte(c.body)).Effect; got != c.want {
			t.Errorf("%s %s: effect %d, want %d", c.request, c.body, got, c.want)
		}
	}
}

func TestNoEndpointIsHiddenByAnEarlierOne(t *testing.T) {
	for i := range endpoints {
		path := endpoints[i].within + endpoints[i].suffix
		if e, _ := findEndpoint(path); e != &endpoints[i] {
			t.Errorf("%s is taken by the row of %s", path, e.suffix)
		}
	}
}

package llmtest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// Request is a request as the provider understood it.
type Request struct {
	Seq    int       // 1 for the first request
	Time   time.Time // of arrival
	Format Format    // empty if the path is unknown
	Model  string
	Stream bool
	// MaxTokens is the output cap, or 0 if there is none.
	MaxTokens int64
	// Prompt is the text of the system prompt, the messages and the tool
	// results, joined by newlines.
	Prompt string
	// Key is the API key or bearer token, from a header or the query, or the
	// access-key ID of a SigV4 signature.
	Key string

	URL    *url.URL
	Header http.Header
	Body   []byte
}

// maxChoices is OpenAI's limit on n.
const maxChoices = 128

// options are the fields that any format's request may have. The formats give
// no name two meanings, so one struct reads them all. Prompts are trees of no
// fixed shape.
type options struct {
	Model         string `json:"model"`
	Agent         string `json:"agent"`
	Stream        *bool  `json:"stream"`
	N             int    `json:"n"`
	Encoding      string `json:"encoding_format"`
	Background    bool   `json:"background"`
	Conversation  any    `json:"conversation"`
	StreamOptions struct {
		IncludeUsage bool `json:"include_usage"`
	} `json:"stream_options"`

	MaxTokens           int64 `json:"max_tokens"`
	MaxCompletionTokens int64 `json:"max_completion_tokens"`
	MaxOutputTokens     int64 `json:"max_output_tokens"`
	Gemini              struct {
		Max int64 `json:"maxOutputTokens"`
	} `json:"generationConfig"`
	Interactions struct {
		Max int64 `json:"max_output_tokens"`
	} `json:"generation_config"`
	Ollama struct {
		Max int64 `json:"num_predict"`
	} `json:"options"`
	Converse struct {
		Max int64 `json:"maxTokens"`
	} `json:"inferenceConfig"`

	System             any   `json:"system"`
	Instructions       any   `json:"instructions"`
	GeminiSystem       any   `json:"systemInstruction"`
	InteractionsSystem any   `json:"system_instruction"`
	Messages           any   `json:"messages"`
	Contents           any   `json:"contents"`
	Content            any   `json:"content"`
	Input              any   `json:"input"`
	Prompt             any   `json:"prompt"`
	Requests           []any `json:"requests"`
}

// readCall always returns a call, and a problem too if no provider would serve it.
func readCall(r *http.Request, body []byte) (*call, *problem) {
	u := *r.URL
	c := &call{Request: Request{URL: &u, Header: http.Header{}, Body: body}}
	// In memory, nothing else puts a client's lower-case names into canonical form.
	for name, values := range r.Header {
		for _, v := range values {
			c.Header.Add(name, v)
		}
	}
	c.Key = credential(c.Header, c.URL)

	route, ok := findRoute(u.Path)
	if !ok || r.Method != http.MethodPost {
		c.endpoint = &openAIChat
		return c, &problem{status: http.StatusNotFound, message: fmt.Sprintf("llmtest does not serve %s %s", r.Method, u.Path)}
	}
	c.endpoint, c.Format = route.endpoint, route.endpoint.format
	o := &c.options
	if err := json.Unmarshal(body, o); err != nil {
		return c, &problem{cause: invalid, message: "The request body is not valid: " + err.Error()}
	}

	c.Model = cmp.Or(route.model(u.Path), o.Model, o.Agent)
	c.Stream = route.streams
	if o.Stream != nil && c.endpoint.stream != nil {
		c.Stream = *o.Stream
	}
	c.MaxTokens = max(0, cmp.Or(o.MaxCompletionTokens, o.MaxTokens, o.MaxOutputTokens,
		o.Gemini.Max, o.Interactions.Max, o.Ollama.Max, o.Converse.Max))
	c.Prompt = promptText([]any{o.System, o.Instructions, o.GeminiSystem, o.InteractionsSystem,
		o.Messages, o.Contents, o.Content, o.Input, o.Prompt, o.Requests})
	if o.N < 0 || o.N > maxChoices {
		return c, &problem{cause: invalid, message: fmt.Sprintf("n must be between 1 and %d.", maxChoices)}
	}
	return c, nil
}

func credential(h http.Header, u *url.URL) string {
	auth := h.Get("Authorization")
	if _, scope, signed := strings.Cut(auth, "Credential="); signed {
		id, _, _ := strings.Cut(scope, "/")
		return id
	}
	_, token, _ := strings.Cut(auth, " ")
	return cmp.Or(h.Get("X-Api-Key"), h.Get("X-Goog-Api-Key"), h.Get("Api-Key"), token, u.Query().Get("key"))
}

// textFields lead to text. Roles, IDs and media are under other names.
var textFields = []string{"text", "content", "parts", "output", "result", "toolResult", "functionResponse", "response"}

func promptText(tree any) string {
	return strings.Join(appendTexts(nil, tree), "\n")
}

func appendTexts(texts []string, tree any) []string {
	switch node := tree.(type) {
	case string:
		if node != "" {
			texts = append(texts, node)
		}
	case []any:
		for _, child := range node {
			texts = appendTexts(texts, child)
		}
	case map[string]any:
		for _, field := range textFields {
			texts = appendTexts(texts, node[field])
		}
	}
	return texts
}

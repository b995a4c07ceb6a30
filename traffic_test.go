package retrywise_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/retrywise-go/retrywise/internal/chattest"
	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/transport"
)

// The limits are high enough never to delay a call, so each pacer does its sums and no waiting.
const (
	requestsPerMinute = 1 << 40
	tokensPerMinute   = 1 << 52
)

var plainSizes = []int{1 << 10, 64 << 10, 1 << 20}

func sizeName(size int) string { return fmt.Sprintf("%dKB", size>>10) }

// shapes are the kinds of chat request. Each function returns one of about the size that it is given.
var shapes = []struct {
	name    string
	request func(size int) []byte
}{{"prose", prose}, {"chat", chat}, {"agent", agent}}

const sentence = `The "harbour" report lists 42 ships, and says which of them left before the storm.` + "\n"

// prose is one long message, with line breaks and quotes.
func prose(size int) []byte {
	return chattest.Chat{Prompt: strings.Repeat(sentence, size/(len(sentence)+3)), MaxTokens: 256}.Body()
}

// chat is many short messages.
func chat(size int) []byte {
	message := fmt.Sprintf(`{"role":"user","content":%q}`, sentence)
	return []byte(`{"model":"test-model","messages":[` + strings.Repeat(message+",", size/(len(message)+1)-1) + message + `],"max_tokens":256}`)
}

// agent is turns that call tools, with results of many lengths, and then the tools' definitions, unsorted.
func agent(size int) []byte {
	var tools []string
	for i := range min(2+size>>13, 20) {
		tools = append(tools, fmt.Sprintf(`{"type":"function","function":{"name":"read_%d","description":"Reads a file.",`+
			`"parameters":{"type":"object","properties":{"path":{"type":"string"}},"required":["path"]}}}`, (i+1)%2*100+i))
	}
	tail := `],"max_tokens":256,"tools":[` + strings.Join(tools, ",") + `]}`
	b := bytes.NewBufferString(`{"model":"test-model","messages":[{"role":"user","content":"Find the bug."}`)
	for i := 0; b.Len()+len(tail) < size-200; i++ {
		result := strings.Repeat("\tif n < len(s[i]) { // the café's \"till\" is short\n", 1+i*i%19)
		fmt.Fprintf(b, `,{"role":"assistant","tool_calls":[{"id":"call_%d","type":"function","function":`+
			`{"name":"read_1","arguments":"{\"path\":\"%[1]d.go\"}"}}]},{"role":"tool","tool_call_id":"call_%[1]d","content":%q}`, i, result)
	}
	return append(b.Bytes(), tail...)
}

// withStream returns the request, asking for a stream.
func withStream(body []byte) []byte {
	return append([]byte(`{"stream":true,"stream_options":{"include_usage":true},`), body[1:]...)
}

// A reply is what a provider answers to every request.
type reply struct {
	status      int
	contentType string
	body        []byte
}

const (
	replyStart = `{"id":"chatcmpl-1","object":"chat.completion","created":1767225600,"model":"test-model","choices":[`
	replyEnd   = `],"usage":{"prompt_tokens":260,"completion_tokens":8,"total_tokens":268}}`
	events     = "text/event-stream"
)

func jsonReply(status int, body string) reply { return reply{status, "application/json", []byte(body)} }

var (
	plainReply = jsonReply(http.StatusOK, replyStart+
		`{"index":0,"message":{"role":"assistant","content":"Eleven ships left before the storm."},"finish_reason":"stop"}`+replyEnd)
	toolReply = jsonReply(http.StatusOK, replyStart+`{"index":0,"message":{"role":"assistant","tool_calls":[{"id":"next","type":"function",`+
		`"function":{"name":"read_1","arguments":"{\"path\":\"main.go\"}"}}]},"finish_reason":"tool_calls"}`+replyEnd)
	// No rule knows this refusal, so every rule is tried.
	refusal = jsonReply(http.StatusBadRequest, `{"error":{"message":"An assistant message with 'tool_calls' must be followed by `+
		`tool messages responding to each 'tool_call_id'.","type":"invalid_request_error","param":"messages","code":null}}`)
)

// streamed returns a reply of n content events, as OpenAI sends them.
func streamed(n int) reply {
	start := "data: " + strings.Replace(replyStart, "chat.completion", "chat.completion.chunk", 1)
	return reply{http.StatusOK, events, []byte(strings.Repeat(start+`{"index":0,"delta":{"content":" word"},"finish_reason":null}],"usage":null}`+"\n\n", n) +
		start + `{"index":0,"delta":{},"finish_reason":"stop"}],"usage":null}` + "\n\n" + start + replyEnd + "\n\ndata: [DONE]\n\n")}
}

// answering returns a base transport that drains the request, and answers from memory.
func answering(r reply) http.RoundTripper {
	header := http.Header{"Content-Type": {r.contentType}}
	return chattest.Func(func(req *http.Request) (*http.Response, error) {
		_, err := io.Copy(io.Discard, req.Body)
		_ = req.Body.Close()
		return &http.Response{StatusCode: r.status, Header: header, ContentLength: int64(len(r.body)), Body: io.NopCloser(bytes.NewReader(r.body))}, err
	})
}

// ours returns a transport over base that paces both requests and tokens.
func ours(base http.RoundTripper, c transport.Config) *transport.Transport {
	c.Base, c.Pace = base, pace.Limits{RequestsPerMinute: requestsPerMinute, TokensPerMinute: tokensPerMinute}
	return transport.New(c)
}

// post builds a request, sends it and copies the reply to w. It returns the status.
func post(ctx context.Context, tb testing.TB, rt http.RoundTripper, url string, body []byte, w io.Writer) int {
	req, _ := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	req.Header.Set("Authorization", "Bearer "+chattest.Key)
	resp, err := rt.RoundTrip(req)
	if err != nil {
		tb.Error(err)
		return 0
	}
	defer resp.Body.Close()
	if _, err = io.Copy(w, resp.Body); err != nil {
		tb.Error(err)
	}
	return resp.StatusCode
}

// call makes a call that must succeed, and drops its reply.
func call(ctx context.Context, tb testing.TB, rt http.RoundTripper, body []byte) {
	if status := post(ctx, tb, rt, chattest.URL, body, io.Discard); status != http.StatusOK {
		tb.Errorf("got status %d", status)
	}
}

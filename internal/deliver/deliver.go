// Package deliver hands a stop to the client above the transport, in the one form that makes that
// client report it and try nothing more. The table of clients is in client.go.
package deliver

import (
	"bytes"
	"cmp"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/retrywise-go/retrywise/internal/classify"
	"github.com/retrywise-go/retrywise/internal/redact"
	"github.com/retrywise-go/retrywise/internal/wire"
	"github.com/retrywise-go/retrywise/policy"
)

// Header is set on each response that carries a stop. Its value is the Blocker's line.
const Header = classify.StopHeader

// A Reply is the provider's last reply.
type Reply struct {
	// Status is the reply's status. For an error inside a 2xx it is the status that the body names,
	// or else 0.
	Status int
	Header http.Header
	// Body is decompressed. It may be one raw event of a stream.
	Body []byte
	// Request is the body of the request, if it is known. A reply that repeats it loses its prose.
	Request []byte
}

// Stop returns what RoundTrip must return to report b. The format f is 0 for a request that is not a
// model call, and last is nil when no reply ended the call. A response is never a 2xx.
func Stop(req *http.Request, f wire.Format, b *policy.Blocker, last *Reply) (*http.Response, error) {
	c := clientOf(req)
	shown := show(req, cmp.Or(f, c.format, wire.OpenAIChat), b, last)
	resp := &http.Response{
		Status:     strings.TrimSpace(strconv.Itoa(shown.Status) + " " + http.StatusText(shown.Status)),
		StatusCode: shown.Status,
		Proto:      "HTTP/1.1",
		ProtoMajor: 1,
		ProtoMinor: 1,
		Header:     shown.Header,
		Request:    req,
	}
	err := &stopError{finalError: finalError{b}, resp: resp, body: shown.Body}

	var how way
	switch {
	case last == nil && f == 0:
		how = c.other
	case last == nil && !limited(b):
		how = c.noReply
	case c.wouldRetry(req, shown):
		how, err.fill = c.retried, c.fill
	default:
		how, err.fill = c.reply, c.fill
	}

	switch how {
	case asError:
		return nil, err
	case asFailingBody:
		return withBody(resp, shown.Body, err), nil
	default:
		return withBody(resp, shown.Body, nil), nil
	}
}

// Passes reports whether a final failure can go to the client as the provider sent it: an ordinary
// refusal of the request, which the client reports and does not retry.
func Passes(req *http.Request, last *Reply, class policy.Class) bool {
	switch class {
	case policy.Auth, policy.Invalid, policy.TooLarge, policy.Content:
	default:
		return false
	}
	switch last.Status {
	case http.StatusBadRequest, http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound,
		http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity:
	default:
		return false
	}
	// langchaingo's Ollama client reads only Ollama's own errors. To it a proxy's page is a syntax
	// error with no status, and an empty body is a success.
	if req.Header.Get("Accept") == "application/x-ndjson" && gjson.GetBytes(last.Body, "error").Str == "" {
		return false
	}
	return !Repeats(req, last)
}

// Repeats reports whether the client would send req again after this reply, in spite of
// x-should-retry: false. Such a reply must go through [Stop], even if req is not a model call. The
// reply's Body may be left out.
func Repeats(req *http.Request, last *Reply) bool { return clientOf(req).wouldRetry(req, last) }

// limited reports whether the provider's limit is what stopped the call. A call refused in the
// provider's stead is then shown as the 429 that it would have met.
func limited(b *policy.Blocker) bool {
	return b.Class.RateLimit() && b.Stop != policy.StopBudget
}

// staleHeaders describe the provider's body, or its hint, and we replace both.
var staleHeaders = [...]string{
	"Content-Encoding", "Transfer-Encoding", "Trailer", "Retry-After", "Retry-After-Ms", "X-Amz-Retry-After",
}

// show builds the reply that the client is shown.
func show(req *http.Request, f wire.Format, b *policy.Blocker, last *Reply) *Reply {
	shown := &Reply{Status: statusOf(req, b, last), Header: http.Header{}}
	var provider []byte
	if last != nil {
		provider = withoutQuotes(redact.Secrets(last.Body, wire.Secrets(req)), last.Request)
		if last.Header != nil {
			shown.Header = last.Header.Clone()
		}
	}
	line := b.Error()
	shown.Body = f.ErrorBody(shown.Status, b.Class, line, provider)

	h := shown.Header
	for _, name := range staleHeaders {
		h.Del(name)
	}
	h.Set("Content-Type", "application/json")
	h.Set("Content-Length", strconv.Itoa(len(shown.Body)))
	h.Set("X-Should-Retry", "false")
	h.Set(Header, line) // the line holds printable characters only
	if wait := time.Until(b.ReadyAt); wait > 0 {
		h.Set("Retry-After", strconv.FormatInt(int64((wait-1)/time.Second)+1, 10))
	}
	return shown
}

// statusByClass gives a status to an error that arrived inside a 2xx and names none.
var statusByClass = map[policy.Class]int{
	policy.Unavailable: http.StatusServiceUnavailable,
	policy.Truncated:   http.StatusBadGateway,
	policy.Auth:        http.StatusUnauthorized,
	policy.TooLarge:    http.StatusRequestEntityTooLarge,
}

func statusOf(req *http.Request, b *policy.Blocker, last *Reply) int {
	switch {
	case last != nil && last.Status >= http.StatusBadRequest:
		return last.Status
	case limited(b):
		return http.StatusTooManyRequests
	case last != nil && statusByClass[b.Class] != 0:
		return statusByClass[b.Class]
	case Proxied(req):
		return ProxyStatus(b)
	}
	// No client retries a 400.
	return http.StatusBadRequest
}

// withBody returns a copy of resp whose body is body, followed by end if that is not nil.
func withBody(resp *http.Response, body []byte, end error) *http.Response {
	out := *resp
	out.Body, out.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	if end != nil { // with no length, whoever copies the body passes each part on before it meets the error
		out.Body, out.ContentLength = io.NopCloser(io.MultiReader(out.Body, failingReader{end})), -1
	}
	return &out
}

type failingReader struct{ err error }

func (r failingReader) Read([]byte) (int, error) { return 0, r.err }

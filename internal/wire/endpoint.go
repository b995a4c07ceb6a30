package wire

import (
	"net/http"
	"strings"

	"github.com/retrywise-go/retrywise/internal/jsonscan"
)

// An Effect is what a request to an [Endpoint] does at the provider.
type Effect uint8

// The effects.
const (
	// Writes stores or starts something, so a second request would do it twice. It is the effect of
	// whatever is not known.
	Writes Effect = iota
	// Reads changes nothing and costs nothing.
	Reads
	// Generates changes nothing, but each request is billed. A model call's body can still make it a
	// write: see [Request.Write].
	Generates
)

// An Endpoint is a row of the table in endpoints.go: a POST to a path that ends in suffix and has
// within somewhere before that.
type Endpoint struct {
	suffix, within string
	Effect         Effect
	// bills is set if the endpoint is billed, and a request may be in no format that this package reads.
	bills billing

	// format is set if this package reads the endpoint's requests and replies.
	format  Format
	streams bool
	// common is set if other kinds of service use a format's path, so that naming a model is not
	// proof enough of a model call.
	common bool
	// proof is set if other kinds of service may use a path that has no format. A request that no
	// provider's SDK has sent must then have this member, since a tool's write must never be repeated.
	proof string
}

// The rows of all requests that the table does not list.
var (
	otherRead  = Endpoint{Effect: Reads}
	otherWrite = Endpoint{Effect: Writes}
)

// Match returns the Format that a request's method and path suggest, or 0.
// [Request.Read] has the last word, since a model call must also name a model.
func Match(method, path string) Format {
	if method != http.MethodPost {
		return 0
	}
	e, _ := findEndpoint(path)
	return e.format
}

// EndpointOf returns the row of a request that is not a model call in a known [Format]. It is never
// nil. body is as much of the request's body as is in memory.
func EndpointOf(req *http.Request, body []byte) *Endpoint {
	switch req.Method {
	case "", http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace:
		return &otherRead
	case http.MethodPost:
		if e, _ := findEndpoint(req.URL.Path); e.provenBy(req, body) && !e.mayWrite(req, body) {
			return e
		}
	}
	return &otherWrite
}

func (e *Endpoint) provenBy(req *http.Request, body []byte) bool {
	if e.format == 0 {
		return e.proof == "" || fromProviderSDK(req) || jsonscan.Get(body, e.proof) != nil
	}
	// It names no model, which a stored prompt or a server that has only one allows, or it is compressed.
	if e.format == Anthropic { // its SDK also posts messages to other paths
		return req.Header.Get("Anthropic-Version") != "" && strings.HasSuffix(req.URL.Path, "/v1/messages")
	}
	chat := e.format == OpenAIChat && jsonscan.Get(body, "messages") != nil
	return chat || e.bills != nil && fromProviderSDK(req)
}

// mayWrite reports whether a request in e's format has, or could hide, a member that makes it a write.
func (e *Endpoint) mayWrite(req *http.Request, body []byte) bool {
	if e.format == 0 {
		return false
	}
	r := Request{Rough: true}
	r.Read(e.format, req.URL, body)
	hasWrites := e.format == OpenAIResponses || e.format == Anthropic
	return r.Write || hasWrites && jsonscan.Check(body) != jsonscan.Valid
}

// providerSDKs are the starts of User-Agent headers.
var providerSDKs = [...]string{"OpenAI/", "AzureOpenAI/", "Anthropic/", "google-genai-sdk/"}

func fromProviderSDK(req *http.Request) bool {
	for _, name := range providerSDKs {
		if strings.HasPrefix(req.UserAgent(), name) {
			return true
		}
	}
	return false
}

// findEndpoint also returns the part of path before the endpoint's suffix.
func findEndpoint(path string) (*Endpoint, string) {
	path = strings.TrimSuffix(path, "/")
	for i := range endpoints {
		e := &endpoints[i]
		if prefix, ok := strings.CutSuffix(path, e.suffix); ok && strings.Contains(prefix, e.within) {
			return e, prefix
		}
	}
	return &otherWrite, path
}

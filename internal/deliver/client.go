package deliver

import (
	"net/http"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/retrywise-go/retrywise/internal/wire"
)

// A way is the form in which a stop leaves the transport.
type way int

const (
	// asMessage is an error response in the provider's format, with our line before the provider's
	// message. The client builds its own error from it.
	asMessage way = iota
	// asFailingBody is the same response, with a body that ends in the Blocker where it would end
	// in io.EOF. The client returns that error.
	asFailingBody
	// asError is the Blocker as the error of RoundTrip.
	asError
)

// A client is one row of the table: how to recognise a client, and how a stop must reach it so
// that it reports the stop and tries nothing more.
type client struct {
	sent func(*http.Request) bool
	// retries reports whether the client would repeat the request after this reply, in spite of
	// x-should-retry: false. Nil means that it never would.
	retries func(*http.Request, *Reply) bool

	reply   way // a reply that the client would not retry
	retried way // a reply that it would
	noReply way // a model call that has no reply to show
	other   way // any other request that has no reply to show

	// format shapes the error of a request that is not a model call. The default is OpenAI's.
	format wire.Format
	// fill sets the client's own error, for a stop that it could not build one from.
	fill filler
}

var (
	unknown = client{reply: asMessage, noReply: asMessage, other: asError}

	clients = [...]client{
		// A proxy can relay only what fits on the wire, whichever client is behind it.
		{sent: Proxied, reply: asMessage, noReply: asMessage, other: asMessage},
		// Under fantasy, openai-go needs no row of its own: see fantasy.go.
		{
			sent: byFantasyAnthropic, retries: fantasyRetries, format: wire.Anthropic, fill: fillFantasy,
			reply: asMessage, retried: asFailingBody, noReply: asFailingBody, other: asFailingBody,
		},
		// anthropic-sdk-go and openai-go retry every error of RoundTrip, and openai-go leaves the
		// provider's message out of its error's text.
		{sent: byAnthropic, reply: asMessage, noReply: asFailingBody, other: asFailingBody, format: wire.Anthropic},
		{sent: byStainless, reply: asFailingBody, noReply: asFailingBody, other: asFailingBody, fill: fillOpenAI},
		// The AWS SDK asks an error whether it may be retried, and keeps the status of a failing body.
		{
			sent: byAWS, retries: awsRetries, format: wire.BedrockConverse, fill: fillAWS,
			reply: asMessage, retried: asFailingBody, noReply: asError, other: asError,
		},
		// These two decide by the status, whatever becomes of the body.
		{
			sent: byInteractions, retries: interactionsRetries, format: wire.Interactions, fill: fillInteractions,
			reply: asMessage, retried: asError, noReply: asError, other: asError,
		},
		{
			sent: byGAPIC, retries: gapicRetries, format: wire.Gemini, fill: fillGAPIC,
			reply: asMessage, retried: asError, noReply: asError, other: asError,
		},
	}
)

func clientOf(req *http.Request) *client {
	for i := range clients {
		if clients[i].sent(req) {
			return &clients[i]
		}
	}
	return &unknown
}

func (c *client) wouldRetry(req *http.Request, r *Reply) bool {
	return c.retries != nil && c.retries(req, r)
}

// byStainless recognises openai-go and the SDKs made by the same generator, also where the user
// has replaced the User-Agent.
func byStainless(req *http.Request) bool {
	return req.Header.Get("X-Stainless-Lang") == "go" || strings.HasPrefix(req.UserAgent(), "OpenAI/Go")
}

func byAnthropic(req *http.Request) bool {
	return strings.HasPrefix(req.UserAgent(), "Anthropic/Go") ||
		byStainless(req) && req.Header.Get("Anthropic-Version") != ""
}

func byAWS(req *http.Request) bool { return req.Header.Get("Amz-Sdk-Request") != "" }

// byInteractions recognises genai's Interactions client, which shares its User-Agent with the rest
// of genai.
func byInteractions(req *http.Request) bool {
	return req.Header.Get("Api-Revision") != "" && strings.Contains(req.Header.Get("X-Goog-Api-Client"), "gl-go/")
}

// byGAPIC recognises Google's generated REST clients, one of which is under langchaingo's googleai.
// They write their header names in lower case.
func byGAPIC(req *http.Request) bool {
	for name, values := range req.Header {
		if strings.EqualFold(name, "X-Goog-Api-Client") && strings.Contains(strings.Join(values, " "), "gapic/") {
			return true
		}
	}
	return false
}

func interactionsRetries(_ *http.Request, r *Reply) bool {
	return r.Status == http.StatusRequestTimeout || r.Status == http.StatusConflict ||
		r.Status == http.StatusTooManyRequests || r.Status >= http.StatusInternalServerError
}

// gapicRetries looks at the code in the body too, because the client prefers it to the status.
func gapicRetries(_ *http.Request, r *Reply) bool {
	return r.Status == http.StatusServiceUnavailable ||
		gjson.GetBytes(r.Body, "error.code").Int() == http.StatusServiceUnavailable
}

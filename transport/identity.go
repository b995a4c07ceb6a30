package transport

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"hash/maphash"
	"maps"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/retrywise-go/retrywise/internal/jsonscan"
	"github.com/retrywise-go/retrywise/internal/loop"
	"github.com/retrywise-go/retrywise/internal/wire"
	"github.com/retrywise-go/retrywise/internal/writes"
	"github.com/retrywise-go/retrywise/resume"
)

// Identify tells a request from others by what it says, whatever Go type its body has. What a client
// makes anew for each try is no part of that: a signature, a date, a trace, a multipart boundary.
func (r *request) Identify(effort loop.Effort) writes.Identity {
	req := r.req
	id := writes.Identity{Address: addressOf(req)}
	if effort > loop.Glance {
		id.Variant = variantOf(req.Header, wire.Secrets(req))
	}
	switch {
	case r.body.gather(req, effort):
		id.Prompt = sha256.Sum256(steadyBody(req.Header, r.body.data))
	case req.ContentLength > maxBody: // too large to hold, and so known by its length
		id.Prompt = sha256.Sum256(fmt.Append(nil, req.ContentLength))
	default:
		return id
	}
	// A write under a new key is a new write.
	text := appendQuoted(hex.AppendEncode(make([]byte, 0, 256), id.Address[:]), idempotencyKey(req))
	id.Signature = sha256.Sum256(hex.AppendEncode(append(text, ' '), id.Prompt[:]))
	return id
}

// appendQuoted appends a space and a quotation for each text. Journals hold hashes of that form.
func appendQuoted(b []byte, texts ...string) []byte {
	for _, text := range texts {
		b = strconv.AppendQuote(append(b, ' '), text)
	}
	return b
}

// addressOf hashes a request's method and URL, without any credential or signature in its query.
func addressOf(req *http.Request) resume.Fingerprint {
	text := req.URL.RawQuery
	if text != "" {
		query := req.URL.Query()
		maps.DeleteFunc(query, func(name string, _ []string) bool { return signsURL(strings.ToLower(name)) })
		text = query.Encode()
		for _, secret := range wire.Secrets(req) {
			text = strings.ReplaceAll(text, url.QueryEscape(secret), "")
		}
	}
	// AWS's JSON protocols name the operation in a header.
	operation := req.Header.Get("X-Amz-Target")
	return sha256.Sum256(appendQuoted(append(make([]byte, 0, 256), req.Method...), req.URL.Host, req.URL.Path, text, operation))
}

// signsURL reports whether a parameter with this lower-case name is part of a URL's signature. A bare
// "date" is not: it is as likely to be what the request is about.
func signsURL(name string) bool {
	scheme := strings.HasPrefix(name, "x-amz-") || strings.HasPrefix(name, "x-goog-") || strings.HasPrefix(name, "oauth_")
	return scheme || name == "signature" || name == "nonce"
}

var variantSeed = maphash.MakeSeed()

// variantOf hashes a request's credentials, and each header that could be a correction. It is a sum, so
// the order of the headers does not count. It never leaves the process.
func variantOf(h http.Header, secrets []string) (variant resume.Fingerprint) {
	var sum uint64
	for _, secret := range secrets {
		sum += maphash.String(variantSeed, secret)
	}
	for name, values := range h {
		name, value := strings.ToLower(name), strings.Join(values, "\n")
		switch {
		case differsByItself(name):
			continue
		case name == "content-type":
			value = string(withoutBoundary(h, []byte(value)))
		}
		sum += maphash.Comparable(variantSeed, [2]string{name, value})
	}
	binary.BigEndian.PutUint64(variant[:], sum)
	return variant
}

// The lower-case names of headers that differ by themselves on each try, as endings and as words. A
// credential is among them because it may hold a signature; what is steady in it counts apart.
var (
	passingEndings = []string{
		"authorization", "date", "time", "timestamp", "timeout", "timeout-ms", "deadline", "content-length",
		"request-id", "requestid", "request-start", "invocation-id", "sdk-request", "call-id", "message-id", "dpop",
	}
	passingWords = []string{
		"signature", "sig", "hmac", "nonce", "digest", "checksum", "md5", "sha256",
		"trace", "traceid", "traceparent", "tracestate", "tracecontext", "span", "spanid", "baggage", "b3",
		"datadog", "newrelic", "correlation", "correlationid", "retry", "retries", "attempt", "attempts",
	}
)

func differsByItself(name string) bool {
	for _, ending := range passingEndings {
		if before, found := strings.CutSuffix(name, ending); found && (before == "" || strings.HasSuffix(before, "-")) {
			return true
		}
	}
	for word := range strings.FieldsFuncSeq(name, func(r rune) bool { return r == '-' || r == '_' }) {
		if slices.Contains(passingWords, word) {
			return true
		}
	}
	return false
}

// steadyBody returns body without what a client makes anew for each call.
func steadyBody(h http.Header, body []byte) []byte {
	if h.Get("Amz-Sdk-Invocation-Id") != "" {
		// The AWS SDK fills in an idempotency token that the caller has left out, with a new UUID.
		for _, name := range []string{"clientRequestToken", "clientToken", "ClientRequestToken", "ClientToken"} {
			if token := jsonscan.Get(body, name); isUUID(jsonscan.Text(token)) {
				body = bytes.Replace(body, token, nil, 1)
			}
		}
	}
	return withoutBoundary(h, body)
}

func isUUID(s []byte) bool { return len(s) == 36 && bytes.Count(s, []byte("-")) == 4 }

// withoutBoundary removes a multipart request's boundary from text.
func withoutBoundary(h http.Header, text []byte) []byte {
	contentType := h.Get("Content-Type")
	if !strings.HasPrefix(contentType, "multipart/") {
		return text
	}
	_, parameters, _ := mime.ParseMediaType(contentType) // a broken one has no boundary
	if boundary := parameters["boundary"]; boundary != "" {
		return bytes.ReplaceAll(text, []byte(boundary), nil)
	}
	return text
}

package wire

import (
	"bytes"
	"cmp"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/retrywise-go/retrywise/internal/jsonscan"
	"github.com/retrywise-go/retrywise/policy"
)

// Where providers put an error object, and where in it they put the message.
var (
	errorPaths = []string{
		"error", "response.error", "choices.#(error).error", "x_groq.error", "base_resp",
		"errors.0", "interaction.errors.0",
	}
	messagePaths = []string{"message", "Message", "msg", "status_msg", "detail", "error"}
)

// maxPlainMessage is the longest body that is quoted although it is not JSON.
const maxPlainMessage = 1024

// A complaint is an error on its way into a format's envelope.
type complaint struct {
	status int
	class  policy.Class
	// message is the whole message, as a JSON string.
	message []byte
	// doc is the provider's JSON object, and detail the error object in it, or else doc again.
	// Both are empty if it sent none.
	doc, detail gjson.Result
}

// ErrorBody returns an error body that the format's SDKs can parse, whose message is line followed
// by the provider's own. original is whatever the provider sent, if anything. As much of it is kept
// as those SDKs can read.
func (f Format) ErrorBody(status int, class policy.Class, line string, original []byte) []byte {
	c := complaint{status: status, class: class, doc: errorDocument(original)}
	c.detail = c.doc
	var message string
	for _, path := range errorPaths {
		if found := c.doc.Get(path); found.IsObject() {
			c.detail = found
			break
		} else if found.Type == gjson.String {
			message = cmp.Or(message, found.Str)
		}
	}
	for _, path := range messagePaths {
		if found := c.detail.Get(path); jsonscan.Filled([]byte(found.Raw)) {
			message = found.String()
			break
		}
	}
	if text := bytes.TrimSpace(original); !c.doc.Exists() && isPlainMessage(text) {
		message = string(text)
	}
	if message != "" {
		line += ": " + message
	}
	c.message = jsonString(line)
	return formats[f].api.errorBody(c)
}

func isPlainMessage(text []byte) bool {
	return len(text) <= maxPlainMessage && utf8.Valid(text) && !bytes.HasPrefix(text, []byte("<"))
}

// errorDocument finds the JSON object in a body, an array of one, or a server-sent event.
func errorDocument(body []byte) gjson.Result {
	body = bytes.TrimPrefix(body, byteOrderMark)
	if jsonscan.Check(body) != jsonscan.Valid {
		var e sseEvent
		e.parse(body)
		if body = e.data; jsonscan.Check(body) != jsonscan.Valid {
			return gjson.Result{}
		}
	}
	doc := gjson.ParseBytes(body)
	if doc.IsArray() {
		doc = doc.Get("0")
	}
	if !doc.IsObject() {
		return gjson.Result{}
	}
	return doc
}

// nested returns the message in an "error" object. The provider's envelope is kept if it has that
// shape, and envelope is used otherwise.
func (c complaint) nested(envelope string, members ...errorMember) []byte {
	detail := []byte(c.detail.Raw)
	if c.doc.Get("error").IsObject() {
		envelope = c.doc.Raw
	} else if c.detail.Raw == c.doc.Raw { // A flat error, which may be a whole reply.
		detail = nil
	}
	detail = jsonscan.Set(detail, "message", c.message)
	for _, m := range members {
		value := m.fallback
		if own := c.detail.Get(m.key); m.accepts(own) {
			value = []byte(own.Raw)
		}
		if value != nil {
			detail = jsonscan.Set(detail, m.key, value)
		}
	}
	return jsonscan.Set([]byte(envelope), "error", detail)
}

// An errorMember is a member of an error object. The provider's value stands if the SDKs accept it.
type errorMember struct {
	key      string
	accepts  func(gjson.Result) bool
	fallback []byte
}

// isName accepts a string, except the "error" with which a flat event names itself.
func isName(v gjson.Result) bool { return v.Type == gjson.String && v.Str != "error" }

func isInteger(v gjson.Result) bool {
	return v.Type == gjson.Number && !strings.ContainsAny(v.Raw, ".eE")
}

// errorNames gives a provider's name for each class. The empty class stands for the rest.
type errorNames map[policy.Class]string

func (n errorNames) of(class policy.Class) []byte { return jsonString(cmp.Or(n[class], n[""])) }

package wire

import (
	"bytes"
	"slices"

	"github.com/retrywise-go/retrywise/internal/jsonscan"
)

// A reply holds an answer if it has output, or says that the model has finished: a model may have
// nothing to say. A finish reason that names the model's own failure spoils any output before it.

// unusualFinish reads a finish reason, as JSON, that may say that the model failed.
func (f *findings) unusualFinish(value []byte) {
	switch reason := bytes.Trim(value, `"`); string(reason) {
	case "OTHER", "5", "IMAGE_OTHER", "NO_IMAGE":
		f.vague = true
	default:
		f.note(foundError, endsInOneOf(reason, failedFinishes))
		if Spoils(reason) {
			f.spoiled++
		}
	}
}

// Spoils reports whether a finish reason names the model's own failure. Gateways relay these in
// either case, and some put words of their own first.
func Spoils(reason []byte) bool {
	switch string(reason) {
	case "10", "12": // the Gemini API's numbers for the first two spoiledFinishes
		return true
	}
	return endsInOneOf(reason, spoiledFinishes)
}

func endsInOneOf(reason []byte, names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		return bytes.EqualFold(reason[max(len(reason)-len(name), 0):], []byte(name))
	})
}

// failedFinishes name the failure of the server, and spoiledFinishes that of the model.
var failedFinishes = []string{"error", "timeout", "abort", "insufficient_system_resource"}

var spoiledFinishes = []string{
	"MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL", "TOO_MANY_TOOL_CALLS", "MALFORMED_RESPONSE", // Gemini
	"MISSING_THOUGHT_SIGNATURE", "malformed_model_output", "malformed_tool_use", // the last two are Bedrock's
	"FinishReasonMalformedFunctionCall", // as Vertex's Go client prints it
}

// status reads how a response or an interaction stands.
func (d *replyReader) status() {
	switch name := d.text(); string(name) {
	case "failed":
		d.found |= foundError
	case "queued", "in_progress":
		d.found |= foundPending
	case "completed", "budget_exceeded":
		d.found |= foundFinish
	case "incomplete", "requires_continuation":
		d.found |= foundFinish
		d.capped = d.capped || d.format == Interactions // a response says why in its details
	case "requires_action":
		d.found |= foundFinish
		d.tools = true
	}
}

// otherMember reads a member that no reader knows. Unless it belongs to the envelope, it may be the
// answer of a service that shares the format's path, or the ticket for a deferred one.
func (d *replyReader) otherMember() {
	d.note(foundOther, string(d.Key) != "__type")
	switch string(d.Key) {
	case "id", "created", "created_at", "model", "system_fingerprint", "service_tier", "provider", "role",
		"status", "metrics", "timings", "prompt_filter_results", "modelVersion", "responseId", "createTime":
		d.Value()
	default:
		c := d.Peek()
		holdsMore := c == '"' || c == '{' || c == '['
		d.note(foundForeign, jsonscan.Filled(d.Value()) && holdsMore)
	}
}

// A sign is a member of a reply, with the values that count, as JSON. With none, any value counts.
type sign struct {
	key    string
	values []string
}

// ownReply are the signs of a text format's own reply, to which providers keep adding members.
var ownReply = []sign{
	{"object", []string{`"chat.completion"`, `"text_completion"`, `"response"`}},
	{"type", []string{`"message"`}},
	{key: "usageMetadata"}, {key: "modelVersion"}, {key: "promptFeedback"},
}

var failure = []sign{
	{"status", []string{`"error"`, `"failed"`}},
	{"success", []string{"false"}},
	{key: "error_msg"}, {key: "error_message"}, {key: "errorMessage"},
}

var accepted = []sign{{"status", []string{`"queued"`, `"pending"`, `"accepted"`, `"submitted"`, `"starting"`, `"processing"`, `"running"`}}}

func shows(doc []byte, signs []sign) bool {
	return slices.ContainsFunc(signs, func(s sign) bool {
		value := jsonscan.Get(doc, s.key)
		return s.values == nil && jsonscan.Filled(value) || slices.Contains(s.values, string(value))
	})
}

// isTicket reports whether doc names a job that has been started, which a retry would start again.
func isTicket(doc []byte) bool { return shows(doc, accepted) && jsonscan.Get(doc, "id") != nil }

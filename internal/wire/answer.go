package wire

import (
	"bytes"

	"github.com/retrywise-go/retrywise/internal/jsonscan"
)

// A reply holds an answer if it has output, or says that the model has finished: a model may have
// nothing to say. A finish reason that names the model's own failure spoils any output before it.

// unusualFinish reads a finish reason, as JSON, that may say that the model failed.
func (d *replyReader) unusualFinish(value []byte) {
	switch reason := bytes.Trim(value, `"`); string(reason) {
	case "OTHER", "5", "IMAGE_OTHER", "NO_IMAGE":
		d.vague = true
	default:
		if Spoils(reason) {
			d.spoiled++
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
	for _, name := range spoiledFinishes {
		if n := len(reason) - len(name); n >= 0 && bytes.EqualFold(reason[n:], []byte(name)) {
			return true
		}
	}
	return false
}

var spoiledFinishes = [...]string{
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

func (d *replyReader) hasAny(f finding) bool { return d.found&f != 0 }

// hasOutput reports whether the model has produced anything.
func (d *replyReader) hasOutput() bool { return d.wrote || d.tools || d.has(foundOutput) }

// modelFailed reports whether n choices have all ended in the model's own failure.
func (d *replyReader) modelFailed(n int64) bool {
	return d.spoiled >= max(n, 1) || d.vague && !d.hasOutput() && d.choices.done(n)
}

// answers reports whether the object that was read as a whole reply to r holds an answer.
func (d *replyReader) answers(r *Request) bool {
	switch {
	case d.modelFailed(d.choices.begun):
		return false
	case d.hasOutput(), d.hasAny(foundFinish | foundPending), d.emptyTurn():
		return true
	case d.format.Embedding(): // Ollama loads a model when it is given nothing to embed.
		return d.hasAny(foundAnswer|foundForeign) || d.format == OllamaEmbed && r.Input == 0
	case d.has(foundChoices):
		return false
	case d.format == BedrockInvoke: // a model's own reply may have any shape
		return d.hasAny(foundOther | foundAnswer)
	}
	return d.has(foundForeign) && !d.has(foundWhole)
}

// emptyTurn reports whether the model has finished without producing anything.
func (d *replyReader) emptyTurn() bool {
	finished := d.has(foundFinish) || d.choices.finished > 0
	return finished && !d.hasOutput() && !d.format.Embedding()
}

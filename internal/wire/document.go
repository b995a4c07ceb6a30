package wire

import (
	"github.com/retrywise-go/retrywise/internal/estimate"
	"github.com/retrywise-go/retrywise/internal/jsonscan"
)

// A finding is something that one document, a plain reply or an event, turned out to hold.
type finding uint16

const (
	foundOutput     finding = 1 << iota // text, reasoning, a tool call or media
	foundFinish                         // the end of a choice, or of the reply
	foundAnswer                         // a member that only the format's own documents have
	foundWhole                          // the shape of a plain reply
	foundLast                           // the format's closing event
	foundUnfinished                     // a statement that more is to come
	foundError                          // an error, for certain
	foundMessage                        // a message, which is an error if there is no answer
	foundCode                           // a code to go with that message
	foundOther                          // a member that no reader knows
	foundForeign                        // such a member that may hold an answer
	foundChoices                        // a list of choices, even an empty one
	foundPending                        // a job that has been accepted, and is fetched later
)

// A replyReader reads the documents of one reply, checking each in the same pass.
type replyReader struct {
	jsonscan.Scanner
	format Format
	found  finding // in the current document

	meter   meter
	tools   bool
	capped  bool
	choices choiceSet
	// wrote is set once an earlier document has held output.
	wrote bool
	// spoiled counts the choices whose finish reason says that the model failed, and vague is set
	// by one that does not say how it went.
	spoiled int64
	vague   bool

	// measure asks for delivered, which a plain reply with usage has no need of.
	measure   bool
	delivered estimate.Tally
	pieces    int64
}

// read reads one document and leaves its findings in d.found.
func (d *replyReader) read(doc []byte) jsonscan.Verdict {
	d.found = 0
	d.Reset(doc)
	d.members()
	return d.End()
}

// members reads an object as the format's own. It dispatches with a switch, not through the
// format's row, because an indirect call would move the reader to the heap.
func (d *replyReader) members() {
	for ok := d.Object(); ok; ok = d.NextMember() {
		var known bool
		switch d.format {
		case OpenAIChat, OpenAICompletions:
			known = d.chatMember()
		case OpenAIResponses:
			known = d.responsesMember()
		case Anthropic:
			known = d.anthropicMember()
		case Gemini:
			known = d.geminiMember()
		case Interactions:
			known = d.interactionsMember()
		case OllamaChat, OllamaGenerate:
			known = d.ollamaMember()
		case BedrockConverse:
			known = d.converseMember()
		case BedrockInvoke:
			known = d.invokeMember()
		default:
			known = d.embeddingMember()
		}
		if !known {
			d.sharedMember()
		}
	}
}

// sharedMember reads what any server may send: usage, and errors in every known place.
func (d *replyReader) sharedMember() {
	switch string(d.Key) {
	case "usage", "usageMetadata":
		d.usage()
	case "service_tier", "serviceTier":
		d.meter.term(serviceTerm, d.Value())
	case "error":
		d.errorValue()
	case "object", "type":
		name := string(d.text())
		d.note(foundError, name == "error" || name == "response.failed") // a gateway may relay Responses' own
	case "base_resp": // MiniMax
		d.note(foundError, jsonscan.Filled(jsonscan.Get(d.Value(), "status_code")))
	case "message", "msg":
		d.note(foundMessage, len(d.text()) > 0)
	case "detail", "errors":
		d.note(foundMessage, jsonscan.Filled(d.Value()))
	case "code":
		d.note(foundCode, jsonscan.Filled(d.Value()))
	default:
		d.otherMember()
	}
}

func (d *replyReader) embeddingMember() bool {
	switch string(d.Key) {
	case "data", "embedding", "embeddings":
		d.note(foundAnswer|foundWhole, jsonscan.Filled(d.Value()))
		d.choices.mark(0, d.has(foundAnswer)) // llama-server's own /embeddings answers with a list of these
	case "predictions":
		d.vertexPredictions()
	case "prompt_eval_count", "inputTextTokenCount":
		d.count(inputCount)
	default:
		return false
	}
	return true
}

func (d *replyReader) note(f finding, holds bool) {
	if holds {
		d.found |= f
	}
}

func (d *replyReader) has(f finding) bool { return d.found&f == f }

// failed reports whether the document is an error. Some servers send one as a bare message. Among
// events that counts only with a code, since an event of an unknown type may have a message too.
func (d *replyReader) failed(event bool) bool {
	bare := d.has(foundMessage) && !d.has(foundAnswer)
	if d.format == BedrockInvoke { // a model's own reply may have any members, a message among them
		bare = d.found == foundMessage
	}
	return d.has(foundError) || bare && (!event || d.has(foundCode))
}

func (d *replyReader) usage() { d.meter.object(&d.Scanner, formats[d.format].counts) }

func (d *replyReader) count(c counter) {
	if n, ok := jsonscan.Number(d.Value()); ok {
		d.meter.record(c, n)
	}
}

// text consumes the next value, and returns its contents if it is a string.
func (d *replyReader) text() []byte { return jsonscan.Text(d.Value()) }

// errorValue reads a member named "error". Some servers send one with every reply, left blank.
func (d *replyReader) errorValue() {
	if d.Peek() != '{' {
		d.note(foundError, jsonscan.Filled(d.Value()))
		return
	}
	for ok := d.Object(); ok; ok = d.NextMember() {
		d.note(foundError, jsonscan.Filled(d.Value()))
	}
}

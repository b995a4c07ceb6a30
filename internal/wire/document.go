package wire

import (
	"github.com/retrywise-go/retrywise/internal/estimate"
	"github.com/retrywise-go/retrywise/internal/jsonscan"
)

// A replyReader reads the documents of one reply, checking each in the same pass.
type replyReader struct {
	jsonscan.Scanner
	findings
	meter meter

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

package wire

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
	foundThought                        // a piece of reasoning, even one with no text
)

// findings is what a reply's documents have held so far, and says what that amounts to. It reads nothing.
type findings struct {
	format Format
	found  finding // in the current document

	tools  bool
	capped bool
	// wrote is set once an earlier document has held output.
	wrote   bool
	choices choiceSet
	// spoiled counts the choices whose finish reason says that the model failed, and vague is set
	// by one that does not say how it went.
	spoiled int64
	vague   bool
}

func (f *findings) note(what finding, holds bool) {
	if holds {
		f.found |= what
	}
}

func (f *findings) has(what finding) bool { return f.found&what == what }

func (f *findings) hasAny(what finding) bool { return f.found&what != 0 }

// hasOutput reports whether the model has produced anything.
func (f *findings) hasOutput() bool { return f.wrote || f.tools || f.has(foundOutput) }

// failed reports whether the document is an error. Some servers send one as a bare message. Among
// events that counts only with a code, since an event of an unknown type may have a message too.
func (f *findings) failed(event bool) bool {
	bare := f.has(foundMessage) && !f.has(foundAnswer)
	if f.format == BedrockInvoke { // a model's own reply may have any members, a message among them
		bare = f.found == foundMessage
	}
	if event {
		bare = bare && f.has(foundCode)
	}
	return bare || f.has(foundError)
}

// modelFailed reports whether n choices have all ended in the model's own failure.
func (f *findings) modelFailed(n int64) bool {
	if f.spoiled >= max(n, 1) {
		return true
	}
	return f.vague && !f.hasOutput() && f.choices.done(n)
}

// answers reports whether doc, which was read as a whole reply to r, holds an answer.
func (f *findings) answers(r *Request, doc []byte) bool {
	switch {
	case f.modelFailed(f.choices.begun):
		return false
	case f.hasOutput(), f.hasAny(foundFinish | foundPending), f.emptyTurn():
		return true
	case f.format.Embedding(): // Ollama loads a model when it is given nothing to embed.
		return f.has(foundAnswer) || f.foreignAnswer(doc) || f.format == OllamaEmbed && r.Input == 0
	case f.has(foundChoices):
		return false
	case f.format == BedrockInvoke: // a model's own reply may have any shape
		return f.hasAny(foundOther | foundAnswer)
	}
	return f.foreignAnswer(doc) && !shows(doc, ownReply)
}

// foreignAnswer reports whether doc may be the answer of a service that shares the format's path.
func (f *findings) foreignAnswer(doc []byte) bool {
	return isTicket(doc) || f.has(foundForeign) && !f.has(foundWhole) && !shows(doc, failure)
}

// emptyTurn reports whether the model has finished without producing anything.
func (f *findings) emptyTurn() bool {
	finished := f.has(foundFinish) || f.choices.finished > 0
	return finished && !f.hasOutput() && !f.format.Embedding()
}

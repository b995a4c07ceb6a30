package wire

import "github.com/retrywise-go/retrywise/internal/jsonscan"

// finishReason reads why a choice ended, and reports whether it has.
func (d *replyReader) finishReason() bool {
	value := d.Value()
	if !jsonscan.Filled(value) {
		return false
	}
	switch string(value) {
	case `"FINISH_REASON_UNSPECIFIED"`, `"null"`:
		return false
	case `"length"`, `"LENGTH"`, `"max_tokens"`, `"MAX_TOKENS"`, `"model_length"`,
		`"model_context_window_exceeded"`, `"CONTINUATION"`, geminiMaxTokens:
		d.capped = true
	case `"tool_calls"`, `"function_call"`, `"tool_use"`:
		d.tools = true
	case `"stop"`, `"STOP"`, `"end_turn"`:
	default:
		d.unusualFinish(value)
	}
	d.found |= foundFinish
	return true
}

// choiceList reads a list of choices, as OpenAI and Gemini send them.
func (d *replyReader) choiceList() {
	d.found |= foundChoices
	for ok := d.Array(); ok; ok = d.NextElement() {
		var index int64
		var finished bool
		for ok := d.Object(); ok; ok = d.NextMember() {
			switch string(d.Key) {
			case "index":
				index = clampedCount(d.Value(), maxChoices)
			case "delta", "content", "text":
				d.content()
			case "message":
				d.found |= foundWhole
				d.content()
			case "finish_reason", "finishReason":
				finished = d.finishReason()
			case "continuationToken": // genai goes on from this checkpoint, where a retry would start again
				d.note(foundOutput, jsonscan.Filled(d.Value()))
			case "error":
				d.errorValue()
			case "groundingMetadata":
				d.meter.grounding(d.Value())
			case "usage": // Kimi
				d.usage()
			default:
				d.Value()
			}
		}
		d.found |= foundAnswer
		d.choices.mark(index, finished)
	}
}

// soleFinishReason reads the finish reason of a format that has one choice.
func (d *replyReader) soleFinishReason() {
	if d.finishReason() {
		d.choices.mark(0, true)
	}
}

// A choiceSet knows which choices of a stream have begun and which have finished.
type choiceSet struct {
	begun, finished int64
	first           choiceState
	rest            []choiceState
}

type choiceState struct{ begun, finished bool }

func (c *choiceSet) mark(index int64, finished bool) {
	state := &c.first
	if index > 0 {
		if missing := int(index) - len(c.rest); missing > 0 {
			c.rest = append(c.rest, make([]choiceState, missing)...)
		}
		state = &c.rest[index-1]
	}
	if !state.begun {
		state.begun = true
		c.begun++
	}
	if finished && !state.finished {
		state.finished = true
		c.finished++
	}
}

// done reports whether at least n choices have finished, and no other has begun.
func (c *choiceSet) done(n int64) bool { return c.finished >= max(n, c.begun, 1) }

package wire

import (
	"bytes"

	"github.com/retrywise-go/retrywise/internal/jsonscan"
)

// content reads what the model produced. The formats nest it differently but name its parts alike.
func (d *replyReader) content() {
	switch d.Peek() {
	case '"':
		d.produced(d.Value())
	case '[':
		for ok := d.Array(); ok; ok = d.NextElement() {
			d.content()
		}
	default:
		for ok := d.Object(); ok; ok = d.NextMember() {
			d.contentMember()
		}
	}
}

func (d *replyReader) contentMember() {
	switch string(d.Key) {
	case "content", "text", "parts", "message", "refusal", "function", "partial_json", "code",
		"thinking", "reasoning", "reasoning_content", "reasoning_details", "reasoningContent",
		"reasoningText", "summary", "executableCode":
		d.content()
	case "tool_calls", "function_call", "functionCall", "toolUse":
		if !d.Empty() {
			d.tools = true
			d.found |= foundOutput
		}
		d.content()
	case "arguments", "args", "input":
		d.produced(d.Value())
	case "audio":
		d.audio()
	case "data", "image", "images", "inlineData", "signature", "redactedContent":
		d.note(foundOutput, jsonscan.Filled(d.Value()))
	case "type":
		switch name := d.text(); string(name) {
		case "tool_use", "function_call", "custom_tool_call", "computer_call", "shell_call",
			"local_shell_call", "apply_patch_call", "mcp_approval_request":
			d.tools = true
		case "thinking", "reasoning", "thought":
			d.found |= foundThought
		default: // A tool that the provider runs itself may work for minutes before any text.
			d.meter.toolRan(name)
			d.note(foundOutput, bytes.HasSuffix(name, []byte("_call")) || bytes.HasSuffix(name, []byte("_tool_use")))
		}
	default:
		d.Value()
	}
}

// audio reads a piece of speech. OpenAI's streams end with one that holds only the time at which the
// speech expires, in place of a finish reason.
func (d *replyReader) audio() {
	value := d.Value()
	if m := jsonscan.Object(value); m.Next() && string(m.Key) == "expires_at" && !m.Next() {
		d.found |= foundFinish
		d.choices.mark(0, true)
		return
	}
	d.note(foundOutput, jsonscan.Filled(value))
}

// repeatedContent reads output that deltas may have delivered already, without counting it twice.
func (d *replyReader) repeatedContent() {
	measure, pieces := d.measure, d.pieces
	d.measure = false
	d.content()
	d.measure, d.pieces = measure, pieces
}

// finalContent reads the whole output, which is new only if no delta came before it.
func (d *replyReader) finalContent() {
	if !d.Empty() {
		d.meter.recountTools()
	}
	if d.pieces == 0 {
		d.content()
	} else {
		d.repeatedContent()
	}
}

// produced counts a value that the model wrote.
func (d *replyReader) produced(value []byte) {
	if !jsonscan.Filled(value) {
		return
	}
	d.found |= foundOutput
	d.pieces++
	if d.measure {
		d.delivered.AddJSON(value)
	}
}

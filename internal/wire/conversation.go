package wire

import (
	"bytes"
	"slices"
	"strings"

	"github.com/retrywise-go/retrywise/internal/jsonscan"
)

// A Conversation is the parts of a request that an agent's framework builds. They are undecoded, and
// share the body's memory.
type Conversation struct {
	// Messages is the history, and Tools the definitions of the tools. Any of them may be nil.
	Messages, Tools, StopWords []byte
}

// Conversation finds them in the body of a request of any format.
func (r *Request) Conversation(body []byte) (c Conversation) {
	for _, m := range r.outlineOf(body).members {
		switch string(m.key) {
		case "messages", "contents", "input":
			c.Messages = m.value
		case "tools", "functions":
			if jsonscan.Filled(m.value) {
				c.Tools = m.value
			}
		case "stop", "stop_sequences":
			c.StopWords = m.value
		case "options", "generationConfig", "inferenceConfig":
			c.StopWords = firstOf(m.value, "stop", "stopSequences")
		case "toolConfig": // Gemini's has no tools in it
			if tools := jsonscan.Get(m.value, "tools"); tools != nil {
				c.Tools = tools
			}
		}
	}
	return c
}

// Lacks reports whether the request has tools, and none of this name.
func (c Conversation) Lacks(name string) bool {
	if slices.Contains(namelessCalls, name) {
		return false
	}
	// Whichever characters a client escapes, a name of these alone stands as it is.
	plain := strings.Trim(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.") == ""
	return c.Tools != nil && plain && !bytes.Contains(c.Tools, []byte(`"`+name+`"`))
}

// InOrder returns c's body with its tools sorted, and each turn's results too, since a framework may list
// the first in a map's order and the second as they finish. It returns nil if they are sorted already.
func (c Conversation) InOrder(body []byte) []byte {
	s := sorter{body: body}
	if bytes.Contains(c.Tools, []byte("Declarations")) { // which spares other formats a pass
		for tool := range jsonscan.Elements(c.Tools) {
			s.sort(jsonscan.Get(tool, "functionDeclarations"), func([]byte) bool { return true })
		}
	}
	s.sort(c.Tools, func([]byte) bool { return true })
	s.sort(c.Messages, func(message []byte) bool {
		isResult, parts := resultIn(message)
		s.sort(parts, func(part []byte) bool { isResult, _ := resultIn(part); return isResult })
		return isResult
	})
	return s.sorted
}

// resultIn reports whether a message, or a part of one, is a tool's result, and returns its own parts.
func resultIn(object []byte) (isResult bool, parts []byte) {
	for m := jsonscan.Object(object); m.Next(); {
		switch string(m.Key) {
		case "tool_call_id", "tool_use_id", "functionResponse", "toolResult":
			return true, nil
		case "role", "type":
			switch string(m.Value) {
			case `"tool"`, `"function_call_output"`, `"function_result"`:
				return true, nil
			case `"assistant"`, `"model"`, `"system"`:
				return false, nil
			}
		case "content", "parts":
			parts = m.Value
		}
	}
	return false, parts
}

// A sorter sorts arrays inside body. Each keeps its place and its length, so one copy serves them all.
type sorter struct {
	body   []byte
	sorted []byte // nil until something has moved
}

// sort sorts each run of the array's elements that may move.
func (s *sorter) sort(array []byte, moves func(element []byte) bool) {
	if len(array) == 0 || array[0] != '[' {
		return
	}
	run := make([][]byte, 0, 16)
	for element := range jsonscan.Elements(array) {
		if moves(element) {
			run = append(run, element)
		} else {
			s.sortRun(run)
			run = run[:0]
		}
	}
	s.sortRun(run)
}

func (s *sorter) sortRun(run [][]byte) {
	if len(run) < 2 {
		return
	}
	start, end := s.offset(run[0]), s.offset(run[len(run)-1])+len(run[len(run)-1])
	if slices.IsSortedFunc(run, bytes.Compare) {
		return
	}
	if s.sorted == nil {
		s.sorted = bytes.Clone(s.body)
	}
	for i, element := range run { // an array inside it may have been sorted already
		run[i] = s.sorted[s.offset(element):][:len(element)]
	}
	slices.SortFunc(run, bytes.Compare)
	joined := bytes.Join(run, []byte(","))
	for i := start + copy(s.sorted[start:end], joined); i < end; i++ {
		s.sorted[i] = ' '
	}
}

// offset returns where a slice of the body begins.
func (s *sorter) offset(part []byte) int { return cap(s.body) - cap(part) }

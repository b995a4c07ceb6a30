package wire

import (
	"bytes"
	"cmp"
	"io"
	"net/http"
	"slices"

	"github.com/retrywise-go/retrywise/internal/jsonscan"
)

// A ToolCall is a model's request that its client run a tool.
type ToolCall struct {
	// ID is empty in the formats that have none.
	ID, Name  string
	Arguments []byte
}

// ToolCalls returns the calls in the whole, decompressed body of a complete reply, plain or streamed,
// and its text. It is a second pass over the body, for the few callers that need one.
func (r *Request) ToolCalls(h http.Header, body []byte) (calls []ToolCall, text []byte) {
	c := callReader{latest: map[callPlace]int{}}
	doc := bytes.TrimSpace(bytes.TrimPrefix(body, byteOrderMark))
	if bytes.HasPrefix(doc, []byte("{")) && jsonscan.Check(doc) == jsonscan.Valid {
		c.read(doc, callPlace{}, 0)
		return c.calls, c.text
	}
	s := r.NewStream(h, nil)
	s.buf, s.readErr = body, io.EOF
	for seen := 0; ; seen = s.documents {
		if _, err := s.Next(); err != nil {
			return c.calls, c.text
		}
		if s.documents > seen {
			c.read(s.reader.Document(), callPlace{}, 0)
		}
	}
}

// A callReader puts calls together from the pieces in a reply's documents. The formats nest a call
// differently, but name its parts alike.
type callReader struct {
	calls  []ToolCall
	text   []byte
	latest map[callPlace]int // by place, the call that a piece with no name goes on with
}

// A callPlace is the last two indexes on the way to a piece, such as its choice's and its own.
type callPlace [2]string

// maxCallDepth is deeper than any format nests a call.
const maxCallDepth = 8

var (
	// callKeys name a member that is a call, and callTypes are the types of an object that is one.
	callKeys  = []string{"function", "function_call", "functionCall", "toolUse", "custom"}
	callTypes = []string{"tool_use", "function_call", "custom_tool_call", "arguments_delta", "input_json_delta"}
	// namelessCalls are the types of a call that has no other name.
	namelessCalls = []string{"computer_call", "shell_call", "local_shell_call", "apply_patch_call"}
	// callHolders name a member that may have calls inside it.
	callHolders = []string{
		"choices", "candidates", "message", "delta", "tool_calls", "content", "parts", "content_block",
		"start", "output", "outputs", "item", "step", "steps",
	}
	textKeys = []string{"content", "text", "response"}
	// summaries name a member of a closing event that repeats the whole reply.
	summaries = []string{"response", "interaction"}
)

func (c *callReader) read(value []byte, place callPlace, depth int) {
	if depth++; depth > maxCallDepth {
		return
	}
	for element := range jsonscan.Elements(value) {
		c.read(element, place, depth)
	}
	// The members are found once, since each search for one would read all that is nested in the others.
	var index, typ, id []byte
	members := make([]member, 0, 8)
	for m := jsonscan.Object(value); m.Next(); {
		switch string(m.Key) {
		case "index":
			index = m.Value
		case "output_index", "contentBlockIndex":
			if index == nil {
				index = m.Value
			}
		case "type":
			typ = m.Value
		case "id":
			id = m.Value
		default:
			members = append(members, member{m.Key, m.Value})
		}
	}
	if index != nil {
		place = callPlace{place[1], string(index)}
	}
	switch kind := string(jsonscan.Text(typ)); {
	case slices.Contains(callTypes, kind):
		c.add(place, value, nil)
		return
	case slices.Contains(namelessCalls, kind):
		c.add(place, jsonscan.Set(value, "name", jsonString(kind)), nil)
		return
	}
	for _, m := range members {
		switch key := string(m.key); {
		case m.value[0] == '"' && slices.Contains(textKeys, key):
			c.text = append(c.text, jsonscan.Text(m.value)...)
		case slices.Contains(callKeys, key):
			c.add(place, m.value, id)
		case slices.Contains(callHolders, key), len(c.calls) == 0 && slices.Contains(summaries, key):
			c.read(m.value, place, depth)
		}
	}
}

// add reads one piece of a call. outerID is the ID beside it, if there is one.
func (c *callReader) add(place callPlace, piece, outerID []byte) {
	id := cmp.Or(string(jsonscan.Text(firstOf(piece, "call_id", "toolUseId", "id"))), string(jsonscan.Text(outerID)))
	name := string(jsonscan.Text(jsonscan.Get(piece, "name")))
	i, begun := c.latest[place]
	if name != "" && (!begun || !c.calls[i].goesOn(id, name)) {
		i, begun = len(c.calls), true
		c.calls, c.latest[place] = append(c.calls, ToolCall{ID: id, Name: name}), i
	}
	arguments := firstOf(piece, "arguments", "args", "input", "partial_json")
	if !begun || !jsonscan.Filled(arguments) { // a streamed call may begin with an empty object
		return
	}
	if arguments[0] == '"' {
		arguments = jsonscan.Text(arguments)
	}
	c.calls[i].Arguments = append(c.calls[i].Arguments, arguments...)
}

// goesOn reports whether a piece with this ID and name is more of t. Some servers repeat both in each.
func (t *ToolCall) goesOn(id, name string) bool {
	same := name == t.Name && (id == "" || id == t.ID)
	closed := bytes.HasSuffix(t.Arguments, []byte("}")) && jsonscan.Check(t.Arguments) == jsonscan.Valid
	return same && !closed
}

// firstOf returns the value of the first of these members that object has, or nil.
func firstOf(object []byte, keys ...string) (value []byte) {
	for m := jsonscan.Object(object); m.Next(); {
		if i := slices.Index(keys, string(m.Key)); i >= 0 {
			value, keys = m.Value, keys[:i]
		}
	}
	return value
}

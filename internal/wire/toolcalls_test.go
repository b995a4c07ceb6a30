package wire

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

func chatDeltas(calls ...string) string {
	const before, after = `data: {"choices":[{"index":0,"delta":{"tool_calls":[`, "]}}]}\n\n"
	s := before + strings.Join(calls, after+before) + after
	return s + `data: {"choices":[{"index":0,"finish_reason":"stop"}]}` + "\n\ndata: [DONE]\n\n"
}

// The fake provider's own streams are read in package guard. These are other servers' habits.
var toolCallCases = map[string]struct{ body, want string }{
	"interleaved": {chatDeltas(
		`{"index":0,"id":"1","function":{"name":"a","arguments":""}}`, `{"index":1,"id":"2","function":{"name":"b","arguments":"{\"y\""}}`,
		`{"index":0,"function":{"arguments":"{\"x\":1}"}}`, `{"index":1,"function":{"arguments":":2}"}}`,
	), `1 a {"x":1}; 2 b {"y":2}`},
	"the name in each piece": {chatDeltas(
		`{"index":0,"id":"1","function":{"name":"a","arguments":"{\"x\":{}"}}`, `{"index":0,"id":"1","function":{"name":"a","arguments":"}"}}`,
	), `1 a {"x":{}}`},
	"one index for all": {chatDeltas(
		`{"index":0,"id":"1","function":{"name":"a","arguments":"{\"x\""}}`, `{"index":0,"id":"2","function":{"name":"a","arguments":"{}"}}`,
	), `1 a {"x"; 2 a {}`},
	"no index and no ID": {chatDeltas(`{"function":{"name":"a","arguments":"{}"}}`, `{"function":{"name":"a","arguments":"{}"}}`), ` a {};  a {}`},
	"a function call":    {`{"choices":[{"message":{"function_call":{"name":"a","arguments":"{\"x"}}}]}`, ` a {"x`},
	"nulls":              {`{"choices":[{"message":{"content":null,"function_call":null,"tool_calls":null}}]}`, ``},
}

func TestToolCalls(t *testing.T) {
	for name, c := range toolCallCases {
		calls, _ := (&Request{Format: OpenAIChat, Choices: 1}).ToolCalls(nil, []byte(c.body))
		var got []string
		for _, call := range calls {
			got = append(got, fmt.Sprintf("%s %s %s", call.ID, call.Name, call.Arguments))
		}
		if got := strings.Join(got, "; "); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func FuzzToolCalls(f *testing.F) {
	for _, c := range toolCallCases {
		f.Add([]byte(c.body))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		calls, _ := (&Request{Format: OpenAIChat, Choices: 1}).ToolCalls(nil, body)
		for _, call := range calls {
			if call.Name == "" {
				t.Errorf("a call has no name: %+v", call)
			}
		}
	})
}

// Sorting keeps a request whole.
func FuzzInOrder(f *testing.F) {
	f.Add([]byte(`{"tools":[{"b":1} , {"functionDeclarations":[2,1]},[]],"messages":[{"role":"tool","a":2},{"role":"tool","a":1},` +
		`{"content":[{"tool_use_id":2},{"tool_use_id":1},{"text":0}]}]}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		sorted := new(Request).Conversation(body).InOrder(body)
		if sorted == nil || !json.Valid(body) {
			return
		}
		if !json.Valid(sorted) || bytes.Count(sorted, []byte(`"`)) != bytes.Count(body, []byte(`"`)) {
			t.Errorf("%s became %s", body, sorted)
		}
	})
}

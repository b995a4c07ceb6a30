package wire

import (
	"io"
	"strings"
	"testing"
)

func TestHealthyRepliesOfCompatibleServers(t *testing.T) {
	for name, tc := range map[string]struct {
		format Format
		body   string
	}{
		"an index that rises with each chunk": {OpenAIChat, chatText +
			data(`{"choices":[{"index":1,"delta":{"content":"b"}}]}`) + data(`{"choices":[{"index":2,"finish_reason":"stop"}]}`) + chatDone},
		"an unknown event with an error of its own": {OpenAIChat, chatText + named("tool.progress", `,"error":"not found"`) + chatFinish},
		"llama-server's own completions":            {OpenAICompletions, data(`{"content":"a","stop":false}`) + data(`{"content":"","stop":true}`)},
		"llama-server's own embeddings":             {OpenAIEmbeddings, `[{"index":0,"embedding":[[0.5]]},{"index":1,"embedding":[[0.25]]}]`},
	} {
		r := Request{Format: tc.format, Choices: 1}
		if _, err := r.ReadReply(nil, []byte(tc.body)); err != nil {
			t.Errorf("%s: %v", name, err)
		}
		if _, err := r.ReadReply(nil, []byte(tc.body[:len(tc.body)/2])); err == nil {
			t.Errorf("%s: half of it passed as whole", name)
		}
	}
}

func TestAProvidersOwnToolIsOutput(t *testing.T) {
	for format, event := range map[Format]string{
		OpenAIResponses: named("response.output_item.added", `,"item":{"type":"web_search_call"}`),
		Anthropic:       named("content_block_start", `,"content_block":{"type":"server_tool_use","input":{}}`),
	} {
		if e, err := (&Request{Format: format}).NewStream(nil, strings.NewReader(event)).Next(); err != nil || !e.Output {
			t.Errorf("%v: got %+v, %v", format, e, err)
		}
	}
}

func TestCompactionIsCharged(t *testing.T) {
	reply, err := (&Request{Format: Anthropic}).ReadReply(nil, []byte(`{"content":[],"stop_reason":"end_turn","usage":{"input_tokens":20,"output_tokens":3,"iterations":[`+
		`{"input_tokens":900,"output_tokens":70,"type":"compaction"},{"type":"message","input_tokens":20,"output_tokens":3}]}}`))
	if u := reply.Usage; err != nil || u.Input != 920 || u.Output != 73 {
		t.Errorf("got %+v, %v", u, err)
	}
}

func TestACutStreamsRunningCountIsNotItsUsage(t *testing.T) {
	start := named("message_start", `,"message":{"usage":{"input_tokens":19,"output_tokens":1}}`)
	s := (&Request{Format: Anthropic}).NewStream(nil, strings.NewReader(start))
	var err error
	for err == nil {
		_, err = s.Next()
	}
	if reply := s.Reply(); err == io.EOF || reply.HasUsage || reply.Usage.Input != 19 {
		t.Errorf("got %+v, %v", reply, err)
	}
}

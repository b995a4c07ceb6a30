package wire

import (
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

func TestWhatCountsAsAnAnswer(t *testing.T) {
	const answer, empty, none = "an answer", "an empty turn", "no answer"
	candidate := func(text, reason string) string {
		return `{"content":{"parts":[{"text":"` + text + `"}]},"finishReason":` + reason + `}`
	}
	gemini := func(candidates ...string) string { return `{"candidates":[` + strings.Join(candidates, ",") + `]}` }
	for _, c := range []struct {
		format     Format
		body, want string
	}{
		{OpenAIChat, `{"id":"1","choices":[],"extra":"x"}`, none},
		{OpenAIChat, `{"choices":null,"usage":{"prompt_tokens":4}}`, none},
		{OpenAIChat, `{"choices":[{"message":{"role":"assistant","content":null},"finish_reason":null}]}`, none},
		{OpenAIChat, `{"id":"1","object":"chat.completion","status":"ok","ok":true}`, none},
		{OpenAIChat, `{"choices":[{"finish_reason":"function_call_filter: MALFORMED_FUNCTION_CALL"}]}`, none},
		{OpenAIChat, `{"choices":[{"message":{"content":""},"finish_reason":"stop"}]}`, empty},
		{OpenAIChat, `{"choices":[{"message":{"content":"a"}}]}`, answer},
		{OpenAIChat, `{"request_id":"deferred"}`, answer},
		{OpenAIChat, `{"object":"chat.completion","request_id":"1"}`, none},
		{OpenAIChat, `{"status":"error","reason":"busy"}`, none},
		{OpenAIChat, `{"error_code":18,"error_msg":"busy"}`, none},
		{OpenAIEmbeddings, `{"success":false,"trace":"1"}`, none},
		{OllamaGenerate, `{"id":"job-1","status":"queued"}`, answer},
		{OllamaGenerate, `{"status":"queued"}`, none},
		{Anthropic, `{"type":"message","context_management":{"applied_edits":[]}}`, none},
		{Gemini, `{"usageMetadata":{"promptTokenCount":4},"modelStatus":{"modelStage":"PREVIEW"}}`, none},
		{OpenAIResponses, `{"id":"1","output":[]}`, none},
		{OpenAIResponses, `{"status":"completed","output":[]}`, empty},
		{OpenAIResponses, `{"status":"queued","output":[]}`, answer},
		{Anthropic, `{"type":"message","content":[],"stop_reason":null}`, none},
		{Anthropic, `{"type":"message","content":[],"stop_reason":"end_turn"}`, empty},
		{Gemini, `{"usageMetadata":{"promptTokenCount":4},"modelVersion":"m"}`, none},
		{Gemini, gemini(candidate("I will call it.", `"MALFORMED_FUNCTION_CALL"`)), none},
		{Gemini, gemini(candidate("", "10")), none},
		{Gemini, gemini(candidate("", `"OTHER"`)), none},
		{Gemini, gemini(candidate("a", `"OTHER"`)), answer},
		{Gemini, gemini(candidate("", `"UNEXPECTED_TOOL_CALL"`), `{"index":1,"content":{"parts":[{"text":"a"}]}}`), answer},
		{Gemini, gemini(candidate("", `"STOP"`)), empty},
		{OllamaChat, `{"message":{"content":""},"done":true}`, empty},
		{BedrockConverse, `{"output":{"message":{"content":[]}},"stopReason":"malformed_tool_use"}`, none},
		{BedrockInvoke, `{"score":1}`, answer},
		{OpenAIEmbeddings, `{"object":"list","data":[]}`, none},
		{GeminiEmbed, `{"predictions":[]}`, none},
	} {
		r := Request{Format: c.format, Choices: 1, Input: 4}
		reply, err := r.ReadReply(nil, []byte(c.body))
		got := map[bool]string{false: answer, true: empty}[reply.Empty]
		if errors.Is(err, ErrNoAnswer) {
			got, err = none, nil
		}
		if got != c.want || err != nil {
			t.Errorf("%s: %s, %v; want %s", c.body, got, err, c.want)
		}
		if streamed := play(&r, strings.NewReader(c.body)); c.want == none && errors.Is(streamed.err, io.EOF) {
			t.Errorf("%s passes as a stream", c.body)
		}
	}
	for f := range formats[1:] {
		r := Request{Format: Format(f + 1), Input: 4}
		if _, err := r.ReadReply(nil, []byte(" {}")); !errors.Is(err, ErrNoAnswer) {
			t.Errorf("%v: {} gives %v", r.Format, err)
		}
	}
}

func TestOllamaMayEmbedNothing(t *testing.T) {
	r := mustRead(t, "/api/embed", `{"model":"m","input":[]}`)
	if _, err := r.ReadReply(nil, []byte(`{"model":"m","embeddings":[]}`)); err != nil {
		t.Errorf("%+v: %v", r, err)
	}
}

func TestAStreamWithNoFinishReason(t *testing.T) {
	usage := data(`{"choices":[],"usage":` + chatUsage + `}`)
	counted := data(`{"choices":[{"delta":{"content":"a"}}],"usage":` + chatUsage + `}`)
	var habits Habits
	for _, c := range []struct {
		body string
		want error
	}{
		{chatText + usage + chatDone, io.EOF},
		{chatText + counted + chatDone, io.EOF},
		{counted + counted + chatDone, ErrCut},
		{usage + chatText + chatDone, ErrCut},
		{chatRole + usage + chatDone, ErrCut},
		{chatText + usage, ErrCut},
		{chatText + chatFinish, io.EOF},
		{chatText + data(`{"choices":[{"index":1,"finish_reason":"stop"}]}`) + chatRole + chatDone, io.EOF},
		{chatText + usage + chatDone, ErrCut}, // the server has shown that it sends them
	} {
		s := (&Request{Format: OpenAIChat, Choices: 1}).NewStream(nil, strings.NewReader(c.body))
		s.Habits = &habits
		var err error
		for err == nil {
			_, err = s.Next()
		}
		if !errors.Is(err, c.want) {
			t.Errorf("%q: got %v, want %v", c.body, err, c.want)
		}
	}
}

func TestLoneCarriageReturns(t *testing.T) {
	want := chatRole + ": note\n\n" + chatText + chatFinish
	body := strings.ReplaceAll(want, "\n", "\r")
	errOpen := errors.New("the last event was not passed on until more was read")
	for _, r := range []io.Reader{strings.NewReader(body), iotest.OneByteReader(strings.NewReader(body))} {
		got := play(&Request{Format: OpenAIChat}, io.MultiReader(r, iotest.ErrReader(errOpen)))
		if !errors.Is(got.err, io.EOF) || strings.Join(strings.Fields(got.bytes), " ") != strings.Join(strings.Fields(want), " ") ||
			strings.Count(got.bytes, "}\n\n") != 3 {
			t.Errorf("%+v", got)
		}
	}
}

func deepDocuments() []string {
	const depth = 10_001
	return []string{
		`{"content":` + strings.Repeat("[", depth),
		strings.Repeat(`{"message":`, depth) + "1" + strings.Repeat("}", depth),
	}
}

func TestNestingIsLimited(t *testing.T) {
	r := Request{Format: Anthropic}
	for _, doc := range deepDocuments() {
		_, err := r.ReadReply(nil, []byte(doc))
		if streamed := play(&r, strings.NewReader(data(doc))).err; !errors.Is(err, ErrTooDeep) || !errors.Is(streamed, ErrTooDeep) {
			t.Errorf("%.20s: %v, and streamed %v", doc, err, streamed)
		}
	}
	deepest := `{"stop_reason":"end_turn","content":` + strings.Repeat("[", 9_999) + strings.Repeat("]", 9_999) + "}"
	if _, err := r.ReadReply(nil, []byte(deepest)); err != nil {
		t.Error(err)
	}
}

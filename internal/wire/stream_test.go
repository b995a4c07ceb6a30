package wire

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/retrywise-go/retrywise/budget"
)

func frame(payload string, headers ...string) string {
	var h []byte
	for pair := range slices.Chunk(headers, 2) {
		h = append(append(h, byte(len(pair[0]))), pair[0]...)
		h = append(binary.BigEndian.AppendUint16(append(h, 7), uint16(len(pair[1]))), pair[1]...)
	}
	return sealFrame(h, payload)
}

func sealFrame(h []byte, payload string) string {
	sum := func(b []byte) []byte { return binary.BigEndian.AppendUint32(b, crc32.ChecksumIEEE(b)) }
	b := binary.BigEndian.AppendUint32(nil, uint32(16+len(h)+len(payload)))
	b = sum(binary.BigEndian.AppendUint32(b, uint32(len(h))))
	return string(sum(append(append(b, h...), payload...)))
}

func awsEvent(name, payload string) string {
	return frame(payload, ":message-type", "event", ":event-type", name)
}

func awsChunk(doc string) string {
	return awsEvent("chunk", `{"bytes":"`+base64.StdEncoding.EncodeToString([]byte(doc))+`","p":"abc"}`)
}

func data(doc string) string { return "data: " + doc + "\n\n" }

func named(name, members string) string {
	return "event: " + name + "\n" + data(`{"type":"`+name+`"`+members+`}`)
}

var (
	chatRole   = data(`{"choices":[{"index":0,"delta":{"role":"assistant","content":""},"finish_reason":null}]}`)
	chatText   = data(`{"choices":[{"index":0,"delta":{"content":"data: [DONE]\n\n"},"finish_reason":""}],"usage":null}`)
	chatFinish = data(`{"choices":[{"index":0,"delta":{},"finish_reason":"stop"}]}`)
	chatDone   = data("[DONE]")

	geminiText   = `{"candidates":[{"content":{"parts":[{"text":"a}\"]"}]}}],"usageMetadata":{"promptTokenCount":100}}`
	geminiFinish = `{"candidates":[{"finishReason":"STOP"}],"usageMetadata":` + geminiUsage + `}`
)

// A healthyStream has a mark for each event: o for output, . for none, and L or l for the last,
// with or without output. It is complete once it has the first whole events.
type healthyStream struct {
	name    string
	request Request
	events  []string
	marks   string
	whole   int
	usage   budget.Usage
}

func healthyStreams() []healthyStream {
	small := budget.Usage{Input: 4, Output: 2}
	all := []healthyStream{
		{"chat", Request{Format: OpenAIChat}, []string{
			chatRole, "event: ping\ndata: alive\n\n", data(`{"type":"notice","message":"hello"}`), chatText, chatFinish,
			data(`{"choices":[],"usage":` + chatUsage + `}`), chatDone,
		}, "...oo.l", 5, cachedUsage},
		{"two choices", Request{Format: OpenAIChat, Choices: 2}, []string{
			chatText, chatFinish, data(`{"choices":[{"delta":{"reasoning_content":"a"},"index":1}]}`),
			data(`{"choices":[{"finish_reason":"stop","index":1}],"x_groq":{"usage":` + chatUsage + `}}`),
		}, "oooo", 4, cachedUsage},
		{"responses", Request{Format: OpenAIResponses}, []string{
			named("response.created", `,"response":{"output":[],"error":null,"usage":null}`),
			named("response.output_item.added", `,"item":{"type":"message","content":[]}`),
			named("response.mcp_call.failed", ``), named("response.output_text.delta", `,"delta":"a"`),
			named("response.completed", `,"response":{"usage":`+responsesUsage+`}`),
		}, "...oL", 5, cachedUsage},
		{"anthropic", Request{Format: Anthropic}, []string{
			named("message_start", `,"message":{"type":"message","content":[],"stop_reason":null,"usage":{"input_tokens":4,"output_tokens":1}}`),
			named("content_block_start", `,"content_block":{"type":"thinking","thinking":"","signature":""}`), named("ping", ``),
			named("content_block_delta", `,"delta":{"thinking":"a"}`),
			named("message_delta", `,"delta":{"stop_reason":"end_turn"},"usage":{"input_tokens":0,"output_tokens":2}`), named("message_stop", ``),
		}, "...ooL", 5, small},
		{"gemini", Request{Format: Gemini}, []string{data(geminiText), data(geminiFinish)}, "oo", 2, cachedUsage},
		{"interactions", Request{Format: Interactions}, []string{
			data(`{"event_type":"interaction.created","interaction":{"status":"in_progress"}}`),
			data(`{"event_type":"step.delta","delta":{"type":"text","text":"a"}}`),
			data(`{"event_type":"interaction.completed","interaction":{"status":"completed","usage":` + stepsUsage + `}}`),
		}, ".oL", 3, cachedUsage},
	}
	for _, s := range all {
		for name, spelling := range map[string]*strings.Replacer{
			"CRLF":       strings.NewReplacer("\n", "\r\n"),
			"no space":   strings.NewReplacer("data: {", "data:{", "event: ", "event:"),
			"many lines": strings.NewReplacer("data: {", "id: 1\ndata: {\n: note\ndata: "),
		} {
			respelled := s
			respelled.name, respelled.events = s.name+" with "+name, nil
			for _, e := range s.events {
				respelled.events = append(respelled.events, spelling.Replace(e))
			}
			all = append(all, respelled)
		}
	}
	return append(all, []healthyStream{
		{"gemini array", Request{Format: Gemini}, []string{"[" + geminiText, ",\r\n" + geminiFinish, " ]"}, "ool", 3, cachedUsage},
		{"ollama", Request{Format: OllamaChat}, []string{
			`{"message":{"role":"assistant","content":""},"done":false}` + "\n", `{"message":{"content":"a"},"done":false}` + "\n",
			`{"done":true,"prompt_eval_count":4,"eval_count":2}` + "\n",
		}, ".oL", 3, small},
		{"converse", Request{Format: BedrockConverse}, []string{
			awsEvent("messageStart", `{"role":"assistant"}`), awsEvent("novel", "?"), awsEvent("contentBlockDelta", `{"delta":{"text":"a"}}`),
			awsEvent("messageStop", `{"stopReason":"end_turn"}`), awsEvent("metadata", `{"usage":{"inputTokens":4,"outputTokens":2}}`),
		}, "..ool", 4, small},
		{"invoke", Request{Format: BedrockInvoke}, []string{
			awsChunk(`{"type":"message_start","message":{"content":[]}}`), awsChunk(`{"type":"content_block_delta","delta":{"text":"a"}}`),
			awsChunk(`{"type":"message_stop","amazon-bedrock-invocationMetrics":{"inputTokenCount":4,"outputTokenCount":2}}`),
		}, ".oL", 3, small},
	}...)
}

// A playback is all that a stream gave.
type playback struct {
	bytes, marks string
	reply        Reply
	err          error
}

func markOf(e Event) string {
	return map[[2]bool]string{{false, false}: ".", {true, false}: "o", {false, true}: "l", {true, true}: "L"}[[2]bool{e.Output, e.Last}]
}

func play(r *Request, body io.Reader) (p playback) {
	s := r.NewStream(nil, body)
	var out []byte
	for {
		e, err := s.Next()
		if err != nil {
			p.bytes, p.reply, p.err = string(out), s.Reply(), err
			return p
		}
		out, p.marks = append(out, e.Raw...), p.marks+markOf(e)
	}
}

// A splitReader delivers its bytes in random pieces.
type splitReader struct {
	rest    string
	rng     *rand.Rand
	largest int
	// read counts the bytes delivered, and before those delivered before the latest Read.
	read, before int
	calls        int
}

func (r *splitReader) Read(p []byte) (int, error) {
	r.calls++
	if r.before = r.read; r.rest == "" {
		return 0, io.EOF
	}
	n := copy(p, r.rest[:min(len(r.rest), 1+r.rng.IntN(r.largest))])
	r.rest, r.read = r.rest[n:], r.read+n
	return n, nil
}

func TestAnySplitGivesEachEventAsSoonAsItIsWhole(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	for _, c := range healthyStreams() {
		for round := range 60 {
			body := &splitReader{rest: strings.Join(c.events, ""), rng: rng, largest: 1 + round*round}
			s, end := c.request.NewStream(nil, body), 0
			for i, want := range c.events {
				buffered, calls := s.Buffered(), body.calls
				e, err := s.Next()
				if end += len(want); err != nil || string(e.Raw) != want || markOf(e) != c.marks[i:i+1] {
					t.Fatalf("%s, event %d: %q marked %s, %v", c.name, i, e.Raw, markOf(e), err)
				}
				if body.before >= end || buffered != (body.calls == calls) {
					t.Fatalf("%s, event %d: read on at byte %d of %d, buffered %v", c.name, i, body.before, end, buffered)
				}
			}
			if _, err := s.Next(); !errors.Is(err, io.EOF) || !s.Reply().HasUsage || s.Reply().Usage != c.usage {
				t.Fatalf("%s: %+v, %v", c.name, s.Reply(), err)
			}
		}
		if got, err := c.request.ReadReply(nil, []byte(strings.Join(c.events, ""))); err != nil || got.Usage != c.usage {
			t.Errorf("%s as a plain reply: %+v, %v", c.name, got, err)
		}
	}
}

func TestACutIsCompleteOnlyIfNothingIsMissing(t *testing.T) {
	errReset := errors.New("connection reset")
	for _, c := range healthyStreams() {
		all, needed := strings.Join(c.events, ""), strings.Join(c.events[:c.whole], "")
		boundaries := map[string]bool{}
		for i := range len(c.events) + 1 {
			boundaries[strings.TrimRight(strings.Join(c.events[:i], ""), "\r\n")] = true
		}
		for n := range len(all) {
			for ending, want := range map[error]error{io.EOF: ErrCut, io.ErrUnexpectedEOF: ErrCut, errReset: errReset} {
				// Only a body that ends cleanly may leave out its last line ends.
				if n >= len(needed) || errors.Is(ending, io.EOF) && n >= len(strings.TrimRight(needed, "\r\n")) {
					want = io.EOF
				}
				got := play(&c.request, io.MultiReader(strings.NewReader(all[:n]), iotest.ErrReader(ending)))
				if !errors.Is(got.err, want) || !strings.HasPrefix(all, got.bytes) || !boundaries[strings.TrimRight(got.bytes, "\r\n")] {
					t.Fatalf("%s cut to %q by %v: %+v, want %v", c.name, all[:n], ending, got, want)
				}
			}
		}
	}
}

func TestStreamVerdicts(t *testing.T) {
	oneLine := func(s string) string { return strings.ReplaceAll(s, "}\n\n", "}\n") }
	corrupt := []byte(awsEvent("messageStop", `{"stopReason":"end_turn"}`))
	corrupt[len(corrupt)-8]++
	for _, c := range []struct {
		format           Format
		passed, withheld string
		want             error
	}{
		{OpenAIChat, "\xEF\xBB\xBF\n: a\n: b\n\nretry: 5\n\ndata:\n\n" + chatText + ": c\r\n\r\n" + chatFinish + ": d", "", io.EOF},
		{OpenAIChat, oneLine(chatText+chatText+chatFinish) + "data: [DONE]", "", io.EOF},
		{OpenAIChat, chatFinish + chatDone + chatDone + "\n", "", io.EOF},
		{OpenAIChat, chatText, chatDone, ErrCut},
		{OpenAIChat, "", chatDone, ErrCut},
		{OpenAIChat, data(`{"choices":[{"index":1}]}`) + chatFinish, chatDone, ErrCut},
		{OpenAIChat, chatText, data(`{"choices":[{"delta":`) + chatFinish, ErrMalformed},
		{OpenAIChat, chatText, data(`{"choices":[],"x":tru}`) + chatFinish, ErrMalformed},
		{OpenAIChat, chatText + "upstream went away\n\n", "", ErrMalformed},
		{OpenAIChat, "ping\n" + chatText + "<!-- wait -->\n\nx y: z\n" + chatFinish + "data: [DONE] bye\n\n", "", io.EOF},
		{OpenAIChat, chatText + "ping\n", `{"error":"secret"}`, errFailed},
		{Anthropic, data("ping") + named("message_delta", `,"delta":{"stop_reason":"end_turn"}`) + chatDone, "", io.EOF},
		{OpenAIChat, "", "<html>", ErrMalformed},
		{OpenAIChat, chatText, data(`{"error":{"message":"secret"}}`), errFailed},
		{OpenAIChat, chatText, `data: {"x_groq":{"error":"secret"}}`, errFailed},
		{OpenAIChat, chatText, data(`{"message":"secret","code":"c"}`), errFailed},
		{OpenAIChat, chatText, "error: {\"code\":500}\n\n", errFailed},
		{OpenAIChat, chatFinish, "event: error\ndata: secret\n\n", errFailed},
		{OpenAIResponses, "", named("response.failed", `,"response":{}`), errFailed},
		{OpenAIResponses, "", data(`{"type":"error","message":"secret"}`), errFailed},
		{OpenAIResponses, `{"type":"response.created","response":{"output":[]}}`, "", ErrCut},
		{Anthropic, "", "event: content_block_delta\ndata: text\n\n", ErrMalformed},
		{Gemini, data(geminiText), "{\n  \"error\": {\n\n    \"code\": 503\n  }\n}", errFailed},
		{Gemini, "[" + geminiText, `,{"error":{"code":503}}]`, errFailed},
		{Gemini, "[" + geminiText, "]", ErrCut},
		{Gemini, "[" + geminiText, geminiFinish + "]", ErrMalformed},
		{Gemini, data(`{"promptFeedback":{"blockReason":"SAFETY"}}`), "", io.EOF},
		{Interactions, "", data(`{"event_type":"interaction.completed","interaction":{"status":"failed"}}`), errFailed},
		{OllamaChat, "{\n \"done\": true\n}\n", "", io.EOF},
		{OllamaChat, "", `{"error":"secret"}` + "\n", errFailed},
		{OllamaChat, "", `{"message":` + "\n" + `{"done":true}` + "\n", ErrMalformed},
		{BedrockConverse, "", string(corrupt), ErrMalformed},
		{BedrockConverse, "", frame("", ":message-type", "error", ":error-code", "c"), errFailed},
		{BedrockInvoke, "", awsEvent("chunk", `{"bytes":"?"}`), ErrMalformed},
	} {
		body := c.passed + c.withheld
		for _, r := range []io.Reader{strings.NewReader(body), iotest.OneByteReader(strings.NewReader(body)), iotest.DataErrReader(strings.NewReader(body))} {
			got := play(&Request{Format: c.format}, r)
			if got.bytes != c.passed || !errors.Is(verdictOf(got.err), c.want) || strings.Contains(got.err.Error(), "secret") {
				t.Errorf("%q: %+v, want %v", body, got, c.want)
			}
		}
	}
}

func TestBedrockException(t *testing.T) {
	const payload = `{"message":"m"}`
	body := frame(payload, ":message-type", "exception", ":exception-type", "throttlingException")
	got := play(&Request{Format: BedrockConverse}, strings.NewReader(body))
	if f, ok := errors.AsType[*Failed](got.err); !ok || f.Header.Get("x-amzn-errortype") != "ThrottlingException" || string(f.Body) != payload {
		t.Errorf("%#v", got.err)
	}
}

func TestUsageOfACutStreamIsNotFinal(t *testing.T) {
	for _, c := range healthyStreams() {
		first := strings.Index(c.marks, "o")
		if got := play(&c.request, strings.NewReader(strings.Join(c.events[:first+1], ""))); got.reply.HasUsage || got.reply.Delivered == 0 {
			t.Errorf("%s: %+v", c.name, got.reply)
		}
	}
}

func TestAbort(t *testing.T) {
	if got := (&Request{Format: OllamaChat}).NewStream(nil, nil).Abort(`a "b"`); string(got) != `{"error":"a \"b\""}`+"\n" {
		t.Errorf("Ollama: %q", got)
	}
	if got := (&Request{Format: OpenAIChat}).NewStream(nil, nil).Abort("a"); got != nil {
		t.Errorf("OpenAI: %q", got)
	}
}

// An endless repeats its text for ever.
type endless struct {
	text []byte
	read int
}

func (e *endless) Read(p []byte) (int, error) {
	n := copy(p, e.text[e.read%len(e.text):])
	e.read += n
	return n, nil
}

func TestAnEndlessEventIsRefused(t *testing.T) {
	huge := binary.BigEndian.AppendUint64(nil, (maxEvent+1)<<32)
	for _, c := range [][2]string{
		{`data: {"a":"`, "x"}, {"data: {\n", "data: " + strings.Repeat(" ", 100) + "1\n"}, {`[{"a":"`, "x"},
		{string(binary.BigEndian.AppendUint32(huge, crc32.ChecksumIEEE(huge))), "x"},
	} {
		rest := &endless{text: []byte(repeatTo(c[1], 4096))}
		got := play(&Request{Format: Gemini}, io.MultiReader(strings.NewReader(c[0]), rest))
		if !errors.Is(got.err, ErrTooLarge) || rest.read > maxEvent || got.bytes != "" {
			t.Errorf("%q: %v after %d bytes", c[0], got.err, rest.read)
		}
	}
}

func TestNoAllocationForEachEvent(t *testing.T) {
	for _, c := range healthyStreams() {
		allocs := func(n int) float64 {
			first := strings.Index(c.marks, "o") + strings.Count(c.name, "array")
			body := []byte(strings.Join(c.events[:first], "") + strings.Repeat(c.events[first], n))
			return testing.AllocsPerRun(2, func() { drain(&c.request, body) })
		}
		if few, many := allocs(2), allocs(200); many > few {
			t.Errorf("%s: %v allocations for 2 events, %v for 200", c.name, few, many)
		}
	}
}

// FuzzStream checks that the verdict does not depend on how the bytes arrive.
func FuzzStream(f *testing.F) {
	for _, c := range healthyStreams() {
		f.Add([]byte(strings.Join(c.events, "")), uint8(c.request.Format))
	}
	f.Add([]byte(strings.ReplaceAll("ping\n"+chatText+chatFinish+chatDone, "\n", "\r")), uint8(OpenAIChat))
	for _, doc := range deepDocuments() {
		f.Add([]byte(data(doc)), uint8(OpenAIChat))
	}
	f.Add([]byte("\x030000000000\n"), uint8(OpenAIChat))
	// A line may be passed on before or after it is known to end in CRLF.
	text := func(s string) string {
		return strings.Join(strings.FieldsFunc(strings.TrimSpace(s), func(r rune) bool { return r == '\r' || r == '\n' }), "\n")
	}
	f.Fuzz(func(t *testing.T, body []byte, format uint8) {
		r := Request{Format: Format(int(format) % len(formats))}
		whole, split := play(&r, bytes.NewReader(body)), play(&r, iotest.OneByteReader(bytes.NewReader(body)))
		if !strings.HasPrefix(text(string(body)), text(whole.bytes)) || text(whole.bytes) != text(split.bytes) ||
			!errors.Is(verdictOf(whole.err), verdictOf(split.err)) || !reflect.DeepEqual(whole.reply, split.reply) {
			t.Fatalf("%q:\nwhole %+v\nsplit %+v", body, whole, split)
		}
	})
}

// FuzzFrame puts its input behind good checksums, which FuzzStream would seldom find.
func FuzzFrame(f *testing.F) {
	f.Add([]byte("\x0b:event-type\x07\x00\x05chunk\x01a\x04\x00\x00\x00\x01"), `{"bytes":"e30="}`)
	f.Add([]byte("\x0d:message-type\x07\x00\x09exception"), deepDocuments()[0])
	f.Fuzz(func(t *testing.T, headers []byte, payload string) {
		body := sealFrame(headers, payload)
		if got := play(&Request{Format: BedrockInvoke}, strings.NewReader(body)); got.bytes != "" && got.bytes != body {
			t.Fatalf("part of the frame %q passed: %+v", body, got)
		}
	})
}

package money_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"
)

// A meter is a provider that bills by rules of its own. It counts a token for every three bytes of a
// request, and charges for a whole answer whether or not anyone stays to read it.
type meter struct {
	rules
	requests, bill atomic.Int64
}

type rules struct {
	// thinks is the hidden tokens of each choice.
	thinks int64
	// capsOnlyText leaves those out of the cap. deaf ignores a request for a stream's usage, and forgetful
	// reports no output.
	capsOnlyText, deaf, forgetful bool
	// proxyGivesUp has every other answer lost to a gateway's timeout.
	proxyGivesUp bool
}

// The tokens of a visible answer, and of any stored history.
const said, history = 3, 20_000

// A job is what one request used.
type job struct {
	in, out, choices int64
	cut              bool
}

func (m *meter) work(body gjson.Result) job {
	j := job{in: int64(len(body.Raw) / 3), out: m.thinks + said, choices: max(body.Get("n").Int(), body.Get("generationConfig.candidateCount").Int(), 1)}
	if body.Get("previous_response_id").Exists() {
		j.in += history
	}
	var limit int64
	for _, name := range []string{"max_completion_tokens", "max_tokens", "max_output_tokens", "generationConfig.maxOutputTokens"} {
		limit = cmp.Or(limit, body.Get(name).Int())
	}
	if j.cut = limit > 0 && j.out > limit && !m.capsOnlyText; j.cut {
		j.out = limit
	}
	j.out *= j.choices
	m.bill.Add(j.in + j.out)
	if m.forgetful {
		j.out = 0
	}
	return j
}

func (j job) ending(whole, cut string) string {
	if j.cut {
		return cut
	}
	return whole
}

func (m *meter) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	raw, _ := io.ReadAll(r.Body)
	body := gjson.ParseBytes(raw)
	if r.Method == http.MethodGet { // a job's ID holds its result
		var j job
		_, _ = fmt.Sscanf(r.URL.Path, "/v1/responses/resp_%d_%d_%t", &j.in, &j.out, &j.cut)
		reply(w, response(r.URL.Path[len("/v1/responses/"):], j))
		return
	}
	n, j := m.requests.Add(1), m.work(body)
	time.Sleep(2 * time.Second)
	if m.proxyGivesUp && n%2 == 1 {
		http.Error(w, "<html>504 Gateway Time-out</html>", http.StatusGatewayTimeout)
		return
	}
	streams := body.Get("stream").Bool() || strings.Contains(r.URL.Path, ":stream")
	var whole string
	var events []string
	switch id := fmt.Sprintf("resp_%d_%d_%t_%d", j.in, j.out, j.cut, n); {
	case body.Get("background").Bool():
		whole = fmt.Sprintf(`{"id":%q,"status":"queued","output":[],"usage":null}`, id)
	case strings.Contains(r.URL.Path, "/responses"):
		whole = response(id, j)
		events = []string{`{"type":"response.output_text.delta","delta":"Hi"}`, fmt.Sprintf(`{"type":%q,"response":%s}`, j.ending("response.completed", "response.incomplete"), whole)}
	case strings.HasSuffix(r.URL.Path, "/messages"):
		whole, events = message(j)
	case strings.Contains(r.URL.Path, "enerateContent"):
		whole = candidates(j, fmt.Sprintf(`,"finishReason":%q`, j.ending("STOP", "MAX_TOKENS")))
		events = []string{candidates(job{in: j.in, out: 1, choices: j.choices}, ""), whole}
	default:
		whole, events = m.completion(j, body.Get("stream_options.include_usage").Bool())
	}
	if streams {
		stream(w, events)
	} else {
		reply(w, whole)
	}
}

func reply(w http.ResponseWriter, doc string) {
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprint(w, doc)
}

func stream(w http.ResponseWriter, events []string) {
	w.Header().Set("Content-Type", "text/event-stream")
	for _, e := range events {
		if kind := gjson.Get(e, "type").Str; kind != "" {
			fmt.Fprintf(w, "event: %s\n", kind)
		}
		fmt.Fprintf(w, "data: %s\n\n", e)
		_ = http.NewResponseController(w).Flush()
		time.Sleep(100 * time.Millisecond)
	}
}

// each lists a member for each choice.
func (j job) each(members string) string {
	var all []json.RawMessage
	for i := range j.choices {
		all = append(all, fmt.Appendf(nil, `{"index":%d,%s}`, i, members))
	}
	list, _ := json.Marshal(all)
	return string(list)
}

func (m *meter) completion(j job, asked bool) (whole string, events []string) {
	usage := fmt.Sprintf(`,"usage":{"prompt_tokens":%d,"completion_tokens":%d,"total_tokens":%d}}`, j.in, j.out, j.in+j.out)
	finish := fmt.Sprintf(`"finish_reason":%q`, j.ending("stop", "length"))
	events = []string{`{"choices":` + j.each(`"delta":{"role":"assistant","content":"Hi"}`) + "}", `{"choices":` + j.each(`"delta":{},`+finish) + "}"}
	if asked && !m.deaf {
		events = append(events, `{"choices":[]`+usage)
	}
	return `{"choices":` + j.each(`"message":{"role":"assistant","content":"Hi"},`+finish) + usage, append(events, "[DONE]")
}

func response(id string, j job) string {
	return fmt.Sprintf(`{"id":%q,"status":%s,"output":[{"type":"message","content":[{"type":"output_text","text":"Hi"}]}],"usage":{"input_tokens":%d,"output_tokens":%d}}`,
		id, j.ending(`"completed"`, `"incomplete","incomplete_details":{"reason":"max_output_tokens"}`), j.in, j.out)
}

func message(j job) (whole string, events []string) {
	const form = `{"id":"m","type":"message","role":"assistant","model":"m","content":[%s],"stop_reason":%s,"usage":{"input_tokens":%d,"output_tokens":%d}}`
	reason := j.ending(`"end_turn"`, `"max_tokens"`)
	return fmt.Sprintf(form, `{"type":"text","text":"Hi"}`, reason, j.in, j.out), []string{
		`{"type":"message_start","message":` + fmt.Sprintf(form, "", "null", j.in, min(j.out, 1)) + "}",
		`{"type":"content_block_start","index":0,"content_block":{"type":"text","text":""}}`,
		`{"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":"Hi"}}`,
		`{"type":"content_block_stop","index":0}`,
		fmt.Sprintf(`{"type":"message_delta","delta":{"stop_reason":%s},"usage":{"output_tokens":%d}}`, reason, j.out),
		`{"type":"message_stop"}`,
	}
}

func candidates(j job, finish string) string {
	text := min(j.out, said)
	return fmt.Sprintf(`{"candidates":%s,"usageMetadata":{"promptTokenCount":%d,"candidatesTokenCount":%d,"thoughtsTokenCount":%d,"totalTokenCount":%d}}`,
		j.each(`"content":{"role":"model","parts":[{"text":"Hi"}]}`+finish), j.in, text, j.out-text, j.in+j.out)
}

package bound_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/retrywise-go/retrywise/internal/chattest"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/task"
	"github.com/retrywise-go/retrywise/transport"
)

// A counter is a server that bills the nth request so many tokens, whatever the estimate says.
type counter struct {
	input, output func(n int64) int64

	calls, billed, busy, mostBusy atomic.Int64
}

func always(tokens int64) func(int64) int64 { return func(int64) int64 { return tokens } }

func (c *counter) RoundTrip(req *http.Request) (*http.Response, error) {
	n := c.calls.Add(1)
	in, out := c.input(n), c.output(n)
	c.billed.Add(in + out)
	if busy := c.busy.Add(1); busy > c.mostBusy.Load() {
		c.mostBusy.Store(busy)
	}
	time.Sleep(time.Second)
	c.busy.Add(-1)
	answer := map[string]string{
		chat.path:        `"choices":[{"message":{"content":"a"},"finish_reason":"stop"}]`,
		anthropic.path:   `"type":"message","content":[{"type":"text","text":"a"}],"stop_reason":"end_turn"`,
		"/v1/embeddings": `"data":[{"embedding":[1]}]`,
	}[req.URL.Path]
	usage := `"usage":{"prompt_tokens":%d,"completion_tokens":%d}`
	if answer == "" || req.URL.Path == anthropic.path {
		usage = `"status":"completed","output":[{"type":"message"}],"usage":{"input_tokens":%d,"output_tokens":%d}`
	}
	return chattest.Reply(200, "{"+strings.TrimPrefix(answer+","+fmt.Sprintf(usage, in, out), ",")+"}"), nil
}

func (r *rig) post(ctx context.Context, path, body string) error {
	req, _ := http.NewRequestWithContext(ctx, http.MethodPost, origin+path, strings.NewReader(body))
	_, err := chattest.Send(r.rt, req)
	return err
}

func TestWrongEstimatesOvershootByOneCallAtMost(t *testing.T) {
	const limit = 100_000
	said := func(content, more string) string {
		return `{"model":"m","messages":[{"role":"user","content":` + content + `}]` + more + `}`
	}
	quoted := func(text string, n int) string { return `"` + strings.Repeat(text, n) + `"` }
	const capped = `,"max_tokens":100`
	image := func(n int) string {
		return `[{"type":"image_url","image_url":{"url":"data:image/png;base64,` + strings.Repeat("iVBORw0K", n) + `"}}]`
	}
	pdf := `[{"type":"file","file":{"file_data":"data:application/pdf;base64,` + strings.Repeat("JVBERi0x", 200) + `"}}]`
	smallAtFirst := func(n int64) int64 { return min(n-1, 1)*30_000 + 100 }
	for _, c := range []struct {
		name, path, body string
		input, output    func(int64) int64
	}{
		{"prose", chat.path, said(quoted("the quick fox ", 700), capped), always(7000), always(50)},
		{"prose with no cap", chat.path, said(quoted("the quick fox ", 700), ""), always(7000), always(50)},
		{"a rare script", chat.path, said(quoted("ᚠᛇᚻᛒ", 800), capped), always(9600), always(50)},
		{"emoji", chat.path, said(quoted("🫎🪿", 1000), capped), always(8000), always(50)},
		{"base64", chat.path, said(quoted("aGVsbG9v", 1000), capped), always(7900), always(50)},
		{"an embedding", "/v1/embeddings", `{"model":"m","input":` + quoted("the quick fox ", 700) + `}`, always(7000), always(0)},
		{"an image", chat.path, said(image(500), capped), always(36_835), always(50)},
		{"a tiny image", chat.path, said(image(5), capped), always(8500), always(50)},
		{"a PDF", chat.path, said(pdf, capped), always(30_000), always(50)},
		{"a search", anthropic.path, said(`"q"`, capped+`,"tools":[{"type":"web_search_20250305"}]`), smallAtFirst, always(50)},
		{"one search", anthropic.path, said(`"q"`, capped+`,"tools":[{"type":"web_search_20250305","max_uses":1}]`), smallAtFirst, always(50)},
		{"an advisor", anthropic.path, said(`"q"`, capped+`,"tools":[{"type":"advisor_20260301","model":"m","max_uses":1}]`), always(100), smallAtFirst},
		{"a conversation that has grown", responses.path, `{"model":"m","input":"q","max_output_tokens":100,"conversation":"c"}`, smallAtFirst, always(50)},
		{"a compaction", "/v1/responses/compact", `{"model":"m","input":"q"}`, always(100), always(60_000)},
	} {
		with(t, c.name, llmtest.Config{}, func(r *rig) {
			server := &counter{input: c.input, output: c.output}
			r.rt = transport.New(transport.Config{Base: server})
			r.within(limit, func(ctx context.Context) {
				firstWave := time.AfterFunc(time.Second/2, func() { want(r, "the first wave fits", server.billed.Load() <= limit, true) })
				defer firstWave.Stop()
				r.drain(ctx, 32, func(int) error { return r.post(ctx, c.path, c.body) })
			})
			if bill, one := server.billed.Load(), c.input(2)+c.output(2); bill >= limit+one || bill < limit*6/10 {
				r.Errorf("billed %d, in calls of %d", bill, one)
			}
		})
		with(t, c.name+" with an ample budget", llmtest.Config{}, func(r *rig) {
			server := &counter{input: c.input, output: c.output}
			r.rt = transport.New(transport.Config{Base: server})
			r.within(1000*limit, func(ctx context.Context) {
				r.each(8, func() { want(r, "error", r.post(ctx, c.path, c.body), nil) })
			})
			want(r, "calls at once", server.mostBusy.Load(), 8)
		})
	}
}

func TestServerThatPassesItsCallersCapIsFoundOut(t *testing.T) {
	for name, a := range map[string]ask{"with no plan": {format: chat, cap: 100}, "with a plan": {format: responses, cap: 100}} {
		with(t, name, llmtest.Config{}, func(r *rig) {
			server := &counter{input: always(10), output: always(9000)}
			r.rt = transport.New(transport.Config{Base: server})
			r.within(100_000, func(ctx context.Context) {
				r.ok(r.post(ctx, a.path, a.body(0)))
				r.drain(ctx, 32, func(n int) error { return r.post(ctx, a.path, a.body(n)) })
			})
			want(r, "billed", server.billed.Load(), 11*9010)
		})
	}
}

func TestLongPromptIsTriedOnItsEstimate(t *testing.T) {
	long := `{"model":"m","messages":[{"role":"user","content":"` + strings.Repeat("the quick fox ", 8000) + `"}]`
	for name, c := range map[string]struct {
		config llmtest.Config
		more   string
	}{
		"again after a lost reply": {llmtest.Config{Script: []llmtest.Fault{llmtest.LostReply()}}, `,"max_tokens":100`},
		"with room to answer":      {llmtest.Config{Reasoning: 40_000}, ""},
	} {
		with(t, name, c.config, func(r *rig) {
			r.wantCeiling(110_000, r.within(110_000, func(ctx context.Context) { r.ok(r.post(ctx, chat.path, long+c.more+"}")) }))
		})
	}
}

func TestLaneCountsAnAddedCap(t *testing.T) {
	with(t, "chat", llmtest.Config{}, func(r *rig) {
		r.rt = transport.New(transport.Config{Base: r.p, Pace: pace.Limits{TokensPerMinute: 40_000}})
		r.each(2, func() {
			_, _, err := r.once(40_000, ask{format: chat})
			want(r, "error", err, nil)
		})
		want(r, "calls at once", r.atOnce(), 1)
	})
}

func TestCutJobIsAStopAtEveryRead(t *testing.T) {
	with(t, "responses", llmtest.Config{Reasoning: 5000}, func(r *rig) {
		r.rt = transport.New(transport.Config{Base: chattest.Func(func(req *http.Request) (*http.Response, error) {
			if !req.URL.Query().Has("stream") {
				return r.p.RoundTrip(req)
			}
			job, err := chattest.Send(r.p, req)
			events := "event: response.incomplete\ndata: " + `{"type":"response.incomplete","response":` + strings.TrimSpace(job) + "}\n\n"
			return chattest.Reply(200, events, "Content-Type", "text/event-stream"), err
		})})
		receipt := r.within(300, func(ctx context.Context) {
			_, err := r.do(ctx, ask{format: responses, more: `"background":true`}, 0)
			r.ok(err)
			time.Sleep(time.Minute)
			for _, query := range []string{"?stream=true", "", "?stream=true"} {
				_, err = r.get(ctx, "/v1/responses/resp_1"+query)
				r.wantBudgetStop(err)
			}
		})
		want(r, "tokens", receipt.Tokens, r.p.Billed().Total())
	})
}

func TestVagueRefusalIsTriedAsTheCallerWroteIt(t *testing.T) {
	for _, c := range []struct {
		name     string
		rejects  []string
		rejected int64
		keeps    string // in the last request
	}{
		{"usage", []string{"stream_options"}, 1, "max_tokens"},
		{"the cap", []string{"max_tokens"}, 2, "stream_options"},
		{"both", []string{"max_tokens", "stream_options"}, 3, "messages"},
		{"one request", []string{"number 0"}, 2, `"include_usage":true},"max_tokens"`},
	} {
		with(t, c.name, llmtest.Config{}, func(r *rig) {
			var rejected atomic.Int64
			r.rt = transport.New(transport.Config{Base: r.gateway(func(_ *http.Request, body string) (string, *http.Response) {
				for _, word := range c.rejects {
					if strings.Contains(body, word) {
						return "", chattest.Reply([]int{400, 422}[rejected.Add(1)%2], `{"error":{"message":"Bad request"}}`)
					}
				}
				return body, nil
			})})
			for n := range 5 {
				_, _ = task.Run(r.Context(), tokens(50_000), func(ctx context.Context) error {
					_, err := r.do(ctx, ask{format: chat, stream: true}, n)
					want(r, "failed", err != nil, n == 0 && c.name == "one request")
					return nil
				})
			}
			want(r, "refusals", rejected.Load(), c.rejected)
			last := string(r.p.Log()[r.p.Requests()-1].Body)
			want(r, c.keeps+" in "+last, strings.Contains(last, c.keeps), true)
		})
	}
}

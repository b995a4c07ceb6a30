package bound_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidwall/gjson"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/chattest"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/task"
	"github.com/retrywise-go/retrywise/transport"
)

// A format is how to write one API's request. prompt and limit are templates of its members.
type format struct{ name, path, streamPath, prompt, limit string }

const messages = `"model":"m","messages":[{"role":"user","content":%q}]`

var (
	chat         = format{"chat", "/v1/chat/completions", "", messages, `"max_tokens":%d`}
	responses    = format{"responses", "/v1/responses", "", `"model":"m","input":%q`, `"max_output_tokens":%d`}
	anthropic    = format{"anthropic", "/v1/messages", "", messages, `"max_tokens":%d`}
	interactions = format{"interactions", "/v1beta/interactions", "", `"model":"m","input":%q`, `"generation_config":{"max_output_tokens":%d}`}
	gemini       = format{"gemini", "/v1beta/models/m:generateContent", "/v1beta/models/m:streamGenerateContent?alt=sse",
		`"contents":[{"parts":[{"text":%q}]}]`, `"generationConfig":{"maxOutputTokens":%d}`}
	converse = format{"converse", "/model/m/converse", "/model/m/converse-stream",
		`"messages":[{"role":"user","content":[{"text":%q}]}]`, `"inferenceConfig":{"maxTokens":%d}`}
	formats = []format{
		chat, responses, anthropic, interactions, gemini, converse,
		{"completions", "/v1/completions", "", `"model":"m","prompt":%q`, `"max_tokens":%d`},
		{"ollama", "/api/chat", "", messages, `"options":{"num_predict":%d}`},
		{"generate", "/api/generate", "", `"model":"m","prompt":%q`, `"options":{"num_predict":%d}`},
	}
)

// An ask is one request. more holds further members.
type ask struct {
	format
	stream, signed bool
	cap            int
	more           string
}

func (a ask) body(n int) string {
	members := []string{fmt.Sprintf(a.prompt, fmt.Sprint("Question number ", n))}
	if a.streamPath == "" {
		members = append(members, fmt.Sprint(`"stream":`, a.stream))
	}
	if a.cap > 0 {
		members = append(members, fmt.Sprintf(a.limit, a.cap))
	}
	if a.more != "" {
		members = append(members, a.more)
	}
	return "{" + strings.Join(members, ", ") + "}"
}

const origin = "https://llm.example"

func (a ask) request(ctx context.Context, n int) *http.Request {
	path := a.path
	if a.stream && a.streamPath != "" {
		path = a.streamPath
	}
	req, _ := http.NewRequestWithContext(ctx, http.MethodPost, origin+path, strings.NewReader(a.body(n)))
	if a.signed {
		req.Header.Set("Authorization", "AWS4-HMAC-SHA256 Credential=FAKE/20260101/us-east-1/bedrock/aws4_request")
	}
	return req
}

// A rig is a transport over a fake provider, in virtual time.
type rig struct {
	*testing.T
	p  *llmtest.Provider
	rt http.RoundTripper
}

func with(t *testing.T, name string, c llmtest.Config, test func(*rig)) {
	t.Helper()
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			c.Latency = time.Second
			p := llmtest.New(c)
			test(&rig{t, p, transport.New(transport.Config{Base: p})})
		})
	})
}

func (r *rig) do(ctx context.Context, a ask, n int) (string, error) {
	return chattest.Send(r.rt, a.request(ctx, n))
}

func (r *rig) get(ctx context.Context, path string) (string, error) {
	req, _ := http.NewRequestWithContext(ctx, http.MethodGet, origin+path, nil)
	return chattest.Send(r.rt, req)
}

// await polls the job that a reply has started.
func (r *rig) await(ctx context.Context, a ask, reply string) (err error) {
	for body := reply; err == nil && !gjson.Get(body, "usage").IsObject(); time.Sleep(time.Second) {
		body, err = r.get(ctx, a.path+"/"+gjson.Get(reply, "id").Str)
	}
	return err
}

func tokens(n int64) task.Spec { return task.Spec{Budget: budget.Limits{Tokens: n, RepairShare: -1}} }

// within runs f in a task that has a budget of n tokens, all of them usable.
func (r *rig) within(n int64, f func(ctx context.Context)) *task.Receipt {
	receipt, _ := task.Run(r.Context(), tokens(n), func(ctx context.Context) error {
		f(ctx)
		return nil
	})
	return receipt
}

// once makes one call within n tokens.
func (r *rig) once(n int64, a ask) (body string, receipt *task.Receipt, err error) {
	receipt = r.within(n, func(ctx context.Context) { body, err = r.do(ctx, a, 0) })
	return body, receipt, err
}

// drain has workers make calls until the budget stops each of them, and counts the whole answers.
func (r *rig) drain(ctx context.Context, workers int, call func(n int) error) int64 {
	var calls, whole atomic.Int64
	var all sync.WaitGroup
	for range workers {
		all.Go(func() {
			err := call(int(calls.Add(1)))
			for ; err == nil && ctx.Err() == nil; err = call(int(calls.Add(1))) {
				whole.Add(1)
			}
			r.wantBudgetStop(err)
		})
	}
	all.Wait()
	return whole.Load()
}

func (r *rig) wantBudgetStop(err error) {
	r.Helper()
	if b, ok := policy.AsBlocker(err); !ok || b.Stop != policy.StopBudget {
		r.Errorf("got %v, want a budget stop", err)
	}
}

func (r *rig) wantCeiling(limit int64, receipt *task.Receipt) {
	r.Helper()
	if bill := r.p.Billed().Total(); bill > limit || receipt.Tokens < bill || bill == 0 {
		r.Errorf("billed %d of %d, and the receipt says %d", bill, limit, receipt.Tokens)
	}
}

// caps returns the cap of each request so far.
func (r *rig) caps() (all []int64) {
	for _, record := range r.p.Log() {
		all = append(all, record.MaxTokens)
	}
	return all
}

// atOnce returns the most requests that arrived at one time.
func (r *rig) atOnce() (most int) {
	arrivals := map[time.Time]int{}
	for _, record := range r.p.Log() {
		arrivals[record.Time]++
		most = max(most, arrivals[record.Time])
	}
	return most
}

func (r *rig) ok(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func want[T comparable](r *rig, what string, got, expected T) {
	r.Helper()
	if got != expected {
		r.Errorf("%s: got %v, want %v", what, got, expected)
	}
}

// each runs f n times at once.
func (r *rig) each(n int, f func()) {
	var all sync.WaitGroup
	for range n {
		all.Go(f)
	}
	all.Wait()
}

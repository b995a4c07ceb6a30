package guard_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/retrywise-go/retrywise/guard"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/resume"
	"github.com/retrywise-go/retrywise/store/memory"
	"github.com/retrywise-go/retrywise/task"
	"github.com/retrywise-go/retrywise/transport"
)

// The frameworks are in conformance/agents. These tests play the framework's part by hand.

type order struct {
	Item string `json:"item"`
}

type receipt struct{ Number, Problem string }

// A format is a path and a request, into which go its stream flag, its messages and its tools.
type format struct{ plain, streamed, body, message, result string }

var formats = map[string]format{
	"chat": {
		"/v1/chat/completions", "", `{"model":"m","stream":%t,"messages":[%s],"tools":[%s]}`,
		`{"role":"user","content":"go"}`, `{"role":"tool","tool_call_id":%q,"content":"ok"}`,
	},
	"responses": {
		"/v1/responses", "", `{"model":"m","stream":%t,"input":[%s],"tools":[%s]}`,
		`{"role":"user","content":"go"}`, `{"type":"function_call_output","call_id":%q,"output":"ok"}`,
	},
	"anthropic": {
		"/v1/messages", "", `{"model":"m","max_tokens":99,"stream":%t,"messages":[%s],"tools":[%s]}`,
		`{"role":"user","content":"go"}`, `{"type":"tool_result","tool_use_id":%q,"content":"ok"}`,
	},
	"gemini": {
		"/v1beta/models/m:generateContent", "/v1beta/models/m:streamGenerateContent", `{"x":%t,"contents":[%s],"tools":[{"functionDeclarations":[%s]}]}`,
		`{"role":"user","parts":[{"text":"go"}]}`, `{"functionResponse":{"name":%q}}`,
	},
	"interactions": {
		"/v1beta/interactions", "", `{"model":"m","stream":%t,"input":[%s],"tools":[%s]}`,
		`{"type":"text","text":"go"}`, `{"type":"function_result","call_id":%q}`,
	},
	"ollama": {
		"/api/chat", "", `{"model":"m","stream":%t,"messages":[%s],"tools":[%s]}`,
		`{"role":"user","content":"go"}`, `{"role":"tool","content":%q}`,
	},
	"converse": {
		"/model/m/converse", "/model/m/converse-stream", `{"x":%t,"messages":[%s],"toolConfig":{"tools":[%s]}}`,
		`{"role":"user","content":[{"text":"go"}]}`, `{"toolResult":{"toolUseId":%q}}`,
	},
}

// resultMessages has the message that holds a turn's results, where a format has one.
var resultMessages = map[string]string{
	"anthropic": `{"role":"user","content":[%s]}`, "converse": `{"role":"user","content":[%s]}`, "gemini": `{"role":"user","parts":[%s]}`,
}

// A conversation sends a history that grows.
type conversation struct {
	name     string
	stream   bool
	model    *llmtest.Provider
	client   *http.Client
	tools    []string
	messages []string
}

func eachFormat(t *testing.T, calls []llmtest.ToolCall, test func(*testing.T, *conversation)) {
	for name := range formats {
		for _, stream := range []bool{false, true} {
			t.Run(fmt.Sprint(name, "/stream=", stream), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					p := llmtest.New(llmtest.Config{Answer: func(llmtest.Request) llmtest.Answer { return llmtest.Answer{ToolCalls: calls} }})
					test(t, &conversation{name: name, stream: stream, model: p, client: through(p), tools: []string{"invoice", "look", "bare"}})
				})
			})
		}
	}
}

func through(p http.RoundTripper) *http.Client {
	return &http.Client{Transport: transport.New(transport.Config{Base: p})}
}

// ask adds results with these IDs, and asks for the next turn.
func (c *conversation) ask(ctx context.Context, ids ...string) error {
	f := formats[c.name]
	var results []string
	for _, id := range ids {
		results = append(results, fmt.Sprintf(f.result, id))
	}
	if holder := resultMessages[c.name]; ids == nil {
		c.messages = []string{f.message}
	} else if c.messages = append(c.messages, `{"role":"assistant"}`); holder != "" {
		results = []string{fmt.Sprintf(holder, strings.Join(results, ", "))}
	}
	c.messages = append(c.messages, results...)
	return c.send(ctx)
}

func (c *conversation) send(ctx context.Context) error {
	f := formats[c.name]
	var tools []string
	for _, name := range c.tools {
		tools = append(tools, fmt.Sprintf(`{"name":%q}`, name))
	}
	path := f.plain
	if c.stream && f.streamed != "" {
		path = f.streamed
	}
	return post(ctx, c.client, path, fmt.Sprintf(f.body, c.stream, strings.Join(c.messages, ","), strings.Join(tools, ", ")))
}

func post(ctx context.Context, client *http.Client, path, body string) error {
	req, _ := http.NewRequestWithContext(ctx, http.MethodPost, "http://llm.test"+path, strings.NewReader(body))
	resp, err := client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if b, stopped := transport.Stopped(resp); stopped {
		return b
	}
	_, err = io.Copy(io.Discard, resp.Body)
	return err
}

func counted(runs *int) func(context.Context, order) (receipt, error) {
	return func(context.Context, order) (receipt, error) { *runs++; return receipt{Number: "1"}, nil }
}

func wantStop(t *testing.T, err error, stop policy.Stop) {
	t.Helper()
	if b, ok := policy.AsBlocker(err); stop == "" && err != nil || stop != "" && (!ok || b.Stop != stop) {
		t.Fatalf("got %v, want the stop %q", err, stop)
	}
}

func run(t *testing.T, s task.Spec, work func(context.Context) error) error {
	_, err := task.Run(t.Context(), s, work)
	return err
}

func TestTurnsAreFollowedInEachFormat(t *testing.T) {
	calls := slices.Repeat([]llmtest.ToolCall{{Name: "invoice", Arguments: `{"item":"a b c"}`}, {Name: "look"}}, 4)
	eachFormat(t, calls, func(t *testing.T, c *conversation) {
		var writes, reads int
		invoice, look := guard.Tool("invoice", task.Write, counted(&writes)), guard.Tool("look", task.ReadOnly, counted(&reads))
		wantStop(t, run(t, task.Spec{}, func(ctx context.Context) error {
			for err := c.ask(ctx); c.model.Requests() < 10; err = c.ask(ctx, "1") {
				if err != nil {
					return err
				}
				for range 4 { // the framework shows the model any error
					_, _ = invoice(ctx, order{"a b c"})
					_, _ = look(ctx, order{})
				}
			}
			return nil
		}), policy.StopRepeat)
		if writes != 1 || reads != 8 || c.model.Requests() != 3 {
			t.Errorf("got %d writes, %d reads and %d requests", writes, reads, c.model.Requests())
		}
	})
}

func TestResumeInAnyOrder(t *testing.T) {
	calls := []llmtest.ToolCall{{Name: "invoice", Arguments: `{"item":"a"}`}, {Name: "invoice", Arguments: `{"item":"b"}`}}
	eachFormat(t, calls, func(t *testing.T, c *conversation) {
		writes, s := 0, task.Spec{ID: "job", Store: memory.New()}
		invoice := guard.Tool("invoice", task.Write, counted(&writes))
		for _, items := range [][]string{{"a"}, {"b", "a"}, {"a", "b"}} {
			slices.Reverse(c.tools)
			wantStop(t, run(t, s, func(ctx context.Context) error {
				err := c.ask(ctx)
				for _, item := range items {
					_, toolErr := invoice(ctx, order{item})
					err = errors.Join(err, toolErr)
				}
				if len(items) == 1 {
					return err
				}
				return errors.Join(err, c.ask(ctx, items...))
			}), "")
		}
		if writes != 2 || c.model.Requests() != 2 {
			t.Errorf("got %d writes and %d requests", writes, c.model.Requests())
		}
	})
}

func TestUnguardedToolStopsARerun(t *testing.T) {
	eachFormat(t, []llmtest.ToolCall{{Name: "bare"}}, func(t *testing.T, c *conversation) {
		s, work := task.Spec{ID: "job", Store: memory.New()}, func(ctx context.Context) error { return c.ask(ctx) }
		wantStop(t, run(t, s, work), "")
		wantStop(t, run(t, s, work), policy.StopInDoubt)
		c.tools = append(c.tools, "new") // so the reply is not replayed
		wantStop(t, run(t, s, func(ctx context.Context) error {
			err := work(ctx)
			wantStop(t, err, policy.StopInDoubt)
			return err
		}), policy.StopInDoubt)
	})
}

func TestDeclaringAToolAfterItRanBare(t *testing.T) {
	for e, stop := range map[task.Effect]policy.Stop{task.ReadOnly: "", task.Write: policy.StopInDoubt} {
		name := fmt.Sprint("late", e, time.Now().UnixNano()) // a name stays declared
		c := &conversation{name: "chat", tools: []string{name}, client: through(llmtest.New(llmtest.Config{
			Answer: func(llmtest.Request) llmtest.Answer {
				return llmtest.Answer{ToolCalls: []llmtest.ToolCall{{Name: name}}}
			},
		}))}
		s, work := task.Spec{ID: "job", Store: memory.New()}, func(ctx context.Context) error { return c.ask(ctx) }
		wantStop(t, run(t, s, work), "")
		guard.Tool(name, e, counted(new(int)))
		wantStop(t, run(t, s, work), stop)
	}
}

func TestCappedCallIsWithheldOnlyInATask(t *testing.T) {
	p := llmtest.New(llmtest.Config{Answer: func(llmtest.Request) llmtest.Answer {
		return llmtest.Answer{ToolCalls: []llmtest.ToolCall{{Name: "invoice", Arguments: `{"item":"` + strings.Repeat("long ", 200) + `"}`}}}
	}})
	for _, stream := range []bool{false, true} {
		c := &conversation{name: "anthropic", stream: stream, client: through(p), tools: []string{"invoice"}}
		wantStop(t, c.ask(t.Context()), "")
		wantStop(t, run(t, task.Spec{}, func(ctx context.Context) error { return c.ask(ctx) }), policy.StopTerminal)
	}
}

func TestDuplicatesOfAFailingCallDoNotStopTheRun(t *testing.T) {
	for _, e := range []task.Effect{task.ReadOnly, task.Write} {
		runs := 0
		tool := guard.Tool("invoice", e, func(context.Context, order) (string, error) { runs++; return "", errors.New("no such item") })
		c := &conversation{name: "chat", tools: []string{"invoice"}, client: through(llmtest.New(llmtest.Config{
			Answer: func(llmtest.Request) llmtest.Answer {
				return llmtest.Answer{ToolCalls: slices.Repeat([]llmtest.ToolCall{{Name: "invoice"}}, 9)}
			},
		}))}
		wantStop(t, run(t, task.Spec{}, func(ctx context.Context) error {
			wantStop(t, c.ask(ctx), "")
			for range 9 {
				_, err := tool(ctx, order{})
				wantStop(t, err, policy.StopTerminal)
			}
			return c.ask(ctx, "1")
		}), "")
		if runs != 1 {
			t.Errorf("%v: got %d runs", e, runs)
		}
	}
}

// The key is the one that commit 6cf0493 gave this request, whose tools are not in order.
func TestReleasedCheckpointIsFound(t *testing.T) {
	const body = `{"model":"m","messages":[{"role":"user","content":"é <b>"}],"tools":[{"function":{"name":"mail"}},{"function":{"name":"invoice"}}]}`
	record := resume.Record{Key: "2c4e65528d966dd6c4111edf35d32332", Name: "model call", Kind: resume.Reply}
	store, p := memory.New(), llmtest.New(llmtest.Config{})
	_, err := store.Acquire(t.Context(), "job", "first", time.Minute)
	wantStop(t, errors.Join(err,
		store.Put(t.Context(), "job", "first", record.Finished([]byte("{}\n"+`{"choices":[{"message":{"content":"saved"},"finish_reason":"stop"}]}`))),
		store.Release(t.Context(), "job", "first", nil),
		run(t, task.Spec{ID: "job", Store: store}, func(ctx context.Context) error { return post(ctx, through(p), "/v1/chat/completions", body) }),
	), "")
	if p.Requests() != 0 {
		t.Error("the reply was asked for again")
	}
}

func TestConfig(t *testing.T) {
	type config = guard.Config[order, receipt]
	found := func(_ context.Context, o order) (receipt, bool, error) { return receipt{Number: o.Item}, true, nil }
	failure := func(r receipt) error {
		if r.Problem != "" {
			return errors.New(r.Problem)
		}
		return nil
	}
	type first = func(context.Context) (receipt, error)
	failing := func(err error) first { return func(context.Context) (receipt, error) { return receipt{}, err } }
	reporting := func(text string) first {
		return func(context.Context) (receipt, error) { return receipt{Problem: text}, nil }
	}
	hanging := func(ctx context.Context) (receipt, error) { <-ctx.Done(); return receipt{}, ctx.Err() }
	for name, c := range map[string]struct {
		config config
		first  first // later tries succeed
		want   receipt
		stop   policy.Stop
	}{
		"a lost write":        {config{}, failing(syscall.ECONNRESET), receipt{}, policy.StopInDoubt},
		"keyed":               {config{Effect: task.Keyed}, failing(syscall.ECONNRESET), receipt{Number: "2"}, ""},
		"one attempt":         {config{Effect: task.ReadOnly, Attempts: 1}, failing(syscall.ECONNRESET), receipt{}, policy.StopAttempts},
		"timeout":             {config{Effect: task.ReadOnly, Timeout: time.Second}, hanging, receipt{Number: "2"}, ""},
		"check":               {config{Check: found}, failing(syscall.ECONNRESET), receipt{Number: "a"}, ""},
		"a transient failure": {config{Effect: task.AtomicWrite, Failure: failure}, reporting("HTTP 429"), receipt{Number: "2"}, ""},
		"a permanent failure": {config{Failure: failure}, reporting("no such item"), receipt{Problem: "no such item"}, ""},
		"observe": {
			config{Observe: func(m string) receipt { return receipt{Problem: m} }}, failing(errors.New("no such item")), receipt{Problem: "no such item"}, "",
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var keys []string
				tool := guard.ToolWith("invoice", c.config, func(ctx context.Context, _ order) (receipt, error) {
					if keys = append(keys, task.IdempotencyKey(ctx)); len(keys) == 1 {
						return c.first(ctx)
					}
					return receipt{Number: fmt.Sprint(len(keys))}, nil
				})
				var got receipt
				wantStop(t, run(t, task.Spec{ID: "job", Store: memory.New()}, func(ctx context.Context) (err error) {
					got, err = tool(ctx, order{"a"})
					return err
				}), c.stop)
				if got != c.want || keys[0] == "" || keys[len(keys)-1] != keys[0] {
					t.Errorf("got %+v, with the keys %q", got, keys)
				}
			})
		})
	}
}

func TestRepeatableRunsEveryCall(t *testing.T) {
	runs := 0
	roll := guard.ToolWith("roll", guard.Config[order, receipt]{Repeatable: true}, counted(&runs))
	wantStop(t, run(t, task.Spec{}, func(ctx context.Context) (err error) {
		for i := 0; i < 9 && err == nil; i++ {
			_, err = roll(ctx, order{})
		}
		return err
	}), "")
	if runs != 9 {
		t.Errorf("got %d runs", runs)
	}
}

func TestTaskWaitsForAWriteThatItsFrameworkLeftRunning(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		writes, s := 0, task.Spec{ID: "job", Store: memory.New()}
		invoice := guard.Tool("invoice", task.Write, func(ctx context.Context, o order) (receipt, error) {
			time.Sleep(time.Second)
			return counted(&writes)(ctx, o)
		})
		work := func(ctx context.Context) error { _, err := invoice(ctx, order{}); return err }
		wantStop(t, run(t, s, func(ctx context.Context) error { go work(ctx); synctest.Wait(); return nil }), "") //nolint:errcheck // It is left behind.
		wantStop(t, run(t, s, work), "")
		if writes != 1 {
			t.Errorf("got %d writes", writes)
		}
	})
}

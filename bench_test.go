//go:build unix

package retrywise_test

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/go-retryablehttp"
	"golang.org/x/time/rate"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/fallback"
	"github.com/retrywise-go/retrywise/guard"
	"github.com/retrywise-go/retrywise/internal/chattest"
	"github.com/retrywise-go/retrywise/store/memory"
	"github.com/retrywise-go/retrywise/task"
	"github.com/retrywise-go/retrywise/transport"
)

// peer is go-retryablehttp over one x/time/rate limiter.
func peer(base http.RoundTripper) http.RoundTripper {
	limiter, c := rate.NewLimiter(requestsPerMinute/60, requestsPerMinute/60), retryablehttp.NewClient()
	c.Logger, c.HTTPClient = nil, &http.Client{Transport: chattest.Func(func(req *http.Request) (*http.Response, error) {
		if err := limiter.Wait(req.Context()); err != nil {
			return nil, err
		}
		return base.RoundTrip(req)
	})}
	return c.StandardClient().Transport
}

// yardstick makes a call as a careful user would without us: through the peer, with encoding/json to
// read the request's model and the reply's usage or error.
func yardstick(b *testing.B, r reply, body []byte) func() {
	rt, got := peer(answering(r)), new(bytes.Buffer)
	return func() {
		decode(b, body)
		got.Reset()
		post(context.Background(), b, rt, chattest.URL, body, got)
		for line := range bytes.Lines(got.Bytes()) {
			if doc := bytes.TrimPrefix(line, []byte("data: ")); doc[0] == '{' {
				decode(b, doc)
			}
		}
	}
}

func decode(b *testing.B, doc []byte) {
	var fields struct {
		Model string
		Error struct{ Message, Code string }
		Usage struct {
			Input  int `json:"prompt_tokens"`
			Output int `json:"completion_tokens"`
		}
	}
	if err := json.Unmarshal(doc, &fields); err != nil {
		b.Fatal(err)
	}
}

// BenchmarkPlain sets a plain call against the peer alone, which reads neither request nor reply.
func BenchmarkPlain(b *testing.B) {
	for _, shape := range shapes {
		for _, size := range plainSizes {
			b.Run(shape.name+"/"+sizeName(size), func(b *testing.B) {
				body, base := shape.request(size), answering(plainReply)
				through := func(rt http.RoundTripper) func() {
					return repeated(func() { call(context.Background(), b, rt, body) })
				}
				compare(b, through(peer(base)), through(ours(base, transport.Config{})))
			})
		}
	}
}

// A feature is one way to use the transport.
type feature struct {
	name   string
	reply  reply // the default is plainReply
	config transport.Config
	// spec, if set, describes the task that each round of calls runs in.
	spec func() task.Spec
}

var (
	roomy        = budget.Limits{Tokens: 1 << 52}
	quietLog     = slog.New(slog.NewJSONHandler(io.Discard, nil))
	featureSizes = []int{1 << 10, 256 << 10}
)

func inMemory() task.Spec { return task.Spec{ID: "job", Store: memory.New()} }

func observedBy(o task.Observer) transport.Config {
	return transport.Config{Observers: []task.Observer{o}}
}

var oneRoute = []transport.Route{{From: "llm.example", BaseURL: "https://other.example/v1", Can: fallback.Capabilities{Tools: true}}}

var features = []feature{
	{name: "plain"},
	{name: "stream", reply: streamed(100)},
	{name: "route", config: transport.Config{Fallback: oneRoute}},
	{name: "route-on-outage", config: transport.Config{Fallback: oneRoute, FallbackOnOutage: true}},
	{name: "pool", config: transport.Config{Pools: []transport.Pool{{Host: "llm.example", Members: []transport.Member{{APIKey: "a"}, {APIKey: "b"}, {APIKey: "c"}}}}}},
	{name: "400", reply: refusal},
	{name: "task", spec: func() task.Spec { return task.Spec{} }},
	{name: "budget", spec: func() task.Spec { return task.Spec{Budget: roomy, Timeout: time.Hour} }},
	{name: "dollars", spec: func() task.Spec {
		return task.Spec{Budget: budget.Limits{USD: 1e6, Prices: budget.Prices{chattest.Model: {Input: 1, Output: 4}}}}
	}},
	{name: "budget-stream", reply: streamed(100), spec: func() task.Spec { return task.Spec{Budget: roomy} }},
	{name: "checkpoint", spec: inMemory},
	{name: "checkpoint-tools", reply: toolReply, spec: inMemory},
	{name: "hook", config: observedBy(task.Hook(func(task.Event) {}))},
	{name: "slog", config: observedBy(task.Log(quietLog))},
	{name: "journal", config: observedBy(task.NewJournal(io.Discard))},
}

// BenchmarkFeature sets an agent's call, with each feature on, against the yardstick.
func BenchmarkFeature(b *testing.B) {
	guard.Tool("read_1", task.ReadOnly, func(context.Context, string) (string, error) { return "", nil })
	for _, f := range features {
		for _, size := range featureSizes {
			b.Run(f.name+"/"+sizeName(size), func(b *testing.B) {
				body := agent(size)
				if f.reply.body == nil {
					f.reply = plainReply
				} else if f.reply.contentType == events {
					body = withStream(body)
				}
				compare(b, repeated(yardstick(b, f.reply, body)), f.round(b, body))
			})
		}
	}
}

// round returns a function that makes one round of calls with the feature on.
func (f feature) round(b *testing.B, body []byte) func() {
	rt, got := ours(answering(f.reply), f.config), new(bytes.Buffer)
	calls := func(ctx context.Context) error {
		for range round {
			got.Reset()
			if status := post(ctx, b, rt, chattest.URL, body, got); status != f.reply.status || got.Len() != len(f.reply.body) {
				return fmt.Errorf("got %d, %s", status, got)
			}
		}
		return nil
	}
	return func() {
		if f.spec != nil {
			inTask(b, f.spec(), calls)
		} else if err := calls(context.Background()); err != nil {
			b.Fatal(err)
		}
	}
}

// inTask runs a round of calls in a task, which must count them all.
func inTask(b *testing.B, s task.Spec, calls func(context.Context) error) {
	if r, err := task.Run(context.Background(), s, calls); cmp.Or(err, r.StoreError) != nil || r.Attempts != round {
		b.Fatal(r, err)
	}
}

// round is the calls that each function given to compare makes. A task's own cost is shared among them.
const round = 10

func repeated(f func()) func() {
	return func() {
		for range round {
			f()
		}
	}
}

// compare has a peer and retrywise take turns, since a shared machine drifts by more than they differ.
// It reports the CPU time of our call, and the median of its ratio to the peer's.
func compare(b *testing.B, theirs, own func()) {
	var times, ratios []float64
	for b.Loop() {
		t := turn(own)
		times, ratios = append(times, t), append(ratios, t/turn(theirs))
	}
	b.ReportMetric(median(times), "ns/op")
	b.ReportMetric(median(ratios), "of-peer")
	b.ReportMetric(testing.AllocsPerRun(3, own)/round, "allocs/call")
}

// turn runs f for a moment, and returns the process's CPU time for each call. That includes collecting
// the turn's own garbage, and none of the turn before.
func turn(f func()) float64 {
	const length = 20 * time.Millisecond
	runtime.GC()
	calls, start := 0, cpuTime()
	for batch := 1; cpuTime()-start < length; batch += batch/4 + 1 { // reading that clock costs as much as a call
		for range batch {
			f()
		}
		calls += batch * round
	}
	return float64(cpuTime()-start) / float64(calls)
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only for a bad argument
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func median(values []float64) float64 {
	slices.Sort(values)
	return values[len(values)/2]
}

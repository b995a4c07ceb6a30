package endtoend

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/policy"
	st "github.com/retrywise-go/retrywise/store/internal/storetest"
	"github.com/retrywise-go/retrywise/task"
	"github.com/retrywise-go/retrywise/transport"
)

const orderVariable = "RETRYWISE_TEST_ORDER"

// TestMain turns the test binary into a user's program when it is given an order.
func TestMain(m *testing.M) {
	text := os.Getenv(orderVariable)
	if text == "" {
		os.Exit(m.Run())
	}
	var o order
	err := json.Unmarshal([]byte(text), &o)
	if err == nil {
		err = o.obey(context.Background())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// An order tells a child process what to do.
type order struct {
	Program string
	Store   address
	Model   st.Model

	ID         string
	Effects    string // the file in which each of the plan's own operations leaves a line
	DieIn      int    // the step in which to be killed, just after its effect
	DieInPause bool

	Budget            int64 // tokens, shared by name
	Tenants           int
	RequestsPerMinute int
	RequestsPerDay    int
	InFlight          int
	For               time.Duration
}

// A report is one line of a child's output.
type report struct {
	Step   int `json:",omitempty"`
	Output string

	Ended            bool
	Error            string
	Stop             policy.Stop
	Class            policy.Class
	ReadyAt          time.Time
	Replays          int
	Tokens, Earlier  int64
	Passed, Rejected int64
}

func (r report) send() { _ = json.NewEncoder(os.Stdout).Encode(r) } // it fails only if the test has gone

// obey says that it is ready, waits for its input to close, and runs the program.
func (o order) obey(ctx context.Context) error {
	report{}.send()
	if _, err := io.Copy(io.Discard, os.Stdin); err != nil {
		return err
	}
	s, err := o.Store.connect(ctx)
	if err != nil {
		return err
	}
	end := report{Ended: true}
	switch o.Program {
	case "plan":
		o.Model.Transport = transport.New(transport.Config{})
		var r *task.Receipt
		r, err = task.Run(ctx, task.Spec{ID: o.ID, Store: s, Lease: lease, Budget: budget.Limits{Tokens: 1e6}}, o.plan)
		err = cmp.Or(err, r.StoreError)
		end.Replays, end.Tokens, end.Earlier = r.Replays, r.Tokens, r.Earlier.Tokens
	case "call":
		o.Model.Transport = transport.New(transport.Config{Store: s, Budget: o.ledger(s)})
		_, err = o.Model.Ask(ctx, "step 7", false)
	case "batch":
		_, err = task.Run(ctx, task.Spec{ID: o.ID, Store: s, Lease: lease}, o.batch)
	case "tenants":
		err = o.serveTenants(ctx, s)
	case "load":
		err = o.load(ctx, s, &end)
	}
	if err != nil {
		end.Error = err.Error()
	}
	if b, ok := policy.AsBlocker(err); ok {
		end.Stop, end.Class, end.ReadyAt = b.Stop, b.Class, b.ReadyAt
	}
	end.send()
	return s.Close()
}

func (o order) ledger(s store) *budget.Ledger {
	if o.Budget == 0 {
		return nil
	}
	return budget.New(budget.Config{Name: "team", Store: s, Limits: budget.Limits{Tokens: o.Budget, RepairShare: -1}})
}

const lease = 60 * time.Millisecond

type stepKind int

const (
	modelCall stepKind = iota
	modelStream
	modelInStep
	read
	unkeyedWrite
	keyedWrite
)

// plan is indexed by step number.
var plan = [...]stepKind{
	1: modelCall, 2: unkeyedWrite, 3: modelStream, 4: read, 5: keyedWrite,
	6: modelInStep, 7: modelCall, 8: unkeyedWrite, 9: modelInStep, 10: keyedWrite,
}

// plan gives each step the output of the one before. No operation gives the same output twice, so
// equal outputs prove a replay.
func (o order) plan(ctx context.Context) (err error) {
	var output string
	for n := 1; n < len(plan); n++ {
		if output, err = o.step(ctx, n, fmt.Sprintf("step %d of %s, after %s", n, o.ID, output)); err != nil {
			return err
		}
		report{Step: n, Output: output}.send()
	}
	return nil
}

func (o order) step(ctx context.Context, n int, input string) (string, error) {
	ask := func(ctx context.Context) (string, error) {
		reply, err := o.Model.Ask(ctx, input, plan[n] == modelStream)
		return fmt.Sprintf("%.8x", sha256.Sum256([]byte(reply))), err
	}
	s := task.Step{Name: fmt.Sprint("step ", n), Input: input, Effect: task.ReadOnly}
	switch plan[n] {
	case modelCall, modelStream:
		return ask(ctx)
	case modelInStep:
		return task.Do(ctx, s, ask)
	case unkeyedWrite:
		s.Effect = task.Write
	case keyedWrite:
		s.Effect = task.Keyed
	}
	return task.Do(ctx, s, func(ctx context.Context) (string, error) { return o.act(ctx, n) })
}

// An effect is what an operation did to the world.
type effect struct {
	Step        int
	Key, Output string
}

// act has its effect in a file, so that nothing is still on its way once the process is dead.
func (o order) act(ctx context.Context, n int) (string, error) {
	f, err := os.OpenFile(o.Effects, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return "", err
	}
	e := effect{n, task.IdempotencyKey(ctx), rand.Text()}
	time.Sleep(200 * time.Microsecond) // a write takes time on both sides of its effect
	err = cmp.Or(json.NewEncoder(f).Encode(e), f.Close())
	time.Sleep(200 * time.Microsecond)
	if n == o.DieIn {
		die()
	}
	return e.Output, err
}

func die() {
	self, _ := os.FindProcess(os.Getpid())
	_ = self.Kill()
	time.Sleep(time.Minute)
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// load calls from three goroutines until they are stopped or the time is up. It counts replies
// below the transport, and takes the tokens from the provider's own usage.
func (o order) load(ctx context.Context, s store, end *report) error {
	var passed, rejected, tokens atomic.Int64
	until := time.Now().Add(o.For)
	count := roundTripFunc(func(req *http.Request) (*http.Response, error) {
		inTime := time.Now().Before(until)
		resp, err := http.DefaultTransport.RoundTrip(req)
		if err == nil && resp.StatusCode == http.StatusTooManyRequests {
			rejected.Add(1)
		} else if err == nil && inTime {
			passed.Add(1)
		}
		return resp, err
	})
	o.Model.Transport = transport.New(transport.Config{
		Base: count, Store: s, Budget: o.ledger(s),
		Pace: pace.Limits{RequestsPerMinute: o.RequestsPerMinute, RequestsPerDay: o.RequestsPerDay, InFlight: o.InFlight},
	})
	var errs [3]error
	var callers sync.WaitGroup
	for i := range errs {
		callers.Go(func() {
			for errs[i] == nil && time.Now().Before(until) {
				var reply string
				reply, errs[i] = o.Model.Ask(ctx, "Say hello.", false)
				tokens.Add(gjson.Get(reply, "usage.total_tokens").Int())
			}
		})
	}
	callers.Wait()
	end.Passed, end.Rejected, end.Tokens = passed.Load(), rejected.Load(), tokens.Load()
	return cmp.Or(errs[:]...)
}

package transport_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/chattest"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/task"
	"github.com/retrywise-go/retrywise/transport"
)

const mainPrompt, sidePrompt = "Write the report.", "Is this safe?"

// A sideShape is one way for a middleware under the transport to make a model call of its own.
type sideShape struct {
	after    bool // it follows the main request
	cloned   bool // it is a clone of the main request, with another body
	same     bool // it goes through the transport above the middleware
	streamed bool // the main call is a stream
	stacked  bool // the main request goes on through a second transport
}

func eachSideShape(t *testing.T, test func(*testing.T, sideShape)) {
	for bits := range 1 << 5 {
		s := sideShape{bits&1 != 0, bits&2 != 0, bits&4 != 0, bits&8 != 0, bits&16 != 0}
		t.Run(fmt.Sprintf("%+v", s), func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(t, s) }) })
	}
}

// A sideRig is a transport over such a middleware. Both calls use one key and one model, and so one lane.
type sideRig struct {
	sideShape
	provider *llmtest.Provider
	top      http.RoundTripper
	sideErr  error
}

// newSideRig bills the main call 1,000 tokens and the side call sideTokens. The first request with
// the prompt failing gets a 503.
func newSideRig(s sideShape, c transport.Config, sideTokens int, failing string) *sideRig {
	r := &sideRig{sideShape: s}
	r.provider = llmtest.New(llmtest.Config{
		Answer: func(req llmtest.Request) llmtest.Answer {
			return llmtest.Answer{Usage: llmtest.Usage{Input: 5, Output: req.MaxTokens}}
		},
		Fault: func(req llmtest.Request) llmtest.Fault {
			if req.Prompt != failing {
				return llmtest.Fault{}
			}
			failing = ""
			return llmtest.Overload()
		},
	})
	c.Base = r.provider
	var next, aside http.RoundTripper = r.provider, transport.New(c)
	if s.stacked {
		next = aside
	}
	side := chattest.Chat{Prompt: sidePrompt, MaxTokens: sideTokens - 5}
	c.Base = chattest.Func(func(req *http.Request) (*http.Response, error) {
		if req.Header.Get("X-Side") != "" {
			return r.provider.RoundTrip(req)
		}
		if s.after {
			defer r.callAside(aside, req, side)
		} else {
			r.callAside(aside, req, side)
		}
		return next.RoundTrip(req)
	})
	r.top = transport.New(c)
	if s.same {
		aside = r.top
	}
	return r
}

func (r *sideRig) callAside(rt http.RoundTripper, main *http.Request, side chattest.Chat) {
	req := side.Request(main.Context())
	if r.cloned {
		req = withBody(main, side.Body())
	}
	req.Header.Set("X-Side", "true")
	_, r.sideErr = chattest.Send(rt, req)
}

func (r *sideRig) ask(ctx context.Context) error {
	_, err := chattest.Chat{Prompt: mainPrompt, MaxTokens: 995, Stream: r.streamed}.Do(ctx, r.top)
	return err
}

// withBody returns a clone of req that has another body.
func withBody(req *http.Request, body []byte) *http.Request {
	req = req.Clone(req.Context())
	req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
	req.Body, req.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	return req
}

// wantCounted checks that a task succeeded, and that its receipt agrees with the provider's records.
func wantCounted(t *testing.T, r *task.Receipt, err error, p *llmtest.Provider, calls, attempts int) {
	t.Helper()
	got := [...]int64{int64(r.Calls), int64(r.Attempts), int64(len(r.Log)), int64(p.Requests()), r.Tokens}
	want := [...]int64{int64(calls), int64(attempts), int64(attempts), int64(attempts), p.Billed().Total()}
	if err != nil || got != want {
		t.Errorf("calls, attempts, lines, requests and tokens are %v, want %v; the error is %v", got, want, err)
	}
}

func TestSideCallIsCountedAndRetriedByItself(t *testing.T) {
	for name, c := range map[string]struct {
		failing         string
		calls, attempts int
	}{
		"healthy":              {"", 2, 2},
		"503 on the side call": {sidePrompt, 2, 3},
		"503 on the main call": {mainPrompt, 3, 4}, // the middleware runs for each attempt
	} {
		t.Run(name, func(t *testing.T) {
			eachSideShape(t, func(t *testing.T, s sideShape) {
				calls, attempts := c.calls, c.attempts
				if s.stacked && c.failing == mainPrompt {
					calls, attempts = 2, 3 // the retry is made below the middleware
				}
				r := newSideRig(s, transport.Config{}, 30, c.failing)
				receipt, err := task.Run(t.Context(), task.Spec{}, r.ask)
				wantCounted(t, receipt, err, r.provider, calls, attempts)
				if r.sideErr != nil {
					t.Errorf("the side call failed: %v", r.sideErr)
				}
			})
		})
	}
}

func TestSideCallsDoNotLiftTheBudget(t *testing.T) {
	eachSideShape(t, func(t *testing.T, s sideShape) {
		r := newSideRig(s, transport.Config{}, 30, "")
		receipt, err := task.Run(t.Context(), task.Spec{Budget: budget.Limits{Tokens: 4000, RepairShare: -1}}, func(ctx context.Context) (err error) {
			for i := 0; i < 10 && err == nil; i++ {
				err = r.ask(ctx)
			}
			return err
		})
		b, stopped := policy.AsBlocker(err)
		if billed := r.provider.Billed().Total(); !stopped || b.Stop != policy.StopBudget || billed != 3090 || receipt.Tokens != billed {
			t.Errorf("%d tokens were billed and the receipt has %d, want 3090 and a budget stop: %v", billed, receipt.Tokens, err)
		}
	})
}

func TestSideCallDoesNotWaitForItsEnclosingCallsPlace(t *testing.T) {
	eachSideShape(t, func(t *testing.T, s sideShape) {
		r := newSideRig(s, transport.Config{Pace: pace.Limits{InFlight: 1}}, 30, "")
		receipt, err := task.Run(t.Context(), task.Spec{Timeout: time.Hour}, r.ask)
		wantCounted(t, receipt, err, r.provider, 2, 2)
		if r.sideErr != nil || receipt.Took > time.Second {
			t.Errorf("it took %v, and the side call returned %v", receipt.Took, r.sideErr)
		}
	})
}

// The budget has room for either call and not for both, so one is refused, and waiting cannot help.
func TestSideCallDoesNotWaitForItsEnclosingCallsReservation(t *testing.T) {
	limits := budget.Limits{Tokens: 1500, RepairShare: -1}
	for _, owner := range []string{"task", "transport"} {
		t.Run(owner, func(t *testing.T) {
			eachSideShape(t, func(t *testing.T, s sideShape) {
				spec, config := task.Spec{Budget: limits}, transport.Config{}
				if owner == "transport" {
					spec, config = task.Spec{}, transport.Config{Budget: budget.New(budget.Config{Limits: limits})}
				}
				r := newSideRig(s, config, 1000, "")
				receipt, _ := task.Run(t.Context(), spec, r.ask)
				if billed := r.provider.Billed().Total(); billed != 1000 || receipt.Tokens != billed || receipt.Took > time.Second {
					t.Errorf("%d tokens were billed in %v and the receipt has %d, want 1000 at once", billed, receipt.Took, receipt.Tokens)
				}
			})
		})
	}
}

func TestSideRequestToTheSamePathIsNotTheRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		get := func(ctx context.Context, rt http.RoundTripper, query string) error {
			req, _ := http.NewRequestWithContext(ctx, http.MethodGet, "https://shop.example/items?"+query, nil)
			_, err := chattest.Send(rt, req)
			return err
		}
		var queries []string
		server := chattest.Func(func(req *http.Request) (*http.Response, error) {
			if queries = append(queries, req.URL.RawQuery); len(queries) == 2 {
				return chattest.Reply(http.StatusServiceUnavailable, ""), nil
			}
			return chattest.Reply(http.StatusOK, "[]"), nil
		})
		aside := transport.New(transport.Config{Base: server})
		top := transport.New(transport.Config{Base: chattest.Func(func(req *http.Request) (*http.Response, error) {
			if err := get(req.Context(), aside, "probe"); err != nil {
				return nil, err
			}
			return server(req)
		})})
		receipt, err := task.Run(t.Context(), task.Spec{}, func(ctx context.Context) error { return get(ctx, top, "page") })
		if got := strings.Join(queries, " "); err != nil || got != "probe page probe page" || receipt.Attempts != 4 {
			t.Errorf("the server saw %q, and the receipt has %d attempts: %v", got, receipt.Attempts, err)
		}
	})
}

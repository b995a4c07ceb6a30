package transport_test

import (
	"bytes"
	"context"
	"errors"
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

type passOn func(next http.RoundTripper, req *http.Request) (*http.Response, error)

func bodyBytes(req *http.Request) []byte {
	defer req.Body.Close()
	body, _ := io.ReadAll(req.Body) // it is in memory
	return body
}

// passers are middlewares that hand a request on, and make no call of their own.
var passers = map[string]passOn{
	"passes it on": http.RoundTripper.RoundTrip,
	"clones it and adds a header": func(next http.RoundTripper, req *http.Request) (*http.Response, error) {
		req = req.Clone(req.Context())
		req.Header.Set("X-Team", "search")
		return next.RoundTrip(req)
	},
	"sends it to a gateway": func(next http.RoundTripper, req *http.Request) (*http.Response, error) {
		req = req.Clone(req.Context())
		req.URL.Host, req.URL.Path = "gateway.example", "/openai"+req.URL.Path
		req.Header.Set("Authorization", "Bearer gateway-key-0123456789")
		return next.RoundTrip(req)
	},
	"reads the body": func(next http.RoundTripper, req *http.Request) (*http.Response, error) {
		return next.RoundTrip(withBody(req, bodyBytes(req)))
	},
	"rewrites the body": func(next http.RoundTripper, req *http.Request) (*http.Response, error) {
		return next.RoundTrip(withBody(req, bytes.Replace(bodyBytes(req), []byte("Hello"), []byte("Hello, [name]"), 1)))
	},
	"builds the request anew": func(next http.RoundTripper, req *http.Request) (*http.Response, error) {
		anew, err := http.NewRequestWithContext(req.Context(), req.Method, req.URL.String(), bytes.NewReader(bodyBytes(req)))
		if err != nil {
			return nil, err
		}
		anew.Header = req.Header.Clone()
		return next.RoundTrip(anew)
	},
	"wraps both bodies, as a tracer does": func(next http.RoundTripper, req *http.Request) (*http.Response, error) {
		type traced struct{ io.ReadCloser }
		req = req.Clone(context.WithValue(req.Context(), traced{}, "span"))
		req.Body = traced{req.Body}
		resp, err := next.RoundTrip(req)
		if err != nil {
			return nil, err
		}
		copied := *resp
		copied.Body = traced{resp.Body}
		return &copied, nil
	},
}

// eachPasser gives test a call through two transports with a middleware between them. They share a
// ledger that has room for one reservation, and each allows one attempt in flight.
func eachPasser(t *testing.T, faults llmtest.Config, test func(t *testing.T, p *llmtest.Provider, ask func(context.Context) error)) {
	for name, pass := range passers {
		for mode, stream := range map[string]bool{"plain": false, "streamed": true} {
			t.Run(name+"/"+mode, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					p := llmtest.New(faults)
					c := transport.Config{Base: p, Pace: pace.Limits{InFlight: 1}, Budget: budget.New(budget.Config{Limits: roomForOne})}
					inner := transport.New(c)
					c.Base = chattest.Func(func(req *http.Request) (*http.Response, error) { return pass(inner, req) })
					outer := transport.New(c)
					test(t, p, func(ctx context.Context) error {
						_, err := chattest.Chat{MaxTokens: 1000, Stream: stream}.Do(ctx, outer)
						return err
					})
				})
			})
		}
	}
}

var roomForOne = budget.Limits{Tokens: 1500, RepairShare: -1}

func TestWrappedCallIsCountedOnce(t *testing.T) {
	eachPasser(t, llmtest.Config{Script: []llmtest.Fault{llmtest.Overload()}}, func(t *testing.T, p *llmtest.Provider, ask func(context.Context) error) {
		receipt, err := task.Run(t.Context(), task.Spec{Budget: roomForOne, MaxAttempts: 2, Timeout: time.Minute}, ask)
		wantCounted(t, receipt, err, p, 1, 2)
	})
}

func TestWrappedCallIsRetriedByOneLayer(t *testing.T) {
	eachPasser(t, llmtest.Config{Fault: llmtest.Always(llmtest.Overload())}, func(t *testing.T, p *llmtest.Provider, ask func(context.Context) error) {
		receipt, err := task.Run(t.Context(), task.Spec{}, ask)
		if b, ok := policy.AsBlocker(err); !ok || b.Stop != policy.StopAttempts || p.Requests() != 5 || receipt.Attempts != 5 {
			t.Errorf("%d requests and %d attempts, want 5 and a stop: %v", p.Requests(), receipt.Attempts, err)
		}
	})
}

func TestTheOuterTransportsCheckAndWholeStreamsHold(t *testing.T) {
	reject := func(context.Context, transport.Reply) error { return errors.New("it is wrong") }
	for name, pass := range passers {
		bubble(t, name, func(t *testing.T) {
			over := func(c transport.Config, script ...llmtest.Fault) error {
				inner := transport.New(transport.Config{Base: llmtest.New(llmtest.Config{Script: script})})
				c.Base = chattest.Func(func(req *http.Request) (*http.Response, error) { return pass(inner, req) })
				_, err := chattest.Chat{Stream: true}.Do(t.Context(), transport.New(c))
				return err
			}
			wantStop(t, over(transport.Config{CheckReply: reject}), policy.StopTerminal, policy.Invalid)
			if err := over(transport.Config{WholeStreams: true}, llmtest.CutBetweenEvents()); err != nil {
				t.Errorf("a cut stream was not retried: %v", err)
			}
		})
	}
}

func TestARouteOverASecondTransportShowsNoKey(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		refusal := llmtest.Raw(http.StatusBadRequest, nil, `{"error":{"message":"No such option for `+keyOf("route")+`"}}`)
		p := llmtest.New(llmtest.Config{Script: []llmtest.Fault{llmtest.DailyQuota(time.Hour), refusal}})
		_, err := chattest.Chat{}.Do(t.Context(), transport.New(transport.Config{
			Base:     transport.New(transport.Config{Base: p}),
			Fallback: []transport.Route{{From: poolHost, BaseURL: "https://spare.test/v1", APIKey: keyOf("route")}},
		}))
		if text := fmt.Sprint(err); !strings.Contains(text, "No such option") || strings.Contains(text, keyOf("route")) {
			t.Errorf("got %s", text)
		}
	})
}

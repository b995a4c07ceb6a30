package bound_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/chattest"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/task"
	"github.com/retrywise-go/retrywise/transport"
)

// gateway returns the provider behind a server that may change a request's body, or answer it itself.
func (r *rig) gateway(see func(req *http.Request, body string) (string, *http.Response)) http.RoundTripper {
	return chattest.Func(func(req *http.Request) (*http.Response, error) {
		raw, _ := io.ReadAll(req.Body)
		body, resp := see(req, string(raw))
		if resp != nil {
			return resp, nil
		}
		req = req.Clone(req.Context())
		req.Body, req.ContentLength = io.NopCloser(strings.NewReader(body)), int64(len(body))
		return r.p.RoundTrip(req)
	})
}

func (r *rig) askUntilSpent(ctx context.Context, a ask) {
	r.drain(ctx, 8, func(n int) error {
		_, err := r.do(ctx, a, n)
		return err
	})
}

func TestServerThatIgnoresOneNameForACap(t *testing.T) {
	with(t, "chat", llmtest.Config{Reasoning: 60_000}, func(r *rig) {
		r.rt = transport.New(transport.Config{Base: r.gateway(func(_ *http.Request, body string) (string, *http.Response) {
			return strings.Replace(body, `"max_tokens"`, `"seed"`, 1), nil
		})})
		r.within(70_000, func(ctx context.Context) { r.askUntilSpent(ctx, ask{format: chat}) })
		want(r, "requests", r.p.Requests(), 1)
		_, _, err := r.once(70_000, ask{format: chat})
		r.ok(err)
		want(r, "the other name", gjson.GetBytes(r.p.Log()[1].Body, "max_completion_tokens").Exists(), true)
	})
}

func TestRefusalOverThinkingLeavesOtherCallsCapped(t *testing.T) {
	with(t, "chat", llmtest.Config{}, func(r *rig) {
		r.rt = transport.New(transport.Config{Base: r.gateway(func(_ *http.Request, body string) (string, *http.Response) {
			if limit := gjson.Get(body, "max_tokens").Int(); limit > 0 && limit <= gjson.Get(body, "thinking.budget_tokens").Int() {
				return "", chattest.Reply(400, `{"error":{"message":"max_tokens must be greater than thinking.budget_tokens"}}`)
			}
			return body, nil
		})})
		for _, more := range []string{`"thinking":{"type":"enabled","budget_tokens":30000}`, ""} {
			_, _, err := r.once(20_000, ask{format: chat, more: more})
			r.ok(err)
		}
		want(r, "only the second is capped", r.caps()[0] == 0 && r.caps()[1] > 0, true)
	})
}

func TestRouteToADearerModelIsCappedAtItsPrice(t *testing.T) {
	with(t, "chat", llmtest.Config{Reasoning: 900}, func(r *rig) {
		var routed atomic.Int64
		base := r.gateway(func(req *http.Request, body string) (string, *http.Response) {
			if req.URL.Host == "llm.example" {
				return "", chattest.Reply(503, `{}`)
			}
			routed.Add(1)
			return body, nil
		})
		r.rt = transport.New(transport.Config{Base: base, FallbackOnOutage: true, Fallback: []transport.Route{
			{From: "llm.example", BaseURL: "https://other.example/v1", Model: "dear", APIKey: "fake"},
		}})
		prices := budget.Prices{"m": {Input: 1, Output: 2}, "dear": {Input: 10, Output: 50}}
		receipt, _ := task.Run(r.Context(), task.Spec{Budget: budget.Limits{USD: 0.50, RepairShare: -1, Prices: prices}}, func(ctx context.Context) error {
			r.each(8, func() {
				for err := error(nil); err == nil; {
					_, err = r.do(ctx, ask{format: chat}, int(routed.Load()))
				}
			})
			return nil
		})
		u := r.p.Billed()
		bill := prices["dear"].Cost(budget.Usage{Input: u.Input, Output: u.Output})
		if bill != receipt.Cost || bill > budget.Dollars(0.50) || bill < budget.Dollars(0.40) {
			r.Errorf("billed %v, and the receipt says %v", bill, receipt.Cost)
		}
	})
}

package status_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidwall/gjson"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/status"
	"github.com/retrywise-go/retrywise/task"
	"github.com/retrywise-go/retrywise/transport"
)

func call(ctx context.Context, t *transport.Transport, model string) {
	body := fmt.Sprintf(`{"model":%q,"max_tokens":20,"messages":[]}`, model)
	req, _ := http.NewRequestWithContext(ctx, http.MethodPost, "https://llm.example/v1/chat/completions", strings.NewReader(body))
	req.Header.Set("Authorization", "Bearer fake-key")
	resp, err := t.RoundTrip(req)
	if err != nil {
		log.Fatal(err)
	}
	resp.Body.Close()
}

func get(h http.Handler, path string) string {
	reply := httptest.NewRecorder()
	h.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, path, nil))
	return reply.Body.String()
}

func ExampleHandler() {
	t := transport.New(transport.Config{Base: llmtest.New(llmtest.Config{}), Pace: pace.Limits{RequestsPerMinute: 500}})
	call(context.Background(), t, "small")

	mux := http.NewServeMux()
	mux.Handle("/retrywise/", status.Handler(t))

	fmt.Println(gjson.Get(get(mux, "/retrywise/status.json"), "lanes.0.{model,state,ready_at,limits}"))
	// Output:
	// {"model":"small","state":"open","ready_at":null,"limits":[{"amount":500,"unit":"requests","window_seconds":60,"source":"settings"}]}
}

type brokenStore struct{ budget.Store }

func (brokenStore) Balance(context.Context, string) (budget.Balance, error) {
	return budget.Balance{}, errors.New("down")
}

func TestReport(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rt := transport.New(transport.Config{
			Pace: pace.Limits{InFlight: 4},
			Base: llmtest.New(llmtest.Config{
				Script: []llmtest.Fault{{}, llmtest.DailyQuota(3 * time.Hour)},
				Answer: func(llmtest.Request) llmtest.Answer {
					return llmtest.Answer{Usage: llmtest.Usage{Input: 10, Output: 20}}
				},
			}),
			Budget: budget.New(budget.Config{
				Name: "team", Window: budget.Daily, Limits: budget.Limits{USD: 1, Prices: budget.Prices{"a": {Input: 1000, Output: 1000}, "b": {}}},
				PerTenant: func(string) budget.Limits { return budget.Limits{Tokens: 100} },
			}),
		})
		acme, _ := task.Start(task.Spec{Tenant: "acme"})
		call(acme.Context(t.Context()), rt, "a")
		call(acme.Context(t.Context()), rt, "b")
		h := status.Handler(rt, budget.New(budget.Config{Name: "shared", Store: brokenStore{}}))
		report := get(h, "/?format=json")
		for path, want := range map[string]string{
			"lanes.0.[state,class,ready_at,next_attempt_at,member]": `["open",null,null,null,null]`,
			"lanes.0.account":                         `"` + pace.AccountOf("fake-key").String() + `"`,
			"lanes.0.limits":                          `[{"amount":4,"unit":"requests in flight","window_seconds":null,"source":"settings"}]`,
			"lanes.1.[state,class,ready_at]":          `["closed","quota","2000-01-01T03:00:00Z"]`,
			"budgets.0.[name,tenant,resets_at,usd]":   `["team",null,"2000-01-02T00:00:00Z",{"limit":1,"spent":0.03,"unknown":0,"reserved":0,"left":0.97}]`,
			"budgets.1.[tenant,tokens.left,usd.left]": `["acme",70,null]`,
			"budgets.2":                               `{"name":"shared","tenant":null,"resets_at":null,"tokens":null,"usd":null}`,
		} {
			if got := gjson.Get(report, path).Raw; got != want {
				t.Errorf("%s is %s, want %s", path, got, want)
			}
		}
		for _, want := range []string{"in 3 h 0 min", "$0.03 of $1.00", "70 left", "4 requests in flight", "could not be read", "</html>"} {
			if page := get(h, "/"); !strings.Contains(page, want) {
				t.Errorf("%q is not in:\n%s", want, page)
			}
		}
	})
}

type lanes []pace.Status

func (l lanes) Lanes() []pace.Status    { return l }
func (lanes) Budgets() []*budget.Ledger { return nil }

func TestOddAndManyLanes(t *testing.T) {
	if got := gjson.Get(get(status.Handler(lanes{}, nil), "/s.json"), "[lanes,budgets]").Raw; got != "[[],[]]" {
		t.Errorf("with nothing to show, got %s", got)
	}
	many := append(make(lanes, 300), pace.Status{
		Key: pace.Key{Model: "<i>\u202e sk-0123456789abcdef " + strings.Repeat("é", 1e5)}, State: pace.Closed,
		ReadyAt: time.Date(20000, 1, 1, 0, 0, 0, 0, time.UTC), Rates: []pace.Rate{{Limit: policy.Limit{Amount: math.MaxInt64}}},
	})
	page, report := get(status.Handler(many), "/"), get(status.Handler(many), "/s.json")
	if !strings.Contains(page, "&lt;i&gt;\ufffd REDACTED é") || !strings.Contains(page, "101 more rows") || len(page) > 100_000 {
		t.Errorf("the page has %d bytes: %.5000s", len(page), page)
	}
	if got := gjson.Get(report, "lanes.300.[ready_at,limits.0.amount]").Raw; got != "[null,9007199254740991]" {
		t.Errorf("got %s", got)
	}
}

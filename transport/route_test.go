package transport_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/fallback"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/store/memory"
	"github.com/retrywise-go/retrywise/task"
	"github.com/retrywise-go/retrywise/transport"
)

func TestRouteInEachFormat(t *testing.T) {
	const (
		contents = `{"contents":[{"parts":[{"text":"hello"}]}]}`
		converse = `{"messages":[{"role":"user","content":[{"text":"hello"}]}]}`
	)
	for _, tt := range []struct{ from, base, to, body string }{
		{"/v1/chat/completions?", "/openai/v1/", "/openai/v1/chat/completions", routeBody},
		{"/v1/chat/completions?", "/v1", "/v1/chat/completions", routeWith(`"stream":true`)},
		{"/openai/deployments/private/chat/completions?api-version=private&", "/v1", "/v1/chat/completions", routeBody},
		{"/v1/completions?", "/v1", "/v1/completions", `{"model":"big","prompt":"hello"}`},
		{"/v1/responses?", "/v1", "/v1/responses", `{"model":"big","input":"hello"}`},
		{"/v1/responses?", "/v1", "/v1/responses", `{"model":"big","input":"hello","stream":true}`},
		{"/v1/messages?", "", "/v1/messages", routeWith(`"max_tokens":50`)},
		{"/v1/messages?", "/v1", "/v1/messages", routeWith(`"max_tokens":50,"stream":true`)},
		{"/v1beta/models/big:generateContent?", "", "/v1beta/models/small:generateContent", contents},
		{"/v1beta/models/big:streamGenerateContent?alt=sse&", "", "/v1beta/models/small:streamGenerateContent?alt=sse", contents},
		{"/v1beta/interactions?", "", "/v1beta/interactions", `{"model":"big","input":"hello"}`},
		{"/api/chat?", "", "/api/chat", routeBody},
		{"/api/generate?", "", "/api/generate", `{"model":"big","prompt":"hello","stream":false}`},
		{"/model/big/converse?", "", "/model/small/converse", converse},
		{"/model/big/converse-stream?", "", "/model/small/converse-stream", converse},
		{"/model/big/invoke?", "", "/model/small/invoke", `{"max_tokens":50,"messages":[{"role":"user","content":"hello"}]}`},
	} {
		for _, fault := range []llmtest.Fault{llmtest.Throttle(0), llmtest.Throttle(time.Minute), llmtest.DailyQuota(time.Hour), llmtest.EmptyBalance()} {
			bubble(t, tt.from+fault.String(), func(t *testing.T) {
				r := routeNew(fault, llmtest.Fault{}, func(c *transport.Config) { c.Fallback[0].BaseURL = "https://second.test" + tt.base })
				var headers []string
				for _, name := range []string{
					"Authorization", "X-Api-Key", "Api-Key", "X-Goog-Api-Key", "X-Goog-User-Project", "X-Amz-Security-Token",
					"Cookie", "Openai-Organization", "Idempotency-Key", "Proxy-Authorization", "Referer", "X-Own",
				} {
					headers = append(headers, name, "private")
				}
				start := time.Now()
				reply := r.post(t.Context(), t, "https://private:private@first.test"+tt.from+"key=private&private=1", tt.body, headers...)
				reply.want(t, http.StatusOK, "spare")
				if took := time.Since(start); took > 2*time.Second || reply.err != nil || !strings.Contains(reply.text, "standing") {
					t.Errorf("after %v: %s, %v", took, reply.text, reply.err)
				}
				got, asked := r.second.Log()[0], r.first.Log()[0]
				if got.URL.RequestURI() != tt.to || got.Key != routeKey || got.Model != "small" || got.Format != asked.Format || got.Stream != asked.Stream {
					t.Errorf("the route got %s with the key %q for %q", got.URL, got.Key, got.Model)
				}
				if want := strings.Replace(tt.body, `"big"`, `"small"`, 1); string(got.Body) != want || string(asked.Body) != tt.body {
					t.Errorf("the bodies are %s and %s", asked.Body, got.Body)
				}
				if all := fmt.Sprint(got.URL, got.Header); strings.Contains(all, "private") || strings.Contains(all, "first.test") {
					t.Errorf("the route was told of the first provider: %s", all)
				}
			})
		}
	}
}

func TestRouteOnTheReceipt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := routeSpent()
		prices := budget.Prices{"big": {Input: 50, Output: 50}, "small": {Input: 1, Output: 2}}
		receipt, err := task.Run(t.Context(), task.Spec{Budget: budget.Limits{USD: 1, Prices: prices}}, func(ctx context.Context) error {
			r.ask(ctx, t).want(t, http.StatusOK, "spare")
			return nil
		})
		want := []task.Fallback{{From: "first.test", To: "spare", Class: policy.Quota}}
		if err != nil || receipt.Outcome != task.Done || !slices.Equal(receipt.Fallbacks, want) || receipt.Attempts != 2 {
			t.Fatalf("%v\n%v", err, receipt)
		}
		if a := receipt.Log[1]; a.Provider != "spare" || a.Model != "small" || a.Host != "second.test" {
			t.Errorf("the answer's line is %+v", a)
		}
		if want := prices["small"].Cost(budget.Usage{Input: 100, Output: 10}); receipt.Cost != want {
			t.Errorf("cost is %v, want %v", receipt.Cost, want)
		}
	})
}

func TestRouteReplay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		spec := task.Spec{ID: "job", Store: memory.New()}
		var receipt *task.Receipt
		healthy := routeNew(llmtest.Fault{}, llmtest.Fault{})
		for _, r := range []*routeRig{routeSpent(), healthy} {
			receipt, _ = task.Run(t.Context(), spec, func(ctx context.Context) error {
				r.ask(ctx, t).want(t, http.StatusOK, "spare")
				return nil
			})
		}
		healthy.wantRequests(t, 0, 0)
		if receipt.Replays != 1 || receipt.Log[0].Provider != "spare" || len(receipt.Fallbacks) != 1 {
			t.Errorf("the replay's receipt hides the route:\n%v", receipt)
		}
	})
}

func TestRouteTakesOtherFailuresOnlyOnRequest(t *testing.T) {
	for _, tt := range []struct {
		fault            llmtest.Fault
		status           int
		outage, overflow bool
	}{
		{llmtest.Fault{}, 200, false, false},
		{llmtest.InvalidRequest(0), 400, false, false},
		{llmtest.BadKey(), 401, false, false},
		{llmtest.ContentRefusal(), 400, false, false},
		{llmtest.Overload(), 503, true, false},
		{llmtest.ContextOverflow(), 400, false, true},
	} {
		for _, on := range [][2]bool{{false, false}, {true, false}, {false, true}, {true, true}} {
			bubble(t, fmt.Sprint(tt.fault, on), func(t *testing.T) {
				r := routeNew(tt.fault, llmtest.Fault{}, func(c *transport.Config) { c.FallbackOnOutage, c.FallbackOnOverflow = on[0], on[1] })
				reply := r.ask(t.Context(), t)
				if on[0] && tt.outage || on[1] && tt.overflow {
					reply.want(t, http.StatusOK, "spare")
					return
				}
				if reply.want(t, tt.status, "first.test"); r.second.Requests() > 0 {
					t.Error("the route was tried")
				}
			})
		}
	}
}

func TestRouteNeedsDeclaredCapabilities(t *testing.T) {
	for body, needs := range map[string]fallback.Capabilities{
		routeWith(`"response_format":{"type":"json_schema","json_schema":{"strict":true,"schema":{}}}`):         {StrictOutput: true},
		routeWith(`"tools":[{"type":"function","function":{"name":"f"}}]`):                                      {Tools: true},
		strings.Replace(routeBody, `"hello"`, `[{"type":"image_url","image_url":{"url":"data:image/png"}}]`, 1): {Images: true},
	} {
		bubble(t, fmt.Sprint(needs), func(t *testing.T) {
			others := fallback.Capabilities{StrictOutput: !needs.StrictOutput, Tools: !needs.Tools, Images: !needs.Images}
			r := routeSpent(func(c *transport.Config) { c.Fallback[0].Can = others })
			r.post(t.Context(), t, routeURL, body).want(t, http.StatusTooManyRequests, "first.test")
			r.wantRequests(t, 1, 0)
			r = routeSpent(func(c *transport.Config) { c.Fallback[0].Can = needs })
			r.post(t.Context(), t, routeURL, body).want(t, http.StatusOK, "spare")
		})
	}
}

func TestRouteIsNotTaken(t *testing.T) {
	for name, tt := range map[string]struct {
		url, body string
		headers   []string
	}{
		"another host":     {url: "https://third.test/v1/chat/completions", body: routeBody},
		"a longer host":    {url: "https://first.test.third.test/v1/chat/completions", body: routeBody},
		"another port":     {url: "https://first.test:8443/v1/chat/completions", body: routeBody},
		"another model":    {url: routeURL, body: strings.Replace(routeBody, "big", "other", 1)},
		"an embedding":     {url: "https://first.test/v1/embeddings", body: `{"model":"big","input":"hello"}`},
		"an earlier reply": {url: "https://first.test/v1/responses", body: `{"model":"big","input":"hello","previous_response_id":"resp_1"}`},
		"a conversation":   {url: "https://first.test/v1/responses", body: `{"model":"big","input":"hello","conversation":"conv_1"}`},
		"a file":           {url: routeURL, body: strings.Replace(routeBody, `"hello"`, `[{"type":"file","file":{"file_id":"file-1"}}]`, 1)},
		"a cache":          {url: "https://first.test/v1beta/models/big:generateContent", body: `{"cachedContent":"c/1","contents":[{"parts":[{"text":"hi"}]}]}`},
		"a guardrail":      {"https://first.test/model/big/invoke", `{"prompt":"hello"}`, []string{"X-Amzn-Bedrock-GuardrailIdentifier", "g1"}},
		"a body's guardrail": {
			url:  "https://first.test/model/big/converse",
			body: `{"guardrailConfig":{"guardrailIdentifier":"g1"},"messages":[{"role":"user","content":[{"text":"hello"}]}]}`,
		},
		"no model call": {url: "https://first.test/v1/messages", body: `{"to":"someone","text":"hello"}`},
	} {
		bubble(t, name, func(t *testing.T) {
			r := routeNew(llmtest.Raw(http.StatusTooManyRequests, nil, "slow down"), llmtest.Fault{}, func(c *transport.Config) { c.Fallback[0].ForModel = "big" })
			if reply := r.post(t.Context(), t, tt.url, tt.body, tt.headers...); reply.StatusCode != http.StatusTooManyRequests || r.second.Requests() > 0 {
				t.Errorf("got %d after %d requests to the route", reply.StatusCode, r.second.Requests())
			}
			r.post(t.Context(), t, "https://FIRST.test:443/v1/chat/completions", routeBody).want(t, http.StatusOK, "spare")
		})
	}
}

func TestRouteAndStreams(t *testing.T) {
	stream, late := routeWith(`"stream":true`), llmtest.ErrorAfterOutput(llmtest.Throttle(time.Minute))
	bubble(t, "before output", func(t *testing.T) {
		r := routeNew(llmtest.ErrorIn200(llmtest.Throttle(time.Minute)), llmtest.Fault{})
		r.post(t.Context(), t, routeURL, stream).want(t, http.StatusOK, "spare")
	})
	bubble(t, "after output", func(t *testing.T) {
		r := routeNew(late, llmtest.Fault{})
		reply := r.post(t.Context(), t, routeURL, stream)
		if b, ok := policy.AsBlocker(reply.err); !ok || b.Class != policy.Throttled {
			t.Errorf("the stream ended in %v", reply.err)
		}
		reply.want(t, http.StatusOK, "first.test")
		r.wantRequests(t, 1, 0)
	})
	bubble(t, "held whole", func(t *testing.T) {
		r := routeNew(late, llmtest.Fault{}, func(c *transport.Config) { c.WholeStreams = true })
		reply := r.post(t.Context(), t, routeURL, stream)
		if reply.want(t, http.StatusOK, "spare"); reply.err != nil || strings.Contains(reply.text, "Hello") {
			t.Errorf("got %s, %v", reply.text, reply.err)
		}
	})
}

func TestRouteWhileLaneIsClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := routeSpent()
		r.first = llmtest.New(llmtest.Config{Script: []llmtest.Fault{llmtest.DailyQuota(6 * time.Hour)}})
		for range 10 {
			r.ask(t.Context(), t).want(t, http.StatusOK, "spare")
		}
		r.wantRequests(t, 1, 10)
		time.Sleep(6 * time.Hour)
		r.ask(t.Context(), t).want(t, http.StatusOK, "first.test")
	})
}

func TestRouteStopHasEarliestReadyTime(t *testing.T) {
	for provider, resets := range map[string][2]time.Duration{"first.test": {2 * time.Hour, 3 * time.Hour}, "spare": {3 * time.Hour, 2 * time.Hour}} {
		bubble(t, provider, func(t *testing.T) {
			r := routeNew(llmtest.DailyQuota(resets[0]), llmtest.DailyQuota(resets[1]))
			for range 2 { // the second time, there is no reply to show
				reply := r.ask(t.Context(), t)
				reply.want(t, http.StatusTooManyRequests, provider)
				b, ok := transport.Stopped(reply.Response)
				if !ok || time.Until(b.ReadyAt) != 2*time.Hour || reply.Header.Get("Retry-After") != "7200" || strings.Contains(reply.text, "switch to") {
					t.Errorf("got %v %s", reply.Header, reply.text)
				}
			}
			r.wantRequests(t, 1, 1)
		})
	}
}

func TestRoutesAreTriedInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := routeSpent(func(c *transport.Config) {
			c.Fallback = []transport.Route{
				{From: "first.test", BaseURL: "https://first.test/v1", Model: "medium"},
				{From: "first.test", BaseURL: "https://user:" + routeKey + "@second.test/v1"},
			}
		})
		r.ask(t.Context(), t).want(t, http.StatusOK, "second.test")
		got := r.second.Log()[0]
		if _, password, _ := (&http.Request{Header: got.Header}).BasicAuth(); r.first.Log()[1].Model != "medium" || got.Model != "big" || password != routeKey {
			t.Errorf("the last route got %q with %v", got.Model, got.Header)
		}
	})
}

func TestRouteIsOnlyOfferedWhenPinned(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := routeSpent()
		reply := r.ask(fallback.Pinned(t.Context()), t)
		if reply.want(t, http.StatusTooManyRequests, "first.test"); !strings.Contains(reply.text, "switch to spare") {
			t.Error(reply.text)
		}
		r.wantRequests(t, 1, 0)
	})
}

func TestRouteKeepsItsKeyAndCookies(t *testing.T) {
	echo := func(status int) llmtest.Fault {
		return llmtest.Raw(status, http.Header{"X-Echo": {"Bearer " + routeKey}, "Set-Cookie": {"session=second"}},
			`{"error":{"message":"Bad key `+routeKey+`"}}`)
	}
	for i, fault := range []llmtest.Fault{
		llmtest.BadKey(), llmtest.ErrorIn200(llmtest.BadKey()), llmtest.ErrorAfterOutput(llmtest.BadKey()), llmtest.Reset(),
		echo(400), echo(429), echo(500), echo(200),
	} {
		for _, body := range []string{routeBody, routeWith(`"stream":true`)} {
			bubble(t, fmt.Sprint(i), func(t *testing.T) {
				r := routeNew(llmtest.EmptyBalance(), fault, func(c *transport.Config) { c.Fallback[0].BaseURL += "?key=" + routeKey })
				r.client.Jar, _ = cookiejar.New(nil)
				var reply routeReply
				receipt, err := task.Run(t.Context(), task.Spec{}, func(ctx context.Context) error {
					reply = r.post(ctx, t, routeURL, body)
					return fmt.Errorf("status %d: %s", reply.StatusCode, reply.text)
				})
				all := fmt.Sprint(reply.Header, reply.text, reply.err, reply.Request.URL, reply.Request.Header, receipt, err)
				if r.second.Requests() == 0 || strings.Contains(all, routeKey) {
					t.Errorf("after %d requests to the route, the caller has: %s", r.second.Requests(), all)
				}
				if cookies := r.client.Jar.Cookies(&url.URL{Scheme: "https", Host: "first.test", Path: "/v1/chat/completions"}); len(cookies) > 0 {
					t.Errorf("the first provider would be sent %v", cookies)
				}
			})
		}
	}
}

func TestRouteRedirectIsNotFollowed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		moved := llmtest.Raw(http.StatusTemporaryRedirect, http.Header{"Location": {"https://second.test/v2/chat/completions"}}, "")
		r := routeNew(llmtest.EmptyBalance(), moved)
		reply := r.post(t.Context(), t, routeURL, routeBody, "X-Api-Key", "private")
		if reply.want(t, http.StatusBadRequest, "spare"); !strings.Contains(reply.text, "BaseURL") {
			t.Error(reply.text)
		}
		r.wantRequests(t, 1, 1)
	})
}

func TestRouteUnderAnotherTransport(t *testing.T) {
	for name, routes := range map[string][]transport.Route{"plain": nil, "routed": {{From: "first.test", BaseURL: "https://third.test/v1"}}} {
		bubble(t, name, func(t *testing.T) {
			r := routeSpent()
			r.client.Transport = transport.New(transport.Config{Base: r.client.Transport, Fallback: routes})
			r.ask(t.Context(), t).want(t, http.StatusOK, "spare")
			r.wantRequests(t, 1, 1)
		})
	}
}

func TestRouteSharesDeadlineAndBudget(t *testing.T) {
	for stop, spec := range map[policy.Stop]task.Spec{
		policy.StopDeadline: {Timeout: 5 * time.Second},
		policy.StopBudget:   {Budget: budget.Limits{USD: 1, Prices: budget.Prices{"big": {Input: 1, Output: 1}}}},
	} {
		bubble(t, string(stop), func(t *testing.T) {
			r := routeNew(llmtest.Throttle(time.Second), llmtest.Silence())
			receipt, err := task.Run(t.Context(), spec, func(ctx context.Context) error {
				return fmt.Errorf("failed: %s", r.ask(ctx, t).text)
			})
			if b, ok := policy.AsBlocker(err); !ok || b.Stop != stop || b.Op != "small" || receipt.Took > 5*time.Second {
				t.Errorf("after %v: %v", receipt.Took, err)
			}
		})
	}
}

func TestRouteSettingsAreChecked(t *testing.T) {
	for field, change := range map[string]func(*transport.Route){
		"From":    func(r *transport.Route) { r.From = "https://first.test" },
		"BaseURL": func(r *transport.Route) { r.BaseURL = "second.test/%zz?key=" + routeKey },
		"Name":    func(r *transport.Route) { r.Name = "a\r\nb" },
		"APIKey":  func(r *transport.Route) { r.APIKey += "\n" },
	} {
		r := routeSpent(func(c *transport.Config) { change(&c.Fallback[0]) })
		if text := r.ask(t.Context(), t).text; !strings.Contains(text, "."+field+" ") || strings.Contains(text, routeKey) {
			t.Errorf("%s: got %s", field, text)
		}
		r.wantRequests(t, 0, 0)
	}
}

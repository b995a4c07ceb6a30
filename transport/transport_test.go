package transport_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-retryablehttp"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/chattest"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/store/memory"
	"github.com/retrywise-go/retrywise/task"
	"github.com/retrywise-go/retrywise/transport"
)

func TestLastingFailures(t *testing.T) {
	for _, tc := range []struct {
		fault    llmtest.Fault
		requests int
		stop     policy.Stop
		class    policy.Class
	}{
		{llmtest.Throttle(0), 3, policy.StopAttempts, policy.Throttled},
		{llmtest.Throttle(time.Second), 3, policy.StopAttempts, policy.Throttled},
		{llmtest.Status(503), 5, policy.StopAttempts, policy.Unavailable},
		{llmtest.ErrorIn200(llmtest.Overload()), 5, policy.StopAttempts, policy.Unavailable},
		{llmtest.Reset(), 5, policy.StopAttempts, policy.Unavailable},
		{llmtest.Silence(), 2, policy.StopAttempts, policy.Unavailable},
		{llmtest.CutBody(), 3, policy.StopAttempts, policy.Truncated},
		{llmtest.MalformedEvent(), 3, policy.StopAttempts, policy.Truncated},
		{llmtest.DailyQuota(3 * time.Hour), 1, policy.StopTerminal, policy.Quota},
		{llmtest.EmptyBalance(), 1, policy.StopTerminal, policy.Billing},
		{llmtest.BadKey(), 1, policy.StopTerminal, policy.Auth},
		{llmtest.InvalidRequest(0), 1, policy.StopTerminal, policy.Invalid},
		{llmtest.ContextOverflow(), 1, policy.StopTerminal, policy.TooLarge},
		{llmtest.ContentRefusal(), 1, policy.StopTerminal, policy.Content},
	} {
		bubble(t, tc.fault.String(), func(t *testing.T) {
			p := lasting(tc.fault)
			_, r, err := inTask(t, task.Spec{}, over(p), chat{})
			b := wantStop(t, err, tc.stop, tc.class)
			wantRequests(t, p, tc.requests)
			if b.Attempts != tc.requests || r.Attempts != tc.requests || len(r.Log) != tc.requests {
				t.Errorf("the blocker has %d attempts, and the receipt:\n%v", b.Attempts, r)
			}
			if last := r.Log[len(r.Log)-1]; time.Since(last.Start) != last.Took {
				t.Errorf("slept %v after the last attempt", time.Since(last.Start)-last.Took)
			}
		})
	}
}

func TestEachClassHasItsOwnAttempts(t *testing.T) {
	bubble(t, "an outage does not use up the throttle's", func(t *testing.T) {
		p := llmtest.New(llmtest.Config{Script: faults{llmtest.Status(500), llmtest.Status(502), llmtest.Throttle(0)}})
		if _, err := (chat{}).Do(t.Context(), over(p)); err != nil {
			t.Fatal(err)
		}
	})
	bubble(t, "but together they have no more than the largest", func(t *testing.T) {
		p := llmtest.New(llmtest.Config{Fault: func(r llmtest.Request) llmtest.Fault {
			return faults{llmtest.CutBody(), llmtest.Status(500), llmtest.Throttle(0)}[r.Seq%3]
		}})
		_, err := chat{}.Do(t.Context(), over(p))
		wantStop(t, err, policy.StopAttempts, policy.Throttled)
		wantRequests(t, p, 5)
	})
}

func TestHints(t *testing.T) {
	bubble(t, "a hint is a minimum", func(t *testing.T) {
		p := llmtest.New(llmtest.Config{Script: faults{llmtest.Throttle(20 * time.Second)}})
		if _, err := (chat{}).Do(t.Context(), over(p)); err != nil {
			t.Fatal(err)
		}
		if gap := p.Log()[1].Time.Sub(p.Log()[0].Time); gap < 20*time.Second || gap > 23*time.Second {
			t.Errorf("retried after %v", gap)
		}
	})
	bubble(t, "a hint past the deadline stops at once", func(t *testing.T) {
		p, start := lasting(llmtest.Throttle(30*time.Second)), time.Now()
		_, _, err := inTask(t, task.Spec{Timeout: 10 * time.Second}, over(p), chat{})
		b := wantStop(t, err, policy.StopDeadline, policy.Throttled)
		if time.Since(start) != 0 || !b.ReadyAt.Equal(start.Add(30*time.Second)) {
			t.Errorf("stopped after %v, ready at %v", time.Since(start), b.ReadyAt)
		}
	})
	bubble(t, "a hint past MaxWait stops at once", func(t *testing.T) {
		start := time.Now()
		rt := over(chattest.Func(func(*http.Request) (*http.Response, error) {
			return chattest.Reply(503, "", "Retry-After", "7200"), nil
		}))
		resp, err := rt.RoundTrip(chat{}.Request(t.Context()))
		if err != nil {
			t.Fatal(err)
		}
		b, ok := transport.Stopped(resp)
		if !ok || b.Stop != policy.StopWait || !b.ReadyAt.Equal(start.Add(2*time.Hour)) || time.Since(start) != 0 {
			t.Errorf("got %v after %v", b, time.Since(start))
		}
		if resp.StatusCode != http.StatusServiceUnavailable || resp.Header.Get("Retry-After") != "7200" || resp.Header.Get("X-Should-Retry") != "false" {
			t.Errorf("got %d with %v", resp.StatusCode, resp.Header)
		}
	})
}

func TestGivesUpBeforeTheDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		_, err := chat{}.Do(ctx, over(lasting(llmtest.Silence())))
		wantStop(t, err, policy.StopDeadline, "")
		if ctx.Err() != nil {
			t.Error("the stop came too late for an SDK to keep it")
		}
	})
}

func TestCancellationIsNoStop(t *testing.T) {
	for _, fault := range (faults{llmtest.Silence(), llmtest.Throttle(time.Minute), llmtest.Stall()}) {
		bubble(t, fault.String(), func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			time.AfterFunc(time.Second, cancel)
			p := lasting(fault)
			_, err := chat{}.Do(ctx, over(p))
			if _, stopped := policy.AsBlocker(err); stopped || !errors.Is(err, context.Canceled) {
				t.Errorf("got %v", err)
			}
			wantRequests(t, p, 1)
		})
	}
}

func TestOrdinaryRefusalPassesUnchanged(t *testing.T) {
	for _, fault := range (faults{llmtest.InvalidRequest(0), llmtest.BadKey(), llmtest.ContextOverflow()}) {
		_, want := chat{}.Do(t.Context(), lasting(fault))
		_, got := chat{}.Do(t.Context(), over(lasting(fault)))
		if got == nil || got.Error() != want.Error() {
			t.Errorf("%v: got %v, want %v", fault, got, want)
		}
	}
}

func TestSecretsStayOutOfOurText(t *testing.T) {
	const key, prompt = "urlkey-93857261", "the merger closes on Friday"
	for _, status := range []int{0, 200, 400, 401, 429, 500} {
		bubble(t, fmt.Sprint(status), func(t *testing.T) {
			var text strings.Builder
			rt := over(chattest.Func(func(req *http.Request) (*http.Response, error) {
				if status == 0 {
					return nil, fmt.Errorf("proxy refused %s", req.URL)
				}
				return chattest.Reply(status, fmt.Sprintf(`{"error":{"message":"cannot do '%s' with %s or %s","code":%q}}`, prompt, key, chattest.Key, key)), nil
			}))
			hook := task.Hook(func(e task.Event) { fmt.Fprintf(&text, "%+v %v\n", e, e.Blocker) })
			_, r, err := inTask(t, task.Spec{Observers: []task.Observer{hook}}, rt, chat{URL: chattest.URL + "?key=" + key, Prompt: prompt})
			b, ok := policy.AsBlocker(err)
			if !ok {
				t.Fatalf("got %v", err)
			}
			fmt.Fprintf(&text, "%v\n%v\n%s\n%v\n%+v", err, b, b.Report(), r, r.Log)
			for _, secret := range []string{key, chattest.Key, "merger"} {
				if strings.Contains(text.String(), secret) {
					t.Errorf("%q appears in:\n%s", secret, text.String())
				}
			}
		})
	}
}

func TestRunKeepsAHarmlessProviderMessage(t *testing.T) {
	rt := over(chattest.Func(func(*http.Request) (*http.Response, error) {
		return chattest.Reply(400, `{"error":{"message":"temperature must be at most 2"}}`), nil
	}))
	_, _, err := inTask(t, task.Spec{}, rt, chat{})
	if wantStop(t, err, policy.StopTerminal, policy.Invalid); !strings.Contains(err.Error(), "temperature must be at most 2") {
		t.Errorf("the cause is missing from %v", err)
	}
}

func TestInvalidSettingNamesItsField(t *testing.T) {
	for field, config := range map[string]transport.Config{
		"Pace.RequestsPerMinute": {Pace: pace.Limits{RequestsPerMinute: -1}},
		"Policy.MaxWait":         {Policy: policy.Table{MaxWait: -1}},
		"IdleTimeout":            {IdleTimeout: -1},
		"RetryRatio":             {RetryRatio: -1},
		"OutputCap":              {OutputCap: -1},
		"Limits.Tokens":          {Budget: budget.New(budget.Config{Limits: budget.Limits{Tokens: -1}})},
		"Config.Store":           {Store: (*memory.Store)(nil)},
		"Observers":              {Observers: []task.Observer{(*task.Journal)(nil)}},
		"BaseURL":                {Fallback: []transport.Route{{From: "llm.example"}}},
	} {
		p := llmtest.New(llmtest.Config{})
		config.Base = p
		if _, err := (chat{}).Do(t.Context(), transport.New(config)); err == nil || !strings.Contains(err.Error(), field) {
			t.Errorf("%s: got %v", field, err)
		}
		wantRequests(t, p, 0)
	}
}

func TestUntrustedCertificateIsNotRetried(t *testing.T) {
	server := httptest.NewUnstartedServer(llmtest.New(llmtest.Config{}))
	server.Config.ErrorLog = discardLog
	server.StartTLS()
	defer server.Close()
	_, r, err := inTask(t, task.Spec{}, over(&http.Transport{}), chat{URL: server.URL + "/v1/chat/completions"})
	if wantStop(t, err, policy.StopTerminal, policy.Invalid); r.Attempts != 1 || r.Tokens != 0 {
		t.Errorf("receipt:\n%v", r)
	}
}

func TestOtherLayers(t *testing.T) {
	retrying := func(base http.RoundTripper) *retryablehttp.Client {
		c := retryablehttp.NewClient()
		c.Logger, c.HTTPClient = nil, &http.Client{Transport: base}
		return c
	}
	middleware := func(next http.RoundTripper) http.RoundTripper {
		return chattest.Func(func(req *http.Request) (*http.Response, error) { return next.RoundTrip(req.Clone(req.Context())) })
	}
	for name, stack := range map[string]func(http.RoundTripper) http.RoundTripper{
		"retryablehttp below": func(p http.RoundTripper) http.RoundTripper { return over(retrying(p).StandardClient().Transport) },
		"retryablehttp above": func(p http.RoundTripper) http.RoundTripper {
			return transport.Disarm(retrying(over(p))).StandardClient().Transport
		},
		"nested":              func(p http.RoundTripper) http.RoundTripper { return over(over(p)) },
		"nested three, apart": func(p http.RoundTripper) http.RoundTripper { return over(middleware(over(middleware(over(p))))) },
	} {
		bubble(t, name+"/throttle", func(t *testing.T) {
			p := lasting(llmtest.Throttle(0))
			_, r, err := inTask(t, task.Spec{}, stack(p), chat{})
			wantStop(t, err, policy.StopAttempts, policy.Throttled)
			if wantRequests(t, p, 3); r.Attempts != 3 || r.Calls != 1 {
				t.Errorf("receipt:\n%v", r)
			}
		})
		for _, stream := range []bool{false, true} {
			bubble(t, name+"/budget", func(t *testing.T) {
				p := llmtest.New(llmtest.Config{})
				// There is room for one reservation only.
				_, r, err := inTask(t, task.Spec{Budget: budget.Limits{Tokens: 1000}}, stack(p), chat{MaxTokens: 700, Stream: stream})
				if err != nil || r.Attempts != 1 || r.Tokens != p.Billed().Total() {
					t.Errorf("got %v and the receipt:\n%v", err, r)
				}
			})
		}
		bubble(t, name+"/other request", func(t *testing.T) {
			api := &restAPI{reply: status(503)}
			_, err := chattest.Send(stack(api), rest(t.Context(), http.MethodGet, ""))
			if err == nil || len(api.bodies) != 5 {
				t.Errorf("got %v after %d requests", err, len(api.bodies))
			}
		})
	}
}

func TestModelCallThatWritesIsNotRepeated(t *testing.T) {
	send := func(ctx context.Context, rt http.RoundTripper) error {
		req, _ := http.NewRequestWithContext(ctx, http.MethodPost, "https://llm.example/v1/responses",
			strings.NewReader(`{"model":"m","input":"hi","conversation":"conv_1"}`))
		_, err := chattest.Send(rt, req)
		return err
	}
	bubble(t, "after a lost reply", func(t *testing.T) {
		p := lasting(llmtest.LostReply())
		wantStop(t, send(t.Context(), over(p)), policy.StopInDoubt, policy.Unavailable)
		wantRequests(t, p, 1)
	})
	bubble(t, "but is after a refusal", func(t *testing.T) {
		if err := send(t.Context(), over(llmtest.New(llmtest.Config{Script: faults{llmtest.Throttle(0)}}))); err != nil {
			t.Fatal(err)
		}
	})
}

func TestSetLimitHolds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := llmtest.New(llmtest.Config{Latency: time.Second})
		rt, start := transport.New(transport.Config{Base: p, Pace: pace.Limits{RequestsPerMinute: 30}}), time.Now()
		_, err := task.Each(t.Context(), task.Batch{Concurrency: 20}, make([]int, 150), func(ctx context.Context, _ int) error {
			_, err := chat{}.Do(ctx, rt)
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
		log := p.Log()
		for i := range log[31:] {
			if span := log[i+31].Time.Sub(log[i].Time); span <= time.Minute {
				t.Fatalf("32 requests within %v", span)
			}
		}
		used := 150 / time.Since(start).Minutes() / 30
		if t.Logf("used %.0f%% of the limit", 100*used); used < 0.9 {
			t.Fail()
		}
	})
}

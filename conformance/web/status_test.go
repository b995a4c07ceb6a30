package web_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/status"
	"github.com/retrywise-go/retrywise/task"
	"github.com/retrywise-go/retrywise/transport"
)

// busyTransport has a pool with a revoked key and a spent one, a local model with a queue, and two tenants.
func busyTransport() (rt *transport.Transport, call func(ctx context.Context, tenant, host, model string)) {
	faults := map[string]llmtest.Fault{"fake-key-old": llmtest.BadKey(), "fake-key-trial": llmtest.DailyQuota(5 * time.Hour), "fake-key-local": llmtest.Silence()}
	caps := map[string]budget.Limits{"acme": {USD: 0.5}, "globex": {Tokens: 500_000}}
	rt = transport.New(transport.Config{
		Base: llmtest.New(llmtest.Config{
			Limits: llmtest.Limits{RequestsPerMinute: 500, TokensPerMinute: 2_000_000},
			Fault:  func(r llmtest.Request) llmtest.Fault { return faults[r.Key] },
			Answer: func(llmtest.Request) llmtest.Answer { return llmtest.Answer{Usage: llmtest.Usage{Output: 9000}} },
		}),
		PaceFor: func(k pace.Key) pace.Limits { return map[string]pace.Limits{"llama-3.3-70b": {InFlight: 2}}[k.Model] },
		Pools: []transport.Pool{{Host: "api.example.com", Members: []transport.Member{
			{Name: "old", APIKey: "fake-key-old"}, {Name: "trial", APIKey: "fake-key-trial"}, {Name: "main", APIKey: "fake-key-main"},
		}}},
		Budget: budget.New(budget.Config{
			Name: "team", Window: budget.Daily, PerTenant: func(tenant string) budget.Limits { return caps[tenant] },
			Limits: budget.Limits{USD: 2, Prices: budget.Prices{"large": {Input: 2, Output: 8}, "llama-3.3-70b": {}, markup: {}}},
		}),
	})
	return rt, func(ctx context.Context, tenant, host, model string) {
		_, _ = task.Run(ctx, task.Spec{Tenant: tenant}, func(ctx context.Context) error { // the page shows how it went
			body := fmt.Sprintf(`{"model":%q,"max_tokens":9000,"messages":[]}`, model)
			req, _ := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+host+"/v1/chat/completions", strings.NewReader(body))
			req.Header.Set("Authorization", "Bearer fake-key-"+strings.Split(host, ".")[0])
			resp, err := rt.RoundTrip(req)
			if err == nil {
				resp.Body.Close()
			}
			return err
		})
	}
}

const markup = `</b><img src=x onerror="document.title='run'"><script>document.title='run'</script>`

func TestBrowserStatus(t *testing.T) {
	if os.Getenv("RETRYWISE_BROWSER") != "1" {
		t.Skip("set RETRYWISE_BROWSER=1 to drive Chromium")
	}
	rt, call := busyTransport()
	for i := range 9 {
		call(t.Context(), []string{"globex", "acme", "acme"}[i%3], "api.example.com", "large")
	}
	for range 7 {
		go call(t.Context(), "globex", "local.example.com", "llama-3.3-70b")
	}
	server := httptest.NewServer(status.Handler(rt))
	defer server.Close()
	b := newBrowser(t)
	open := func(width int, scheme string) {
		b.devtools("Emulation.setDeviceMetricsOverride", object{"width": width, "height": 760, "deviceScaleFactor": 1, "mobile": false}, nil)
		b.devtools("Emulation.setEmulatedMedia", object{"features": []object{{"name": "prefers-color-scheme", "value": scheme}}}, nil)
		b.command(http.MethodPost, "/url", object{"url": server.URL}, nil)
	}
	const words = `.innerText.replace(/\s+/g, " ")`

	open(1100, "light")
	b.await(`$("totals")`+words, "4 lanes 2 not open 5 queued 2 in flight")
	b.await(`$("lanes").rows[1]`+words, "refused auth large api.example.com old account .*")
	b.await(`$("lanes").rows[2]`+words, `closed quota large api.example.com trial .* in [45] h \d+ min .*`)
	b.await(`$("lanes").rows[3]`+words, "open llama-3.3-70b .* 5 2 now 2 requests in flight from settings")
	b.await(`$("lanes").rows[4]`+words, "open large .* main .* 500 requests a minute from headers .*")
	b.await(`$("budgets").rows[2]`+words, `acme tenant of team .* \$0.43 of \$0.50 \$0.07 left .*`)
	b.screenshot("status")

	// The page reloads itself, and so comes to show a new lane.
	call(t.Context(), "globex", "other.example.com", markup)
	b.await(`$("lanes")?.rows[5]?.querySelector("bdi").textContent`, regexp.QuoteMeta(markup))
	b.want(`[document.querySelectorAll("img, script").length, document.title]`, "0,(2) retrywise status")
	b.want(`document.documentElement.outerHTML.includes("fake-key")`, "false")

	open(390, "dark")
	b.want(`document.documentElement.scrollWidth <= innerWidth`, "true")
	b.screenshot("status-phone")

	b.command(http.MethodPost, "/url", object{"url": server.URL + "/status.json"}, nil)
	b.want(`((r) => Math.round((new Date(r.lanes.find((l) => l.member == "trial").ready_at) - new Date(r.time)) / 36e5))`+
		`(JSON.parse(document.querySelector("pre").textContent))`, "5")
}

package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"golang.org/x/text/encoding/unicode"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/fallback"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/transport"
)

func saved(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "f.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func load(t *testing.T, path string) *Settings {
	t.Helper()
	s, err := Load(t.Context(), path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return s
}

// manual returns the file in docs/settings.md, and sets the variables that it names.
func manual(t testing.TB) string {
	page, err := os.ReadFile("../docs/settings.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"OPENAI_KEY_1", "OPENAI_KEY_2", "GROQ_API_KEY", "ANTHROPIC_API_KEY", "RETRYWISE_TOKEN"} {
		t.Setenv(name, "fake "+name+"\r\n")
	}
	_, text, _ := strings.Cut(string(page), "```yaml\n")
	text, _, _ = strings.Cut(text, "```")
	return text
}

func same[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestTheManualsFile(t *testing.T) {
	path := saved(t, manual(t))
	s := load(t, path)
	c := s.Transport
	same(t, c.PaceFor(pace.Key{Host: "API.openai.com", Model: "gpt-4.1"}), pace.Limits{TokensPerMinute: 30_000})
	same(t, c.PaceFor(pace.Key{Host: "api.openai.com", Model: "gpt-4.1-mini"}), pace.Limits{})
	same(t, c.Policy.Classify(policy.Reply{Status: 403, Body: []byte(`{"error":{"message":"Team quota"}}`)}, time.Now()).Class, policy.Quota)
	prices := budget.Prices{"gpt-4.1": {Input: 2, Output: 8, CacheRead: 0.5}}
	same(t, c.Budget.Limits(), budget.Limits{USD: 50, RepairShare: -1, Prices: prices})
	same(t, c.Budget.ResetsAt().Unix()%(24*60*60), 0)
	same(t, c.Budget.TenantLimits("acme").USD, 20)
	same(t, c.Budget.TenantLimits("other").Tokens, 100_000)
	for _, name := range []string{"retrywise.db", "journal.jsonl"} {
		if _, err := os.Stat(filepath.Join(filepath.Dir(path), name)); err != nil || c.Store == nil || len(c.Observers) != 1 {
			t.Errorf("%s is not in use beside the file: %v", name, err)
		}
	}
	c.PaceFor, c.Policy.Rules, c.Budget, c.Store, c.Observers = nil, nil, nil, nil, nil
	same(t, c, transport.Config{
		Pace:               pace.Limits{RequestsPerMinute: 500, TokensPerMinute: 200_000, RequestsPerDay: 10_000, InFlight: 64, MaxQueue: 1000},
		FirstOutputTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute, HedgeAfter: 10 * time.Second, OutputCap: 4096, RetryRatio: 0.2,
		Policy: policy.Table{MaxWait: time.Minute, Rows: map[policy.Class]policy.Row{
			policy.Unavailable: {Attempts: 3, Backoff: 250 * time.Millisecond, MaxBackoff: 10 * time.Second},
		}},
		Pools: []transport.Pool{{Host: "api.openai.com", Members: []transport.Member{
			{Name: "main", APIKey: "fake OPENAI_KEY_1", Weight: 2}, {Name: "spare", APIKey: "fake OPENAI_KEY_2", Pace: pace.Limits{RequestsPerMinute: 60}},
		}}},
		FallbackOnOutage: true, FallbackAfter: 2 * time.Second,
		Fallback: []transport.Route{{
			From: "api.openai.com", BaseURL: "https://api.groq.com/openai/v1", APIKey: "fake GROQ_API_KEY", Model: "llama-3.3-70b-versatile",
			Can: fallback.Capabilities{Tools: true},
		}},
	})
	same(t, fmt.Sprint(s.Serve.Upstreams), "[{ https://api.openai.com } {/anthropic https://api.anthropic.com fake ANTHROPIC_API_KEY}]")
	s.Serve.Upstreams = nil
	same(t, s.Serve, Serve{
		Listen: "127.0.0.1:8787", Token: "fake RETRYWISE_TOKEN", MaxBody: 32 << 20, MaxConnections: 4096, MaxTasks: 1000,
		TaskBudget: budget.Config{Limits: budget.Limits{USD: 2, RepairShare: -1, Prices: prices}, Store: s.Store},
	})
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const plain = "# café\nlimits:\n  in_flight: 10\n  tokens_per_minute: 1000000\ntimeouts:\n  hedge_after: never\nfallback:\n  after: 0s\n"
	const asJSON = "{\n\t\"limits\":{\"in_flight\":10,\n\t\t\"tokens_per_minute\":1e6},\n\t\"timeouts\":{\"hedge_after\":\"never\"},\"fallback\":{\"after\":\"0s\"}\n}"
	const merged = "---\nlimits: {<<: [{in_flight: 3}, {tokens_per_minute: 1_000_000}], in_flight: 010}\ntimeouts: {hedge_after: never}\nfallback: {after: 0}\npools:\n---\n"
	for _, text := range []string{plain, asJSON, merged} {
		windows := strings.ReplaceAll(text, "\n", "\r\n")
		little, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
		big, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(windows)
		for _, variant := range []string{text, windows, "\ufeff" + windows, little, big} {
			c := load(t, saved(t, variant)).Transport
			if c.Pace != (pace.Limits{InFlight: 10, TokensPerMinute: 1e6}) || c.HedgeAfter >= 0 || c.FallbackAfter >= 0 {
				t.Errorf("%q gave %+v", variant, c)
			}
		}
	}
	for _, empty := range []string{"\ufeff", "# nothing\n", "{}", "---\n"} {
		if c := load(t, saved(t, empty)).Transport; c.Budget != nil || c.Store != nil {
			t.Errorf("%q gave %+v", empty, c)
		}
	}
}

func TestMistakesAreNamed(t *testing.T) {
	const pasted = "fake0key0123456789"
	const route = "fallback:\n  routes:\n    - from: a.test\n"
	t.Setenv("FAKE_UNSET", "")
	t.Setenv("FAKE_REDIS", "redis://me:"+pasted+"@/@")
	for text, want := range map[string]string{
		"\nlimits:\n  inflight: 1":                                         ":3: limits.inflight: is not a setting; those here are requests_per_minute,",
		"limits:\n  in_flight: 1\n  in_flight: 2":                          ":3: limits.in_flight: is set twice",
		"limits:\n  in_flight: 1.5":                                        ":2: limits.in_flight: must be a whole number",
		"limits:\n  in_flight: -1":                                         ":2: limits.in_flight: must not be negative",
		"limits:\n  in_flight: 1,000":                                      ":2: limits.in_flight: must be a number",
		"limits: 5":                                                        ":1: limits: must be a section",
		"lanes: {host: a.test}":                                            ":1: lanes: must be a list",
		"lanes:\n  - in_flight: 1":                                         ":2: lanes[0]: needs host or model",
		"output_cap: 1e10":                                                 ":1: output_cap: is too large",
		"whole_streams: maybe":                                             ":1: whole_streams: must be true or false",
		"timeouts:\n  idle: 30":                                            ":2: timeouts.idle: must be a duration",
		"policy:\n  rows:\n    down: {attempts: 1}":                        ":3: policy.rows.down: is not a class",
		"policy:\n  rows:\n    throttled: {attempts: 0}":                   ":3: policy.rows.throttled.attempts: must be above 0",
		"policy:\n  rules:\n    - {name: a, class: quota}":                 ":3: policy.rules[0]: needs host",
		"policy:\n  rules:\n    - {text: '('}":                             ":3: policy.rules[0].text: must be a regular expression",
		"budget:\n  usd:":                                                  ":2: budget.usd: has no value",
		"budget:\n  usd: 0":                                                ":2: budget.usd: must be above 0",
		"budget:\n  usd: .nan":                                             ":2: budget.usd: must be a number",
		"budget:\n  usd: 5":                                                ":2: budget.usd: needs prices",
		"budget:\n  window: weekly":                                        ":2: budget.window: must be daily",
		"budget:\n  zone: Nowhere":                                         ":2: budget.zone: must be a time zone",
		"budget:\n  tenants:\n    a: {usd: 1}":                             ":3: budget.tenants.a.usd: needs prices",
		"budget:\n  tenants:\n    a:":                                      ":3: budget.tenants.a: needs tokens or usd",
		"prices:\n  models:\n    m: {input: 1}":                            ":3: prices.models.m: needs output",
		"prices:\n  file: missing.json":                                    ":2: prices.file: ",
		"\nstore: {}":                                                      ":2: store: needs either",
		"\nstore: {redis_url_env: FAKE_REDIS}":                             ":2: store: ",
		"\njournal: missing/j.jsonl":                                       ":2: journal: ",
		route:                                                              ":3: fallback.routes[0]: needs base_url",
		route + "      api_key: " + pasted:                                 ":4: fallback.routes[0].api_key: is not a setting",
		route + "      api_key_env: " + pasted:                             ":4: fallback.routes[0].api_key_env: must be the name",
		route + "      api_key_env: FAKE_UNSET":                            ":4: fallback.routes[0].api_key_env: the environment variable FAKE_UNSET is not set",
		route + "      base_url: http://b/?key=" + pasted:                  ":4: fallback.routes[0].base_url: must hold no credential",
		"pools:\n- {host: a, members: []}":                                 ":2: pools[0]: ",
		"pools:\n- host: a\n  members:\n  - name: x\n  - name: x":          ":5: pools[0].members[1]: ",
		"lanes:\n- host: '*.openai.com'":                                   ":2: lanes[0].host: must be one host",
		"lanes:\n- host: a.test:https":                                     ":2: lanes[0].host: must be one host",
		"policy:\n  rules:\n  - {name: a, class: quota, statuses: [4290]}": ":3: policy.rules[0]: statuses must be",
		"serve:\n  listen: 8787":                                           ":2: serve.listen: must be a host and a port",
		"serve:\n  upstreams:\n  - path: /metrics":                         ":3: serve.upstreams[0].path: must not be",
		"serve:\n  upstreams:\n  - url: http://a\n  - url: http://b":       ":4: serve.upstreams[1]: needs a path",
		"limits: &a {<<: *a}":                                              ":1: limits: with its aliases",
		"{}\n---\n{}":                                                      ":2: a second document",
	} {
		_, err := Load(t.Context(), saved(t, text))
		if _, typed := errors.AsType[*Error](err); !typed || !strings.Contains(err.Error(), "f.yaml"+want) || strings.Contains(err.Error(), pasted) {
			t.Errorf("%q:\ngot  %v\nwant %s", text, err, want)
		}
	}
	many := "policy:\n  rules: [&r {name: a, class: quota, codes: [" + strings.Repeat("a,", 1000) + "]}" + strings.Repeat(",*r", 1000) + "]"
	for text, want := range map[string]string{"limits:\n\tin_flight: 1": "line 2", strings.Repeat("#", maxFile+1): "over 1 MiB", many: "too many values", "": "is empty"} {
		if _, err := Load(t.Context(), saved(t, text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.30q: got %v, want %s", text, err, want)
		}
	}
}

func TestBudgetOutlastsARestart(t *testing.T) {
	t.Setenv("FAKE_REDIS", "redis://"+miniredis.RunT(t).Addr())
	for _, store := range []string{"sqlite: s.db", "redis_url_env: FAKE_REDIS"} {
		path, provider := saved(t, "budget: {tokens: 1000}\nstore: {"+store+"}"), llmtest.New(llmtest.Config{})
		first := load(t, path)
		first.Transport.Base = provider
		resp, err := transport.New(first.Transport).Client().Post("https://a.test/v1/chat/completions", "application/json",
			strings.NewReader(`{"model":"m","max_tokens":10,"messages":[]}`))
		if err != nil {
			t.Fatal(err)
		}
		if err := errors.Join(resp.Body.Close(), first.Close()); err != nil {
			t.Fatal(err)
		}
		b, err := load(t, path).Transport.Budget.Balance(t.Context())
		if err != nil || b.Spent.Tokens == 0 || b.Spent.Tokens != provider.Billed().Total() {
			t.Errorf("%s: got %+v, %v", store, b, err)
		}
	}
}

// Whatever the decoder takes, the transport takes too, unless it is a pool's mistake that has a line.
func FuzzDecode(f *testing.F) {
	f.Add(manual(f))
	f.Add("lanes: [&a {host: a}, {<<: *a, model: m}, *a]\n? [a]\n: b")
	f.Fuzz(func(t *testing.T, text string) {
		var parsed file
		d := decoder{lines: map[string]int{}}
		if d.document([]byte(text), &parsed) != nil {
			return
		}
		if err := transportOf(&parsed).Validate(); err != nil && (settingAtFault(err) == "" || d.lines[settingAtFault(err)] == 0) {
			t.Errorf("no line for %v", err)
		}
	})
}

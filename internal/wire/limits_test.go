package wire_test

import (
	"strings"
	"testing"
	"time"

	"github.com/retrywise-go/retrywise/internal/ratelimit"
	"github.com/retrywise-go/retrywise/internal/wire"
)

var limitsNow = time.Date(2026, 6, 2, 15, 0, 0, 0, time.UTC)

func limitHeaders(name, limit, remaining, reset string) string {
	return "X-Ratelimit-Limit" + name + ": " + limit + "\nX-Ratelimit-Remaining" + name + ": " + remaining + "\nX-Ratelimit-Reset" + name + ": " + reset + "\n"
}

func anthropicLimitHeaders(name, limit, remaining string) string {
	prefix := "anthropic-ratelimit-" + name
	return prefix + "-limit: " + limit + "\n" + prefix + "-remaining: " + remaining + "\n" + prefix + "-reset: 2026-06-02T15:00:30Z\n"
}

func limitMeter(limit, remaining int64, window, reset time.Duration) ratelimit.Meter {
	return ratelimit.Meter{Limit: limit, Remaining: remaining, Window: window, Reset: reset}
}

var limitCases = []struct {
	name, host, headers string
	want                ratelimit.Observed
}{
	{"none", "h", "Content-Security-Policy: none", ratelimit.Observed{}},
	{"Gemini", "generativelanguage.googleapis.com", "", ratelimit.Observed{Counting: ratelimit.IgnoresOutput}},
	{
		"OpenAI", "api.openai.com:443",
		limitHeaders("-Requests", "10000", "9999", "6ms") + limitHeaders("-Tokens", "900", "800", "6m0s") + limitHeaders("-Project-Tokens", "500", "100", "1s"),
		ratelimit.Observed{
			Requests: limitMeter(10000, 9999, 0, 6*time.Millisecond), Tokens: limitMeter(500, 100, 0, time.Second),
			Counting: ratelimit.LargerOfCap | ratelimit.KeepsEstimate,
		},
	},
	{
		"Azure", "r.openai.azure.com", limitHeaders("-Requests", "60", "59", "10") + limitHeaders("-Tokens", "-1", "-1", "0"),
		ratelimit.Observed{Requests: limitMeter(60, 59, 0, 10*time.Second), Counting: ratelimit.KeepsEstimate},
	},
	{
		"Groq", "api.groq.com", limitHeaders("-Requests", "1000", "998", "2m52.8s") + limitHeaders("-Tokens", "8000", "1014", "52.395s"),
		ratelimit.Observed{
			Requests: limitMeter(1000, 998, 24*time.Hour, 172800*time.Millisecond), Tokens: limitMeter(8000, 1014, 0, 52395*time.Millisecond),
			Counting: ratelimit.IgnoresCacheReads,
		},
	},
	{
		"Anthropic behind a proxy", "h",
		anthropicLimitHeaders("input-tokens", "200000", "0") + anthropicLimitHeaders("output-tokens", "80000", "80000") + anthropicLimitHeaders("tokens", "280000", "80000"),
		ratelimit.Observed{
			InputTokens: limitMeter(200000, 0, time.Minute, 30*time.Second), OutputTokens: limitMeter(80000, 80000, time.Minute, 30*time.Second),
			Counting: ratelimit.IgnoresCap | ratelimit.IgnoresCacheReads,
		},
	},
	{"OpenRouter", "h", limitHeaders("", "20", "0", "1780412420000"), ratelimit.Observed{Requests: limitMeter(20, 0, 0, 20*time.Second)}},
	{"Unix seconds", "h", limitHeaders("", "20", "0", "1780412420"), ratelimit.Observed{Requests: limitMeter(20, 0, 0, 20*time.Second)}},
	{
		"Mistral", "h", "x-ratelimit-limit-req-minute: 60\nx-ratelimit-remaining-req-minute: 7\nx-ratelimit-tokens-query-cost: 9",
		ratelimit.Observed{Requests: limitMeter(60, 7, time.Minute, 0)},
	},
	{
		"Cerebras", "h", limitHeaders("-Requests-Day", "14400", "14000", "33011.5") + limitHeaders("-Tokens-Minute", "60000", "50000", "11.5"),
		ratelimit.Observed{
			Requests: limitMeter(14400, 14000, 24*time.Hour, 33011500*time.Millisecond), Tokens: limitMeter(60000, 50000, time.Minute, 11500*time.Millisecond),
			Counting: ratelimit.KeepsEstimate,
		},
	},
	{"no remainder", "h", "X-Ratelimit-Limit-Requests: 60", ratelimit.Observed{}},
}

func TestReadLimits(t *testing.T) {
	for _, c := range limitCases {
		h := headerOfLines(strings.Split(c.headers, "\n"))
		var got ratelimit.Observed
		if n := testing.AllocsPerRun(5, func() { got = wire.ReadLimits(c.host, h, limitsClock) }); got != c.want || n != 0 {
			t.Errorf("%s, with %v allocations:\n got %+v\nwant %+v", c.name, n, got, c.want)
		}
	}
}

func FuzzReadLimits(f *testing.F) {
	for _, c := range limitCases {
		f.Add(c.headers)
	}
	f.Add(limitHeaders("", "NaN", "1e99", "-Inf"))
	f.Fuzz(func(t *testing.T, headers string) {
		seen := wire.ReadLimits("h", headerOfLines(strings.Split(headers, "\n")), limitsClock)
		for _, m := range []ratelimit.Meter{seen.Requests, seen.Tokens, seen.InputTokens, seen.OutputTokens} {
			if m.Limit < 0 || m.Remaining < 0 || m.Reset < 0 || m.Reset > 366*24*time.Hour {
				t.Errorf("meter %+v", m)
			}
		}
	})
}

func BenchmarkReadLimits(b *testing.B) {
	for _, c := range limitCases[:3] {
		h := headerOfLines(strings.Split(c.headers, "\n"))
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				wire.ReadLimits(c.host, h, limitsClock)
			}
		})
	}
}

func limitsClock() time.Time { return limitsNow }

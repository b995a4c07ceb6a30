package budget_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/retrywise-go/retrywise/budget"
)

const priceFile = `{
  "sample_spec": {"input_cost_per_token": 0, "max_tokens": "what the field means"},
  "schema_version": 2,
  "painter": {"output_cost_per_image": 0.04},
  "small": {"input_cost_per_token": 1e-07, "output_cost_per_token": "4e-07", "cache_read_input_token_cost": null},
  "small-2025-01-31": {"input_cost_per_token": 2e-07},
  "groq/small": {"input_cost_per_token": 3e-07},
  "openrouter/maker/small": {"input_cost_per_token": 4e-07},
  "maker.big-v1:0": {"input_cost_per_token": 5e-07},
  "local": {"input_cost_per_token": 0, "output_cost_per_token": 0},
  "long": {
    "input_cost_per_token": 1e-06, "output_cost_per_token": 1e-05, "output_cost_per_reasoning_token": 2e-05,
    "cache_read_input_token_cost": 1e-07, "cache_creation_input_token_cost": 1.25e-06,
    "input_cost_per_token_above_200k_tokens": 2e-06, "output_cost_per_token_above_200k_tokens": 1.5e-05,
    "input_cost_per_token_batches": 9, "search_context_cost_per_query": {"low": 0.01}
  }
}`

func prices(t testing.TB, text string) budget.Prices {
	t.Helper()
	p, err := budget.ReadPrices(strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestFind(t *testing.T) {
	p := prices(t, "\ufeff"+strings.ReplaceAll(priceFile, "\n", "\r\n")) // as Windows saves it
	const none = -1
	for _, tc := range []struct {
		host, model string
		input       float64
	}{
		{"api.openai.com", "small", 0.1},
		{"api.openai.com", "small-2025-01-31", 0.2},
		{"api.openai.com", "small-2026-06-01", 0.1},
		{"", "small@20260601", 0.1},
		{"", "small-latest", 0.1},
		{"", "models/small", 0.1},
		{"api.groq.com", "small", 0.3},
		{"localhost:4000", "groq/small", 0.3},
		{"openrouter.ai", "maker/small", 0.4},
		{"bedrock-runtime.us-east-1.amazonaws.com", "us.maker.big-v1:0", 0.5},
		{"", "local", 0},
		{"", "small-32k", none},
		{"openrouter.ai", "maker/small:online", none},
		{"", "sample_spec", none},
		{"", "painter", 0},
	} {
		price, ok := p.Find(tc.host, tc.model)
		if ok != (tc.input != none) || ok && math.Abs(price.Input-tc.input) > 1e-9 {
			t.Errorf("%s at %q: got %+v, %v", tc.model, tc.host, price, ok)
		}
	}
}

func TestCost(t *testing.T) {
	long := prices(t, priceFile)["long"]
	for want, u := range map[string]budget.Usage{
		"$0.002":    {Input: 1000, Output: 100},
		"$0.00051":  {Input: 1000, CacheRead: 600, CacheWrite: 200},
		"$0.0014":   {Output: 100, Reasoning: 40},
		"$0.20":     {Input: 200_000},
		"$0.401502": {Input: 200_001, Output: 100},
		"$7.00":     {Input: 1, Cost: budget.Dollars(7), HasCost: true},
	} {
		if got := long.Cost(u).String(); got != want {
			t.Errorf("%+v costs %s, want %s", u, got, want)
		}
	}
}

func TestRatesThatALongContextLeavesOutRise(t *testing.T) {
	p := prices(t, strings.Replace(priceFile, `"local"`, `"half": {"input_cost_per_token": 1e-06, "output_cost_per_token": 4e-06,
		"input_cost_per_token_above_128k_tokens": 2e-06, "output_cost_per_token_above_128k_tokens": null}, "local"`, 1))
	u := budget.Usage{Input: 300_000, CacheRead: 100_000, CacheWrite: 100_000, Output: 1000, Reasoning: 1000}
	for model, usd := range map[string]float64{"long": 0.2 + 0.02 + 0.25 + 0.03, "half": 0.6 + 0.008} {
		if got := p[model].Cost(u); got != budget.Dollars(usd) {
			t.Errorf("%s costs %v, want $%v", model, got, usd)
		}
	}
}

func TestMostCoversEverySplit(t *testing.T) {
	long, random := prices(t, priceFile)["long"], rand.New(rand.NewPCG(1, 2))
	for range 10_000 {
		u := budget.Usage{Input: random.Int64N(400_000), Output: random.Int64N(10_000)}
		u.CacheRead, u.Reasoning = random.Int64N(u.Input+1), random.Int64N(u.Output+1)
		u.CacheWrite = random.Int64N(u.Input - u.CacheRead + 1)
		if long.Cost(u) > long.Most(u.Input, u.Output) {
			t.Fatalf("%+v costs more than was reserved", u)
		}
	}
	if cost := long.Most(math.MaxInt64, math.MaxInt64); cost <= 0 {
		t.Errorf("overflowed to %v", cost)
	}
}

func TestBrokenFileNamesThePlace(t *testing.T) {
	for text, place := range map[string]string{
		"{\n  \"a\": {},\n  \"b\": {,}\n}":       "line 3, column 9",
		"{\n  \"a\": {":                          "line 2",
		"":                                       "line 1",
		"\xff\xfe{\x00}\x00":                     "UTF-8",
		`[]`:                                     "top level",
		`{"a": {}}`:                              "no entry",
		`{"a": {"input_cost_per_token": -1}}`:    `model "a": input_cost_per_token`,
		`{"a": {"output_cost_per_token": "$3"}}`: `model "a": output_cost_per_token`,
	} {
		path := filepath.Join(t.TempDir(), "prices.json")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := budget.LoadPrices(path); err == nil || !strings.Contains(err.Error(), place) || !strings.Contains(err.Error(), path) {
			t.Errorf("%q: got %v, want it to name %s", text, err, place)
		}
	}
}

func TestLiteLLMsOwnFile(t *testing.T) {
	corpus := os.Getenv("RETRYWISE_CORPUS")
	if corpus == "" {
		t.Skip("RETRYWISE_CORPUS is not set")
	}
	p, err := budget.LoadPrices(filepath.Join(corpus, "model-prices.json"))
	if err != nil {
		t.Fatal(err)
	}
	price, _ := p.Find("generativelanguage.googleapis.com", "models/gemini-2.5-pro")
	if cost := price.Cost(budget.Usage{Input: 300_000, Output: 1000}); len(p) < 1400 || cost != budget.Dollars(0.765) {
		t.Errorf("%d models; a long call costs %v", len(p), cost)
	}
}

func FuzzReadPrices(f *testing.F) {
	f.Add(priceFile)
	f.Fuzz(func(t *testing.T, text string) {
		p, _ := budget.ReadPrices(strings.NewReader(text))
		for model, price := range p {
			if _, ok := p.Find("", model); !ok || price.Most(1000, 1000) < 0 {
				t.Errorf("%q has the price %+v", model, price)
			}
		}
	})
}

func ExamplePrices() {
	prices := budget.Prices{"small": {Input: 0.15, Output: 0.60, CacheRead: 0.075}}
	price, _ := prices.Find("api.openai.com", "small-2026-07-18")
	fmt.Println(price.Cost(budget.Usage{Input: 10_000, CacheRead: 8000, Output: 500}))
	// Output: $0.0012
}

package budget_test

import (
	"cmp"
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/retrywise-go/retrywise/budget"
)

// inputOf is the usage of 1,000 input tokens, and outputOf of 1,000 output tokens, of one kind.
func inputOf(kind budget.Unit, service string) budget.Usage {
	u := budget.Usage{Input: 1000, Detail: &budget.Detail{Terms: budget.Terms{Service: service}, Counts: map[budget.Unit]float64{kind: 1000}}}
	switch kind {
	case budget.CacheRead, budget.CachedAudio, budget.CachedImage:
		u.CacheRead = 1000
	case budget.CacheWrite, budget.HourCacheWrite:
		u.CacheWrite = 1000
	}
	return u
}

func outputOf(kind budget.Unit, service string) budget.Usage {
	u := inputOf(kind, service)
	if u.Input, u.Output = 0, 1000; kind == budget.Reasoning {
		u.Reasoning = 1000
	}
	return u
}

// TestEachRateOfLiteLLMsFile buys a thousand of each thing that the file has a rate for. The cost
// must be a thousand times the file's own figure. RETRYWISE_PRICES names another copy of the file.
func TestEachRateOfLiteLLMsFile(t *testing.T) {
	corpus := os.Getenv("RETRYWISE_CORPUS")
	if corpus == "" {
		t.Skip("RETRYWISE_CORPUS is not set")
	}
	data, err := os.ReadFile(cmp.Or(os.Getenv("RETRYWISE_PRICES"), filepath.Join(corpus, "model-prices.json")))
	var file map[string]map[string]any
	if err != nil || json.Unmarshal(data, &file) != nil {
		t.Fatalf("cannot read the file: %v", err)
	}
	pieces := func(kind budget.Unit) budget.Usage { return budget.Usage{Detail: inputOf(kind, "").Detail} }
	purchases := map[string]budget.Usage{
		"input_cost_per_character": pieces(budget.Characters), "input_cost_per_query": pieces(budget.Queries),
		"ocr_cost_per_page": pieces(budget.Pages), "annotation_cost_per_page": pieces(budget.AnnotatedPages),
		"input_cost_per_pixel": pieces(budget.Pixels), "output_cost_per_image": pieces(budget.Images),
		"output_cost_per_video_per_second": pieces(budget.Seconds), "input_cost_per_request": pieces(budget.Requests),
	}
	for suffix, service := range map[string]string{"": "", "_priority": "priority", "_flex": "flex", "_batches": "batch"} {
		for field, u := range map[string]budget.Usage{
			"input_cost_per_token":                      inputOf(budget.Input, service),
			"input_cost_per_audio_token":                inputOf(budget.AudioInput, service),
			"input_cost_per_image_token":                inputOf(budget.ImageInput, service),
			"cache_read_input_token_cost":               inputOf(budget.CacheRead, service),
			"cache_read_input_audio_token_cost":         inputOf(budget.CachedAudio, service),
			"cache_read_input_image_token_cost":         inputOf(budget.CachedImage, service),
			"cache_creation_input_token_cost":           inputOf(budget.CacheWrite, service),
			"cache_creation_input_token_cost_above_1hr": inputOf(budget.HourCacheWrite, service),
			"output_cost_per_token":                     outputOf(budget.Output, service),
			"output_cost_per_reasoning_token":           outputOf(budget.Reasoning, service),
			"output_cost_per_audio_token":               outputOf(budget.AudioOutput, service),
			"output_cost_per_image_token":               outputOf(budget.ImageOutput, service),
		} {
			purchases[field+suffix] = u
		}
		for _, above := range []string{"128k", "200k", "256k", "272k"} {
			u := inputOf(budget.Input, service)
			u.Input = 1_000_000
			purchases["input_cost_per_token_above_"+above+"_tokens"+suffix] = u
		}
	}
	p, checked := prices(t, string(data)), 0
	for model, entry := range file {
		for field, value := range entry {
			rate, isNumber := value.(float64)
			u, known := purchases[field]
			if !isNumber || !known || model == "sample_spec" || rate == 0 && !strings.Contains(field, "token") {
				continue
			}
			checked++
			if got, want := p[model].Cost(u).USD(), rate*float64(max(u.Input, 1000)); math.Abs(got-want) > 1e-8 {
				t.Errorf("%s: %s comes to $%v, want $%v", model, field, got, want)
			}
		}
	}
	if t.Logf("%d rates of %d models", checked, len(p)); checked < 3000 {
		t.Error("too few rates were checked")
	}
}

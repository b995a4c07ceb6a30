package wire_test

import (
	"testing"

	"github.com/retrywise-go/retrywise/internal/ratelimit"
	"github.com/retrywise-go/retrywise/internal/wire"
)

func TestBedrockWeighsOutput(t *testing.T) {
	for model, want := range map[string]ratelimit.Counting{
		"anthropic.claude-3-5-sonnet-20241022-v2:0":    5,
		"us.anthropic.claude-3-7-sonnet-20250219-v1:0": 5,
		"global.anthropic.claude-sonnet-4-5":           5,
		"eu.anthropic.claude-opus-4-8":                 15,
		"us.anthropic.claude-opus-4-7":                 5,
		"us.anthropic.claude-sonnet-4-8":               15,
		"global.anthropic.claude-sonnet-5":             10,
		"us.openai.gpt-5.6-sol":                        10,
		"openai.gpt-5.6-sol":                           0,
		"amazon.nova-pro-v1:0":                         0,
		"claude-sonnet-4-5":                            0,
	} {
		if got := wire.ModelCounting(model) / ratelimit.OutputWeight; got != want {
			t.Errorf("%s: output counts %d times, want %d", model, got, want)
		}
	}
}

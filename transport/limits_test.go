package transport_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/transport"
)

func TestPaceForOverridesOneLane(t *testing.T) {
	rt := transport.New(transport.Config{
		Base: llmtest.New(llmtest.Config{}),
		Pace: pace.Limits{RequestsPerMinute: 60, TokensPerMinute: 900},
		PaceFor: func(k pace.Key) pace.Limits {
			return map[string]pace.Limits{"slow": {RequestsPerMinute: 2}}[k.Model]
		},
	})
	for _, model := range []string{"slow", "fast"} {
		if _, err := (chat{Model: model}).Do(t.Context(), rt); err != nil {
			t.Fatal(err)
		}
	}
	var got []string
	for _, s := range rt.Lanes() {
		for _, r := range s.Rates {
			got = append(got, fmt.Sprintf("%s: %d %s", s.Key.Model, r.Amount, r.Unit))
		}
	}
	if want := []string{"fast: 60 requests", "fast: 900 tokens", "slow: 2 requests", "slow: 900 tokens"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

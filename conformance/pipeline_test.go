package conformance_test

import (
	"context"
	"testing"

	"github.com/retrywise-go/retrywise/fallback"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/policy"
)

func TestPipelineShowsNoTextTwice(t *testing.T) {
	plan := fallback.Plan{Providers: []fallback.Provider{{Name: "first"}, {Name: "second"}}, OnOutage: true}
	under(t, withContext(), func(r *rig) {
		for _, script := range [][]llmtest.Fault{{llmtest.CutBody()}, {{}, llmtest.EmptyBalance()}} {
			r.serve(llmtest.Config{Script: script})
			runs := 0
			_, err := fallback.Run(r.Context(), plan, func(ctx context.Context, _ fallback.Provider) (string, error) {
				runs++
				if _, err := r.conn.Stream(ctx, prompt); err != nil {
					return "", err
				}
				title, err := r.conn.Call(ctx, "Give it a title.")
				return title.Text, err
			})
			if b, ok := policy.AsBlocker(err); !ok || b.Alternate != "" || runs != 1 {
				r.Errorf("%v: got %v after %d runs, want a stop with no alternate after one", script, err, runs)
			}
		}
	}, streamed)
}

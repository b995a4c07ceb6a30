package fallback_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/retrywise-go/retrywise/fallback"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/policy"
)

func TestOwnErrorAfterAnIgnoredFailureMovesNothing(t *testing.T) {
	for _, status := range []int{429, 500, 503} {
		bubble(t, fmt.Sprint(status), func(t *testing.T) {
			r := newRig(llmtest.Always(llmtest.Status(status)))
			r.plan.OnOutage = true
			own := fmt.Errorf("refund of %d exceeds the order total", status)
			runs := 0
			_, err := fallback.Run(t.Context(), r.plan, func(ctx context.Context, p fallback.Provider) (string, error) {
				runs++
				_, _ = r.ask(ctx, p) // the answer is optional
				return "", own
			})
			if _, stopped := policy.AsBlocker(err); stopped || runs != 1 || !errors.Is(err, own) {
				t.Errorf("got %v after %d runs, want the pipeline's own error after one", err, runs)
			}
		})
	}
}

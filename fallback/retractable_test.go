package fallback_test

import (
	"context"
	"testing"

	"github.com/retrywise-go/retrywise/fallback"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/policy"
)

func TestRetractablePlanRerunsABrokenStream(t *testing.T) {
	for _, fault := range brokenStreams {
		bubble(t, fault.String(), func(t *testing.T) {
			r := newRig(llmtest.Always(fault))
			r.plan.OnOutage, r.plan.Retractable = true, true
			if got, err := fallback.Run(t.Context(), r.plan, r.streamTo); err != nil || got.Provider.Name != "b" || !got.FellBack {
				t.Errorf("got %v from %q, want b's answer", err, got.Provider.Name)
			}
			r.wantRequests(t, 1, 1, 0)
		})
	}
}

func TestRetractablePlanRerunsAfterAWholeStream(t *testing.T) {
	for name, scope := range streamScopes {
		bubble(t, name, func(t *testing.T) {
			r := newRig(plainCallsSpent)
			r.plan.Retractable = true
			got, err := fallback.Run(t.Context(), r.plan, r.streamThenAsk(scope))
			wantAnswer(t, got, err, "b", true)
			r.wantRequests(t, 2, 2, 0)
		})
	}
}

func TestRetractablePlanNamesAnAlternateWhenPinned(t *testing.T) {
	bubble(t, "after a stream", func(t *testing.T) {
		r := newRig(plainCallsSpent)
		r.plan.Retractable, r.plan.Pin = true, "a"
		_, err := fallback.Run(t.Context(), r.plan, r.streamThenAsk(streamScopes["directly"]))
		wantStop(t, err, policy.Quota, "b")
	})
}

func TestRetractablePlanCannotTakeBackAWrite(t *testing.T) {
	bubble(t, "mail", func(t *testing.T) {
		r := newRig(plainCallsSpent)
		r.plan.Retractable = true
		_, err := fallback.Run(t.Context(), r.plan, func(ctx context.Context, p fallback.Provider) (string, error) {
			if _, err := r.post(ctx, "https://rest/mail", "{}"); err != nil {
				return "", err
			}
			return r.streamThenAsk(streamScopes["directly"])(ctx, p)
		})
		wantStop(t, err, policy.Quota, "")
		r.wantRequests(t, 2, 0, 0)
	})
}

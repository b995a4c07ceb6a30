package conformance_test

import (
	"errors"
	"testing"
	"time"

	"github.com/tmc/langchaingo/llms"

	"github.com/retrywise-go/retrywise/policy"
)

// The classifier knows langchaingo's error by its shape, so that it need not import it.
func TestLangchaingoErrorsAreClassified(t *testing.T) {
	guess := func(cause string) error {
		return llms.NewError(llms.ErrCodeRateLimit, "p", "Rate limit exceeded").WithCause(errors.New(cause))
	}
	for _, c := range []struct {
		err    error
		class  policy.Class
		status int
	}{
		{llms.NewError(llms.ErrCodeRateLimit, "p", "no"), policy.Throttled, 0},
		{llms.NewError(llms.ErrCodeQuotaExceeded, "p", "no"), policy.Quota, 0},
		{guess("unexpected status code: 400: no order 4290"), policy.Invalid, 400},
		{guess("status code: 429: You exceeded your current quota"), policy.Billing, 429},
	} {
		if f := (policy.Table{}).ClassifyError(c.err, time.Now()); f.Class != c.class || f.Status != c.status || !f.ReadyAt.IsZero() {
			t.Errorf("%v: got %+v, want %s with status %d", c.err, f, c.class, c.status)
		}
	}
}

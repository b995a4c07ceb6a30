package deliver

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/retrywise-go/retrywise/policy"
)

// ErrSilent is the cause of an attempt that timed out. It does not wrap context.DeadlineExceeded,
// which would say that the caller's time is up.
var ErrSilent = errors.New("retrywise: the provider went silent")

type proxyKey struct{}

// ByProxy marks the context of a request whose client is at the far end of a proxy.
func ByProxy(ctx context.Context) context.Context { return context.WithValue(ctx, proxyKey{}, true) }

// Proxied reports whether req has the mark of [ByProxy]. Its client gets only what fits on the wire.
func Proxied(req *http.Request) bool { return req.Context().Value(proxyKey{}) != nil }

// StatedTimeout returns how long a client in another process says that it will wait for an attempt, or 0.
func StatedTimeout(req *http.Request) time.Duration {
	text := cmp.Or(req.Header.Get("X-Stainless-Read-Timeout"), req.Header.Get("X-Stainless-Timeout")) // Python's, and the others'
	if text == "" {
		return 0
	}
	timeout, _ := time.ParseDuration(text + "s") // 0 for a word, such as Python's "None"
	return min(timeout, 24*time.Hour)
}

// ProxyStatus is the status under which a proxy reports a stop that no reply stands behind.
func ProxyStatus(b *policy.Blocker) int {
	switch {
	case b.Stop == policy.StopInDoubt: // not a 5xx, which other proxies repeat
		return http.StatusConflict
	case b.Stop == policy.StopBudget && b.ReadyAt.IsZero():
		return http.StatusPaymentRequired
	case b.Stop == policy.StopBudget, b.Class.RateLimit():
		return http.StatusTooManyRequests
	case b.Stop == policy.StopDeadline, errors.Is(b, ErrSilent), policy.NetworkFailure(b.Cause).Silent:
		return http.StatusGatewayTimeout
	case b.Attempts == 0 && (b.Class.Transient() || b.Stop == policy.StopWait):
		return http.StatusServiceUnavailable
	case b.Class.Transient(), b.Attempts > 0 && b.Cause != nil:
		return http.StatusBadGateway
	}
	return http.StatusBadRequest
}

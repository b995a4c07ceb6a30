package transport

import (
	"net/http"
	"time"

	"github.com/retrywise-go/retrywise/internal/deliver"
	"github.com/retrywise-go/retrywise/internal/loop"
	"github.com/retrywise-go/retrywise/internal/wire"
	"github.com/retrywise-go/retrywise/policy"
)

// lapseOf says how req goes stale while it waits. It is nil for a request that never does.
func (t *Transport) lapseOf(req *http.Request) (*loop.Lapse, *policy.Blocker) {
	expiry := wire.ExpiryOf(req)
	timeout := deliver.AttemptTimeout(req)
	if expiry.At.IsZero() && timeout.Length == 0 {
		return nil, nil
	}
	if expiry.Google && wire.LeaksGoogleToken(req) {
		return nil, &policy.Blocker{
			Stop: policy.StopTerminal, Class: policy.Auth, Op: req.URL.Host, Reason: "was not sent a request that carries a Google token",
			Next: "give Google's SDK an http.Client of its own, as from Transport.Client",
		}
	}
	lapse := &loop.Lapse{Desk: &t.desk, Resent: deliver.Resent(req), Expires: expiry.At}
	lapse.Timeout, lapse.Sleeps, lapse.Presumed = timeout.Length, timeout.Sleeps, timeout.Presumed
	lapse.Renews = !expiry.At.IsZero() && deliver.HowToRenew(req, expiry) != deliver.Never
	if expiry.Google && !lapse.Renews {
		lapse.Expires = time.Time{} // it is probably good, and there is no other
	}
	return lapse, nil
}

// handBack has the client make req anew. last is the reply that led to that, or nil.
func handBack(back *loop.HandBack, req *http.Request, f wire.Format, last *deliver.Reply) (*http.Response, error) {
	how := deliver.ByAdvice
	if back.Expired {
		how = deliver.HowToRenew(req, wire.ExpiryOf(req))
	}
	return deliver.Again(how, back.Wait, req, f, back.Stop, last)
}

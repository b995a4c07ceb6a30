package deliver

import (
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/retrywise-go/retrywise/internal/wire"
	"github.com/retrywise-go/retrywise/policy"
)

// A Resend is a way to have a client make its request anew, with a new credential.
type Resend int

// The ways.
const (
	// Never is for a client that cannot be made to.
	Never Resend = iota
	// ByAdvice is a stop with X-Should-Retry: true. It takes one of the SDK's retries, which also
	// has a timeout of its own.
	ByAdvice
	// ByError is an error of RoundTrip, which takes one of the AWS SDK's retries.
	ByError
	// ByRedirect is a redirect to the same address. http.Client follows it through the round trippers
	// above ours, where Google's libraries add their tokens.
	ByRedirect
)

// maxRedirects is under http.Client's own limit of 10.
const maxRedirects = 8

// HowToRenew returns the way to have req made again with a new credential.
func HowToRenew(req *http.Request, e wire.Expiry) Resend {
	google := e.Google || strings.HasPrefix(req.UserAgent(), "google-genai-sdk/")
	switch {
	case Proxied(req):
		return Never
	case byAWS(req) && !awsLastAttempt(req):
		return ByError
	case req.GetBody == nil && req.Body != nil && req.Body != http.NoBody:
		return Never
	case google && followsRedirects(req) && redirects(req) < maxRedirects:
		return ByRedirect
	case byStainless(req) && !google: // a guess is not worth what may be its last retry
		return ByAdvice
	}
	return Never
}

func followsRedirects(req *http.Request) bool {
	return byStainless(req) || byGAPIC(req) || strings.Contains(req.Header.Get("X-Goog-Api-Client"), "gl-go/")
}

func redirects(req *http.Request) (n int) {
	for ; req != nil && req.Response != nil; req = req.Response.Request {
		n++
	}
	return n
}

// Resent reports whether the client has made req before.
func Resent(req *http.Request) bool {
	retries, _ := strconv.Atoi(req.Header.Get("X-Stainless-Retry-Count")) // 0 if there is none
	attempt, _ := AWSAttempt(req.Header)
	return retries > 0 || attempt > 1 || req.Response != nil
}

// A Timeout is a client's for one attempt, which is the deadline of its request's context.
type Timeout struct {
	// Length is 0 if there is none.
	Length time.Duration
	// Sleeps is set if the SDK's wait before its next attempt is not under it.
	Sleeps bool
	// Presumed is set if the deadline may be the caller's own. An http.Client shows that it has a Timeout, but not how long that is.
	Presumed bool
}

// AttemptTimeout returns that of req, if its SDK would make req again.
func AttemptTimeout(req *http.Request) Timeout {
	values := req.Header["X-Stainless-Timeout"]
	clientTimed := req.Cancel != nil && byStainless(req) && !Proxied(req) //nolint:staticcheck // http.Client sets it for its Timeout
	if len(values) == 0 && !clientTimed {
		return Timeout{}
	}
	deadline, _ := req.Context().Deadline()
	t := Timeout{Length: time.Until(deadline), Sleeps: len(values) == 0 || byAnthropic(req)}
	// The header is rounded down, and middleware may have taken a moment. An earlier deadline is not the SDK's.
	seconds, err := strconv.ParseInt(req.Header.Get("X-Stainless-Timeout"), 10, 32)
	t.Presumed = err != nil || (t.Length-time.Duration(seconds)*time.Second).Abs() >= time.Second
	if t.Length <= 0 || t.Presumed && !clientTimed {
		return Timeout{}
	}
	return t
}

// Again returns what RoundTrip must return to have req made anew, after wait. A client that has no
// retries left reports b. The other arguments are those of [Stop].
func Again(how Resend, wait time.Duration, req *http.Request, f wire.Format, b *policy.Blocker, last *Reply) (*http.Response, error) {
	switch how {
	case ByError:
		return nil, b
	case ByRedirect:
		// The address is the one that the client knows, whatever middleware has made of it.
		return &http.Response{
			Status: "307 Temporary Redirect", StatusCode: http.StatusTemporaryRedirect, Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
			Header: http.Header{"Location": {"#"}, Header: {b.Error()}}, Body: http.NoBody, Request: req,
		}, nil
	default:
		resp, err := Stop(req, f, b, last)
		if err == nil {
			resp.Header.Set("X-Should-Retry", "true")
			resp.Header.Set("Retry-After-Ms", strconv.FormatInt(int64((wait+time.Millisecond-1)/time.Millisecond), 10))
		}
		return resp, err
	}
}

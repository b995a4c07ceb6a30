package transport

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync"
	"sync/atomic"
)

// connections sends through a base transport, and keeps the request after a silent one off the
// HTTP/2 connection that may be dead. net/http would reuse that until the kernel gave up on it.
//
// Silence may also be a slow model on a healthy connection, so a connection that carries other
// requests is never closed. The requests that follow leave it instead.
type connections struct {
	base http.RoundTripper
	// fresh, once set, is a copy of base that has taken its place, with connections of its own.
	fresh atomic.Pointer[http.Transport]
	// suspects holds each host whose connection has been silent. anySuspect spares others the look-up.
	suspects   sync.Map
	anySuspect atomic.Bool
}

func (c *connections) current() http.RoundTripper {
	if fresh := c.fresh.Load(); fresh != nil {
		return fresh
	}
	return c.base
}

func (c *connections) RoundTrip(req *http.Request) (resp *http.Response, err error) {
	if c.isSuspect(req.URL.Host) {
		resp, err = c.avoidingReuse(req)
	} else {
		resp, err = c.current().RoundTrip(req)
	}
	if err != nil && timedOut(req.Context(), err) {
		c.suspect(req)
	}
	return resp, err
}

func timedOut(ctx context.Context, err error) bool {
	cause := context.Cause(ctx)
	netErr, ok := errors.AsType[net.Error](err)
	return errors.Is(cause, errSilent) || errors.Is(cause, context.DeadlineExceeded) || ok && netErr.Timeout()
}

// suspect notes that req has met silence.
func (c *connections) suspect(req *http.Request) {
	if req.URL.Scheme == "https" {
		c.suspects.Store(req.URL.Host, nil)
		c.anySuspect.Store(true)
	}
}

func (c *connections) isSuspect(host string) bool {
	if !c.anySuspect.Load() {
		return false
	}
	_, found := c.suspects.Load(host)
	return found
}

// maxDodges bounds the connections that one request turns down.
const maxDodges = 4

var errReused = errors.New("retrywise: the connection has been silent")

// avoidingReuse sends req, and takes it back unsent each time that it is given an old HTTP/2 connection.
func (c *connections) avoidingReuse(req *http.Request) (*http.Response, error) {
	defer c.suspects.Delete(req.URL.Host)
	hasBody := req.Body != nil && req.Body != http.NoBody
	req = req.WithContext(req.Context())
	for range maxDodges {
		if hasBody && req.GetBody == nil {
			break
		}
		base := c.current()
		resp, old, err := sendUnlessReused(base, req)
		if old == nil {
			return resp, err
		}
		if hasBody {
			req = req.WithContext(req.Context()) // the base may still hold the last one
			if req.Body, err = req.GetBody(); err != nil {
				return nil, err
			}
		}
		if old.WasIdle {
			_ = old.Conn.Close() // nothing else uses it
		}
		if !c.replace(base) && !old.WasIdle {
			break
		}
	}
	req.Close = true // whichever connection this gets, no later request will
	return c.current().RoundTrip(req)
}

// sendUnlessReused returns either the result of req, or the old connection that it was not sent on.
func sendUnlessReused(base http.RoundTripper, req *http.Request) (*http.Response, *httptrace.GotConnInfo, error) {
	var old atomic.Pointer[httptrace.GotConnInfo]
	var asked atomic.Bool
	ctx, cancel := context.WithCancelCause(req.Context()) //nolint:govet // it ends with its attempt's context
	trace := &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) {
		conn, secure := info.Conn.(*tls.Conn)
		isHTTP2 := secure && conn.ConnectionState().NegotiatedProtocol == "h2"
		// After the first connection, something may have been sent.
		if first := !asked.Swap(true); first && info.Reused && isHTTP2 {
			old.Store(&info)
			cancel(errReused) // HTTP/2 looks at the context before it writes
		}
	}}
	resp, err := base.RoundTrip(req.WithContext(httptrace.WithClientTrace(ctx, trace)))
	if err == nil {
		return resp, nil, nil
	}
	return nil, old.Load(), err
}

// replace puts a copy of base in its place, and reports whether it could.
func (c *connections) replace(base http.RoundTripper) bool {
	old, ok := base.(*http.Transport)
	if !ok {
		return false
	}
	fresh := old.Clone()
	fresh.TLSNextProto, fresh.ForceAttemptHTTP2 = nil, true // the old entries lead to the old connections
	if previous := c.fresh.Swap(fresh); previous != nil {
		previous.CloseIdleConnections()
	}
	return true
}

// CloseIdleConnections closes those of the base, if it keeps any.
func (c *connections) CloseIdleConnections() {
	(&http.Client{Transport: c.base}).CloseIdleConnections()
	if fresh := c.fresh.Load(); fresh != nil {
		fresh.CloseIdleConnections()
	}
}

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
	"time"

	"github.com/retrywise-go/retrywise/internal/loop"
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
	// pending counts the requests that have no response yet.
	pending atomic.Int64
}

func (c *connections) current() http.RoundTripper {
	if fresh := c.fresh.Load(); fresh != nil {
		return fresh
	}
	return c.base
}

func (c *connections) RoundTrip(req *http.Request) (resp *http.Response, err error) {
	c.pending.Add(1)
	defer c.pending.Add(-1)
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
	silent := errors.Is(cause, errSilent) || errors.Is(cause, loop.ErrOvertaken)
	if silent || errors.Is(cause, context.DeadlineExceeded) {
		return true
	}
	return ok && netErr.Timeout()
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

// avoidingReuse sends req on another HTTP/2 connection than the old one, if it safely can.
func (c *connections) avoidingReuse(req *http.Request) (*http.Response, error) {
	defer c.suspects.Delete(req.URL.Host)
	if base, ok := c.current().(*http.Transport); ok && (req.GetBody != nil || req.Body == nil) {
		return c.leaving(base, req)
	}
	// Middleware hides the connections, and must see one request. An idle one can still be closed.
	req = req.WithContext(onReuse(req.Context(), func(old httptrace.GotConnInfo) {
		if !old.WasIdle {
			return
		}
		if c.pending.Load() == 1 {
			_ = old.Conn.Close() // nothing else uses it
		}
		time.Sleep(closeNoticed)
	}))
	req.Close = true // whichever connection this gets, no later request will
	return c.current().RoundTrip(req)
}

// closeNoticed is time for net/http to see that a connection is closed. It then dials another for the
// request that it was about to write.
const closeNoticed = 50 * time.Millisecond

// leaving sends req by base, unless that offers an old connection. A copy of base then takes its place.
func (c *connections) leaving(base *http.Transport, req *http.Request) (*http.Response, error) {
	ctx, takeBack := context.WithCancelCause(req.Context()) // it ends with its attempt's context
	// HTTP/2 looks at the context before it writes.
	resp, err := base.RoundTrip(req.WithContext(onReuse(ctx, func(httptrace.GotConnInfo) { takeBack(errReused) })))
	if err == nil || !errors.Is(context.Cause(ctx), errReused) {
		return resp, err
	}
	fresh := base.Clone()
	fresh.TLSNextProto, fresh.ForceAttemptHTTP2 = nil, true // the old entries lead to the old connections
	c.fresh.Store(fresh)
	base.CloseIdleConnections()
	if req = req.WithContext(req.Context()); req.Body != nil {
		if req.Body, err = req.GetBody(); err != nil {
			return nil, err
		}
	}
	return fresh.RoundTrip(req)
}

var errReused = errors.New("retrywise: the connection has been silent")

// onReuse returns a context whose request calls f, before it is written, if its first connection is an
// HTTP/2 one that has been used.
func onReuse(ctx context.Context, f func(httptrace.GotConnInfo)) context.Context {
	var asked atomic.Bool
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) {
		conn, secure := info.Conn.(*tls.Conn)
		isHTTP2 := secure && conn.ConnectionState().NegotiatedProtocol == "h2"
		if first := !asked.Swap(true); first && info.Reused && isHTTP2 {
			f(info)
		}
	}})
}

// CloseIdleConnections closes those of the base, if it keeps any.
func (c *connections) CloseIdleConnections() {
	(&http.Client{Transport: c.base}).CloseIdleConnections()
	if fresh := c.fresh.Load(); fresh != nil {
		fresh.CloseIdleConnections()
	}
}

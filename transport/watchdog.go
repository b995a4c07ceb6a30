package transport

import (
	"context"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/retrywise-go/retrywise/internal/deliver"
	"github.com/retrywise-go/retrywise/internal/loop"
)

var errSilent = deliver.ErrSilent

// A watchdog cancels an attempt that is silent for too long, or that reaches its call's deadline.
type watchdog struct {
	ctx     context.Context
	cancel  context.CancelCauseFunc
	attempt *loop.Attempt
	timer   *time.Timer
	body    io.Closer // the reply's own; set before open
	open    atomic.Bool
}

// start begins to watch an attempt, and allows it d.
func (w *watchdog) start(a *loop.Attempt, d time.Duration) {
	w.ctx, w.cancel = context.WithCancelCause(a)
	w.attempt = a
	w.timer = time.AfterFunc(w.capped(d), w.bite)
}

// watch adds the reply, whose body may not heed the context. It also fills in what a test's own
// base transport may leave nil.
func (w *watchdog) watch(resp *http.Response) {
	if resp.Body == nil {
		resp.Body = http.NoBody
	}
	if resp.Header == nil {
		resp.Header = http.Header{}
	}
	w.body = resp.Body
	w.open.Store(true)
}

// allow gives the attempt d from now.
func (w *watchdog) allow(d time.Duration) { w.timer.Reset(w.capped(d)) }

func (w *watchdog) capped(d time.Duration) time.Duration {
	if deadline := w.attempt.GivesUpAt(); !deadline.IsZero() {
		return min(d, time.Until(deadline))
	}
	return d
}

func (w *watchdog) bite() {
	if !w.attempt.Covered() { // an inner transport has a watchdog of its own
		w.cancel(errSilent)
		w.closeBody()
	}
}

// bit reports whether the watchdog ended the attempt.
func (w *watchdog) bit() bool { return context.Cause(w.ctx) == errSilent }

// end frees the attempt's connection and context. It may be called more than once.
func (w *watchdog) end() {
	w.timer.Stop()
	w.closeBody()
	w.cancel(nil)
}

func (w *watchdog) closeBody() {
	if w.open.Swap(false) {
		_ = w.body.Close() // what matters has been read, or has failed
	}
}

// release stops watching, and hands the rest of the reply to the caller after the bytes in read. The
// attempt's context lives until the caller closes the body.
func (w *watchdog) release(resp *http.Response, read io.Reader) {
	w.timer.Stop()
	if resp.StatusCode == http.StatusSwitchingProtocols {
		return // the body is the connection, and must keep its Write
	}
	body := &releasedBody{resp.Body, w}
	if read != nil {
		body.Reader = io.MultiReader(read, resp.Body)
	}
	resp.Body = body
}

type releasedBody struct {
	io.Reader
	watchdog *watchdog
}

func (b *releasedBody) Close() error {
	b.watchdog.end()
	return nil
}

package transport

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/retrywise-go/retrywise/internal/loop"
	"github.com/retrywise-go/retrywise/internal/wire"
	"github.com/retrywise-go/retrywise/policy"
)

// A guard is the body of a streamed reply. It passes whole events on as they arrive, and ends in an
// error unless the stream is complete.
type guard struct {
	exchange *modelExchange
	resp     *http.Response
	watchdog *watchdog
	unwatch  func() bool
	unread   *time.Timer // runs readAhead
	read     atomic.Bool // a Read has begun or ended since readAhead last looked

	mu       readLock
	events   *wire.Stream
	ready    bytes.Buffer // passed, and not yet read
	zip      *gzip.Writer // onto ready, if the caller expects gzip
	output   transcript
	patience patience
	finished bool  // the attempt has been settled
	err      error // what Read returns once ready is empty
}

// receiveStream holds a stream until its first output, or its end, so that a failure before that
// can be retried unseen.
func (x *modelExchange) receiveStream(resp *http.Response, gzipped bool, r *loop.Result) {
	g := &guard{exchange: x, resp: resp, watchdog: &x.watchdog, mu: make(readLock, 1)}
	g.output.keep = x.attempt.Saves() || x.target.call.turn != nil || x.options().CheckReply != nil
	var source io.Reader = resp.Body
	if gzipped {
		z, err := gzip.NewReader(source)
		if err != nil {
			x.broken(resp, err, &wire.Reply{}, r)
			x.watchdog.end()
			return
		}
		source = z
		g.zip, _ = gzip.NewWriterLevel(&g.ready, gzip.BestSpeed) // the level is valid
		resp.ContentLength = -1
		resp.Header.Del("Content-Length")
	}
	g.events = x.info().NewStream(resp.Header, source)
	g.events.Habits = x.target.call.transport.finishes.of(x.target.Key)

	complete, err := g.hold()
	if err != nil {
		g.failed(err, r)
		x.watchdog.end()
		return
	}
	if r.Open, g.finished = !complete, complete; complete {
		if g.completed(r); r.Failed() {
			x.watchdog.end()
			return
		}
	}
	x.resp, x.stream, resp.Body = resp, g, g
}

func (g *guard) hold() (complete bool, err error) {
	whole := g.exchange.options().holdsStreams()
	for begun := false; ; {
		e, err := g.next(noLimit)
		if err != nil {
			if err == io.EOF {
				return true, nil
			}
			return false, err
		}
		if g.output.size+len(e.Raw) > maxBody {
			return false, wire.ErrTooLarge
		}
		g.pass(e.Raw)
		if e.Output && !begun && !g.exchange.entry.Win() {
			return false, context.Canceled
		}
		begun = begun || e.Output
		if e.Last || begun && !whole {
			return e.Last, nil
		}
	}
}

// open hands the stream to the caller. From now on, the end of its context settles it.
func (g *guard) open() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.exchange.target.call.setStreaming(!g.finished)
	g.watchdog.allow(abandonAfter)
	g.unread = time.AfterFunc(abandonAfter, g.readAhead)
	g.expectRead()
	g.unwatch = context.AfterFunc(g.watchdog.ctx, g.interrupt)
}

func (g *guard) pass(raw []byte) {
	g.output.add(raw)
	g.write(raw)
}

func (g *guard) write(raw []byte) {
	if g.zip == nil {
		g.ready.Write(raw)
		return
	}
	_, _ = g.zip.Write(raw) // a Buffer never fails
	_ = g.zip.Flush()
}

func (g *guard) Read(p []byte) (int, error) {
	g.read.Store(true)
	g.mu.Lock()
	defer g.mu.Unlock()
	defer g.read.Store(true)
	waited := false
	for g.err == nil && g.ready.Len() < len(p) {
		if !g.events.Buffered() {
			if g.ready.Len() > 0 {
				break
			}
			waited = true
		}
		g.advance(noLimit)
	}
	if waited && g.err == nil {
		g.watchdog.allow(abandonAfter) // a slow reader is no stall
	}
	if g.ready.Len() == 0 {
		return 0, g.err
	}
	return g.ready.Read(p)
}

// advance passes one event on, or ends the stream. The attempt is settled before the caller sees the
// last event, since clients stop reading there.
func (g *guard) advance(limit time.Duration) {
	e, err := g.next(limit)
	if err == nil && !e.Last {
		g.pass(e.Raw)
		return
	}
	if err == nil {
		g.output.add(e.Raw)
	}
	if !g.finished {
		g.finished = true
		var r loop.Result
		if err == nil || err == io.EOF {
			g.completed(&r)
		} else {
			g.failed(err, &r)
			judgeWrite(&r, g.exchange.attempt.Effect(), g.resp)
		}
		g.exchange.target.call.setStreaming(false)
		if stop := g.exchange.attempt.Finish(r); stop != nil {
			g.write(g.lastWords(stop))
			g.end(stop)
			return
		}
	}
	if err == nil {
		g.write(e.Raw)
		return
	}
	g.write(g.events.Closing())
	if g.zip != nil {
		_ = g.zip.Close() // a Buffer never fails
	}
	g.end(io.EOF)
}

func (g *guard) end(err error) {
	g.err = err
	g.unwatch()
	g.unread.Stop()
	g.watchdog.end()
}

func (g *guard) completed(r *loop.Result) {
	reply := g.events.Reply()
	saved := g.output.data
	if saved != nil {
		saved = append(saved, g.events.Closing()...)
	}
	g.exchange.complete(g.resp, &reply, saved, r)
}

func (g *guard) failed(err error, r *loop.Result) {
	reply := g.events.Reply()
	g.exchange.broken(g.resp, err, &reply, r)
	g.output.mark(r)
}

// interrupt settles a stream whose context has ended, on what has already arrived.
func (g *guard) interrupt() {
	g.watchdog.closeBody() // this frees a Read that is waiting
	g.mu.Lock()
	defer g.mu.Unlock()
	for g.err == nil {
		g.advance(noLimit)
	}
}

// Close settles the stream, and may be called while Read waits.
func (g *guard) Close() error {
	g.watchdog.end()
	g.interrupt()
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.ready.Len() > 0 && errors.Is(g.err, io.EOF) {
		g.err = http.ErrBodyReadAfterClose
	}
	g.ready = bytes.Buffer{}
	return nil
}

// A transcript follows what a stream has passed on. It keeps the bytes only if they will be read again.
type transcript struct {
	keep bool
	data []byte
	size int
	hash uint32
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func (t *transcript) add(raw []byte) {
	t.size += len(raw)
	t.hash = crc32.Update(t.hash, castagnoli, raw)
	if t.keep = t.keep && t.size <= maxBody; t.keep {
		t.data = append(t.data, raw...)
	} else {
		t.data = nil
	}
}

// mark names a truncated attempt's partial output by its checksum and length. Every stream pays for
// the checksum, so it is one that processors have built in.
func (t *transcript) mark(r *loop.Result) {
	if r.Failure.Class == policy.Truncated {
		r.Partial = fmt.Sprintf("%08x-%d", t.hash, t.size)
	}
}

package transport

import (
	"bytes"
	"context"
	"io"
	"strings"
	"sync"

	"github.com/retrywise-go/retrywise/internal/loop"
	"github.com/retrywise-go/retrywise/internal/wire"
)

// A billedCall is an otherCall that the provider bills for, such as one for an image. Budgets and
// receipts count it as a model call. Its request and its reply pass through unchanged.
type billedCall struct {
	*otherCall
	*wire.Billed
	stream *meteredStream // the reply of its last attempt, if that is still arriving
}

// billed makes c a billedCall if it is one, and otherwise returns nil.
func (t *Transport) billed(ctx context.Context, c *otherCall) *billedCall {
	if !wire.Bills(c.req) {
		return nil
	}
	effort := loop.AtHand
	if at := loop.PositionOf(ctx); t.config.Budget != nil || at.Scope != nil && len(at.Scope.Ledgers) > 0 {
		effort = loop.AnyBody
	}
	if !c.body.whole && c.body.gather(c.req, effort) && effort == loop.AnyBody {
		c.body.replace(c.body.data) // so that a transport below, which may take over the budget, sees it too
	}
	var body []byte
	if c.body.whole {
		body = c.body.data
	}
	billed := wire.ReadBilled(c.req, body)
	if billed == nil {
		return nil
	}
	b, target := &billedCall{otherCall: c, Billed: billed}, &c.target
	target.Sender, target.Model, target.Budget, target.Body = b, b.Model, t.config.Budget, c.body.data
	target.Operation = wire.Gemini.Operation() // the one name that fits output of any kind
	target.Demand = loop.Demand{Input: b.Input, Cap: b.Output, NoOutput: b.Output == 0}
	return b
}

func (b *billedCall) Send(a *loop.Attempt) loop.Result {
	r := b.otherCall.Send(a)
	x, _ := r.Reply.(*exchange)
	switch {
	case a.Covered():
	case x.resp == nil && !r.Failure.Unsent, x.resp != nil && x.resp.StatusCode == statusOriginTimeout:
		r.Charge = loop.Unknown
	case x.resp != nil && x.resp.StatusCode/100 == 2:
		b.meter(x, &r)
	}
	return r
}

// meter finds the usage in a reply: at once in JSON, and in a stream as the caller reads it.
func (b *billedCall) meter(x *exchange, r *loop.Result) {
	reply, resp := b.Reply(), x.resp
	gzipped, readable := encodingOf(resp.Header)
	kind := resp.Header.Get("Content-Type")
	streams := strings.Contains(kind, "event-stream") || strings.Contains(kind, "ndjson") || strings.Contains(kind, "stream+json")
	switch {
	case !readable, b.Unbounded && streams:
	case streams || b.Streams && strings.Contains(kind, "json"):
		if r.Open = !gzipped; r.Open {
			b.stream = &meteredStream{ReadCloser: resp.Body, call: b, exchange: x, reply: reply}
			resp.Body = b.stream
			return
		}
	case strings.Contains(kind, "json"):
		raw, err := io.ReadAll(io.LimitReader(resp.Body, maxBody))
		rest := io.Reader(resp.Body)
		if err != nil {
			rest = failedReader{err}
		}
		resp.Body = readCloser{io.MultiReader(bytes.NewReader(raw), rest), resp.Body}
		if gzipped {
			raw, _ = gunzip(raw, maxBody) // what cannot be read has no usage
		}
		reply.Read(raw)
	}
	b.charge(reply, r)
}

type failedReader struct{ err error }

func (f failedReader) Read([]byte) (int, error) { return 0, f.err }

// charge leaves the reservation charged, as unknown, unless the reply or the request says what was used.
func (b *billedCall) charge(reply *wire.BilledReply, r *loop.Result) {
	var reported bool
	r.Usage, reported = reply.Usage()
	switch {
	case reported:
		r.Charge = loop.Reported
	case b.Exact:
		r.Charge = loop.Estimated
	default:
		r.Charge = loop.Unknown
	}
}

// handOver is called as the reply goes to the caller. From then on, the end of its context settles it.
func (b *billedCall) handOver() {
	if b != nil && b.stream != nil {
		context.AfterFunc(b.stream.exchange.watchdog.ctx, b.stream.finish)
	}
}

// A meteredStream reads each line of a reply for its usage, and ends the attempt when the reply ends.
type meteredStream struct {
	io.ReadCloser
	call     *billedCall
	exchange *exchange

	mu       sync.Mutex
	line     []byte
	reply    *wire.BilledReply
	finished bool
}

func (s *meteredStream) Read(p []byte) (int, error) {
	n, err := s.ReadCloser.Read(p)
	s.scan(p[:n])
	if err != nil {
		s.finish()
	}
	return n, err
}

func (s *meteredStream) scan(data []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for piece := range bytes.Lines(data) {
		if len(s.line) < maxBody {
			s.line = append(s.line, piece...)
		}
		if piece[len(piece)-1] == '\n' {
			s.reply.Read(s.line)
			s.line = s.line[:0]
		}
	}
}

func (s *meteredStream) Close() error {
	s.finish()
	return s.ReadCloser.Close()
}

func (s *meteredStream) finish() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.finished {
		return
	}
	s.finished = true
	s.reply.Read(s.line)
	var r loop.Result
	s.call.charge(s.reply, &r)
	_ = s.exchange.attempt.Finish(r) // the caller judges this reply for itself
}

package wire

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"slices"
	"sync/atomic"

	"github.com/retrywise-go/retrywise/internal/jsonscan"
)

const (
	maxEvent    = 64 << 20
	firstBuffer = 4 << 10
	// maxEmptyReads is how often in a row a reader may return nothing, as in package bufio.
	maxEmptyReads = 100
)

// An Event is one whole event of a stream, or the padding between two.
type Event struct {
	// Raw is valid until the next call of Next. Joined, the Raws are the stream byte for byte,
	// except that a line which ends in a lone CR ends in LF.
	Raw []byte
	// Output is set if the event carries text, reasoning, a tool call or a finish.
	Output bool
	// Thinks is set if it opens or closes a piece of reasoning, whose text the provider may withhold.
	Thinks bool
	// Last marks the closing event of a complete stream. Padding may follow it, but no usage.
	Last bool
}

// Habits are what the streams of one server have shown of the way in which it ends them.
type Habits struct {
	// finishes is set by a finish reason. Until then, a stream may end without one.
	finishes atomic.Bool
	// goesOn is set by output after a finish reason, which then says nothing of the end.
	goesOn atomic.Bool
}

// A Stream splits a streamed reply into events and judges each. It is not safe for concurrent use.
type Stream struct {
	// Habits are the stream's own, unless those of its server are put here before the first event.
	Habits *Habits
	own    Habits

	request *Request
	body    io.Reader
	buf     []byte // buf[start:] has been read and not yet returned
	start   int
	readErr error
	err     error // what Next returns from now on

	framer framer
	reader replyReader
	// scratch holds a payload that had to be decoded.
	scratch []byte

	choices   int64 // how many were asked for
	documents int
	complete  bool
	closed    bool // the last event has been returned
	// usageBehind is set while there is output that no usage report covers.
	usageBehind bool
	// usageFinal is set while the latest word is a usage report, and not one of a running count.
	usageFinal bool
	// wentOn is set while there is output after the latest finish.
	wentOn bool
	// sawText is set while stray text is the latest word, and empty by a finish with no output yet.
	sawText, empty bool
	// These say how the last event that was returned ends.
	midLine, midEvent, midArray, needsComma bool
	// serverSends is set for server-sent events, and sentinelSeen once their [DONE] has passed.
	serverSends, sentinelSeen bool
}

// NewStream reads the decompressed body of a 2xx reply. The framing is taken from the body itself,
// since servers often send the wrong content type.
func (r *Request) NewStream(h http.Header, body io.Reader) *Stream {
	s := &Stream{request: r, body: body, choices: r.Choices}
	s.Habits, s.reader.format, s.reader.measure = &s.own, r.Format, true
	s.reader.meter.termsAsked = r.termsAsked
	a := formats[r.Format].api
	s.framer.byLine = a == &ollamaAPI
	if a == &bedrockAPI {
		s.reader.meter.bedrockHeaders(h)
	}
	return s
}

// Next returns the next event as soon as it is whole.
//
// The error is io.EOF only at the end of a complete stream, however the connection then ended.
// Otherwise it is one of this package's errors, a [*Failed] or the body's own error, and
// the bytes at fault are withheld. Every later call returns the same error.
func (s *Stream) Next() (Event, error) {
	for !s.Buffered() {
		s.fill()
	}
	if s.err != nil {
		return Event{}, s.err
	}
	e, err := s.take()
	if err != nil {
		s.err = err
		return Event{}, err
	}
	s.midLine, s.midEvent = e.Raw[len(e.Raw)-1] != '\n', !endsInBlankLine(e.Raw)
	s.midArray, s.needsComma = s.framer.inArray, s.framer.needsSep
	return e, nil
}

// Buffered reports whether Next would return without reading from the body.
func (s *Stream) Buffered() bool {
	pending := s.buf[s.start:]
	if s.closed {
		return len(pending) > 0 || s.readErr != nil
	}
	if s.err != nil || s.framer.find(pending) {
		return true
	}
	return s.readErr != nil || len(pending) > maxEvent
}

// Reply returns what the stream has said so far.
func (s *Stream) Reply() Reply {
	r := s.reader.reply()
	r.Empty = s.complete && s.empty && !s.reader.hasOutput()
	// A report from before the end is only a running count: the provider may have gone on.
	_, failed := errors.AsType[*Failed](s.err)
	ended := failed || errors.Is(s.err, ErrNoAnswer) || s.finished(s.choices)
	final := s.complete || ended && r.Usage.Output != 0
	if s.usageBehind || !final {
		r.HasUsage = false
	}
	return r
}

// Abort returns bytes that make a client that ignores read errors report line, or nil if the
// format's clients need none. They follow the last event that Next returned.
func (s *Stream) Abort(line string) []byte {
	if !s.framer.byLine {
		return nil
	}
	out := append(jsonscan.Set(nil, "error", jsonString(line)), '\n')
	if s.midLine {
		return slices.Insert(out, 0, '\n')
	}
	return out
}

// Answered reports whether the answer is all there, so that only usage and a closing mark can follow.
func (s *Stream) Answered() bool { return s.closed || s.finished(s.choices) && !s.Habits.goesOn.Load() }

// Conclude takes an answered stream as complete, though its server has not ended it.
func (s *Stream) Conclude() { s.complete, s.err = true, io.EOF }

// Closing returns bytes that a complete stream has lacked so far, and without which some of its
// clients would fail it, or nil.
func (s *Stream) Closing() []byte {
	switch format := s.reader.format; {
	case s.framer.inArray:
		return []byte("]")
	case !s.serverSends:
	case format == Interactions && !s.sentinelSeen: // genai
		return []byte("\n\ndata: [DONE]\n\n")
	case format == Anthropic && !s.closed: // langchaingo
		return []byte("\n\nevent: message_stop\ndata: {\"type\":\"message_stop\"}\n\n")
	}
	return nil
}

func (s *Stream) fill() {
	if s.start > 0 {
		s.buf = s.buf[:copy(s.buf, s.buf[s.start:])]
		s.start = 0
	}
	if n := len(s.buf); n == cap(s.buf) {
		size := max(2*n, firstBuffer)
		if size >= maxEvent {
			size = maxEvent + 1
		}
		s.buf = append(make([]byte, 0, size), s.buf...)
	}
	for range maxEmptyReads {
		n, err := s.body.Read(s.buf[len(s.buf):cap(s.buf)])
		s.buf, s.readErr = s.buf[:len(s.buf)+n], err
		if n > 0 || err != nil {
			return
		}
	}
	s.readErr = io.ErrNoProgress
}

// take returns the event that is buffered, or the reason why there will be none.
func (s *Stream) take() (Event, error) {
	pending := s.buf[s.start:]
	f := &s.framer
	switch {
	case s.closed && len(pending) > 0:
		s.start = len(s.buf)
		// A [DONE] may arrive in pieces, and no keep-alive has its last byte.
		s.sentinelSeen = s.sentinelSeen || bytes.IndexByte(pending, ']') >= 0
		return Event{Raw: pending}, nil
	case f.size > maxEvent || f.size == 0 && len(pending) > maxEvent:
		return Event{}, ErrTooLarge
	case f.size > 0:
		return s.judge(pending[:f.size])
	case len(pending) > 0 && errors.Is(s.readErr, io.EOF):
		return s.unterminated(pending)
	}
	return Event{}, s.end()
}

// unterminated judges the bytes that the body ended with. They pass as an event that lacks only its
// terminator if they leave the stream complete.
func (s *Stream) unterminated(pending []byte) (Event, error) {
	f := &s.framer
	if f.finish(pending); f.kind == cutFrame {
		return Event{}, s.end()
	}
	e, err := s.judge(pending[:f.size])
	leftOver := s.complete && errors.Is(err, ErrMalformed)
	if cut := !s.complete && err == nil; cut || leftOver {
		return Event{}, s.end()
	}
	return e, err
}

// end returns the error for a stream whose body has ended.
func (s *Stream) end() error {
	switch {
	case s.complete:
		return io.EOF
	case s.sawText && errors.Is(s.readErr, io.EOF):
		return ErrMalformed
	case errors.Is(s.readErr, io.EOF) || errors.Is(s.readErr, io.ErrUnexpectedEOF):
		return ErrCut
	}
	return s.readErr
}

// judge reads the frame raw, and moves past it.
func (s *Stream) judge(raw []byte) (Event, error) {
	f, d := &s.framer, &s.reader
	d.found = 0
	var err error
	switch f.kind {
	case sseFrame:
		s.serverSends = true
		err = s.serverSent(raw)
	case jsonFrame:
		err = s.bareJSON(raw[f.lead:])
	case awsFrame:
		err = s.binaryFrame(raw)
	case arrayEndFrame:
		err = s.sentinel()
	case badFrame:
		err = ErrMalformed
	}
	if err != nil {
		return Event{}, err
	}
	if f.loneCR && s.body != nil {
		feedLines(raw)
	}
	s.closed = d.has(foundLast) && !f.inArray
	unclosed := f.inArray || s.wentOn // a client cannot parse an array that never closes
	s.complete = s.closed || s.finished(s.choices) && !unclosed
	s.start += len(raw)
	f.next()
	return Event{Raw: raw, Output: d.hasAny(foundOutput | foundFinish), Thinks: d.has(foundThought), Last: s.closed}, nil
}

// finished reports whether at least n choices have finished, and no other has begun. Asked for one
// choice, some servers number each chunk in place of it.
func (s *Stream) finished(n int64) bool {
	c := &s.reader.choices
	return c.done(n) || s.choices == 1 && c.finished > 0 && !s.wentOn
}

// sentinel reads a mark that no more events follow. It excuses choices that never began, as some
// servers ignore a request for several, but not one that is unfinished.
func (s *Stream) sentinel() error {
	if !s.finished(1) && !s.endsUnmarked() {
		return ErrCut
	}
	// Anthropic's clients skip the mark, and go on waiting for their own.
	s.reader.note(foundLast, s.reader.format != Anthropic)
	s.sentinelSeen = true
	return nil
}

// endsUnmarked reports whether the stream has ended as those of a server with no finish reasons do.
// From any other server, the same bytes are a gateway's way to close a dead stream.
func (s *Stream) endsUnmarked() bool {
	d := &s.reader
	if !d.format.isCompletion() || s.Habits.finishes.Load() {
		return false
	}
	return s.usageFinal && d.hasOutput() && d.choices.finished == 0
}

// bareJSON reads a line of NDJSON, an element of an array, or a plain reply sent for a stream.
func (s *Stream) bareJSON(doc []byte) error {
	if err := s.document(doc, doc, s.documents > 0); err != nil {
		return err
	}
	d := &s.reader
	if s.documents == 1 && d.has(foundWhole) {
		if !d.answers(s.request, doc) {
			return ErrNoAnswer
		}
		d.found |= foundLast | foundFinish
	}
	return nil
}

// document reads the JSON of one event. report is what a *Failed would carry.
func (s *Stream) document(doc, report []byte, event bool) error {
	d := &s.reader
	pieces, reports, finished := d.pieces, d.meter.reports, s.finished(s.choices)
	switch verdict := d.read(doc); {
	case d.TooDeep():
		return ErrTooDeep
	case verdict != jsonscan.Valid:
		return ErrMalformed
	}
	s.documents++
	s.sawText = false
	s.usageBehind = d.meter.reports == reports && (s.usageBehind || d.pieces > pieces)
	if d.has(foundOutput) {
		if d.wrote, s.wentOn = true, s.wentOn || finished; finished {
			s.Habits.goesOn.Store(true)
		}
		s.usageFinal = d.meter.reports > reports && reports == 0
	} else if d.meter.reports > reports {
		s.usageFinal = true
	}
	switch {
	case d.failed(event):
		return &Failed{Body: bytes.Clone(report)}
	case d.has(foundFinish):
		return s.finish()
	}
	return nil
}

// finish judges a document that ends a choice, or the reply.
func (s *Stream) finish() error {
	d := &s.reader
	if d.choices.finished > 0 {
		s.Habits.finishes.Store(true)
	}
	s.empty, s.wentOn = d.emptyTurn(), false
	// Anthropic's closing event says nothing of how the turn went, and gateways end a dead stream with it.
	switch unexplained := d.format == Anthropic && d.choices.finished == 0; {
	case unexplained && !d.hasOutput(), d.modelFailed(s.choices):
		return ErrNoAnswer
	case unexplained && s.Habits.finishes.Load():
		return ErrCut
	}
	return nil
}

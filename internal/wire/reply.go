package wire

import (
	"bytes"
	"errors"
	"io"
	"net/http"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/jsonscan"
)

// The ways in which a reply can be broken. None wraps io.EOF, which clients take for success.
var (
	ErrCut       = errors.New("the reply ended before it was complete")
	ErrMalformed = errors.New("the reply is not in the format of its API")
	ErrTooLarge  = errors.New("a stream event is larger than 64 MiB")
	ErrTooDeep   = errors.New("the reply nests more than 10,000 levels deep")
	ErrNoAnswer  = errors.New("the reply holds no answer")
)

// Failed is an error that the provider sent under a 2xx status.
type Failed struct { //nolint:errname // It reads as a verdict on the reply, beside ErrCut.
	// Header holds X-Amzn-Errortype for a Bedrock exception frame, and is otherwise nil.
	Header http.Header
	// Body is the plain body, the whole server-sent event, or the JSON of any other event.
	Body []byte
}

// Error leaves out the body, which may echo a prompt.
func (*Failed) Error() string { return "the provider sent an error inside its reply" }

// A Reply is what a reply says about itself.
type Reply struct {
	// Usage is the whole of what was used if HasUsage is set. Otherwise it holds what a stream
	// reported before it broke off, if anything.
	Usage    budget.Usage
	HasUsage bool
	// Delivered estimates the output tokens. It may be 0 if HasUsage is set.
	Delivered    int64
	AsksForTools bool
	// Capped is set if the reply reached its output cap. It is complete all the same.
	Capped bool
	// Empty is set if the model finished its turn and produced nothing, which is an answer too.
	Empty bool
}

var byteOrderMark = []byte("\xEF\xBB\xBF")

// ReadReply judges the whole, decompressed body of a 2xx reply. The error is nil if the reply is
// complete, and otherwise a [*Failed] or one of the errors above.
func (r *Request) ReadReply(h http.Header, body []byte) (Reply, error) {
	doc := bytes.TrimPrefix(body, byteOrderMark)
	d := replyReader{findings: findings{format: r.Format}, meter: meter{termsAsked: r.termsAsked}}
	d.Reset(doc)
	first := d.Peek()
	d.members()
	verdict := d.End()
	switch {
	case d.TooDeep():
		return Reply{}, ErrTooDeep
	case first == '{' && verdict == jsonscan.More, first != '{' && !r.Format.isFreeForm(doc, verdict):
		return r.readWholeStream(h, body)
	case verdict == jsonscan.Short:
		return Reply{}, ErrCut
	case verdict == jsonscan.Invalid && first == '{':
		return Reply{}, ErrMalformed
	}
	if formats[r.Format].api == &bedrockAPI {
		d.meter.bedrockHeaders(h)
	}
	reply := d.reply()
	if !reply.HasUsage && d.pieces > 0 {
		again := replyReader{findings: findings{format: r.Format}, measure: true}
		again.read(doc)
		reply.Delivered = again.reply().Delivered
	}
	switch {
	case d.failed(false):
		return reply, &Failed{Body: body}
	case d.has(foundUnfinished):
		return reply, ErrCut
	case first == '{' && !d.answers(r, doc):
		return reply, ErrNoAnswer
	}
	reply.Empty = d.emptyTurn()
	return reply, nil
}

// isFreeForm reports whether doc, though not an object, is an answer in the format. InvokeModel
// returns whatever the model makes, and some embedding servers a bare list of vectors.
func (f Format) isFreeForm(doc []byte, verdict jsonscan.Verdict) bool {
	if f == BedrockInvoke {
		return !startsFrame(doc)
	}
	var s jsonscan.Scanner
	s.Reset(doc)
	if verdict != jsonscan.Valid && verdict != jsonscan.Short {
		return false
	}
	return f.Embedding() && s.Array() && s.Peek() != '{'
}

// readWholeStream judges a body that is not one JSON object, as the stream that it may be.
func (r *Request) readWholeStream(h http.Header, body []byte) (Reply, error) {
	s := r.NewStream(h, nil)
	s.buf, s.readErr = body, io.EOF
	for {
		if _, err := s.Next(); errors.Is(err, io.EOF) {
			return s.Reply(), nil
		} else if err != nil {
			return s.Reply(), err
		}
	}
}

func (d *replyReader) reply() Reply {
	r := Reply{AsksForTools: d.tools, Capped: d.capped}
	r.Usage, r.HasUsage = d.meter.usage()
	if r.Usage.Output == 0 && d.pieces > 0 && !r.Usage.HasCost { // the server has not counted what it wrote
		r.HasUsage = false
	}
	if d.measure {
		r.Delivered = max(d.delivered.Tokens(), d.pieces)
	}
	return r
}

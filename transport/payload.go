package transport

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"strings"
	"time"
	"unsafe"

	"github.com/retrywise-go/retrywise/internal/loop"
)

// maxBody is the most of a request or a reply that is held in memory.
const maxBody = 64 << 20

// A payload is a request's body, in a form that can be sent again if that is possible at all.
type payload struct {
	// data is the body if whole is set. Otherwise it is as much of its start as has been read.
	data  []byte
	whole bool
	// first is the body for the first attempt, until that takes it.
	first io.ReadCloser
	// tape records a body that cannot be rewound.
	tape *tape
}

// lazyPayload reads nothing ahead, since the body may be an upload or one side of a conversation.
func lazyPayload(req *http.Request) payload {
	if req.Body == nil || req.Body == http.NoBody {
		return payload{whole: true}
	}
	p := payload{first: req.Body}
	if !p.view(req.Body) && req.GetBody == nil {
		p.first, p.tape = nil, newTape(req.Body)
	}
	return p
}

// load gets the body into memory, without a copy if it is there already.
func (p *payload) load(req *http.Request) error {
	if req.Body == nil {
		p.whole = true
		return nil
	}
	p.first = req.Body
	if p.view(req.Body) || req.GetBody != nil && p.viewAgain(req) {
		return nil
	}
	buf := bytes.NewBuffer(make([]byte, 0, min(max(req.ContentLength, 0), maxBody)+bytes.MinRead))
	_, err := buf.ReadFrom(io.LimitReader(req.Body, maxBody+1))
	p.data, p.whole = buf.Bytes(), buf.Len() <= maxBody
	if err == nil && !p.whole {
		p.first = readCloser{io.MultiReader(bytes.NewReader(p.data), req.Body), req.Body}
		return nil
	}
	p.close()
	if err != nil {
		return fmt.Errorf("retrywise: reading the request's body: %w", err)
	}
	return nil
}

// replace makes data the body.
func (p *payload) replace(data []byte) {
	p.close()
	*p = payload{data: data, whole: true}
}

// gather gets a body that was left unread into memory, as far as effort allows, and reports whether
// it is there. It leaves the body fit for another attempt.
func (p *payload) gather(req *http.Request, effort loop.Effort) bool {
	ends := req.ContentLength > 0 || req.GetBody != nil
	mayRead := effort == loop.AnyBody || effort == loop.Finite && ends
	var source io.ReadCloser
	switch {
	case p.whole || req.ContentLength > maxBody:
		return p.whole
	case p.tape != nil && p.tape.complete.Load():
		p.data, p.whole = p.tape.recording(), true
		return true
	case p.tape != nil && mayRead:
		source = p.tape.play()
	case req.GetBody != nil:
		if p.viewAgain(req) || !mayRead {
			return p.whole
		}
		p.close()                 // some SDKs share one reader between Body and GetBody
		source, _ = req.GetBody() // the next attempt reports its error
	}
	if source == nil {
		return false
	}
	defer source.Close()
	if p.tape != nil {
		return p.gatherTape(req.Context(), source)
	}
	data, err := io.ReadAll(io.LimitReader(source, maxBody+1))
	if err == nil && len(data) <= maxBody {
		p.data, p.whole = data, true
	}
	return p.whole
}

// gatherPatience is how long a body may pause while it is gathered. One that is a side of a
// conversation never ends by itself.
const gatherPatience = time.Second

// gatherTape plays the tape to its end, but never so far as to spoil it. If it gives up, its reading
// ends when the call closes the body.
func (p *payload) gatherTape(ctx context.Context, player io.Reader) bool {
	progress, ended := make(chan struct{}, 1), make(chan bool, 1)
	go func() {
		limited, buf := &io.LimitedReader{R: player, N: maxBody}, make([]byte, 32<<10)
		for {
			if _, err := limited.Read(buf); err != nil {
				ended <- err == io.EOF && limited.N > 0
				return
			}
			select {
			case progress <- struct{}{}:
			default:
			}
		}
	}()
	for {
		select {
		case <-progress:
			continue
		case p.whole = <-ended:
		case <-time.After(gatherPatience):
		case <-ctx.Done():
		}
		if p.whole {
			p.data = p.tape.recording()
		}
		return p.whole
	}
}

// viewAgain is view for a body that only GetBody gives in a known form.
func (p *payload) viewAgain(req *http.Request) bool {
	if again, err := req.GetBody(); err == nil {
		p.view(again)
		_ = again.Close() // nothing was read from it
	}
	return p.whole
}

// rewindable reports whether there can be another attempt after one that has just ended.
func (p *payload) rewindable(req *http.Request) bool {
	if p.tape != nil {
		return p.tape.rewindable()
	}
	return p.whole || req.GetBody != nil
}

// attach gives a body to out, which is one attempt's copy of the request.
func (p *payload) attach(out *http.Request) (err error) {
	switch {
	case p.first != nil:
		out.Body, p.first = p.first, nil
	case p.tape != nil:
		out.Body = p.tape.play()
	case p.whole && len(p.data) == 0:
		out.Body = http.NoBody
	case p.whole:
		data := p.data
		out.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data)), nil }
		out.Body, out.ContentLength = io.NopCloser(bytes.NewReader(data)), int64(len(data))
	default:
		if out.Body, err = out.GetBody(); err != nil {
			return fmt.Errorf("rewinding the request's body: %w", err)
		}
	}
	if out.Header["Idempotency-Key"] != nil || out.Header["X-Idempotency-Key"] != nil {
		out.GetBody = nil // or net/http, which knows only these spellings, would add attempts of its own
	}
	return nil
}

// close closes the request's body, unless an attempt has taken on that duty.
func (p *payload) close() {
	if p.first != nil {
		_ = p.first.Close() // nobody could act on its error
		p.first = nil
	}
	if p.tape != nil {
		p.tape.release()
	}
}

func closeBody(req *http.Request) { (&payload{first: req.Body}).close() }

type readCloser struct {
	io.Reader
	io.Closer
}

var nopCloser = reflect.TypeOf(io.NopCloser(new(bytes.Reader)))

// view takes the unread bytes of a body that net/http made from memory, and reports whether it could.
// It neither copies them nor moves the reader, which some SDKs share between Body and GetBody.
func (p *payload) view(body io.ReadCloser) bool {
	if reflect.TypeOf(body) != nopCloser {
		return false
	}
	// These readers hand over all their own bytes in one write, so they are safe to keep.
	v := (*viewer)(&p.data)
	switch r := reflect.ValueOf(body).Field(0).Interface().(type) {
	case *bytes.Buffer:
		p.data = r.Bytes()
	case *bytes.Reader:
		unmoved := *r
		_, _ = unmoved.WriteTo(v) // a viewer never fails
	case *strings.Reader:
		unmoved := *r
		_, _ = unmoved.WriteTo(v) // a viewer never fails
	default:
		return false
	}
	p.whole = true
	return true
}

type viewer []byte

func (v *viewer) Write(p []byte) (int, error) {
	*v = p[:len(p):len(p)]
	return len(p), nil
}

func (v *viewer) WriteString(s string) (int, error) {
	return v.Write(unsafe.Slice(unsafe.StringData(s), len(s)))
}

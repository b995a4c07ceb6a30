package transport

import (
	"bytes"
	"io"
	"net/http"
	"sync"
	"time"
)

const (
	// maxPeek is how much of an error is read, for a request that is not a model call.
	maxPeek = 64 << 10
	// peekPatience is how long that may take if its length is unknown, since it may have no end.
	peekPatience = time.Second
)

// A peek reads the start of a body in the background, and then gives it all to its own reader.
type peek struct {
	io.ReadCloser
	done chan struct{}

	mu    sync.Mutex
	start bytes.Buffer
	// taken is set when the wait is over. The read that is under way is then the last.
	taken bool
	err   error
}

// peekAt returns as much of resp's body as arrives in time, decompressed. The body stays whole.
func peekAt(resp *http.Response) []byte {
	p := &peek{ReadCloser: resp.Body, done: make(chan struct{})}
	resp.Body = p
	go p.fill()
	patience := peekPatience
	if resp.ContentLength > 0 {
		patience = errorBodyTimeout
	}
	select {
	case <-p.done:
	case <-time.After(patience):
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.taken = true
	start := bytes.Clone(p.start.Bytes())
	if gzipped, _ := encodingOf(resp.Header); gzipped {
		start, _ = gunzip(start, maxPeek) // what could be read is enough to classify
	}
	return start
}

func (p *peek) fill() {
	defer close(p.done)
	buf := make([]byte, 4<<10)
	for more := true; more; {
		n, err := p.ReadCloser.Read(buf)
		p.mu.Lock()
		p.start.Write(buf[:n])
		p.err, more = err, err == nil && !p.taken && p.start.Len() < maxPeek
		p.mu.Unlock()
	}
}

func (p *peek) Read(b []byte) (int, error) {
	p.mu.Lock()
	n, _ := p.start.Read(b) // it fails only when it is empty
	p.mu.Unlock()
	if n > 0 {
		return n, nil
	}
	<-p.done
	switch {
	case p.start.Len() > 0:
		return p.start.Read(b)
	case p.err != nil:
		return 0, p.err
	}
	return p.ReadCloser.Read(b)
}

package transport

import (
	"errors"
	"io"
	"sync"
	"sync/atomic"
)

// A tape records a body as it is sent, up to maxBody, so that a later attempt can play it from the
// start. net/http may still be reading for one attempt when the next begins.
type tape struct {
	source  io.ReadCloser
	users   atomic.Int32 // the call and its open players; the last to leave closes source
	spoiled atomic.Bool
	// complete is set once source has been read to its end.
	complete atomic.Bool

	mu       sync.Mutex
	recorded []byte
	read     int64 // bytes taken from source, which are all recorded unless the tape is spoiled
	err      error // source's
}

var errSpoiled = errors.New("retrywise: a request body over 64 MiB cannot be sent again unless it has a GetBody")

func newTape(source io.ReadCloser) *tape {
	t := &tape{source: source}
	t.users.Store(1)
	return t
}

func (t *tape) rewindable() bool { return !t.spoiled.Load() }

func (t *tape) play() io.ReadCloser {
	t.users.Add(1)
	return &player{tape: t}
}

// recording returns what has been recorded, which later reading does not change.
func (t *tape) recording() []byte {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.recorded
}

func (t *tape) release() {
	if t.users.Add(-1) == 0 {
		_ = t.source.Close() // nobody could act on its error
	}
}

type player struct {
	*tape
	at     int64
	closed atomic.Bool
}

func (p *player) Read(b []byte) (n int, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.closed.Load():
		return 0, io.ErrClosedPipe
	case p.at < p.read && p.spoiled.Load():
		return 0, errSpoiled
	case p.at < p.read:
		n = copy(b, p.recorded[p.at:])
	case p.err != nil:
		return 0, p.err
	default:
		n, err = p.source.Read(b)
		p.read, p.err = p.read+int64(n), err
		if p.read > maxBody || err != nil && err != io.EOF {
			p.spoiled.Store(true)
			p.recorded = nil
		} else {
			p.recorded = append(p.recorded, b[:n]...)
			p.complete.Store(err == io.EOF)
		}
	}
	p.at += int64(n)
	return n, err
}

func (p *player) Close() error {
	if !p.closed.Swap(true) {
		p.release()
	}
	return nil
}

package transport

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/bound"
	"github.com/retrywise-go/retrywise/internal/deliver"
	"github.com/retrywise-go/retrywise/internal/loop"
	"github.com/retrywise-go/retrywise/internal/wire"
)

// maxJobs bounds the memory of jobs that nobody reads. Any more stay charged.
const maxJobs = 10_000

// A job is a model call that goes on in the background, and is charged as unknown until a read shows
// its usage.
type job struct {
	info   wire.Request
	plan   *bound.Plan // nil with no budget
	settle func(context.Context, budget.Usage) error
}

type jobKey struct{ host, id string }

// jobs are those that a transport has started and not yet settled.
type jobs struct {
	count atomic.Int64
	open  sync.Map // of jobKey to *job
}

// expectRead leaves the attempt for a later read of this ID to settle.
func (x *modelExchange) expectRead(id string) {
	js := &x.target.call.transport.jobs
	if id == "" || js.count.Load() >= maxJobs {
		return
	}
	j := &job{info: *x.info(), plan: x.attempt.Plan(), settle: x.attempt.Late()}
	if _, replaced := js.open.Swap(jobKey{x.target.origin.URL.Host, id}, j); !replaced {
		js.count.Add(1)
	}
}

// read settles a job, if resp shows one that has ended, and returns what the client is to get.
func (js *jobs) read(req *http.Request, resp *http.Response, err error) (*http.Response, error) {
	if js.count.Load() == 0 || err != nil || resp.StatusCode != http.StatusOK {
		return resp, err
	}
	// A job is read at its ID, and cancelling it returns it too.
	key := jobKey{req.URL.Host, path.Base(strings.TrimSuffix(req.URL.Path, "/cancel"))}
	found, ok := js.open.Load(key)
	if !ok {
		return resp, nil
	}
	j := found.(*job)
	ended := func(body []byte) (cut bool) {
		reply, _ := j.info.ReadReply(resp.Header, body) // a job that failed has usage too
		if _, working := wire.ReplyID(body); working {
			return false
		}
		if cut = j.plan != nil && j.plan.Cuts(reply.Capped, reply.Usage.Output); !reply.HasUsage {
			return cut
		}
		// If a store fails, the next read tries again. A job that was cut is a stop at every read.
		settled := j.settle(context.WithoutCancel(req.Context()), reply.Usage) == nil
		if settled && !cut && js.open.CompareAndDelete(key, j) {
			js.count.Add(-1)
		}
		return cut
	}
	if isEventStream(resp.Header) {
		return followJob(resp, ended, loop.CutStop(j.info.Model, 1))
	}
	raw, err := io.ReadAll(io.LimitReader(resp.Body, maxBody))
	if err == nil && ended(decoded(resp.Header, raw)) {
		_ = resp.Body.Close() // it is all read
		return deliver.Stop(req, j.info.Format, loop.CutStop(j.info.Model, 1), nil)
	}
	resp.Body = readCloser{io.MultiReader(bytes.NewReader(raw), resp.Body), resp.Body} // the caller meets any error again
	return resp, nil
}

func isEventStream(h http.Header) bool {
	return strings.HasPrefix(h.Get("Content-Type"), "text/event-stream")
}

// decoded returns as much of a body as can be decompressed.
func decoded(h http.Header, raw []byte) []byte {
	if gzipped, _ := encodingOf(h); gzipped {
		raw, _ = gunzip(raw, maxBody)
	}
	return raw
}

// A jobStream is a job that is read as a stream. If the budget has cut the job, it fails in place of the
// line that shows so.
type jobStream struct {
	io.Closer
	lines *bufio.Reader
	ended func(event []byte) (cut bool)
	stop  error

	unread []byte
	err    error
}

func followJob(resp *http.Response, ended func([]byte) bool, stop error) (*http.Response, error) {
	var source io.Reader = resp.Body
	if gzipped, _ := encodingOf(resp.Header); gzipped {
		var err error
		if source, err = gzip.NewReader(source); err != nil {
			return nil, errors.Join(err, resp.Body.Close())
		}
		resp.ContentLength, resp.Uncompressed = -1, true
		resp.Header.Del("Content-Encoding")
		resp.Header.Del("Content-Length")
	}
	resp.Body = &jobStream{Closer: resp.Body, lines: bufio.NewReader(source), ended: ended, stop: stop}
	return resp, nil
}

func (s *jobStream) Read(p []byte) (int, error) {
	if len(s.unread) == 0 && s.err == nil {
		s.unread, s.err = s.nextLine()
		if bytes.Contains(s.unread, []byte(`"usage"`)) && s.ended(slices.Concat(s.unread, []byte("\n\n"))) {
			s.unread, s.err = nil, s.stop
		}
	}
	if len(s.unread) == 0 {
		return 0, s.err
	}
	n := copy(p, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}

// nextLine returns a line that is too long to hold in pieces.
func (s *jobStream) nextLine() (line []byte, err error) {
	for len(line) < maxBody {
		piece, err := s.lines.ReadSlice('\n')
		if line = append(line, piece...); !errors.Is(err, bufio.ErrBufferFull) {
			return line, err
		}
	}
	return line, nil
}

package transport

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"path"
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
	if _, replaced := js.open.Swap(jobKey{x.target.Host, id}, j); !replaced {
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
	ended := func(raw []byte) (cut bool) {
		body := decoded(resp.Header, raw)
		reply, _ := j.info.ReadReply(resp.Header, body) // a job that failed has usage too
		if _, working := wire.ReplyID(body); !reply.HasUsage || working && !isEventStream(resp.Header) {
			return false
		}
		// If a store fails, the next read tries again.
		if j.settle(context.WithoutCancel(req.Context()), reply.Usage) == nil && js.open.CompareAndDelete(key, j) {
			js.count.Add(-1)
		}
		return j.plan != nil && j.plan.Cuts(reply.Capped, reply.Usage.Output)
	}
	if isEventStream(resp.Header) {
		resp.Body = &jobStream{ReadCloser: resp.Body, ended: ended}
		return resp, nil
	}
	raw, err := io.ReadAll(io.LimitReader(resp.Body, maxBody))
	if err == nil && ended(raw) {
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

// A jobStream is a job that is read as a stream. It reports what has passed once it is closed.
type jobStream struct {
	io.ReadCloser
	ended func(raw []byte) bool

	mu   sync.Mutex
	seen []byte
}

func (s *jobStream) Read(p []byte) (int, error) {
	n, err := s.ReadCloser.Read(p)
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.seen) < maxBody {
		s.seen = append(s.seen, p[:n]...)
	}
	return n, err
}

func (s *jobStream) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ended(s.seen)
	s.seen = nil
	return s.ReadCloser.Close()
}

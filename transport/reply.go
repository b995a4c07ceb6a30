package transport

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/deliver"
	"github.com/retrywise-go/retrywise/internal/jsonscan"
	"github.com/retrywise-go/retrywise/internal/loop"
	"github.com/retrywise-go/retrywise/internal/ratelimit"
	"github.com/retrywise-go/retrywise/internal/redact"
	"github.com/retrywise-go/retrywise/internal/wire"
	"github.com/retrywise-go/retrywise/policy"
)

// An error reply is classified on as much as arrives within these limits.
const (
	maxErrorBody     = 1 << 20
	errorBodyTimeout = 10 * time.Second
)

// statusOriginTimeout is Cloudflare's: the provider went on working, and probably billed.
const statusOriginTimeout = 524

// A modelExchange is one attempt of a model call, and what it leaves for the caller.
type modelExchange struct {
	exchange
	target *modelTarget
	entry  *loop.Entry // nil unless it can be raced

	failure *errorReply
	stream  *guard // resp's body, if it is a stream

	// header is the provider's response's, or nil if there was none.
	header http.Header

	plain plainBody // saves an allocation
}

// An errorReply is a provider's error, decompressed, with the class that it was given in the end.
type errorReply struct {
	deliver.Reply
	class policy.Class
}

func (x *modelExchange) info() *wire.Request { return &x.target.call.info }
func (x *modelExchange) options() *Options   { return x.target.call.options }

// receive reads a response as far as is needed to judge the attempt.
func (x *modelExchange) receive(resp *http.Response, r *loop.Result) {
	x.target.disclose(resp, x.attempt.Covered())
	if x.attempt.Covered() {
		// The transport below takes keys out of its stops, but passes a refusal on as it came.
		if x.target.routed && resp.StatusCode >= 400 && resp.Header.Get(deliver.Header) == "" {
			concealBody(resp, wire.Secrets(x.target.req))
		}
		x.resp = resp
		x.watchdog.release(resp, nil)
		return
	}
	x.header = resp.Header
	gzipped, readable := encodingOf(resp.Header)
	switch status := resp.StatusCode; {
	case status >= 400:
		x.receiveError(resp, gzipped, r)
	case status >= 300: // the client follows it, in a call of its own
		x.resp, r.Redirected = resp, x.target.routed
		x.watchdog.release(resp, nil)
	case status > http.StatusCreated, !readable, resp.ContentLength > maxBody && !x.streams(resp):
		x.passUnread(resp, nil, r)
	case x.streams(resp):
		x.receiveStream(resp, gzipped, r)
	default:
		x.receivePlain(resp, gzipped, r)
	}
}

// Limits tells the lane what the response has said of the provider's limits.
func (x *modelExchange) Limits() (seen ratelimit.Observed) {
	if x.header != nil {
		seen = wire.ReadLimits(x.target.Host, x.header, time.Now)
		seen.Counting |= wire.ModelCounting(x.target.Key.Model)
	}
	return seen
}

// encodingOf reads the encoding that remains when the caller has set Accept-Encoding itself.
func encodingOf(h http.Header) (gzipped, readable bool) {
	values := h["Content-Encoding"]
	if len(values) == 0 {
		return false, true
	}
	name := strings.ToLower(strings.TrimSpace(values[0]))
	gzipped = len(values) == 1 && (name == "gzip" || name == "x-gzip")
	return gzipped, gzipped || name == "" || name == "identity"
}

func (x *modelExchange) streams(resp *http.Response) bool {
	values := resp.Header["Content-Type"]
	return x.info().Stream || len(values) > 0 && strings.HasPrefix(values[0], "text/event-stream")
}

// passUnread hands over a reply that cannot be judged. It stays charged at its estimate.
func (x *modelExchange) passUnread(resp *http.Response, read io.Reader, r *loop.Result) {
	x.watchdog.release(resp, read)
	deliver.Final(x.target.req, resp)
	x.resp, r.Charge = resp, loop.Unknown
}

func (x *modelExchange) receivePlain(resp *http.Response, gzipped bool, r *loop.Result) {
	buffer := replyBuffers.Get().(*replyBuffer)
	raw, err := x.readPlain(resp, buffer.data[:0])
	if len(raw) > maxBody {
		x.passUnread(resp, bytes.NewReader(raw), r)
		return
	}
	defer x.watchdog.end()
	body := raw
	if gzipped && err == nil {
		body, err = gunzip(raw, maxBody+1)
	}
	var reply wire.Reply
	if len(body) > maxBody {
		r.Charge = loop.Unknown
	} else {
		if err == nil {
			reply, err = x.info().ReadReply(resp.Header, body)
		}
		if err != nil {
			x.broken(resp, err, &reply, r)
			var partial transcript
			partial.add(body)
			partial.mark(r)
			return
		}
		if x.complete(resp, &reply, body, r); r.Failed() {
			return
		}
	}
	buffer.data = raw
	x.plain = plainBody{unread: raw, buffer: buffer}
	x.resp, resp.Body = resp, &x.plain
}

// readPlain reads a body into buf, up to its end or to just past maxBody.
func (x *modelExchange) readPlain(resp *http.Response, buf []byte) ([]byte, error) {
	size := int64(bytes.MinRead)
	if resp.ContentLength > 0 {
		size = min(resp.ContentLength+1, 1<<20) // the spare byte lets the last read find the end
	}
	buf = slices.Grow(buf, int(size))
	for len(buf) <= maxBody {
		if len(buf) == cap(buf) {
			buf = slices.Grow(buf, len(buf))
		}
		n, err := resp.Body.Read(buf[len(buf):cap(buf)])
		buf = buf[:len(buf)+n]
		if err == io.EOF {
			break
		}
		if err != nil {
			// A client that decodes as it reads has its answer, however a body of no stated length then ends.
			if resp.ContentLength < 0 && bytes.HasPrefix(buf, []byte("{")) && jsonscan.Check(buf) == jsonscan.Valid {
				break
			}
			return buf, err
		}
		if int64(len(buf)) == resp.ContentLength {
			continue
		}
		// Blank lines are how a busy provider keeps the connection open, and are no output.
		if len(bytes.TrimSpace(buf[len(buf)-n:])) > 0 {
			x.watchdog.allow(x.options().IdleTimeout)
		}
	}
	return buf, nil
}

// gunzip returns at most limit bytes of what data holds, even with an error.
func gunzip(data []byte, limit int64) ([]byte, error) {
	z, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(z, limit))
}

// complete fills r for a whole reply, whose decompressed body is given if it is to be saved or checked,
// or may have an agent's tool calls. Those can still make it a failure.
func (x *modelExchange) complete(resp *http.Response, reply *wire.Reply, body []byte, r *loop.Result) {
	x.charge(r, reply, loop.Estimated)
	r.Capped, r.Empty = reply.Capped, reply.Empty
	if !x.accepts(resp.Header, body, r) {
		return
	}
	x.target.call.takeTurn(resp.Header, reply, body, r)
	if x.attempt.Saves() && body != nil {
		r.Output = saveReply(resp.Header, body)
	}
}

// charge puts a reply's usage in r. With none reported, the charge is what was delivered, and its
// kind is fallback.
func (x *modelExchange) charge(r *loop.Result, reply *wire.Reply, fallback loop.Charge) {
	t := x.target
	if !reply.HasUsage {
		u := reply.Usage
		r.Charge, r.Usage = fallback, budget.Usage{Input: t.Input, Output: max(u.Output, reply.Delivered)}
		if u.Input > 0 { // a stream may report its input before it breaks off
			r.Usage.Input, r.Usage.CacheRead, r.Usage.CacheWrite = u.Input, u.CacheRead, u.CacheWrite
		}
		return
	}
	r.Charge, r.Usage = loop.Reported, reply.Usage
	if !t.Counted && !r.Failed() {
		t.call.calibration().Learn(t.Model, x.info().Kind, x.info().Input, reply.Usage.Input)
	}
}

// broken fills r for a 2xx whose body failed with err.
func (x *modelExchange) broken(resp *http.Response, err error, reply *wire.Reply, r *loop.Result) {
	r.Failure, r.Err = policy.Failure{Class: policy.Truncated, Rule: "cut"}, withoutEOF(err)
	failed, inBand := errors.AsType[*wire.Failed](err)
	switch {
	case inBand:
		header := resp.Header.Clone()
		maps.Copy(header, failed.Header)
		x.classify(resp.StatusCode, header, bytes.Clone(failed.Body), r)
		r.Err = nil
		if !reply.HasUsage && reply.Delivered == 0 {
			return // it failed before any work
		}
	case errors.Is(err, wire.ErrNoAnswer):
		r.Failure.Rule = "no answer"
	case x.watchdog.bit() && reply.Delivered == 0:
		r.Failure, r.Err = policy.Failure{Class: policy.Unavailable, Rule: "timeout", Silent: true}, errSilent
	case x.watchdog.bit():
		r.Failure.Rule, r.Failure.Silent, r.Err = "stall", true, errSilent
	case x.watchdog.ctx.Err() != nil:
		r.Failure.Rule, r.Err = "interrupted", x.watchdog.ctx.Err()
	case errors.Is(err, wire.ErrMalformed):
		r.Failure.Rule = "malformed"
	case errors.Is(err, wire.ErrTooDeep):
		r.Failure.Rule = "nested over 10,000 levels deep"
	case errors.Is(err, wire.ErrTooLarge):
		r.Failure = policy.Failure{Class: policy.TooLarge, Rule: "a stream event, or a stream that is held, is over 64 MiB"}
	}
	x.charge(r, reply, loop.Unknown)
}

func (x *modelExchange) receiveError(resp *http.Response, gzipped bool, r *loop.Result) {
	x.watchdog.allow(errorBodyTimeout)
	raw, err := io.ReadAll(io.LimitReader(resp.Body, maxErrorBody))
	x.watchdog.end()
	body := raw
	if gzipped {
		body, _ = gunzip(raw, maxErrorBody) // what could be read is enough to classify
	}
	x.classify(resp.StatusCode, resp.Header, body, r)
	if reply, _ := x.info().ReadReply(resp.Header, body); reply.HasUsage {
		x.charge(r, &reply, loop.Free)
	} else if resp.StatusCode == statusOriginTimeout {
		r.Charge = loop.Unknown
	}

	// An ordinary refusal goes to the client as it came, except for a route's or a member's key.
	redacted := !bytes.Equal(x.failure.Body, body)
	if redacted {
		raw = x.failure.Body
		resp.Header.Del("Content-Encoding")
	}
	if redacted || err != nil || len(raw) == maxErrorBody {
		resp.ContentLength = int64(len(raw))
		resp.Header.Set("Content-Length", strconv.Itoa(len(raw)))
	}
	x.plain = plainBody{unread: raw}
	x.resp, resp.Body = resp, &x.plain
}

// classify reads a provider's error, under any status, and keeps it for the client.
func (x *modelExchange) classify(status int, h http.Header, body []byte, r *loop.Result) {
	reply := policy.Reply{Host: x.target.req.URL.Host, Status: status, Header: h, Body: body, Request: x.target.body.data}
	if r.Failure = x.target.Policy.Classify(reply, time.Now()); r.Failure.Class == "" {
		r.Failure = policy.Failure{Class: policy.Unavailable, Rule: "error in a reply"}
	}
	r.Quote = quote(x.attempt, x.target.req, x.target.body.data, body)
	if x.target.routed || x.target.asMember() != nil { // the client never had this key, and must not learn it
		body = redact.Secrets(body, wire.Secrets(x.target.req))
	}
	if status < 400 {
		status = r.Failure.Status
	}
	x.failure = &errorReply{Reply: deliver.Reply{Status: status, Header: h, Body: body, Request: x.target.body.data}}
}

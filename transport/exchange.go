package transport

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"reflect"
	"strings"

	"github.com/retrywise-go/retrywise/internal/loop"
)

// A request is what the attempts on one target send.
type request struct {
	// origin is the caller's request. req is the same, or its form for a route.
	origin, req *http.Request
	body        payload
}

func (r *request) outgoing() *request { return r }

// requestOf returns the request of a transport's target, or nil for any other.
func requestOf(t *loop.Target) *request {
	if sender, ok := t.Sender.(interface{ outgoing() *request }); ok {
		return sender.outgoing()
	}
	return nil
}

// An exchange is one attempt's request and response. It is also the attempt's claim, which only that
// request can take if it reaches a second transport.
type exchange struct {
	attempt  *loop.Attempt
	watchdog watchdog
	req      http.Request // the attempt's own copy, under the watchdog's context
	data     []byte       // its body, if that is in memory

	// resp is nil unless it can go to the caller, perhaps with a failure. err is the base's.
	resp *http.Response
	err  error
}

// send makes the request, once its watchdog has started. If there is no response, it says why in result.
func (x *exchange) send(a *loop.Attempt, base http.RoundTripper, r *request, result *loop.Result) *http.Response {
	w := &x.watchdog
	x.attempt, x.req = a, *r.req.WithContext(w.ctx)
	if a.Number+a.Earlier() > 1 {
		x.req.Header = countRetries(x.req.Header, a.Number-1, a.Earlier())
	}
	if r.body.whole {
		x.data = r.body.data
	}
	if x.err = r.body.attach(&x.req); x.err != nil {
		unsendable(result, x.err)
		w.end()
		return nil
	}
	a.HandDown(x)
	resp, err := base.RoundTrip(&x.req)
	a.Adopt(func(inner loop.Inner) bool { return x.answeredBy(inner, resp, err) })
	if x.err = err; err != nil {
		noReply(result, w, err)
		w.end()
		return nil
	}
	w.watch(resp)
	return resp
}

// Match finds this exchange's request in inner, if middleware has only added headers or the start
// of a path. A model call with the same prompt and no other cap is alike.
func (x *exchange) Match(inner *loop.Target) loop.Match {
	r, own := requestOf(inner), x.attempt.Target
	switch {
	case r == nil:
		return loop.Other
	case x.sameAddress(r.origin) && x.sameBody(r, inner.Body):
		return loop.Same
	case own.Model == "", inner.Model == "", own.Cap != inner.Cap && own.Cap != 0:
		return loop.Other
	case bytes.Contains(inner.Body, promptSample(x.data, own.Model)):
		return loop.Alike
	}
	return loop.Other
}

func (x *exchange) sameBody(r *request, data []byte) bool {
	if x.req.Body == nil || x.req.Body == http.NoBody {
		return r.body.whole && len(data) == 0 && r.origin.URL.RawQuery == x.req.URL.RawQuery
	}
	return sameReader(x.req.Body, r.origin.Body) || len(x.data) > 0 && bytes.Equal(x.data, data)
}

// promptSample returns the start of the longest text in a JSON body, other than its names and its model.
func promptSample(body []byte, model string) (sample []byte) {
	const enough = 64
	for quoted := false; len(body) > 0; quoted = !quoted {
		var text []byte
		text, body, _ = bytes.Cut(body, []byte(`"`))
		isValue := quoted && !bytes.HasPrefix(body, []byte(":")) && string(text) != model
		if bytes.HasSuffix(text, []byte(`\`)) {
			quoted = !quoted // the string goes on
		}
		if isValue && len(text) > len(sample) {
			sample = text
		}
	}
	return sample[:min(len(sample), enough)]
}

func (x *exchange) sameAddress(req *http.Request) bool {
	own, other := x.req.URL, req.URL
	samePath := other.Path == own.Path || len(own.Path) > 1 && strings.HasSuffix(other.Path, own.Path)
	return samePath && other.Host == own.Host && req.Method == x.req.Method
}

func sameReader(a, b io.ReadCloser) bool { return reflect.ValueOf(a).Comparable() && a == b }

// answeredBy reports whether the base has returned the response of a call inside the attempt, or the
// stop of one that is like this exchange's own.
func (x *exchange) answeredBy(inner loop.Inner, resp *http.Response, err error) bool {
	r := requestOf(inner.Target)
	switch {
	case r == nil:
		return false
	case err == nil:
		return resp.Request == r.origin
	}
	alike := x.sameAddress(r.origin) || inner.Target.Model != "" && x.attempt.Target.Model != ""
	return alike && inner.Stop != nil && errors.Is(err, inner.Stop.Blocker)
}

// Relays reports false: a stream goes to the caller as the inner transport gives it.
func (*exchange) Relays() bool { return false }

// Discard frees a response that the caller will not see.
func (x *exchange) Discard() {
	if x.resp != nil {
		_ = x.resp.Body.Close() // it is unwanted
		x.resp = nil
	}
}

package classify

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"syscall"
	"testing"
	"time"
)

// These have the shapes of SDKs' errors.
type (
	stainlessError struct {
		StatusCode int
		Response   *http.Response
		raw        string
	}
	googleError struct {
		Code    int
		Message string
		Details []map[string]any
	}
	goOpenAIError struct {
		Code           any
		Message, Type  string
		HTTPStatusCode int
	}
	smithyError   struct{ code string }
	responseError struct {
		Response *struct{ *http.Response }
		err      error
	}
	llmsError struct {
		Code, Message, Provider string
		Details                 map[string]any
		Cause                   error
	}
	hintError time.Duration
	appError  struct{ Code int }
	loopError struct{ next error }
)

func (e *stainlessError) Error() string       { return "API error" }
func (e *stainlessError) RawJSON() string     { return e.raw }
func (e googleError) Error() string           { return e.Message }
func (e *goOpenAIError) Error() string        { return e.Message }
func (e smithyError) Error() string           { return "api error" }
func (e smithyError) ErrorCode() string       { return e.code }
func (e smithyError) ErrorMessage() string    { return "no" }
func (e *responseError) Error() string        { return "response error" }
func (e *responseError) HTTPStatusCode() int  { return e.Response.StatusCode }
func (e *responseError) Unwrap() error        { return e.err }
func (e *llmsError) Error() string            { return e.Provider + ": " + e.Message }
func (e *llmsError) Unwrap() error            { return e.Cause }
func (e hintError) Error() string             { return "not now" }
func (e hintError) RetryAfter() time.Duration { return time.Duration(e) }
func (e appError) Error() string              { return "no such order" }
func (e *loopError) Error() string            { return e.next.Error() }
func (e *loopError) Unwrap() error            { return e.next }

const quotaStop = "retrywise: quota: m has used its quota; ready at 2026-04-08T13:00:00Z; run again then [stop=terminal class=quota attempts=1]"

func TestGoError(t *testing.T) {
	after5 := &http.Response{StatusCode: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {"5"}}}
	daily := []map[string]any{{"violations": []any{map[string]any{"quotaId": "RequestsPerDay", "quotaValue": "9"}}}}
	outage, refused := errors.New("HTTP 503"), &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
	for name, c := range map[string]struct {
		err    error
		class  Class
		status int
		wait   time.Duration
	}{
		"headers":             {&stainlessError{StatusCode: 429, Response: after5}, Throttled, 429, 5 * time.Second},
		"body":                {&stainlessError{StatusCode: 429, raw: `{"code":"insufficient_quota"}`}, Billing, 429, unknown},
		"body of a stream":    {&stainlessError{StatusCode: 200, raw: `{"error":{"type":"overloaded_error"}}`}, Unavailable, 0, unknown},
		"details":             {googleError{429, "no", daily}, Quota, 429, 19 * time.Hour},
		"no status kept":      {googleError{0, "All workers are busy", nil}, Unavailable, 0, unknown},
		"details as text":     {fmt.Errorf("Error 429, Message: no, Details: %v", daily), Quota, 429, 19 * time.Hour},
		"fields":              {&goOpenAIError{Code: "context_length_exceeded", HTTPStatusCode: 400}, TooLarge, 400, unknown},
		"fields of a stream":  {&goOpenAIError{Type: "server_error"}, Unavailable, 0, unknown},
		"smithy":              {&responseError{&struct{ *http.Response }{after5}, smithyError{"ModelNotReadyException"}}, Unavailable, 429, 5 * time.Second},
		"smithy stream":       {smithyError{"ThrottlingException"}, Throttled, 0, unknown},
		"smithy, no reply":    {&responseError{err: refused}, Unavailable, 0, unknown},
		"llms code":           {&llmsError{"rate_limit", "no", "p", nil, nil}, Throttled, 0, unknown},
		"llms quota":          {&llmsError{"quota_exceeded", "no", "p", nil, nil}, Quota, 0, unknown},
		"llms wrong guess":    {&llmsError{"rate_limit", "Rate limit exceeded", "p", nil, errors.New("unexpected status code: 400: no order 4290")}, Invalid, 400, unknown},
		"llms dead quota":     {&llmsError{"rate_limit", "no", "p", nil, errors.New("status code: 429: You exceeded your current quota")}, Billing, 429, unknown},
		"Ollama is busy":      {errors.New("server busy, please try again.  maximum pending requests exceeded"), Unavailable, 503, unknown},
		"gRPC":                {errors.New("rpc error: code = Unavailable desc = no"), Unavailable, 0, unknown},
		"a status's name":     {errors.New("fetch: Bad Gateway"), Unavailable, 0, unknown},
		"hint alone":          {hintError(time.Second), Throttled, 0, time.Second},
		"hostile hint":        {hintError(-1), "", 0, unknown},
		"text with a wait":    {errors.New("status 429: try again in 2s"), Throttled, 429, 2 * time.Second},
		"envelope in text":    {errors.New(`error while streaming: {"type":"server_error","message":"no"}`), Unavailable, 0, unknown},
		"blocker as text":     {&goOpenAIError{Message: quotaStop, HTTPStatusCode: 400}, Quota, 0, time.Hour},
		"deadline":            {context.DeadlineExceeded, Unavailable, 0, unknown},
		"cancelled":           {&url.Error{Op: "Get", Err: context.Canceled}, "", 0, unknown},
		"flattened network":   {errors.New(refused.Error()), Unavailable, 0, unknown},
		"missing file":        {&fs.PathError{Op: "open", Err: syscall.ENOENT}, "", 0, unknown},
		"end of file":         {io.EOF, "", 0, unknown},
		"bad URL":             {&url.Error{Op: "parse", Err: errors.New("no")}, "", 0, unknown},
		"an app's own code":   {appError{503}, "", 0, unknown},
		"joined, permanent":   {errors.Join(outage, errors.New("HTTP 401")), Auth, 401, unknown},
		"joined, latest wait": {errors.Join(hintError(time.Second), hintError(time.Minute), outage), Throttled, 0, time.Minute},
		"joined, label":       {fmt.Errorf("%w: %w", errors.New("sync failed"), outage), Unavailable, 503, unknown},
		"joined, cancelled":   {errors.Join(outage, context.Canceled), "", 0, unknown},
	} {
		for _, err := range []error{c.err, fmt.Errorf("step: %w", c.err)} {
			if f := (Classifier{}).GoError(err, noon); f.Class != c.class || f.Status != c.status || waitOf(f) != c.wait {
				t.Errorf("%s: got %+v, want %s, status %d, wait %v", name, f, c.class, c.status, c.wait)
			}
		}
	}
}

func TestStatusInErrorText(t *testing.T) {
	for text, want := range map[string]int{
		"status 429": 429, "HTTP 503": 503, "HTTP/1.1 502": 502, "429 Too Many Requests": 429, "got 503 service unavailable": 503,
		"unexpected status code: 429": 429, "server returned 503": 503, "request failed with 500: no": 500, "StatusCode: 408, no": 408,
		"googleapi: Error 403: no": 403, "anthropic: 529 busy": 529, "GET /a: 404 Not Found": 404, "upstream error (502)": 502,
		"GET https://a.example/404: 502  []": 502, `POST "https://a.example": 529 <nil>`: 529,
		"status code: 500": 500, "HTTP 500": 500, "500 Internal Server Error": 500, "Error 500, Message: no": 500, "returned 503": 503,
		`POST "https://a.example/v1": 500`: 500, "tool answered 503": 503, "got 502 from the gateway": 502, `{"status":503}`: 503,
		"expected 200, got 500": 500, "got 503, want 200": 503, "want 2xx but got 502": 502, "bad status: expected OK, got 503": 503,
		"rate limit: got 429": 429, "got 401: the key must be set": 401, "max retries reached: server returned 503": 503,

		"refund of 500 exceeds the order total": 0, "order 429 not found": 0, "amount: 500": 0, "row 503": 0, "invoice #502: no payer": 0,
		"quantity must be at most 100, got 500": 0, "got 500, want 12": 0, "expected 3 rows, got 503": 0, "expected 200 rows, got 500": 0,
		"amount mismatch: received 500": 0, "got 429 (max 100)": 0, "refund failed: $500": 0, "error: 500 items failed": 0,
		"Order 4290 not found": 0, "order 503 not found": 0, "order 404 not found": 0, "query returned 503 rows": 0, "took 500ms": 0,
		"status 429.5": 0, "exit status 503": 0, "smtp status 550": 0, "listen on :443": 0, "line 502: bad token": 0, "500 items failed": 0,
		"limit must be positive": 0, "invalid timeout": 0, "the room is unavailable, try again in 5 minutes": 0,
		"credit limit exceeded": 0, "expected 200, got 500 items": 0, "the queue is full": 0,
	} {
		if f := (Classifier{}).GoError(errors.New(text), noon); f.Status != want || want == 0 && f != (Failure{}) {
			t.Errorf("%s: got %+v, want status %d", text, f, want)
		}
		if got := NamedStatus(errors.New(text)); got != want {
			t.Errorf("NamedStatus(%s) = %d, want %d", text, got, want)
		}
	}
}

func TestNamedStatus(t *testing.T) {
	for name, c := range map[string]struct {
		err  error
		want int
	}{
		"a field":               {&stainlessError{StatusCode: 500}, 500},
		"Google's code":         {googleError{Code: 429}, 429},
		"a stream's error":      {&stainlessError{StatusCode: 200, raw: `{"error":{"code":503}}`}, 503},
		"an app's own code":     {appError{503}, 0},
		"hidden by a wrapper":   {&responseError{err: errors.New("HTTP 502")}, 502},
		"beside a cancellation": {errors.Join(context.Canceled, &goOpenAIError{HTTPStatusCode: 503}), 503},
		"before a timeout":      {fmt.Errorf("HTTP 503, and then %w", context.DeadlineExceeded), 503},
		"a port":                {errors.New("dial tcp 127.0.0.1:503: connection refused"), 0},
	} {
		if got := NamedStatus(fmt.Errorf("step: %w", c.err)); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

func TestBrokenErrorsAreHarmless(t *testing.T) {
	loop, fork := &loopError{}, &loopError{}
	loop.next, fork.next = loop, errors.Join(fork, fork)
	for i, err := range []error{
		nil, (*stainlessError)(nil), (*url.Error)(nil), &responseError{}, &loopError{}, &loopError{(*url.Error)(nil)}, loop, fork,
	} {
		if f := (Classifier{}).GoError(err, noon); f != (Failure{}) {
			t.Errorf("error %d: got %+v", i, f)
		}
		if _, ok := FindStopLine(err); ok {
			t.Errorf("error %d is a stop", i)
		}
		if status := NamedStatus(err); status != 0 {
			t.Errorf("error %d names status %d", i, status)
		}
		if (Classifier{}).Network(err).Unsent {
			t.Errorf("error %d is unsent", i)
		}
	}
	details := map[string]any{}
	details["self"] = details
	if f := (Classifier{}).GoError(googleError{503, "no", []map[string]any{details}}, noon); f.Class != Unavailable {
		t.Errorf("cyclic details: got %+v", f)
	}
}

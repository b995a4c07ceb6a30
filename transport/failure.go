package transport

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/retrywise-go/retrywise/internal/blame"
	"github.com/retrywise-go/retrywise/internal/loop"
	"github.com/retrywise-go/retrywise/internal/redact"
	"github.com/retrywise-go/retrywise/internal/wire"
	"github.com/retrywise-go/retrywise/internal/writes"
	"github.com/retrywise-go/retrywise/policy"
)

// noReply fills r for an attempt that got no response.
func noReply(r *loop.Result, w *watchdog, err error) {
	r.Failure, r.Err = policy.NetworkFailure(err), withoutEOF(err)
	switch {
	case w.bit():
		r.Failure, r.Err = policy.Failure{Class: policy.Unavailable, Rule: "timeout", Silent: true}, errSilent
	case w.ctx.Err() != nil || !r.Failed():
		r.Failure = policy.Failure{Class: policy.Unavailable, Rule: "interrupted", Unsent: r.Failure.Unsent}
	}
}

// unsendable fills r for an attempt whose request could not be made.
func unsendable(r *loop.Result, err error) {
	r.Failure, r.Err = policy.Failure{Class: policy.Invalid, Rule: "body cannot be rewound", Unsent: true}, err
}

// withoutEOF keeps io.EOF out of a stop's causes, since clients take it for the end of a stream.
func withoutEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return fmt.Errorf("%s: %w", err.Error(), io.ErrUnexpectedEOF)
	}
	return err
}

// effectOf gives the effect of a request that changes state.
func effectOf(req *http.Request) writes.Effect {
	if idempotencyKey(req) != "" {
		return writes.Keyed
	}
	return writes.Request
}

func idempotencyKey(req *http.Request) string {
	for name, values := range req.Header { // some clients do not make their names canonical
		isKey := strings.EqualFold(name, "Idempotency-Key") || strings.EqualFold(name, "X-Idempotency-Key")
		if isKey && len(values) > 0 && values[0] != "" {
			return values[0]
		}
	}
	return ""
}

// judgeWrite says whether a failed request may be repeated, and whether it may have changed state.
// resp may be nil.
func judgeWrite(r *loop.Result, effect writes.Effect, resp *http.Response) {
	r.Judge(effect.After(fate(&r.Failure, resp)))
}

func fate(f *policy.Failure, resp *http.Response) writes.Fate {
	status := 0
	if resp != nil {
		status = resp.StatusCode
	}
	rejection := status/100 == 4 || status == http.StatusNotImplemented
	switch {
	case f.Unsent, status == http.StatusTooManyRequests:
		return writes.Refused
	case status == http.StatusServiceUnavailable && resp.Header.Get("Retry-After") != "":
		return writes.Refused
	case status == http.StatusServiceUnavailable:
		return writes.Overloaded
	case rejection && !f.Class.Transient():
		return writes.Rejected
	}
	return writes.Lost
}

// quote returns what a task needs in order to recognise this error reply in a client's error, or nil
// outside any task.
func quote(ctx context.Context, req *http.Request, request, reply []byte) *blame.Quote {
	if loop.PositionOf(ctx).Scope == nil {
		return nil
	}
	var message string
	for _, r := range gjson.GetManyBytes(reply, "error.message", "0.error.message", "message", "error") {
		message = cmp.Or(message, r.Str)
	}
	return &blame.Quote{Message: message, Private: redact.Quotes(reply, request, wire.Secrets(req))}
}

package transport

import (
	"net/http"

	"github.com/retrywise-go/retrywise/internal/loop"
)

// enter lets another target race the exchange, whose watchdog has started, if it changes nothing.
func (x *modelExchange) enter() {
	c := x.target.call
	if !c.info.Write && c.own.body.whole {
		terms := loop.Terms{After: c.options.HedgeAfter, Timeout: c.options.FirstOutputTimeout, Silences: &c.transport.silences}
		x.entry = x.watchdog.attempt.Enter(terms, &x.watchdog)
	}
}

// Cancel ends the attempt, which has lost a race.
func (w *watchdog) Cancel(cause error) {
	w.cancel(cause)
	w.closeBody()
}

// accepts reports whether a whole reply passes the caller's check, and wins any race. Otherwise the
// attempt fails.
func (x *modelExchange) accepts(h http.Header, body []byte, r *loop.Result) bool {
	if check := x.options().CheckReply; check != nil && !x.info().Format.Embedding() {
		_, text := x.info().ToolCalls(h, body)
		ctx := With(loop.Beside(x.target.origin.Context(), x.attempt), unchecked)
		if err := check(ctx, Reply{Model: x.target.Model, Text: string(text), Header: h, Body: body}); err != nil {
			r.Reject(err)
			return false
		}
	}
	// A rival gets only what the budget has free, and must not win with an answer that this has cut.
	if x.entry != nil && !x.entry.Won() && x.attempt.CutByBudget(r) {
		return false
	}
	if !x.entry.Win() {
		r.Lose()
	}
	return !r.Failed()
}

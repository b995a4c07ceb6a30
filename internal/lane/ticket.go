package lane

import (
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/policy"
)

// A Ticket is leave to send one attempt. It may be moved, but only one copy may be used, by one
// goroutine at a time. The methods of the zero Ticket, and of one that has ended, do nothing.
//
// Tickets share nothing but their lane, so one call may hold several at once.
type Ticket struct {
	lane       *lane
	store      pace.Store
	number     uint64 // its place among the lane's attempts
	sent       time.Time
	input, cap int64
	charged    int64 // tokens taken from the set limit
	drawn      bool  // a Pacer has charged it too
	probe      bool  // it tests a closed lane
	retry      bool
	mayReturn  bool // if it fails, the call may come back on its last attempt
	reported   bool
	refused    bool // the provider did no work
}

// A Result is an attempt's fate.
type Result struct {
	// Now is the present time, if the caller has just read it.
	Now time.Time
	// Failure is zero for a success.
	Failure policy.Failure
	// Request is a hash of the request, set on failures. It tells an outage from one bad request.
	Request uint64
	// Limits is what the reply said about the provider's limits.
	Limits Observed
}

// A Hold is a pause of a whole lane. The zero Hold is none.
type Hold struct {
	// Until is when the lane next lets an attempt go.
	Until time.Time
	// Closed says that calls stop meanwhile, because of a quota or billing, rather than wait.
	Closed bool
}

// Report tells the lane the attempt's fate, as soon as it is known: for a stream, at its first
// output. It returns the hold that this began or extended, if any. Only the first Report counts.
func (t *Ticket) Report(r Result) Hold {
	l := t.lane
	if l == nil || t.reported {
		return Hold{}
	}
	if r.Now.IsZero() {
		r.Now = time.Now()
	}
	f := &r.Failure
	noOutput := f.Class != "" && f.Class != policy.Truncated
	t.reported, t.refused = true, noOutput && (f.Status != 0 || f.Unsent)

	l.mu.Lock()
	now := l.advance(r.Now)
	l.rates.observe(t, &r.Limits)
	var h Hold
	switch {
	case f.Class == "":
		l.health.succeeded(t)
	case f.Narrow:
	case f.Class == policy.Throttled:
		h = l.health.throttled(t, f, l.rates.throttled(t, f, now), now)
	case f.Class == policy.Unavailable:
		h = l.health.failed(t, &r, now)
	case f.Class == policy.Quota, f.Class == policy.Billing:
		l.rates.forecast = nil // the closure has the last word, and no header may come to correct a forecast
		h = l.health.close(t, f, now)
	}
	if f.Class != "" {
		l.retries.cause = f.Class
		l.health.endProbe(t, now)
		l.turnAway(now)
	}
	l.dispatch(now)
	l.unlockAndSave(t.store)

	if f.Class == policy.Throttled && !h.Until.IsZero() {
		l.tell(t.store, pace.Draw{Hold: seconds(h.Until.Sub(now).Seconds())})
	}
	return h
}

// Done ends the attempt, whether or not it was reported. It frees its place in flight and, if
// the usage is known, corrects its tokens as the provider does.
func (t *Ticket) Done(used budget.Usage, known bool) {
	l := t.lane
	if l == nil {
		return
	}
	t.lane = nil
	l.mu.Lock()
	l.inFlight--
	var extra int64
	countsTokens := l.rates.set.tokens != nil || l.rates.named != nil
	if countsTokens && (known || t.refused) {
		extra = l.rates.tokensUsed(t, used) - t.charged
	}
	// The lane's clock is as recent as the Report. It is read again only where it matters.
	now := l.now
	if !t.reported || l.queue.len > 0 || l.rates.forecast != nil {
		now = l.advance(time.Now())
	}
	if !t.reported {
		l.rates.heard(t, true)
		l.health.endProbe(t, now)
	}
	if extra != 0 {
		l.rates.correct(t, extra, now)
	}
	if l.rates.forecast != nil && known && !t.refused {
		l.rates.forecast.finished(loadOf(t.input, t.cap), used, now)
	}
	l.dispatch(now)
	l.unlockAndSave(t.store)

	if t.drawn && extra != 0 {
		l.tell(t.store, drawFor(l.rates.set.limits, 0, extra, true))
	}
}

// Unused ends an attempt that was never sent, in place of [Ticket.Done], and returns all that it
// took.
func (t *Ticket) Unused() {
	l := t.lane
	if l == nil {
		return
	}
	l.mu.Lock()
	now := l.advance(time.Now())
	l.takeBack(t, now)
	l.dispatch(now)
	l.unlockAndSave(t.store)

	if t.drawn {
		l.tell(t.store, drawFor(l.rates.set.limits, -1, -t.charged, true))
	}
}

func (l *lane) takeBack(t *Ticket, now time.Time) {
	t.lane = nil
	l.inFlight--
	if !t.reported {
		l.rates.heard(t, false)
	}
	l.health.endProbe(t, now)
	l.rates.correct(t, -t.charged, now)
	l.rates.set.returnRequest(t.sent, now)
	if l.health.outage.isProbing() && t.number == l.sent {
		l.health.outage.nextProbe = now
	}
}

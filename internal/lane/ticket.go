package lane

import (
	"context"
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/learn"
	"github.com/retrywise-go/retrywise/internal/ratelimit"
	"github.com/retrywise-go/retrywise/internal/span"
	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/policy"
)

// A Ticket is leave to send one attempt. It may be moved, but only one copy may be used, by one
// goroutine at a time. The methods of the zero Ticket, and of one that has ended, do nothing.
//
// Tickets share nothing but their lane, so one call may hold several at once.
type Ticket struct {
	ratelimit.Charge
	lane     *lane
	store    pace.Store
	callers  *Callers
	mark     learn.Mark
	left     time.Duration // until its call's deadline, when it was sent
	timeout  time.Duration // that its call began with
	drawn    bool          // a Pacer has charged it too
	tallied  bool          // a store has counted it for the day
	probe    bool          // it tests a closed lane
	retry    bool
	hurried  bool
	reported bool
	refused  bool // the provider did no work
}

// A Result is an attempt's fate.
type Result struct {
	// Now is the present time.
	Now time.Time
	// Failure is zero for a success.
	Failure policy.Failure
	// Request is a hash of the request, set on failures. It tells an outage from one bad request.
	Request uint64
	// Limits is what the reply said about the provider's limits.
	Limits ratelimit.Observed
}

// Report tells the lane the attempt's fate, as soon as it is known: for a stream, at its first
// output. If that begins or extends a pause of the whole lane, it returns when the lane next lets
// an attempt go. Only the first Report counts.
func (t *Ticket) Report(r *Result) (heldUntil time.Time) {
	l, f := t.lane, &r.Failure
	if l == nil || t.reported {
		return heldUntil
	}
	noOutput := f.Class != "" && f.Class != policy.Truncated
	l.mu.Lock()
	defer l.mu.Unlock()
	l.now = span.Later(l.now, r.Now)
	t.hear(&r.Limits, noOutput && (f.Status != 0 || f.Unsent))
	if f.Class == "" {
		l.health.succeeded(t)
	} else {
		heldUntil = l.health.failed(t, r)
		t.settle(f.Narrow)
	}
	l.dispatchAll()
	l.link.save(context.Background(), t.store)
	if f.Class == policy.Throttled && heldUntil.After(l.now) {
		l.link.draw(context.Background(), t.store, pace.Draw{Hold: span.Seconds(heldUntil.Sub(l.now).Seconds())})
	}
	return heldUntil
}

// hear notes that t's fate is known, or never will be.
func (t *Ticket) hear(seen *ratelimit.Observed, refused bool) {
	t.reported, t.refused = true, refused
	if refused {
		t.lane.learned.Rejected()
	}
	t.lane.rates.Hear(&t.Charge, seen, refused, t.lane.now)
}

// settle tells the learners that t was not throttled, unless they know better, or that its fate is
// moot. If t was a probe that has shown nothing, another may go.
func (t *Ticket) settle(moot bool) {
	t.lane.learned.Settle(t.mark, moot)
	if t.probe {
		t.probe = false
		t.lane.health.repeatProbe()
	}
}

// Done ends the attempt, whether or not it was reported. It frees its place in flight and, if
// the usage is known, corrects its tokens as the provider does.
func (t *Ticket) Done(used budget.Usage, known bool) { t.end(&used, known) }

// Unused ends an attempt that was never sent, in place of [Ticket.Done], and returns all that it took.
func (t *Ticket) Unused() { t.end(nil, false) }

func (t *Ticket) end(used *budget.Usage, known bool) {
	l := t.lane
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	requests, tokens := t.release(used, known)
	l.dispatchAll()
	l.link.save(context.Background(), t.store)
	if changed := requests != 0 || tokens != 0 && l.rates.Limits.TokensPerMinute > 0; changed && t.drawn {
		l.link.draw(context.Background(), t.store, l.rates.Draw(requests, tokens, true))
	}
}

// release ends t, which was never sent if used is nil, and returns how that changes its charges.
func (t *Ticket) release(used *budget.Usage, known bool) (requests, tokens int64) {
	l := t.lane
	if l.link != nil && l.link.places[t.mark.Number] != nil {
		l.link.places[t.mark.Number]()
	}
	// The lane's clock is as recent as the Report. It is read again only where it matters.
	if waiting := l.queue.len()+len(l.account.waiting) > 0; waiting || t.left != span.Forever || !t.reported {
		l.now = span.Later(l.now, time.Now())
	}
	// A success is settled only here, or the next attempt would seem to be admitted beside it.
	t.settle(!t.reported && !known) // a refusal may have been on its way
	if !t.reported {
		t.hear(&ratelimit.Observed{}, used == nil)
	}
	l.inFlight--
	if !t.refused {
		if t.timeout > 0 {
			t.callers.replied(t.timeout, l.now)
		}
		l.learned.Replied(l.now)
		l.backlog.replied(t, known)
	}
	l.health.ended(t, used != nil)
	t.lane = nil
	switch {
	case used == nil:
		requests, tokens = -1, -t.Tokens
		if t.tallied {
			l.link.credit++
		}
	case known, t.refused:
		tokens = l.rates.Excess(&t.Charge, used, t.refused)
	}
	l.rates.Adjust(&t.Charge, requests, tokens, l.now)
	return requests, tokens
}

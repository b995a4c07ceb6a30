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
	lane                *lane
	store               pace.Store
	number, jointNumber uint64 // its place among the attempts of the lane, and of the account
	sent                time.Time
	input, cap          int32
	charged             int64 // tokens taken from the set limit
	drawn               bool  // a Pacer has charged it too
	tallied             bool  // a store has counted it for the day
	probe               bool  // it tests a closed lane
	timed               bool  // the call has a deadline
	retry               bool
	reported            bool
	refused             bool // the provider did no work
}

func (t *Ticket) load() load { return loadOf(int64(t.input), int64(t.cap)) }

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
	now := later(l.now, r.Now)
	if t.refused {
		l.refusedOpen++
		l.account.refusedOpen++
	}
	l.rates.observe(t, &r.Limits, now)
	var h Hold
	switch {
	case f.Class == "":
		l.health.succeeded(t)
	case f.Narrow:
	case f.Class == policy.Throttled:
		h = t.throttled(*f, now)
	case f.Class == policy.Unavailable:
		h = l.health.failed(t, &r, now)
	case f.Class == policy.Quota, f.Class == policy.Billing:
		l.rates.forecast = nil // the closure has the last word, and no header may come to correct a forecast
		h = l.health.close(t, f, now)
	}
	t.settled(f.Narrow)
	if now = l.advance(now); f.Class != "" {
		l.retries.cause = f.Class
		l.health.endProbe(t, now)
	}
	if h != (Hold{}) || l.health.state(now) == pace.Down {
		l.turnAway(now)
	}
	l.dispatchAll(now)
	l.unlockAndSave(t.store)

	if f.Class == policy.Throttled && !h.Until.IsZero() {
		l.tell(t.store, pace.Draw{Hold: seconds(h.Until.Sub(now).Seconds())})
	}
	return h
}

// throttled learns from the throttle that t met, and returns the hold if that makes it longer.
func (t *Ticket) throttled(f policy.Failure, now time.Time) Hold {
	l := t.lane
	if t.probe {
		l.health.reopen(t) // a provider with no quota left would have said so
	}
	n, before := l.health.learnFrom(t), l.health.heldUntil()
	v := verdict{sent: t.sent, level: l.level(), refusal: &f, lane: l}
	n.refused(t.number, v, now)
	l.account.refused(t, v, now)
	if n.advance(now, true); n.hold.tests > 1 && now.Sub(n.hold.since) >= l.config.MaxWait {
		l.health.giveUp(&f, now)
	}
	if !n.hold.until.After(later(before, now)) {
		return Hold{}
	}
	return Hold{Until: n.hold.until}
}

// settled tells the learners that t was not throttled, unless they know better, or that its fate is moot.
func (t *Ticket) settled(moot bool) {
	t.lane.health.learner.settled(t.number, moot)
	t.lane.account.learner.settled(t.jointNumber, moot)
}

// Done ends the attempt, whether or not it was reported. It frees its place in flight and, if
// the usage is known, corrects its tokens as the provider does.
func (t *Ticket) Done(used budget.Usage, known bool) {
	l := t.lane
	if l == nil {
		return
	}
	l.mu.Lock()
	t.leavePlace()
	t.release()
	var extra int64
	if l.rates.set.tokens != nil && (known || t.refused) {
		extra = l.rates.tokensUsed(t, used) - t.charged
	}
	// The lane's clock is as recent as the Report. It is read again only where it matters.
	now := l.now
	if waiting := l.queue.len+len(l.account.waiting) > 0; waiting || t.timed || !t.reported {
		now = l.advance(time.Now())
	}
	if !t.refused {
		l.backlog.replies.add(replySpan, now.Sub(t.sent))
	}
	if !t.reported {
		t.settled(!known) // a refusal may have been on its way
		l.rates.observe(t, &Observed{}, now)
		l.health.endProbe(t, now)
	}
	if t.lane = nil; extra != 0 {
		l.rates.set.correct(extra, t.sent, now)
	}
	if l.rates.forecast != nil && known && !t.refused {
		l.rates.forecast.finished(t.load(), used)
	}
	l.dispatchAll(now)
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
	t.leavePlace()
	now := l.advance(time.Now())
	t.takeBack(now)
	l.dispatchAll(now)
	l.unlockAndSave(t.store)

	if t.drawn {
		l.tell(t.store, drawFor(l.rates.set.limits, -1, -t.charged, true))
	}
}

// release frees t's place in flight.
func (t *Ticket) release() {
	l := t.lane
	for _, count := range [...]*traffic{&l.traffic, &l.account.traffic} {
		if count.inFlight--; t.refused {
			count.refusedOpen--
		}
	}
	if l.health.probing == t.number {
		l.health.probing = 0
	}
}

func (t *Ticket) takeBack(now time.Time) {
	l := t.lane
	t.release()
	if t.refused = true; !t.reported {
		l.rates.observe(t, &Observed{}, now)
	}
	l.health.endProbe(t, now)
	l.rates.set.correct(-t.charged, t.sent, now)
	t.settled(true)
	t.lane = nil
	l.rates.set.returnRequest(t.sent, now)
	if t.tallied {
		l.link.tally.credit, l.rates.set.spentUntil = l.link.tally.credit+1, time.Time{}
	}
	if l.health.outage.isProbing() && t.number == l.sent {
		l.health.outage.nextProbe = now
	}
}

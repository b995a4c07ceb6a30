package lane

import (
	"cmp"
	"context"
	"time"

	"github.com/retrywise-go/retrywise/internal/fair"
	"github.com/retrywise-go/retrywise/internal/ratelimit"
	"github.com/retrywise-go/retrywise/internal/span"
	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/policy"
)

// A Request asks to send one attempt. Only Key and Now are required.
type Request struct {
	Key pace.Key
	// Now is the present time.
	Now time.Time
	// Input is the estimated input in tokens, and Cap the output cap, or 0 if there is none.
	Input, Cap int64
	// Party is the call's tenant and priority. Waiting parties take turns.
	Party fair.Party
	// Turn names the root task, or is 0 outside any task. The waiting tasks of one party take turns.
	Turn uint64
	// Attempt counts the call's attempts from 1.
	Attempt int
	// Last says that one more throttle or outage would end the call.
	Last bool
	// Nested says that the call is made from inside an attempt that is in flight, which may hold
	// the very place that the call would wait for. It is not held back by the cap on attempts in
	// flight, nor by waiters who wait only for that cap. Rates and holds still apply, and it counts
	// as in flight once it is sent.
	Nested bool
	// NestedInAccount says the same of an attempt for any model of the account, and passes only learned caps.
	NestedInAccount bool
	// Deadline, if set, is when the reply must have ended.
	Deadline time.Time
	// Began is when the call did, if its caller can cancel it. See [Lanes.HungUp].
	Began time.Time
	// Patience, if set, says that the call can go elsewhere. It stops with [policy.StopWait]
	// rather than wait past this time for a hold, or for a limit that was learned. It still waits
	// its turn under the limits that the user set.
	Patience time.Time
	// Patient, if set, gives Patience. It is asked without locks, and not at all if the call can be sent at once.
	Patient interface{ Patience() time.Time }
	// Store is used when [Config.Store] is nil.
	Store pace.Store
	// OnWait, if set, is called once, without locks, if the call must wait. The time is an
	// estimate, and held tells a hold from a queue.
	OnWait func(until time.Time, held bool)

	presumed bool // its Deadline is a guess at when its caller hangs up
	hurry    int  // from 0, for a call that has as much time as any
}

// announce calls OnWait, unless it has been called.
func (d *Request) announce(until time.Time, held bool) {
	if onWait := d.OnWait; onWait != nil {
		d.OnWait = nil
		onWait(until, held)
	}
}

// left returns the time until d's deadline, which is forever if it has none.
func (d *Request) left(now time.Time) time.Duration {
	if d.Deadline.IsZero() {
		return span.Forever
	}
	return d.Deadline.Sub(now)
}

// Admit waits until the attempt may be sent. The caller must then call [Ticket.Done] or
// [Ticket.Unused].
//
// The error is ctx's, or a new [policy.Blocker] without Op and Attempts. A call stops at once if
// its lane is closed, or if a wait is known to pass its Deadline, or a hold to pass MaxWait.
// Under a backlog it also stops once too little time is left for the reply.
func (ls *Lanes) Admit(ctx context.Context, r Request) (t Ticket, err error) {
	if err := ctx.Err(); err != nil {
		return t, err
	}
	r.Store, r.Input, r.Cap = cmp.Or(ls.config.Store, r.Store), ratelimit.Bounded(r.Input), ratelimit.Bounded(r.Cap)
	r.Last, r.NestedInAccount = r.Last && r.Attempt > 1, r.Nested || r.NestedInAccount
	var counted, again bool
	for stated := r.Deadline; ; r.Now = time.Now() {
		l := ls.lock(&r.Key, r.Now)
		if r.Store != nil {
			l.refresh(ctx, r.Store)
		}
		l.backlog.rank(&r)
		l.account.hangUps.presume(&r, l.now)
		stop := l.refusal(&r)
		free := stop == nil && l.queue.len() == 0 && l.delay(&r) == 0
		if !free && r.Patient != nil {
			l.mu.Unlock()
			r.Patience, r.Patient = r.Patient.Patience(), nil
			continue
		}
		if !counted {
			stop, counted = l.arrive(&r, stop), true
		}
		if stop == nil && !again && !free {
			stop = cmp.Or(l.impatientStop(&r, &r), l.backlog.shedNewcomer(&r))
		}
		switch {
		case stop != nil:
			l.mu.Unlock()
			err = stop
		case free:
			l.grant(&r, &t)
			l.mu.Unlock()
		default:
			t, err = l.wait(ctx, &r, again)
		}
		if err == nil && (r.Store == nil || t.confirm(ctx, r.Store, r.Nested)) {
			return t, nil
		}
		again = err == nil
		if ready, guess := r.overruled(err); guess {
			err = l.park(ctx, &r, ready, stated)
		}
		if err != nil {
			return t, err
		}
	}
}

// arrive notes d, whose stop so far may be nil. It returns that, unless RetryRatio stops a call that might have been sent.
func (l *lane) arrive(d *Request, stop *policy.Blocker) *policy.Blocker {
	l.backlog.size.Add(sizeSpan, float64(d.Input+d.Cap))
	if d.Attempt <= 1 {
		l.account.rush = l.account.rush.arrived(l.now)
	}
	if stop != nil && !d.presumed {
		return stop
	}
	return cmp.Or(l.countCall(d), stop)
}

// wait queues d until it is decided. It unlocks the lane. A call that comes again has had its
// turn, only to be sent back by the store, and keeps its place.
func (l *lane) wait(ctx context.Context, d *Request, again bool) (Ticket, error) {
	until, _ := l.backlog.turn(d)
	// The waiter takes no pointer from the request, so that a call that does not wait allocates nothing.
	w := &waiter{decided: make(chan struct{})}
	w.Now, w.Input, w.Cap, w.Party, w.Turn, w.Attempt, w.Last = l.now, d.Input, d.Cap, d.Party, d.Turn, d.Attempt, d.Last
	w.Nested, w.NestedInAccount, w.Deadline, w.Patience = d.Nested, d.NestedInAccount, d.Deadline, d.Patience
	w.Began, w.presumed, w.hurry = d.Began, d.presumed, d.hurry
	l.queue.push(w, again)
	l.dispatch()
	until, waits, held := span.Later(until, l.wakeAt), w.line != nil, l.health.pause(l.now).state != pace.Open
	for _, at := range [...]time.Time{d.Patience, l.backlog.sendBy(&w.Request), d.Deadline} {
		if !at.IsZero() {
			defer l.after(at.Sub(l.now), func() { l.reconsider(w, false) }).Stop()
		}
	}
	l.mu.Unlock()
	if waits {
		d.announce(until, held)
	}
	select {
	case <-w.decided:
	case <-ctx.Done():
		l.mu.Lock()
		l.advance(time.Now())
		l.reconsider(w, true)
		l.mu.Unlock()
	}
	if err := ctx.Err(); err != nil {
		w.ticket.Unused()
		return Ticket{}, err
	}
	d.Deadline, d.presumed = w.Deadline, w.presumed
	return w.ticket, w.stop
}

// reconsider takes w out of the queue if it is cancelled, can go elsewhere, or has waited too long.
func (l *lane) reconsider(w *waiter, cancelled bool) {
	if w.line != nil && (cancelled || w.left(l.now) <= 0) {
		l.queue.stop(w, l.health.deadlineStop(l.wakeAt))
	}
	l.dispatch()
	if w.line == nil {
		return
	}
	if l.queue.stop(w, cmp.Or(l.impatientStop(&w.Request, &l.queue.head().Request), l.backlog.shedWaiter(w))) {
		l.dispatch()
	}
}

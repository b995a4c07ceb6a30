package lane

import (
	"cmp"
	"context"
	"time"

	"github.com/retrywise-go/retrywise/internal/fair"
	"github.com/retrywise-go/retrywise/pace"
)

// A Request asks to send one attempt. Only Key is required.
type Request struct {
	Key pace.Key
	// Now is the present time, if the caller has just read it.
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
	// Patience, if set, says that the call can go elsewhere. It stops with [policy.StopWait]
	// rather than wait past this time for a hold, or for a limit that was learned. It still waits
	// its turn under the limits that the user set.
	Patience time.Time
	// FindPatience, if set, gives Patience. It is called without locks, and not at all if the call can be
	// sent at once.
	FindPatience func() time.Time
	// Store is used when [Config.Store] is nil.
	Store pace.Store
	// OnWait, if set, is called once, without locks, if the call must wait. The time is an
	// estimate, and held tells a hold from a queue.
	OnWait func(until time.Time, held bool)
}

// maxTokens keeps sums of token counts from overflowing.
const maxTokens = 1 << 30

// Admit waits until the attempt may be sent. The caller must then call [Ticket.Done] or
// [Ticket.Unused].
//
// The error is ctx's, or a new [policy.Blocker] without Op and Attempts. A call stops at once if
// its lane is closed, or if a wait is known to pass its Deadline, or a hold to pass MaxWait.
// Under a backlog it also stops once too little time is left for the reply.
func (ls *Lanes) Admit(ctx context.Context, r Request) (Ticket, error) {
	if err := ctx.Err(); err != nil {
		return Ticket{}, err
	}
	if r.Now.IsZero() {
		r.Now = time.Now()
	}
	if ls.config.Store != nil {
		r.Store = ls.config.Store
	}
	r.Input, r.Cap = min(max(r.Input, 0), maxTokens), min(max(r.Cap, 0), maxTokens)
	r.Last, r.NestedInAccount = r.Last && r.Attempt > 1, r.Nested || r.NestedInAccount
	var t Ticket
	for again := false; ; again = true {
		l := ls.lock(&r.Key, r.Now)
		if r.Store != nil && l.link.stale(r.Now) {
			l.refresh(ctx, r.Store)
			r.Now = time.Now()
		}
		if find := r.FindPatience; find != nil && !l.isFree(&r) {
			l.mu.Unlock()
			r.Patience, r.FindPatience = find(), nil
			l = ls.lock(&r.Key, r.Now)
		}
		if err := l.admit(ctx, &r, again, &t); err != nil {
			return Ticket{}, err
		}
		if r.Store == nil || t.confirm(ctx, r.Store, r.Nested) {
			return t, nil
		}
		r.Now = time.Now()
	}
}

// isFree reports whether d could be sent at once.
func (l *lane) isFree(d *Request) bool {
	now := l.advance(d.Now)
	return l.queue.len == 0 && l.refusal(d, now) == nil && l.delay(d, now) == 0
}

// admit fills in t, at once or after waiting in the queue. It unlocks the lane. A call that comes
// again has had its turn, only to be sent back by the store, and keeps its place.
func (l *lane) admit(ctx context.Context, d *Request, again bool, t *Ticket) error {
	now := l.advance(d.Now)
	stop := l.refusal(d, now)
	if stop == nil && !again {
		stop = l.retries.countCall(d, l.config.RetryRatio)
	}
	if stop == nil && l.queue.len == 0 && l.delay(d, now) == 0 {
		l.grant(d, now, t)
		l.mu.Unlock()
		return nil
	}
	if stop == nil && !again {
		stop = cmp.Or(l.impatientStop(d, d, now), l.backlog.shedNewcomer(d, now))
	}
	if stop != nil {
		l.mu.Unlock()
		return stop
	}

	until, _, _ := l.backlog.turn(d, now)
	// The waiter takes no pointer from the request, so that a call that does not wait allocates nothing.
	w := &waiter{since: now, decided: make(chan struct{})}
	w.Input, w.Cap, w.Party, w.Turn, w.Attempt, w.Last = d.Input, d.Cap, d.Party, d.Turn, d.Attempt, d.Last
	w.Nested, w.NestedInAccount, w.Deadline, w.Patience = d.Nested, d.NestedInAccount, d.Deadline, d.Patience
	l.queue.push(w, again)
	l.dispatch(now)
	l.keepReviewing()
	until, waits, held := later(until, l.wakeAt), w.queued(), l.health.state(now) != pace.Open
	for _, at := range [...]time.Time{d.Patience, earlier(l.backlog.sendBy(d, now, now).Add(1), d.Deadline), d.Deadline} {
		if !at.IsZero() {
			defer time.AfterFunc(at.Sub(now), func() { l.reconsider(w, false) }).Stop()
		}
	}
	l.mu.Unlock()
	if onWait := d.OnWait; waits && onWait != nil {
		d.OnWait = nil
		onWait(until, held)
	}
	select {
	case <-w.decided:
	case <-ctx.Done():
		l.reconsider(w, true)
	}
	if err := ctx.Err(); err != nil {
		w.ticket.Unused()
		return err
	}
	if w.stop != nil {
		return w.stop
	}
	*t = w.ticket
	return nil
}

// reconsider takes w out of the queue if it is cancelled, can go elsewhere, or has waited too long.
func (l *lane) reconsider(w *waiter, cancelled bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := l.advance(time.Now())
	expired := !w.Deadline.IsZero() && !now.Before(w.Deadline)
	if w.queued() && (cancelled || expired) {
		l.decide(w, l.health.deadlineStop(l.wakeAt))
	}
	if l.dispatch(now); !w.queued() {
		return
	}
	if stop := cmp.Or(l.impatientStop(&w.Request, &l.queue.head().Request, now), l.backlog.shedWaiter(w, now)); stop != nil {
		l.decide(w, stop)
		l.dispatch(now)
	}
}

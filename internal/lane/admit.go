package lane

import (
	"cmp"
	"context"
	"time"

	"github.com/retrywise-go/retrywise/pace"
)

// A Request asks to send one attempt. Only Key is required.
type Request struct {
	Key pace.Key
	// Now is the present time, if the caller has just read it.
	Now time.Time
	// Input is the estimated input in tokens, and Cap the output cap, or 0 if there is none.
	Input, Cap int64
	// Turn names the root task, or is 0 outside any task. Waiting tasks take turns.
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
	// Store is used when [Config.Store] is nil.
	Store pace.Store
	// OnWait, if set, is called once, without locks, if the call must wait. The time is an
	// estimate, and held tells a hold from a queue.
	OnWait func(until time.Time, held bool)
}

// demand is the part of a Request that the lane weighs.
type demand struct {
	input, cap             int64
	turn                   uint64
	attempt                int
	last, nested, enclosed bool
	deadline, patience     time.Time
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
	d := demand{
		input: min(max(r.Input, 0), maxTokens), cap: min(max(r.Cap, 0), maxTokens),
		turn: r.Turn, attempt: r.Attempt, last: r.Last && r.Attempt > 1,
		nested: r.Nested, enclosed: r.Nested || r.NestedInAccount, deadline: r.Deadline, patience: r.Patience,
	}
	var t Ticket
	for again := false; ; again = true {
		l := ls.lock(&r.Key, r.Now)
		if r.Store != nil && l.link.stale(r.Now) {
			l.refresh(ctx, r.Store)
			r.Now = time.Now()
		}
		if err := l.admit(ctx, &r, &d, again, &t); err != nil {
			return Ticket{}, err
		}
		if r.Store == nil || t.confirm(ctx, r.Store) {
			return t, nil
		}
		r.Now = time.Now()
	}
}

// admit fills in t, at once or after waiting in the queue. It unlocks the lane. A call that comes
// again has had its turn, only to be sent back by the store, and keeps its place.
func (l *lane) admit(ctx context.Context, r *Request, d *demand, again bool, t *Ticket) error {
	now := l.advance(r.Now)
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
		stop = cmp.Or(l.impatientStop(d, d, now), l.shedNewcomer(d, now))
	}
	if stop != nil {
		l.mu.Unlock()
		return stop
	}

	until, _, _ := l.turn(d, now)
	w := &waiter{demand: *d, since: now, decided: make(chan struct{})}
	l.queue.push(w, again)
	l.dispatch(now)
	waits, held := w.queued(), l.health.state(now) != pace.Open
	until = later(until, l.wakeAt)
	if !d.patience.IsZero() {
		defer time.AfterFunc(d.patience.Sub(now), func() { l.reconsider(w) }).Stop()
	}
	if !d.deadline.IsZero() {
		defer time.AfterFunc(l.backlog.sendBy(d, now, now).Sub(now)+1, func() { l.reconsider(w) }).Stop()
	}
	l.mu.Unlock()
	if onWait := r.OnWait; waits && onWait != nil {
		r.OnWait = nil
		onWait(until, held)
	}
	err := l.await(ctx, w)
	*t = w.ticket
	return err
}

// await blocks until w is decided or gives up. A waiter that gives up has taken nothing.
func (l *lane) await(ctx context.Context, w *waiter) error {
	var expired <-chan time.Time
	if !w.deadline.IsZero() {
		timer := time.NewTimer(time.Until(w.deadline))
		defer timer.Stop()
		expired = timer.C
	}
	select {
	case <-w.decided:
	case <-ctx.Done():
		l.withdraw(w)
	case <-expired:
		l.withdraw(w)
	}
	if err := ctx.Err(); err != nil {
		w.ticket.Unused()
		return err
	}
	if w.stop != nil {
		return w.stop
	}
	return nil
}

// reconsider takes w out of the queue if it can go elsewhere, or has waited too long.
func (l *lane) reconsider(w *waiter) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := l.advance(time.Now())
	if l.dispatch(now); !w.queued() {
		return
	}
	if stop := cmp.Or(l.impatientStop(&w.demand, &l.queue.head().demand, now), l.shedWaiter(w, now)); stop != nil {
		l.decide(w, stop)
		l.dispatch(now)
	}
}

// withdraw takes w out of the queue as too late, unless it has just been decided.
func (l *lane) withdraw(w *waiter) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if w.queued() {
		l.decide(w, l.health.deadlineStop(l.wakeAt))
		l.dispatch(l.advance(time.Now()))
	}
}

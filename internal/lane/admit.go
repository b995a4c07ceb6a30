package lane

import (
	"cmp"
	"context"
	"time"

	"github.com/retrywise-go/retrywise/internal/ratelimit"
	"github.com/retrywise-go/retrywise/internal/span"
	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/policy"
)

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
	// A call comes again if its store sends it back, or after it was parked.
	for stated := r.Deadline; ; r.Now = time.Now() {
		l, free, stop := ls.judge(ctx, &r)
		switch {
		case stop != nil:
			l.mu.Unlock()
			err = stop
		case free:
			l.grant(&r, &t)
			l.mu.Unlock()
		default:
			t, err = l.wait(ctx, &r)
		}
		if err == nil && (r.Store == nil || t.confirm(ctx, r.Store, r.Nested)) {
			return t, nil
		}
		r.returning = err == nil
		if ready, guess := r.overruled(err); guess {
			err = l.park(ctx, &r, ready, stated)
		}
		if err != nil {
			return t, err
		}
	}
}

// judge returns d's lane, locked, and whether d is free to leave at once or must stop. Otherwise it is to wait.
func (ls *Lanes) judge(ctx context.Context, d *Request) (l *lane, free bool, stop *policy.Blocker) {
	l = ls.lock(&d.Key, d.Now)
	if d.Store != nil {
		l.refresh(ctx, d.Store)
	}
	l.backlog.rank(d)
	l.account.hangUps.presume(d, l.now)
	stop = l.refusal(d)
	free = stop == nil && l.queue.len() == 0 && l.delay(d) == 0
	if !free && d.Patient != nil {
		l.mu.Unlock()
		d.Patience, d.Patient, d.Now = d.Patient.Patience(), nil, time.Now()
		return ls.judge(ctx, d)
	}
	if !d.counted {
		stop, d.counted = l.arrive(d, stop), true
	}
	if stop == nil && !free && !d.returning {
		stop = cmp.Or(l.impatientStop(d, d), l.backlog.shedNewcomer(d))
	}
	return l, free, stop
}

// arrive notes d, whose stop so far may be nil. It returns that, unless RetryRatio stops a call that might have been sent.
func (l *lane) arrive(d *Request, stop *policy.Blocker) *policy.Blocker {
	l.backlog.size.Add(sizeSpan, float64(d.Input+d.Cap))
	if d.Attempt <= 1 {
		l.account.horizon = cmp.Or(d.Deadline, l.account.horizon)
	}
	if timeout := d.timeout(); timeout > 0 && d.Attempt <= 1 && !d.Moved {
		l.callersOf(d).arrived(timeout, l.now)
	}
	if stop != nil && !d.presumed {
		return stop
	}
	return cmp.Or(l.countCall(d), stop)
}

// wait queues d until it is decided. It unlocks the lane.
func (l *lane) wait(ctx context.Context, d *Request) (Ticket, error) {
	until, _ := l.backlog.turn(d)
	// The waiter takes no pointer from the request, so that a call that does not wait allocates nothing.
	w := &waiter{decided: make(chan struct{})}
	w.Now, w.Input, w.Cap, w.Party, w.Turn, w.Attempt, w.Last = l.now, d.Input, d.Cap, d.Party, d.Turn, d.Attempt, d.Last
	w.Nested, w.NestedInAccount, w.Deadline, w.Patience = d.Nested, d.NestedInAccount, d.Deadline, d.Patience
	w.Began, w.Crew, w.Callers, w.standing = d.Began, d.Crew, d.Callers, d.standing
	l.queue.push(w, d.returning)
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
	d.Deadline, d.standing = w.Deadline, w.standing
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

package lane

import (
	"context"
	"time"

	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/policy"
)

// confirm asks the store's leave for a ticket that the lane has granted. If it is refused, the
// ticket is taken back, and the lane has learned why. The lane must be unlocked.
func (t *Ticket) confirm(ctx context.Context, s pace.Store, nested bool) bool {
	l := t.lane
	l.mu.Lock()
	defer l.mu.Unlock()
	k := l.link
	t.store = s
	allowed := k.countDay(ctx, t) && k.enter(ctx, t, nested)
	if allowed && k.claimProbe(ctx, t) && k.drawShared(ctx, t) {
		return true
	}
	t.release(nil, false)
	l.turnAway()
	if l.queue.len() > 0 { // the caller dispatches the queue, when it has returned to its place
		l.wake(max(k.roomAt.Sub(l.now), time.Millisecond))
	}
	return false
}

// claimProbe reports whether t is no probe, or the one among all processes that is due.
func (k *link) claimProbe(ctx context.Context, t *Ticket) bool {
	c := k.lane.health.closure
	if due := t.probe && c != nil; !due || c.reopening(k.lane.now) || k.saving {
		return true
	}
	t.probe = !k.write(ctx, t.store, true) || k.saved == c
	return t.probe
}

// drawShared reports whether the limits and holds that are shared between machines let t go.
func (k *link) drawShared(ctx context.Context, t *Ticket) bool {
	l := k.lane
	delay, ok := k.draw(ctx, t.store, l.rates.Draw(1, t.Tokens, false))
	if !ok || delay == (pace.Delay{}) {
		t.drawn = ok
		return true
	}
	k.roomAt = l.now.Add(delay.Wait)
	if delay.Hold > 0 {
		cause := policy.Failure{Class: policy.Throttled, ReadyAt: l.now.Add(delay.Hold), ReadySource: "a shared hold"}
		l.learned.JoinHold(t.mark, t.Sent, cause, l.now)
	}
	return false
}

// draw passes d to s, and reports whether that is a Pacer and has answered.
func (k *link) draw(ctx context.Context, s pace.Store, d pace.Draw) (delay pace.Delay, ok bool) {
	p, shared := s.(pace.Pacer)
	ok = shared && k.ask(ctx, func(ctx context.Context) (err error) {
		delay, err = p.Pace(ctx, k.name, d)
		return err
	})
	return delay, ok
}

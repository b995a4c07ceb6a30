package lane

import (
	"context"
	"math"
	"strconv"
	"time"

	"github.com/retrywise-go/retrywise/internal/ratelimit"
	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/policy"
)

const (
	// placeLife bounds how long a dead process holds places. A live one renews each every placeRenewal,
	// so that a place outlives two renewals that fail.
	placeLife, placeRenewal = 30 * time.Second, 8 * time.Second
	// placePoll is how often a full lane asks for a place. A process that misses several polls loses its turn.
	placePoll, placePatience = 25 * time.Millisecond, 250 * time.Millisecond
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
	// The queue is left for the caller to dispatch, when it has returned to its place.
	if l.turnAway(); l.queue.len() > 0 {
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
	if k.roomAt = l.now.Add(delay.Wait); delay.Hold > 0 {
		n := l.learnFrom(l.config, t.number, t.Sent)
		n.hold.cause = policy.Failure{Class: policy.Throttled, ReadyAt: l.now.Add(delay.Hold), ReadySource: "a shared hold"}
		n.hold.until, n.refusedAt = later(n.hold.until, n.hold.cause.ReadyAt), l.now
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

// countDay reports whether the count in the store lets t go. It unlocks the lane meanwhile.
func (k *link) countDay(ctx context.Context, t *Ticket) bool {
	l := k.lane
	if l.rates.Daily.Limit == 0 {
		return true
	}
	k.uncounted++
	l.mu.Unlock()
	select {
	case k.counting <- struct{}{}:
		defer func() { <-k.counting }()
	case <-ctx.Done():
	}
	l.mu.Lock()
	spent := k.credit <= 0 && k.writeDay(ctx, t.store) && k.credit <= 0
	if k.uncounted--; !spent {
		k.credit, t.tallied = k.credit-1, true
	}
	return !spent
}

// writeDay adds to the store's count what is owed, and as many of those who wait as the limit allows.
func (k *link) writeDay(ctx context.Context, s pace.Store) (ok bool) {
	l := k.lane
	limit, record, owed, wanted := l.rates.Daily.Limit, k.dayRecord, -k.credit, k.uncounted
	var counted *ratelimit.Window
	var added int64
	ok = k.ask(ctx, func(ctx context.Context) error {
		return update(ctx, s, "day "+k.name, &record, 2*ratelimit.Day, func() string { // no host has a space in it
			now := time.Now()
			counted = ratelimit.ParseDay(record, limit, now)
			if added = owed + min(max(limit-counted.Used-owed, 0), wanted); added == 0 {
				return record
			}
			counted.Add(added, now)
			return ratelimit.FormatDay(counted)
		})
	})
	if ok {
		// The lane goes on from the store's count, and adds what it has granted that this lacks.
		k.dayRecord, k.credit, counted.Limit = record, k.credit+added, l.rates.Daily.Limit
		l.rates.Daily = *counted
		l.rates.Daily.Add(k.uncounted-k.credit, l.now)
	}
	return ok
}

// crowded reports whether other processes keep the lane's calls waiting. It allows a nil k.
func (k *link) crowded() bool { return k != nil && !k.askAt.IsZero() }

// delay returns how long d must wait for other processes. It allows a nil k.
func (k *link) delay(d *Request) time.Duration {
	switch {
	case k == nil:
		return 0
	case d.Nested:
		return k.roomAt.Sub(k.lane.now)
	}
	return later(k.roomAt, k.askAt).Sub(k.lane.now)
}

// askAgain moves the next request for a place, if the lane is crowded. It allows a nil k.
func (k *link) askAgain(after time.Duration) {
	if k.crowded() {
		k.askAt = k.lane.now.Add(after)
	}
}

// enter reports whether the InFlight that is shared between machines lets t go.
func (k *link) enter(ctx context.Context, t *Ticket, nested bool) bool {
	l, number := k.lane, t.number
	gate, shared := t.store.(pace.Gate)
	if !shared || l.rates.Limits.InFlight <= 0 {
		k.askAt = time.Time{}
		return true
	}
	place := pace.Place{ID: k.process + strconv.FormatUint(number, 10), Process: k.process, Limit: l.rates.Limits.InFlight, Life: placeLife, Patience: placePatience}
	if nested {
		place.Limit = math.MaxInt32
	}
	var entered bool
	enter := func(ctx context.Context) (err error) {
		entered, err = gate.Enter(ctx, k.name, place)
		return err
	}
	if k.ask(ctx, enter) && !entered {
		k.askAt = l.now.Add(placePoll)
		return false
	}
	// A request that failed may have landed, so it too is renewed and freed.
	place.Limit = 0
	var renewal *time.Timer
	renewal = l.after(placeRenewal, func() {
		if k.ask(context.Background(), enter); k.places[number] != nil {
			renewal.Reset(placeRenewal)
		}
	})
	k.places[number] = func() {
		renewal.Stop()
		delete(k.places, number)
		k.ask(context.Background(), func(ctx context.Context) error { return gate.Leave(ctx, k.name, place.ID) })
		k.askAgain(0)
	}
	if k.askAgain(0); l.queue.len() == 0 {
		k.askAt = time.Time{}
	}
	l.dispatch()
	return true
}

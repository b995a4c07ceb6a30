package lane

import (
	"context"
	"encoding/json"
	"time"

	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/policy"
)

const (
	// storeTimeout bounds what a store can add to a call.
	storeTimeout = time.Second
	// storeInterval is how often a lane's record is read, and how long a failed store is left alone.
	storeInterval = 5 * time.Second
	// closureKeep is how long a record outlives its next probe and its ReadyAt.
	closureKeep = day
)

// A link is what a lane knows of its Store. Every call to a store is made without the lane's
// lock, and if it fails the lane goes on by itself.
type link struct {
	lane    *lane
	name    string
	readAt  time.Time // when to read the record again
	retryAt time.Time // when to try a failed store again
	roomAt  time.Time // when the shared buckets will have room

	record string // as last seen in the store
	saving bool

	tally  tally
	places places
}

// stale reports whether the record is due to be read. It allows a nil k.
func (k *link) stale(now time.Time) bool { return k == nil || !now.Before(k.readAt) }

// ask runs one exchange with the store, and reports whether it worked. It unlocks the lane
// meanwhile.
func (k *link) ask(ctx context.Context, exchange func(ctx context.Context, name string) error) bool {
	l := k.lane
	if l.now.Before(k.retryAt) {
		return false
	}
	l.mu.Unlock()
	timeout := storeTimeout
	if deadline, ok := ctx.Deadline(); ok {
		timeout = min(timeout, time.Until(deadline)/4) // the call itself needs the rest
	}
	bounded, cancel := context.WithTimeout(ctx, timeout)
	err := exchange(bounded, k.name)
	cancel()
	l.mu.Lock()
	if now := l.advance(time.Now()); err != nil && ctx.Err() == nil {
		k.retryAt = now.Add(storeInterval)
	}
	return err == nil
}

// refresh takes up what other processes have recorded. Until the first read has ended, every
// caller makes its own, so that none slips into a lane that was closed before a restart.
func (l *lane) refresh(ctx context.Context, s pace.Store) {
	if l.link == nil {
		l.link = &link{lane: l, name: l.key.String()}
		l.health.unsaved = l.health.closure != nil
	}
	k := l.link
	if now := l.advance(time.Now()); !k.readAt.IsZero() {
		k.readAt = now.Add(storeInterval)
	}
	edition := l.health.edition
	var record string
	ok := l.link.ask(ctx, func(ctx context.Context, name string) (err error) {
		record, err = s.Closure(ctx, name)
		return err
	})
	if ctx.Err() == nil {
		k.readAt = l.now.Add(storeInterval)
	}
	overtaken := edition != l.health.edition || l.health.unsaved || k.saving
	if ok && !overtaken && record != k.record {
		k.record, l.health.closure = record, parseClosure(record)
		l.health.edition++
		l.turnAway(l.now)
		l.dispatch(l.now)
	}
	l.link.save(ctx, s)
}

// parseClosure returns nil for a record that it cannot read. The provider will say again if the
// lane is closed.
func parseClosure(record string) *closure {
	c := new(closure)
	if json.Unmarshal([]byte(record), c) != nil || c.Version != closureVersion ||
		c.Class != policy.Quota && c.Class != policy.Billing {
		return nil
	}
	c.Gap = min(max(c.Gap, firstClosedGap), longestClosedGap)
	return c
}

// unlockAndSave unlocks the lane, having first saved any change to its closure.
func (l *lane) unlockAndSave(s pace.Store) {
	if s != nil {
		l.link.save(context.Background(), s)
	}
	l.mu.Unlock()
}

// save writes the lane's closure over whatever the store holds.
func (k *link) save(ctx context.Context, s pace.Store) {
	l := k.lane
	const tries = 3
	for try := 0; l.health.unsaved && !k.saving && try < tries; try++ {
		if _, ok := k.swap(ctx, s); !ok {
			return
		}
	}
}

// swap writes the lane's closure if no other process has changed the record. Otherwise it reads
// what that process wrote.
func (k *link) swap(ctx context.Context, s pace.Store) (swapped, ok bool) {
	l := k.lane
	old, record, keep := k.record, "", closureKeep
	if c := l.health.closure; c != nil {
		text, err := json.Marshal(c)
		if err != nil {
			return false, false
		}
		record = string(text)
		keep += seconds(max(later(c.NextProbe, c.ReadyAt).Sub(l.now).Seconds(), 0))
	}
	l.health.unsaved, k.saving = false, true
	ok = k.ask(ctx, func(ctx context.Context, name string) (err error) {
		if swapped, err = s.SwapClosure(ctx, name, old, record, keep); err == nil && !swapped {
			record, err = s.Closure(ctx, name)
		}
		return err
	})
	if ok {
		k.record = record
	}
	l.health.unsaved, k.saving = l.health.unsaved || !ok || !swapped, false
	l.health.edition++
	return swapped, ok
}

// confirm asks the store's leave for a ticket that the lane has granted. If it is refused, the
// ticket is taken back, and the lane has learned why. The lane must be unlocked.
func (t *Ticket) confirm(ctx context.Context, s pace.Store, nested bool) bool {
	t.store = s
	l := t.lane
	l.mu.Lock()
	defer l.mu.Unlock()
	allowed := t.countDay(ctx) && t.takePlace(ctx, nested)
	if allowed && t.claimProbe(ctx, s) && t.drawShared(ctx) {
		return true
	}
	t.leavePlace()
	t.takeBack(l.now)
	l.turnAway(l.now)
	// The queue is left for the caller to dispatch, when it has returned to its place.
	if l.queue.len > 0 {
		l.wake(l.now, max(l.link.roomAt.Sub(l.now), time.Millisecond))
	}
	return false
}

// claimProbe reports whether t is no probe, or the one among all processes that is due.
func (t *Ticket) claimProbe(ctx context.Context, s pace.Store) bool {
	l := t.lane
	due := t.probe && l.health.closure != nil
	if !due || l.health.closure.reopening(l.now) || l.link.saving {
		return true
	}
	if swapped, ok := l.link.swap(ctx, s); swapped || !ok {
		return true
	}
	t.probe, l.health.unsaved, l.health.closure = false, false, parseClosure(l.link.record)
	return false
}

// drawShared reports whether the limits and holds that are shared between machines let t go.
func (t *Ticket) drawShared(ctx context.Context) bool {
	l := t.lane
	p, shared := t.store.(pace.Pacer)
	if !shared {
		return true
	}
	var delay pace.Delay
	ok := l.link.ask(ctx, func(ctx context.Context, name string) (err error) {
		delay, err = p.Pace(ctx, name, drawFor(l.rates.set.limits, 1, t.charged, false))
		return err
	})
	if !ok || delay == (pace.Delay{}) {
		t.drawn = ok
		return true
	}
	l.link.roomAt = l.now.Add(delay.Wait)
	if delay.Hold > 0 {
		cause := policy.Failure{Class: policy.Throttled, ReadyAt: l.now.Add(delay.Hold), ReadySource: "a shared hold"}
		n := l.health.learnFrom(t)
		n.hold.cause, n.hold.until, n.refusedAt = cause, later(n.hold.until, cause.ReadyAt), l.now
	}
	return false
}

// tell passes a hold or a correction to s, if it is a Pacer. The lane must be unlocked.
func (l *lane) tell(s pace.Store, d pace.Draw) {
	p, shared := s.(pace.Pacer)
	if !shared || d == (pace.Draw{Force: true}) {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.link.ask(context.Background(), func(ctx context.Context, name string) error {
		_, err := p.Pace(ctx, name, d)
		return err
	})
}

// drawFor returns the Draw for so many requests and tokens. Shared tokens have a bucket but no
// window, so its burst and a minute of its rate together stay within the limit.
func drawFor(l pace.Limits, requests, tokens int64, force bool) pace.Draw {
	charge := func(n int64, perSecond, burst float64) pace.Charge {
		return pace.Charge{Cost: seconds(float64(n) / perSecond), Slack: seconds(max(burst-float64(n), 0) / perSecond)}
	}
	d := pace.Draw{Force: force}
	if l.RequestsPerMinute > 0 {
		perSecond, burst := requestPace(l)
		d.Requests = charge(requests, perSecond, float64(burst))
	}
	if limit := float64(l.TokensPerMinute); limit > 0 {
		d.Tokens = charge(tokens, 0.94*limit/60, 0.05*limit)
	}
	return d
}

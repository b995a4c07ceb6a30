package lane

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"time"

	"github.com/retrywise-go/retrywise/internal/ratelimit"
	"github.com/retrywise-go/retrywise/internal/span"
	"github.com/retrywise-go/retrywise/pace"
)

const (
	// storeTimeout bounds what a store can add to a call.
	storeTimeout = time.Second
	// storeInterval is how often a lane's record is read, and how long a failed store is left alone.
	storeInterval = 5 * time.Second
)

// A link is what a lane knows of its Store. Every call to a store is made without the lane's
// lock, and if it fails the lane goes on by itself.
type link struct {
	lane    *lane
	name    string
	readAt  time.Time // when to read the record again
	retryAt time.Time // when to try a failed store again
	roomAt  time.Time // when the shared buckets will have room

	record string   // of the closure, as last seen in the store
	saved  *closure // what that record holds
	saving bool

	// A request is counted for the day before it is sent. One caller at a time writes, for all who wait.
	dayRecord string
	// credit is how many requests the store has counted that were not sent. It is negative for those
	// that were sent while the store was failing.
	credit, uncounted int64
	counting          chan struct{} // full while a caller has its turn to write

	process string
	places  map[uint64]func() // what frees each, by the number of the ticket
	// askAt is set from the refusal of a place until the queue is empty. Calls then ask one at a time, and not before it.
	askAt time.Time
}

// ask runs one exchange with the store, and reports whether it worked. It unlocks the lane
// meanwhile.
func (k *link) ask(ctx context.Context, exchange func(context.Context) error) bool {
	l := k.lane
	if l.advance(time.Now()).Before(k.retryAt) {
		return false
	}
	l.mu.Unlock()
	timeout := storeTimeout
	if deadline, ok := ctx.Deadline(); ok {
		timeout = min(timeout, time.Until(deadline)/4) // the call itself needs the rest
	}
	bounded, cancel := context.WithTimeout(ctx, timeout)
	err := exchange(bounded)
	cancel()
	l.mu.Lock()
	if now := l.advance(time.Now()); err != nil && ctx.Err() == nil {
		k.retryAt = now.Add(storeInterval)
	}
	return err == nil
}

// update swaps *record for what next makes of it. If another process has changed the record, it
// reads that and tries again.
func update(ctx context.Context, s pace.Store, name string, record *string, keep time.Duration, next func() string) error {
	for text := next(); text != *record; text = next() {
		swapped, err := s.SwapClosure(ctx, name, *record, text, keep)
		if swapped || err != nil {
			*record = text
			return err
		}
		if *record, err = s.Closure(ctx, name); err != nil || ctx.Err() != nil {
			return cmp.Or(err, ctx.Err())
		}
	}
	return nil
}

// refresh takes up what other processes have recorded, if that is due. Until the first read has
// ended, every caller makes its own, so that none slips into a lane that was closed before a restart.
func (l *lane) refresh(ctx context.Context, s pace.Store) {
	if l.link == nil {
		l.link = &link{lane: l, name: l.key.String(), counting: make(chan struct{}, 1), process: rand.Text(), places: map[uint64]func(){}}
	}
	k := l.link
	if l.now.Before(k.readAt) {
		return
	}
	if !k.readAt.IsZero() {
		k.readAt = l.now.Add(storeInterval)
	}
	record, before := "", k.record
	ok := k.ask(ctx, func(ctx context.Context) (err error) {
		record, err = s.Closure(ctx, k.name)
		return err
	})
	if ctx.Err() == nil {
		k.readAt = l.now.Add(storeInterval)
	}
	overtaken := k.record != before || k.saved != l.health.closure
	if ok && !overtaken && record != before {
		k.record, k.saved = record, parseClosure(record)
		l.health.closure = k.saved
		l.turnAway()
		l.dispatch()
	}
	k.save(ctx, s)
}

// save writes any change to the lane's closure over whatever the store holds. It allows a nil s.
func (k *link) save(ctx context.Context, s pace.Store) {
	for ok := s != nil; ok && k.saved != k.lane.health.closure && !k.saving; {
		ok = k.write(ctx, s, false)
	}
}

// write stores the lane's closure. If it is to yield, and another process has changed the record,
// the lane takes up that closure instead. The record outlives its next probe and its ReadyAt by a day.
func (k *link) write(ctx context.Context, s pace.Store, yield bool) (ok bool) {
	mine := k.lane.health.closure
	c, before, record, keep := mine, k.record, k.record, ratelimit.Day
	var text []byte
	if c != nil {
		text, _ = json.Marshal(c) // one whose time is past the year 9999 is not kept
		keep += span.Seconds(max(span.Later(c.NextProbe, c.ReadyAt).Sub(k.lane.now).Seconds(), 0))
	}
	k.saving = true
	ok = k.ask(ctx, func(ctx context.Context) error {
		return update(ctx, s, k.name, &record, keep, func() string {
			if yield && record != before {
				text, c = []byte(record), parseClosure(record)
			}
			return string(text)
		})
	})
	k.saving = false
	if ok {
		k.record, k.saved = record, c
		if c != mine {
			k.lane.health.closure = c
		}
	}
	return ok
}

package lane

import (
	"context"
	"math"
	"strconv"
	"time"

	"github.com/retrywise-go/retrywise/internal/span"
	"github.com/retrywise-go/retrywise/pace"
)

const (
	// placeLife bounds how long a dead process holds places. A live one renews each every placeRenewal,
	// so that a place outlives two renewals that fail.
	placeLife, placeRenewal = 30 * time.Second, 8 * time.Second
	// placePoll is how often a full lane asks for a place. A process that misses several polls loses its turn.
	placePoll, placePatience = 25 * time.Millisecond, 250 * time.Millisecond
)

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
	return span.Later(k.roomAt, k.askAt).Sub(k.lane.now)
}

// askAgain moves the next request for a place, if the lane is crowded. It allows a nil k.
func (k *link) askAgain(after time.Duration) {
	if k.crowded() {
		k.askAt = k.lane.now.Add(after)
	}
}

// enter reports whether the InFlight that is shared between machines lets t go.
func (k *link) enter(ctx context.Context, t *Ticket, nested bool) bool {
	l, number := k.lane, t.mark.Number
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
		k.ask(context.Background(), enter)
		if k.places[number] != nil {
			renewal.Reset(placeRenewal)
		}
	})
	k.places[number] = func() {
		renewal.Stop()
		delete(k.places, number)
		k.ask(context.Background(), func(ctx context.Context) error { return gate.Leave(ctx, k.name, place.ID) })
		k.askAgain(0)
	}
	k.askAgain(0)
	if l.queue.len() == 0 {
		k.askAt = time.Time{}
	}
	l.dispatch()
	return true
}

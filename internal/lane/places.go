package lane

import (
	"context"
	"crypto/rand"
	"math"
	"strconv"
	"time"

	"github.com/retrywise-go/retrywise/pace"
)

const (
	// placeLife bounds how long a dead process holds places. A live one renews each every placeRenewal,
	// so that a place outlives two renewals that fail.
	placeLife, placeRenewal = 30 * time.Second, 8 * time.Second
	// placePoll is how often a full lane asks for a place. A process that misses several polls loses its turn.
	placePoll, placePatience = 25 * time.Millisecond, 250 * time.Millisecond
)

// places is a lane's part of an InFlight that a [pace.Gate] shares.
type places struct {
	process string
	held    map[uint64]*time.Timer // the renewals, by the number of the ticket
	// askAt is set from a refusal until the queue is empty. Calls then ask one at a time, and not before it.
	askAt time.Time
}

// crowded reports whether other processes keep the lane's calls waiting. It allows a nil k.
func (k *link) crowded() bool { return k != nil && !k.places.askAt.IsZero() }

// askAgain moves the next request for a place, if the lane is crowded. It allows a nil k.
func (k *link) askAgain(at time.Time) {
	if k.crowded() {
		k.places.askAt = at
	}
}

func (p *places) id(t *Ticket) string { return p.process + strconv.FormatUint(t.number, 10) }

// takePlace reports whether the InFlight that is shared between machines lets t go.
func (t *Ticket) takePlace(ctx context.Context, nested bool) bool {
	l := t.lane
	p, limit := &l.link.places, l.rates.set.limits.InFlight
	gate, shared := t.store.(pace.Gate)
	if !shared || limit <= 0 {
		p.askAt = time.Time{}
		return true
	}
	if p.held == nil {
		p.process, p.held = rand.Text(), map[uint64]*time.Timer{}
	}
	place := pace.Place{ID: p.id(t), Process: p.process, Limit: limit, Life: placeLife, Patience: placePatience}
	if nested {
		place.Limit = math.MaxInt32
	}
	var entered bool
	enter := func(ctx context.Context, name string) (err error) {
		entered, err = gate.Enter(ctx, name, place)
		return err
	}
	if l.link.ask(ctx, enter) && !entered {
		p.askAt = l.now.Add(placePoll)
		return false
	}
	// A request that failed may have landed, so it too is renewed and freed.
	number := t.number
	place.Limit = 0
	p.held[number] = time.AfterFunc(placeRenewal, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.advance(time.Now())
		if l.link.ask(context.Background(), enter); p.held[number] != nil {
			p.held[number].Reset(placeRenewal)
		}
	})
	if l.link.askAgain(l.now); l.queue.len == 0 {
		p.askAt = time.Time{}
	}
	l.dispatch(l.now)
	return true
}

// leavePlace frees t's place in a Gate, if it has one. It unlocks the lane meanwhile.
func (t *Ticket) leavePlace() {
	l := t.lane
	if l.link == nil || l.link.places.held[t.number] == nil {
		return
	}
	p := &l.link.places
	p.held[t.number].Stop()
	delete(p.held, t.number)
	id, gate := p.id(t), t.store.(pace.Gate)
	l.advance(time.Now())
	l.link.ask(context.Background(), func(ctx context.Context, name string) error { return gate.Leave(ctx, name, id) })
	l.link.askAgain(l.now)
}

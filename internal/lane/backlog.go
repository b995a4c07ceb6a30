package lane

import (
	"cmp"
	"math"
	"time"

	"github.com/retrywise-go/retrywise/internal/moving"
	"github.com/retrywise-go/retrywise/internal/span"
	"github.com/retrywise-go/retrywise/policy"
)

// A backlog judges which waiting calls can still be answered in time.
type backlog struct {
	lane          *lane
	replies       time.Duration  // how long the slowest take
	quickest      time.Duration  // and how long the quickest that were whole
	reply, spread moving.Average // of the replies' seconds, and of how far those are from their mean
	service       moving.Average // of the seconds between departures from the queue
	size          moving.Average // of the newcomers, in tokens
	longest       time.Duration  // that a newcomer has lately had
	cuts          moving.Average // the share of replies that a hurried call's deadline has ended
}

const (
	slowSpreads = 1.5 // by which a slow reply passes the mean
	// A call may always wait for a share of its time. That is larger if it never had time for a slow reply.
	leastWait, fairWait = 0.1, 1.0 / 3
	// doubt is the factor by which the estimate of a call's turn may be wrong.
	doubt = 2.0
	// departures is how many that estimate follows: enough to span the slow end of a window. Outside pressure, too few count for nothing.
	departures, leastDepartures = 128, 16
	replySpan, sizeSpan         = 128, 16
	// hurries is how many steps there are from the longest time that calls have to none.
	hurries = 4
	// cutWorth is by how much the queue shortens under pressure, for the share of replies that are cut.
	cutWorth = 150
	// urgency is the time left under which a call goes ahead of those that have more, or no deadline.
	urgency = 5 * time.Minute
)

func (l *lane) underPressure() bool { return l.account.learned.UnderPressure(l.now) }

// pressed reports whether d competes with calls that are running out of time.
func (l *lane) pressed(d *Request) bool {
	return d.urgent(l.now) && l.underPressure() && !l.fromCrew(d)
}

// press notes that d has run out of time, or nearly.
func (l *lane) press(d *Request) {
	if !l.fromCrew(d) {
		l.account.learned.Press(l.now)
	}
}

// sendBy returns the latest time at which a call that has a deadline is worth sending, if another
// call could go in its place.
func (b *backlog) sendBy(d *Request) time.Time {
	if d.Deadline.IsZero() {
		return d.Deadline
	}
	left, slow := d.left(d.Now), b.slow()
	if d.allowed() < slow { // it may be a quicker kind of call
		return d.Now.Add(span.Scale(left, fairWait))
	}
	return d.Now.Add(max(left-slow, span.Scale(left, leastWait)))
}

// rank sets d's hurry. Under pressure, a call with less time than others goes ahead of them. It is a quicker kind,
// or a later step of work that has used room already.
func (b *backlog) rank(d *Request) {
	left := max(d.allowed(), 1)
	if left > urgency {
		return
	}
	if b.longest = moving.Peak(b.longest, left, replySpan); b.lane.underPressure() {
		d.hurry = min(int(hurries*(1-left.Seconds()/b.longest.Seconds())), hurries-1)
	}
}

// departs notes that w's turn has come.
func (b *backlog) departs(w *waiter) {
	l := b.lane
	if !l.learned.Shut(l.now) { // a hold says nothing of how quickly the queue will then move
		b.service.Add(departures, l.now.Sub(span.Later(l.learned.LastSent, w.Now)).Seconds())
	}
	if !w.Deadline.IsZero() && b.overloaded(w) {
		l.press(&w.Request)
	}
}

// overloaded reports whether w, which leaves now, has used half of the time that it may wait. If the calls behind
// it have much the same deadline they are one batch, which need not fail unless it would take longer than that.
func (b *backlog) overloaded(w *waiter) bool {
	l := b.lane
	waited, spare := l.now.Sub(w.Now), b.sendBy(&w.Request).Sub(l.now)
	oneBatch := l.account.horizon.Sub(w.Deadline).Abs() <= waited/4
	return waited > spare && (!oneBatch || span.Seconds(float64(l.queue.len())*b.service.Mean) > spare)
}

// replied notes that the reply to t has ended.
func (b *backlog) replied(t *Ticket, whole bool) {
	took, cut := b.lane.now.Sub(t.Sent), 0.0
	if t.hurried && !whole && took >= t.left {
		cut = 1
	}
	b.cuts.Add(replySpan, cut)
	if whole {
		b.quickest = -moving.Peak(-cmp.Or(b.quickest, took), -took, replySpan)
	}
	b.replies = moving.Peak(b.replies, took, replySpan)
	b.reply.Add(replySpan, took.Seconds())
	b.spread.Add(replySpan, math.Abs(took.Seconds()-b.reply.Mean))
}

// slow returns the time within which most replies end. Unlike the slowest, it is not moved much by a rare one.
func (b *backlog) slow() time.Duration {
	return min(b.replies, span.Seconds(b.reply.Mean+slowSpreads*b.spread.Mean))
}

// stale returns the waiter whose place d could make better use of, or nil: the head, once a reply may be too slow for it.
func (b *backlog) stale(d *Request) *waiter {
	w, now := b.lane.queue.head(), b.lane.now
	quickKind := w.Attempt <= 1 && w.allowed() < b.slow()
	hasTime := quickKind || w.left(now) >= min(b.replies, d.left(now))
	if hasTime || w.Nested || w.Party != d.Party {
		return nil
	}
	return w
}

func (b *backlog) late(d *Request) bool {
	return !d.Deadline.IsZero() && !b.lane.now.Before(b.sendBy(d))
}

// hopeless reports whether d is a retry that would take another call's room, and then be cut.
func (b *backlog) hopeless(d *Request) bool {
	return d.Attempt > 1 && b.lane.pressed(d) && d.left(b.lane.now) < b.quickest
}

// relativeSize returns d's tokens as a multiple of the usual.
func (b *backlog) relativeSize(d *Request) float64 {
	return float64(d.Input+d.Cap+1) / (b.size.Mean + 1)
}

// turn estimates when a newcomer would leave. The certain time counts only the hold and the set
// request limit.
func (b *backlog) turn(d *Request) (likely, certain time.Time) {
	l, ahead := b.lane, b.lane.queue.ahead(d)
	open := span.Later(l.now, l.health.pause(l.now).until)
	certain = span.Later(open, l.now.Add(l.rates.Turn(ahead+1, l.now)))
	return span.Later(certain, open.Add(span.Seconds(float64(ahead)*b.service.Mean))), certain
}

// shedNewcomer returns why a call should not join the queue, or nil. It gives the call the benefit
// of the doubt, except under pressure: some calls must fail then, and a shorter queue makes both
// the answers and the refusals quicker. A waiter that is stale, or that it outranks in a full queue, stops in its place.
func (b *backlog) shedNewcomer(d *Request) (stop *policy.Blocker) {
	l, ahead, trust := b.lane, b.lane.queue.ahead(d), 1/doubt
	likely, certain := b.turn(d)
	switch {
	case l.fromCrew(d): // its worker would only bring the next
		trust = 0
	case d.urgent(likely) && l.underPressure(): // under a limit on tokens, a large call takes the room of several small ones
		trust = doubt * b.relativeSize(d) * b.relativeSize(d)
		trust *= 1 + cutWorth*b.cuts.Mean // callers may need their time for further calls
	case b.service.Samples < leastDepartures:
		trust = 0
	}
	at := span.Later(certain, l.now.Add(span.Seconds(trust*float64(ahead)*b.service.Mean)))
	var instead *waiter
	switch timed := !d.Deadline.IsZero(); {
	case timed && certain.After(d.Deadline):
		stop = b.shed(d, likely)
	case timed && ahead > 1 && at.After(b.sendBy(d)):
		stop, instead = b.shed(d, likely), b.stale(d)
	case b.full(d):
		if instead = l.queue.outranked(d); instead != nil {
			likely, _ = b.turn(&instead.Request)
		}
		stop = fullStop(span.Later(likely, l.wakeAt))
	}
	if instead != nil && l.queue.stop(instead, stop) {
		return nil
	}
	return stop
}

// full reports whether MaxQueue leaves no place for d.
func (b *backlog) full(d *Request) bool {
	most := b.lane.rates.Limits.MaxQueue
	return most > 0 && b.lane.queued() >= most && d.displaceable()
}

// shedWaiter returns why w should leave the queue to the others, or nil. A lone call is always tried.
func (b *backlog) shedWaiter(w *waiter) *policy.Blocker {
	l := b.lane
	if lone := l.queue.len() == 1 && !l.hasRivals(); lone || !b.late(&w.Request) {
		return nil
	}
	likely, _ := b.turn(&Request{Party: w.Party, Turn: w.Turn, Now: w.Now, Deadline: w.Deadline, standing: w.standing})
	return b.shed(&w.Request, span.Later(likely, l.wakeAt))
}

func (b *backlog) shed(d *Request, turn time.Time) *policy.Blocker {
	b.lane.press(d)
	return b.lane.health.deadlineStop(turn)
}

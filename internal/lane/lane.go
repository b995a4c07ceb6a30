package lane

import (
	"cmp"
	"container/list"
	"math"
	"sync"
	"time"

	"github.com/retrywise-go/retrywise/internal/ratelimit"
	"github.com/retrywise-go/retrywise/pace"
)

// A lane lets its queue go whenever its rates, its health and what it has learned all allow. Its
// methods, and those of its parts, need mu held unless they say otherwise.
type lane struct {
	account *account
	config  *Config
	key     pace.Key
	used    bool // since the search for a lane to drop last passed; guarded by the Lanes' lock

	mu       *sync.Mutex // the account's
	dropped  bool
	now      time.Time // never goes back, although callers read the clock before they get the lock
	inFlight int
	flow
	evidence float64 // that it has a limit of its own

	rates   ratelimit.Tracker
	health  health
	retries float64 // that calls have earned under RetryRatio, less those made
	backlog backlog
	link    *link // nil until the lane meets a store

	queue  queue
	rank   float64 // with due, its order among the lanes that wait for their account
	due    time.Time
	timer  *time.Timer // runs dispatch at wakeAt, and only while calls wait
	wakeAt time.Time
}

const (
	forever     = time.Duration(math.MaxInt64) // the delay of an attempt that waits for another to end, not for a time
	reviewEvery = time.Second                  // how often waiting calls ask for the lane's limits, since no new call may come to ask
	memory      = 5 * time.Minute              // how long a lane keeps what it has learned without fresh evidence
)

// advance moves the lane's clock, and forgets what has grown stale.
func (l *lane) advance(now time.Time) time.Time {
	l.now = later(l.now, now)
	l.rates.Forget(memory, l.now)
	if a := l.account; a.learner != nil || l.learner != nil {
		l.learner = l.learner.advance(l.now, l.queue.len() > 0)
		a.learner = a.learner.advance(l.now, len(a.waiting) > 0)
	}
	if o := l.health.outage; o != nil && l.now.Sub(later(o.latest, o.nextProbe)) > max(l.config.maxWait, time.Minute) {
		l.health.outage = nil
	}
	return l.now
}

// delay returns how long d must wait, if it is next.
func (l *lane) delay(d *Request) time.Duration {
	if most := l.rates.Limits.InFlight; most > 0 && l.inFlight >= most && !d.Nested {
		return forever
	}
	return max(l.rates.Delay(l.demand(d), l.now), l.learnedDelay(d), l.health.delay(d, l.now), l.link.delay(d))
}

func (l *lane) demand(d *Request) ratelimit.Demand {
	return ratelimit.Demand{Input: d.Input, Cap: d.Cap, Pressed: l.pressed(d), Nested: d.Nested}
}

// grant charges d to every part of the lane, and fills in its ticket.
func (l *lane) grant(d *Request, t *Ticket) {
	if l.learner != nil || l.account.learner != nil {
		l.await(d)
	}
	*t = Ticket{
		lane: l, number: l.send(l.now), jointNumber: l.account.send(l.now),
		Charge: l.rates.Take(l.demand(d), l.now), retry: d.Attempt > 1, timed: !d.Deadline.IsZero(),
	}
	l.inFlight++
	l.link.askAgain(placePoll)
	l.health.sent(d, t)
}

// dispatch decides the waiters whose time has come, and sets the timer for the next. Only the
// head of the queue is weighed against the limits, so a refund or a new limit moves everyone.
func (l *lane) dispatch() {
	for l.queue.len() > 0 {
		w := l.next()
		if l.queue.stop(w, cmp.Or(l.refusal(&w.Request), l.backlog.shedWaiter(w))) {
			continue
		}
		wait := l.delay(&w.Request)
		if wait == 0 {
			if l.learner == nil || l.guide().hold.tests == 0 { // a hold says nothing of how quickly the queue will then move
				l.backlog.service.Add(departures, l.now.Sub(later(l.lastSent, w.Now)).Seconds())
			}
			if !w.Deadline.IsZero() && l.now.Sub(w.Now) > l.backlog.sendBy(&w.Request).Sub(l.now) {
				l.account.pressedUntil = l.now.Add(pressureMemory) // it has used half of the time that it may wait
			}
			l.grant(&w.Request, &w.ticket)
			l.queue.pass(w)
			continue
		}
		// A verdict may shorten the wait, and so may a reply that is still to come.
		wait = min(wait, l.learner.untilVerdict(l.now), l.guide().untilVerdict(l.now))
		if wait == forever || l.inFlight > 0 || wait <= w.left(l.now) {
			l.wake(wait)
			return
		}
		l.queue.stop(w, l.backlog.shed(l.now.Add(wait)))
	}
	l.wake(forever)
}

// In the choice of a waiter, a light party's call counts as having made so many more attempts, and
// a call's usual size as so many seconds less for its reply.
const lightHandicap, sizeWorth = 1.5, 10

// testing reports whether the next attempt would only test the water.
func (l *lane) testing() bool {
	n := l.guide()
	return n != nil && (n.hold.run > 0 || n.strays.undecided() || l.capped())
}

// weight is least for the waiter that is best sent. Under pressure, small calls and those with time for a slow
// reply mean more answers. Otherwise a test falls to the call that can best afford to lose it.
func (l *lane) weight(w *waiter) float64 {
	switch {
	case l.pressed(&w.Request):
		return sizeWorth*l.backlog.relativeSize(&w.Request) - min(w.left(l.now), l.backlog.replies).Seconds()
	case l.queue.parties.Light(w.Party):
		return float64(w.Attempt) + lightHandicap
	}
	return float64(w.Attempt)
}

// next returns the waiter to send next: the head of the queue, unless that would do harm.
func (l *lane) next() *waiter {
	q, w := &l.queue, l.queue.head()
	switch pressed := l.pressed(&w.Request); {
	case pressed && !l.backlog.late(&w.Request): // a late call must come up, to be shed
		w = w.lightest(w.place, (*list.Element).Next, l.weight)
	case !pressed && (l.health.outage.isProbing() || l.testing() || l.aside(&w.Request) > 0):
		w = w.lightest(q.all.Back(), (*list.Element).Prev, l.weight)
	}
	// A last attempt gives way to urgent calls, but for at most MaxWait, so that they cannot starve it.
	if w.Last && l.now.Sub(w.Now) <= l.config.maxWait {
		w = w.lightest(q.all.Back(), (*list.Element).Prev, func(x *waiter) float64 {
			if q.parties.Light(x.Party) {
				return 0
			}
			return min(x.left(l.now), 2*longestIdle).Seconds()
		})
	}
	// A nested call must not queue behind one that waits for an attempt in flight, which may be its own.
	if nested := waiterAt(q.all.Front()); nested.NestedInAccount && !w.NestedInAccount {
		if blocked := l.link.crowded() || l.health.probing != 0 || l.capped(); blocked || l.delay(&w.Request) >= l.config.maxWait {
			w = nested
		}
	}
	return w
}

// wake sets the timer.
func (l *lane) wake(wait time.Duration) {
	if l.wakeAt = (time.Time{}); wait != forever {
		l.wakeAt = l.now.Add(wait)
	}
	if l.config.LimitsFor != nil && l.queue.len() > 0 {
		wait = min(wait, reviewEvery)
	}
	if l.timer != nil {
		l.timer.Stop()
	}
	if wait != forever {
		l.timer = l.after(wait, l.dispatchAll)
	}
}

// after runs f later, with the lane locked and its clock advanced.
func (l *lane) after(wait time.Duration, f func()) *time.Timer {
	return time.AfterFunc(wait, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.advance(time.Now())
		f()
	})
}

// turnAway stops the waiters that a new hold or closure rules out, wherever they stand.
func (l *lane) turnAway() {
	for e := l.queue.all.Front(); e != nil; {
		w := waiterAt(e)
		e = e.Next()
		l.queue.stop(w, l.refusal(&w.Request))
	}
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

func scale(d time.Duration, by float64) time.Duration { return ratelimit.Seconds(d.Seconds() * by) }

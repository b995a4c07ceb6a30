package lane

import (
	"cmp"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/policy"
)

// A lane lets its queue go whenever its rates, its health and its cap on attempts in flight all
// allow. Its methods, and those of its parts, need mu held unless they say otherwise.
type lane struct {
	account *account
	config  *Config
	key     pace.Key
	invalid bool // set if its limits fail Validate
	used    bool // since the search for a lane to drop last passed; guarded by the Lanes' lock

	mu      *sync.Mutex // the account's
	dropped bool
	now     time.Time // never goes back, although callers read the clock before they get the lock
	traffic

	rates   rates
	health  health
	retries retryAllowance
	backlog backlog
	link    *link // nil until the lane meets a store

	queue   queue
	timer   *time.Timer // runs dispatch at wakeAt, and only while calls wait
	wakeAt  time.Time
	reviews *time.Timer // set while a review of the limits is due
}

// traffic is what a lane has sent. The lane writes it, and its parts read it.
type traffic struct {
	sent     uint64 // attempts are numbered from 1, in the order in which they are sent
	lastSent time.Time
	inFlight int
	// refusedOpen counts the attempts in flight that are known to have failed.
	refusedOpen int
}

// level returns how many attempts the provider may be working on.
func (t *traffic) level() int { return t.inFlight - t.refusedOpen }

func (t *traffic) send(now time.Time) { t.sent, t.inFlight, t.lastSent = t.sent+1, t.inFlight+1, now }

func newLane(c *Config, key pace.Key, now time.Time) *lane {
	l := &lane{config: c, key: key}
	l.rates.traffic, l.health = &l.traffic, health{config: c, traffic: &l.traffic}
	l.backlog.lane = l
	l.setLimits(c.limitsOf(key), now)
	return l
}

// untilWoken is the delay of an attempt that waits for another to end, not for a time.
const untilWoken = time.Duration(math.MaxInt64)

// memory is how long a lane keeps what it has learned without fresh evidence.
const memory = 5 * time.Minute

// idle reports whether the lane has no calls in it.
func (l *lane) idle() bool { return l.inFlight == 0 && l.queue.len == 0 }

// advance moves the lane's clock, and forgets what has grown stale.
func (l *lane) advance(now time.Time) time.Time {
	now = later(l.now, now)
	l.now = now
	if f := l.rates.forecast; f != nil && now.Sub(f.readAt) > memory {
		l.rates.forecast = nil
	}
	capped := l.account.learner != nil && l.account.learner.inFlight.limit > 0 // the lane must go on keeping to it
	l.health.learner = l.health.learner.advance(now, capped || l.queue.len > 0)
	l.account.learner = l.account.learner.advance(now, len(l.account.waiting) > 0)
	if l.health.outage != nil && l.health.outage.expired(now, l.config.MaxWait) {
		l.health.outage = nil
	}
	return now
}

// full reports whether the lane has reached its cap on attempts in flight.
func (l *lane) full() bool {
	limit := l.rates.set.limits.InFlight
	return limit > 0 && l.inFlight >= limit
}

// capped reports whether the next attempt would test a learned cap.
func (l *lane) capped(now time.Time) bool {
	return l.health.learner.reached(l.level(), now) != nil || l.joint().reached(l.account.level(), now) != nil
}

// waitsForOthers reports whether d can only go when an attempt in flight has ended or is answered.
// A nested call must not queue behind d then, since that attempt may be waiting for the nested call.
func (l *lane) waitsForOthers(d *Request, now time.Time) bool {
	full := l.full() || l.link.crowded()
	blocked := full || l.health.probing != 0 || l.capped(now)
	return !d.NestedInAccount && (blocked || l.rates.forecastDelay(d, l.config.MaxWait, now) >= l.config.MaxWait)
}

// delay returns how long d must wait, if it is next.
func (l *lane) delay(d *Request, now time.Time) time.Duration {
	if l.full() && !d.Nested {
		return untilWoken
	}
	wait := max(l.rates.set.delay(l.rates.tokensFor(d), now), l.learnedDelay(d, now), l.health.probeDelay(d, now))
	if l.link != nil {
		wait = max(wait, l.link.roomAt.Sub(now))
	}
	if l.link.crowded() && !d.Nested {
		wait = max(wait, l.link.places.askAt.Sub(now))
	}
	return wait
}

// learnedDelay returns how long d must wait for the provider's limits, if it is next.
func (l *lane) learnedDelay(d *Request, now time.Time) time.Duration {
	wait, n := l.rates.forecastDelay(d, l.config.MaxWait, now), l.health.learner
	if n == nil {
		return wait
	}
	careful, joint := !l.pressed(d, now), l.joint()
	if wait = max(wait, n.delay(d, l.level(), true, now)); careful && (joint == nil || joint.pacer.rate == 0) {
		wait = max(wait, n.precaution(d, now))
	}
	if wait > 0 {
		return wait
	}
	return l.jointDelay(d, careful, now)
}

// grant charges d to every part of the lane, and fills in its ticket.
func (l *lane) grant(d *Request, now time.Time, t *Ticket) {
	a := l.account
	pressed := l.pressed(d, now)
	if own, joint := l.health.learner.sent(d, l.level(), pressed, now), a.learner.sent(d, a.level(), pressed, now); own != nil && joint != nil {
		own.shielded = !joint.unpaced && !pressed
		own.excused, joint.excused = own.tests == nil && joint.tests != nil, joint.tests == nil && own.tests != nil
	}
	l.send(now)
	a.send(now)
	*t = Ticket{
		lane: l, number: l.sent, jointNumber: a.sent, sent: now, input: int32(d.Input), cap: int32(d.Cap),
		charged: l.rates.tokensFor(d), retry: d.Attempt > 1, timed: !d.Deadline.IsZero(),
	}
	l.rates.take(t, now)
	l.link.askAgain(now.Add(placePoll))
	t.probe = l.health.noteSent(d, now)
}

// dispatch decides the waiters whose time has come, and sets the timer for the next. Only the
// head of the queue is weighed against the limits, so a refund or a new limit moves everyone.
func (l *lane) dispatch(now time.Time) {
	for l.queue.len > 0 {
		w := l.next(now)
		if l.queue.nested.Len() > 0 && l.waitsForOthers(&w.Request, now) {
			w = first(&l.queue.nested)
		}
		if stop := cmp.Or(l.refusal(&w.Request, now), l.backlog.shedWaiter(w, now)); stop != nil {
			l.decide(w, stop)
			continue
		}
		wait := l.delay(&w.Request, now)
		if wait == 0 {
			l.backlog.departs(w, now)
			l.grant(&w.Request, now, &w.ticket)
			l.queue.passTurn(w)
			l.decide(w, nil)
			continue
		}
		for _, n := range [...]*learner{l.health.learner, l.joint()} {
			if n != nil && len(n.verdicts.pending) > 0 {
				wait = min(wait, n.verdicts.due().Sub(now)) // the verdict may change the wait
			}
		}
		if wait == untilWoken {
			break
		}
		// A reply that is still to come could shorten the wait.
		if at := now.Add(wait); l.inFlight == 0 && !w.Deadline.IsZero() && at.After(w.Deadline) {
			l.decide(w, l.backlog.shed(at, now))
			continue
		}
		l.wake(now, wait)
		return
	}
	if l.timer != nil {
		l.timer.Stop()
		l.timer, l.wakeAt = nil, time.Time{}
	}
}

// next returns the waiter to send next. An attempt that only tests the water falls to the call
// that can best afford to lose it, unless another cannot afford to wait.
func (l *lane) next(now time.Time) *waiter {
	w, n := l.queue.head(), l.health.learner
	// Until the limit is found, no pause is sure to leave room, so a last attempt stands aside.
	searching := n != nil && n.pacer.searching()
	aside := w.Last && searching && w.affordable(standAside-now.Sub(w.since), now) > 0
	testing := l.health.outage.isProbing() || n.doubtful(l.level(), now) || l.joint().doubtful(l.account.level(), now)
	if aside || testing {
		w = l.queue.freshest()
	}
	// Under a limit on tokens, small calls first means more answers. A late call must come up, to be shed.
	if now.Before(l.backlog.overloadedUntil) && !w.Deadline.IsZero() && !l.backlog.late(w, now) {
		w = w.smallestNear()
	}
	// A last attempt gives way for at most MaxWait, so a flow of urgent calls cannot starve it.
	if !w.Last || now.Sub(w.since) > l.config.MaxWait {
		return w
	}
	near := now.Add(2 * longestIdle)
	if !w.Deadline.IsZero() {
		near = earlier(near, w.Deadline)
	}
	return cmp.Or(l.queue.dueBefore(near), w)
}

func (l *lane) decide(w *waiter, stop *policy.Blocker) {
	l.queue.remove(w)
	w.stop = stop
	close(w.decided)
}

func (l *lane) wake(now time.Time, wait time.Duration) {
	l.wakeAt = now.Add(wait)
	if l.timer != nil {
		l.timer.Reset(wait)
		return
	}
	l.timer = time.AfterFunc(wait, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.dispatchAll(l.advance(time.Now()))
	})
}

// turnAway stops the waiters that a new hold or closure rules out, wherever they stand.
func (l *lane) turnAway(now time.Time) {
	for _, w := range slices.Collect(l.queue.all) {
		if stop := l.refusal(&w.Request, now); stop != nil {
			l.decide(w, stop)
		}
	}
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

// seconds converts to a Duration, rounding up so that a wait is never short, and to at most a year.
func seconds(s float64) time.Duration {
	const year = 365 * 24 * 60 * 60
	return time.Duration(math.Ceil(max(min(s, year), -year) * float64(time.Second)))
}

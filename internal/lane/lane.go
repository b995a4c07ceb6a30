package lane

import (
	"cmp"
	"math"
	"sync"
	"time"

	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/policy"
)

// A lane lets its queue go whenever its rates, its health and its cap on attempts in flight all
// allow. Its methods, and those of its parts, need mu held unless they say otherwise.
type lane struct {
	config  *Config
	key     pace.Key
	invalid bool // set if its limits fail Validate
	used    bool // since the search for a lane to drop last passed; guarded by the Lanes' lock

	mu      sync.Mutex
	dropped bool
	now     time.Time // never goes back, although callers read the clock before they get the lock
	traffic

	rates   rates
	health  health
	retries retryAllowance
	link    *link // nil until the lane meets a store

	queue  queue
	timer  *time.Timer // runs dispatch at wakeAt, and only while calls wait
	wakeAt time.Time
}

// traffic is what a lane has sent. The lane writes it, and its parts read it.
type traffic struct {
	sent     uint64 // attempts are numbered from 1, in the order in which they are sent
	lastSent time.Time
	inFlight int
}

func newLane(c *Config, key pace.Key) *lane {
	limits := c.Limits
	if c.LimitsFor != nil {
		limits = withDefaults(c.LimitsFor(key), limits)
	}
	l := &lane{config: c, key: key, invalid: limits.Validate() != nil}
	l.rates = rates{config: c, traffic: &l.traffic, set: newCeiling(limits)}
	l.health = health{config: c, traffic: &l.traffic}
	return l
}

// withDefaults fills l's zero fields from def.
func withDefaults(l, def pace.Limits) pace.Limits {
	return pace.Limits{
		RequestsPerMinute: cmp.Or(l.RequestsPerMinute, def.RequestsPerMinute),
		TokensPerMinute:   cmp.Or(l.TokensPerMinute, def.TokensPerMinute),
		RequestsPerDay:    cmp.Or(l.RequestsPerDay, def.RequestsPerDay),
		InFlight:          cmp.Or(l.InFlight, def.InFlight),
	}
}

// untilWoken is the delay of an attempt that waits for another to end, not for a time.
const untilWoken = time.Duration(math.MaxInt64)

// memory is how long a lane keeps what it has learned without fresh evidence.
const memory = 5 * time.Minute

// idle reports whether the lane has no calls in it.
func (l *lane) idle() bool { return l.inFlight == 0 && l.queue.len == 0 }

// advance moves the lane's clock, and forgets what has grown stale.
func (l *lane) advance(now time.Time) time.Time {
	if !now.After(l.now) {
		return l.now
	}
	l.now = now
	if l.rates.named != nil && now.Sub(l.rates.named.at) > memory {
		// A lane that is still busy starts from the rate that the limits allowed, and adapts.
		perSecond := l.rates.outgrowNamed(now)
		if h := l.health.hold; h != nil && !h.adaptive.paced() {
			h.adaptive.pace(perSecond, false)
		}
	}
	if l.rates.forecast != nil && l.idle() && now.Sub(l.lastSent) > memory {
		l.rates.forecast = nil
	}
	// Forgetting the pace of a lane with a backlog would send the backlog all at once.
	if l.health.hold != nil && l.queue.len == 0 && now.Sub(l.health.hold.until) > memory {
		l.health.hold = nil
	}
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

// waitsForOthers reports whether d can only go when an attempt in flight has ended or is answered.
// A nested call must not queue behind d then, since that attempt may be waiting for the nested call.
func (l *lane) waitsForOthers(d *demand, now time.Time) bool {
	return !d.nested && (l.full() || l.rates.learnedDelay(d, now) >= l.config.MaxWait)
}

// delay returns how long d must wait, if it is next.
func (l *lane) delay(d *demand, now time.Time) time.Duration {
	if l.full() && !d.nested {
		return untilWoken
	}
	wait := max(l.rates.set.delay(l.rates.tokensFor(d), now), l.rates.learnedDelay(d, now))
	wait = l.health.delay(d, wait, l.queue.len, now)
	if l.link != nil {
		wait = max(wait, l.link.roomAt.Sub(now))
	}
	return wait
}

// grant charges d to every part of the lane, and fills in its ticket.
func (l *lane) grant(d *demand, now time.Time, t *Ticket) {
	l.sent++
	l.inFlight++
	*t = Ticket{
		lane: l, number: l.sent, sent: now, input: d.input, cap: d.cap,
		charged: l.rates.tokensFor(d), retry: d.attempt > 1, mayReturn: d.attempt > 1 && !d.last,
	}
	l.rates.take(t, now)
	t.probe = l.health.noteSent(d, l.queue.len, now)
	l.lastSent = now
}

// dispatch decides the waiters whose time has come, and sets the timer for the next. Only the
// head of the queue is weighed against the limits, so a refund or a new limit moves everyone.
func (l *lane) dispatch(now time.Time) {
	for l.queue.len > 0 {
		w := l.next(now)
		if l.queue.nested.Len() > 0 && l.waitsForOthers(&w.demand, now) {
			w = first(&l.queue.nested)
		}
		if stop := l.refusal(&w.demand, now); stop != nil {
			l.decide(w, stop)
			continue
		}
		wait := l.delay(&w.demand, now)
		if wait == 0 {
			l.grant(&w.demand, now, &w.ticket)
			l.queue.passTurn(w)
			l.decide(w, nil)
			continue
		}
		if wait == untilWoken {
			break
		}
		// A reply that is still to come could shorten the wait.
		if stop := l.lateStop(&w.demand, now.Add(wait)); stop != nil && l.inFlight == 0 {
			l.decide(w, stop)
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
	if l.health.hold != nil && !now.Before(l.health.hold.until) {
		l.health.resume(now)
	}
	w := l.queue.head()
	if l.health.outage.isProbing() {
		w = l.queue.freshest()
	}
	if urgent := l.overtaker(w, now); urgent != nil {
		return urgent
	}
	if l.health.hold != nil && (l.health.hold.blind || l.health.hold.standsAside(w, now)) {
		return l.queue.freshest()
	}
	return w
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
		l.dispatch(l.advance(time.Now()))
	})
}

// turnAway stops the waiters that a new hold or closure rules out, wherever they stand.
func (l *lane) turnAway(now time.Time) {
	strictest := demand{deadline: l.queue.soonest, attempt: 2}
	if l.queue.len == 0 || l.refusal(&strictest, now) == nil {
		return
	}
	for _, w := range l.queue.review() {
		if stop := l.refusal(&w.demand, now); stop != nil {
			l.decide(w, stop)
		} else {
			l.queue.note(w)
		}
	}
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// seconds converts to a Duration, rounding up so that a wait is never short, and to at most a year.
func seconds(s float64) time.Duration {
	const year = 365 * 24 * 60 * 60
	return time.Duration(math.Ceil(max(min(s, year), -year) * float64(time.Second)))
}

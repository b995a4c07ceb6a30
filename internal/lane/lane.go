package lane

import (
	"cmp"
	"math"
	"sync"
	"time"

	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/policy"
)

// A lane joins the parts that can each delay an attempt, and lets its queue go when none does.
// Its methods need mu held, unless they say otherwise.
//
// It fits in 512 bytes, which is the most that the garbage collector scans in batches.
type lane struct {
	config  *Config
	key     pace.Key
	invalid bool // set if its limits fail Validate
	used    bool // since the search for a lane to drop last passed; guarded by the Lanes' lock

	mu       sync.Mutex
	dropped  bool
	counting Counting  // how the provider is believed to count tokens
	now      time.Time // never goes back, although callers read the clock before they get the lock
	lastSent time.Time
	// Attempts are numbered from 1, in the order in which they are sent.
	sent, lastGood uint64
	inFlight       int
	unheard        load    // attempts in flight whose fate is not yet known
	usualExcess    average // of what a request is charged beyond its estimate

	// Each of these is nil until the lane has a use for it.
	named    *named    // limits that an error named
	forecast *forecast // limits that headers gave
	hold     *hold     // throttles, and the pace that they teach
	outage   *outage
	closure  *closure
	link     *link
	timer    *time.Timer // runs dispatch at wakeAt, and only while calls wait

	set   ceiling // the user's limits
	queue queue

	wakeAt     time.Time
	reopenedBy uint64 // the probe that last ended a closure
	retries    retryAllowance
}

func newLane(c *Config, key pace.Key) *lane {
	limits := c.Limits
	if c.LimitsFor != nil {
		limits = withDefaults(c.LimitsFor(key), limits)
	}
	return &lane{config: c, key: key, set: newCeiling(limits), invalid: limits.Validate() != nil}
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

// advance moves the lane's clock, and forgets what has grown stale.
func (l *lane) advance(now time.Time) time.Time {
	if !now.After(l.now) {
		return l.now
	}
	l.now = now
	if l.named != nil && now.Sub(l.named.at) > memory {
		l.outgrowNamed(now)
	}
	if l.forecast != nil && l.queue.len == 0 && l.inFlight == 0 && now.Sub(l.lastSent) > memory {
		l.forecast = nil
	}
	// Forgetting the pace of a lane with a backlog would send the backlog all at once.
	if l.hold != nil && l.queue.len == 0 && now.Sub(l.hold.until) > memory {
		l.hold = nil
	}
	if l.outage != nil && l.outage.expired(now, l.config.MaxWait) {
		l.outage = nil
	}
	return now
}

// delay returns how long d must wait, if it is next.
func (l *lane) delay(d *demand, now time.Time) time.Duration {
	if limit := l.set.limits.InFlight; limit > 0 && l.inFlight >= limit {
		return untilWoken
	}
	wait := max(l.set.delay(l.tokensFor(d), now), l.learnedDelay(d, now))
	if l.hold != nil {
		wait = max(wait, l.hold.until.Sub(now))
		if wait == 0 {
			l.resume(now)
			wait = max(l.hold.adaptive.delay(now), l.lastAttemptDelay(d, now))
		}
	}
	if l.outage.isProbing() {
		wait = max(wait, l.outage.nextProbe.Sub(now), l.lastProbeDelay(d, now))
	}
	if l.closure != nil {
		wait = max(wait, l.closure.NextProbe.Sub(now))
	}
	if l.link != nil {
		wait = max(wait, l.link.roomAt.Sub(now))
	}
	return wait
}

// learnedDelay returns how long d must wait for the limits that the provider has stated.
func (l *lane) learnedDelay(d *demand, now time.Time) (wait time.Duration) {
	if l.named != nil {
		wait = l.named.delay(l.tokensFor(d), now)
	}
	if l.forecast != nil {
		longest := l.config.MaxWait
		if !d.deadline.IsZero() {
			longest = min(longest, d.deadline.Sub(now))
		}
		wait = max(wait, l.forecast.delay(loadOf(d.input, d.cap), now, longest, l.unheard.requests > 0))
	}
	return wait
}

// grant charges d to every part of the lane, and fills in its ticket.
func (l *lane) grant(d *demand, now time.Time, t *Ticket) {
	l.sent++
	l.inFlight++
	*t = Ticket{
		lane: l, number: l.sent, sent: now, input: d.input, cap: d.cap,
		charged: l.tokensFor(d), retry: d.attempt > 1, mayReturn: d.attempt > 1 && !d.last,
	}
	size := loadOf(d.input, d.cap)
	l.unheard.add(size, 1)
	l.set.take(t.charged, now)
	if l.named != nil {
		l.named.take(t.charged, now)
	}
	if l.forecast != nil {
		l.forecast.sent(size, now)
	}
	if l.hold != nil {
		l.hold.sent(d, now, now.Sub(l.lastSent), l.queue.len)
	}
	if l.outage.isProbing() {
		l.outage.probe(now, l.config.OutageBackoff)
	}
	if l.closure != nil {
		t.probe = true
		l.probeClosure(now)
	}
	l.lastSent = now
}

// dispatch decides the waiters whose time has come, and sets the timer for the next. Only the
// head of the queue is weighed against the limits, so a refund or a new limit moves everyone.
func (l *lane) dispatch(now time.Time) {
	for l.queue.len > 0 {
		w := l.next(now)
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
	if l.hold != nil && !now.Before(l.hold.until) {
		l.resume(now)
	}
	w := l.queue.head()
	if l.outage.isProbing() {
		w = l.queue.freshest()
	}
	if urgent := l.overtaker(w, now); urgent != nil {
		return urgent
	}
	if l.hold != nil && (l.hold.blind || l.hold.standsAside(w, now)) {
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

package lane

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/retrywise-go/retrywise/internal/learn"
	"github.com/retrywise-go/retrywise/internal/ratelimit"
	"github.com/retrywise-go/retrywise/internal/span"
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

	rates   ratelimit.Tracker
	learned learn.Lane
	health  health
	retries float64 // that calls have earned under RetryRatio, less those made
	backlog backlog
	link    *link // nil until the lane meets a store

	queue  queue
	parked int     // calls that wait outside it
	rank   float64 // with due, its order among the lanes that wait for their account
	due    time.Time
	timer  *time.Timer // runs dispatch at wakeAt, and only while calls wait
	wakeAt time.Time
}

// reviewEvery is how often waiting calls ask for the lane's limits, since no new call may come to ask.
const reviewEvery = time.Second

// advance moves the lane's clock, and forgets what has grown stale.
func (l *lane) advance(now time.Time) time.Time {
	l.now = span.Later(l.now, now)
	l.rates.Forget(learn.Memory, l.now)
	if l.learned.Active() {
		l.learned.Advance(l.now, l.queue.len() > 0, len(l.account.waiting) > 0)
	}
	if o := l.health.outage; o != nil && l.now.Sub(span.Later(o.latest, o.nextProbe)) > max(l.config.maxWait, time.Minute) {
		l.health.outage = nil
	}
	return l.now
}

// queued returns how many calls wait, in the queue or parked.
func (l *lane) queued() int { return l.queue.len() + l.parked }

// delay returns how long d must wait, if it is next.
func (l *lane) delay(d *Request) time.Duration {
	if most := l.rates.Limits.InFlight; most > 0 && l.inFlight >= most && !d.Nested {
		return span.Forever
	}
	return max(l.rates.Delay(l.demand(d), l.now), l.learnedDelay(d), l.health.delay(d, l.now), l.link.delay(d))
}

// learnedDelay returns how long d must wait for the provider's limits, if it is next.
func (l *lane) learnedDelay(d *Request) time.Duration {
	wait := l.rates.ForecastDelay(l.demand(d), min(l.config.maxWait, d.left(l.now)), l.now)
	if !l.learned.Active() {
		return wait
	}
	wait, forAccount := l.learned.Delay(new(l.attempt(d)), wait, l.now)
	if a := l.account; forAccount && !slices.Contains(a.waiting, l) {
		a.waiting = append(a.waiting, l)
	}
	return wait
}

func (l *lane) demand(d *Request) ratelimit.Demand {
	return ratelimit.Demand{Input: d.Input, Cap: d.Cap, Pressed: l.pressed(d), Nested: d.Nested}
}

func (l *lane) attempt(d *Request) (a learn.Attempt) {
	if !l.learned.Active() {
		return a
	}
	return learn.Attempt{
		Retry: d.Attempt > 1, Last: d.Last, Nested: d.NestedInAccount, Light: l.queue.parties.Light(d.Party),
		Pressed: l.pressed(d) && !l.account.hangUps.mayStay(d, l.now), Late: l.backlog.late(d), Size: l.backlog.relativeSize(d),
		Since: d.Now, Left: d.left(l.now), SlowReply: l.backlog.replies,
	}
}

// grant charges d to every part of the lane, and fills in its ticket.
func (l *lane) grant(d *Request, t *Ticket) {
	*t = Ticket{
		lane: l, mark: l.learned.Send(new(l.attempt(d)), l.now), Charge: l.rates.Take(l.demand(d), l.now),
		retry: d.Attempt > 1, hurried: d.hurry > 0, left: d.left(l.now), timeout: d.timeout(), callers: l.callersOf(d),
	}
	l.inFlight++
	l.link.askAgain(placePoll)
	l.health.sent(d, t)
}

// dispatch decides the waiters whose time has come, and sets the timer for the next. Only the
// head of the queue is weighed against the limits, so a refund or a new limit moves everyone.
func (l *lane) dispatch() {
	for l.queue.len() > 0 {
		l.account.hangUps.presume(&l.queue.head().Request, l.now)
		w := l.next()
		if l.queue.stop(w, cmp.Or(l.refusal(&w.Request), l.backlog.shedWaiter(w))) {
			continue
		}
		wait := l.delay(&w.Request)
		if wait == 0 {
			l.backlog.departs(w)
			l.grant(&w.Request, &w.ticket)
			l.queue.pass(w)
			continue
		}
		// A verdict may shorten the wait, and so may a reply that is still to come.
		wait = min(wait, l.learned.UntilVerdict(l.now))
		if wait == span.Forever || l.inFlight > 0 || wait <= w.left(l.now) {
			l.wake(wait)
			return
		}
		l.queue.stop(w, l.backlog.shed(&w.Request, l.now.Add(wait)))
	}
	l.wake(span.Forever)
}

// wake sets the timer.
func (l *lane) wake(wait time.Duration) {
	l.wakeAt = time.Time{}
	if wait != span.Forever {
		l.wakeAt = l.now.Add(wait)
	}
	if l.config.LimitsFor != nil && l.queue.len() > 0 {
		wait = min(wait, reviewEvery)
	}
	if l.timer != nil {
		l.timer.Stop()
	}
	if wait != span.Forever {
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

// sleep unlocks mu for so long, or until ctx ends.
func sleep(ctx context.Context, mu *sync.Mutex, d time.Duration) {
	mu.Unlock()
	defer mu.Lock()
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

// turnAway stops the waiters that a new hold or closure rules out, wherever they stand.
func (l *lane) turnAway() {
	for e := l.queue.all.Front(); e != nil; {
		w := waiterAt(e)
		e = e.Next()
		l.queue.stop(w, l.refusal(&w.Request))
	}
}

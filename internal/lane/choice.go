package lane

import "github.com/retrywise-go/retrywise/internal/learn"

// In the choice of a waiter, a light party's call counts as having made so many more attempts. A call's
// usual size counts as so many seconds less for its reply, and each step of its hurry as so many more.
const lightHandicap, sizeWorth, hurryWorth = 1.5, 10, 100

// next returns the waiter to send next: the head of the queue, unless that would do harm.
func (l *lane) next() *waiter {
	q, w := &l.queue, l.queue.head()
	switch pressed, oldest := l.pressed(&w.Request), waiterAt(q.all.Front()); {
	case pressed && !l.backlog.late(&w.Request): // a late call must come up, to be shed
		w = w.lightest(q.peers, l.weight)
	case l.overdue(oldest, w):
		w = oldest
	case !pressed && l.risky(w):
		w = w.lightest(q.newest, l.weight)
	}
	// A last attempt gives way to calls that cannot sit out its rest, but for at most MaxWait, so that they cannot starve it.
	if w.Last && l.now.Sub(w.Now) <= l.config.maxWait {
		w = w.lightest(q.newest, l.leisure)
	}
	// A nested call must not queue behind one that waits for an attempt in flight, which may be its own.
	if first := waiterAt(q.all.Front()); first.NestedInAccount && !w.NestedInAccount && l.blocked(w) {
		return first
	}
	return w
}

// overdue reports whether w is a worker's call that has used a third of its time, and so should go before a younger one
// at the head. Retries and tests may otherwise go on passing it.
func (l *lane) overdue(w, head *waiter) bool {
	peers := l.fromCrew(&w.Request) && l.fromCrew(&head.Request) && w.Party == head.Party
	return peers && !head.Deadline.Before(w.Deadline) && l.now.Sub(w.Began) > w.left(l.now)/2
}

// risky reports whether w would only test the water, or should stand aside.
func (l *lane) risky(w *waiter) bool {
	if canWait := l.now.Sub(w.Now) < min(l.config.maxWait, w.left(l.now)); w.Last && canWait && l.learned.Unsettled(l.now) {
		return true
	}
	return l.health.outage.isProbing() || l.learned.Testing(l.now) || l.learned.Aside(new(l.attempt(&w.Request)), l.now) > 0
}

// blocked reports whether w may have to wait for an attempt in flight.
func (l *lane) blocked(w *waiter) bool {
	full := l.link.crowded() || l.health.probing != 0 || l.learned.Capped(l.now)
	return full || l.delay(&w.Request) >= l.config.maxWait
}

// weight is least for the waiter that is best sent. Under pressure, small calls and those with time for a slow
// reply mean more answers. Otherwise a test falls to the call that can best afford to lose it.
func (l *lane) weight(w *waiter) float64 {
	switch {
	case l.pressed(&w.Request):
		return sizeWorth*l.backlog.relativeSize(&w.Request) - min(w.left(l.now), l.backlog.replies).Seconds() - hurryWorth*float64(w.hurry)
	case l.queue.parties.Light(w.Party):
		return float64(w.Attempt) + lightHandicap
	}
	return float64(w.Attempt)
}

// leisure is least for the waiter that could least afford to sit out another's precautions.
func (l *lane) leisure(w *waiter) float64 {
	if l.queue.parties.Light(w.Party) {
		return 0
	}
	return min(w.left(l.now), learn.LongestPrecaution).Seconds()
}

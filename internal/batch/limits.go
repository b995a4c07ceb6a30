package batch

import (
	"slices"
	"sort"
	"time"

	"github.com/retrywise-go/retrywise/policy"
)

const (
	// FirstGap is the wait for the first probe. It doubles up to longestGap, as a closed lane's does.
	FirstGap   = time.Minute
	longestGap = 15 * time.Minute
	// shortestWait keeps a ready time that is always just ahead from making a busy loop.
	shortestWait = time.Second
	// longestSleep makes up for timers, which stand still while a machine sleeps.
	longestSleep = time.Minute

	// Other items may use other providers, so they start until stops in a row weigh holdWeight. A stop
	// that has cost a request, or an item, weighs costlyStop, and one that a lane gave unsent weighs 1.
	holdWeight = 64
	costlyStop = 8
)

// A cause tells apart the limits that name no time.
type cause struct {
	op    string
	class policy.Class
}

// A limit is something that items wait for.
type limit struct {
	cause
	// at is the ready time if one was named, and otherwise the time of the next probe.
	at    time.Time
	named bool
	gap   time.Duration
	items []int
}

// is reports whether b, which may be nil, is l again, and still names no time.
func (l *limit) is(b *policy.Blocker) bool {
	return b != nil && l.cause == cause{b.Op, b.Class} && !b.ReadyAt.After(time.Now())
}

// limits are those in force.
type limits struct {
	// queue is in order of time. It lacks a limit whose probe is under way.
	queue   []*limit
	unnamed map[cause]*limit
	// weight is that of the stops in a row.
	weight int
	// since is when the batch was first stopped after its last progress, or zero.
	since time.Time
	timer *time.Timer
}

// holdAll reports whether the whole batch waits.
func (ls *limits) holdAll() bool { return ls.weight >= holdWeight && len(ls.queue)+len(ls.unnamed) > 0 }

func (ls *limits) allNamed() bool { return len(ls.unnamed) == 0 }

// progress notes that an item has got further.
func (ls *limits) progress(succeeded bool) {
	if ls.since = (time.Time{}); succeeded {
		ls.weight = 0
	}
}

// meet puts items behind the limit that b tells of, and returns those that cannot wait for it. probed is
// the limit that the try was a probe of, or nil.
func (ls *limits) meet(b *policy.Blocker, items []int, probed *limit, patience time.Duration, deadline time.Time) (late []int) {
	now := time.Now().Round(0)
	if ls.since.IsZero() {
		ls.since = now
	}
	if ls.weight++; b.Attempts > 0 || len(items) == 0 {
		ls.weight += costlyStop - 1
	}
	l := &limit{cause: cause{b.Op, b.Class}, at: b.ReadyAt, named: b.ReadyAt.After(now), gap: FirstGap / 2}
	if known := ls.unnamed[l.cause]; known != nil && !l.named {
		l = known
	}
	if l.items = append(l.items, items...); l == ls.unnamed[l.cause] && l != probed {
		return nil // it was under way before the limit was known
	}
	if !l.named {
		l.gap = min(2*l.gap, longestGap)
		l.at = now.Add(min(l.gap, patience-now.Sub(ls.since)))
	}
	pastDeadline := l.named && !deadline.IsZero() && !l.at.Before(deadline)
	if pastDeadline || !l.at.After(now) || l.at.Sub(now) > patience {
		return ls.remove(l)
	}
	if l.at.Sub(now) < shortestWait {
		l.at = now.Add(shortestWait)
	}
	ls.add(l)
	return nil
}

func (ls *limits) add(l *limit) {
	if !l.named {
		if ls.unnamed == nil {
			ls.unnamed = map[cause]*limit{}
		}
		ls.unnamed[l.cause] = l
	}
	i := sort.Search(len(ls.queue), func(i int) bool { return ls.queue[i].at.After(l.at) })
	ls.queue = slices.Insert(ls.queue, i, l)
}

// remove forgets a limit that is not in the queue, and returns its items.
func (ls *limits) remove(l *limit) (items []int) {
	if ls.unnamed[l.cause] == l {
		delete(ls.unnamed, l.cause)
	}
	items, l.items = l.items, nil
	return items
}

// lift is remove for a limit that is over.
func (ls *limits) lift(l *limit) []int {
	ls.weight = 0
	return ls.remove(l)
}

// liftOverdue lifts the limits that would make the stretch without progress longer than patience, and
// returns their items. It is for an idle batch, since until then an item under way may yet succeed.
func (ls *limits) liftOverdue(patience time.Duration) (items []int) {
	for n := len(ls.queue); n > 0 && !ls.since.IsZero() && ls.queue[n-1].at.Sub(ls.since) > patience; n-- {
		items, ls.queue = append(items, ls.lift(ls.queue[n-1])...), ls.queue[:n-1]
	}
	return items
}

func (ls *limits) liftAll() (items []int) {
	for _, l := range ls.queue {
		items = append(items, ls.lift(l)...)
	}
	for _, l := range ls.unnamed {
		items = append(items, ls.lift(l)...)
	}
	ls.queue = nil
	return items
}

// first returns the earliest time in the queue, or zero.
func (ls *limits) first() time.Time {
	if len(ls.queue) == 0 {
		return time.Time{}
	}
	return ls.queue[0].at
}

// due takes from the queue a limit whose time has come, or returns nil.
func (ls *limits) due() (l *limit) {
	if len(ls.queue) > 0 && !ls.first().After(time.Now().Round(0)) {
		l, ls.queue = ls.queue[0], ls.queue[1:]
	}
	return l
}

// alarm returns a channel that fires when a limit may be due.
func (ls *limits) alarm() <-chan time.Time {
	if len(ls.queue) == 0 {
		return nil
	}
	wait := min(time.Until(ls.first().Round(0)), longestSleep)
	if ls.timer == nil {
		ls.timer = time.NewTimer(wait)
	} else {
		ls.timer.Reset(wait)
	}
	return ls.timer.C
}

package lane

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/retrywise-go/retrywise/internal/learn"
	"github.com/retrywise-go/retrywise/pace"
)

// An account is what the lanes of one host, credential and scope have in common.
type account struct {
	key     pace.Key
	members int // guarded by the Lanes' lock

	mu      sync.Mutex // guards its lanes too
	learned learn.Account
	horizon time.Time // the deadline of the latest call to come with one
	hangUps hangUps
	callers Callers
	waiting []*lane // those whose calls wait for what it has learned
}

// dispatchAll offers any room to the lanes that wait for it, in their order, and then to l.
func (l *lane) dispatchAll() {
	if waiting := l.account.waiting; len(waiting) > 0 {
		for _, next := range waiting {
			next.advance(l.now)
			next.weigh()
		}
		l.account.waiting = nil // only now, or the account would seem idle and drop its pace
		slices.SortFunc(waiting, func(x, y *lane) int { return x.due.Compare(y.due) })
		ranked := waiting
		if l.underPressure() { // lanes must still take turns, or nothing would tell them apart
			ranked = waiting[:(len(waiting)+1)/2]
		}
		slices.SortStableFunc(ranked, func(x, y *lane) int { return cmp.Compare(x.rank, y.rank) })
		for _, next := range waiting {
			next.dispatch()
		}
	}
	if l.queue.len() > 0 {
		l.review()
		l.advance(l.now)
		l.dispatch()
	}
}

// weigh sets l's order among those lanes.
func (l *lane) weigh() {
	l.rank, l.due = 0, l.learned.Due(l.now)
	if l.queue.len() == 0 {
		return
	}
	head := &l.queue.head().Request
	if l.fromCrew(head) && !l.underPressure() { // with equal turns, workers would gather in one lane and time out
		l.due = l.next().Began
	}
	if l.pressed(head) || l.learned.Testing(l.now) {
		l.rank = l.weight(l.next())
	}
}

// hasRivals reports whether the calls of another lane wait for the same room as l's.
func (l *lane) hasRivals() bool {
	return l.learned.GuidedByAccount(l.now) && slices.ContainsFunc(l.account.waiting, func(other *lane) bool { return other != l })
}

// Package fair decides whose turn it is, for the queues of lanes and of budgets.
//
// The highest priority goes first, and its tenants take turns. So that no priority waits for ever,
// one turn in ten goes to the priority that has gone longest without. The order within one party's
// line is left to the caller.
package fair

import (
	"cmp"
	"container/list"
	"slices"
)

const (
	// longestRun is how many turns in a row the highest priority gets while others wait.
	longestRun = 9
	// sight bounds how many tenants' lines an estimate looks at.
	sight = 64
)

// A Party is those who share one line. The zero Party is all who have no tenant and no priority.
type Party struct {
	Tenant   string
	Priority int
}

// Turns holds a line, of type L, for each party that waits. The zero value is empty.
type Turns[L any] struct {
	parties  map[Party]*party[L]
	levels   []*level  // highest first
	unserved list.List // of *level, the longest unserved first
	waiting  int
	run      int // turns that the highest priority has had while others waited
}

// A level holds the parties of one priority.
type level struct {
	priority, waiting int
	rotation          list.List // of *party
	// served is the party that had the level's latest turn. A newcomer goes ahead of it.
	served *list.Element
	place  *list.Element
}

type party[L any] struct {
	line    L
	waiting int
	level   *level
	place   *list.Element
}

// Join counts one more waiter of p, and returns the line for the caller to put it in.
func (t *Turns[L]) Join(p Party) *L {
	e := t.parties[p]
	if e == nil {
		if t.parties == nil {
			t.parties = map[Party]*party[L]{}
		}
		i, found := t.find(p.Priority)
		if !found {
			t.levels = slices.Insert(t.levels, i, &level{priority: p.Priority})
			t.levels[i].place = t.unserved.PushBack(t.levels[i])
		}
		e = &party[L]{level: t.levels[i]}
		if e.place = e.level.rotation.PushBack(e); e.level.served != nil {
			e.level.rotation.MoveBefore(e.place, e.level.served)
		}
		t.parties[p] = e
	}
	t.waiting++
	e.waiting++
	e.level.waiting++
	return &e.line
}

func (t *Turns[L]) find(priority int) (index int, found bool) {
	return slices.BinarySearchFunc(t.levels, priority, func(l *level, p int) int { return cmp.Compare(p, l.priority) })
}

// Leave undoes a Join.
func (t *Turns[L]) Leave(p Party) {
	e := t.parties[p]
	l := e.level
	t.waiting--
	if e.waiting--; e.waiting == 0 {
		if l.rotation.Remove(e.place); l.served == e.place {
			l.served = nil
		}
		delete(t.parties, p)
	}
	if l.waiting--; l.waiting == 0 {
		i, _ := t.find(p.Priority)
		t.levels = slices.Delete(t.levels, i, i+1)
		t.unserved.Remove(l.place)
	}
}

// Line returns p's line, or nil if none of p waits.
func (t *Turns[L]) Line(p Party) *L {
	if e := t.parties[p]; e != nil {
		return &e.line
	}
	return nil
}

// Light reports whether p has one waiter at most, while the other parties have many each.
func (t *Turns[L]) Light(p Party) bool {
	const many = 4
	e := t.parties[p]
	return (e == nil || e.waiting == 1) && t.waiting > many*len(t.parties)
}

// Next returns the line whose turn it is. Someone must be waiting.
func (t *Turns[L]) Next() *L { return &t.due().rotation.Front().Value.(*party[L]).line }

func (t *Turns[L]) due() *level {
	if t.run >= longestRun {
		return t.unserved.Front().Value.(*level)
	}
	return t.levels[0]
}

// Serve notes that a waiter of p, who has yet to Leave, has had a turn.
func (t *Turns[L]) Serve(p Party) {
	e := t.parties[p]
	if t.run++; len(t.levels) == 1 || e.level != t.levels[0] {
		t.run = 0
	}
	t.unserved.MoveToBack(e.level.place)
	e.level.rotation.MoveToBack(e.place)
	e.level.served = e.place
}

// Return gives p, which waits, the next turn of its priority, because it could not use its last.
func (t *Turns[L]) Return(p Party) {
	e := t.parties[p]
	if e.level.rotation.MoveToFront(e.place); e.level.served == e.place {
		e.level.served = nil
	}
	if e.level != t.levels[0] {
		t.unserved.MoveToFront(e.level.place)
		t.run = longestRun
	}
}

// All yields each line: those of the priority whose turn it is, and then the rest from the highest down.
func (t *Turns[L]) All(yield func(*L) bool) {
	walk := func(l *level) bool {
		for e := l.rotation.Front(); e != nil; e = e.Next() {
			if !yield(&e.Value.(*party[L]).line) {
				return false
			}
		}
		return true
	}
	if len(t.levels) == 0 || !walk(t.due()) {
		return
	}
	for _, l := range t.levels {
		if l != t.due() && !walk(l) {
			return
		}
	}
}

// Ahead returns how many, at least, would leave before a newcomer of p who has own before it in its line.
func (t *Turns[L]) Ahead(p Party, own int) int {
	peers, higher := own, 0
	i, found := t.find(p.Priority)
	if found {
		l := t.levels[i]
		for e, n := l.rotation.Front(), 0; e != nil && n < sight; e, n = e.Next(), n+1 {
			if other := e.Value.(*party[L]); other != t.parties[p] {
				peers += min(other.waiting, own)
			}
		}
		if own == 0 && t.parties[p] == nil {
			if peers += l.rotation.Len(); l.served != nil {
				peers-- // it goes ahead of the one that was just served
			}
		}
	}
	for _, l := range t.levels[:min(i, sight)] {
		higher += l.waiting
	}
	return peers + min(higher, longestRun*peers+max(longestRun-t.run, 0))
}

// Outranked returns the line that should give up a place to p when there is no room for all, or nil.
// That is the longest of the lowest priority, if it is below p, or longer than p's would be.
func (t *Turns[L]) Outranked(p Party) (line *L) {
	if len(t.levels) == 0 {
		return nil
	}
	lowest, longest := t.levels[len(t.levels)-1], 0
	if lowest.priority > p.Priority {
		return nil
	}
	if lowest.priority == p.Priority {
		if longest = 1; t.parties[p] != nil {
			longest += t.parties[p].waiting
		}
	}
	for e := lowest.rotation.Front(); e != nil; e = e.Next() {
		if other := e.Value.(*party[L]); other.waiting > longest {
			line, longest = &other.line, other.waiting
		}
	}
	return line
}

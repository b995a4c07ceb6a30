package checkpoint

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"

	"github.com/retrywise-go/retrywise/resume"
)

// The marks that start each part of a scope's path.
const (
	taskMark = "/t:"
	itemMark = "/i:"
	stepMark = "/s:"
)

// A Scope is a place in a task where identical calls are numbered together: its top, a child task
// with an ID, a batch item, or one try of a step. Two Scopes with one path number alike, so the
// second replays the first.
type Scope struct {
	run   *Run
	path  string
	outer *Scope
	tape  *Tape // nil unless it is in an item that may be run again
	*usage
}

// A usage is what has been claimed in a scope. The views of one batch item share it, and the run's lock
// guards it.
type usage struct {
	numbers map[resume.Fingerprint]*numbers
	used    map[string]int    // by name, how many recorded writes this Scope has matched or made
	items   map[string]*usage // by path
	orphans map[string]bool   // names of writes recorded for batch items that are gone
}

// numbers hands out the lowest occurrence number that is neither in use nor used up.
type numbers struct {
	next int
	free []int // sorted
}

func (n *numbers) take() int {
	if len(n.free) == 0 {
		n.next++
		return n.next - 1
	}
	lowest := n.free[0]
	n.free = n.free[1:]
	return lowest
}

func (n *numbers) give(number int) {
	i, _ := slices.BinarySearch(n.free, number)
	n.free = slices.Insert(n.free, i, number)
}

// Top returns the scope at the top of the task.
func (r *Run) Top() *Scope { return &Scope{run: r, usage: new(usage)} }

// Stored reports whether the scope's results are kept, in a store or on a tape.
func (s *Scope) Stored() bool { return s.Durable() || s.tape != nil }

// Durable reports whether they are kept in a store.
func (s *Scope) Durable() bool { return s.run.Stored() }

// Task returns a new scope for the child task with this ID.
func (s *Scope) Task(id string) *Scope { return s.inner(taskMark + digest(id)) }

func (s *Scope) inner(part string) *Scope {
	both := new(struct { // one allocation
		Scope
		own usage
	})
	both.Scope = Scope{run: s.run, path: s.path + part, outer: s, tape: s.tape, usage: &both.own}
	return &both.Scope
}

// Items returns a scope for each item of a batch. An item is known by its fingerprint, so it finds
// its records wherever it stands in the list.
func (s *Scope) Items(ctx context.Context, items []resume.Fingerprint) []*Scope {
	scopes := s.itemScopes(items)
	if !s.Stored() {
		return scopes
	}
	// An item that changed looks like a new one beside a lost one, and its write must not be made
	// twice. If the list is as it was, what seems lost belongs to a later batch.
	list := sha256.New()
	for _, item := range slices.SortedFunc(slices.Values(items), func(a, b resume.Fingerprint) int { return bytes.Compare(a[:], b[:]) }) {
		list.Write(item[:])
	}
	slot := s.Claim("batch", resume.Choice, resume.Fingerprint{})
	if earlier, _ := slot.Saved(); bytes.Equal(earlier, list.Sum(nil)) {
		return scopes
	}
	if s.markOrphans(scopes) {
		slot.Save(ctx, nil)
	} else {
		slot.Save(ctx, list.Sum(nil))
	}
	return scopes
}

func (s *Scope) itemScopes(items []resume.Fingerprint) []*Scope {
	s.run.mu.Lock()
	defer s.run.mu.Unlock()
	if s.items == nil {
		s.items = map[string]*usage{}
	}
	scopes := make([]*Scope, len(items))
	twins := map[resume.Fingerprint]int{}
	for i, item := range items {
		scope := s.inner(itemMark + digest(fmt.Sprint(item, ":", twins[item])))
		twins[item]++
		if s.items[scope.path] == nil {
			s.tape.noteItem(s.usage, scope.path)
		}
		scope.usage = cmp.Or(s.items[scope.path], scope.usage)
		scopes[i], s.items[scope.path] = scope, scope.usage
	}
	return scopes
}

// markOrphans tells the items of the writes whose own items are gone, and reports whether there are any.
func (s *Scope) markOrphans(items []*Scope) bool {
	s.run.mu.Lock()
	defer s.run.mu.Unlock()
	orphans := map[string]bool{}
	for path := range s.run.writes.items[s.path] {
		if s.items[path] == nil {
			for name := range s.run.writes.inItem[path] {
				orphans[name] = true
			}
		}
	}
	for _, item := range items {
		item.orphans = orphans
	}
	return len(orphans) > 0
}

// Claim returns the slot for the next call or step with this name and input. Unless the call
// succeeds, the slot must be given up with [Slot.Leave] or [Drop].
func (s *Scope) Claim(name string, kind resume.Kind, input resume.Fingerprint) *Slot {
	series := resume.Fingerprint(sha256.Sum256(append(input[:], name...)))
	r := s.run
	r.mu.Lock()
	defer r.mu.Unlock()
	if s.numbers == nil {
		s.numbers = map[resume.Fingerprint]*numbers{}
	}
	if s.numbers[series] == nil {
		s.numbers[series] = &numbers{}
	}
	slot := &Slot{scope: s, numbers: s.numbers[series]}
	slot.number = slot.numbers.take()
	key := r.key(s.path, series, slot.number)
	slot.record = resume.Record{Key: key, Scope: s.path, Name: name, Kind: kind}
	if e := r.entries[key]; e != nil {
		slot.found = e
		r.add(e.usedBy(s))
	}
	s.tape.note(slot)
	if kind == resume.Write && (slot.found == nil || slot.wasRefused()) {
		slot.diverged = r.writes.byName[s.path][name] > s.used[name] || s.orphaned(name)
		slot.moved = slot.found == nil && s.moved(name, series)
	}
	return slot
}

func (r *Run) key(path string, series resume.Fingerprint, number int) string {
	return digest(strconv.Quote(r.id) + " " + path + " " + series.String() + " " + strconv.Itoa(number))
}

// orphaned reports whether s is inside a batch that has lost an item with a write of this name.
func (s *Scope) orphaned(name string) bool {
	return s != nil && (s.orphans[name] || s.outer.orphaned(name))
}

// count adds n to the writes of this name that s has used. A nil Scope counts nothing.
func (s *Scope) count(name string, n int) {
	if s == nil {
		return
	}
	if s.used == nil {
		s.used = map[string]int{}
	}
	if s.used[name] += n; s.used[name] == 0 {
		delete(s.used, name)
	}
}

// digest is half a SHA-256 in hexadecimal: short enough for any API's idempotency key.
func digest(s string) string {
	sum := sha256.Sum256([]byte(s))
	return hex.EncodeToString(sum[:16])
}

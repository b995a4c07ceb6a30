package checkpoint

import (
	"strconv"
	"strings"
)

// A Tape lets a batch item be run again within one run, with or without a store. It lists the slots
// that the item has claimed. After [Tape.Rewind], the item's calls find the same records again, as they
// would in a later run. Without a store, results are kept in memory until [Tape.Close].
type Tape struct {
	item  *Scope
	outer *Tape

	// The run's lock guards the rest.
	slots  []*Slot
	keys   map[string]struct{} // of the slots that were rewound
	nested map[string]*usage   // by path, the scopes that hold the items of its own batches
	values []any
	closed bool
}

// Tape returns a new tape for the item whose scope is s.
func (s *Scope) Tape() *Tape {
	t, view := &Tape{outer: s.tape}, *s
	t.item, view.tape = &view, t
	return t
}

// Scope returns the item's scope, whose calls go on the tape.
func (t *Tape) Scope() *Scope { return t.item }

// running reports whether t, which may be nil, or a tape around it is open. The caller holds the lock.
func (t *Tape) running() bool { return t != nil && (!t.closed || t.outer.running()) }

// note puts a slot on t, which may be nil, and on the tapes around it. The caller holds the lock.
func (t *Tape) note(slot *Slot) {
	for ; t != nil; t = t.outer {
		if !t.closed {
			t.slots = append(t.slots, slot)
		}
	}
}

// noteItem is note for an item of a batch inside the tape's own, which is new to the scope in.
func (t *Tape) noteItem(in *usage, path string) {
	for ; t != nil; t = t.outer {
		if t.nested == nil {
			t.nested = map[string]*usage{}
		}
		t.nested[path] = in
	}
}

// Rewind gives up the item's slots and keeps their records.
func (t *Tape) Rewind() {
	r := t.item.run
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, slot := range t.slots {
		slot.leave()
		if e := r.entries[slot.Key()]; e != nil {
			if t.keys == nil {
				t.keys = map[string]struct{}{}
			}
			t.keys[e.Key] = struct{}{}
			r.add(e.usedBy(nil))
		}
	}
	for path, in := range t.nested {
		delete(in.items, path) // if the next list lacks it, its writes are orphans
	}
	t.slots, t.nested = nil, nil
}

// Finished returns how many records the item has finished since the tape was last rewound.
func (t *Tape) Finished() (n int) {
	r := t.item.run
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, slot := range t.slots {
		if e := r.entries[slot.Key()]; e != nil && e.Done && !slot.left {
			n++
		}
	}
	return n
}

// Close ends the tape, and frees the results that only it needed. Writes in doubt stay on record.
func (t *Tape) Close() {
	r := t.item.run
	r.mu.Lock()
	defer r.mu.Unlock()
	t.closed = true
	if !r.Stored() && !t.outer.running() {
		for _, slot := range t.slots {
			r.forgetFinished(slot.Key())
		}
		for key := range t.keys {
			r.forgetFinished(key)
		}
	}
	t.slots, t.keys, t.nested, t.values = nil, nil, nil, nil
}

func (r *Run) forgetFinished(key string) {
	if e := r.entries[key]; e != nil && e.Done {
		r.remove(key)
	}
}

// heldMark starts the output that stands for a held value. No JSON starts so.
const heldMark = "\x00held:"

// Hold keeps a result that JSON cannot carry, and returns the output that stands for it. It returns nil
// in a run with a store, which a later process must be able to read.
func (s *Scope) Hold(value any) []byte {
	if s.Durable() || s.tape == nil {
		return nil
	}
	s.run.mu.Lock()
	defer s.run.mu.Unlock()
	t := s.tape.outermost()
	t.values = append(t.values, value)
	return strconv.AppendInt([]byte(heldMark), int64(len(t.values)-1), 10)
}

// Held returns the value that output stands for, if [Scope.Hold] made it.
func (s *Scope) Held(output []byte) (value any, ok bool) {
	if s.Durable() || s.tape == nil {
		return nil, false
	}
	number, marked := strings.CutPrefix(string(output), heldMark)
	s.run.mu.Lock()
	defer s.run.mu.Unlock()
	values := s.tape.outermost().values
	if i, err := strconv.Atoi(number); marked && err == nil && i < len(values) {
		return values[i], true
	}
	return nil, false
}

func (t *Tape) outermost() *Tape {
	for t.outer != nil {
		t = t.outer
	}
	return t
}

package checkpoint

import (
	"context"

	"github.com/retrywise-go/retrywise/resume"
)

// pagerOf returns the store as a Pager, or nil.
func pagerOf(store resume.Store) resume.Pager {
	if p, ok := store.(resume.Pager); ok && p.Is(store) {
		return p
	}
	return nil
}

// whole reports whether the record's output is as it was saved. A reopened write still has its output.
func whole(record resume.Record) bool {
	record.Done = true
	return record.Whole()
}

// pageOut forgets the output of a record that the store has taken, unless another has replaced it.
func (r *Run) pageOut(saved *resume.Record) {
	if r.pager == nil || len(saved.Output) <= resume.SmallOutput {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	_, unsaved := r.unsaved[saved.Key]
	if e := r.entries[saved.Key]; e != nil && !unsaved && e.Sum == saved.Sum {
		e.Output, e.paged = nil, true
	}
}

// whole returns the slot's record with its output, which is read from the store if need be and not kept.
func (s *Slot) whole() (_ resume.Record, ok bool) {
	record, r := s.found.Record, s.scope.run
	if !s.found.paged {
		return record, whole(record)
	}
	if record.Output = s.found.page.take(r, record.Key); record.Output != nil && whole(record) {
		return record, true
	}
	outputs, err := r.read([]string{record.Key})
	record.Output, s.err = outputs[record.Key], err
	return record, whole(record)
}

// Err returns the store's error if [Slot.Saved] could not read an output that is on record.
func (s *Slot) Err() error { return s.err }

// CheckDurable returns why the slot's record may be lost, if its store knows of a reason.
func (s *Slot) CheckDurable(ctx context.Context) error {
	store, ok := s.scope.run.store.(resume.Fragile)
	if !ok {
		return nil
	}
	return inTime(ctx, store.CheckDurable)
}

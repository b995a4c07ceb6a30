// Package checkpoint is one run's view of a task's records: which call or step matches which
// record, what can be replayed, and what is in doubt.
//
// A run with no store keeps results only on a [Tape], but still numbers its steps and remembers writes
// in doubt.
package checkpoint

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/retrywise-go/retrywise/resume"
)

const (
	storeTimeout = 5 * time.Second
	// leasePolls is how many times in one lease a second run asks for it.
	leasePolls = 50
)

// ErrBusy is the error of [Open] when another run keeps the task's lease.
var ErrBusy = errors.New("another run holds the lease")

// A Run holds the records of one task ID. It is safe for concurrent use.
type Run struct {
	id, owner string
	store     resume.Store
	pager     resume.Pager // nil unless the store can read a few outputs at a time
	lease     time.Duration
	resumed   bool       // an earlier run left records
	stop      func()     // ends the renewals
	catching  sync.Mutex // keeps a new write's intent from overtaking a late drop of its key

	mu      sync.Mutex
	entries map[string]*entry
	writes  writeIndex
	latest  time.Time           // of any record
	unsaved map[string]struct{} // keys whose state the store has missed
	pages   []*page             // the latest to be read
}

// An entry is a record, and the scope that has last used it in this run.
type entry struct {
	resume.Record
	user *Scope
	// earlier is set until this run reaches a record of an earlier one.
	earlier bool
	// paged is set if the output is only in the store.
	paged bool
	// indexed is set if the run's index of writes counts it.
	indexed bool
	// page is nil unless the output is read along with others.
	page *page
}

// usedBy returns a copy of e that s has reached. With nil, it waits to be reached again.
func (e *entry) usedBy(s *Scope) *entry {
	return &entry{Record: e.Record, user: s, paged: e.paged, page: e.page, indexed: e.indexed}
}

// New returns a run with no store.
func New(id string) *Run { return &Run{id: id} }

// Peek returns the task's records as they stand, without its lease. Nothing may be saved to it.
func Peek(ctx context.Context, store resume.Store, id string) (*Run, error) {
	r := &Run{id: id, store: store, pager: pagerOf(store)}
	return r, r.load(ctx)
}

// Open takes the task's lease, waiting one lease for a run that may have died, and loads its
// records. It renews the lease until [Run.Close], and calls lost if the store says that it is not the owner.
func Open(ctx context.Context, store resume.Store, id string, lease time.Duration, lost func(error)) (*Run, error) {
	r := &Run{id: id, owner: rand.Text(), store: store, pager: pagerOf(store), lease: lease}
	if err := r.acquire(ctx, lease); err != nil {
		return nil, err
	}
	renewCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var renewer sync.WaitGroup
	renewer.Go(func() { r.renew(renewCtx, lease, lost) })
	r.stop = func() { cancel(); renewer.Wait() }
	if err := r.load(ctx); err != nil {
		return nil, errors.Join(err, r.Close(ctx, nil))
	}
	return r, nil
}

func (r *Run) acquire(ctx context.Context, lease time.Duration) error {
	gap := max(lease/leasePolls, time.Millisecond)
	for last := time.Now().Add(lease + gap); ; {
		late := time.Now().After(last)
		storeCtx, cancel := context.WithTimeout(ctx, storeTimeout)
		ok, err := r.store.Acquire(storeCtx, r.id, r.owner, lease)
		cancel()
		if ok || err != nil {
			return err
		}
		if late {
			return ErrBusy
		}
		select {
		case <-time.After(gap):
		case <-ctx.Done():
			return errors.Join(ErrBusy, ctx.Err())
		}
	}
}

// renew outlasts a store that fails for a while: the store itself fences a run that was replaced.
func (r *Run) renew(ctx context.Context, lease time.Duration, lost func(error)) {
	tick := time.NewTicker(max(lease/4, time.Millisecond))
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
		storeCtx, cancel := context.WithTimeout(ctx, storeTimeout)
		err := r.store.Renew(storeCtx, r.id, r.owner, lease)
		cancel()
		if errors.Is(err, resume.ErrNotOwner) {
			lost(err)
			return
		}
	}
}

func (r *Run) load(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 6*storeTimeout) // a long task has many records
	defer cancel()
	var records []resume.Record
	var omitted map[string]int
	var err error
	if r.pager != nil {
		records, omitted, err = r.pager.Outline(ctx, r.id)
	} else {
		records, err = r.store.Load(ctx, r.id)
	}
	r.resumed, r.entries = len(records) > 0, make(map[string]*entry, len(records))
	var paged []*entry
	for _, record := range records {
		e := &entry{Record: record, earlier: true, paged: omitted[record.Key] > 0}
		if r.add(e); record.At.After(r.latest) {
			r.latest = record.At
		}
		if e.paged {
			paged = append(paged, e)
		}
	}
	paginate(paged, omitted)
	return err
}

// Stored reports whether the run has a store.
func (r *Run) Stored() bool { return r.store != nil }

// Close saves what the store has missed, records how the run ended and gives up the lease.
func (r *Run) Close(ctx context.Context, end *resume.Ending) error {
	err := r.catchUp(ctx)
	r.stop()
	released := r.release(ctx, end)
	if errors.Is(released, resume.ErrGone) {
		return errors.Join(released, r.restore(ctx, end))
	}
	return errors.Join(err, released)
}

func (r *Run) release(ctx context.Context, end *resume.Ending) error {
	return inTime(ctx, func(ctx context.Context) error { return r.store.Release(ctx, r.id, r.owner, end) })
}

// storeContext outlives ctx: what has happened must be recorded even if the caller has gone.
func storeContext(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
}

// add makes e the entry for its key. The caller holds mu.
func (r *Run) add(e *entry) {
	r.remove(e.Key)
	if r.entries == nil {
		r.entries = map[string]*entry{}
	}
	taped := e.user != nil && e.user.tape != nil
	e.indexed = e.indexed || r.Stored() || taped
	if r.entries[e.Key] = e; e.indexed {
		r.writes.add(e, 1)
	}
}

// stamped dates a record later than all the task's others, whatever the clock says, in the unit
// that stores keep. The caller holds mu.
func (r *Run) stamped(record resume.Record) resume.Record {
	r.latest = slices.MaxFunc([]time.Time{time.Now().Round(0), r.latest.Add(time.Microsecond)}, time.Time.Compare)
	record.At = r.latest
	return record
}

// remove forgets the entry for key, if there is one. The caller holds mu.
func (r *Run) remove(key string) {
	if e := r.entries[key]; e != nil && e.indexed {
		r.writes.add(e, -1)
	}
	delete(r.entries, key)
}

// push brings the store's records for these keys in line with the run's. What the store misses is
// tried again before the next write and at Close.
func (r *Run) push(ctx context.Context, keys ...string) error {
	if !r.Stored() || len(keys) == 0 {
		return nil
	}
	var put []resume.Record
	var drop []string
	r.mu.Lock()
	for _, key := range keys {
		delete(r.unsaved, key)
		if e := r.entries[key]; e == nil {
			drop = append(drop, key)
		} else if !e.paged {
			put = append(put, e.Record)
		}
	}
	r.mu.Unlock()

	ctx, cancel := storeContext(ctx)
	defer cancel()
	var err error
	if len(drop) > 0 {
		err = r.store.Drop(ctx, r.id, r.owner, drop)
	}
	for i := 0; i < len(put) && err == nil; i++ {
		if err = r.store.Put(ctx, r.id, r.owner, put[i]); err == nil {
			r.pageOut(&put[i])
		}
	}
	if err != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.unsaved == nil {
			r.unsaved = map[string]struct{}{}
		}
		for _, key := range keys {
			r.unsaved[key] = struct{}{}
		}
	}
	return err
}

func (r *Run) catchUp(ctx context.Context) error {
	r.catching.Lock()
	defer r.catching.Unlock()
	r.mu.Lock()
	keys := slices.Collect(maps.Keys(r.unsaved))
	r.mu.Unlock()
	return r.push(ctx, keys...)
}

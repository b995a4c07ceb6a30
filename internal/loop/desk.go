package loop

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/retrywise-go/retrywise/internal/lane"
	"github.com/retrywise-go/retrywise/internal/writes"
	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/resume"
)

// A Desk keeps the progress of calls that were handed back, until their clients make them again. The
// zero Desk is ready for concurrent use.
type Desk struct {
	mu   sync.Mutex
	kept map[resume.Fingerprint][]*progress // by what identical calls have in common
	// booked is, for each lane, the first turn that no call has been told to come back for.
	booked map[pace.Key]time.Time
	// clientTimeout is the presumed timeout that has last proved to be one.
	clientTimeout atomic.Int64
	// longPause is the end of the latest pause that took much of such a timeout.
	longPause atomic.Pointer[time.Time]
}

// progress is what a call has done and earned.
type progress struct {
	attempts  int
	failures  map[policy.Class]int
	notBefore time.Time // the end of its backoff
	due       time.Time // when its client was told to come back
	turn      turn
	// deadline and timeout are those of the client's attempt.
	deadline time.Time
	timeout  time.Duration
	// stop is set if the call was handed back only to test that deadline, and reply is then its last or nil.
	stop  *policy.Blocker
	reply Reply
}

// A turn is a lane's ticket that no attempt holds. The zero turn is none.
type turn struct {
	held   bool
	key    pace.Key
	ticket lane.Ticket
}

func (t *turn) takeFrom(a *Attempt) {
	*t, a.ticket = turn{held: true, key: a.Target.Key, ticket: a.ticket}, lane.Ticket{}
}

// moveTo gives the turn to a if it is in the same lane, and reports whether it did.
func (t *turn) moveTo(a *Attempt) bool {
	if !t.held || t.key != a.Target.Key {
		t.release()
		return false
	}
	a.ticket, *t = t.ticket, turn{}
	return true
}

func (t *turn) release() {
	t.ticket.Unused()
	*t = turn{}
}

// keepFor is how long a client may be late. It covers an SDK's own backoff, and the fetch of a token.
const keepFor = 10 * time.Second

// leave keeps p for a call whose client comes back after wait.
func (d *Desk) leave(id *writes.Identity, p *progress, wait time.Duration) {
	if !id.Known() {
		p.turn.release()
		return
	}
	key := id.Signature
	p.due = time.Now().Add(wait)
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.kept == nil {
		d.kept = map[resume.Fingerprint][]*progress{}
	}
	d.kept[key] = append(d.kept[key], p)
	time.AfterFunc(wait+keepFor, func() {
		if d.remove(key, func(kept *progress) bool { return kept == p }) != nil {
			p.turn.release()
		}
	})
}

// take fills p with what an identical call has left, and reports whether there was any. One with the same
// deadline is the call's own. Otherwise a turn is taken first, since it holds up its lane, and then what is due.
func (d *Desk) take(id *writes.Identity, deadline time.Time, p *progress) bool {
	for _, wanted := range [...]func(*progress) bool{
		func(kept *progress) bool { return kept.stop != nil && kept.deadline.Equal(deadline) },
		func(kept *progress) bool { return kept.turn.held },
		func(kept *progress) bool { return !kept.due.After(time.Now()) },
		func(*progress) bool { return true },
	} {
		if kept := d.remove(id.Signature, wanted); kept != nil {
			*p = *kept
			return true
		}
	}
	return false
}

func (d *Desk) remove(key resume.Fingerprint, wanted func(*progress) bool) *progress {
	d.mu.Lock()
	defer d.mu.Unlock()
	list := d.kept[key]
	i := slices.IndexFunc(list, wanted)
	if i < 0 {
		return nil
	}
	p := list[i]
	if d.kept[key] = slices.Delete(list, i, i+1); len(list) == 1 {
		delete(d.kept, key)
	}
	return p
}

// book returns the time of a call's turn in a lane whose queue ends at end. Calls that wait in their
// clients are in no queue, so each is booked one gap after the last.
func (d *Desk) book(key pace.Key, end time.Time, gap time.Duration) time.Time {
	d.mu.Lock()
	defer d.mu.Unlock()
	next, known := d.booked[key]
	if !known {
		now := time.Now()
		maps.DeleteFunc(d.booked, func(_ pace.Key, next time.Time) bool { return next.Before(now) })
	}
	if d.booked == nil {
		d.booked = map[pace.Key]time.Time{}
	}
	if next.After(end) {
		end = next
	}
	d.booked[key] = end.Add(gap)
	return end
}

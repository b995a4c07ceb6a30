package loop

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/retrywise-go/retrywise/internal/lane"
	"github.com/retrywise-go/retrywise/internal/pool"
	"github.com/retrywise-go/retrywise/policy"
)

// A Pool is the members that serve in a target's place. Each attempt of the leg goes to one of them.
type Pool struct {
	pool.Call
	Members Members
}

// Members addresses a call to the members of a pool. It is safe for concurrent use.
type Members interface {
	// Member returns the same target whenever it is asked for one member. That target has no Pool.
	Member(i int) *Target
	// Name returns the member's name, which holds no secret.
	Name(i int) string
	// Rewinds reports whether the request can be sent again.
	Rewinds() bool
}

// A visit is a leg's way through its pool. A leg with no pool has a nil visit, which passes over nothing.
//
// A member that fails the call backs off or drops out by itself, and the leg goes on with the others. Each
// has its own allowance of throttles, since members that share a quota refuse more often. Outages have one
// allowance for the leg, since the fault may be the request's, but each member's first is free if it cost
// nothing.
type visit struct {
	pool.Visit
	leg     *leg
	members Members
	// excused counts those free failures.
	excused int
	// last has the latest attempt on each member that has failed.
	last map[int]*Attempt
	// refused is set if the member's lane has stopped the attempt, which says nothing of the others.
	refused bool
	// queued is set once the leg has been to any member's lane.
	queued bool
}

// errElsewhere ends a wait in one member's lane, once another member is the better choice.
var errElsewhere = errors.New("retrywise: another member is ready sooner")

// admit is the leg's, for the member of t's pool that can answer soonest.
func (v *visit) admit(t *Target) (*Attempt, error) {
	l, r := v.leg, v.leg.run
	for {
		request := l.laneRequest(t)
		if !v.Choose(&request) {
			return nil, v.soonestStop()
		}
		if ready := v.With(v.Member).NotBefore; ready.After(r.now) && v.inTimeAt(ready) {
			if err := l.sleep(ready.Sub(r.now)); err != nil {
				return nil, err
			}
			continue // the lanes have learned meanwhile
		}
		v.refused = false
		a, err := l.admit(v.members.Member(v.Member))
		if stop, ok := err.(*policy.Blocker); ok && v.refused {
			v.Stay().Stop = stop
		} else if err != errElsewhere {
			return a, err
		}
	}
}

// inTimeAt reports whether the leg could still send an attempt then. Its own backoff never ends later, but
// the time for which it keeps away from a member that has throttled other calls may.
func (v *visit) inTimeAt(at time.Time) bool {
	sendBy := v.leg.sendBy()
	return sendBy.IsZero() || at.Before(sendBy)
}

// await waits in a lane. If v is not nil, that is its member's, and the wait lasts only while no other
// member is the better choice.
func (v *visit) await(ctx context.Context, lanes *lane.Lanes, request *lane.Request) (lane.Ticket, error) {
	if v == nil {
		return lanes.Admit(ctx, *request)
	}
	ticket, err := v.queue(ctx, lanes, *request)
	_, v.refused = err.(*policy.Blocker)
	return ticket, err
}

func (v *visit) queue(ctx context.Context, lanes *lane.Lanes, request lane.Request) (lane.Ticket, error) {
	// Members may share a quota, so a call that has been refused twice by this one takes care even if others are left.
	made := v.With(v.Member).Attempts
	request.Attempt, request.Last = made+1, request.Last && (made > 1 || !v.Others())
	request.Callers, request.Moved, v.queued = v.callers(), v.queued, true
	if !v.spreads() {
		return lanes.Admit(ctx, request)
	}
	w := &watch{Context: ctx, visit: v, request: request}
	request.OnWait = w.start
	ticket, err := lanes.Admit(w, request)
	if w.stop() && errors.Is(err, context.Canceled) && ctx.Err() == nil {
		err = errElsewhere
	}
	return ticket, err
}

// A watch looks at the other members while a call waits in one's lane. It is the context of that wait, and
// can be cancelled only once the wait has begun, since most calls have none.
type watch struct {
	context.Context
	visit   *visit
	request lane.Request
	leave   context.CancelFunc

	mu         sync.Mutex
	timer      *time.Timer
	left, over bool
}

func (w *watch) start(until time.Time, held bool) {
	if onWait := w.request.OnWait; onWait != nil {
		onWait(until, held)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.Context, w.leave = context.WithCancel(w.Context)
	w.timer = time.AfterFunc(pool.SoonestLook, w.look)
}

func (w *watch) look() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.over {
		return
	}
	w.request.Now = time.Now()
	var again time.Duration
	if w.left, again = w.visit.Reconsider(&w.request); w.left {
		w.leave()
	} else {
		w.timer.Reset(again)
	}
}

// stop ends the watch, and reports whether it had ended the wait.
func (w *watch) stop() (left bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.over = true; w.timer != nil {
		w.timer.Stop()
		w.leave()
	}
	return w.left
}

// passOver is backOff for a failure that another member may not share. It sets the member's backoff or
// its stop, and returns an error only if no member may have another attempt.
func (v *visit) passOver() error {
	l, result := v.leg, v.leg.result()
	f, table := &result.Failure, l.target.Policy
	stay := v.noteFailure(l.last)
	l.retries.reason = Backoff
	if err := cmp.Or(l.interrupted(), l.takeAttempts(0)); err != nil {
		return err
	}
	if f.Class == policy.Throttled {
		v.Throttled(l.run.now)
	}
	allowed, outage := table.Attempts(*f), f.Class == policy.Unavailable || f.Class == policy.Truncated
	unbilledFirst := stay.Attempts == 1 && result.Charge == Free
	if outage && unbilledFirst && v.Others() {
		v.excused++
	}
	outages := l.retries.failures[policy.Unavailable] + l.retries.failures[policy.Truncated] - v.excused
	switch spent := stay.Failures[f.Class] >= allowed || result.Final || l.precedent.earlier != nil; {
	case outage && outages >= allowed:
		return v.onMember(l.blocker(policy.StopAttempts))
	case spent && !f.Class.Transient():
		stay.Stop = l.blocker(policy.StopTerminal)
	case spent:
		stay.Stop = l.blocker(policy.StopAttempts)
	default:
		var wait time.Duration
		wait, stay.Stop = l.retries.pause(l, stay.Attempts)
		stay.NotBefore = l.run.now.Add(wait)
		v.seekElsewhere()
	}
	return nil
}

// seekElsewhere sends a member that is backing off to the end of a search, since it may not be the holder.
func (v *visit) seekElsewhere() {
	if at := slices.Index(v.Order, v.Member); v.Seeks && at >= 0 {
		v.Order = slices.Concat(v.Order[:at], v.Order[at+1:], []int{v.Member})
	}
}

func (v *visit) noteFailure(a *Attempt) *pool.Stay {
	if v.last == nil {
		v.last = map[int]*Attempt{}
	}
	stay := v.Stay()
	stay.Attempts, v.last[v.Member] = stay.Attempts+1, a
	stay.Failures[a.Result.Failure.Class]++
	return stay
}

// passesOver reports whether the leg has a pool, and its latest failure may be one member's alone. A write
// in doubt stays where it is, since only that member would know its idempotency key.
func (v *visit) passesOver() bool {
	if v == nil {
		return false
	}
	result := v.leg.result()
	if result.Doubt || !v.members.Rewinds() {
		v.confine()
		return false
	}
	return !result.Begun && result.Inner == nil && v.blames(&result.Failure)
}

// callers returns those of the pool, or nil if v is.
func (v *visit) callers() *lane.Callers {
	if v == nil {
		return nil
	}
	return &v.Pool.Callers
}

// confine keeps the leg with its current member. v may be nil.
func (v *visit) confine() {
	if v != nil {
		v.Order = []int{v.Member}
	}
}

// blames reports whether a failure may be the member's, and not the request's.
func (v *visit) blames(f *policy.Failure) bool {
	notFound := f.Status == http.StatusNotFound || f.Status == http.StatusBadRequest
	switch {
	case f.Class == policy.Auth, f.Class == policy.Invalid && notFound && v.Seeks:
		return true
	case v.Row == nil: // it is no model call, and another account's answer would be about other things
		return false
	case f.Class == policy.TooLarge:
		return f.Limit != policy.Limit{} // it is too large for this key's tier
	}
	return f.Class.Transient() || f.Class.RateLimit() || f.NoModel
}

// passesOverCovered reports whether the leg goes on with another member, after the call that took its
// attempt's place has stopped.
func (v *visit) passesOverCovered() bool {
	if v == nil {
		return false
	}
	l, stop := v.leg, v.leg.stop
	if stop == nil || stop.Doubt {
		return false
	}
	f := stop.Failure
	f.Class = stop.Blocker.Class
	if !v.blames(&f) || !v.Others() {
		return false
	}
	v.noteFailure(l.last).Stop, l.stop = stop.Blocker, nil
	return true
}

// soonestStop ends a leg that has no member left, with the stop of the one that is ready first.
func (v *visit) soonestStop() error {
	l := v.leg
	b := v.Soonest(l.run.now)
	l.target = v.members.Member(v.Member)
	if a := v.last[v.Member]; a != l.last {
		l.discard()
		l.last = a
	}
	if l.covered() {
		return l.last.innerError()
	}
	b.Attempts = l.attempts
	return v.onMember(b)
}

// onMember names the current member in its stop.
func (v *visit) onMember(b *policy.Blocker) *policy.Blocker {
	if v.Member != pool.Own {
		b.Op = v.leg.target.Op + " on " + v.members.Name(v.Member)
	}
	return b
}

// spreads reports whether v, which may be nil, has members that could race each other.
func (v *visit) spreads() bool { return v != nil && v.Order == nil && v.Others() }

// beside returns the best member that is none of busy, or nil. It is called while those are sending.
func (v *visit) beside(busy []*Target) *Target {
	t := busy[0]
	if !v.spreads() {
		return nil
	}
	request := lane.Request{Now: time.Now(), Input: t.Input, Cap: t.Cap}
	member, ok := v.Beside(&request, func(m int) bool { return slices.Contains(busy, v.members.Member(m)) })
	if !ok {
		return nil
	}
	return v.members.Member(member)
}

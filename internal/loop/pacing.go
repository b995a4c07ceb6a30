package loop

import (
	"context"
	"encoding/binary"
	"errors"
	"time"

	"github.com/retrywise-go/retrywise/internal/lane"
	"github.com/retrywise-go/retrywise/policy"
)

// laneRequest returns what the leg's next attempt would ask of t's lane.
func (l *leg) laneRequest(t *Target) lane.Request {
	r := l.run
	request := lane.Request{
		Key: t.Key, Now: r.now, Input: t.Input, Cap: t.Cap, Deadline: l.sendBy(),
		Attempt: r.Lapse.earlierAttempts(l) + l.attempts + 1, Last: l.retries.onLast(l), Nested: r.enclosing().holdsLane(t),
		NestedInAccount: r.enclosing().holdsAccount(t),
	}
	if r.caller.Done() != nil {
		request.Began = l.began
	}
	if s := r.at.Scope; s != nil {
		request.Party, request.Turn, request.Crew = r.at.Party(), s.Turn, s.Crew
		if s.Store != nil {
			request.Store = s.Store
		}
	}
	return request
}

// A patient is a leg that tells its lane how long it will wait for a limit.
type patient leg

func (p *patient) Patience() time.Time {
	until := p.retries.patience((*leg)(p), policy.Throttled)
	p.hasty = !until.IsZero()
	return until
}

// enterLane waits for the attempt's turn in its target's lane. It waits only briefly for a limit that
// an alternate would take over from.
func (a *Attempt) enterLane() (err error) {
	l, r, t := a.leg, a.leg.run, a.Target
	if t.Lanes == nil {
		return nil
	}
	if len(a.Bill.reservations) > 0 {
		r.tick() // the budget may have made it wait
	}
	request := l.laneRequest(t)
	request.Cap = a.Bill.outputCap(t)
	if r.observed() {
		request.OnWait = func(until time.Time, held bool) {
			if held {
				l.waiting(WaitHold, until)
			} else {
				l.waiting(WaitPace, until)
			}
		}
	}
	if len(a.Bill.reservations) > 0 && r.enclosing().innermost != nil {
		var resume func()
		request.OnWait, resume = a.stallOn(request.OnWait)
		defer resume()
	}
	if l.offer != nil {
		request.Patient = (*patient)(l)
	}
	defer func() { a.catchUp(err != nil) }()
	a.ticket, err = l.visit.await(r.ctx, t.Lanes, &request)
	b, stopped := err.(*policy.Blocker)
	impatient := stopped && b.Stop == policy.StopWait && l.offer.MovesOn(policy.Throttled)
	if impatient && l.hasty && b.ReadyAt.Sub(r.now) <= t.Policy.WaitLimit() {
		l.offer.NoteMadeWay(time.Time{}) // the lane will make it wait
	}
	if !impatient || l.offer.MovesOn(b.Class) {
		return err
	}
	request.Now, request.Patient = time.Now(), nil // no alternate would take over from this hold
	a.ticket, err = l.visit.await(r.ctx, t.Lanes, &request)
	return err
}

// catchUp moves the run's clock past the wait in the lane, which must not count as the provider's time.
func (a *Attempt) catchUp(stopped bool) {
	l, r, left := a.leg, a.leg.run, a.ticket.Sent
	if stopped {
		left = time.Now()
	}
	if waited := left.Sub(r.now); waited > 0 {
		r.now, l.queued = left, l.queued+waited
	}
}

// noteHangUp tells the lane if the caller has cancelled a call that it kept waiting.
func (l *leg) noteHangUp() {
	if t := l.target; l.queued > 0 && t.Lanes != nil && errors.Is(l.run.caller.Err(), context.Canceled) {
		t.Lanes.HungUp(&t.Key, l.began, l.queued)
	}
}

// dismiss lets the lane delay a stop that comes before the deadline, if the caller would only make its next call.
func (l *leg) dismiss(err error) {
	b, stopped := err.(*policy.Blocker)
	if !stopped || b.Stop != policy.StopDeadline || !b.Class.Transient() {
		return
	}
	r, t := l.run, l.target
	if t.Lanes != nil && !l.covered() && !r.Lapse.repeated() {
		t.Lanes.Dismiss(r.caller, &lane.Request{Key: t.Key, Began: l.began, Deadline: r.deadline, Callers: l.visit.callers()})
		r.tick()
	}
}

// cutShort reports whether a failed attempt says nothing of its provider, since it was ended before
// its silence was unusual.
func (a *Attempt) cutShort() bool {
	l, f := a.leg, &a.Result.Failure
	if f.Rule == LostRace {
		return !f.Silent
	}
	if f.Status != 0 || l.interrupted() == nil {
		return false
	}
	return !f.Silent || !l.entry.overdue()
}

// report tells the lane how the attempt fared, unless the caller or its deadline cut it short.
func (a *Attempt) report() {
	l, result := a.leg, &a.Result
	if a.Target.Lanes == nil {
		return
	}
	news := lane.Result{Now: l.run.now}
	if reply, ok := result.Reply.(LimitsReply); ok {
		news.Limits = reply.Limits()
	}
	// A reply that has begun shows that the provider took the attempt, however it ends.
	if result.Failed() && !result.Begun {
		if a.cutShort() {
			return
		}
		news.Failure, news.Request = result.Failure, binary.BigEndian.Uint64(l.identify(Finite).Signature[:])
	}
	if until := a.ticket.Report(&news); !until.IsZero() {
		l.record(l.run.ctx, Event{Kind: LaneHeld, Attempt: a, Until: until})
	}
}

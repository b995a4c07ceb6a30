package loop

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/policy"
)

// A race sets other targets beside an attempt that has been silent for too long.
//
// The attempt stays on its caller's goroutine, and is given up only once another has output, so a race
// never loses a call that was merely slow. Until a rival starts, the race is one timer. Each [rival] has
// a goroutine and a copy of the run, and shares only the race with the others. The first [Entry] to have
// output wins, and the others are cancelled. The caller's goroutine then waits for all of them to settle,
// and goes on with the winner's run.
type race struct {
	first Entry
	terms Terms
	// key names the lane whose silences are compared. A pool's members share the one that they stand in for.
	key   *pace.Key
	timer *time.Timer
	// giveUp is nil unless a pipeline could start again on another provider.
	giveUp *time.Timer
	// saves is set if the reply is to be checkpointed.
	saves bool
	// pooled is set if other members of a pool may join.
	pooled bool

	mu     sync.Mutex
	winner *Entry
	// closed is set once no rival may start, and gaveUp if that was for a pipeline's sake.
	closed, gaveUp bool
	// field is nil until the first attempt is overdue.
	field *field
}

// Terms say when an attempt is raced.
type Terms struct {
	// After is the silence that the caller allows, or 0 for one that Silences finds unusual. Setting it
	// also lets another provider join a race that the call's plan would not move it to.
	After time.Duration
	// Timeout is the attempt's own for its first output. It tells quick calls from slow ones.
	Timeout time.Duration
	// Silences is that of the lanes' owner.
	Silences *Silences
}

// A Canceller ends a Sender's try. It may be called from any goroutine, even after the try has ended.
type Canceller interface{ Cancel(cause error) }

// An Entry is an attempt's place in a race. The methods of a nil Entry are those of an attempt that runs
// alone.
type Entry struct {
	race *race
	// These are guarded by the race.
	attempt   *Attempt
	canceller Canceller
	defeat    error
}

// The causes with which the loser of a race is cancelled. ErrOvertaken is for one whose silence counts
// towards an outage.
var (
	ErrOvertaken = errors.New("retrywise: the provider was silent, and the work went elsewhere")
	errBeaten    = errors.New("retrywise: another attempt answered first")
)

// LostRace is the rule of the loser's failure.
const LostRace = "lost a race"

// Enter lets other targets race the attempt, if it goes silent. A Sender calls it before it sends a request
// that changes nothing and that another target could serve, and must then heed [Entry.Win].
func (a *Attempt) Enter(terms Terms, c Canceller) *Entry {
	l, r := a.leg, a.leg.run
	if l.entry != nil { // it is a rival's
		l.entry.begin(a, c)
		return l.entry
	}
	// What a lender has reserved covers one attempt at a time.
	if terms.After < 0 || r.lender != nil {
		return nil
	}
	pooled, reruns := l.visit.spreads(), l.offer.Reruns()
	if raced := pooled || r.order.AllowsRaces(terms.After > 0); !raced && !reruns {
		return nil
	}
	x := &race{terms: terms, key: &r.Targets.Target(l.provider).Key, saves: r.saving.stored(), pooled: pooled}
	x.first, l.entry = Entry{race: x, attempt: a, canceller: c}, &x.first
	earliest := cmp.Or(terms.After, leastSilence)
	if !r.deadline.IsZero() {
		earliest = min(earliest, r.deadline.Sub(r.now)/3)
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	x.timer = time.AfterFunc(earliest, x.look)
	if reruns {
		x.giveUp = time.AfterFunc(earliest, x.lookToGiveUp)
	}
	return l.entry
}

// contested reports whether any other target may join. That can take a pass over the request, so it is
// not asked before the first look.
func (x *race) contested() bool {
	l := x.first.attempt.leg
	return x.pooled || l.offer.Contested(l.run.order, x.terms.After > 0)
}

// begin enters a rival's next attempt.
func (e *Entry) begin(a *Attempt, c Canceller) {
	e.race.mu.Lock()
	e.attempt, e.canceller = a, c
	defeat := e.defeat
	e.race.mu.Unlock()
	if defeat != nil {
		c.Cancel(defeat)
	}
}

// Win claims the call for an attempt that has output, before any of that takes effect. It reports false
// if another has been first, and the Sender must then give up. It may be called more than once.
func (e *Entry) Win() bool {
	if e == nil {
		return true
	}
	x := e.race
	x.mu.Lock()
	if x.winner != nil || e.defeat != nil {
		defer x.mu.Unlock()
		return x.winner == e
	}
	x.winner = e
	x.judgeSilence()
	losers := x.close()
	x.mu.Unlock()
	cancelAll(losers)
	return true
}

// Won reports whether the attempt has the call to itself.
func (e *Entry) Won() bool {
	e.race.mu.Lock()
	defer e.race.mu.Unlock()
	return e.race.winner == e
}

// judgeSilence learns from the first attempt, once the race has a winner.
func (x *race) judgeSilence() {
	a, silences := x.first.attempt, x.terms.Silences
	like := likenessOf(a.Target, x.terms.Timeout)
	switch {
	case x.winner == &x.first:
		silences.answered(x.key, like, time.Since(a.Start))
	case x.field.yielded: // it failed by itself
	case time.Since(a.Start) <= silences.usual(x.key, like):
		x.first.defeat = errBeaten
	default:
		silences.lost(x.key)
		// An outage holds up the calls in its lane, which is no help unless they can then go elsewhere.
		if x.first.defeat = errBeaten; x.field.escapes {
			x.first.defeat = ErrOvertaken
		}
	}
}

// close ends the race, and returns the entries to cancel once it is unlocked.
func (x *race) close() (losers []Entry) {
	x.closed = true
	x.timer.Stop()
	if x.giveUp != nil {
		x.giveUp.Stop()
	}
	if x.first.defeat != nil {
		losers = append(losers, x.first)
	}
	if x.field == nil {
		return losers
	}
	for _, v := range x.field.rivals {
		if v.running && x.winner != &v.Entry {
			v.defeat = errBeaten
			v.stopWaiting(errBeaten)
			losers = append(losers, v.Entry)
		}
	}
	return losers
}

func cancelAll(losers []Entry) {
	for _, e := range losers {
		if e.canceller != nil {
			e.canceller.Cancel(e.defeat)
		}
	}
}

// decide settles the attempt's place in its race or its wrapper's, now that its Sender has returned.
func (e *Entry) decide(a *Attempt) {
	defeat := context.Cause(a.Context)
	if a.answered() && e.Win() {
		return
	}
	if e != nil {
		e.race.mu.Lock()
		defeat = cmp.Or(e.defeat, defeat)
		e.race.mu.Unlock()
	}
	if lost := defeat == ErrOvertaken || defeat == errBeaten; lost && !a.Covered() {
		a.Result.lose(defeat)
	}
}

// answered reports whether the attempt has a reply for its caller.
func (a *Attempt) answered() bool {
	if a.Covered() {
		return a.innerError() == nil
	}
	return !a.Result.Failed() && !a.Result.Redirected && !a.CutByBudget(&a.Result)
}

// Lose makes r the result of an attempt for which [Entry.Win] has reported false.
func (r *Result) Lose() { r.lose(errBeaten) }

// lose makes r the result of an attempt that lost a race, unless the provider had refused it anyway.
func (r *Result) lose(cause error) {
	if r.Failure.Status != 0 {
		return
	}
	if r.Charge != Reported && !r.Failure.Unsent {
		r.Charge = Unknown
	}
	r.Failure = policy.Failure{Class: policy.Unavailable, Rule: LostRace, Silent: cause == ErrOvertaken, Unsent: r.Failure.Unsent}
	r.Err, r.Begun, r.Partial = cause, false, ""
}

// finish waits for the race of an attempt that has been settled, and returns the rival that won, or nil.
// If hopeful is set, the rivals that are in flight may finish. Otherwise they are cancelled.
func (x *race) finish(hopeful bool) *rival {
	x.mu.Lock()
	f := x.field
	if f != nil && hopeful {
		f.yield()
	}
	losers := x.close()
	x.mu.Unlock()
	if f == nil {
		return nil
	}
	cancelAll(losers)
	x.mu.Lock()
	defer x.mu.Unlock()
	f.await()
	for _, v := range f.rivals {
		if x.winner == &v.Entry {
			return v
		}
	}
	return nil
}

// conclude ends the race of the leg's latest attempt, and returns the leg that has the call from now on.
func (x *race) conclude(l *leg) *leg {
	winner := x.finish(mayBeRescued(l))
	if x.giveUp != nil && x.winner == nil {
		x.noteUnanswered(l)
	}
	if l.entry = nil; x.field == nil {
		return l
	}
	l.run.now = time.Now()
	l.attempts += x.field.members
	if p := x.field.panicked; p != nil {
		winner.drop()
		l.drop()
		_ = l.run.end(context.Canceled) // the panic is the result
		panic(p)
	}
	if winner == nil {
		return l
	}
	return winner.takeOver(l)
}

// mayBeRescued reports whether the leg's attempt has failed in a way that another target's answer would
// make good, and not hide.
func mayBeRescued(l *leg) bool {
	class := l.result().Failure.Class
	if l.covered() && l.stop != nil {
		class = l.stop.Blocker.Class
	}
	passing := class.Transient() || class.RateLimit()
	return passing || l.offer.MovesOn(class) || l.result().Rejected()
}

// drop ends a leg whose reply nobody will read, since a panic is passing.
func (l *leg) drop() {
	if l.discard(); l.open() {
		l.last.Result.lose(errBeaten)
		l.last.settle()
	}
}

// overdue reports whether a rival was due beside the attempt, and its silence counts towards an outage.
func (e *Entry) overdue() bool {
	if e == nil || e.isRival() {
		return false
	}
	e.race.mu.Lock()
	defer e.race.mu.Unlock()
	return e.race.field != nil && e.race.field.escapes
}

func (e *Entry) isRival() bool { return e != nil && e != &e.race.first }

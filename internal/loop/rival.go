package loop

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/policy"
)

// A field is the rivals of a race. It is guarded by the race.
//
// One rival runs at a time: a member of the same pool, or else each later provider in turn. Only if it
// too is silent, for half of the time that was left, does one more join them. Two silent members suggest
// that their provider is down, so the next provider joins them, and sooner.
type field struct {
	rivals []*rival
	// idle is signalled when one of them ends.
	idle sync.Cond
	// members counts the attempts that rivals have made on the first attempt's own provider.
	members int
	// providers counts the later providers that have had a rival.
	providers int
	// latest is when the latest rival started.
	latest time.Time
	// escapes is set if the call could leave a lane that is down.
	escapes bool
	// yielded is set once the first attempt has failed.
	yielded  bool
	panicked any
}

const (
	// mostAtOnce is how many rivals may run beside the first attempt, and mostMembers how many of a
	// pool's members one race tries.
	mostAtOnce, mostMembers = 2, 3
	// lookAgain is the shortest time between two looks at a silent attempt. What is usual may change
	// meanwhile, as may the lane's health.
	lookAgain = 250 * time.Millisecond
)

// A rival is a leg that runs beside a silent attempt, in a copy of that attempt's run.
type rival struct {
	Entry
	leg *leg
	// member is set if it is on the same provider. It is then one more attempt of the same leg.
	member bool
	// waiting is the context of its waits, which end sooner than an attempt in flight.
	waiting     context.Context
	stopWaiting context.CancelCauseFunc
	running     bool
	target      *Target
}

func (f *field) running() (n int) {
	for _, v := range f.rivals {
		n += one(v.running)
	}
	return n
}

func (f *field) await() {
	for f.running() > 0 {
		f.idle.Wait()
	}
}

// yield waits for the attempts that rivals have in flight. Their waits and retries end, since the first
// attempt's own leg can do as much.
func (f *field) yield() {
	f.yielded = true
	for _, v := range f.rivals {
		v.stopWaiting(errBeaten)
	}
	f.await()
}

// look runs on the timer's goroutine. It starts a rival if one is due, and the next when that fails.
func (x *race) look() {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.closed || x.first.attempt.Err() != nil || !x.contested() {
		return
	}
	defer func() { // the caller's own code runs here, and its panic belongs on the caller's goroutine
		if p := recover(); p != nil {
			x.field.panicked = p
			x.first.defeat = errBeaten
			losers := x.close()
			x.mu.Unlock()
			cancelAll(losers)
			x.mu.Lock()
		}
	}()
	if wait := x.untilDue(); wait > 0 {
		x.timer.Reset(wait)
		return
	}
	for v := x.nextRival(true); v != nil; v = x.nextRival(false) {
		x.field.latest = time.Now()
		x.timer.Reset(x.untilDue())
		x.run(v)
		if x.closed || x.field.yielded {
			return
		}
	}
}

// untilDue returns how long it is until the next look, or 0 if a rival is to start now.
func (x *race) untilDue() time.Duration {
	a := x.first.attempt
	r := a.leg.run
	if f := x.field; f != nil {
		gap := max(blindWait, f.latest.Sub(a.Start))
		if !r.deadline.IsZero() {
			gap = max(r.deadline.Sub(f.latest)/2, leastSilence)
		}
		if x.leavesPool() {
			gap = min(gap, max(f.latest.Sub(a.Start), lookAgain))
		}
		return max(time.Until(f.latest.Add(gap)), 0)
	}
	since := x.silentSince()
	if since.IsZero() {
		return lookAgain
	}
	usual, losing := x.history(since)
	s := scheduleFor(x.terms.After, usual, x.timeFrom(since), losing)
	silence := time.Since(since)
	step := max(silence/8, lookAgain)
	if silence < s.due {
		return min(s.due-silence, step)
	}
	if !x.terms.Silences.allow(x.key, silence >= s.urgent) {
		return step
	}
	x.field = &field{idle: sync.Cond{L: &x.mu}, escapes: a.leg.offer.MovesOn(policy.Unavailable)}
	return 0
}

// history returns the usual silence of calls like the first attempt, which was sent at this time, and
// whether its lane keeps losing.
func (x *race) history(sent time.Time) (usual time.Duration, losing bool) {
	t, silences := x.first.attempt.Target, x.terms.Silences
	return silences.usual(x.key, likenessOf(t, x.terms.Timeout)), silences.losing(x.key, sent)
}

// timeFrom returns the time that an attempt has if it is sent then.
func (x *race) timeFrom(sent time.Time) time.Duration {
	if deadline := x.first.attempt.leg.run.deadline; !deadline.IsZero() {
		return max(deadline.Sub(sent), 1)
	}
	return max(x.terms.Timeout, 3*x.terms.After, openEnded)
}

// leavesPool reports whether a second member is silent, and a later provider has yet to be tried.
func (x *race) leavesPool() bool {
	f, own := x.field, x.first.attempt.leg
	silent := slices.ContainsFunc(f.rivals, func(v *rival) bool { return v.member && v.running })
	if !silent || !own.offer.Contested(own.run.order, x.terms.After > 0) {
		return false
	}
	next, _ := own.offer.Later(f.providers + 1)
	return next != nil
}

// silentSince returns when the first attempt was sent. If a call inside has taken its place, it is when that
// call's attempt was, or zero while it has none in flight.
func (x *race) silentSince() (since time.Time) {
	a := x.first.attempt
	if !a.Covered() {
		return a.Start
	}
	in := a.handoff.inside()
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.sent
}

// noteSent tells the wrappers of a call when its attempt in flight was sent, or zero for none.
func (r *run) noteSent(sent time.Time) {
	for a := r.wrapper; a != nil; a = a.leg.run.wrapper {
		in := a.handoff.inside()
		in.mu.Lock()
		in.sent = sent
		in.mu.Unlock()
	}
}

// nextRival returns a rival on the next target that has had none. If there is no such target and again
// is set, it is on the last provider once more. It returns nil if none may start.
func (x *race) nextRival(again bool) *rival {
	f, own := x.field, x.first.attempt.leg
	if f.running() >= mostAtOnce {
		return nil
	}
	r := own.run
	others := own.offer.Contested(r.order, x.terms.After > 0)
	if member := x.nextMember(again && !others); member != nil {
		f.members, f.escapes = f.members+1, true
		v := x.newRival(&leg{
			id: own.id, provider: own.provider, offer: own.offer, began: time.Now(),
			attempts: x.first.attempt.Number + f.members - 1,
		}, member)
		v.member, v.leg.run.ctx = true, r.ctx
		return v
	}
	if !others {
		return nil
	}
	offer, provider := own.offer.Later(f.providers + 1)
	switch {
	case offer != nil:
		f.providers++
	case again:
		offer, provider = own.offer.Later(f.providers)
	default:
		return nil
	}
	return x.newRival(&leg{id: newID(), provider: provider, offer: offer, began: time.Now()}, r.Targets.Target(provider))
}

// nextMember returns a member of the pool that has had no attempt, or else, if again is set, any but the first.
func (x *race) nextMember(again bool) *Target {
	a := x.first.attempt
	if x.field.members >= mostMembers || x.leavesPool() {
		return nil
	}
	busy := []*Target{a.Target}
	for _, v := range x.field.rivals {
		busy = append(busy, v.target)
	}
	if member := a.leg.visit.beside(busy); member != nil || !again {
		return member
	}
	return a.leg.visit.beside(busy[:1])
}

// newRival gives l a copy of all in the run that does not change while an attempt is sent.
func (x *race) newRival(l *leg, t *Target) *rival {
	r := x.first.attempt.leg.run
	l.run = &run{
		Kind: r.Kind, Effect: r.Effect, Targets: r.Targets, caller: r.caller, ctx: r.caller, at: r.at,
		standing: r.standing, now: time.Now(), deadline: r.deadline, wrapper: r.wrapper, leg: l,
	}
	v := &rival{Entry: Entry{race: x}, leg: l, target: t, running: true}
	l.target, l.entry, l.retries.reason = t, &v.Entry, Race
	v.waiting, v.stopWaiting = context.WithCancelCause(r.caller)
	x.field.rivals = append(x.field.rivals, v)
	return v
}

// run unlocks the race while v makes its attempts.
func (x *race) run(v *rival) {
	x.mu.Unlock()
	var begun bool
	defer func() {
		x.mu.Lock()
		if f := x.field; !begun && v == f.rivals[len(f.rivals)-1] { // or a later one has the next number
			f.members -= one(v.member)
		}
		v.running = false
		v.stopWaiting(nil)
		x.field.idle.Broadcast()
	}()
	l := v.leg
	if begun = v.affordable(); !begun {
		return
	}
	if !v.member {
		l.announce()
	} else if l.run.observed() {
		l.sign()
	}
	won, err := v.pursue()
	if won {
		return
	}
	if l.discard(); !v.member {
		l.recordEnd(err)
	}
}

// affordable reports whether the budgets would take an attempt now. If not, the rival is no call at all.
func (v *rival) affordable() bool {
	trial := &Attempt{leg: v.leg, Target: v.target, ID: newID()}
	err := trial.Bill.reserve(trial)
	trial.Bill.settle(v.leg.run.ctx, budget.Amount{}, true)
	return err == nil
}

// pursue makes the rival's attempts until one wins, or there can be no more. Its error stops nothing.
func (v *rival) pursue() (won bool, err error) {
	l, r := v.leg, v.leg.run
	if r.at.Scope != nil && !v.member {
		if b := l.precedent.check(l); b != nil {
			return false, b
		}
	}
	// The winner's reply outlives the race, and so must the context that it was sent in.
	sending := r.ctx
	defer func() { r.ctx = sending }()
	for target := l.target; ; target = r.Targets.Target(l.provider) {
		r.ctx = waitingIn{sending, v.waiting}
		a, err := l.admit(target)
		if err != nil {
			return false, err
		}
		r.ctx = sending
		if a.carryOut(); v.Won() {
			return true, nil
		}
		r.ctx = waitingIn{sending, v.waiting}
		if over, err := l.over(); over || v.member {
			return false, err
		}
	}
}

// drop ends v, which may be nil, after it has won a call that a panic is ending.
func (v *rival) drop() {
	if v == nil {
		return
	}
	if v.leg.drop(); !v.member {
		v.leg.recordEnd(context.Canceled)
	}
}

// waitingIn has the values of one context, and ends with another.
type waitingIn struct {
	values context.Context
	context.Context
}

func (w waitingIn) Value(key any) any { return w.values.Value(key) }

// lasting returns the context of the run's attempts, which outlasts that of a rival's waits.
func (r *run) lasting() context.Context {
	if w, ok := r.ctx.(waitingIn); ok {
		return w.values
	}
	return r.ctx
}

// takeOver gives the call to the rival that has won it from the leg loser, and returns the rival's leg.
func (v *rival) takeOver(loser *leg) *leg {
	l, r, from := v.leg, v.leg.run, loser.run
	l.entry = nil
	r.Lapse, r.order, r.left, r.saving = from.Lapse, from.order, from.left, from.saving
	loser.discard()
	if v.member {
		l.attempts, l.began = loser.attempts, loser.began
		return l
	}
	b := loser.blocker(policy.StopWait)
	b.Class, b.Reason, b.Next = policy.Unavailable, "had no answer before another provider did", ""
	loser.recordEnd(b)
	loser.recordMove(r.order.Overtake(r.caller, l.offer))
	if r.saving.claim(l); l.covered() {
		r.saving.handDown(r)
	}
	return l
}

// racing reports whether the call, or one that wraps it, is a rival. The attempt beside it holds its
// budget, and may do so for ever.
func (r *run) racing() bool {
	return r.leg.entry.isRival() || r.wrapper != nil && r.wrapper.leg.run.racing()
}

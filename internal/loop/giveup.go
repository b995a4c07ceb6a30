package loop

import "time"

// A pipeline cannot race its providers, since each would run the whole of it. So under a plan that moves on
// an outage, a silent attempt is given up in place of a race, and the pipeline starts again elsewhere.
// That throws away an attempt which may be merely slow, so it takes more evidence than a race does.

// lookToGiveUp runs on a timer's goroutine, and ends the race with no winner if it is time to.
func (x *race) lookToGiveUp() {
	var losers []Entry
	defer func() { cancelAll(losers) }()
	x.mu.Lock()
	defer x.mu.Unlock()
	a := x.first.attempt
	// The call that covers an attempt gives up by itself.
	if x.closed || a.Covered() || !a.leg.offer.Reruns() {
		return
	}
	if wait := x.untilGivenUp(); wait > 0 {
		x.giveUp.Reset(wait)
		return
	}
	x.gaveUp, x.first.defeat = true, ErrOvertaken
	losers = x.close()
}

// untilGivenUp returns how long it is until the next look, or 0.
func (x *race) untilGivenUp() time.Duration {
	a := x.first.attempt
	step, since := max(time.Since(a.Start)/8, lookAgain), a.Start
	if x.field != nil {
		since = x.field.latest
	} else if x.contested() {
		return step // a rival has its turn first
	}
	usual, losing := x.history(a.Start)
	s := scheduleFor(0, usual, x.timeFrom(since), losing)
	switch {
	case losing:
		return max(min(s.due-time.Since(since), step), 0)
	case usual > 0:
		return max(min(s.urgent-time.Since(since), step), 0)
	}
	return step
}

// noteUnanswered learns from a race that a pipeline's leg has ended with no winner. After it has given up,
// the leg tries no other member of its pool, whose silence would take the next provider's time.
func (x *race) noteUnanswered(l *leg) {
	a := x.first.attempt
	if usual, _ := x.history(a.Start); a.Result.Failure.Silent && a.Took > usual {
		x.terms.Silences.lost(x.key)
	}
	if x.gaveUp {
		l.visit.confine()
	}
}

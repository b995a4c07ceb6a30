package learn

import (
	"time"

	"github.com/retrywise-go/retrywise/internal/moving"
	"github.com/retrywise-go/retrywise/internal/span"
)

// A learner is what throttles have taught: a pace, caps on the attempts in flight and in a minute,
// and a hold. All learn from one stream of verdicts.
type learner struct {
	flow          *flow
	pending       []verdict // on its latest attempts
	lag           time.Duration
	heard, judged int // refusals that have come, and that have been learned from
	refusedAt     time.Time

	pacer               pacer
	inFlight, perMinute levelCap
	levels              float64       // the peak of those of the admitted attempts, themselves included
	tooSoon             time.Duration // the longest rest after an admission that has lately been too short
	hold                hold
	trail               trail
	strays              strays

	keptUntil time.Time // until then, the room that there is belongs to a last attempt
	emptied   time.Time // when a reply last left nothing in flight; its output may have been charged only then

	// The rest is an account's.
	refusedOn *Lane // whose attempt was refused first
	joint     bool  // more than one lane has been refused
}

const (
	levelSpan   = 32
	mostTooSoon = 3 // of the usual gaps between admissions
)

// learn passes v to the parts that it concerns.
func (n *learner) learn(v *verdict, now time.Time) {
	count := n.pacer.inMinute(v.sent)
	if v.lucky() {
		v.level--
	}
	if v.moot {
		return
	}
	stray := n.byChance(v, v.pointsToWindow(&n.pacer, now))
	if v.contest != nil {
		v.contest.enter(n, v)
	}
	n.trail.add(v)
	switch {
	case v.refusal == nil:
		n.admitted(v, count)
	case stray, v.excused, n.wasSpare(v):
	case v.refusal.SharedPool:
		n.hold.refuse(v, &n.pacer, now)
	default:
		n.refused(v, count, now)
	}
}

// lucky reports whether v may only have taken the place of an attempt that ended on its way.
func (v *verdict) lucky() bool {
	if v.tests != nil {
		return v.tests.lucky(v)
	}
	return v.relieved && v.refusal == nil && v.level > 0
}

// wasSpare reports whether v left only in case the attempt before it was refused, which it was not.
func (n *learner) wasSpare(v *verdict) bool {
	return v.doubled && !v.foreign && v.sent.Sub(n.trail.admitted) < n.pacer.gap()*3/4
}

// admitted learns from an admission, which had so many others in the minute before it.
func (n *learner) admitted(v *verdict, count int) {
	p := &n.pacer
	n.levels = moving.Peak(n.levels, float64(v.level+1), levelSpan)
	n.inFlight.admit(v.level)
	if w := n.hold.window; count >= 2*w || v.foreign && count > w { // a minute spans two fixed windows at most
		n.hold.window = 0
	}
	if v.foreign {
		p.minute = append(p.minute, v.sent)
		if v.pressed {
			p.streak = 0 // it may have taken the room of the next, whose refusal then says nothing of the pace
		}
		return
	}
	n.perMinute.admit(count)
	p.admit(v, &n.hold, len(n.pending), n.hearsLate())
	n.tooSoon = span.Scale(n.tooSoon, 1-shareWeight)
	n.hold.admit()
}

// refused learns from a refusal, which had so many admissions in the minute before it.
func (n *learner) refused(v *verdict, count int, now time.Time) {
	n.levels = min(n.levels, moving.Peak(n.levels, float64(v.level), levelSpan/4))
	briefHint := v.refusal.ReadyAt.Sub(now) < longHint
	likeRate := v.level == 0 || n.pacer.streak <= shortStreak
	switch {
	case briefHint && n.untried(v.level):
		n.inFlight.refuse(v.level, now)
	case likeRate && v.pressed && !v.foreign: // the cap does not explain it, so it may be a rate in disguise
		n.inFlight = levelCap{}
	}
	if v.foreign {
		return
	}
	if spent := n.hold.refuse(v, &n.pacer, now); spent {
		n.perMinute.refuse(count, now)
		n.hold.window = count
	} else {
		n.noteRest(v, count)
	}
	n.pacer.refuse(v, &n.hold, n.trail.share.Mean, n.flow.answered(now))
}

// noteRest learns that the rest before the refusal v was too short. A long rest, or a hint that keeps moving, has another cause.
func (n *learner) noteRest(v *verdict, count int) {
	rest := span.Later(v.sent, v.refusal.ReadyAt.Add(-hintError)).Sub(n.trail.admitted)
	longest := time.Minute * mostTooSoon / time.Duration(max(count, mostTooSoon))
	movingHint := n.hold.tests >= 2 && !v.refusal.ReadyAt.IsZero()
	if rest < longest && !movingHint {
		n.tooSoon = max(n.tooSoon, rest)
	}
}

// untried reports whether no recent attempt has been admitted beside so many others.
func (n *learner) untried(level int) bool { return level > 0 && float64(level)+0.5 > n.levels }

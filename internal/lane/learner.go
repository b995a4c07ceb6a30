package lane

import (
	"slices"
	"time"

	"github.com/retrywise-go/retrywise/internal/ratelimit"
)

// A learner is what throttles have taught: a pace, caps on the attempts in flight and in a minute,
// and a hold. All learn from one stream of verdicts. docs/design/pacing.md gives the model, and the
// reason for each constant.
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

	// The rest is an account's.
	refusedOn *lane // whose attempt was refused first
	joint     bool  // more than one lane has been refused
}

const (
	afterRefusal = 0.2 // gaps before the attempt that follows a refusal
	// These are in the usual gaps between admissions.
	beforeStandIn, mostTooSoon = 1.5, 3
	shortestLag, longestLag    = 10 * time.Millisecond, 10 * time.Second
	// longestJourney is the head start with which one attempt surely arrives before another.
	longestJourney = 100 * time.Millisecond

	levelSpan      = 32
	slowGap        = time.Second / 3 // a quicker lane would draw too many refusals by doubling its attempts
	unsettledShare = 0.2             // over this share of refusals, the pace is still being found
)

func (n *learner) learn(v *verdict, now time.Time) {
	count := n.pacer.inMinute(v.sent)
	lucky := v.relieved && v.refusal == nil && v.level > 0
	if v.tests != nil {
		lucky = v.tests.lucky(v)
	}
	if lucky {
		v.level--
	}
	if v.moot {
		return
	}
	stray := n.byChance(v)
	n.follow(v)
	switch {
	case v.refusal == nil:
		n.admitted(v, count)
	case stray, v.excused, v.doubled && !v.foreign && n.pacer.soonAfter(n.trail.admitted, v.sent):
	case v.refusal.SharedPool:
		n.hold.refuse(v, &n.pacer, now)
	default:
		n.refused(v, count, now)
	}
}

// admitted learns from an admission, which had so many others in the minute before it.
func (n *learner) admitted(v *verdict, count int) {
	p := &n.pacer
	n.levels = peak(n.levels, float64(v.level+1), levelSpan)
	if w := n.hold.window; count >= 2*w || v.foreign && count > w { // a minute spans two fixed windows at most
		n.hold.window = 0
	}
	if n.inFlight.admit(v.level); v.foreign {
		if p.minute = append(p.minute, v.sent); v.pressed {
			p.streak = 0 // it may have taken the room of the next, whose refusal then says nothing of the pace
		}
		return
	}
	n.perMinute.admit(count)
	p.admit(v, &n.hold, len(n.pending), n.hearsLate())
	n.tooSoon = scale(n.tooSoon, 1-shareWeight)
	n.hold.admit()
}

// refused learns from a refusal, which had so many admissions in the minute before it.
func (n *learner) refused(v *verdict, count int, now time.Time) {
	n.levels = min(n.levels, peak(n.levels, float64(v.level), levelSpan/4))
	if brief := v.refusal.ReadyAt.Sub(now) < longHint; brief && n.untried(v.level) {
		n.inFlight.refuse(v.level, now)
	} else if (v.level == 0 || n.pacer.streak <= shortStreak) && v.pressed && !v.foreign { // the cap does not explain it, so it may be a rate in disguise
		n.inFlight = levelCap{}
	}
	if v.foreign {
		return
	}
	rest := later(v.sent, v.refusal.ReadyAt.Add(-hintError)).Sub(n.trail.admitted)
	most := time.Minute * mostTooSoon / time.Duration(max(count, mostTooSoon))
	if spent := n.hold.refuse(v, &n.pacer, now); spent {
		n.perMinute.refuse(count, now)
		n.hold.window = count
	} else if rest < most && (n.hold.tests < 2 || v.refusal.ReadyAt.IsZero()) { // a longer rest, or a hint that keeps moving, has another cause
		n.tooSoon = max(n.tooSoon, rest)
	}
	n.pacer.refuse(v, &n.hold, n.trail.share.Mean)
}

// untried reports whether no recent attempt has been admitted beside so many others.
func (n *learner) untried(level int) bool { return level > 0 && float64(level)+0.5 > n.levels }

// freed notes that an attempt has ended, so that one which is still on its way may take its place. It allows a nil n.
func (n *learner) freed(now time.Time) {
	if n == nil {
		return
	}
	n.inFlight.vacate(n.flow.level)
	for i := len(n.pending) - 1; i >= 0 && !n.pending[i].relieved && now.Sub(n.pending[i].sent) < n.journey(); i-- {
		n.pending[i].relieved = true
	}
}

func (n *learner) journey() time.Duration { return min(n.lag, longestJourney) }

// untilRoom returns the time until the attempts of the last minute are under a limit, unless that is 0.
func (n *learner) untilRoom(limit int, margin time.Duration, now time.Time) time.Duration {
	admitted := n.pacer.minute
	switch over := len(admitted) + len(n.pending) - limit; {
	case limit == 0 || over < 0:
		return 0
	case over < len(admitted):
		return time.Minute + margin - now.Sub(admitted[over])
	}
	return n.untilVerdict(now)
}

// reached returns the cap that the next attempt would test, or nil.
func (n *learner) reached(now time.Time) *levelCap {
	switch {
	case n.inFlight.full(n.flow.level):
		return &n.inFlight
	case n.untilRoom(n.perMinute.limit, longestJourney, now) > 0:
		return &n.perMinute
	}
	return nil
}

// untilTest returns the time until d may go over c. Tests go one at a time, and a last attempt is none.
func (n *learner) untilTest(c *levelCap, d *Request, now time.Time) time.Duration {
	if d.Last || slices.ContainsFunc(n.pending, func(v verdict) bool { return v.tests == c && !v.known }) {
		return forever
	}
	return c.nextTest.Sub(now)
}

// awaits reports whether an attempt that n guided has no verdict yet. Those of other lanes may never stop coming.
func (n *learner) awaits() bool {
	return slices.ContainsFunc(n.pending, func(v verdict) bool { return !v.foreign })
}

// hurries reports whether a learned cap has room. That tells more than the pace does.
func (n *learner) hurries(now time.Time) bool {
	return n.inFlight.limit+n.perMinute.limit > 0 && n.reached(now) == nil
}

// doubles reports whether attempts should leave twice as often, since a refusal would be heard too late to use its room.
func (n *learner) doubles() bool {
	return n.hearsLate() && n.hold.run < 2 && n.pacer.share < startShare && n.inFlight.limit == 0
}

// hearsLate reports whether the lane is slow, and a refusal takes much of its gap.
func (n *learner) hearsLate() bool { return n.pacer.gap() > slowGap && n.lag > n.pacer.gap()/3 }

// delay returns how long d must wait if it is next.
func (n *learner) delay(d *Request, held, pressed bool, now time.Time) time.Duration {
	gaps, idle := 1.0, now.Sub(n.pacer.last)
	refused := n.hold.run > 0 || n.strays.frequent && n.trail.refused > 0
	if refused && !n.awaits() || pressed && n.hurries(now) {
		gaps = afterRefusal // there is room that no attempt has used
	} else if pressed && n.doubles() {
		gaps = 0.5
	}
	wait := max(scale(n.pacer.gap(), gaps)-idle, 0)
	if held {
		wait = max(wait, n.hold.until.Sub(now))
		if single := n.hold.tests > 0 || n.hold.run > 1 && n.pacer.rate == 0; single && n.awaits() {
			wait = max(wait, n.untilVerdict(now))
		}
	}
	if (!pressed || n.strays.undecided()) && n.onCredit(d, now) {
		wait = 0
	}
	if room := n.untilRoom(n.perMinute.limit, longestJourney, now); room > 0 {
		wait = max(wait, min(room, n.untilTest(&n.perMinute, d, now)))
	}
	if !d.NestedInAccount && n.inFlight.full(n.flow.level) {
		test, usual := n.untilTest(&n.inFlight, d, now), ratelimit.Seconds(n.trail.gap.Mean)
		if pressed && len(n.pending) > 0 && test != forever { // the place may be free, and the refusal slow
			test = min(test, scale(usual, beforeStandIn)-idle)
		}
		wait = max(wait, test, min(n.journey(), usual)-idle) // so as to overtake nothing, unless the lane never rests so long
	}
	return wait
}

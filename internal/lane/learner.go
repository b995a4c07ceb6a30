package lane

import (
	"cmp"
	"math/rand/v2"
	"time"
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
	levels              float64 // of the admitted attempts, themselves included
	hold                hold

	keptUntil time.Time // until then, the room that there is belongs to a last attempt

	// The rest is an account's.
	refusedOn *lane   // whose attempt was refused last
	joint     bool    // more than one lane has been refused
	own       bool    // the latest refusal came from its lane's own limit
	ownShare  float64 // of the runs of refusals that ended in such a one, as a moving average
}

const (
	// These are in gaps: before the attempt after a refusal, a retry, and a last attempt.
	afterRefusal, beforeRetry, beforeLast = 0.4, 1.5, 3.0
	// longestIdle is the most that a lane idles in order to make room for a last attempt.
	longestIdle = 30 * time.Second
	lightIdle   = 750 * time.Millisecond
	levelSpan   = 32
	standAside  = 10 * time.Second
	// longestJourney is the head start with which one attempt surely arrives before another.
	longestJourney = 100 * time.Millisecond

	separateShare = 0.1
	ownSpeedUp    = 0.3
	longestOwnRun = 8
)

func (n *learner) learn(v *verdict, now time.Time) {
	p, count := &n.pacer, n.pacer.inMinute(v.sent)
	if v.tests != nil {
		v.tests.testing, v.tests.spare = false, 0
	}
	switch {
	case v.moot:
	case v.refusal == nil:
		if n.inFlight.admit(v.level, v); !n.inFlight.reached(v.level) {
			n.levels = peak(n.levels, float64(v.level+1), levelSpan)
		}
		n.perMinute.admit(count, v)
		if n.joint && n.hold.run > 0 {
			if n.ownShare *= 1 - shareWeight; n.own && n.hold.run <= longestOwnRun {
				n.ownShare += shareWeight
				p.raise(ownSpeedUp, lead)
			}
		}
		p.admit(v, n.hold.run > 0)
		n.hold.admit()
	case v.tests == &n.inFlight:
		v.tests.failTest(v.level, now)
	case v.tests == &n.perMinute:
		v.tests.failTest(count, now)
	case v.excused:
	case v.refusal.SharedPool:
		n.hold.refuse(v, p, now)
	default:
		untried := v.level > 0 && float64(v.level)+0.5 > n.levels
		if brief := v.refusal.ReadyAt.Sub(now) < longHint; brief && untried && !v.shielded {
			n.inFlight.refuse(v.level, now)
		}
		if n.hold.refuse(v, p, now) {
			n.perMinute.refuse(count, now)
		}
		if n.own = false; n.joint && p.rate > 0 && count > 0 {
			until := later(v.sent, v.refusal.ReadyAt.Add(-hintError-now.Sub(v.sent)))
			n.own = until.Sub(p.minute[count-1]) > gapAt(p.proven())
		}
		if !n.own && (!v.pressed || n.ownShare <= separateShare) {
			p.refuse(v, &n.hold)
		}
		p.ramping = p.ramping && (!n.joint || v.rate == 0)
	}
}

func (n *learner) journey() time.Duration { return min(n.lag, longestJourney) }

// untilRoom returns the time until the attempts of the last minute are under their cap.
func (n *learner) untilRoom(now time.Time) time.Duration {
	admitted := n.pacer.minute
	switch over := len(admitted) + len(n.pending) - n.perMinute.limit; {
	case n.perMinute.limit == 0 || over < 0:
		return 0
	case over < len(admitted):
		return time.Minute - now.Sub(admitted[over])
	}
	return n.untilVerdict(now)
}

// reached returns the cap that the next attempt would test, or nil. It allows a nil n.
func (n *learner) reached(now time.Time) *levelCap {
	switch {
	case n == nil:
	case n.inFlight.reached(n.flow.level):
		return &n.inFlight
	case n.untilRoom(now) > 0:
		return &n.perMinute
	}
	return nil
}

// doubtful reports whether the next attempt is likely to be refused. It allows a nil n.
func (n *learner) doubtful(now time.Time) bool {
	return n != nil && (n.hold.run > 0 || n.reached(now) != nil)
}

// delay returns how long d must wait if it is next. Tests go one at a time, and a last attempt tests no cap.
func (n *learner) delay(d *Request, held bool, now time.Time) time.Duration {
	gaps, idle := 1.0, now.Sub(n.pacer.last)
	if n.hold.run > 0 && len(n.pending) == 0 {
		gaps = afterRefusal // the refused attempt has left its room unused
	}
	wait := max(scale(n.pacer.gap(), gaps)-idle, 0)
	if held && n.ownShare <= separateShare {
		wait = max(wait, n.hold.until.Sub(now))
		if single := n.hold.tests > 0 || n.hold.on() && n.pacer.rate == 0; single && len(n.pending) > 0 {
			wait = max(wait, n.untilVerdict(now))
		}
	}
	wait = max(wait, min(n.untilRoom(now), n.perMinute.untilTest(d, now)))
	if !d.NestedInAccount && n.inFlight.reached(n.flow.level) {
		wait = max(wait, n.inFlight.untilTest(d, now), n.journey()-idle) // a test must overtake nothing
	}
	return wait
}

// aside returns how much longer a last attempt lets others go first. The attempts in flight may be why
// it was refused, by the places that they hold or the output that they have yet to be charged for.
func (l *lane) aside(d *Request) time.Duration {
	if alone := l.learner == nil || l.account.level == 0; alone || !d.Last || d.NestedInAccount {
		return 0
	}
	return l.affordable(d, min(cmp.Or(l.backlog.replies*3/2, forever), standAside)-l.now.Sub(d.Now))
}

// precaution returns how long d should wait so that no call runs out of attempts. The lane finds
// the limit with first attempts, and leaves more room before a retry, and most before a last one.
func (l *lane) precaution(n *learner, d *Request) (wait time.Duration) {
	p, idle := &n.pacer, l.now.Sub(n.pacer.last)
	switch {
	case d.Last:
		// This is a gap that the provider has lately kept up with.
		gap := max(p.gap(), min(gapAt(p.proven()), max(lead*p.gap(), n.hold.cause.ReadyAt.Sub(n.hold.since), time.Second)))
		if p.share > startShare {
			gap = max(gap, gapAt(startRate)) // the pace is still far off
		}
		wait = min(max(scale(gap, beforeLast*max(l.backlog.relativeSize(d), 1)), n.journey()), longestIdle) - idle
		if n.joint && l.affordable(d, wait) > 0 {
			n.keptUntil = l.now.Add(wait + time.Millisecond)
		}
		if hint := n.hold.cause.ReadyAt.Sub(l.now); n.hold.run > 0 && hint <= longestPause {
			wait = max(wait, hint)
		}
	case l.now.Before(n.keptUntil):
		wait = n.keptUntil.Sub(l.now)
	case l.queue.parties.Light(d.Party):
		wait = min(scale(p.gap(), beforeLast), lightIdle) - idle
	case d.Attempt > 1:
		wait = scale(p.gap(), beforeRetry) - idle
	}
	return l.affordable(d, wait)
}

// A levelCap finds a provider's cap on a count, such as that of the attempts in flight. Two
// refusals at levels that have not been admitted put it in force. One more is then tried now and
// then, and lifts the cap if two in a row are admitted.
type levelCap struct {
	limit   int // 0 if none is in force
	suspect int // the lowest level that was refused, and has not been admitted since

	testing  bool // an attempt over the limit awaits its verdict
	spare    int  // 1 while it is unanswered: it is likely to hold no place, so it keeps no other attempt out
	passed   bool // the latest such attempt was admitted
	gap      time.Duration
	nextTest time.Time
}

const firstCapGap, longestCapGap = 250 * time.Millisecond, 30 * time.Second

func (c *levelCap) reached(level int) bool { return c.limit > 0 && level >= c.limit+c.spare }

// untilTest returns the time until d may go over the limit.
func (c *levelCap) untilTest(d *Request, now time.Time) time.Duration {
	if d.Last || c.testing {
		return forever
	}
	return c.nextTest.Sub(now)
}

func (c *levelCap) admit(level int, v *verdict) {
	switch {
	case level < c.suspect:
	case v.tests == c && !c.passed: // room may have come just as the test left
		c.passed, c.nextTest = true, time.Time{}
	default:
		*c = levelCap{}
	}
}

func (c *levelCap) refuse(level int, now time.Time) {
	if c.suspect > 0 {
		level = min(level, c.suspect)
		c.limit, c.gap, c.nextTest = level, 0, now.Add(firstCapGap)
	}
	c.suspect = level
}

// failTest puts off the next test.
func (c *levelCap) failTest(level int, now time.Time) {
	if c.passed && level > c.limit {
		c.limit, c.suspect, c.gap = level, level, 0
	}
	c.passed, c.gap = false, min(2*max(c.gap, firstCapGap), longestCapGap)
	c.nextTest = now.Add(c.gap - rand.N(c.gap/4)) // or tests could keep step with the replies
}

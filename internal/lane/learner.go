package lane

import "time"

// A learner is what throttles have taught: a pace, caps on the attempts in flight and in a minute,
// and a hold. All learn from one stream of verdicts. docs/design/pacing.md gives the model, and the
// reason for each constant. A lane has no learner until it is throttled.
type learner struct {
	joint    bool // it is an account's
	verdicts verdicts

	pacer               pacer
	inFlight, perMinute levelCap
	levels              peak[int] // of the admitted attempts, themselves included
	hold                hold

	refusedAt time.Time
	refusedOn *lane     // whose attempt was refused last
	origins   origins   // used only by an account's learner
	usualSize average   // of a request, in tokens
	keptUntil time.Time // until then, the room that there is belongs to a last attempt
}

const (
	// These are in gaps: before the attempt after a refusal, a retry, and a last attempt.
	afterRefusal, beforeRetry, beforeLast = 0.4, 1.5, 3.0
	// longestIdle is the most that a lane idles in order to make room for a last attempt.
	longestIdle = 30 * time.Second
	standAside  = 10 * time.Second
	// longestJourney is the head start with which one attempt surely arrives before another.
	longestJourney = 100 * time.Millisecond
)

// newLearner returns a learner that awaits the verdicts on the attempts in flight, one of which
// has the given number and left at the given time.
func newLearner(c *Config, t *traffic, number uint64, sent time.Time) *learner {
	n := &learner{pacer: pacer{last: t.lastSent}, hold: hold{first: c.ThrottleBackoff / 4}, refusedAt: sent}
	n.verdicts.first = min(number, t.sent+1-uint64(t.inFlight))
	for i := n.verdicts.first; i <= t.sent; i++ {
		n.verdicts.pending = append(n.verdicts.pending, verdict{sent: sent, level: t.level() - int(t.sent-i), early: true, unpaced: true})
	}
	return n
}

// sent counts an attempt that leaves beside so many admitted ones, and returns its verdict to come.
// It allows a nil n.
func (n *learner) sent(d *Request, level int, pressed bool, now time.Time) *verdict {
	if n == nil {
		return nil
	}
	v := verdict{sent: now, level: level, pressed: pressed, paced: n.pacer.sent(now), unpaced: n.pacer.rate == 0, tests: n.reached(level, now)}
	if v.tests != nil {
		v.tests.testing, v.tests.spare = true, 1
	}
	if d.Last {
		n.keptUntil = now.Add(n.journey()) // nothing may overtake it on the way
	}
	n.verdicts.pending = append(n.verdicts.pending, v)
	n.usualSize.add(float64(d.Input + d.Cap))
	return &n.verdicts.pending[len(n.verdicts.pending)-1]
}

// settled notes that the numbered attempt was not refused. It allows a nil n.
func (n *learner) settled(number uint64, moot bool) {
	if n == nil {
		return
	}
	if v := n.verdicts.of(number); v != nil && !v.known {
		v.close()
		v.moot = moot
	}
}

// refused notes that the numbered attempt was throttled.
func (n *learner) refused(number uint64, heard verdict, now time.Time) {
	n.refusedAt = now
	n.verdicts.timeRefusal(now.Sub(heard.sent))
	if v := n.verdicts.of(number); v != nil {
		v.close()
		v.refusal, v.lane = heard.refusal, heard.lane
		n.verdicts.pending[len(n.verdicts.pending)-1].overlaps++
	} else { // it was wrongly taken to be admitted
		n.learn(&heard, now)
	}
}

// advance learns from the verdicts that are known by now. It returns n, or nil if n is nil or has
// grown stale. A backlog keeps it, since that would otherwise leave all at once.
func (n *learner) advance(now time.Time, backlog bool) *learner {
	if n == nil || !backlog && now.Sub(n.refusedAt) > memory {
		return nil
	}
	for v, ok := n.verdicts.next(now); ok; v, ok = n.verdicts.next(now) {
		n.learn(&v, now)
	}
	stop := stopShare
	if n.joint {
		stop /= 10 // it counts only a few of the refusals
	}
	if idle := now.Sub(n.pacer.last) > 2*n.pacer.gap(); idle && !backlog && n.pacer.share < stop {
		n.pacer.rate = 0
	}
	return n
}

func (n *learner) learn(v *verdict, now time.Time) {
	count, inARow := n.pacer.minute.at(v.sent), n.hold.run > 0
	if v.tests != nil {
		v.tests.testing = false
	}
	switch {
	case v.moot:
	case v.refusal == nil:
		if n.inFlight.admit(v.level, v.tests == &n.inFlight); !n.inFlight.reached(v.level) {
			n.levels.add(levelSpan, v.level+1)
		}
		n.perMinute.admit(count, v.tests == &n.perMinute)
		if n.joint && inARow {
			n.origins.endRun(n.hold.run, &n.pacer)
		}
		n.pacer.admit(v, inARow)
		n.hold.admit(v)
	case v.excused:
	case v.tests == &n.inFlight:
		v.tests.failTest(v.level, now)
	case v.tests == &n.perMinute:
		v.tests.failTest(count, now)
	case n.joint && v.lane == n.refusedOn && inARow:
	case v.refusal.SharedPool:
		n.hold.refuse(v, &n.pacer, now)
	default:
		if brief := v.refusal.ReadyAt.Sub(now) < longHint; brief && !v.shielded && v.level >= n.levels.get() {
			n.inFlight.refuse(v.level, now)
		}
		if n.hold.refuse(v, &n.pacer, now) {
			n.perMinute.refuse(count, now)
		}
		if n.refusedOn = v.lane; !n.joint || n.origins.shared(v, &n.pacer, now) {
			n.pacer.refuse(v, &n.hold)
		}
		n.pacer.ramping = n.pacer.ramping && (!n.joint || v.unpaced)
	}
}

func (n *learner) journey() time.Duration { return min(n.verdicts.lag, longestJourney) }

// roomAt returns when the attempts of the last minute will be under their cap.
func (n *learner) roomAt() time.Time {
	admitted := n.pacer.minute
	over := len(admitted) + len(n.verdicts.pending) - n.perMinute.limit
	switch {
	case n.perMinute.limit == 0 || over < 0:
		return time.Time{}
	case over >= len(admitted):
		return n.verdicts.due()
	}
	return admitted[over].Add(time.Minute)
}

// reached returns the cap that the next attempt would test, or nil. It allows a nil n.
func (n *learner) reached(level int, now time.Time) *levelCap {
	switch {
	case n == nil:
	case n.inFlight.reached(level):
		return &n.inFlight
	case now.Before(n.roomAt()):
		return &n.perMinute
	}
	return nil
}

// doubtful reports whether the next attempt is likely to be refused. It allows a nil n.
func (n *learner) doubtful(level int, now time.Time) bool {
	return n != nil && (n.reached(level, now) != nil || n.hold.run > 0)
}

// delay returns how long d must wait if it is next, beside so many admitted attempts. Tests go one
// at a time, and a last attempt tests no cap.
func (n *learner) delay(d *Request, level int, held bool, now time.Time) time.Duration {
	gaps, due := 1.0, n.verdicts.due()
	if n.hold.run > 0 && due.IsZero() {
		gaps = afterRefusal // the refused attempt has left its room unused
	}
	at := n.pacer.last.Add(scale(n.pacer.gap(), gaps))
	if held && !n.origins.separate() {
		if at = later(at, n.hold.until); n.hold.tests > 0 || n.hold.on() && n.pacer.rate == 0 {
			at = later(at, due)
		}
	}
	if room := n.roomAt(); d.Last || n.perMinute.testing {
		at = later(at, room)
	} else {
		at = later(at, earlier(room, n.perMinute.nextTest))
	}
	untried := d.Last && n.inFlight.limit > 0 && level >= max(n.levels.get(), 1)
	if !d.NestedInAccount && (untried || n.inFlight.reached(level)) {
		if d.Last || n.inFlight.testing {
			return untilWoken
		}
		at = later(later(at, n.inFlight.nextTest), n.pacer.last.Add(n.journey())) // it must overtake nothing
	}
	return max(at.Sub(now), 0)
}

// precaution returns how long d should wait so that no call runs out of attempts. The lane finds
// the limit with first attempts, and leaves more room before a retry, and most before a last one.
func (n *learner) precaution(d *Request, now time.Time) time.Duration {
	size := max(float64(d.Input+d.Cap)/max(n.usualSize.mean, 1), 1)
	var at time.Time
	switch {
	case d.Last:
		gap := n.pacer.safeGap(n.hold.cause.ReadyAt.Sub(n.hold.since))
		if n.inFlight.limit > 0 && n.pacer.searching() {
			gap = n.pacer.gap() // the cap, not the pace, has kept admissions apart
		}
		if n.pacer.share > startShare {
			gap = max(gap, gapAt(startRate)) // the pace is still far off
		}
		at = n.pacer.last.Add(min(max(scale(gap, beforeLast*size), n.journey()), longestIdle))
		if n.joint && d.affordable(at.Sub(now), now) > 0 {
			n.keptUntil = at.Add(time.Millisecond)
		}
		if n.hold.run > 0 && n.hold.cause.ReadyAt.Sub(now) <= longestPause {
			at = later(at, n.hold.cause.ReadyAt)
		}
	case now.Before(n.keptUntil):
		at = n.keptUntil
	case d.Attempt > 1:
		at = n.pacer.last.Add(scale(n.pacer.gap(), beforeRetry))
	}
	return d.affordable(max(at.Sub(now), 0), now)
}

func scale(d time.Duration, by float64) time.Duration { return seconds(d.Seconds() * by) }

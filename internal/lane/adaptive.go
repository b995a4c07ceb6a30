package lane

import (
	"math"
	"time"
)

// adaptive finds the rate of a provider that throttles without saying what its limit is.
//
// A limit refuses attempts in clusters, whereas strays are scattered. So the lane stays unpaced
// until throttles cluster, and meanwhile leaves each hold in growing waves, which keeps the cost
// of finding a cluster low. Once paced, it starts slowly and speeds up until it is throttled,
// falls back to what was accepted, and speeds up again. Slowing down cures a limit. If the lane is
// still throttled well below a rate that it has kept up, the cause is not its rate, and it drops
// the pace.
type adaptive struct {
	// recent has a bit for each of the last 64 attempts, the latest lowest, that is set if it met
	// a throttle that nothing explains.
	recent uint64
	// throttleLag is how long after sending an attempt its throttle would have been heard.
	throttleLag time.Duration
	// usualSize is of a request's tokens.
	usualSize average
	// blamed counts the round's throttles that nothing explains.
	blamed int
	// excess is by how many such throttles exceed a fifth of the attempts, over the latest rounds.
	excess float64
	// next is the earliest time for another attempt.
	next time.Time

	wave, inWave int // while unpaced: the size of a wave, and how much of it has left

	rate        float64 // attempts a second; 0 while unpaced
	base        float64 // the rate after the last throttle
	age         float64 // progress since then; the rate has doubled at 1
	ramping     bool    // the limit has not yet been found
	throttledAt float64 // the rate at the last throttle
	// Moving sums over the rounds, and the highest rate that they have shown.
	accepted, elapsed, proven float64
	rounds                    int
	// doubted is the rate that had been proven when the pace was dropped as useless, or 0.
	doubted float64
}

const (
	firstWave = 8
	startRate = 2.0
	// Above unlimitedRate, pacing costs more than it could save.
	unlimitedRate = 5000.0

	// The rate doubles in rampTime at first. Later it lingers near the last limit, and doubles in
	// growthTime. Slow lanes count each attempt as one step, so that they too grow by evidence.
	rampTime, rampStep     = 800 * time.Millisecond, 400 * time.Millisecond
	growthTime, growthStep = 12 * time.Second, 200 * time.Millisecond

	// doubtBelow is the share of the proven rate under which a throttle is not blamed on the rate.
	doubtBelow = 0.7
	// timerSlack lets a fast lane make up for a timer that fires late.
	timerSlack = 2 * time.Millisecond
)

func (a *adaptive) paced() bool { return a.rate > 0 }

func (a *adaptive) gap() time.Duration { return seconds(1 / a.rate) }

func (a *adaptive) delay(now time.Time) time.Duration { return max(a.next.Sub(now), 0) }

// roomFor returns how long the lane must idle to be sure of room for a request of this size, going
// by the lower of its pace and the rate that has been accepted.
func (a *adaptive) roomFor(size int64) time.Duration {
	const gaps = 3
	var gap float64
	if a.paced() {
		gap = 1 / a.rate
	}
	if a.accepted >= 1 {
		gap = max(gap, a.elapsed/a.accepted)
	}
	return max(seconds(gaps*gap*max(float64(size)/max(a.usualSize.mean, 1), 1)), a.throttleLag)
}

// settled reports whether the pace has been tested a few times, and is near what was accepted.
func (a *adaptive) settled() bool {
	return a.paced() && !a.ramping && a.rounds > 3 && a.elapsed > 4 && a.base*a.elapsed < 1.5*a.accepted
}

// spaceRetry lets the throttle of a retry be heard before the next attempt leaves, so that one
// cluster cannot bring several calls to their last attempt. A long queue can afford less of that.
func (a *adaptive) spaceRetry(now time.Time, queued int) {
	const affordable = 8 * time.Second
	a.next = later(a.next, now.Add(min(a.throttleLag, affordable/time.Duration(max(queued, 1)))))
}

// sent counts an attempt that leaves when the lane has been idle for the given time.
func (a *adaptive) sent(size int64, now time.Time, idle time.Duration) {
	a.recent <<= 1
	a.usualSize.add(float64(size))

	if a.paced() {
		gap := a.gap()
		if idle < 2*gap { // a rate that is not in use proves nothing
			a.grow(gap)
		}
		a.next = later(a.next, now.Add(-min(timerSlack, gap))).Add(gap)
		return
	}
	if idle > a.throttleLag {
		a.inWave = 0
	}
	if a.inWave++; a.inWave == a.wave {
		a.wave, a.inWave, a.next = 2*a.wave, 0, now.Add(a.throttleLag)
	}
}

func (a *adaptive) grow(gap time.Duration) {
	if a.ramping {
		a.age += float64(min(gap, rampStep)) / float64(rampTime)
		a.rate = a.base * math.Exp2(a.age)
	} else {
		a.age += float64(min(gap, growthStep)) / float64(growthTime)
		a.rate = a.base * math.Exp2(a.age*a.age*a.age)
	}
	if a.rate > unlimitedRate {
		a.unpace()
	}
}

// refused counts a throttle that took latency to hear, on the attempt sent back attempts ago.
func (a *adaptive) refused(back uint64, latency time.Duration, blame bool) {
	a.throttleLag = min(max(2*latency, a.throttleLag/2, 20*time.Millisecond), time.Second)
	if a.wave == 0 {
		a.wave = firstWave
	}
	if blame {
		a.blamed++
		a.recent |= 1 << back
	}
}

// clustered reports whether there have been more throttles than strays would explain: four more
// than a third of some run of the latest attempts, or well over a fifth in the long run.
func (a *adaptive) clustered() bool {
	const share, longRunExcess = 1.0 / 3, 12
	if a.excess > longRunExcess && a.doubted == 0 {
		return true
	}
	throttles := 0.0
	for n := range 64 {
		if throttles += float64(a.recent >> n & 1); throttles >= 4+share*float64(n+1) {
			return true
		}
	}
	return false
}

// endRound adjusts the pace after a round that ended in a throttle.
func (a *adaptive) endRound(accepted int, elapsed time.Duration) {
	if a.blamed == 0 {
		return
	}
	a.excess = max(a.excess+float64(a.blamed)-float64(a.blamed+accepted)/5, 0)
	a.blamed = 0
	measured := a.measure(float64(accepted), elapsed.Seconds())
	switch {
	case !a.paced():
		if a.clustered() {
			a.pace(max(2*a.doubted, a.proven, startRate), true)
			a.doubted = 0
		} else {
			a.wave = max(a.wave, accepted/2)
		}
	case accepted == 0: // the hold was too short, which says nothing of the rate
	case a.rate < doubtBelow*a.proven:
		proven := a.proven
		a.unpace()
		a.doubted = proven
	default:
		a.slowDown(measured)
	}
}

// measure adds a round to the moving sums, and returns the rate that they show.
func (a *adaptive) measure(accepted, elapsed float64) float64 {
	if a.rounds++; a.rounds == 1 {
		return 0 // the first round spent whatever the provider had saved up
	}
	const keep = 0.7
	a.accepted, a.elapsed = keep*a.accepted+accepted, keep*a.elapsed+elapsed
	measured := a.accepted / max(a.elapsed, 1e-3)
	// A few attempts prove less than many.
	sure := max(1-1.3/math.Sqrt(a.accepted), 0)
	if a.paced() {
		a.proven = max(a.proven, sure*min(measured, a.rate))
	} else {
		a.proven = sure * measured
	}
	return measured
}

// slowDown falls back to the rate that the provider has accepted. That measure includes the
// holds, and so reads low where the provider's bucket is small; hence the floor.
func (a *adaptive) slowDown(measured float64) {
	floor := 0.7 * min(a.rate, 2*a.base)
	switch {
	case measured < a.rate/5:
		floor = a.rate / 3
	case a.ramping:
		floor = a.rate / 2
	}
	// One throttle may be a stray, so the ramp goes on until a second comes at about that rate.
	ramp := a.rate > 1.4*a.throttledAt && measured > a.rate/5
	a.throttledAt = a.rate
	a.pace(min(max(measured, floor), 0.9*a.rate), ramp)
}

func (a *adaptive) pace(rate float64, ramping bool) {
	a.rate, a.base, a.age, a.ramping = rate, rate, 0, ramping
}

func (a *adaptive) unpace() {
	*a = adaptive{throttleLag: a.throttleLag, usualSize: a.usualSize, wave: firstWave}
}

package simulation_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"time"
)

// A world is a provider, and the traffic of a server that calls it. Calls arrive whether or not
// earlier ones have ended.
type world struct {
	seed  uint64
	lasts time.Duration

	limit    limitKind
	tokens   bool    // the limit counts tokens, not requests
	capacity float64 // calls a second
	change   float64 // the factor by which the capacity changes halfway, or 0
	says     telling
	// countsRefusals says that a refused request uses up a bucket too.
	countsRefusals bool
	refusal        time.Duration // how long a refusal takes, give or take a half
	journey        time.Duration // the most that a request takes to arrive
	reply          replyTimes
	strays         float64
	strayHint      time.Duration
	storm          time.Duration // for so long after stormBegins, every request meets a stray
	models         int
	separate       bool // each model has a limit of its own, and they differ
	lopsided       bool // the first model also has a limit of its own, at a third of an even share

	load     float64 // as a share of the capacity
	bursts   bool
	streams  bool
	deadline time.Duration
	callers

	hardships
}

const stormBegins = 3 * time.Second

type limitKind string

const (
	noLimit       limitKind = "no limit"
	smallBucket   limitKind = "bucket of 2 s"
	largeBucket   limitKind = "bucket of a minute"
	fixedWindow   limitKind = "fixed window"
	slidingWindow limitKind = "sliding window"
	inFlight      limitKind = "cap in flight"
)

type telling string

const (
	saysNothing    telling = "no hint"
	saysRetryAfter telling = "Retry-After"
	saysHeaders    telling = "limit headers"
)

// replyTimes are spread evenly between two bounds. With a tail, one reply in 20 takes up to three
// times as long.
type replyTimes struct {
	least, most time.Duration
	tail        bool
}

func (r replyTimes) draw(random *rand.Rand) time.Duration {
	d := r.least + time.Duration(random.Float64()*float64(r.most-r.least))
	if r.tail && random.IntN(20) == 0 {
		d += time.Duration(2 * random.Float64() * float64(d))
	}
	return d
}

func oneOf[T any](random *rand.Rand, values ...T) T { return values[random.IntN(len(values))] }

func randomWorld(seed uint64) world {
	r := rand.New(rand.NewPCG(seed, 14))
	const ms, s = time.Millisecond, time.Second
	w := world{
		seed: seed, lasts: 15 * time.Minute,
		limit:          oneOf(r, noLimit, smallBucket, smallBucket, largeBucket, fixedWindow, slidingWindow, inFlight, inFlight),
		tokens:         r.IntN(4) == 0,
		capacity:       oneOf(r, 0.5, 2, 5),
		change:         oneOf(r, 0, 0, 0, 0, 0.5, 2),
		says:           oneOf(r, saysNothing, saysRetryAfter, saysHeaders),
		countsRefusals: r.IntN(4) == 0,
		refusal:        oneOf(r, 50*ms, 50*ms, 300*ms, 2*s),
		reply:          oneOf(r, replyTimes{least: 200 * ms, most: s}, replyTimes{least: s, most: 4 * s}, replyTimes{least: 5 * s, most: 22 * s}),
		strays:         oneOf(r, 0, 0.01, 0.04),
		strayHint:      oneOf(r, 0, s, 8*s),
		models:         oneOf(r, 1, 6),
		separate:       r.IntN(3) == 0,
		load:           oneOf(r, 0.6, 0.9, 1.1, 1.5, 3),
		bursts:         r.IntN(4) == 0,
		streams:        r.IntN(4) == 0,
		deadline:       oneOf(r, 30*s, 2*time.Minute),
	}
	w.reply.tail = r.IntN(4) == 0
	w.separate = w.separate && w.models > 1
	w.lopsided = r.IntN(4) == 0 && w.models > 1
	w.journey = oneOf(r, 0, 20*ms, 100*ms)
	w.tokens = w.tokens && w.limit != inFlight && w.limit != noLimit
	w.countsRefusals = w.countsRefusals && !w.tokens && (w.limit == smallBucket || w.limit == largeBucket)
	return w
}

// widened draws w's rates and times again, from ranges. It reaches slower limits, and deadlines that a reply barely meets.
func (w world) widened() world {
	r := rand.New(rand.NewPCG(w.seed, 99))
	between := func(least, most float64) float64 {
		return math.Round(100*least*math.Pow(most/least, r.Float64())) / 100
	}
	seconds := func(s float64) time.Duration {
		return time.Duration(s * float64(time.Second)).Round(10 * time.Millisecond)
	}
	w.capacity, w.load, w.refusal = between(0.2, 4), between(0.7, 4), seconds(between(0.02, 3))
	slowest := between(0.3, 25)
	w.reply.most, w.reply.least = seconds(slowest), seconds(slowest*oneOf(r, 0.1, 0.25, 0.6, 1))
	w.deadline, w.strayHint = seconds(max(between(10, 120), 1.3*slowest)), seconds(oneOf(r, 0.0, 1, 3, 10, 30))
	if w.models > 1 {
		w.models = oneOf(r, 2, 3, 6, 12)
	}
	w.change *= between(0.6, 1.6)
	return w
}

// busier gives w a limit of 15 to 80 calls a second, for three minutes.
func (w world) busier() world {
	w.capacity, w.lasts, w.load = []float64{15, 40, 80}[w.seed%3], 3*time.Minute, min(w.load, 1.5)
	return w
}

func (w world) String() string {
	parts := []string{fmt.Sprintf("%d: %s, %s, %v a second at load %v, replies %v-%v, refusals %v, deadline %v",
		w.seed, w.limit, w.says, w.capacity, w.load, w.reply.least, w.reply.most, w.refusal, w.deadline)}
	for _, trait := range []struct {
		has  bool
		name string
	}{
		{w.tokens, "tokens"}, {w.countsRefusals, "refusals count"}, {w.reply.tail, "slow tail"}, {w.bursts, "bursts"}, {w.streams, "streams"},
		{w.journey > 0, fmt.Sprint("journeys up to ", w.journey)}, {w.change != 0, fmt.Sprint("limit changes by ", w.change)},
		{w.strays > 0, fmt.Sprintf("%v strays for %v", w.strays, w.strayHint)},
		{w.rival > 0, fmt.Sprint("a rival at load ", w.rival)}, {w.understated, "understated"}, {w.backends > 0, fmt.Sprint(w.backends, " servers")},
		{w.swing > 0, fmt.Sprint("swings each ", w.swing)}, {w.alsoCapped > 0, fmt.Sprint("also capped at ", w.alsoCapped)},
		{w.crowding > 0, fmt.Sprint("crowding of ", w.crowding)}, {w.status != 0, fmt.Sprint("refuses with ", w.status)},
		{w.faults > 0, fmt.Sprint(w.faults, " faults")}, {w.outage > 0, fmt.Sprint("outages of ", w.outage)},
		{w.hangUps > 0, fmt.Sprint(w.hangUps, " hang up")}, {w.tempers != alike, string(w.tempers)},
		{w.followUps > 0, fmt.Sprint(w.followUps, " follow-ups")}, {w.inTasks, "in tasks"}, {w.workers > 0, fmt.Sprint(w.workers, " workers")},
		{w.batchWorkers > 0, fmt.Sprint("beside a batch on ", w.batchWorkers, " workers")},
		{w.models > 1, fmt.Sprint(w.models, " models")}, {w.separate, "separate limits"}, {w.lopsided, "one slow model"},
	} {
		if trait.has {
			parts = append(parts, trait.name)
		}
	}
	return strings.Join(parts, ", ")
}

// An arrival is one call.
type arrival struct {
	at            time.Duration
	model, tokens int
	patience      time.Duration // how long its caller waits
	hangsUp       bool          // and then cancels it, having set no deadline
	quick         bool          // its reply takes a tenth of the usual time
}

const meanTokens = 200

// arrivals returns the world's calls. With bursts, they come three times as fast for a third of
// the time, in spells of about 10 s.
func (w world) arrivals() (all []arrival) {
	r := rand.New(rand.NewPCG(w.seed, 15))
	rate, spell, busy := w.capacity*w.load/float64(1+w.followUps), 0.0, true
	if w.bursts {
		rate *= 3
	}
	for at := r.ExpFloat64() / rate; at < w.lasts.Seconds(); at += r.ExpFloat64() / rate {
		for w.bursts && at > spell {
			if busy = !busy; !busy {
				spell += 10 * r.ExpFloat64()
			}
			spell += 10 * r.ExpFloat64()
		}
		if busy {
			all = append(all, arrival{at: time.Duration(at * float64(time.Second)), model: r.IntN(w.models), tokens: meanTokens/5 + r.IntN(meanTokens*8/5)})
		}
	}
	for i := range all {
		w.giveCaller(&all[i], r)
	}
	return all
}

// capacityOf returns the calls a second that a model's limit allows at the given time. Separate
// limits rise from two sevenths to twelve sevenths of an even share, for six models.
func (w world) capacityOf(model int, at time.Duration) float64 {
	capacity := w.capacity
	if w.change != 0 && at > w.lasts/2 {
		capacity *= w.change
	}
	if w.swing > 0 && at/w.swing%2 == 1 {
		capacity /= 4
	}
	if w.separate {
		capacity *= float64(2*(model+1)) / float64(w.models*(w.models+1))
	}
	return capacity
}

// places returns the cap in flight that allows about so many calls a second.
func (w world) places(capacity float64) int {
	return max(int(math.Round(capacity*(w.reply.least+w.reply.most).Seconds()/2)), 1)
}

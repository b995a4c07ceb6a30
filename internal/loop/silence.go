package loop

import (
	"hash/maphash"
	"math/bits"
	"slices"
	"sync"
	"time"

	"github.com/retrywise-go/retrywise/pace"
)

const (
	// leastSilence is the shortest that is raced unasked. A healthy provider pauses for that long.
	leastSilence = 4 * time.Second
	// farLonger is how many times the usual silence is worth a race.
	farLonger = 3
	// remembered is how many silences of like calls are kept, and fewest how many show what is usual.
	remembered, fewest = 32, 3

	// While a lane is healthy, it may race one call in answersPerRace, beyond a reserve.
	answersPerRace, reserveRaces = 20, 10
	// lossesInARow is how many lost races, with no answer between them, end a lane's health.
	lossesInARow = 2
	// testEvery is how often an attempt in such a lane is still given its full time. A lane that is only
	// slow would otherwise never get to show it.
	testEvery = 5 * time.Minute
	// blindWait is how long a race may be put off if nothing says how long its call should take.
	blindWait = time.Minute
	// openEnded is the least time that an attempt with no deadline is taken to have.
	openEnded = 10 * time.Minute

	// maxHistories bounds a Silences. What is forgotten is learned again from a few calls.
	maxHistories = 1 << 12
)

// Silences remembers how long each lane's calls have waited for their first output, and how many it has
// raced. The zero Silences is ready for concurrent use.
type Silences struct {
	mu    sync.Mutex
	lanes map[uint64]*laneHistory // by a hash, since a key's strings may belong to a request
	size  int
}

type laneHistory struct {
	debt   int // the answers that have yet to pay for its races
	losses int // in a row
	// tested is when an attempt was last given its full time, while the lane kept losing.
	tested time.Time
	kinds  []*history
}

// A history is the latest silences of calls that are alike.
type history struct {
	like     likeness
	count    int
	silences [remembered]time.Duration
}

// A likeness is what makes some of a lane's calls slower than others.
type likeness struct {
	streams    bool
	input, cap uint8 // in powers of four
	timeout    time.Duration
}

func likenessOf(t *Target, timeout time.Duration) likeness {
	size := func(tokens int64) uint8 { return uint8(bits.Len64(uint64(max(tokens, 0))) / 2) } //nolint:gosec // it is at most 32
	like := likeness{streams: t.Streams, input: size(max(t.Input, 1<<11)), timeout: timeout}
	if !t.Streams { // a stream's first output does not wait for its last
		like.cap = size(t.Cap)
	}
	return like
}

var laneSeed = maphash.MakeSeed()

// lock returns the history of a lane, with s locked.
func (s *Silences) lock(key *pace.Key) *laneHistory {
	id := maphash.Comparable(laneSeed, *key)
	s.mu.Lock()
	if s.lanes == nil || s.size >= maxHistories {
		s.lanes, s.size = map[uint64]*laneHistory{}, 0
	}
	h := s.lanes[id]
	if h == nil {
		h = new(laneHistory)
		s.lanes[id], s.size = h, s.size+1
	}
	return h
}

func (h *laneHistory) of(like likeness) *history {
	for _, kind := range h.kinds {
		if kind.like == like {
			return kind
		}
	}
	return nil
}

// answered notes a first output that came after this silence.
func (s *Silences) answered(key *pace.Key, like likeness, silence time.Duration) {
	h := s.lock(key)
	defer s.mu.Unlock()
	h.debt, h.losses = max(h.debt-1, 0), 0
	kind := h.of(like)
	if kind == nil {
		kind = &history{like: like}
		h.kinds, s.size = append(h.kinds, kind), s.size+1
	}
	kind.silences[kind.count%remembered] = silence
	kind.count++
}

// usual returns a silence that like calls seldom pass, or 0 if too few have been answered. It leaves
// out the longest in sixteen, and allows more the fewer there have been.
func (s *Silences) usual(key *pace.Key, like likeness) time.Duration {
	kind := s.lock(key).of(like)
	defer s.mu.Unlock()
	if kind == nil || kind.count < fewest {
		return 0
	}
	all, n := kind.silences, min(kind.count, remembered)
	slices.Sort(all[:n])
	long := all[n-1-n/16]
	return max(long+2*long/time.Duration(n), 1)
}

// lost notes a race that the lane lost by an unusual silence.
func (s *Silences) lost(key *pace.Key) {
	h := s.lock(key)
	defer s.mu.Unlock()
	if h.losses++; h.losses == 1 {
		h.tested = time.Now()
	}
}

// losing reports whether the lane keeps losing its races, so that the attempt sent at this time is worth
// less of a wait.
func (s *Silences) losing(key *pace.Key, sent time.Time) bool {
	h := s.lock(key)
	defer s.mu.Unlock()
	if h.losses < lossesInARow {
		return false
	}
	if sent.Sub(h.tested) > testEvery {
		h.tested = sent
	}
	return !sent.Equal(h.tested)
}

// allow reports whether the lane may race one more call, and counts it if so.
func (s *Silences) allow(key *pace.Key, urgent bool) bool {
	const most = reserveRaces * answersPerRace
	h := s.lock(key)
	defer s.mu.Unlock()
	spent := h.debt+answersPerRace > most && h.losses < lossesInARow
	if spent && !urgent {
		return false
	}
	h.debt = min(h.debt+answersPerRace, most)
	return true
}

// A schedule says how long a silence must be for a race. due is the usual time, and urgent the one after
// which the lane's cap on races gives way, since the call would otherwise be lost.
type schedule struct{ due, urgent time.Duration }

// scheduleFor weighs the silence that the caller allows, the usual one, and the time that the attempt had
// when it was sent. The first two may be 0, for unknown.
func scheduleFor(allowed, usual, left time.Duration, losing bool) schedule {
	s := schedule{due: left, urgent: blindWait}
	if usual > 0 {
		s.due = max(farLonger*usual, leastSilence)
		s.urgent = 4 * s.due
	}
	// A share of the deadline is no reason to race a call that is only as slow as its like.
	slow := usual + usual/4
	s.due, s.urgent = min(s.due, max(left/3, slow)), min(s.urgent, max(left/2, slow))
	if losing {
		s.due = min(s.due, max(slow, leastSilence))
	}
	if allowed > 0 && allowed < left {
		s.due = allowed
	}
	return s
}

package pool

import (
	"net/http"
	"time"

	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/policy"
)

// A Seat is one member's place for one model. All but its Key is guarded by the pool.
type Seat struct {
	// Key names its lane.
	Key pace.Key

	pool   *Pool
	member *Member
	// due orders the turns of a row's seats.
	due float64

	// refusals counts the probes in a row that were refused, as class, for their key or their model.
	refusals int
	class    policy.Class
	// sure is set if no request could have been the cause, as it can of a 403.
	sure      bool
	nextProbe time.Time

	// throttled is when it last throttled a call.
	throttled time.Time

	// usual is a moving average of the time to its first output, over so many samples up to heard.
	usual   time.Duration
	samples int
	heard   time.Time
}

const (
	// The gap between the probes of a member that refuses doubles. It starts short, since the fault may
	// have been that of one request.
	firstProbeGap, longestProbeGap = 2 * time.Second, time.Minute

	// A member is slow once this many replies have taken, on average, slowFactor times as long as
	// another's and slowMargin more. Less than that may be the difference between two prompts.
	leastSamples, slowFactor, slowMargin = 4, 3, time.Second
	// speedMemory is how long a slow member is passed over before it is timed again.
	speedMemory = 30 * time.Second
)

// Answered notes that the member has answered, after this long.
func (s *Seat) Answered(took time.Duration, now time.Time) {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	s.refusals = 0
	s.time(took, now)
}

// Silent notes that the member has given no answer in this long.
func (s *Seat) Silent(took time.Duration, now time.Time) {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	s.time(took, now)
}

func (s *Seat) time(took time.Duration, now time.Time) {
	const averaged = 8
	s.samples = min(s.samples+1, averaged)
	if now.Sub(s.heard) > speedMemory {
		s.samples = min(s.samples, leastSamples) // old samples count for less
	}
	s.usual, s.heard = s.usual+(took-s.usual)/time.Duration(s.samples), now
}

func (s *Seat) timed(now time.Time) bool {
	return s.samples >= leastSamples && now.Sub(s.heard) <= speedMemory
}

// lag returns how much later than the quickest of its row the member answers, if it is slow.
func (s *Seat) lag(row []*Seat, now time.Time) time.Duration {
	if s.usual < slowMargin || !s.timed(now) {
		return 0
	}
	quickest := s.usual
	for _, other := range row {
		if other.timed(now) {
			quickest = min(quickest, other.usual)
		}
	}
	if s.usual < slowFactor*quickest+slowMargin {
		return 0
	}
	return s.usual - quickest
}

// Refused notes that the member has refused its key or its model, to an attempt that left at sent.
func (s *Seat) Refused(f *policy.Failure, sent, now time.Time) {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	if s.refusals > 0 && sent.Before(s.nextProbe.Add(-s.gap())) {
		return // it was in flight already
	}
	s.refusals++
	s.class, s.nextProbe = f.Class, now.Add(s.gap())
	s.sure = f.Class == policy.Auth && f.Status != http.StatusForbidden
}

func (s *Seat) gap() time.Duration {
	return min(firstProbeGap<<min(s.refusals-1, 8), longestProbeGap)
}

// resting reports whether the member refuses, and its next probe is not yet due.
func (s *Seat) resting(now time.Time) bool { return s.refusals > 0 && now.Before(s.nextProbe) }

// take notes that an attempt goes to the member. If that is a probe, no other goes until the next is due.
func (s *Seat) take(now time.Time) {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	if s.refusals > 0 && !s.resting(now) {
		s.nextProbe = now.Add(s.gap())
	}
}

package lane_test

import (
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/ratelimit"
	"github.com/retrywise-go/retrywise/policy"
)

// A limiter is one of a model provider's limits.
type limiter interface {
	wait(n float64, now time.Time) time.Duration
	take(n float64, now time.Time)
	meter(now time.Time) ratelimit.Meter
}

type leakyBucket struct {
	perMinute, size float64
	used            float64
	at              time.Time
}

func (b *leakyBucket) drain(now time.Time) {
	b.used, b.at = max(b.used-now.Sub(b.at).Minutes()*b.perMinute, 0), now
}

func (b *leakyBucket) timeFor(n float64) time.Duration {
	return time.Duration(math.Ceil(n / b.perMinute * float64(time.Minute)))
}

func (b *leakyBucket) wait(n float64, now time.Time) time.Duration {
	if b.drain(now); b.used+n <= b.size+1e-6 {
		return 0
	}
	return b.timeFor(b.used + n - b.size)
}

// take never leaves the bucket in debt by more than it holds.
func (b *leakyBucket) take(n float64, now time.Time) {
	b.drain(now)
	b.used = min(max(b.used+n, 0), 2*b.size)
}

func (b *leakyBucket) meter(now time.Time) ratelimit.Meter {
	b.drain(now)
	return ratelimit.Meter{Limit: int64(b.perMinute), Remaining: int64(max(b.size-b.used, 0) + 1e-6), Reset: b.timeFor(b.used)}
}

// A minuteWindow counts requests in the last 60 seconds, or if fixed in each minute of the clock.
type minuteWindow struct {
	limit   int
	fixed   bool
	expires []time.Time
}

func (w *minuteWindow) wait(_ float64, now time.Time) time.Duration {
	for len(w.expires) > 0 && !w.expires[0].After(now) {
		w.expires = w.expires[1:]
	}
	if over := len(w.expires) - w.limit; over >= 0 {
		return w.expires[over].Sub(now)
	}
	return 0
}

func (w *minuteWindow) take(_ float64, now time.Time) {
	if w.fixed {
		now = now.Truncate(time.Minute)
	}
	w.expires = append(w.expires, now.Add(time.Minute))
}

func (w *minuteWindow) meter(now time.Time) ratelimit.Meter {
	m := ratelimit.Meter{Limit: int64(w.limit), Remaining: int64(max(w.limit-len(w.expires), 0))}
	if n := len(w.expires); n > 0 {
		m.Reset = w.expires[n-1].Sub(now)
	}
	return m
}

type hints int

const (
	noHints hints = iota
	exactHints
	roundedHints
)

type headers int

const (
	noHeaders headers = iota
	openAIHeaders
	anthropicHeaders
)

// charging is when and for what a provider takes tokens.
type charging int

const (
	actualOnArrival charging = iota
	estimateKept
	estimateCorrected
)

// A job is one call.
type job struct {
	id                 uint64
	input, output, cap int64
}

// A provider is a model of one, without HTTP, so that many of its variations run in a moment.
type provider struct {
	requests, tokens limiter
	hints            hints
	headers          headers
	charging         charging
	names            policy.Limit // what its throttles name
	countsRejections bool
	latency, spread  time.Duration
	overtake         time.Duration // by how much each reply is quicker than the one before
	journey          time.Duration // the longest that a request takes to arrive
	rejectLatency    time.Duration
	seed             uint64
	strays           float64
	strayHint        time.Duration
	// fault, if set, may fail a request before the limits see it. It runs under the lock.
	fault func(job, time.Time) policy.Failure

	mu       sync.Mutex
	random   *rand.Rand
	attempts map[uint64]uint64
	arrivals []time.Time
	rejected int
}

func (p *provider) send(j job) (policy.Failure, ratelimit.Observed) {
	time.Sleep(p.journey * time.Duration(j.input%8) / 7)
	f, seen, latency := p.arrive(j, time.Now())
	time.Sleep(latency)
	if f.Class == "" && p.charging == estimateCorrected && p.tokens != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.tokens.take(float64(j.output-j.cap), time.Now())
	}
	return f, seen
}

func (p *provider) arrive(j job, now time.Time) (f policy.Failure, seen ratelimit.Observed, latency time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.random == nil {
		p.random = rand.New(rand.NewPCG(p.seed, 3))
	}
	p.arrivals = append(p.arrivals, now)
	if p.fault != nil {
		if f = p.fault(j, now); f.Class != "" {
			return f, seen, p.rejectLatency
		}
	}
	if p.isStray(j) {
		p.rejected++
		return throttle(now.Add(p.rejectLatency), p.strayHint), seen, p.rejectLatency
	}

	charge := float64(j.input + j.cap)
	if p.charging == actualOnArrival {
		charge = float64(j.input + j.output)
	}
	wait := p.wait(charge, now)
	if p.requests != nil && (wait == 0 || p.countsRejections) {
		p.requests.take(1, now)
	}
	if wait == 0 {
		if p.tokens != nil {
			p.tokens.take(charge, now)
		}
		latency = p.latency - time.Duration(len(p.arrivals))*p.overtake
		return f, p.observe(now, p.latency), latency - p.spread + time.Duration(p.random.Int64N(2*int64(p.spread)+1))
	}
	p.rejected++
	switch wait = p.wait(charge, now); p.hints {
	case noHints:
		wait = 0
	case roundedHints:
		wait = roundUp(wait)
	case exactHints:
	}
	f = throttle(now.Add(p.rejectLatency), wait)
	f.Limit = p.names
	return f, p.observe(now, p.rejectLatency), p.rejectLatency
}

// isStray depends on the seed and the attempt alone, so that scheduling cannot change who fails.
func (p *provider) isStray(j job) bool {
	if p.strays == 0 {
		return false
	}
	if p.attempts == nil {
		p.attempts = map[uint64]uint64{}
	}
	p.attempts[j.id]++
	return rand.New(rand.NewPCG(p.seed<<32|j.id, p.attempts[j.id])).Float64() < p.strays
}

func (p *provider) wait(tokens float64, now time.Time) (wait time.Duration) {
	if p.requests != nil {
		wait = p.requests.wait(1, now)
	}
	if p.tokens != nil {
		wait = max(wait, p.tokens.wait(tokens, now))
	}
	return wait
}

func (p *provider) observe(now time.Time, latency time.Duration) (seen ratelimit.Observed) {
	if p.headers == noHeaders {
		return seen
	}
	if p.requests != nil {
		seen.Requests = p.requests.meter(now)
	}
	if p.tokens != nil {
		seen.Tokens, seen.Counting = p.tokens.meter(now), ratelimit.KeepsEstimate
	}
	if p.headers == anthropicHeaders {
		seen.Counting = ratelimit.IgnoresCap | ratelimit.IgnoresCacheReads
		seen.Tokens.Remaining = (seen.Tokens.Remaining + 500) / 1000 * 1000
		for _, m := range []*ratelimit.Meter{&seen.Requests, &seen.Tokens} {
			m.Window, m.Reset = time.Minute, max(roundUp(m.Reset)-latency, 0)
		}
	}
	return seen
}

func (p *provider) sent() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.arrivals)
}

func (j job) usage() budget.Usage { return budget.Usage{Input: j.input, Output: j.output} }

func roundUp(d time.Duration) time.Duration { return (d + time.Second - 1).Truncate(time.Second) }

func throttle(now time.Time, hint time.Duration) policy.Failure {
	f := policy.Failure{Class: policy.Throttled, Status: 429}
	if hint > 0 {
		f.ReadyAt, f.ReadySource = now.Add(hint), "Retry-After"
	}
	return f
}

// always returns a fault under which every request fails as f does.
func always(f policy.Failure) func(job, time.Time) policy.Failure {
	return func(job, time.Time) policy.Failure { return f }
}

package lane

import (
	"time"

	"github.com/retrywise-go/retrywise/internal/learn"
	"github.com/retrywise-go/retrywise/internal/span"
	"github.com/retrywise-go/retrywise/policy"
)

const (
	// outageFailures is how many failures in a row, of at least two requests, make an outage.
	outageFailures = 5
	// sameFailures is how many do if all are of one request.
	sameFailures = 16
	// newCallProbes is how many new calls must fail as probes before the lane counts as down. Until
	// then the fault may lie with the requests that have been probing.
	newCallProbes = 4
	// These are in units of the table's backoff for an outage.
	longestProbeGap = 20
	shortOutage     = 50
)

// An outage is a run of failures, and the probing that follows if it is long enough.
//
// Failures are heard much sooner than successes, so a run is in the order of sending. A success
// that was sent before the run began does not end it.
type outage struct {
	failures int
	first    uint64 // the number of the run's first attempt
	request  uint64 // the hash of its request
	varied   bool   // another request has failed too
	began    time.Time
	latest   time.Time
	cause    policy.Failure

	probing   bool
	lasting   bool // it has lasted for MaxWait, so retries stop rather than wait
	newCalls  int  // that have since failed as probes
	gap       time.Duration
	nextProbe time.Time
}

// isProbing allows a nil o.
func (o *outage) isProbing() bool { return o != nil && o.probing }

// refused passes a refusal to the learners. A lane that has met nothing else for MaxWait is down.
func (h *health) refused(t *Ticket, f policy.Failure, now time.Time) {
	l := h.lane
	l.learned.Throttled(t.mark, t.Sent, f, now)
	l.advance(now)
	if l.learned.ShutFor(now) >= l.config.maxWait {
		h.outage = &outage{first: l.learned.Sent, latest: now, cause: f, probing: true, lasting: true, newCalls: newCallProbes}
	}
}

// unavailable counts an attempt that found the provider unavailable.
func (h *health) unavailable(t *Ticket, r *Result, now time.Time) {
	if t.mark.Number < h.lastGood {
		return
	}
	if h.outage == nil {
		h.outage = &outage{first: t.mark.Number, request: r.Request, began: now}
	}
	o, c := h.outage, h.lane.config
	o.failures++
	o.first, o.latest, o.cause = min(o.first, t.mark.Number), now, r.Failure
	o.varied = o.varied || r.Request != o.request
	switch {
	case !o.probing && !o.convinced(h.lane.learned.Sent):
		return
	case !o.lasting && now.Sub(o.began) >= c.maxWait:
		o.lasting, o.gap, o.nextProbe = true, 0, now.Add(c.outageBackoff)
	case !o.probing:
		o.probe(now, c.outageBackoff)
	case o.lasting && !t.retry:
		o.newCalls++
	}
	o.probing, o.nextProbe = true, span.Later(o.nextProbe, now.Add(min(r.Failure.ReadyAt.Sub(now), learn.Memory)))
}

// convinced reports whether the run is an outage, once so many attempts have been sent. Those that are
// still unanswered may be succeeding, so most must have failed.
func (o *outage) convinced(sent uint64) bool {
	enough := o.failures >= sameFailures || o.failures >= outageFailures && o.varied
	return enough && 2*uint64(o.failures) > sent-o.first
}

// probe schedules the probe after one that leaves now. It does not wait for that one's answer.
func (o *outage) probe(now time.Time, backoff time.Duration) {
	o.gap = min(2*max(o.gap, backoff), longestProbeGap*backoff)
	o.nextProbe = now.Add(o.gap)
}

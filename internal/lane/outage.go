package lane

import (
	"time"

	"github.com/retrywise-go/retrywise/policy"
)

const (
	// outageFailures is how many failures in a row, of at least two requests, make an outage.
	outageFailures = 5
	// sameFailures is how many of one request do, when many calls send it.
	sameFailures = 16
	// newCallProbes is how many new calls must fail as probes before the lane counts as down. Until
	// then the fault may lie with the requests that have been probing.
	newCallProbes = 4
	// These are in units of Config.OutageBackoff.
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

// down reports whether new calls stop too.
func (o *outage) down() bool { return o.newCalls >= newCallProbes }

// failed counts an attempt that found the provider unavailable.
func (h *health) failed(t *Ticket, r *Result, now time.Time) Hold {
	if t.number < h.lastGood {
		return Hold{}
	}
	if h.outage == nil {
		h.outage = &outage{first: t.number, request: r.Request, began: now}
	}
	o := h.outage
	o.failures++
	o.first, o.latest, o.cause = min(o.first, t.number), now, r.Failure
	o.varied = o.varied || r.Request != o.request || o.failures >= sameFailures
	if o.lasting && !t.retry {
		o.newCalls++
	}

	before := o.nextProbe
	// Attempts that are still unanswered may be succeeding, so most must have failed.
	enough := o.failures >= outageFailures && 2*uint64(o.failures) > h.sent-o.first
	if !o.probing && o.varied && enough {
		o.probing = true
		o.probe(now, h.config.OutageBackoff)
	}
	if !o.probing {
		return Hold{}
	}
	if !o.lasting && now.Sub(o.began) >= h.config.MaxWait {
		o.lasting, o.gap, o.nextProbe = true, 0, now.Add(h.config.OutageBackoff)
	}
	if o.nextProbe = later(o.nextProbe, earlier(r.Failure.ReadyAt, now.Add(memory))); o.nextProbe.Equal(before) {
		return Hold{}
	}
	return Hold{Until: o.nextProbe}
}

// probe schedules the probe after one that leaves now. It does not wait for that one's answer.
func (o *outage) probe(now time.Time, backoff time.Duration) {
	o.gap = min(2*max(o.gap, backoff), longestProbeGap*backoff)
	o.nextProbe = now.Add(o.gap)
}

// lastProbeDelay keeps a last attempt from probing a young outage. A lane with few callers would
// otherwise spend all their attempts on one that was about to end.
func (h *health) lastProbeDelay(d *Request, now time.Time) time.Duration {
	if !d.Last || !d.Patience.IsZero() || h.outage.lasting {
		return 0
	}
	grown := h.outage.began.Add(min(shortOutage*h.config.OutageBackoff, h.config.MaxWait))
	return d.affordable(max(grown.Sub(now), 0), now)
}

// giveUp treats a lane that has met nothing but throttles for MaxWait as one that is down.
func (h *health) giveUp(f *policy.Failure, now time.Time) {
	h.outage = &outage{first: h.sent, began: now, latest: now, cause: *f, probing: true, lasting: true, newCalls: newCallProbes, nextProbe: now}
}

// expired reports whether no failure has continued the run for a long time.
func (o *outage) expired(now time.Time, maxWait time.Duration) bool {
	return now.Sub(later(o.latest, o.nextProbe)) > max(maxWait, time.Minute)
}

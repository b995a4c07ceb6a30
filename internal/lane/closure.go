package lane

import (
	"encoding/json"
	"time"

	"github.com/retrywise-go/retrywise/policy"
)

const (
	closureVersion   = 1
	firstClosedGap   = time.Minute
	longestClosedGap = 15 * time.Minute
	// reopeningGap is the time between probes once ReadyAt has passed.
	reopeningGap   = 5 * time.Second
	firstProbeWait = 2 * time.Second
)

// A closure is the state of a lane whose quota or balance is spent. It is also the record that a
// Store keeps, so its JSON must stay readable. It is replaced rather than changed, which tells the
// lane's link that there is something to save.
type closure struct {
	Version     int           `json:"v"`
	Class       policy.Class  `json:"class"`
	Status      int           `json:"status,omitempty"`
	Code        string        `json:"code,omitempty"`
	Unit        policy.Unit   `json:"unit,omitempty"`
	Window      time.Duration `json:"window_ns,omitempty"`
	ReadyAt     time.Time     `json:"ready_at,omitzero"`
	ReadySource string        `json:"ready_source,omitempty"`
	Gap         time.Duration `json:"gap_ns"`
	NextProbe   time.Time     `json:"next_probe"`

	// doubtedUntil is set for the first probe. One reply may be wrong, so calls wait for that probe
	// rather than stop, and follow it at this time unless it has been refused.
	doubtedUntil time.Time
}

func closes(c policy.Class) bool { return c == policy.Quota || c == policy.Billing }

// parseClosure returns nil for a record that it cannot read. The provider will say again if the
// lane is closed.
func parseClosure(record string) *closure {
	c := new(closure)
	if json.Unmarshal([]byte(record), c) != nil || c.Version != closureVersion || !closes(c.Class) {
		return nil
	}
	c.Gap = min(max(c.Gap, firstClosedGap), longestClosedGap)
	return c
}

func (c *closure) failure() *policy.Failure {
	return &policy.Failure{
		Class: c.Class, Status: c.Status, Code: c.Code, ReadyAt: c.ReadyAt, ReadySource: c.ReadySource,
		Limit: policy.Limit{Unit: c.Unit, Window: c.Window},
	}
}

// reopening reports whether the provider's own time has come. Callers that were told to come back
// at that time then wait for the probe, rather than stop again.
func (c *closure) reopening(now time.Time) bool {
	return !c.ReadyAt.IsZero() && !now.Before(c.ReadyAt)
}

// scheduled returns c with its next probe one gap from now, or at ReadyAt if that comes first.
func (c closure) scheduled(gap time.Duration, now time.Time) *closure {
	now = now.Round(0) // the wall clock goes on while the machine sleeps, as the provider's does
	c.Gap, c.NextProbe = gap, now.Add(gap)
	if c.reopening(now) {
		c.NextProbe = now.Add(reopeningGap)
	} else if c.reopening(c.NextProbe) {
		c.NextProbe = c.ReadyAt
	}
	return &c
}

// close closes the lane. Attempts that were already in flight do not change its schedule.
func (h *health) close(t *Ticket, f *policy.Failure, now time.Time) {
	c := closure{Version: closureVersion, Class: f.Class, Status: f.Status, Code: f.Code, Unit: f.Limit.Unit, Window: f.Limit.Window}
	if f.ReadyAt.After(now) {
		c.ReadyAt, c.ReadySource = f.ReadyAt, f.ReadySource
	}
	switch {
	case t.mark.Number < h.lastGood && !t.probe:
	case h.closure != nil && t.probe:
		h.closure = c.scheduled(h.closure.Gap, now)
	case f.Unsure && !h.unsure:
		h.unsure = true // weak evidence needs a second reply
	case h.closure == nil:
		h.closure = c.scheduled(firstClosedGap, now)
	}
	t.probe = false
}

// probed returns c after a probe that leaves now.
func (c closure) probed(now time.Time) *closure {
	c.doubtedUntil = time.Time{}
	if c.Gap == firstClosedGap {
		c.doubtedUntil = now.Add(firstProbeWait)
	}
	return c.scheduled(min(2*c.Gap, longestClosedGap), now)
}

// repeatProbe lets another probe go at once.
func (h *health) repeatProbe() {
	if h.closure != nil {
		c := *h.closure
		c.Gap, c.NextProbe, h.closure = max(c.Gap/2, firstClosedGap), h.lane.now.Round(0), &c
	}
}

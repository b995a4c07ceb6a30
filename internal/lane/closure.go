package lane

import (
	"time"

	"github.com/retrywise-go/retrywise/policy"
)

const (
	firstClosedGap   = time.Minute
	longestClosedGap = 15 * time.Minute
	// reopeningGap is the time between probes once ReadyAt has passed.
	reopeningGap   = 5 * time.Second
	firstProbeWait = 2 * time.Second
)

// A closure is the state of a lane whose quota or balance is spent. It is also the record that a
// Store keeps, so its JSON must stay readable.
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

	// doubtedUntil is set while the first probe is out. Calls wait for it until then.
	doubtedUntil time.Time
}

const closureVersion = 1

func (c *closure) failure() policy.Failure {
	return policy.Failure{
		Class: c.Class, Status: c.Status, Code: c.Code, ReadyAt: c.ReadyAt, ReadySource: c.ReadySource,
		Limit: policy.Limit{Unit: c.Unit, Window: c.Window},
	}
}

// reopening reports whether the provider's own time has come. Callers that were told to come back
// at that time then wait for the probe, rather than stop again.
func (c *closure) reopening(now time.Time) bool {
	return !c.ReadyAt.IsZero() && !now.Before(c.ReadyAt)
}

// opensAt returns when the next attempt may go. One reply may be wrong, so calls wait for the first
// probe rather than stop, and follow it unless it is soon refused.
func (c *closure) opensAt(probing bool) time.Time {
	if probing && !c.doubtedUntil.IsZero() {
		return c.doubtedUntil
	}
	return c.NextProbe
}

// stops reports whether calls stop, rather than wait.
func (c *closure) stops(probing bool, now time.Time) bool {
	return now.Before(c.NextProbe) && !c.reopening(now) && c.opensAt(probing).Equal(c.NextProbe)
}

// schedule puts the next probe one gap from now, or at ReadyAt if that comes first.
func (c *closure) schedule(now time.Time) {
	c.NextProbe = now.Add(c.Gap)
	switch {
	case c.reopening(now):
		c.NextProbe = now.Add(reopeningGap)
	case !c.ReadyAt.IsZero() && c.ReadyAt.Before(c.NextProbe):
		c.NextProbe = c.ReadyAt
	}
}

// close closes the lane. Attempts that were already in flight do not change its schedule.
func (h *health) close(t *Ticket, f *policy.Failure, now time.Time) Hold {
	if h.closure != nil && !t.probe || t.number < h.reopenedBy {
		return Hold{}
	}
	if f.Unsure && !h.unsure && !t.probe {
		h.unsure = true // weak evidence needs a second reply
		return Hold{}
	}
	c := &closure{
		Version: closureVersion, Class: f.Class, Status: f.Status, Code: f.Code,
		Unit: f.Limit.Unit, Window: f.Limit.Window, Gap: firstClosedGap,
	}
	if f.ReadyAt.After(now) {
		c.ReadyAt, c.ReadySource = f.ReadyAt, f.ReadySource
	}
	if h.closure != nil {
		c.Gap = h.closure.Gap
	}
	// The wall clock goes on while the machine sleeps, as the provider's does.
	c.schedule(now.Round(0))
	t.probe, h.closure = false, c
	h.closureChanged()
	return Hold{Until: c.NextProbe, Closed: true}
}

// probeClosure notes that a probe leaves now.
func (h *health) probeClosure(now time.Time) {
	if h.closure.doubtedUntil = (time.Time{}); h.closure.Gap == firstClosedGap {
		h.closure.doubtedUntil = now.Add(firstProbeWait)
	}
	h.closure.Gap = min(2*h.closure.Gap, longestClosedGap)
	h.closure.schedule(now.Round(0))
	h.closureChanged()
}

// endProbe lets another probe go, if t was one and has settled nothing.
func (h *health) endProbe(t *Ticket, now time.Time) {
	if c := h.closure; c != nil && t.probe {
		c.Gap, c.NextProbe = max(c.Gap/2, firstClosedGap), now.Round(0)
		h.closureChanged()
	}
	t.probe = false
}

func (h *health) reopen(probe *Ticket) {
	if h.closure != nil {
		h.closure, h.reopenedBy = nil, probe.number
		h.closureChanged()
	}
}

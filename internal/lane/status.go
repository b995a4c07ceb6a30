package lane

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/retrywise-go/retrywise/internal/span"
	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/policy"
)

// Snapshot describes every lane, ordered by host and model.
func (ls *Lanes) Snapshot() []pace.Status {
	ls.mu.Lock()
	lanes := slices.Clone(ls.all)
	ls.mu.Unlock()

	all, now := make([]pace.Status, len(lanes)), time.Now()
	for i, l := range lanes {
		l.mu.Lock()
		l.advance(now)
		all[i] = l.status()
		l.mu.Unlock()
	}
	slices.SortFunc(all, func(a, b pace.Status) int {
		return cmp.Or(cmp.Compare(a.Key.Host, b.Key.Host), cmp.Compare(a.Key.Model, b.Key.Model),
			cmp.Compare(a.Key.Scope, b.Key.Scope), cmp.Compare(a.Key.Account, b.Key.Account))
	})
	return all
}

func (l *lane) status() pace.Status {
	p := l.health.pause(l.now)
	s := pace.Status{Key: l.key, State: p.state, HeldUntil: p.until, Queued: l.queued(), InFlight: l.inFlight, MaxInFlight: l.rates.Limits.InFlight}
	add := func(source pace.Source, unit policy.Unit, amount int64, window time.Duration) {
		if amount > 0 {
			s.Rates = append(s.Rates, pace.Rate{Limit: policy.Limit{Unit: unit, Amount: amount, Window: window}, Source: source})
		}
	}
	l.rates.Describe(add)
	found := l.learned.Findings()
	add(pace.FromError, found.Named.Unit, found.Named.Amount, found.Named.Window)
	add(pace.FromThrottles, policy.Requests, int64(math.Ceil(60*found.PerSecond)), time.Minute)
	s.LearnedInFlight, s.ReadyAt = found.InFlight, found.ReadyAt
	if p.cause != nil {
		s.Class, s.ReadyAt = p.cause.Class, p.cause.ReadyAt
	}
	return s
}

// Limited reports whether a lane is known to take no call at present: it is closed or held, or has
// used its daily requests. Asking uses up no probe.
func (ls *Lanes) Limited(key pace.Key) bool {
	l := ls.lock(&key, time.Now())
	defer l.mu.Unlock()
	// A closed lane lets a probe through long before the provider's own time.
	return l.status().ReadyAt.After(l.now) || l.refusal(&Request{Patience: l.now}) != nil
}

// Wait returns how long a call that came now could expect to wait. It is forever if the call would be stopped.
func (ls *Lanes) Wait(key pace.Key) time.Duration {
	l := ls.lock(&key, time.Now())
	defer l.mu.Unlock()
	o := l.outlook(&Request{Now: l.now})
	if o.Stops {
		return span.Forever
	}
	return max(o.Wait, l.status().ReadyAt.Sub(l.now))
}

// An Outlook is what a lane would do with an attempt that came now.
type Outlook struct {
	// Wait is the likely time until it would be sent, and Least the time until any attempt could be.
	Wait, Least time.Duration
	// Probing is set if the provider is down or spent, so that the attempt would test it or wait for a test.
	Probing bool
	// Stops is set if the attempt would be refused.
	Stops bool
}

// Outlook tells a pool how soon the lane could take d. Asking takes nothing, and uses up no probe.
func (ls *Lanes) Outlook(d *Request) Outlook {
	l := ls.lock(&d.Key, d.Now)
	defer l.mu.Unlock()
	return l.outlook(d)
}

func (l *lane) outlook(d *Request) Outlook {
	o := Outlook{Least: l.delay(d), Probing: l.health.closure != nil || l.health.outage.isProbing(), Stops: l.refusal(d) != nil}
	if o.Least == 0 && l.queue.len() == 0 {
		return o
	}
	next := o.Least
	if o.Least == span.Forever {
		o.Least, next = 0, cmp.Or(l.backlog.replies, time.Second)/time.Duration(max(l.inFlight, 1))
	}
	// Until calls have left the queue, the wait for the next stands for the gap between them.
	o.Wait = max(next+span.Scale(cmp.Or(span.Seconds(l.backlog.service.Mean), next), float64(l.queue.ahead(d))), time.Millisecond)
	return o
}

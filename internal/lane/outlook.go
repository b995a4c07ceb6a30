package lane

import (
	"cmp"
	"time"
)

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
	now := l.advance(d.Now)
	o := Outlook{Probing: l.health.closure != nil || l.health.outage.isProbing(), Stops: l.refusal(d, now) != nil}
	least := l.delay(d, now)
	if least == 0 && l.queue.len == 0 {
		return o
	}
	gap := l.spacing(d, now)
	if o.Least = least; least == untilWoken {
		o.Least, least = 0, gap
	}
	_, _, ahead := l.backlog.turn(d, now)
	o.Wait = max(least+scale(gap, float64(ahead)), time.Millisecond)
	return o
}

// spacing estimates the time between attempts like d that leave the queue, by the tightest limit.
func (l *lane) spacing(d *Request, now time.Time) (gap time.Duration) {
	set := &l.rates.set
	if set.requests != nil {
		gap = gapAt(set.requests.perSecond)
	}
	if set.tokens != nil {
		gap = max(gap, seconds(float64(l.rates.tokensFor(d))/set.tokens.perSecond))
	}
	if f := l.rates.forecast; f != nil {
		for k := range gaugeKinds {
			if g := &f.gauges[k]; g.perSecond > 0 {
				gap = max(gap, seconds(g.cost(k, f.counting, loadOf(d.Input, d.Cap))/g.perSecond))
			}
		}
	}
	if n := l.health.learner; n != nil {
		gap = max(gap, n.pacer.gap(), gapAt(float64(n.perMinute.limit)/60))
	}
	if l.full() || l.capped(now) {
		gap = max(gap, cmp.Or(l.backlog.replies.get(), time.Second)/time.Duration(max(l.inFlight, 1)))
	}
	return cmp.Or(gap, seconds(l.backlog.service.mean), time.Millisecond)
}

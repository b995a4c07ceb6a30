package classify

import (
	"cmp"
	"net/http"
	"time"
)

// A Classifier reads failures. The zero Classifier has only the built-in rules.
type Classifier struct {
	// Rules are tried in order before the built-in ones.
	Rules []Rule
	// Stop reports whether err itself, apart from what it wraps, is one of our stops, and gives the
	// failure behind it. If Stop is nil, a stop is known only by its text.
	Stop func(err error) (Failure, bool)
}

// A Reply is a server's answer, as far as it was read. Its fields are those of policy.Reply.
type Reply struct {
	Host    string
	Status  int
	Header  http.Header
	Body    []byte
	Request []byte
}

// Reply reads a reply that arrived at now. A healthy one gives the zero Failure.
func (c Classifier) Reply(r Reply, now time.Time) Failure {
	e, failed := readReply(r)
	if !failed {
		return Failure{}
	}
	if f := c.judge(e, now); f.Class != "" {
		return f
	}
	// The server had accepted the request, so an error that says no more is the server's own.
	return e.failure(&meaning{name: "error in reply", class: Unavailable}, now)
}

// judge gives the zero Failure if no rule knows the evidence.
func (c Classifier) judge(e *evidence, now time.Time) Failure {
	for _, r := range c.Rules {
		if r.matches(e) {
			return e.failure(&meaning{name: r.Name, class: r.Class, shared: r.SharedPool, narrow: r.Narrow, fixed: true, added: true}, now)
		}
	}
	for i := range meanings {
		if m := &meanings[i]; m.matches(e) {
			return e.failure(m, now)
		}
	}
	return Failure{}
}

func (e *evidence) failure(m *meaning, now time.Time) Failure {
	f := Failure{Class: m.class, Rule: m.name, Status: e.reply.Status, Code: e.safeCode(), SharedPool: m.shared, Narrow: m.narrow}
	if f.Status < 400 {
		f.Status = e.status
	}
	f.Silent = f.Class == Unavailable && f.Status == statusOriginTimeout

	var w waits
	if f.Class.Transient() || f.Class.RateLimit() { // no wait cures the other classes
		w = e.readWaits(now)
	}
	if !m.fixed {
		f.Class = e.weigh(f.Class, w)
	}
	if f.Class.RateLimit() {
		f.Limit = e.limit.Limit
		f.Limit.Window = cmp.Or(f.Limit.Window, e.limit.refillWindow(w.body.wait))
		f.Narrow = f.Narrow || e.says(someCalls...)
	}
	if h := w.choose(f.Class); h.given() {
		f.ReadyAt, f.ReadySource = now.Add(h.wait), h.source
	}
	f.Unsure, f.NoModel = e.unsure(m, &f, w), f.Class == Invalid && e.missesModel(f.Status)
	return f
}

// unsure reports whether a passing failure could have given the reply that was read as f.
func (e *evidence) unsure(m *meaning, f *Failure, w waits) bool {
	lasting := f.Class == Quota || f.Class == Billing || f.Class == Auth
	switch {
	case !lasting, m.added:
		return false
	case !f.ReadyAt.IsZero(): // a throttle that only its header makes a quota may be a stray
		return m.class == Throttled && !w.body.given() && f.Limit.Window < day
	case e.says(phrase{slowDown}, phrase{"temporar"}):
		return true
	}
	return m.loose && !e.confirms(m)
}

// confirms reports whether a status or a code agrees with the wording that m has found.
func (e *evidence) confirms(m *meaning) bool {
	if m.class == Billing && m.says != nil && e.status == http.StatusPaymentRequired {
		return true
	}
	return e.hasCode("insufficientquota") && e.says(phrase{"billing"}) || e.hasCode("usagelimitreached|quotaexhausted")
}

const (
	// A limit that lifts within shortWait is a throttle, whatever it is called.
	shortWait = time.Minute
	// A limit that the error says will last for longWait is a quota, whatever it is called.
	longWait = 15 * time.Minute
	// A bare header says nothing of an allowance, so it takes a longer wait to mean a quota.
	longHeaderWait = 4 * time.Hour
)

// weigh lets the length of the wait correct the kind of limit, because providers' words for
// their limits are less reliable than their times.
func (e *evidence) weigh(c Class, w waits) Class {
	if c == Billing && e.namesReset(w.body) {
		c = Quota
	}
	switch h := w.choose(c); {
	case c == Throttled && e.lastsLong(w, h.wait):
		return Quota
	case c == Quota && h.given() && e.liftsSoon(w, h.wait):
		return Throttled
	}
	return c
}

// namesReset tells a reset from "If you have just paid, try again in 2 minutes".
func (e *evidence) namesReset(body hint) bool {
	return body.given() && (body.wait >= longWait || e.says(phrase{"reset|renew|regain|until|重置"}))
}

// lastsLong reports whether a throttle with this wait is really a spent allowance.
func (e *evidence) lastsLong(w waits, wait time.Duration) bool {
	switch {
	case w.body.wait >= longWait, wait >= longHeaderWait:
		return true
	case wait >= longWait && e.says(phrase{"account|subscription|quota|usage"}) && !e.says(phrase{atOnce}):
		return true
	}
	return wait > shortWait && e.limit.refillWindow(w.body.wait) == day
}

// liftsSoon reports whether a quota with this wait is really a throttle.
func (e *evidence) liftsSoon(w waits, wait time.Duration) bool {
	if wait > shortWait || w.calendar.given() {
		return false
	}
	// Gateways add a short Retry-After of their own to a daily limit that they relay.
	return w.body.given() || e.limit.Window < day
}

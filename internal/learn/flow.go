package learn

import (
	"cmp"
	"slices"
	"time"

	"github.com/retrywise-go/retrywise/internal/span"
)

// A flow is the attempts of a lane, or of all the lanes of an account.
type flow struct {
	Sent     uint64 // attempts are numbered from 1, in the order in which they are sent
	LastSent time.Time
	level    int      // how many the provider may be working on
	learner  *learner // nil until one is throttled

	// These count replies, so that a busy lane's first pace is not that of a new one.
	thisMinute, lastMinute tally
}

type tally struct {
	since time.Time
	count int
}

func (f *flow) send(now time.Time) (number uint64) {
	f.Sent, f.level, f.LastSent = f.Sent+1, f.level+1, now
	return f.Sent
}

// answered returns the replies a second, over a minute at least.
func (f *flow) answered(now time.Time) float64 {
	since := cmp.Or(f.lastMinute.since, f.thisMinute.since)
	return float64(f.lastMinute.count+f.thisMinute.count) / max(now.Sub(since), time.Minute).Seconds()
}

// learnFrom returns the learner. A new one awaits the verdicts on the attempts in flight, one of which has
// the given number and left at the given time. Those after it are taken to have left at even gaps.
func (f *flow) learnFrom(number uint64, sent time.Time, backoff time.Duration) *learner {
	if f.learner != nil {
		return f.learner
	}
	f.learner = &learner{flow: f, pacer: pacer{last: f.LastSent}, hold: hold{first: backoff / 4}}
	oldest := f.Sent - min(uint64(f.level), f.Sent-1)
	for i := min(number, oldest); i <= f.Sent; i++ {
		v := verdict{sent: sent, level: f.level - int(f.Sent-i), size: 1, early: true}
		if i > number {
			v.sent = sent.Add(span.Scale(f.LastSent.Sub(sent), float64(i-number)/float64(f.Sent-number)))
		}
		f.learner.pending = append(f.learner.pending, v)
	}
	return f.learner
}

// vacate notes that an attempt has ended, so that one which is still on its way may take its place.
func (f *flow) vacate(now time.Time) {
	if now.Sub(f.thisMinute.since) >= time.Minute {
		f.lastMinute, f.thisMinute = f.thisMinute, tally{since: now}
	}
	f.thisMinute.count++
	f.level--
	n := f.learner
	if n == nil {
		return
	}
	if n.inFlight.vacate(f.level); f.level == 0 {
		n.emptied = now
	}
	for i := range slices.Backward(n.pending) {
		v := &n.pending[i]
		if v.relieved || now.Sub(v.sent) >= n.journey() {
			break
		}
		v.relieved = true
	}
}

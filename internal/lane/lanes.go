// Package lane decides when each attempt may be sent.
//
// Calls that share a host, an account and a model share a lane, and what one of them learns, all
// learn. A lane that has seen no limit adds no delay. Otherwise an attempt waits its turn until
// all of these allow it:
//
//   - the [pace.Limits] that the user set;
//   - a forecast of the provider's own buckets, from its limit headers;
//   - the pace, the cap on attempts in flight and the hold that throttles have taught a [learn.Lane];
//   - the probes of an outage.
//
// A spent quota or an empty balance closes the lane, and calls stop unsent until a probe passes.
//
// Call [Lanes.Admit] before each attempt, and then [Ticket.Report] and [Ticket.Done]. Tell [Lanes.HungUp]
// of a call that is cancelled, and [Lanes.Dismiss] of one that stops before its deadline. Nothing runs in the background.
package lane

import (
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/retrywise-go/retrywise/internal/learn"
	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/policy"
)

// Config configures [Lanes]. The zero Config learns every limit from the provider.
type Config struct {
	// Limits apply to each lane on its own.
	Limits pace.Limits
	// LimitsFor, if set, is asked each time that a lane is used, and each second while calls wait in it.
	// It takes the place of Limits.
	LimitsFor func(pace.Key) pace.Limits
	// RetryRatio caps a lane's retries at this share of its calls, beyond a reserve of ten. Zero
	// means no cap.
	RetryRatio float64
	// Policy gives the waits. Its MaxWait is the longest hold that a call waits for, and the longest
	// that a lane may only fail before its calls stop at once.
	Policy policy.Table
	// Store, if set, keeps closed lanes and the count of a day. A [pace.Pacer] shares the other rates and
	// holds too, and a [pace.Gate] the cap on attempts in flight.
	Store pace.Store

	maxWait, throttleBackoff, outageBackoff time.Duration
}

// maxLanes is how many lanes are kept. Lanes with calls in them are never dropped.
// dropSearch is how many are weighed before any without calls will do.
const maxLanes, dropSearch = 10_000, 16

// Lanes is a set of lanes, each made when it is first used. It is safe for concurrent use.
type Lanes struct {
	config Config
	latest atomic.Pointer[lane] // spares most programs the map and its lock

	mu       sync.Mutex // taken before a lane's
	byKey    map[pace.Key]*lane
	accounts map[pace.Key]*account
	all      []*lane // in the order in which they are weighed for dropping
}

// New returns an empty set of lanes.
func New(c Config) *Lanes {
	c.maxWait = c.Policy.WaitLimit()
	c.throttleBackoff, c.outageBackoff = c.Policy.Row(policy.Throttled).Backoff, c.Policy.Row(policy.Unavailable).Backoff
	return &Lanes{config: c, byKey: map[pace.Key]*lane{}, accounts: map[pace.Key]*account{}}
}

// lock returns the key's lane, locked, with its limits and its clock as they are now.
func (ls *Lanes) lock(key *pace.Key, now time.Time) *lane {
	l := ls.latest.Load()
	if l == nil || l.key != *key {
		l = ls.find(key, now)
	}
	for {
		l.mu.Lock()
		l.review()
		if !l.dropped {
			l.advance(now)
			return l
		}
		l.mu.Unlock()
		l = ls.find(key, now)
	}
}

func (ls *Lanes) find(key *pace.Key, now time.Time) *lane {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	l, known := ls.byKey[*key]
	if !known {
		ls.makeRoom(now)
		l = ls.add(key, now)
	}
	l.used = known
	ls.latest.Store(l)
	return l
}

// add makes a lane. The clones keep it from pinning, or changing with, the request that its key was cut from.
func (ls *Lanes) add(key *pace.Key, now time.Time) *lane {
	c, own := &ls.config, pace.Key{Host: strings.Clone(key.Host), Account: key.Account, Scope: strings.Clone(key.Scope)}
	a := ls.accounts[own]
	if a == nil {
		a = &account{key: own, learned: learn.Account{Backoff: c.throttleBackoff, MaxWait: c.maxWait}}
		ls.accounts[own] = a
	}
	a.members++
	own.Model = strings.Clone(key.Model)
	l := &lane{account: a, config: c, key: own, mu: &a.mu, learned: learn.Lane{Account: &a.learned}}
	l.health.lane, l.backlog.lane = l, l
	l.rates.Set(c.Limits, now)
	ls.byKey[own], ls.all = l, append(ls.all, l)
	return l
}

// makeRoom forgets lanes with no calls in them. It prefers those that are neither held nor closed,
// and have not been used again lately.
func (ls *Lanes) makeRoom(now time.Time) {
	for i := 0; len(ls.all) >= maxLanes && i < dropSearch*dropSearch; i++ {
		l := ls.all[0]
		l.mu.Lock()
		unwanted := i >= dropSearch || !l.used && l.health.pause(now).state == pace.Open
		l.dropped, l.used = unwanted && l.inFlight+l.queued() == 0, false
		l.mu.Unlock()
		ls.all[0], ls.all = nil, ls.all[1:]
		if !l.dropped {
			ls.all = append(ls.all, l)
			continue
		}
		delete(ls.byKey, l.key)
		l.account.members--
		if l.account.members == 0 {
			delete(ls.accounts, l.account.key)
		}
	}
}

// review takes up any change to the lane's limits. It unlocks the lane while the user's func runs.
func (l *lane) review() {
	if l.config.LimitsFor == nil {
		return
	}
	l.mu.Unlock()
	limits := l.config.LimitsFor(l.key)
	l.mu.Lock()
	if limits != l.rates.Limits {
		l.rates.Set(limits, l.advance(time.Now()))
		l.turnAway()
		l.dispatch()
	}
}

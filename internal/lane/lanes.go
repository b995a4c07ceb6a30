// Package lane decides when each attempt may be sent.
//
// Calls that share a host, an account and a model share a lane, and what one of them learns, all
// learn. A lane that has seen no limit adds no delay. Otherwise an attempt waits its turn until
// all of these allow it:
//
//   - the [pace.Limits] that the user set;
//   - a forecast of the provider's own buckets, from its limit headers;
//   - the pace, the cap on attempts in flight and the hold that throttles have taught;
//   - the probes of an outage.
//
// A spent quota or an empty balance closes the lane, and calls stop unsent until a probe passes.
//
// Call [Lanes.Admit] before each attempt, and then [Ticket.Report] and [Ticket.Done]. Nothing runs
// in the background.
package lane

import (
	"cmp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/policy"
)

// Config configures [Lanes]. The zero Config learns every limit from the provider.
type Config struct {
	// Limits apply to each lane on its own.
	Limits pace.Limits
	// LimitsFor, if set, is asked each time that a lane is used, and each second while calls wait in it.
	// Its non-zero fields override Limits.
	LimitsFor func(pace.Key) pace.Limits
	// RetryRatio caps a lane's retries at this share of its calls, beyond a reserve of ten. Zero
	// means no cap.
	RetryRatio float64
	// MaxWait is the longest hold that a call waits for, and the longest that a lane may only fail
	// before its calls stop at once. The default is that of [policy.Table].
	MaxWait time.Duration
	// ThrottleBackoff is four times the first pause for throttles, and OutageBackoff half the first
	// gap between the probes of an outage. The defaults are those of [policy.Table].
	ThrottleBackoff, OutageBackoff time.Duration
	// Store, if set, keeps closed lanes and the count of a day. A [pace.Pacer] shares the other rates and
	// holds too, and a [pace.Gate] the cap on attempts in flight.
	Store pace.Store
}

// Under returns c with the waits of a decision table.
func (c Config) Under(table *policy.Table) Config {
	c.MaxWait = table.WaitLimit()
	c.ThrottleBackoff, c.OutageBackoff = table.Row(policy.Throttled).Backoff, table.Row(policy.Unavailable).Backoff
	return c
}

const (
	// maxLanes is how many lanes are kept. Lanes with calls in them are never dropped.
	maxLanes = 10_000
	// dropSearch is how many lanes are weighed before any without calls will do.
	dropSearch = 16
)

// Lanes is a set of lanes, each made when it is first used. It is safe for concurrent use.
type Lanes struct {
	config Config
	latest atomic.Pointer[lane] // spares most programs the map and its lock

	mu       sync.Mutex // taken before a lane's
	byKey    map[pace.Key]*lane
	accounts map[pace.Key]*account
	all      []*lane
	hand     int // where in all the search for a lane to drop goes on
}

// New returns an empty set of lanes.
func New(c Config) *Lanes {
	c.MaxWait = policy.Table{MaxWait: c.MaxWait}.WaitLimit()
	c.ThrottleBackoff = cmp.Or(c.ThrottleBackoff, policy.Table{}.Row(policy.Throttled).Backoff)
	c.OutageBackoff = cmp.Or(c.OutageBackoff, policy.Table{}.Row(policy.Unavailable).Backoff)
	return &Lanes{config: c, byKey: map[pace.Key]*lane{}, accounts: map[pace.Key]*account{}}
}

// lock returns the key's lane, locked, with its limits as they are now.
func (ls *Lanes) lock(key *pace.Key, now time.Time) *lane {
	l := ls.latest.Load()
	if l == nil || l.key != *key {
		l = ls.find(key, now)
	}
	for l.mu.Lock(); l.dropped; l.mu.Lock() {
		l.mu.Unlock()
		l = ls.find(key, now)
	}
	if ls.config.LimitsFor != nil {
		l.review()
	}
	return l
}

func (ls *Lanes) find(key *pace.Key, now time.Time) *lane {
	ls.mu.Lock()
	l := ls.byKey[*key]
	if l == nil {
		ls.mu.Unlock()
		fresh := newLane(&ls.config, cloneKey(*key), now) // runs the user's LimitsFor
		ls.mu.Lock()
		l = ls.add(fresh, now)
	} else {
		l.used = true
	}
	ls.latest.Store(l)
	ls.mu.Unlock()
	return l
}

// add returns fresh, or the lane with its key that another caller has added meanwhile.
func (ls *Lanes) add(fresh *lane, now time.Time) *lane {
	if l := ls.byKey[fresh.key]; l != nil {
		return l
	}
	for len(ls.all) >= maxLanes {
		if !ls.dropOne(now) {
			break
		}
	}
	key := accountKey(fresh.key)
	if ls.accounts[key] == nil {
		ls.accounts[key] = new(account)
	}
	a := ls.accounts[key]
	fresh.account, fresh.mu, a.members = a, &a.mu, a.members+1
	ls.byKey[fresh.key], ls.all = fresh, append(ls.all, fresh)
	return fresh
}

// dropOne forgets a lane with no calls in it, and reports whether it found any. It prefers one
// that is neither held nor closed, and has not been used again lately.
func (ls *Lanes) dropOne(now time.Time) bool {
	for i := range dropSearch * dropSearch {
		ls.hand = (ls.hand + 1) % len(ls.all)
		l := ls.all[ls.hand]
		l.mu.Lock()
		unwanted := !l.used && l.health.state(now) == pace.Open
		drop := l.idle() && (i >= dropSearch || unwanted)
		l.dropped, l.used = drop, false
		l.mu.Unlock()
		if drop {
			last := len(ls.all) - 1
			ls.all[ls.hand], ls.all[last] = ls.all[last], nil
			ls.all = ls.all[:last]
			delete(ls.byKey, l.key)
			if l.account.members--; l.account.members == 0 {
				delete(ls.accounts, accountKey(l.key))
			}
			return true
		}
	}
	return false
}

func accountKey(k pace.Key) pace.Key {
	return pace.Key{Host: k.Host, Account: k.Account, Scope: k.Scope}
}

// cloneKey keeps a lane from pinning, or changing with, the request that its key was cut from.
func cloneKey(k pace.Key) pace.Key {
	return pace.Key{Host: strings.Clone(k.Host), Account: k.Account, Scope: strings.Clone(k.Scope), Model: strings.Clone(k.Model)}
}

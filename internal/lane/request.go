package lane

import (
	"cmp"
	"time"

	"github.com/retrywise-go/retrywise/internal/fair"
	"github.com/retrywise-go/retrywise/internal/span"
	"github.com/retrywise-go/retrywise/pace"
)

// A Request asks to send one attempt. Only Key and Now are required.
type Request struct {
	Key pace.Key
	// Now is the present time.
	Now time.Time
	// Input is the estimated input in tokens, and Cap the output cap, or 0 if there is none.
	Input, Cap int64
	// Party is the call's tenant and priority. Waiting parties take turns.
	Party fair.Party
	// Turn names the root task, or is 0 outside any task. The waiting tasks of one party take turns.
	Turn uint64
	// Attempt counts the call's attempts from 1.
	Attempt int
	// Last says that one more throttle or outage would end the call.
	Last bool
	// Nested says that the call is made from inside an attempt that is in flight, which may hold
	// the very place that the call would wait for. It is not held back by the cap on attempts in
	// flight, nor by waiters who wait only for that cap. Rates and holds still apply, and it counts
	// as in flight once it is sent.
	Nested bool
	// NestedInAccount says the same of an attempt for any model of the account, and passes only learned caps.
	NestedInAccount bool
	// Deadline, if set, is when the reply must have ended.
	Deadline time.Time
	// Began is when the call did, if its caller can cancel it. See [Lanes.HungUp].
	Began time.Time
	// Patience, if set, says that the call can go elsewhere. It stops with [policy.StopWait]
	// rather than wait past this time for a hold, or for a limit that was learned. It still waits
	// its turn under the limits that the user set.
	Patience time.Time
	// Patient, if set, gives Patience. It is asked without locks, and not at all if the call can be sent at once.
	Patient interface{ Patience() time.Time }
	// Crew says that the call is known to be a batch worker's, with a timeout for its item.
	Crew bool
	// Callers, if set, stands in for its account's. Moved says that the call has been to another lane of those callers.
	Callers *Callers
	Moved   bool
	// Store is used when [Config.Store] is nil.
	Store pace.Store
	// OnWait, if set, is called once, without locks, if the call must wait. The time is an
	// estimate, and held tells a hold from a queue.
	OnWait func(until time.Time, held bool)

	counted   bool // its lane has noted its arrival
	returning bool // it has had its turn, only to be sent back by the store, and keeps its place
	standing
}

// A standing is what a lane has made of a call.
type standing struct {
	presumed  bool // its Deadline is a guess at when its caller hangs up
	outlasted bool // it is older than most calls that are cancelled, so it may be a batch's
	hurry     int  // from 0, for a call that has as much time as any
}

// announce calls OnWait, unless it has been called.
func (d *Request) announce(until time.Time, held bool) {
	if onWait := d.OnWait; onWait != nil {
		d.OnWait = nil
		onWait(until, held)
	}
}

// urgent reports whether d has so little time left that it goes ahead of calls that can wait.
func (d *Request) urgent(now time.Time) bool { return d.left(now) <= urgency }

// left returns the time until d's deadline, which is forever if it has none.
func (d *Request) left(now time.Time) time.Duration {
	if d.Deadline.IsZero() {
		return span.Forever
	}
	return d.Deadline.Sub(now)
}

// allowed returns the time that d began with.
func (d *Request) allowed() time.Duration { return d.left(cmp.Or(d.Began, d.Now)) }

// timeout returns that too, or 0 if d has stated no deadline.
func (d *Request) timeout() time.Duration {
	if d.presumed || d.Deadline.IsZero() {
		return 0
	}
	return d.allowed()
}

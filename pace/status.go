package pace

import (
	"time"

	"github.com/retrywise-go/retrywise/policy"
)

// Status describes one lane at one moment. It holds no credential.
type Status struct {
	Key Key
	// Member names the member of a pool whose lane it is, or those that share it.
	Member string
	State  State
	// Class is the failure that holds or closed the lane.
	Class policy.Class
	// HeldUntil is when a lane that is not open next lets an attempt go.
	HeldUntil time.Time
	// ReadyAt is when the provider said that it would be ready, if it did.
	ReadyAt time.Time
	// Queued is how many calls wait, and InFlight how many attempts are open.
	Queued, InFlight int
	// Rates are all the limits in force.
	Rates []Rate
	// MaxInFlight is the cap on open attempts that was set, or 0.
	MaxInFlight int
	// LearnedInFlight is the cap on open attempts that throttles have shown, or 0.
	LearnedInFlight int
}

// A State is what a lane does with a new call.
type State string

// The states.
const (
	Open   State = "open"   // it is sent, at the lane's pace
	Held   State = "held"   // it waits for a throttle or an outage to end
	Down   State = "down"   // it stops, since the lane has only failed for MaxWait
	Closed State = "closed" // it stops, since a quota or the balance is spent
	// Refused is the state of a pool's member that refuses its key or the model. Calls go to the others.
	Refused State = "refused"
)

// A Rate is a limit that a lane keeps to.
type Rate struct {
	policy.Limit
	Source Source
}

// A Source is where a [Rate] came from.
type Source string

// The sources.
const (
	FromSettings  Source = "settings"
	FromHeaders   Source = "headers"
	FromError     Source = "error"
	FromThrottles Source = "throttles"
)

package pace

import (
	"cmp"
	"fmt"
)

// Limits are the limits that a user sets for a lane. A zero field is learned from the provider.
// A set limit is a ceiling: the lane still slows down if the provider allows less.
type Limits struct {
	// RequestsPerMinute holds over any 60 seconds. Requests are spread evenly over the minute.
	RequestsPerMinute int
	// TokensPerMinute holds over any 60 seconds, with tokens counted as the provider counts them.
	// A request larger than the limit is sent alone.
	TokensPerMinute int
	// RequestsPerDay holds over any 24 hours. With a [Store], the count outlasts a restart and is
	// shared by the processes that use the store, for one write an attempt.
	RequestsPerDay int
	// InFlight is the most attempts that may be open at once, in one process or in all that share a
	// [Gate]. A call made from inside an open attempt, as by a middleware, may exceed it: waiting could
	// never end.
	InFlight int
	// MaxQueue is the most calls that may wait in the lane. A new call beyond it stops at once, as
	// wait, with the time at which its turn would have come. If it has a higher priority, or its
	// tenant has fewer calls waiting, another new call stops in its place. Retries still wait. Zero means no cap.
	MaxQueue int
}

// Validate returns an error that starts with the name of the first invalid field, or nil.
func (l Limits) Validate() error {
	check := func(name string, value int) error {
		if value < 0 {
			return fmt.Errorf("%s is negative (%d)", name, value)
		}
		return nil
	}
	return cmp.Or(check("RequestsPerMinute", l.RequestsPerMinute), check("TokensPerMinute", l.TokensPerMinute),
		check("RequestsPerDay", l.RequestsPerDay), check("InFlight", l.InFlight), check("MaxQueue", l.MaxQueue))
}

package pace

import (
	"context"
	"time"
)

// A Store keeps closed lanes, with their probe schedules, and the counts of RequestsPerDay, across
// restarts and between processes. It maps a name to a record of up to about 1 KiB. Both are UTF-8 text
// without credentials, and mean nothing to the store.
// The empty record stands for none, and an expired record is none.
//
// Its methods must be safe for concurrent use, and must return soon after ctx ends.
type Store interface {
	// Closure returns the lane's record, or "" if it has none.
	Closure(ctx context.Context, lane string) (string, error)

	// SwapClosure is an atomic compare-and-swap. If the lane's record equals old, it becomes
	// next and expires after keep; an empty next deletes it, and keep is then ignored. Otherwise
	// nothing changes, and swapped is false.
	SwapClosure(ctx context.Context, lane, old, next string, keep time.Duration) (swapped bool, err error)
}

// A Pacer is a [Store] that also shares set limits and holds between machines.
type Pacer interface {
	Store

	// Pace applies d to the lane in one atomic step, on the store's own clock, with a precision
	// of a microsecond. For each lane the store keeps three times, which are in the past for a
	// lane that it does not know: held, requests and tokens. The step is:
	//
	//	held     = max(held, now + d.Hold)
	//	requests = max(requests, now)
	//	tokens   = max(tokens, now)
	//	hold     = held - now
	//	wait     = max(0, requests - now - d.Requests.Slack, tokens - now - d.Tokens.Slack)
	//	if d.Force || (hold == 0 && wait == 0) {
	//		requests += d.Requests.Cost
	//		tokens   += d.Tokens.Cost
	//	}
	//	return Delay{Hold: hold, Wait: wait}
	//
	// The store may forget a lane once all three times have passed.
	Pace(ctx context.Context, lane string, d Draw) (Delay, error)
}

// A Draw asks a [Pacer] for room to send one request, or with Force tells it what has happened.
// No duration in it is longer than a year.
type Draw struct {
	Requests, Tokens Charge
	// Hold holds the lane for at least this long from now. It is never negative.
	Hold time.Duration
	// Force applies the charges even if the lane is held or has no room.
	Force bool
}

// A Charge is a draw on one bucket, measured in the time that the bucket takes to refill.
type Charge struct {
	// Cost is how long the bucket takes to regain what is drawn. It is negative for a refund.
	Cost time.Duration
	// Slack is how far from full the bucket may be for the draw to pass. It is never negative.
	Slack time.Duration
}

// A Delay is a [Pacer]'s answer to a [Draw]. The zero Delay means that the request may be sent.
type Delay struct {
	// Hold is how much longer the lane is held.
	Hold time.Duration
	// Wait is how long until both buckets have room.
	Wait time.Duration
}

package policy

import "time"

// A Failure is what was learned from one failed attempt. It holds categories and numbers, never
// a provider's prose, so it is safe to record. The zero Failure is success.
type Failure struct {
	Class Class
	// Rule names the rule that gave the class.
	Rule string
	// Status is the HTTP status of the reply or the one that the error names, or 0.
	Status int
	// Code is the provider's error code, if it is a short identifier.
	Code string

	// ReadyAt is when the provider says that a retry can work, without jitter. It is zero when
	// the provider does not say.
	ReadyAt time.Time
	// ReadySource says where ReadyAt came from, such as "Retry-After".
	ReadySource string

	// Limit is the limit that was met, as far as the reply names it.
	Limit Limit

	// SharedPool marks a refusal that names a busy pool shared with other customers. Such a
	// throttle says nothing about the caller's own rate.
	SharedPool bool
	// Narrow marks a refusal tied to this request's size or to one end user. Other requests on
	// the same credential may pass.
	Narrow bool
	// Unsure marks a quota, billing or auth failure that was read from weak evidence, such as a bare
	// status or loose wording. One such reply does not close a lane.
	Unsure bool
	// Silent marks an attempt that had no answer until a timeout.
	Silent bool
	// Unsent marks an attempt that cannot have reached the server.
	Unsent bool
	// NoModel marks a refusal of a model that the provider does not serve, such as a retired one.
	NoModel bool
}

// A Limit is a provider's limit as an error names it. Each field is zero when it is not named.
type Limit struct {
	Unit   Unit
	Amount int64
	Window time.Duration
}

// A Unit is what a [Limit] counts.
type Unit string

// The units.
const (
	Requests Unit = "requests"
	Tokens   Unit = "tokens"
)

package classify

import "time"

// A Class is a kind of failure. The empty Class is success.
type Class string

// The classes, spelled as in package policy.
const (
	Throttled   Class = "throttled"
	Unavailable Class = "unavailable"
	Truncated   Class = "truncated"
	Quota       Class = "quota"
	Billing     Class = "billing"
	Auth        Class = "auth"
	Invalid     Class = "invalid"
	TooLarge    Class = "too_large"
	Content     Class = "content"
)

// RateLimit reports whether c is a limit on the account, which another provider would not share.
func (c Class) RateLimit() bool { return c == Throttled || c == Quota || c == Billing }

// Transient reports whether the same request may succeed after a short wait.
func (c Class) Transient() bool { return c == Throttled || c == Unavailable || c == Truncated }

// A Failure is what was learned from one failed attempt. Its fields are those of policy.Failure.
type Failure struct {
	Class  Class
	Rule   string
	Status int
	Code   string

	ReadyAt     time.Time
	ReadySource string
	Limit       Limit

	SharedPool, Narrow, Unsure, Silent, Unsent, NoModel bool
}

// A Limit is a provider's limit as an error names it. Each field is zero when it is not named.
type Limit struct {
	Unit   Unit
	Amount int64
	Window time.Duration
}

// A Unit is what a [Limit] counts.
type Unit string

// The units, spelled as in package policy.
const (
	Requests Unit = "requests"
	Tokens   Unit = "tokens"
)

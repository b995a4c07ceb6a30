// Package policy decides what a failure means and what to do about it.
//
// [Table.Classify] reads a provider's reply, and [Table.ClassifyError] a Go error, into a
// [Failure]. The [Table] says how many attempts each [Class] gets and how long to wait between
// them. When nothing more can be tried, a [Blocker] says why and when to come back; [AsBlocker]
// finds it in any error.
//
// The package does no I/O and keeps no state. Time is an argument.
package policy

import "github.com/retrywise-go/retrywise/internal/classify"

// A Class is a kind of failure. The empty Class is success.
type Class string

// The classes.
const (
	Throttled   Class = "throttled"   // a short rate limit: slow down
	Unavailable Class = "unavailable" // a 5xx, an overload or a network failure
	Truncated   Class = "truncated"   // a reply or stream that ended before it was whole
	Quota       Class = "quota"       // an allowance that is spent until it resets
	Billing     Class = "billing"     // no credit or no plan: a person must act
	Auth        Class = "auth"        // a credential that is wrong or lacks permission
	Invalid     Class = "invalid"     // a request that can never succeed as it is
	TooLarge    Class = "too_large"   // a request that can never fit
	Content     Class = "content"     // a refusal on content policy
)

// classes lists every class in the order that the table prints them.
var classes = [...]Class{Throttled, Unavailable, Truncated, Quota, Billing, Auth, Invalid, TooLarge, Content}

// RateLimit reports whether c is a limit on the account, which another provider would not share.
func (c Class) RateLimit() bool { return classify.Class(c).RateLimit() }

// Transient reports whether the same request may succeed after a short wait.
func (c Class) Transient() bool { return classify.Class(c).Transient() }

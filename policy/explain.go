package policy

import (
	"strconv"
	"strings"
)

// Blocker returns the Blocker for an operation that stops with f as its last failure, after the
// given number of attempts.
func (f Failure) Blocker(stop Stop, op string, attempts int) *Blocker {
	b := &Blocker{
		Stop: stop, Class: f.Class, Attempts: attempts, Op: op,
		ReadyAt: f.ReadyAt, ReadySource: f.ReadySource, Window: f.Limit.Window,
		Reason: f.phrase() + f.evidence(), Next: f.advice(),
	}
	switch stop {
	case StopAttempts:
		if attempts > 1 {
			b.Reason += " after " + strconv.Itoa(attempts) + " attempts"
			b.Unchanged = "the input and the credential"
		}
	case StopWait:
		b.Reason += ", and the wait is longer than allowed"
	case StopDeadline:
		if f.Class == "" {
			b.Reason, b.Next = "did not finish before the deadline", "allow more time"
		} else {
			b.Reason += ", and the deadline comes before another attempt could"
		}
	case StopInDoubt:
		b.Reason += ", so the write may or may not have happened"
		b.Next = "check whether it happened before running it again"
	default:
	}
	return b
}

func (f Failure) phrase() string {
	switch f.Class {
	case Throttled:
		return "is rate limited"
	case Unavailable:
		switch {
		case f.Silent:
			return "timed out"
		case f.Unsent:
			return "could not be reached"
		case f.Status == 0:
			return "gave no answer"
		}
		return "is unavailable"
	case Truncated:
		if f.Rule == "no answer" {
			return "sent an unusable reply"
		}
		return "sent a reply that was cut short"
	case Quota:
		allowance := "quota"
		if f.Limit.Unit != "" {
			allowance = string(f.Limit.Unit)
		}
		if f.Limit.Window == day {
			allowance = "daily " + allowance
		}
		return "has used its " + allowance
	case Billing:
		return "is refused for lack of credit or a plan"
	case Auth:
		return "refused the credential"
	case Invalid:
		if f.Unsent {
			return "could not be reached"
		}
		return "cannot take this request"
	case TooLarge:
		return "cannot fit a request of this size"
	case Content:
		return "refused the content"
	default:
		return "failed"
	}
}

// evidence gives the status and code. With no reply, the rule's name is all that is known.
func (f Failure) evidence() string {
	var parts []string
	if f.Status != 0 {
		parts = append(parts, "HTTP "+strconv.Itoa(f.Status))
	}
	if f.Code != "" {
		parts = append(parts, f.Code)
	}
	if len(parts) == 0 && f.Rule != "" {
		parts = append(parts, f.Rule)
	}
	if len(parts) == 0 {
		return ""
	}
	return " (" + strings.Join(parts, ", ") + ")"
}

func (f Failure) advice() string {
	switch {
	case f.Class == Billing:
		return "add credit or change the plan"
	case f.Class == Auth:
		return "check the key and its permissions"
	case f.Class == Invalid && f.Unsent:
		return "check the address, its certificate and the request's headers"
	case f.Class == Invalid:
		return "fix the request"
	case f.Class == TooLarge:
		return "shorten the input or lower the output cap"
	case f.Class == Content:
		return "change the prompt"
	case !f.ReadyAt.IsZero():
		return "run again then"
	case f.Class == Quota:
		return "run again when the quota resets, at a time that the provider does not give"
	default:
		return "run again later"
	}
}

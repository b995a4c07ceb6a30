package loops

import (
	"cmp"

	"github.com/retrywise-go/retrywise/policy"
)

var cures = map[policy.Class]string{
	policy.Throttled:   "Set transport.Config.Pace to your limits.",
	policy.Unavailable: "If the outage lasts, add a fallback for outages.",
	policy.Truncated:   "Look for a proxy that cuts long replies.",
	policy.Quota:       "Run again when the quota resets, or add a fallback.",
	policy.Billing:     "Add credit or change the plan.",
	policy.Auth:        "Check the key and its permissions.",
	policy.Invalid:     "Fix the request.",
	policy.TooLarge:    "Shorten the input or lower the output cap.",
	policy.Content:     "Change the prompt.",
}

// advice gives the cure for a loop's failure, and for what kept it going if that can be told.
func advice(l *Loop) string {
	cure := cmp.Or(cures[l.Class], "Find the cause before trying again.")
	own := l.Class == policy.Invalid && l.Status == 0 && l.Host == ""
	once := l.Repeats == 0 && l.OtherTasks == 0
	switch {
	case l.Stop == policy.StopInDoubt:
		return "Check whether the write happened, and record that with retrywise resolve."
	case own && l.Repeats > 0:
		cure = "Correct the step's input between tries, or allow it fewer."
	case own:
		cure = "Correct the cause of the step's error."
	case l.Class == policy.Unavailable && l.Unknown+l.Late > 0:
		cure = "Lost replies may be billed: check timeouts."
	case l.Class.Transient() && once && l.Stop == "":
		cure = "One passing failure needs no action."
	}
	switch {
	case l.Declared > 0 && l.Repeats > 0 && l.Requests < l.Attempts:
		return cure + " Call task.Changed only after a real change."
	case l.Refused > 0:
		return cure + " End the outer loop on a policy.Blocker."
	case l.Task == "" && l.Calls > l.Requests:
		return cure + " Use task.Run to hold back identical calls."
	}
	return cure
}

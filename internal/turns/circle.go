package turns

import (
	"fmt"
	"maps"

	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/resume"
)

// A Turn is one reply of an agent's model, and what came of it. The order and the number of identical
// calls do not matter.
type Turn struct {
	// Tool is the last that it used, if the agent has that tool.
	Tool string
	// Unparsed is set if the reply could not be parsed, and Unique if the turn is like no other.
	Unparsed, Unique bool

	outcomes map[outcome]bool
}

type outcome struct {
	Action
	result resume.Fingerprint
}

// Add notes one call and its result.
func (t *Turn) Add(a Action, result resume.Fingerprint) {
	if t.outcomes == nil {
		t.outcomes = map[outcome]bool{}
	}
	t.outcomes[outcome{a, result}] = true
}

func (t *Turn) alike(other *Turn) bool {
	return !t.Unique && !other.Unique && maps.Equal(t.outcomes, other.outcomes)
}

// A History is an agent's turns, oldest first.
type History []Turn

// A circle is a run of turns that comes round again with the same results. A short one must come round
// three times, since twice may be a second look. A longer one is sure enough after six turns, or one
// whole round, in which nothing was new.
const (
	longestRound  = 12
	sureAfter     = 6
	longestCircle = 2 * longestRound
)

// Label names the step that follows these turns.
func (h History) Label() string {
	if len(h) == 0 {
		return label(0, "")
	}
	return label(len(h), h[len(h)-1].Tool)
}

// Circle returns the stop for an agent whose latest turns are a circle, or nil.
func (h History) Circle() *policy.Blocker {
	for round := 1; round <= longestRound; round++ {
		again := 0
		for i := len(h) - 1; i >= round && h[i].alike(&h[i-round]); i-- {
			again++
		}
		if again >= min(2*round, max(round, sureAfter)) {
			return h[len(h)-1].circle(round, round+again)
		}
	}
	return nil
}

// circle returns the stop for a circle that ends with t.
func (t *Turn) circle(round, turns int) *policy.Blocker {
	b := &policy.Blocker{
		Stop: policy.StopRepeat, Attempts: turns, Op: "the agent", Unchanged: "the action and its result",
		Reason: "took the same action with the same result three times running",
		Next:   "change its prompt or its tools",
	}
	switch {
	case round > 1:
		b.Reason, b.Unchanged = fmt.Sprintf("kept going round the same %d turns, with the same results", round), "the actions and their results"
	case t.Unparsed:
		b.Reason, b.Unchanged = "gave the same unparsable reply three times running", "the parser's error"
	case t.Tool != "":
		b.Reason = "called " + t.Tool + " with the same input and result three times running"
	}
	return b
}

// sameFailures is in how many turns running a tool may fail alike. It leaves a model a few guesses.
const sameFailures = 5

// A streak is a tool's latest failures, which are all alike.
type streak struct {
	failure     string
	turns, last int
}

// Failed notes a tool's permanent failure, and returns the stop if its input seems to make no difference.
func (a *Agent) Failed(tool, failure string) *policy.Blocker {
	a.mu.Lock()
	defer a.mu.Unlock()
	s := a.failures[tool]
	if s == nil || s.failure != failure {
		if a.failures == nil {
			a.failures = map[string]*streak{}
		}
		s = &streak{failure: failure}
		a.failures[tool] = s
	}
	if s.last != a.number {
		s.turns, s.last = s.turns+1, a.number
	}
	if s.turns < sameFailures {
		return nil
	}
	return &policy.Blocker{
		Stop: policy.StopRepeat, Attempts: s.turns, Op: "the agent", Unchanged: "the tool's failure",
		Reason: "kept calling " + tool + ", which failed in the same way whatever its input", Next: "repair that tool",
	}
}

// Succeeded notes that a tool has run and succeeded. A write may have cured the failure of any tool,
// and Succeeded reports whether there was one.
func (a *Agent) Succeeded(tool string, wrote bool) (cured bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !wrote {
		if s := a.failures[tool]; s != nil {
			s.turns = 0
		}
		return false
	}
	cured = len(a.failures) > 0
	clear(a.failures)
	clear(a.current.reads)
	return cured
}

package turns

import (
	"maps"

	"github.com/retrywise-go/retrywise/policy"
)

// A Write is the one run of an action that changes state. Whoever claims it first fills it in and
// closes Done.
type Write struct {
	Done chan struct{}
	// Result has the type of the tool's output. If Failed is set with no error, it tells of the failure.
	Result any
	Failed bool
	Err    error

	turn    int // the last in which it was asked for
	repeats int // the later turns in which it was
}

func (w *Write) failed() bool {
	select {
	case <-w.Done:
		return w.Failed
	default:
		return false
	}
}

// A writeBook holds an agent's writes.
type writeBook struct {
	latest map[Action]*Write
	// after has them by the write before and their own action, and last is the action of the latest.
	after map[[2]Action]*Write
	last  Action
}

// Claim returns the write for an action, and whether the caller is the first, who must make it. The
// model may repeat it in one turn as often as it likes, and in one later turn. Then it is stopped.
//
// A tool that is only presumed to write may be a test, whose result another write changes. It runs
// again after a write that it has not followed before.
func (a *Agent) Claim(action Action, presumed bool) (w *Write, first bool, stop *policy.Blocker) {
	a.mu.Lock()
	defer a.mu.Unlock()
	b := &a.writes
	if w = b.latest[action]; w != nil && w.turn == a.number {
		return w, false, nil
	}
	if presumed && b.last != action && !sameActions(a.before, a.current.calls) {
		w = b.after[[2]Action{b.last, action}]
	}
	if w == nil || w.failed() {
		if b.latest == nil {
			b.latest, b.after = map[Action]*Write{}, map[[2]Action]*Write{}
		}
		w = &Write{Done: make(chan struct{}), turn: a.number}
		b.latest[action], b.after[[2]Action{b.last, action}], b.last = w, w, action
		return w, true, nil
	}
	b.latest[action], w.turn = w, a.number
	if w.repeats++; w.repeats == 1 {
		return w, false, nil
	}
	return nil, false, &policy.Blocker{
		Stop: policy.StopRepeat, Op: "the agent", Attempts: w.repeats + 1, Unchanged: "the tool and its input",
		Reason: "kept asking for " + action.Tool + ", which had run once with that input",
		Next:   "change its prompt, or declare the tool ReadOnly or Repeatable",
	}
}

func sameActions(a, b []Call) bool { return maps.Equal(actionsOf(a), actionsOf(b)) }

func actionsOf(calls []Call) map[Action]bool {
	actions := map[Action]bool{}
	for _, c := range calls {
		actions[ActionOf(c.Name, c.Arguments)] = true
	}
	return actions
}

package turns

import (
	"maps"

	"github.com/retrywise-go/retrywise/policy"
)

// A Run is one run of an action, which the model's repeats of it may share. Whoever makes it fills it in
// and closes Done.
type Run struct {
	Done chan struct{}
	// Result has the type of the tool's output. If Failed is set with no error, it tells of the failure.
	Result any
	Failed bool
	Err    error
	// Changes is how many changes had been declared when it ended. A later one may have cured its failure.
	Changes int

	turn    int // the last in which it was asked for
	repeats int // the later turns in which it was
}

func (w *Run) failed() bool {
	select {
	case <-w.Done:
		return w.Failed
	default:
		return false
	}
}

// A writeBook holds an agent's writes.
type writeBook struct {
	latest map[Action]*Run
	// after has them by the write before and their own action, and last is the action of the latest.
	after map[[2]Action]*Run
	last  Action
}

// Claim returns either a run of a write for the caller to make, or the earlier one that it repeats. The
// model may repeat it in one turn as often as it likes, and in one later turn. Then it is stopped.
//
// A tool that is only presumed to write may be a test, whose result another write changes. It runs
// again after a write that it has not followed before. changes is how many have been declared.
func (a *Agent) Claim(action Action, presumed bool, changes int) (own, earlier *Run, stop *policy.Blocker) {
	a.mu.Lock()
	defer a.mu.Unlock()
	b := &a.writes
	w := b.latest[action]
	cured := w != nil && w.failed() && w.Changes != changes
	if w != nil && w.turn == a.number && !cured {
		return nil, w, nil
	}
	if presumed && b.last != action && !sameActions(a.before, a.current.calls) {
		w = b.after[[2]Action{b.last, action}]
	}
	if w == nil || w.failed() {
		if b.latest == nil {
			b.latest, b.after = map[Action]*Run{}, map[[2]Action]*Run{}
		}
		w = &Run{Done: make(chan struct{}), turn: a.number}
		b.latest[action], b.after[[2]Action{b.last, action}], b.last = w, w, action
		return w, nil, nil
	}
	b.latest[action], w.turn = w, a.number
	if w.repeats++; w.repeats == 1 {
		return nil, w, nil
	}
	return nil, nil, &policy.Blocker{
		Stop: policy.StopRepeat, Op: "the agent", Attempts: w.repeats + 1, Unchanged: "the tool and its input",
		Reason: "kept asking for " + action.Tool + ", which had run once with that input",
		Next:   "change its prompt, or declare the tool ReadOnly or Repeatable",
	}
}

// Read returns a run for an action that only reads, and the turn's last such run if no write has come
// since. A failure of that one stands for both, or a duplicate would look like a second failure.
func (a *Agent) Read(action Action) (own, twin *Run) {
	a.mu.Lock()
	defer a.mu.Unlock()
	t := &a.current
	if t.reads == nil {
		t.reads = map[Action]*Run{}
	}
	own, twin = &Run{Done: make(chan struct{})}, t.reads[action]
	t.reads[action] = own
	return own, twin
}

func sameActions(a, b []Call) bool { return maps.Equal(actionsOf(a), actionsOf(b)) }

func actionsOf(calls []Call) map[Action]bool {
	actions := map[Action]bool{}
	for _, c := range calls {
		actions[ActionOf(c.Name, c.Arguments)] = true
	}
	return actions
}

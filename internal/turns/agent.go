// Package turns follows an agent through a task: what its model asked for in each turn, and what came
// of it. It holds the rules for repeated writes, circles and cut arguments, whatever the framework.
//
// A turn begins when a reply hands out tool calls, and ends when the model is asked again. An [Agent]
// is one conversation's turns, and a [Log] tells a task's conversations apart.
package turns

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/retrywise-go/retrywise/internal/jsonscan"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/resume"
)

// A Call is the model's request for a tool. One with no name is a reply that could not be parsed, and
// its Arguments are the parser's error.
type Call struct {
	ID, Name, Arguments string
	// Unknown is set if the agent has no such tool. Name is then the model's text, which no record may hold.
	Unknown bool
}

// IsCut reports whether arguments are the beginning of an object and no more. They need not be strict
// JSON, since a framework may mend a raw newline, a bare key or a code fence, and close the object too.
func IsCut(arguments string) bool {
	text := strings.TrimPrefix(strings.Trim(arguments, "` \t\r\n"), "json")
	if text = strings.TrimSpace(text); !strings.HasPrefix(text, "{") {
		return false
	}
	doc := []byte(text)
	if strings.HasSuffix(text, "}") { // then a stray quote is no sign of a cut
		return jsonscan.Check(doc) == jsonscan.Short
	}
	var s jsonscan.Scanner
	s.Reset(doc)
	return s.Skip() == nil
}

// Cut returns the stop for a reply that was cut short while it asked for a tool.
func Cut() *policy.Blocker {
	return &policy.Blocker{
		Stop: policy.StopTerminal, Op: "the agent", Next: "raise the output cap",
		Reason: "asked for a tool with arguments that were cut short, so the tool was not run",
	}
}

// An Action is a tool with an input.
type Action struct {
	Tool  string
	Input resume.Fingerprint
}

// ActionOf returns the action of a call. JSON inputs that differ only in spacing or order are the same.
func ActionOf(tool, input string) Action {
	f, _ := resume.FingerprintOf(strings.TrimSpace(input)) // too deep an input has the zero one
	return Action{tool, f}
}

// An Agent is the turns of one conversation. The zero Agent has had none. It is safe for concurrent use.
type Agent struct {
	mu      sync.Mutex
	past    History
	number  int // of the current turn
	current turn
	before  []Call // of the turn before

	writes   writeBook
	failures map[string]*streak // by tool
	guarded  map[string]bool    // the tools that a guard has run
}

// A turn is the state of the current one.
type turn struct {
	Turn
	calls   []Call
	waiting []Call // those that no guard has taken
	running int
	ended   bool
	// early is set while the turn has begun and its calls are not known, and ahead lists the tools that
	// have started meanwhile.
	early bool
	ahead []string
	// prepared has a function for each tool, that runs once before any of its calls.
	prepared map[string]func()
	reads    map[Action]*Run // the latest of each, since the last write
	shown    []func(context.Context)
}

// Begin starts a turn, or gives its calls to one that has begun early.
func (a *Agent) Begin(calls []Call) {
	a.mu.Lock()
	defer a.mu.Unlock()
	t := &a.current
	if !t.isEarly() {
		a.next()
	}
	t.calls, t.early, t.prepared = calls, false, nil
	for _, c := range calls {
		if c.Unknown { // whatever the framework says to it, it says the same each time
			t.Add(ActionOf(c.Name, c.Arguments), resume.Fingerprint{})
			t.Unparsed = c.Name == ""
		} else {
			t.Tool, t.waiting = c.Name, append(t.waiting, c)
		}
	}
	for _, tool := range t.ahead {
		t.take(tool, anyCall)
	}
}

func (a *Agent) next() {
	a.number++
	a.before, a.current = a.current.calls, turn{running: a.current.running}
}

func (t *turn) isEarly() bool { return t.early && !t.ended }

// startEarly is Start for a call in a reply that has yet to end.
func (a *Agent) startEarly(tool string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	t := &a.current
	if !t.isEarly() {
		a.next()
	}
	t.early, t.ahead = true, append(t.ahead, tool)
	a.start(tool, anyCall)
}

func anyCall(Call) bool { return true }

// End ends the turn, as its results go to the model, and returns the stop if it has closed a circle.
func (a *Agent) End(ctx context.Context) *policy.Blocker {
	a.mu.Lock()
	t := &a.current
	if !t.ended && a.number > 0 {
		t.ended, t.Unique = true, t.Unique || len(t.waiting) > 0 // an unguarded tool's result may have changed
		a.past = append(a.past[max(0, len(a.past)-longestCircle):], t.Turn)
	}
	shown, circle := t.shown, a.past.Circle()
	t.shown = nil
	a.mu.Unlock()
	for _, f := range shown {
		f(ctx)
	}
	return circle
}

// Label names the step that follows the current turn.
func (a *Agent) Label() string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return label(a.number, a.current.Tool)
}

func label(turns int, tool string) string {
	label := "agent step " + strconv.Itoa(turns+1)
	if tool != "" {
		label += ", after " + tool
	}
	return label
}

// WhenShown has f called if the current turn's results go on to the model.
func (a *Agent) WhenShown(f func(context.Context)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.current.shown = append(a.current.shown, f)
}

// Prepare calls f with the turn's calls of a tool, once in the turn, and returns when f has.
func (a *Agent) Prepare(tool string, f func([]Call)) {
	a.mu.Lock()
	t := &a.current
	if t.prepared == nil {
		t.prepared = map[string]func(){}
	}
	if t.prepared[tool] == nil {
		calls := named(t.calls, tool)
		t.prepared[tool] = sync.OnceFunc(func() { f(calls) })
	}
	once := t.prepared[tool]
	a.mu.Unlock()
	once()
}

func named(calls []Call, tool string) []Call {
	return slices.DeleteFunc(slices.Clone(calls), func(c Call) bool { return c.Name != tool })
}

// Start notes that a guard has taken one of the turn's calls of a tool: the one that fits, if any does.
// [Agent.Finish] must follow.
func (a *Agent) Start(tool string, fits func(Call) bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.start(tool, fits)
}

func (a *Agent) start(tool string, fits func(Call) bool) {
	if a.guarded == nil {
		a.guarded = map[string]bool{}
	}
	a.guarded[tool] = true
	a.current.running++
	a.current.take(tool, fits)
}

func (t *turn) take(tool string, fits func(Call) bool) {
	i := slices.IndexFunc(t.waiting, func(c Call) bool { return c.Name == tool && fits(c) })
	if i < 0 {
		i = slices.IndexFunc(t.waiting, func(c Call) bool { return c.Name == tool })
	}
	if i >= 0 {
		t.waiting = slices.Delete(t.waiting, i, i+1)
	}
}

// Finish notes the result of a call. A nil result is one that must never count as the same as another.
func (a *Agent) Finish(action Action, result *resume.Fingerprint) {
	a.mu.Lock()
	defer a.mu.Unlock()
	t := &a.current
	if t.running--; result == nil {
		t.Unique = true
	} else {
		t.Add(action, *result)
	}
}

// Unguarded returns the tools of the current turn that no guard has ever run.
func (a *Agent) Unguarded() (tools []string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, c := range a.current.waiting {
		if !a.guarded[c.Name] {
			tools = append(tools, c.Name)
		}
	}
	return tools
}

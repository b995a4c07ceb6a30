// Package loops finds the attempts in a journal that failed alike, and what repeating them cost.
//
// The result depends only on which events there are: not on their order, nor on how often each was
// delivered. That takes remembering every attempt, so each is kept in a few words with no pointer,
// which the garbage collector need not scan.
package loops

import (
	"cmp"
	"hash/fnv"
	"hash/maphash"
	"math"
	"strconv"
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/journal"
	"github.com/retrywise-go/retrywise/policy"
)

// Options say what a [Report] holds.
type Options struct {
	// Top is the most entries in each of the report's lists. 0 is all.
	Top int
	// Timelines asks for [Report.Timelines].
	Timelines bool
	// Task, if set, keeps only the tasks with this ID or name, and all that ran inside them.
	Task string
}

// An Analysis gathers events.
type Analysis struct {
	options  Options
	seed     maphash.Seed
	byID     map[uint64]int32 // by the hash of the ID
	ids      arena
	tasks    list[task]
	attempts list[attempt]
	notes    list[note]
	shapes   table[shape]
	names    table[string]
	endings  table[ending]

	branches list[branch]
	// moved finds a task's branches after its first, by task and parent.
	moved     map[[2]int32]int32
	providers map[string]bool
}

// outside is the task of the calls that were made outside any.
const outside = 1

type task struct {
	id           text
	name, ending int32
	branch       int32 // its first, or 0 if it is known only as a parent
	// parent is that of its latest line, which was written at seen.
	parent int32
	seen   instant
	// The latest line that started or ended a run.
	at, readyAt instant
}

type ending struct {
	outcome, why, next string
	stop               policy.Stop
	class              policy.Class
}

type attempt struct {
	id, call, within       budget.AttemptID
	signature, fingerprint uint64
	start                  instant
	tokens                 int64
	cost                   budget.Money
	waited, took           float32 // milliseconds
	shape, next            int32
}

// A note is any other event of a call.
type note struct {
	id   uint64
	call budget.AttemptID
	// key is the fingerprint of a call that was stopped, or its signature if it was refused.
	key         uint64
	at, until   instant
	shape, next int32
}

// A shape is what many events have in common.
type shape struct {
	event, op, step, host, provider string
	class                           policy.Class
	status                          int
	code, rule, reason, cause       string
	stop                            policy.Stop
	unknown, priced, refused        bool
}

// An instant is a number of microseconds since 1970, which covers every year that JSON can give.
type instant int64

// never is the zero time, which is earlier than any event.
var never = instantOf(time.Time{})

func instantOf(t time.Time) instant { return instant(t.UnixMicro()) }

func (i instant) time() time.Time { return time.UnixMicro(int64(i)).UTC() }

func duration(ms float32) time.Duration { return journal.Duration(min(ms, 1e12)).Std() }

// New returns an empty Analysis.
func New(o Options) *Analysis {
	o.Task = journal.Clip(o.Task)
	a := &Analysis{options: o, seed: maphash.MakeSeed(), byID: map[uint64]int32{}, moved: map[[2]int32]int32{}, providers: map[string]bool{}}
	a.find("") // outside
	return a
}

// Add takes one event. It ignores a kind that it does not know.
func (a *Analysis) Add(l *journal.Line) {
	for _, provider := range [...]string{l.Provider, l.From, l.To} {
		if provider != "" {
			a.providers[provider] = true
		}
	}
	switch l.Event {
	case journal.TaskStart, journal.TaskEnd:
		a.addRun(l)
	case journal.Attempt, journal.LateUsage:
		a.addAttempt(l)
	case journal.Stop, journal.Replay:
		a.addNote(l)
	case journal.Wait, journal.Hold, journal.Fallback:
		if a.options.Timelines {
			a.addNote(l)
		}
	}
}

// find returns the task with this ID, which it adds if need be.
func (a *Analysis) find(id string) int32 {
	hash := maphash.String(a.seed, id)
	i := a.byID[hash]
	if i == 0 {
		i = a.tasks.add(task{id: a.ids.add(journal.Clip(id)), seen: never, at: never, readyAt: never})
		a.byID[hash] = i
	}
	return i
}

func (a *Analysis) idOf(task int32) string {
	if task == 0 {
		return ""
	}
	return a.ids.at(a.tasks.at(task).id)
}

func (a *Analysis) nameOf(task int32) string { return a.names.at(a.tasks.at(task).name) }

// branch notes what l says of its task, and returns the branch that it belongs to.
func (a *Analysis) branch(l *journal.Line) *branch {
	i, parent := a.find(l.Task), int32(0)
	if l.Parent != "" && l.Task != "" {
		parent = a.find(l.Parent)
	}
	t := a.tasks.at(i)
	if l.TaskName > a.names.at(t.name) { // if runs differ in name, any fixed choice will do
		t.name = a.names.index(l.TaskName)
	}
	at := instantOf(l.Time)
	tied := at == t.seen && parent != t.parent
	if at > t.seen || tied && a.idOf(parent) > a.idOf(t.parent) {
		t.parent, t.seen = parent, at
	}
	if t.branch == 0 {
		t.branch = a.branches.add(branch{task: i, parent: parent})
	}
	if b := a.branches.at(t.branch); b.parent == parent {
		return b
	}
	key := [2]int32{i, parent}
	if a.moved[key] == 0 {
		a.moved[key] = a.branches.add(branch{task: i, parent: parent})
	}
	return a.branches.at(a.moved[key])
}

func (a *Analysis) addRun(l *journal.Line) {
	t, at, readyAt := a.tasks.at(a.branch(l).task), instantOf(l.Time), instantOf(l.ReadyAt)
	e, old := ending{outcome: l.Outcome, why: l.Why, next: l.Next, stop: l.Stop, class: l.Class}, a.endings.at(t.ending)
	// Within one instant an end follows a start, which has no outcome. The rest only breaks ties.
	order := cmp.Or(cmp.Compare(at, t.at), cmp.Compare(e.outcome, old.outcome), cmp.Compare(readyAt, t.readyAt),
		cmp.Compare(e.why, old.why), cmp.Compare(e.next, old.next), cmp.Compare(e.stop, old.stop), cmp.Compare(e.class, old.class))
	if order > 0 {
		t.at, t.readyAt, t.ending = at, readyAt, a.endings.index(e)
	}
}

func (a *Analysis) addAttempt(l *journal.Line) {
	b := a.branch(l)
	cost, priced := l.Money()
	if l.Tokens > 0 {
		b.priced, b.unpriced = b.priced || priced, b.unpriced || !priced
	}
	s := shapeOf(l)
	s.unknown, s.priced = l.Charge == journal.Unknown, priced
	b.attempts = a.attempts.add(attempt{
		id: l.Attempt, call: l.Call, within: l.Within, signature: number(l.Signature), fingerprint: number(l.Fingerprint),
		start: instantOf(l.Start), tokens: l.Tokens, cost: cost, waited: float32(l.Waited), took: float32(l.Took),
		shape: a.shapes.index(s), next: b.attempts,
	})
}

func (a *Analysis) addNote(l *journal.Line) {
	b, s := a.branch(l), shapeOf(l)
	n := note{id: l.ID, call: l.Call, at: instantOf(l.Time), until: instantOf(l.Until), next: b.notes}
	switch l.Event {
	case journal.Stop:
		n.key, n.until = number(l.Fingerprint), instantOf(l.ReadyAt)
		if s.refused = l.Number == 0; s.refused {
			n.key = number(l.Signature)
		}
	case journal.Fallback:
		s.op, s.provider = l.From, l.To
	}
	n.shape = a.shapes.index(s)
	b.notes = a.notes.add(n)
}

func shapeOf(l *journal.Line) shape {
	return shape{
		event: l.Event, op: l.Op, step: l.Step, host: l.Host, provider: l.Provider, class: l.Class, status: l.Status,
		code: l.Code, rule: l.Rule, reason: l.Reason, cause: l.Cause, stop: l.Stop,
	}
}

// number returns a signature or a fingerprint as one word, or 0 if there is none.
func number(hash string) uint64 {
	if hash == "" {
		return 0
	}
	if n, err := strconv.ParseUint(hash, 16, 64); err == nil {
		return n
	}
	h := fnv.New64a()
	h.Write([]byte(hash))
	return h.Sum64()
}

// grow adds n, which is not negative, to a total that stops short of overflow.
func grow[T ~int64](total *T, n T) { *total += min(n, math.MaxInt64-*total) }

package loops

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/journal"
	"github.com/retrywise-go/retrywise/policy"
)

// A grouper works through the families one at a time. It sorts where a map would do, since one family
// may hold the whole journal.
type grouper struct {
	*tree
	byCost bool
	byName map[string]*Name
	// counted is by task, and is set once it is in the totals.
	counted   []bool
	total     Total
	loops     ranking[Loop]
	stopped   ranking[Task]
	timelines ranking[Timeline]
	// fingerprints has an entry for each loop.
	fingerprints []uint64

	// These belong to the current family, and their memory is reused.
	own     []*attempt // by ID
	failed  []*attempt
	inside  []*attempt // the successes inside a step's attempt, by that attempt's ID
	noted   []*note    // by key
	claimed []bool     // for each of noted, whether a loop has counted it
	words   []uint64
	loop    Loop
	line    Timeline
}

// Report returns what the events so far show.
func (a *Analysis) Report() *Report {
	g := &grouper{tree: a.tree(), byName: map[string]*Name{}, counted: make([]bool, a.tasks.last+1)}
	g.byCost = g.ranksByCost()
	top := a.options.Top
	g.loops = ranking[Loop]{n: top, order: func(x, y *Loop) int {
		return cmp.Or(g.worse(&x.Tally, &y.Tally), strings.Compare(x.Task, y.Task), cmp.Compare(x.fingerprint, y.fingerprint))
	}}
	g.stopped = ranking[Task]{n: top, order: func(x, y *Task) int {
		return cmp.Or(y.Ended.Compare(x.Ended), strings.Compare(x.ID, y.ID))
	}}
	g.timelines = ranking[Timeline]{n: top, order: func(x, y *Timeline) int {
		return cmp.Or(g.worse(&x.Tally, &y.Tally), strings.Compare(x.ID, y.ID))
	}}
	g.eachFamily(g.group)
	names := ranking[Name]{n: top, order: func(x, y *Name) int {
		return cmp.Or(g.worse(&x.Tally, &y.Tally), strings.Compare(x.Name, y.Name))
	}}
	for _, name := range g.byName {
		if name.Repeats > 0 {
			names.offer(name)
		}
	}

	r := &Report{
		OrderedBy: ByTokens,
		Names:     append([]*Name{}, names.first()...),
		Loops:     append([]*Loop{}, g.loops.first()...),
		Stopped:   append([]*Task{}, g.stopped.first()...),
		Timelines: g.timelines.first(),
	}
	if g.byCost {
		r.OrderedBy = ByCost
	}
	slices.Sort(g.fingerprints)
	for _, l := range r.Loops {
		from, to := equalRange(g.fingerprints, l.fingerprint, func(f uint64) uint64 { return f })
		l.Fingerprint, l.OtherTasks = fmt.Sprintf("%016x", l.fingerprint), to-from-1
		l.Advice = advice(l)
	}
	g.drawAll(r.Timelines)
	g.total.Fingerprints = len(slices.Compact(g.fingerprints))
	g.total.Loops, g.total.Stopped, g.total.Names = g.loops.offered, g.stopped.offered, names.offered
	r.Total = g.total
	return r
}

// worse orders tallies by their waste: in money if all of it has a price, and otherwise in tokens.
func (g *grouper) worse(x, y *Tally) int {
	byCost := cmp.Compare(y.WastedCost, x.WastedCost)
	if byCost != 0 && g.byCost {
		return byCost
	}
	return cmp.Or(cmp.Compare(y.WastedTokens, x.WastedTokens), byCost,
		cmp.Compare(y.Repeats, x.Repeats), cmp.Compare(y.Refused, x.Refused),
		cmp.Compare(y.Attempts-y.Calls, x.Attempts-x.Calls), cmp.Compare(y.Tokens, x.Tokens))
}

// load gathers a family's events, each once. Late usage stands in for the attempt that it settles.
func (g *grouper) load(f family) {
	g.own, g.noted = g.own[:0], g.noted[:0]
	for _, n := range f.branches {
		b := g.branches.at(n)
		for i := b.attempts; i != 0; i = g.attempts.at(i).next {
			g.own = append(g.own, g.attempts.at(i))
		}
		for i := b.notes; i != 0; i = g.notes.at(i).next {
			g.noted = append(g.noted, g.notes.at(i))
		}
	}
	slices.SortFunc(g.own, func(x, y *attempt) int {
		if x.id != y.id {
			return cmp.Compare(x.id, y.id)
		}
		return cmp.Or(strings.Compare(g.shape(y.shape).event, g.shape(x.shape).event), // "usage" comes first
			cmp.Compare(y.tokens, x.tokens), cmp.Compare(y.cost, x.cost))
	})
	for i := len(g.own) - 1; i > 0; i-- {
		if before, a := g.own[i-1], g.own[i]; before.id == a.id {
			before.within = max(before.within, a.within) // which late usage does not give
		}
	}
	g.own = slices.CompactFunc(g.own, func(x, y *attempt) bool { return x.id == y.id })

	slices.SortFunc(g.noted, func(x, y *note) int {
		return cmp.Or(cmp.Compare(x.key, y.key), cmp.Compare(x.at, y.at), cmp.Compare(x.id, y.id))
	})
	g.noted = slices.CompactFunc(g.noted, func(x, y *note) bool { return x.id == y.id })
	g.claimed = append(g.claimed[:0], make([]bool, len(g.noted))...)
}

// shape is never the zero value, as each has an event.
func (a *Analysis) shape(i int32) *shape { return a.shapes.values.at(i) }

func (g *grouper) group(f family) {
	g.load(f)
	g.line = Timeline{head: f.head, Task: g.describe(f.head)}
	tally := &g.line.Tally

	g.failed, g.inside = g.failed[:0], g.inside[:0]
	for _, a := range g.own {
		g.count(tally, a)
		if g.shape(a.shape).class != "" {
			g.failed = append(g.failed, a)
		} else if a.within != 0 {
			g.inside = append(g.inside, a)
		}
	}
	replayed := 0
	for _, n := range g.noted {
		if s := g.shape(n.shape); s.refused {
			tally.Refused++
		} else if s.event == journal.Replay {
			replayed++
		}
	}
	tally.Calls = len(g.distinct(g.own, callOf)) + tally.Refused + replayed

	slices.SortFunc(g.inside, func(x, y *attempt) int { return cmp.Compare(x.within, y.within) })
	slices.SortFunc(g.failed, func(x, y *attempt) int {
		return cmp.Or(cmp.Compare(x.fingerprint, y.fingerprint), cmp.Compare(x.start, y.start), cmp.Compare(x.id, y.id))
	})
	for rest := g.failed; len(rest) > 0; {
		_, n := equalRange(rest, rest[0].fingerprint, func(a *attempt) uint64 { return a.fingerprint })
		l := g.loopOf(rest[:n])
		rest = rest[n:]
		tally.add(&Tally{Repeats: l.Repeats, WastedTokens: l.WastedTokens, WastedCost: l.WastedCost})
		g.fingerprints = append(g.fingerprints, l.fingerprint)
		g.loops.offer(l)
	}

	g.total.add(tally)
	g.total.Replayed += replayed
	g.total.Failed += len(g.failed)
	g.countTasks(f)
	g.addToName(&g.line)
	if g.options.Timelines && len(g.own)+len(g.noted) > 0 {
		g.timelines.offer(&g.line)
	}
}

// loopOf describes the current family's attempts of one fingerprint, given in order of time.
func (g *grouper) loopOf(attempts []*attempt) *Loop {
	first, l := attempts[0], &g.loop
	s := g.shape(first.shape)
	*l = Loop{
		Task: g.line.ID, TaskName: g.line.Name, fingerprint: first.fingerprint,
		Op: s.op, Step: s.step, Host: s.host, Class: s.class, Status: s.status, Code: s.code, Rule: s.rule,
		First: first.start.time(), Last: attempts[len(attempts)-1].start.time(),
	}
	for i, a := range attempts {
		var used Tally
		g.count(&used, a)
		// A step's try that fails throws away the replies that it has paid for.
		from, to := equalRange(g.inside, a.id, func(a *attempt) budget.AttemptID { return a.within })
		for _, reply := range g.inside[from:to] {
			g.charge(&used, reply)
		}
		if i > 0 {
			used.Repeats, used.WastedTokens, used.WastedCost = 1, used.Tokens, used.Cost
		}
		l.add(&used)
		if g.shape(a.shape).reason == "declared" {
			l.Declared++
		}
	}
	signatures := g.distinct(attempts, func(a *attempt) uint64 { return a.signature })
	for _, signature := range signatures {
		l.Refused += g.claim(signature, l.Class)
	}
	l.Requests = len(signatures)
	l.Calls = len(g.distinct(attempts, callOf)) + l.Refused
	if from, to := equalRange(g.noted, l.fingerprint, keyOf); to > from {
		last := g.noted[to-1]
		l.Stop, l.ReadyAt = g.shape(last.shape).stop, last.until.time()
	}
	return l
}

// claim counts the calls with this signature that a failure of this class kept from being sent.
func (g *grouper) claim(signature uint64, class policy.Class) (refused int) {
	from, to := equalRange(g.noted, signature, keyOf)
	for i := from; i < to && signature != 0; i++ {
		if s := g.shape(g.noted[i].shape); s.refused && s.class == class && !g.claimed[i] {
			g.claimed[i] = true
			refused++
		}
	}
	return refused
}

func (g *grouper) count(t *Tally, a *attempt) {
	t.Attempts++
	grow(&t.Waited, Seconds(duration(a.waited)))
	g.charge(t, a)
}

func (g *grouper) charge(t *Tally, a *attempt) {
	grow(&t.Tokens, a.tokens)
	grow(&t.Cost, USD(a.cost))
	s := g.shape(a.shape)
	if !s.priced && a.tokens > 0 {
		t.Unpriced++
	}
	switch {
	case s.event == journal.LateUsage:
		t.Late++
		grow(&t.LateTokens, a.tokens)
	case s.unknown:
		t.Unknown++
		grow(&t.UnknownTokens, a.tokens)
	}
}

func (t *Tally) add(u *Tally) {
	t.Calls += u.Calls
	t.Refused += u.Refused
	t.Attempts += u.Attempts
	t.Repeats += u.Repeats
	t.Unpriced += u.Unpriced
	t.Unknown += u.Unknown
	t.Late += u.Late
	grow(&t.Tokens, u.Tokens)
	grow(&t.WastedTokens, u.WastedTokens)
	grow(&t.Cost, u.Cost)
	grow(&t.WastedCost, u.WastedCost)
	grow(&t.UnknownTokens, u.UnknownTokens)
	grow(&t.LateTokens, u.LateTokens)
	grow(&t.Waited, u.Waited)
}

func callOf(a *attempt) uint64 { return uint64(a.call) }

func keyOf(n *note) uint64 { return n.key }

// distinct returns each key of the attempts once. The result is valid until the next call.
func (g *grouper) distinct(attempts []*attempt, key func(*attempt) uint64) []uint64 {
	g.words = slices.Grow(g.words[:0], len(attempts))
	for _, a := range attempts {
		g.words = append(g.words, key(a))
	}
	slices.Sort(g.words)
	return slices.Compact(g.words)
}

// equalRange returns the bounds of the elements with the wanted key, in a slice sorted by key.
func equalRange[T any, K cmp.Ordered](s []T, want K, key func(T) K) (from, to int) {
	from, _ = slices.BinarySearchFunc(s, want, func(v T, want K) int { return cmp.Compare(key(v), want) })
	to, _ = slices.BinarySearchFunc(s, want, func(v T, want K) int { return cmp.Or(cmp.Compare(key(v), want), -1) })
	return from, to
}

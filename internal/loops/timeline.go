package loops

import (
	"cmp"
	"slices"
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/journal"
	"github.com/retrywise-go/retrywise/policy"
)

// These keep a timeline readable, and a page of them small.
const (
	maxRows  = 24
	maxMarks = 24
)

// A Timeline is the calls of one task and of the tasks inside it. Its ID is empty for the calls made
// outside any task.
type Timeline struct {
	Task
	Tally
	// Rows is in order of time. If there are too many calls, those that failed most are kept, and
	// Omitted counts the rest.
	Rows    []Row
	Omitted int

	head int32
}

// A Row is one call, or one fallback.
type Row struct {
	Label string
	// Marks is in order of time. If there are too many, Omitted counts those left out before the last.
	Marks   []Mark
	Omitted int
}

// A MarkKind is what a [Mark] shows.
type MarkKind string

// The kinds of mark.
const (
	Succeeded MarkKind = "ok"
	Failed    MarkKind = "failed"
	Uncertain MarkKind = "unknown"
	Waited    MarkKind = "wait"
	Held      MarkKind = "hold"
	Stopped   MarkKind = "stop"
	Replayed  MarkKind = "replay"
	FellBack  MarkKind = "fallback"
)

// A Mark is one event on a timeline. From equals To for an event that takes no time.
type Mark struct {
	Kind     MarkKind
	From, To time.Time
	Text     string
	Tokens   int64
	// Until is when a hold or a stop ends, or zero.
	Until time.Time
}

// A span is the events of one call, as ranges of the grouper's lists.
type span struct {
	attempts []*attempt
	notes    []*note
	trouble  int
	start    instant
	id       uint64
}

func byStart(x, y *span) int { return cmp.Or(cmp.Compare(x.start, y.start), cmp.Compare(x.id, y.id)) }

func (g *grouper) drawAll(timelines []*Timeline) {
	if len(timelines) == 0 {
		return
	}
	byHead := map[int32]*Timeline{}
	for _, t := range timelines {
		byHead[t.head] = t
	}
	g.eachFamily(func(f family) {
		if t := byHead[f.head]; t != nil {
			g.load(f)
			g.draw(t)
		}
	})
}

// draw fills in the rows of the family that was loaded last.
func (g *grouper) draw(t *Timeline) {
	// A fallback belongs to no call, and gets a row of its own.
	rowOf := func(n *note) budget.AttemptID { return cmp.Or(n.call, budget.AttemptID(n.id)) }
	attempts, notes := g.own, g.noted
	slices.SortFunc(attempts, func(x, y *attempt) int {
		return cmp.Or(cmp.Compare(x.call, y.call), cmp.Compare(x.start, y.start), cmp.Compare(x.id, y.id))
	})
	slices.SortFunc(notes, func(x, y *note) int {
		return cmp.Or(cmp.Compare(rowOf(x), rowOf(y)), cmp.Compare(x.at, y.at), cmp.Compare(x.id, y.id))
	})
	rows := ranking[span]{n: maxRows, order: func(x, y *span) int { return cmp.Or(cmp.Compare(y.trouble, x.trouble), byStart(x, y)) }}
	var s span
	for len(attempts)+len(notes) > 0 {
		var call budget.AttemptID
		if len(attempts) == 0 || len(notes) > 0 && rowOf(notes[0]) < attempts[0].call {
			call, s = rowOf(notes[0]), span{start: notes[0].at}
		} else {
			call, s = attempts[0].call, span{start: attempts[0].start}
		}
		a, n := 0, 0
		for ; a < len(attempts) && attempts[a].call == call; a++ {
			if g.shape(attempts[a].shape).class != "" {
				s.trouble += 2
			}
		}
		for ; n < len(notes) && rowOf(notes[n]) == call; n++ {
			s.start = min(s.start, notes[n].at)
			if g.shape(notes[n].shape).class != "" {
				s.trouble++
			}
		}
		s.id, s.attempts, s.notes, attempts, notes = uint64(call), attempts[:a], notes[:n], attempts[a:], notes[n:]
		rows.offer(&s)
	}
	kept := rows.first()
	slices.SortFunc(kept, byStart)
	for _, s := range kept {
		t.Rows = append(t.Rows, g.row(s))
	}
	t.Omitted = rows.offered - len(kept)
}

func (g *grouper) row(s *span) Row {
	var r Row
	for _, a := range ends(s.attempts) {
		r.Marks, r.Label = append(r.Marks, g.attemptMark(a)), g.shape(a.shape).label()
	}
	for _, n := range ends(s.notes) {
		r.Marks, r.Label = append(r.Marks, g.noteMark(n)), g.shape(n.shape).label()
	}
	slices.SortStableFunc(r.Marks, func(x, y Mark) int {
		return cmp.Or(x.From.Compare(y.From), cmp.Compare(rank[x.Kind], rank[y.Kind]))
	})
	for i := range len(r.Marks) - 1 {
		if m := &r.Marks[i]; m.Kind == Waited {
			m.To = r.Marks[i+1].From // when it really ended
		}
	}
	r.Marks = ends(r.Marks)
	r.Omitted = len(s.attempts) + len(s.notes) - len(r.Marks)
	return r
}

// rank puts an attempt that took no time before the hold, the wait or the stop that it caused.
var rank = map[MarkKind]int{Held: 1, Waited: 2, Stopped: 3}

// ends returns the start and the last of a list that is too long to draw.
func ends[T any](s []T) []T {
	if len(s) <= maxMarks {
		return s
	}
	return append(s[:maxMarks-1:maxMarks-1], s[len(s)-1])
}

func (s *shape) label() string {
	switch {
	case s.event == journal.Fallback:
		return "fallback"
	case s.step == "" || s.op == "step "+s.step:
		return s.op
	}
	return s.step + ": " + s.op
}

func (g *grouper) attemptMark(a *attempt) Mark {
	s := g.shape(a.shape)
	m := Mark{Kind: Succeeded, From: a.start.time(), Text: "ok", Tokens: a.tokens}
	m.To = m.From.Add(duration(a.took))
	if s.class != "" {
		m.Kind, m.Text = Failed, failure(s.class, s.status, s.code, s.rule)
	}
	if s.event == journal.LateUsage {
		m.Text += ", settled late"
	} else if s.unknown {
		m.Kind, m.Text = Uncertain, m.Text+", usage unknown"
	}
	return m
}

func (g *grouper) noteMark(n *note) Mark {
	s := g.shape(n.shape)
	m := Mark{From: n.at.time(), To: n.at.time(), Until: n.until.time()}
	switch s.event {
	case journal.Wait:
		m.Kind, m.Text, m.To, m.Until = Waited, "wait: "+s.cause, max(n.at, n.until).time(), time.Time{}
	case journal.Hold:
		m.Kind, m.Text = Held, "lane held"
	case journal.Replay:
		m.Kind, m.Text = Replayed, "replayed"
	case journal.Fallback:
		m.Kind, m.Text = FellBack, s.op+" to "+s.provider
	default:
		m.Kind, m.Text = Stopped, "stop: "+Ending(s.stop, s.class)
		if s.refused {
			m.Text = "refused: " + Ending(s.stop, s.class)
		}
	}
	return m
}

// Ending names a stop and the class of the failure behind it. Either may be empty.
func Ending(stop policy.Stop, class policy.Class) string {
	if stop == "" || class == "" {
		return string(stop) + string(class)
	}
	return string(stop) + " (" + string(class) + ")"
}

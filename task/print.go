package task

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/retrywise-go/retrywise/internal/redact"
)

// String returns the receipt as a table of attempts, with totals. It leaves out empty columns.
func (r Receipt) String() string {
	var b strings.Builder
	line := func(format string, args ...any) { fmt.Fprintln(&b, redact.Printable(fmt.Sprintf(format, args...))) }
	line("task %s: %s after %v", cmp.Or(r.Name, r.ID), r.Outcome, rounded(r.Took))
	r.printLog(&b)
	if r.Omitted > 0 {
		line("(%s left out after the first %d)", count(r.Omitted, "line"), logHead)
	}
	line("%s", r.totals())
	if r.UnknownAttempts > 0 {
		line("unknown: %s, charged at an estimate of %d tokens", count(r.UnknownAttempts, "attempt"), r.Unknown.Tokens)
	}
	if r.Earlier.Tokens > 0 {
		line("earlier runs: %d tokens", r.Earlier.Tokens)
	}
	for _, f := range r.Fallbacks {
		line("fell back from %s to %s (%s)", f.From, f.To, cmp.Or(f.Class, "replayed"))
	}
	if r.StoreError != nil {
		line("the store missed a checkpoint: %v", r.StoreError)
	}
	if r.Blocker != nil {
		line("%v", r.Blocker)
	}
	return b.String()
}

func (r Receipt) totals() string {
	parts := []string{count(r.Calls, "call"), count(r.Attempts, "attempt")}
	if r.Replays > 0 {
		parts = append(parts, strconv.Itoa(r.Replays)+" replayed")
	}
	tokens := strconv.FormatInt(r.Tokens, 10)
	if r.Ceiling.Tokens > 0 {
		tokens += " of " + strconv.FormatInt(r.Ceiling.Tokens, 10)
	}
	parts = append(parts, tokens+" tokens")
	if r.Cost > 0 || r.Ceiling.Cost > 0 {
		cost := r.Cost.String()
		if r.Ceiling.Cost > 0 {
			cost += " of " + r.Ceiling.Cost.String()
		}
		if r.Unpriced > 0 {
			cost += " and " + count(r.Unpriced, "attempt") + " with no price"
		}
		parts = append(parts, cost)
	}
	if waited := rounded(r.Waited); waited > 0 {
		parts = append(parts, waited.String()+" of waiting")
	}
	return strings.Join(parts, ", ")
}

var columns = [...]struct {
	title string
	cell  func(Attempt) string
}{
	{"STEP", func(a Attempt) string { return a.Step }},
	{"PROVIDER", func(a Attempt) string { return a.Provider }},
	{"MEMBER", func(a Attempt) string { return a.Member }},
	{"CALL", func(a Attempt) string { return blankIf(a.Op == "step "+a.Step, a.Op) }},
	{"TRY", func(a Attempt) string { return blankIf(a.Number == 0, strconv.Itoa(a.Number)) }},
	{"WHY", func(a Attempt) string { return string(a.Reason) }},
	{"WAITED", func(a Attempt) string { return blankIf(rounded(a.Waited) == 0, rounded(a.Waited).String()) }},
	{"RESULT", Attempt.result},
	{"TOKENS", Attempt.tokens},
	{"COST", func(a Attempt) string { return blankIf(!a.Priced, a.Cost.String()) }},
}

func (r Receipt) printLog(b *strings.Builder) {
	rows := make([][]string, len(r.Log)+1)
	for _, column := range columns {
		if !slices.ContainsFunc(r.Log, func(a Attempt) bool { return column.cell(a) != "" }) {
			continue
		}
		rows[0] = append(rows[0], column.title)
		for i, a := range r.Log {
			rows[i+1] = append(rows[i+1], cmp.Or(redact.Printable(column.cell(a)), "-"))
		}
	}
	w := tabwriter.NewWriter(b, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		if len(row) > 0 {
			fmt.Fprintln(w, "  "+strings.Join(row, "\t"))
		}
	}
	_ = w.Flush() // a Builder never fails
}

func (a Attempt) result() string {
	switch {
	case a.Charge == Replayed:
		return "replayed"
	case a.Class == "" && a.Empty:
		return "ok (empty)"
	case a.Class == "":
		return "ok"
	case a.Status != 0:
		return fmt.Sprintf("%s (%d)", a.Class, a.Status)
	case a.Rule != "":
		return fmt.Sprintf("%s (%s)", a.Class, a.Rule)
	default:
		return string(a.Class)
	}
}

func (a Attempt) tokens() string {
	n := strconv.FormatInt(a.Tokens, 10)
	switch a.Charge {
	case Reported:
		return n
	case Estimated, Unknown:
		return n + " (" + string(a.Charge) + ")"
	case Replayed:
		return "free"
	default:
		return ""
	}
}

func blankIf(blank bool, s string) string {
	if blank {
		return ""
	}
	return s
}

func count(n int, noun string) string {
	return strconv.Itoa(n) + " " + noun + blankIf(n == 1, "s")
}

func rounded(d time.Duration) time.Duration {
	if d >= time.Second {
		return d.Round(100 * time.Millisecond)
	}
	return d.Round(time.Millisecond)
}

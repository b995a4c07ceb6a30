package policy

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

// A Table is the decision table: how many attempts each class of failure gets, and how long to
// wait between them. The zero Table is the default one; print it to see it. A Table must not
// change once it is in use.
type Table struct {
	// Rows replaces the default rows of the classes that it names.
	Rows map[Class]Row
	// MaxWait is the longest that a call waits for a hint, a hold or its budget. A longer wait
	// stops the call at once. The default is 2 minutes, and an hour for a turn in a budget.
	MaxWait time.Duration
	// Rules are tried in order before the built-in ones.
	Rules []Rule
}

// A Row is the decision for one class. A zero field keeps that class's default.
type Row struct {
	// Attempts is the most attempts of one call that may end in this class. 1 means no retry.
	Attempts int
	// Backoff is the first wait when the provider gives no hint. It doubles with each failure.
	Backoff time.Duration
	// MaxBackoff caps the doubling. The default is 30 seconds.
	MaxBackoff time.Duration
}

const (
	defaultMaxWait    = 2 * time.Minute
	defaultMaxBackoff = 30 * time.Second
	// Each silent attempt costs a whole timeout, and is probably billed.
	silentAttempts = 2
)

func defaultRow(c Class) Row {
	switch c {
	case Throttled:
		return Row{Attempts: 3, Backoff: time.Second}
	case Unavailable:
		return Row{Attempts: 5, Backoff: 500 * time.Millisecond}
	case Truncated:
		return Row{Attempts: 3, Backoff: 500 * time.Millisecond}
	default:
		return Row{Attempts: 1, Backoff: time.Second}
	}
}

// Row returns the row in force for c, with its defaults filled in.
func (t Table) Row(c Class) Row {
	set, def := t.Rows[c], defaultRow(c)
	backoff := cmp.Or(set.Backoff, def.Backoff)
	return Row{
		Attempts:   cmp.Or(set.Attempts, def.Attempts),
		Backoff:    backoff,
		MaxBackoff: cmp.Or(set.MaxBackoff, max(backoff, defaultMaxBackoff)),
	}
}

// WaitLimit returns the MaxWait in force.
func (t Table) WaitLimit() time.Duration { return cmp.Or(t.MaxWait, defaultMaxWait) }

// Attempts returns how many attempts of one call may end as f did.
func (t Table) Attempts(f Failure) int {
	n := t.Row(f.Class).Attempts
	if f.Silent {
		return min(n, silentAttempts)
	}
	return n
}

// Wait returns how long to wait after f, the nth failure of a call, counting from 1. The call
// must wait least; jitter is a random extra that spreads callers out, and may be cut short.
func (t Table) Wait(f Failure, n int, now time.Time) (least, jitter time.Duration) {
	if hint := f.ReadyAt.Sub(now); !f.ReadyAt.IsZero() && hint > 0 {
		return hint, rand.N(min(hint/10, time.Second) + 1)
	}
	if f.Class == Throttled && f.Limit.Window == time.Minute && f.ReadyAt.IsZero() {
		return min(time.Minute, t.WaitLimit()), rand.N(time.Second)
	}
	if f.Class == Truncated {
		if n--; n == 0 {
			return 0, 0
		}
	}
	row := t.Row(f.Class)
	ceiling := min(row.MaxBackoff, t.WaitLimit())
	least = min(row.Backoff, ceiling)
	for ; n > 1 && least < ceiling; n-- {
		least += min(least, ceiling-least)
	}
	return least, rand.N(least/4 + 1)
}

// Validate returns an error that names the first invalid field, or nil.
func (t Table) Validate() error {
	if t.MaxWait < 0 {
		return fmt.Errorf("MaxWait is negative (%v)", t.MaxWait)
	}
	for _, c := range slices.Sorted(maps.Keys(t.Rows)) {
		switch row := t.Rows[c]; {
		case !slices.Contains(classes[:], c):
			return fmt.Errorf("Rows has the unknown class %q", c)
		case row.Attempts < 0:
			return fmt.Errorf("Rows[%s].Attempts is negative (%d)", c, row.Attempts)
		case row.Backoff < 0:
			return fmt.Errorf("Rows[%s].Backoff is negative (%v)", c, row.Backoff)
		case row.MaxBackoff < 0:
			return fmt.Errorf("Rows[%s].MaxBackoff is negative (%v)", c, row.MaxBackoff)
		}
	}
	for i, rule := range t.Rules {
		if err := rule.validate(); err != nil {
			return fmt.Errorf("Rules[%d].%w", i, err)
		}
	}
	return nil
}

// Describe says in words how often and after what wait a failure of class c is retried.
func (t Table) Describe(c Class) (retry, wait string) {
	row := t.Row(c)
	if row.Attempts == 1 {
		if c.RateLimit() {
			return "no", "none; reports the reset, if it is known"
		}
		return "no", "none"
	}
	retry = fmt.Sprintf("up to %d attempts", row.Attempts)
	wait = fmt.Sprintf("the hint, else %v doubling to %v", row.Backoff, row.MaxBackoff)
	switch c {
	case Throttled:
		wait += " (60s for a per-minute limit)"
	case Unavailable:
		retry += fmt.Sprintf(" (%d if silent)", min(row.Attempts, silentAttempts))
	case Truncated:
		wait = fmt.Sprintf("none at first, then %v doubling to %v", row.Backoff, row.MaxBackoff)
	default:
	}
	return retry, wait
}

// String returns the table as aligned text.
func (t Table) String() string {
	var b strings.Builder
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "CLASS\tRETRY\tWAIT")
	for _, c := range classes {
		retry, wait := t.Describe(c)
		fmt.Fprintf(w, "%s\t%s\t%s\n", c, retry, wait)
	}
	_ = w.Flush() // a Builder never fails
	fmt.Fprintf(&b, "Jitter only adds to a wait. A wait over %v, or past the deadline, stops the call at once.\n", t.WaitLimit())
	for _, rule := range t.Rules {
		fmt.Fprintf(&b, "Added rule %q gives %s.\n", rule.Name, rule.Class)
	}
	return b.String()
}

package main

import (
	"cmp"
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/loops"
)

func printLoops(c *console, r *loops.Report) error {
	t := &r.Total
	c.line(bold, "%s", join(", ", plural(t.Tasks, "task"), work(&t.Tally), when(t.Replayed > 0, digits(t.Replayed)+" replayed"),
		digits(t.Failed)+" failed", plural(t.Fingerprints, "fingerprint")))
	c.line(bold, "%s", spend(&t.Tally))
	if s := asides(&t.Tally); s != "" {
		c.line(plain, "%s", s)
	}
	printNames(c, r)
	for i, l := range r.Loops {
		if c.line(plain, ""); i == 0 {
			c.line(bold, "Loops, %s", order(r))
		}
		c.line(red, "%d. %s: %s", i+1, l.Op, l.Failure())
		for _, s := range []string{place(l), join(", ", work(&l.Tally), spend(&l.Tally)), asides(&l.Tally), lastStop(l)} {
			if s != "" {
				c.line(plain, "   %s", s)
			}
		}
		c.line(yellow, "   %s", l.Advice)
	}
	more(c, t.Loops-len(r.Loops), "loop")

	if len(r.Stopped) > 0 {
		c.line(plain, "")
		c.line(bold, "Tasks that stopped, latest first")
	}
	for _, task := range r.Stopped {
		c.line(plain, "%s%s: %s at %s", taskTitle(task.ID, task.Name), when(task.Under != "", " in "+task.Under), task.Outcome, moment(task.Ended))
		if s := whyStopped(task); s != "" {
			c.line(plain, "   %s", s)
		}
	}
	more(c, t.Stopped-len(r.Stopped), "stopped task")
	return nil
}

func printNames(c *console, r *loops.Report) {
	if len(r.Names) > 0 {
		c.line(plain, "")
		c.line(bold, "Waste by task name, %s", order(r))
	}
	for _, n := range r.Names {
		c.line(plain, "%s: %s", nameTitle(n.Name), join(", ", when(n.Tasks > 0, plural(n.Tasks, "task")), spend(&n.Tally)))
	}
	more(c, r.Total.Names-len(r.Names), "name")
}

func order(r *loops.Report) string {
	if r.OrderedBy == loops.ByCost {
		return "most wasted money first"
	}
	return "most wasted tokens first"
}

func nameTitle(name string) string { return cmp.Or(name, "(no name)") }

func more(c *console, n int, noun string) {
	if n > 0 {
		c.line(plain, "")
		c.line(dim, "%s; -top 0 lists all", plural(n, "more "+noun))
	}
}

func taskTitle(id, name string) string {
	switch {
	case id == "":
		return "outside any task"
	case name == "":
		return "task " + id
	}
	return "task " + name + " (" + id + ")"
}

func place(l *loops.Loop) string {
	return join(", ", taskTitle(l.Task, l.TaskName), when(l.Step != "" && l.Op != "step "+l.Step, "step "+l.Step),
		"fingerprint "+l.Fingerprint, when(l.OtherTasks > 0, "also in "+plural(l.OtherTasks, "other task")))
}

func work(t *loops.Tally) string {
	return plural(t.Calls, "call") + when(t.Refused > 0, " ("+digits(t.Refused)+" refused unsent)") + ", " + plural(t.Attempts, "attempt")
}

func spend(t *loops.Tally) string {
	return plural(t.Tokens, "token") + when(t.Cost > 0, " ("+budget.Money(t.Cost).String()+")") +
		", " + digits(t.WastedTokens) + " wasted" + when(t.WastedCost > 0, " ("+budget.Money(t.WastedCost).String()+")") +
		when(t.Repeats > 0, " by "+plural(t.Repeats, "repeat"))
}

// asides says what the totals hide.
func asides(t *loops.Tally) string {
	waited := time.Duration(t.Waited)
	return join("; ",
		when(t.Unknown > 0, plural(t.Unknown, "unknown outcome")+", estimated at "+plural(t.UnknownTokens, "token")),
		when(t.Late > 0, "late usage for "+plural(t.Late, "attempt")+", "+plural(t.LateTokens, "token")),
		when(t.Unpriced > 0, "cost unknown for "+plural(t.Unpriced, "attempt")),
		when(waited >= 100*time.Millisecond, "waited "+span(waited)))
}

func lastStop(l *loops.Loop) string {
	return when(l.Stop != "", "stop: "+string(l.Stop)+when(!l.ReadyAt.IsZero(), ", ready at "+readyTime(l.ReadyAt)))
}

func whyStopped(t *loops.Task) string {
	if t.Stop == "" {
		return when(t.Outcome == "failed", "its own work returned an error, which journals do not record")
	}
	ready := cmp.Or(readyTime(t.ReadyAt), when(t.Class.RateLimit(), "an unknown time"))
	return join("; ", join(": ", loops.Ending(t.Stop, t.Class), t.Why), when(ready != "", "ready at "+ready), t.Next)
}

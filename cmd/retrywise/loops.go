package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"github.com/retrywise-go/retrywise/internal/journal"
	"github.com/retrywise-go/retrywise/internal/loops"
)

var loopsCommand = command{
	name: "loops", operands: "FILE...", least: 1, most: -1,
	summary: "show what repeated failures cost, from journals",
	details: `Loops reads journals that task.NewJournal wrote; "-" is standard input. It groups the failed
attempts by outermost task and failure fingerprint. In each group, every attempt after the first
is a repeat, and what the repeats used is wasted. The groups are ordered by wasted money, or by
wasted tokens if any have no price. It also totals the waste by task name, and lists the tasks
that stopped.

Events may be in any order, in several files and among other log lines. One that appears twice
counts once. Lines that cannot be read are counted in a warning.

  retrywise loops journal.jsonl
  zcat old/*.gz | retrywise loops -json - journal.jsonl
  retrywise loops -html journal.jsonl > loops.html`,
	define: func(flags *flag.FlagSet) action {
		var f loopsFlags
		flags.BoolVar(&f.html, "html", false, "print one self-contained page, with a timeline of each task")
		flags.StringVar(&f.task, "task", "", "read only the task with this `ID` or name, and the tasks inside it")
		flags.Func("top", "list at most `N` loops and tasks, 0 for all (default 20; 200 with -html; 1000 with -json)", func(s string) error {
			f.top = new(int)
			if _, err := fmt.Sscanln(s, f.top); err != nil || *f.top < 0 {
				return errors.New("not a count")
			}
			return nil
		})
		return f.run
	},
}

type loopsFlags struct {
	html bool
	task string
	top  *int
}

func (f *loopsFlags) run(_ context.Context, c *console, paths []string) error {
	var skipped []string
	options, show := loops.Options{Top: 20}, printLoops
	switch {
	case f.html && c.json:
		return usageError("give either -html or -json")
	case f.html:
		options = loops.Options{Top: 200, Timelines: true}
		show = func(c *console, r *loops.Report) error { return printPage(c, r, skipped) }
	case c.json:
		options.Top, show = 1000, func(c *console, r *loops.Report) error { return c.printJSON(r) }
	}
	if f.top != nil {
		options.Top = *f.top
	}
	options.Task = f.task
	analysis := loops.New(options)
	skipped, err := f.gather(c, paths, analysis)
	if err != nil {
		return err
	}
	report := analysis.Report()
	if f.task != "" && report.Total.Tasks == 0 {
		return fmt.Errorf("the journal has no task with the ID or name %q", f.task)
	}
	return show(c, report)
}

// gather reads the journals, and returns a note for each that had lines to skip.
func (f *loopsFlags) gather(c *console, paths []string, analysis *loops.Analysis) (skipped []string, _ error) {
	events, cause := 0, ""
	for _, path := range paths {
		var s journal.Summary
		err := c.read(path, func(r io.Reader) (err error) {
			s, err = journal.Read(r, analysis.Add)
			return err
		})
		if errors.Is(err, fs.ErrNotExist) && f.html && strings.HasSuffix(path, ".html") {
			return nil, usageError("-html prints the page, and takes no file name; add: > " + path)
		} else if err != nil {
			return nil, err
		}
		events += s.Events
		flaw := when(s.Damaged > 0, fmt.Sprintf("line %d %s", s.FirstDamaged, s.Flaw))
		if cause == "" && flaw != "" {
			cause = inputName(path) + ": " + flaw
		}
		if s.Damaged+s.Foreign > 0 {
			note := inputName(path) + ": skipped " + join("; ", join(" and ",
				when(s.Damaged > 0, fmt.Sprintf("%s (the first is line %d)", plural(s.Damaged, "unreadable line"), s.FirstDamaged)),
				when(s.Foreign > 0, plural(s.Foreign, "line")+" not from a journal")), flaw)
			c.warn("warning: %s", note)
			skipped = append(skipped, note)
		}
	}
	if events == 0 && len(skipped) > 0 {
		return nil, errors.New("found no event: " + join("; ", cause, "loops reads uncompressed JSON Lines, one event to a line, as task.NewJournal writes them"))
	}
	return skipped, nil
}

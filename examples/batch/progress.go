package main

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/retrywise-go/retrywise/task"
)

// showProgress returns an OnProgress that draws a bar on a terminal, and writes plain lines elsewhere.
func showProgress(out io.Writer, total int) func(task.Progress) {
	if f, ok := out.(*os.File); ok && term.IsTerminal(int(f.Fd())) {
		return bar(out, total)
	}
	return lines(out)
}

func bar(out io.Writer, total int) func(task.Progress) {
	b := progressbar.NewOptions(total,
		progressbar.OptionSetWriter(out),
		progressbar.OptionShowCount(),
		progressbar.OptionSetWidth(20),
		progressbar.OptionSetPredictTime(false), // its own estimate knows nothing of pauses
		progressbar.OptionShowDescriptionAtLineEnd(),
		progressbar.OptionOnCompletion(func() { fmt.Fprintln(out) }))
	return func(p task.Progress) {
		b.Describe(describe(p))
		_ = b.Set(p.Done + p.Failed) // a bar that cannot be drawn must not stop the batch
	}
}

// lines writes one for each quarter of the batch, and for each pause.
func lines(out io.Writer) func(task.Progress) {
	quarters := 0
	return func(p task.Progress) {
		ended := p.Done + p.Failed
		if reached := 4 * ended / max(p.Total, 1); reached > quarters || !p.PausedUntil.IsZero() {
			quarters = reached
			fmt.Fprintf(out, "%d/%d: %s\n", ended, p.Total, describe(p))
		}
	}
}

func describe(p task.Progress) string {
	text := fmt.Sprintf("%d failed, %v", p.Failed, p.Cost)
	switch {
	case !p.PausedUntil.IsZero():
		return text + ", paused until " + p.PausedUntil.Format(time.TimeOnly)
	case !p.EndsAt.IsZero() && p.Done+p.Failed < p.Total:
		return text + ", ends at about " + p.EndsAt.Format(time.TimeOnly)
	}
	return text
}

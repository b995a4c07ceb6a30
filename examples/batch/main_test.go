package main

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/retrywise-go/retrywise/task"
)

func TestRepairPassFinishesTheBatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		if err := run(t.Context(), &out); err != nil {
			t.Fatal(err)
		}
		for _, want := range []string{"ticket 7: cannot fit", "outside its repair share", "repair pass:", "20/40: 1 failed", "paused until", "40/40", "done: "} {
			if !strings.Contains(out.String(), want) {
				t.Errorf("%q is missing from:\n%s", want, &out)
			}
		}
		if strings.ContainsAny(out.String(), "\r\x1b") {
			t.Errorf("the output is not plain lines: %q", &out)
		}
	})
}

func TestTheBarShowsAPause(t *testing.T) {
	var out strings.Builder
	show := bar(&out, 4)
	show(task.Progress{Total: 4, Done: 1})
	show(task.Progress{Total: 4, Done: 1, PausedUntil: time.Date(2000, 1, 1, 8, 0, 0, 0, time.UTC)})
	if got := out.String(); !strings.Contains(got, "1/4") || !strings.Contains(got, "paused until 08:00:00") {
		t.Errorf("got %q", got)
	}
}

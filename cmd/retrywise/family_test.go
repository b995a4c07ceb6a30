package main

import (
	"context"
	"regexp"
	"strings"
	"testing"

	"github.com/retrywise-go/retrywise/fallback"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/task"
	"github.com/retrywise-go/retrywise/transport"
)

type job = func(context.Context) error

func inChild(name string, work job) job {
	return func(ctx context.Context) error {
		_, err := task.Run(ctx, task.Spec{Name: name}, work)
		return err
	}
}

// fiveTimes returns the journal of a task named "job" whose call of 1,000 tokens fails five times in wrap.
func fiveTimes(t *testing.T, id string, wrap func(job) job) string {
	var out strings.Builder
	rt := transport.New(transport.Config{Base: llmtest.New(llmtest.Config{Fault: llmtest.Always(llmtest.InvalidRequest(1000))})})
	try := wrap(func(ctx context.Context) error { return ask(ctx, rt, "m", "Hello.") })
	_, err := task.Run(t.Context(), task.Spec{ID: id, Name: "job", Observers: []task.Observer{task.NewJournal(&out)}}, func(ctx context.Context) (err error) {
		for range 5 {
			err = try(ctx)
			task.Changed(ctx, "again")
		}
		return err
	})
	if err == nil {
		t.Fatal("the task succeeded")
	}
	return out.String()
}

func TestChildrenCountUnderTheirTask(t *testing.T) {
	for name, wrap := range map[string]func(job) job{
		"child":      func(w job) job { return inChild("part", w) },
		"grandchild": func(w job) job { return inChild("part", inChild("", inChild("piece", w))) },
		"item": func(w job) job {
			return func(ctx context.Context) error {
				_, err := task.Each(ctx, task.Batch{}, []int{1}, func(ctx context.Context, _ int) error { return w(ctx) })
				return err
			}
		},
		"pipeline": func(w job) job {
			return func(ctx context.Context) error {
				_, err := fallback.Run(ctx, fallback.Plan{Providers: []fallback.Provider{{Name: "a"}}},
					func(ctx context.Context, _ fallback.Provider) (int, error) { return 0, w(ctx) })
				return err
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			journal := fiveTimes(t, "job-1", wrap) + careless(t, "other", true)
			for _, flags := range [][]string{nil, {"-task", "job"}, {"-task", "job-1"}} {
				r := loopsOf(t, journal, flags...)
				if l := r.Loops[0]; l.Task != "job-1" || l.Repeats != 4 || l.Wasted != 4000 || flags != nil && r.Total.Tokens != 5000 {
					t.Errorf("%v gives %+v", flags, r)
				}
			}
		})
	}
}

func TestAChildCanBeSelectedAndIsListedIfItStopped(t *testing.T) {
	journal := fiveTimes(t, "job-1", func(w job) job { return inChild("part", inChild("piece", w)) })
	retrywise(t, journal, "loops", "-", "-task", "part").want(t, 0, "10 tasks, 5 calls", "5,000 tokens, 0 wasted")
	retrywise(t, journal, "loops", "-").want(t, 0, "11 tasks, 5 calls", ") in job-1: failed")
}

func TestWasteByNameAndOrder(t *testing.T) {
	direct := func(w job) job { return w }
	journal := careless(t, "small", true) + fiveTimes(t, "1", direct) + fiveTimes(t, "2", direct)
	retrywise(t, journal, "loops", "-").want(t, 0, "Loops, most wasted tokens first",
		"job: 2 tasks, 10,000 tokens, 8,000 wasted by 8 repeats\nsmall: 1 task, 6 tokens, 4 wasted by 2 repeats\n")
	retrywise(t, journal, "loops", "-", "-top", "1").want(t, 0, "1 more name")
	retrywise(t, journal, "loops", "-", "-html").want(t, 0, "Waste by task name, most wasted tokens first", ">8,000<")
	retrywise(t, journal, "loops", "-", "-json").want(t, 0, `"ordered_by": "wasted_tokens"`, `"wasted_tokens": 8000`)
	// Only the tokens that are reported need a price.
	retrywise(t, journal+fixtureText(t), "loops", "-", "-task", "extract").want(t, 0, "Loops, most wasted money first")
}

func TestSkippedLinesAreExplained(t *testing.T) {
	journal := fixtureText(t)
	retrywise(t, journal+"<b>\n"+journal[:90], "loops", "-", "-html").
		want(t, 0, "skipped 1 unreadable line", "1 line not from a journal", "is not one whole JSON object")
	if page := retrywise(t, journal, "loops", "-", "-html").stdout; strings.Contains(page, "not counted") {
		t.Error("the page of a clean journal speaks of skipped lines")
	}
	times := regexp.MustCompile(`"time":"[^"]*"`)
	for value, want := range map[string]string{
		`"02/11/2026 09:00"`: `line 1 has "time": "02/11/2026 09:00", which is not a time in RFC 3339`,
		`1793610000`:         `line 1 has "time": 1793610000, which is not a time in RFC 3339`,
		`null`:               `line 1 has no "time"`,
	} {
		retrywise(t, times.ReplaceAllString(journal, `"time":`+value), "loops", "-").want(t, 1, "found no event: standard input: "+want)
	}
}

func TestTimesThatToolsRespell(t *testing.T) {
	journal := fixtureText(t)
	want := retrywise(t, journal, "loops", "-")
	times := regexp.MustCompile(`"(\d{4}-\d\d-\d\d)T([\d:.]+)Z"`)
	for _, form := range []string{`"$1 ${2}Z"`, `"${1}T$2+0000"`, `"$1 $2+00"`, `"$1 $2+00:00"`} {
		if got := retrywise(t, times.ReplaceAllString(journal, form), "loops", "-"); got != want {
			t.Errorf("%s gives %+v", form, got)
		}
	}
}

func TestNamesKeepTheirSpelling(t *testing.T) {
	// A joined emoji, a Persian word, wide and fixed spaces, a recent emoji and the flag of Wales.
	const name = "👩\u200d🔬 می\u200cرود\u3000a\u00a0b \U0001FAE9 🏴\U000E0067\U000E0062\U000E0077\U000E006C\U000E0073\U000E007F"
	journal := careless(t, name+" \U000E0041\u2028", true)
	for _, flag := range []string{"-top=5", "-html"} {
		retrywise(t, journal, "loops", flag, "-").want(t, 0, name+" \ufffd\ufffd")
	}
}

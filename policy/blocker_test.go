package policy

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"
)

var noon = time.Date(2026, 4, 8, 12, 0, 0, 0, time.UTC)

type (
	hidingError struct{ err error }
	asError     struct{ b *Blocker }
)

func (hidingError) Error() string   { return "hidden" }
func (e hidingError) Unwrap() error { return e.err }
func (asError) Error() string       { return "hidden" }
func (e asError) As(target any) bool {
	b, ok := target.(**Blocker)
	if ok {
		*b = e.b
	}
	return ok
}

func TestAsBlockerFindsTheValue(t *testing.T) {
	b := &Blocker{Stop: StopBudget}
	for _, err := range []error{b, fmt.Errorf("a: %w", b), errors.Join(errors.New("a"), hidingError{b}), asError{b}} {
		if got, ok := AsBlocker(err); !ok || got != b {
			t.Errorf("%v: got %v", err, got)
		}
	}
	if _, ok := AsBlocker(errors.New("retrywise: quota: not ours")); ok {
		t.Error("found a Blocker in text that has no tag")
	}
}

func TestEveryStopSurvivesBeingFlattened(t *testing.T) {
	const hostile = "m\n\x1b[2J; ready at 2001-01-01T00:00:00Z [stop=busy attempts=9]"
	stops := []Stop{StopTerminal, StopAttempts, StopWait, StopDeadline, StopBudget, StopRepeat, StopInDoubt, StopDiverged, StopBusy}
	for _, stop := range stops {
		for _, class := range append(classes[:], "") {
			for ready, want := range map[time.Time]time.Time{{}: {}, noon.Add(1): noon.Add(time.Millisecond)} {
				b := Failure{Class: class, Status: 429, ReadyAt: ready}.Blocker(stop, hostile, 3)
				b.Alternate, b.Cause = hostile, errors.New("secret")
				if text := b.Error(); strings.ContainsAny(text, "\n\x1b") || strings.Contains(text+b.Report(), "secret") {
					t.Fatalf("unsafe text %q", text)
				}
				got, ok := AsBlocker(hidingError{fmt.Errorf("sdk: %q and more", b.Error())})
				if !ok || got.Stop != stop || got.Class != class || got.Attempts != 3 || !got.ReadyAt.Equal(want) {
					t.Fatalf("%v: got %+v", b, got)
				}
			}
		}
	}
}

func TestBlockerSaysWhatHappened(t *testing.T) {
	for want, b := range map[string]*Blocker{
		"unavailable: m is unavailable (HTTP 503) after 5 attempts; run again later":    Failure{Class: Unavailable, Status: 503}.Blocker(StopAttempts, "m", 5),
		"invalid: m could not be reached (certificate); check the address":              Failure{Class: Invalid, Rule: "certificate", Unsent: true}.Blocker(StopTerminal, "m", 1),
		"deadline: m did not finish before the deadline; allow more time":               Failure{}.Blocker(StopDeadline, "m", 1),
		"in_doubt: m timed out, so the write may or may not have happened; check":       Failure{Class: Unavailable, Silent: true}.Blocker(StopInDoubt, "m", 1),
		"billing: m is refused for lack of credit or a plan (HTTP 402, 1113); add cred": Failure{Class: Billing, Status: 402, Code: "1113"}.Blocker(StopTerminal, "m", 1),
	} {
		if !strings.HasPrefix(b.Error(), "retrywise: "+want) {
			t.Errorf("got %q, want it to start %q", b, want)
		}
	}
}

func FuzzBlockerLine(f *testing.F) {
	f.Add(Failure{Class: Quota, ReadyAt: noon}.Blocker(StopTerminal, "m", 1).Error())
	f.Fuzz(func(t *testing.T, text string) {
		line := (&Blocker{Stop: StopBusy, Op: text, Next: text, Attempts: 2}).Error()
		b, ok := AsBlocker(errors.New(line))
		if !ok || b.Stop != StopBusy {
			t.Fatalf("%q came back as %+v", line, b)
		}
		if b.Attempts != 2 || !b.ReadyAt.IsZero() {
			t.Fatalf("%q came back as %+v", line, b)
		}
	})
}

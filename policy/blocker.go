package policy

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/retrywise-go/retrywise/internal/classify"
)

// A Stop is the reason why nothing more was tried.
type Stop string

// The stops.
const (
	StopTerminal Stop = "terminal" // the failure is one that no retry cures
	StopAttempts Stop = "attempts" // the attempts are spent
	StopWait     Stop = "wait"     // the wait would be longer than MaxWait
	StopDeadline Stop = "deadline" // the deadline has passed, or would during the wait
	StopBudget   Stop = "budget"   // the budget cannot cover the call
	StopRepeat   Stop = "repeat"   // the same thing was tried again, and nothing had changed
	StopInDoubt  Stop = "in_doubt" // a write may or may not have happened
	StopDiverged Stop = "diverged" // a resumed run made a write unlike the one on record
	StopBusy     Stop = "busy"     // another run holds this task's ID
)

// A Blocker is the error that says why work stopped and when to come back. Its text holds no
// credential, prompt or provider's prose; those stay in Cause.
type Blocker struct { //nolint:errname // named for what it tells the caller, as in "the blocker is a spent quota"
	Stop Stop
	// Class is the class of the last failure, or empty if there was none.
	Class Class
	// Attempts is how many attempts the stopped call or step made.
	Attempts int
	// ReadyAt is when a retry can work. It is zero when that is unknown.
	ReadyAt time.Time
	// ReadySource says where ReadyAt came from.
	ReadySource string
	// Window is the period of the limit that was met, or 0 when that is unknown.
	Window time.Duration

	// Op names what stopped: a model, a request or a step.
	Op string
	// Reason says what happened, as a phrase that follows Op.
	Reason string
	// Unchanged says what stayed the same from one attempt to the next.
	Unchanged string
	// Next is the smallest safe next step.
	Next string
	// Alternate names a provider that could do the work and was not tried, and AlternateLabel is
	// its name for people.
	Alternate, AlternateLabel string

	// Cause is the last underlying error, or nil. It is not part of the Blocker's text.
	Cause error
}

// Error returns one line that says what happened and what to do next. The line ends in a tag
// from which [AsBlocker] can rebuild the Blocker.
func (b *Blocker) Error() string {
	var s strings.Builder
	s.WriteString(classify.StopPrefix + b.headline() + ": ")
	s.WriteString(plain(strings.TrimSpace(b.Op + " " + cmp.Or(b.Reason, "stopped"))))
	if !b.ReadyAt.IsZero() {
		s.WriteString("; ready at " + b.readyText())
	}
	if next := b.next(); next != "" {
		s.WriteString("; " + plain(next))
	}
	s.WriteString(" [stop=" + string(b.Stop))
	if b.Class != "" {
		s.WriteString(" class=" + string(b.Class))
	}
	s.WriteString(" attempts=" + strconv.Itoa(b.Attempts) + "]")
	return s.String()
}

// Unwrap returns the Cause.
func (b *Blocker) Unwrap() error { return b.Cause }

// Report returns the Blocker as several labelled lines, for a person to read.
func (b *Blocker) Report() string {
	ready := ""
	switch {
	case !b.ReadyAt.IsZero() && b.ReadySource != "":
		ready = b.readyText() + " (from " + b.ReadySource + ")"
	case !b.ReadyAt.IsZero():
		ready = b.readyText()
	case b.Class.RateLimit():
		ready = "unknown"
	}
	var s strings.Builder
	for _, row := range [...][2]string{
		{"stop", string(b.Stop)},
		{"class", string(b.Class)},
		{"operation", b.Op},
		{"reason", b.Reason},
		{"attempts", strconv.Itoa(b.Attempts)},
		{"unchanged", b.Unchanged},
		{"ready at", ready},
		{"next step", b.next()},
	} {
		if row[1] != "" {
			fmt.Fprintf(&s, "%-10s %s\n", row[0], plain(row[1]))
		}
	}
	return s.String()
}

// headline is the class when the provider's failure ended the call, and otherwise the stop.
func (b *Blocker) headline() string {
	switch b.Stop {
	case StopTerminal, StopAttempts, StopWait:
		return cmp.Or(string(b.Class), string(b.Stop))
	default:
		return string(b.Stop)
	}
}

// readyText rounds up, so that a caller who comes back at the printed time is not early.
func (b *Blocker) readyText() string {
	return b.ReadyAt.Add(time.Millisecond - 1).UTC().Format("2006-01-02T15:04:05.999Z07:00")
}

func (b *Blocker) next() string {
	switch {
	case b.Alternate == "":
		return b.Next
	case b.Next == "":
		return "switch to " + b.Alternate
	default:
		return "switch to " + b.Alternate + " or " + b.Next
	}
}

// plain keeps a name from breaking the line, forging its parts or driving a terminal.
func plain(s string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == ';':
			return ','
		case r == '"':
			return '\''
		case !unicode.IsPrint(r):
			return ' '
		}
		return r
	}, strings.ReplaceAll(s, "[stop=", "(stop="))
}

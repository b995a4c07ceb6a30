package classify

import (
	"strconv"
	"strings"
	"time"
)

// StopPrefix opens the line that a policy.Blocker prints.
const StopPrefix = "retrywise: "

// StopHeader holds that line on a response that carries a stop.
const StopHeader = "Retrywise-Stop"

var stopLinePattern = lazily(StopPrefix +
	`[a-z_]+: ([^;\n]*?)(?:; ready at ([0-9T:.Z-]+))?(?:; ([^;\n]*?))? \[stop=([a-z_]+)(?: class=([a-z_]+))? attempts=(\d+)\]`)

// A StopLine is what is left of a policy.Blocker once a client has turned it into text.
type StopLine struct {
	Stop         string
	Class        Class
	Attempts     int
	ReadyAt      time.Time
	Reason, Next string
	// In is the error whose text holds the line.
	In error
}

// FindStopLine returns the first stop line in the text of err or of an error under it. Inner errors
// are read too, because a wrapper may hide their text. So is the response that an error holds, which
// is all that openai-go keeps of a stop from the far side of a proxy.
func FindStopLine(err error) (StopLine, bool) {
	all, finite := walk(err)
	if !finite {
		return StopLine{}, false
	}
	for _, e := range all {
		if line, ok := stopLineIn(textOf(e)); ok {
			line.In = e
			return line, true
		}
	}
	line, ok := stopLineIn(expose(all).Header.Get(StopHeader))
	if ok {
		line.In = err
	}
	return line, ok
}

func stopLineIn(text string) (StopLine, bool) {
	if !strings.Contains(text, StopPrefix) {
		return StopLine{}, false
	}
	m := stopLinePattern().FindStringSubmatch(text)
	if m == nil {
		return StopLine{}, false
	}
	line := StopLine{Reason: m[1], Next: m[3], Stop: m[4], Class: Class(m[5])}
	line.Attempts, _ = strconv.Atoi(m[6])
	line.ReadyAt, _ = time.Parse(time.RFC3339, m[2]) // absent means unknown
	return line, true
}

// typedStop returns the failure behind the first of errs that is one of our stops.
func (c Classifier) typedStop(errs []error) (Failure, bool) {
	if c.Stop == nil {
		return Failure{}, false
	}
	for _, err := range errs {
		if f, ok := c.Stop(err); ok {
			return stopped(f), true
		}
	}
	return Failure{}, false
}

// anyStop returns the failure behind a stop anywhere under err, as a value or as text.
func (c Classifier) anyStop(err error) (Failure, bool) {
	all, _ := walk(err)
	if f, ok := c.typedStop(all); ok {
		return f, true
	}
	line, ok := FindStopLine(err)
	return stopped(Failure{Class: line.Class, ReadyAt: line.ReadyAt}), ok
}

// stopped names the rule. A stop with no class, such as a spent budget, is no failure of an attempt.
func stopped(f Failure) Failure {
	if f.Class == "" {
		return Failure{}
	}
	f.Rule = "blocker"
	return f
}

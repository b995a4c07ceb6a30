package policy

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
)

// A Rule gives a class to the failures that meet all of its conditions. A condition left at its
// zero value is met by any failure; a Rule needs at least one. Rules never see a healthy reply.
// The wait, the limit and the code are read from the reply as usual.
type Rule struct {
	// Name appears in [Failure.Rule].
	Name  string
	Class Class

	// Host is the request's host, or a domain above it. With a port, it matches only that port.
	Host string
	// Statuses holds the reply's status, or the one that its error names.
	Statuses []int
	// Codes holds one of the error's codes, types or reasons, in any letter case.
	Codes []string
	// Text matches the error's messages, without text echoed from the request.
	Text *regexp.Regexp
	// Match is any further condition. It must be safe for concurrent use. For a Go error, it gets
	// as much of the reply as the error exposes, with the error's text as the body if it has none.
	Match func(Reply) bool

	// SharedPool and Narrow set the [Failure] fields of the same names.
	SharedPool, Narrow bool
}

func (r Rule) validate() error {
	switch {
	case r.Name == "":
		return errors.New("Name is empty")
	case !slices.Contains(classes[:], r.Class):
		return fmt.Errorf("Class is unknown (%q)", r.Class)
	case !r.hasCondition():
		return errors.New("Match is nil and no other condition is set, so the rule would match every failure")
	}
	return nil
}

func (r Rule) hasCondition() bool {
	return slices.Contains([]bool{r.Host != "", len(r.Statuses) > 0, len(r.Codes) > 0, r.Text != nil, r.Match != nil}, true)
}

package policy

import (
	"errors"
	"fmt"
	"net"
	"reflect"
	"regexp"
	"testing"
	"time"

	"github.com/retrywise-go/retrywise/internal/classify"
)

func TestNamesAgreeWithTheClassifier(t *testing.T) {
	theirs := []any{
		classify.Throttled, classify.Unavailable, classify.Truncated, classify.Quota, classify.Billing,
		classify.Auth, classify.Invalid, classify.TooLarge, classify.Content,
	}
	if got, want := fmt.Sprint(theirs, classify.Requests, classify.Tokens), fmt.Sprint(classes, Requests, Tokens); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

// A field that is added to either Failure must be added to the other, and to the conversion.
func TestEveryFieldOfAFailureIsConverted(t *testing.T) {
	in := classify.Failure{
		Class: classify.Quota, Rule: "r", Status: 429, Code: "c", ReadyAt: noon, ReadySource: "s",
		Limit: classify.Limit{Unit: classify.Tokens, Amount: 9, Window: day},
	}
	for _, flag := range []*bool{&in.SharedPool, &in.Narrow, &in.Unsure, &in.Silent, &in.Unsent, &in.NoModel} {
		*flag = true
		if got, want := fmt.Sprintf("%+v", failureFrom(in)), fmt.Sprintf("%+v", in); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	for field, value := range reflect.ValueOf(in).Fields() {
		if value.IsZero() {
			t.Errorf("this test does not set %s", field.Name)
		}
	}
}

func TestEveryConditionOfARuleCounts(t *testing.T) {
	rule := Rule{
		Name: "pot", Class: Quota, SharedPool: true, Narrow: true,
		Host: "corp.example", Statuses: []int{409}, Codes: []string{"POT"}, Text: regexp.MustCompile("empty"),
		Match: func(r Reply) bool { return r.Status == 409 },
	}
	classifyBy := func(r Rule) Failure {
		return Table{Rules: []Rule{r}}.Classify(Reply{Host: "llm.corp.example", Status: 409, Body: []byte(`{"code":"pot","message":"empty"}`)}, noon)
	}
	if got, want := classifyBy(rule), (Failure{Class: Quota, Rule: "pot", Status: 409, SharedPool: true, Narrow: true}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	for name, spoil := range map[string]func(*Rule){
		"Host":     func(r *Rule) { r.Host = "other.example" },
		"Statuses": func(r *Rule) { r.Statuses = []int{410} },
		"Codes":    func(r *Rule) { r.Codes = []string{"pan"} },
		"Text":     func(r *Rule) { r.Text = regexp.MustCompile("full") },
		"Match":    func(r *Rule) { r.Match = func(Reply) bool { return false } },
	} {
		r := rule
		spoil(&r)
		if f := classifyBy(r); f.Class != Invalid {
			t.Errorf("%s was ignored: %+v", name, f)
		}
	}
}

func TestABlockerKeepsItsFailure(t *testing.T) {
	b := &Blocker{Stop: StopTerminal, Class: Quota, ReadyAt: noon.Add(time.Hour), ReadySource: "Retry-After", Window: day}
	whole := Failure{Class: Quota, Rule: "blocker", ReadyAt: b.ReadyAt, ReadySource: b.ReadySource, Limit: Limit{Window: day}}
	for name, c := range map[string]struct {
		err  error
		want Failure
	}{
		"a value":    {b, whole},
		"through As": {asError{b}, whole},
		"joined":     {errors.Join(&net.DNSError{}, b), whole},
		"text":       {errors.New(b.Error()), Failure{Class: Quota, Rule: "blocker", ReadyAt: b.ReadyAt}},
		"a budget":   {&Blocker{Stop: StopBudget, Cause: errors.New("HTTP 503")}, Failure{}},
	} {
		for _, err := range []error{c.err, fmt.Errorf("step: %w", c.err)} {
			if got := (Table{}).ClassifyError(err, noon); got != c.want {
				t.Errorf("%s: ClassifyError gave %+v, want %+v", name, got, c.want)
			}
			if got := NetworkFailure(err); got != c.want {
				t.Errorf("%s: NetworkFailure gave %+v, want %+v", name, got, c.want)
			}
		}
	}
}

func TestBrokenErrorsHoldNoBlocker(t *testing.T) {
	loop := &hidingError{}
	loop.err = errors.Join(loop, loop)
	for i, err := range []error{nil, (*Blocker)(nil), hidingError{(*Blocker)(nil)}, asError{}, (*asError)(nil), loop} {
		if _, ok := AsBlocker(err); ok {
			t.Errorf("error %d is a Blocker", i)
		}
		if f := (Table{}).ClassifyError(err, noon); f != (Failure{}) {
			t.Errorf("error %d: got %+v", i, f)
		}
	}
}

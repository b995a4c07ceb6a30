package storetest

import (
	"bytes"
	"fmt"
	"maps"
	"testing"

	"github.com/retrywise-go/retrywise/resume"
)

func testPaging(t *testing.T, s Subject) {
	pager, ok := s.Store.(resume.Pager)
	if !ok {
		t.Skip("the store reads a task's outputs all at once")
	}
	ctx, saved := t.Context(), map[string]resume.Record{}
	Begin(t, s, "job", s.Retention)
	for i, kind := range []resume.Kind{resume.Write, resume.Reply, resume.Write, resume.Reply} {
		r := resume.Record{Key: fmt.Sprint(i), Kind: kind}.Finished(bytes.Repeat([]byte("\n"), resume.SmallOutput+i/2))
		saved[r.Key] = r
		OK(t, s.Put(ctx, "job", "a", r))
	}
	outline, omitted, err := pager.Outline(ctx, "job")
	Is(t, len(saved))(len(outline), err)
	Is(t, true)(maps.Equal(omitted, map[string]int{"2": resume.SmallOutput + 1, "3": resume.SmallOutput + 1}), nil)
	outputs, err := pager.Outputs(ctx, "job", []string{"3", "never there", "0", "1", "2"})
	Is(t, len(saved))(len(outputs), err)
	for _, r := range outline {
		Is(t, omitted[r.Key] == 0)(r.Whole(), nil)
		r.Output = outputs[r.Key]
		Is(t, true)(r.Whole() && r.Kind == saved[r.Key].Kind, nil)
	}
	Is(t, true)(pager.Is(s.Store) && !pager.Is(s), nil)
}

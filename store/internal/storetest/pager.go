package storetest

import (
	"bytes"
	"fmt"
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
	outline, err := pager.Outline(ctx, "job")
	Is(t, len(saved))(len(outline), err)
	for _, r := range outline {
		Is(t, len(saved[r.Key].Output) <= resume.SmallOutput)(r.Whole(), nil)
		r.Output, err = pager.Output(ctx, "job", r.Key)
		Is(t, true)(r.Whole() && r.Kind == saved[r.Key].Kind, err)
	}
	missing, err := pager.Output(ctx, "job", "never there")
	Is(t, 0)(len(missing), err)
	Is(t, true)(pager.Is(s.Store) && !pager.Is(s), nil)
}

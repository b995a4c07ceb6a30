package main

import (
	"encoding/json"
	"os"
	"reflect"
	"slices"
	"testing"
)

// Commit 6cf0493 wrote this journal, from the program in store/internal/released, and gave this
// report of it. It has routes, plans, alternates, items, child tasks, a write in doubt and a closed lane.
func TestReleasedJournalGivesItsReport(t *testing.T) {
	data, err := os.ReadFile("testdata/v1-moves.report.json")
	if err != nil {
		t.Fatal(err)
	}
	var want report
	if err := json.Unmarshal(data, &want); err != nil {
		t.Fatal(err)
	}
	r := retrywise(t, "", "loops", "-json", "testdata/v1-moves.jsonl")
	got := decoded[report](t, r)
	// That release took a pipeline's try for a task. The try's loop belongs to the task around it.
	const try = "BIJTHQBBDUERJP65KVQ6AV5PPT"
	want.Stopped = slices.DeleteFunc(want.Stopped, func(s struct{ Task string }) bool { return s.Task == try })
	moved := want.Loops[1]
	moved.Task = "report"
	want.Loops = slices.Insert(slices.Delete(want.Loops, 1, 2), 6, moved) // ties go by task and fingerprint
	for i := range min(len(got.Loops), len(want.Loops)) {
		want.Loops[i].Advice = got.Loops[i].Advice // its wording is not stored
	}
	if r.stderr != "" || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v\nwant %+v\nwith the warnings %q", got, want, r.stderr)
	}
}

// Commit 6cf0493 wrote this journal too. A call of 1,000 tokens fails five times through fallback.Run
// in the task "job", and five times more outside any task.
func TestReleasedTriesCountUnderTheirTask(t *testing.T) {
	const path = "testdata/v1-tries.jsonl"
	r := decoded[report](t, retrywise(t, "", "loops", "-json", path))
	if len(r.Loops) != 2 || r.Loops[0].Task != "" || r.Loops[1].Task != "job" || r.Total.Wasted != 8000 || len(r.Stopped) != 1 {
		t.Errorf("got %+v", r)
	}
	retrywise(t, "", "loops", path, "-task", "job").want(t, 0, "1 task, 5 calls", "5,000 tokens, 4,000 wasted by 4 repeats")
}

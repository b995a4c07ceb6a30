package main

import (
	"encoding/json"
	"os"
	"reflect"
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
	for i := range min(len(got.Loops), len(want.Loops)) {
		want.Loops[i].Advice = got.Loops[i].Advice // its wording is not stored
	}
	if r.stderr != "" || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v\nwant %+v\nwith the warnings %q", got, want, r.stderr)
	}
}

package released_test

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/resume"
	"github.com/retrywise-go/retrywise/task"
)

// What each task was charged when the stores were written.
const reportTokens, refundTokens, digestTokens = 458, 23, 59

func fixture(name string) []byte { return must(os.ReadFile(filepath.Join("testdata", name))) }

func fixtureLines(name string) []string { return linesOf(string(fixture(name))) }

func linesOf(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == '\n' || r == '\r' })
}

// eachStore runs test on a copy of each store, at the given time after it was written.
func eachStore(t *testing.T, after time.Duration, test func(*testing.T, resume.Store)) {
	t.Run("sqlite", func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "tasks.db")
		check(t, os.WriteFile(path, fixture("sqlite.db"), 0o600))
		withSQLite(t, path, after, test)
	})
	t.Run("redis", func(t *testing.T) {
		m := miniredis.RunT(t)
		load(t, m, fixture("redis.json"))
		withRedis(t, m, after, test)
	})
}

// wantLines reports the first line that differs.
func wantLines(t *testing.T, text string, want []string) {
	t.Helper()
	got := linesOf(text)
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			t.Errorf("line %d:\n got %s\nwant %s", i+1, got[i], want[i])
			return
		}
	}
	if len(got) != len(want) {
		t.Errorf("%d lines, want %d", len(got), len(want))
	}
}

func TestStoreReadsWhole(t *testing.T) {
	eachStore(t, time.Hour, func(t *testing.T, s resume.Store) { wantLines(t, listing(t, s), fixtureLines("listing.txt")) })
}

// wantResumed runs the first n tasks twice, since a run must leave the store as good as it found it.
func wantResumed(t *testing.T, s resume.Store, n int) {
	ids, spent := []string{"report", "refund", "digest"}[:n], []int64{reportTokens, refundTokens, digestTokens}
	results := fixtureLines("results.txt")
	last := slices.IndexFunc(results, func(line string) bool { return strings.HasPrefix(line, "task "+ids[n-1]) })
	for range 2 {
		p := newProgram(t, s, "New")
		receipts := p.run(ids...)
		wantLines(t, p.seen.String(), results[:last+1])
		if p.provider.Requests() != 0 || p.ran != nil {
			t.Fatalf("%d requests were sent, and the steps %q ran", p.provider.Requests(), p.ran)
		}
		if p.diverged {
			t.Error("the refused write did not fail as before")
		}
		for i, r := range receipts {
			if r.Tokens != 0 || r.Earlier.Tokens != spent[i] {
				t.Errorf("%s is charged %d tokens after %d, want none after %d", r.ID, r.Tokens, r.Earlier.Tokens, spent[i])
			}
		}
	}
}

// The closed lane's first probe is not yet due.
func TestEachTaskResumesWithNoRequest(t *testing.T) {
	eachStore(t, time.Second, func(t *testing.T, s resume.Store) { wantResumed(t, s, 3) })
}

// The throttles have ended, so only the checkpoints keep work with the providers that did it.
func TestMovedWorkIsNotDoneAgain(t *testing.T) {
	eachStore(t, time.Hour, func(t *testing.T, s resume.Store) { wantResumed(t, s, 2) })
}

func TestSharedBudgetKeepsItsSpending(t *testing.T) {
	eachStore(t, time.Hour, func(t *testing.T, s resume.Store) {
		const spent = reportTokens + refundTokens + digestTokens
		p := newProgram(t, s, "New")
		for tokens, fits := range map[int64]bool{spent: false, spent + 100: true} {
			team := budget.New(budget.Config{Name: "team", Store: s, Limits: budget.Limits{Tokens: tokens, RepairShare: -1}})
			_, err := task.Run(t.Context(), task.Spec{Shared: team}, func(ctx context.Context) error {
				_, err := p.post(ctx, "llm.example", "One more.", false)
				return err
			})
			if b, stopped := policy.AsBlocker(err); fits && err != nil || !fits && (!stopped || b.Stop != policy.StopBudget) {
				t.Errorf("under a budget of %d tokens, got %v", tokens, err)
			}
		}
	})
}

func TestWriteInDoubtCanBeResolved(t *testing.T) {
	eachStore(t, time.Hour, func(t *testing.T, s resume.Store) {
		doubts := must(resume.InDoubt(t.Context(), s, "refund"))
		if len(doubts) != 1 || doubts[0].Name != "pay back" {
			t.Fatalf("the writes in doubt are %+v", doubts)
		}
		check(t, resume.Resolve(t.Context(), s, "refund", doubts[0].Key, true, []byte(`"re_1"`)))
		p := newProgram(t, s, "New")
		if r := p.run("refund")[0]; r.Outcome != task.Done || p.ran != nil || !strings.Contains(p.seen.String(), "pay back: re_1\n") {
			t.Errorf("the steps %q ran, with the results\n%s", p.ran, &p.seen)
		}
	})
}

func TestClosedLaneReopens(t *testing.T) {
	eachStore(t, 7*time.Hour, func(t *testing.T, s resume.Store) {
		p := newProgram(t, s, "New")
		if r := p.run("digest")[0]; r.Replays != 1 || p.provider.Requests() != 1 {
			t.Errorf("%d replays and %d requests, want one of each", r.Replays, p.provider.Requests())
		}
	})
}

func TestWritesOutliveTheRest(t *testing.T) {
	eachStore(t, 2*resume.Retention, func(t *testing.T, s resume.Store) {
		p := newProgram(t, s, "New")
		receipts := p.run("report", "refund")
		if !slices.Equal(p.ran, []string{"look up"}) || receipts[0].Outcome != task.Done || receipts[1].Outcome != task.Unverified {
			t.Errorf("the steps %q ran, with the results\n%s", p.ran, &p.seen)
		}
	})
}

package loops

import (
	"math/rand/v2"
	"reflect"
	"strconv"
	"testing"

	"github.com/retrywise-go/retrywise/internal/journal"
)

func under(parent, task string, n int) journal.Line {
	l := failedAttempt(n, task, "a", 10)
	l.Parent, l.Time = parent, l.Start
	return l
}

func TestAnyParentsGiveOneReportInAnyOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	id := func() string { return []string{"", "a", "b", "c", "d", "e"}[random.IntN(6)] }
	for range 100 { // with cycles, and IDs that run under several parents
		var lines []journal.Line
		for n := range 8 {
			l := under(id(), id(), n+1)
			l.Time = l.Time.Truncate(4e9)
			lines = append(lines, l)
		}
		want := reportOf(0, lines...)
		random.Shuffle(len(lines), func(i, j int) { lines[i], lines[j] = lines[j], lines[i] })
		if got := reportOf(0, lines...); got.Total.Tokens != 80 || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v, want %+v", got, want)
		}
	}
}

func TestAResumedChildCountsWhereItRan(t *testing.T) {
	r := reportOf(0, under("monday", "child", 1), under("tuesday", "child", 2), under("tuesday", "child", 3))
	if len(r.Loops) != 2 || r.Loops[0].Task != "tuesday" || r.Loops[0].Attempts != 2 || r.Total.Tasks != 3 {
		t.Errorf("got %+v", r)
	}
}

func TestDeepNesting(t *testing.T) {
	var lines []journal.Line
	for n := 20_000; n > 0; n-- {
		lines = append(lines, under(strconv.Itoa(n-1), strconv.Itoa(n), n))
	}
	if r := reportOf(0, lines...); len(r.Loops) != 1 || r.Loops[0].Task != "0" || r.Total.Repeats != 19_999 {
		t.Errorf("got %+v", r.Total)
	}
}

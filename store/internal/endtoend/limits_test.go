package endtoend

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/policy"
	st "github.com/retrywise-go/retrywise/store/internal/storetest"
)

// testOneDay has two processes use up RequestsPerDay, and a third find it spent.
func testOneDay(t *testing.T, a address) {
	o, provider := newOrder(t, a, nil)
	o.Program, o.RequestsPerDay, o.For = "load", 12, time.Minute
	first, second := start(t, o).release(), start(t, o).release()
	for _, p := range []*process{first.wait(), second.wait(), run(t, o)} {
		if p.Class != policy.Quota || time.Until(p.ReadyAt).Round(time.Hour) != 24*time.Hour {
			t.Errorf("a process ended with %+v", p.report)
		}
	}
	st.Is(t, o.RequestsPerDay)(provider.Requests(), nil)
}

func TestRealFourProcessesShareInFlight(t *testing.T) {
	var open, over atomic.Int64
	o, _ := newOrder(t, onRealRedis(t), func(llmtest.Request) llmtest.Fault {
		if open.Add(1) > 2 {
			over.Add(1)
		}
		time.Sleep(50 * time.Millisecond)
		open.Add(-1)
		return llmtest.Fault{}
	})
	o.Program, o.InFlight, o.For = "load", 2, 2*time.Second
	for _, p := range runFour(t, o) {
		p.wantDone()
		if t.Logf("one process had %d calls pass", p.Passed); p.Passed == 0 {
			t.Error("want each process to get places")
		}
	}
	st.Is(t, int64(0))(over.Load(), nil)
}

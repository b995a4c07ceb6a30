package endtoend

import (
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/alicebob/miniredis/v2"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/policy"
	st "github.com/retrywise-go/retrywise/store/internal/storetest"
	"github.com/retrywise-go/retrywise/transport"
)

func testDeadQuota(t *testing.T, a address, program string) {
	o, provider := newOrder(t, a, atStep7(func() llmtest.Fault { return llmtest.DailyQuota(5 * time.Hour) }))
	o.Program = program
	first := run(t, o)
	if first.Class != policy.Quota || time.Until(first.ReadyAt).Round(time.Hour) != 5*time.Hour {
		t.Fatalf("got %+v", first.report)
	}
	asked := provider.Requests()
	for _, o.ID = range []string{"job", "another job"} {
		if p := run(t, o); p.Class != policy.Quota || p.ReadyAt.Sub(first.ReadyAt).Abs() > time.Second {
			t.Errorf("after a restart, got %+v; want it ready at %v", p.report, first.ReadyAt)
		}
	}
	st.Is(t, asked)(provider.Requests(), nil)
}

// spendBudget has four processes call until their one budget stops them, and returns what they used.
func spendBudget(t *testing.T, o order) (used int64) {
	o.Program, o.For = "load", time.Minute
	for _, p := range runFour(t, o) {
		if used += p.Tokens; p.Stop != policy.StopBudget {
			t.Errorf("a process ended with %+v", p.report)
		}
	}
	t.Logf("four processes used %d of %d tokens", used, o.Budget)
	if used > o.Budget || used < o.Budget*9/10 {
		t.Error("want at least 90% of the budget used, and none over")
	}
	st.Is(t, budget.Balance{Spent: budget.Amount{Tokens: used}})(o.ledger(o.Store.open(t)).Balance(t.Context()))
	return used
}

func testOneBudget(t *testing.T, a address) {
	o, provider := newOrder(t, a, nil)
	o.Budget = 1500
	used := spendBudget(t, o)
	st.Is(t, provider.Billed().Total())(used, nil)
}

// throughNginx returns an order for a real model behind a limit of 600 requests a minute.
func throughNginx(t *testing.T) order {
	return order{
		Program: "load", Store: onRealRedis(t), RequestsPerMinute: 600,
		Model: st.Model{BaseURL: st.RealURL(t, "LLM_BASE_URL"), Key: os.Getenv("LLM_API_KEY"), Name: os.Getenv("LLM_MODEL"), MaxTokens: 16},
	}
}

func TestRealFourProcessesKeepToOneLimit(t *testing.T) {
	o := throughNginx(t)
	o.For = 15 * time.Second
	var passed, rejected float64
	for _, p := range runFour(t, o) {
		p.wantDone()
		passed, rejected = passed+float64(p.Passed), rejected+float64(p.Rejected)
		t.Logf("one process had %d calls pass", p.Passed)
	}
	share := passed / o.For.Minutes() / float64(o.RequestsPerMinute)
	t.Logf("%v passed, which is %.1f%% of the set rate, and %v were rejected", passed, 100*share, rejected)
	if share < 0.85 || rejected > 0.02*(passed+rejected) {
		t.Error("want at least 85% of the set rate, and at most 2% rejected")
	}
}

func TestRealFourProcessesKeepToOneBudget(t *testing.T) {
	o := throughNginx(t)
	o.Budget = 4000
	spendBudget(t, o)
}

func TestProcessesCreateOneFileTogether(t *testing.T) {
	t.Parallel()
	for range 10 {
		for _, p := range runFour(t, order{Store: inFile(t)}) {
			p.wantDone()
		}
	}
}

// deadReservation kills a process whose call has reserved most of a shared budget.
func deadReservation(t *testing.T, a address) order {
	o, _, p := killedAtStep7(t, a, func(o *order) { o.Program, o.Budget, o.Model.MaxTokens = "call", 1000, 600 })
	p.wantKilledIn(1)
	return o
}

// wantUnknownOutcome checks that the dead call comes to be charged, and leaves the rest usable.
func wantUnknownOutcome(t *testing.T, o order, passTime func()) {
	ctx, ledger, provider := t.Context(), o.ledger(o.Store.open(t)), llmtest.New(llmtest.Config{})
	before, err := ledger.Balance(ctx)
	st.Is(t, true)(before.Reserved.Tokens > 600, err)
	passTime()

	o.Model.Transport = transport.New(transport.Config{Base: provider, Budget: ledger})
	_, err = o.Model.Ask(ctx, "As large a call", false)
	if b, ok := policy.AsBlocker(err); !ok || b.Stop != policy.StopBudget || provider.Requests() > 0 {
		t.Fatalf("got %v, after %d requests", err, provider.Requests())
	}
	st.Is(t, budget.Balance{Unknown: before.Reserved})(ledger.Balance(ctx))
	o.Model.MaxTokens = 200
	_, err = o.Model.Ask(ctx, "A smaller call", false)
	st.OK(t, err)
}

func TestADeadProcessesReservation(t *testing.T) {
	t.Parallel()
	t.Run("SQLite", func(t *testing.T) {
		o, now := deadReservation(t, inFile(t)), time.Now()
		synctest.Test(t, func(t *testing.T) {
			time.Sleep(time.Until(now.Round(0)))
			wantUnknownOutcome(t, o, func() {}) // the call itself waits the reservation out
		})
	})
	t.Run("Redis", func(t *testing.T) {
		server := miniredis.RunT(t)
		wantUnknownOutcome(t, deadReservation(t, on(server)), func() { server.SetTime(time.Now().Add(2 * time.Minute)) })
	})
}

package ledger_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/ledger"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/store/memory"
)

var lastID atomic.Uint64

func tokens(n int64) budget.Amount { return budget.Amount{Tokens: n} }

func need(least, most int64) ledger.Need {
	now := time.Now()
	return ledger.Need{Attempt: budget.AttemptID(lastID.Add(1)), Least: tokens(least), Most: tokens(most), Now: now, Until: now.Add(time.Minute)}
}

func reserve(t *testing.T, l *budget.Ledger, n ledger.Need) ledger.Reservation {
	t.Helper()
	r, err := ledger.Reserve(t.Context(), l, n)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func refused(t *testing.T, l *budget.Ledger, n ledger.Need, after time.Duration) policy.Blocker {
	t.Helper()
	start := time.Now()
	_, err := ledger.Reserve(t.Context(), l, n)
	b, ok := policy.AsBlocker(err)
	if !ok || b.Stop != policy.StopBudget || time.Since(start) != after {
		t.Fatalf("got %v after %v, want a budget stop after %v", err, time.Since(start), after)
	}
	return *b
}

func wantBalance(t *testing.T, l *budget.Ledger, want budget.Balance) {
	t.Helper()
	if got, err := l.Balance(t.Context()); got != want || err != nil {
		t.Errorf("the balance is %+v, %v; want %+v", got, err, want)
	}
}

// eachLedger tests a budget of 1,000 tokens in memory and in a store, which must behave alike.
func eachLedger(t *testing.T, window budget.Window, test func(*testing.T, *budget.Ledger)) {
	for _, stored := range []bool{false, true} {
		t.Run(fmt.Sprint("stored ", stored), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c := budget.Config{Name: "team", Window: window, Limits: budget.Limits{Tokens: 1000, RepairShare: -1}}
				if stored {
					c.Store = memory.New()
				}
				test(t, budget.New(c))
			})
		})
	}
}

func TestWaitsOnlyForWhatCanFit(t *testing.T) {
	eachLedger(t, budget.Forever, func(t *testing.T, l *budget.Ledger) {
		first := reserve(t, l, need(800, 800))
		refused(t, l, need(1001, 1001), 0)
		refused(t, l, need(300, 300), time.Minute)
		time.AfterFunc(time.Second, func() { first.Settle(t.Context(), tokens(200), true) })
		second := reserve(t, l, need(800, 800))
		time.AfterFunc(time.Second, func() { second.Settle(t.Context(), tokens(700), true) })
		if b := refused(t, l, need(300, 300), time.Second); !strings.Contains(b.Reason, "needs 300 tokens, and the budget team has 100 left") {
			t.Error(b)
		}
		if r := reserve(t, l, need(20, 4000)); r.Amount != tokens(100) {
			t.Errorf("a call with no cap reserved %v", r.Amount)
		}
	})
}

func TestCancelledWaiterLeavesTheQueue(t *testing.T) {
	eachLedger(t, budget.Forever, func(t *testing.T, l *budget.Ledger) {
		reserve(t, l, need(500, 500))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		go func() {
			if _, err := ledger.Reserve(ctx, l, need(900, 900)); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("got %v", err)
			}
		}()
		synctest.Wait()
		reserve(t, l, need(500, 500))
		time.Sleep(2 * time.Second)
		wantBalance(t, l, budget.Balance{Reserved: tokens(1000)})
	})
}

func nested(least, most int64) ledger.Need {
	n := need(least, most)
	n.Within = []budget.AttemptID{0}
	return n
}

func TestNestedAttemptNeverWaitsForItsOwn(t *testing.T) {
	eachLedger(t, budget.Daily, func(t *testing.T, l *budget.Ledger) {
		outer := reserve(t, l, need(600, 600))
		queued := make(chan error)
		go func() {
			_, err := ledger.Reserve(t.Context(), l, need(500, 500))
			queued <- err
		}()
		synctest.Wait()

		b := refused(t, l, nested(401, 401), 0)
		if !strings.Contains(b.Reason, "has 400 left beside the calls in flight") || !b.ReadyAt.IsZero() {
			t.Error(b)
		}
		start := time.Now()
		side := reserve(t, l, nested(100, 4000))
		if side.Covered != tokens(400) || time.Since(start) != 0 {
			t.Errorf("reserved %v after %v, want the 400 that are free, at once", side.Covered, time.Since(start))
		}
		side.Settle(t.Context(), tokens(100), true)
		outer.Settle(t.Context(), tokens(100), true)
		if err := <-queued; err != nil {
			t.Fatal(err)
		}
		wantBalance(t, l, budget.Balance{Spent: tokens(200), Reserved: tokens(500)})
	})
}

func TestZeroLedgerCountsWithNoCap(t *testing.T) {
	var l budget.Ledger
	reserve(t, &l, need(5000, 5000)).Settle(t.Context(), tokens(70), true)
	wantBalance(t, &l, budget.Balance{Spent: tokens(70)})
}

func TestStoredNames(t *testing.T) {
	for window, name := range map[budget.Window]string{budget.Forever: "team", budget.Daily: "team@2000-01-01", budget.Monthly: "team@2000-01"} {
		synctest.Test(t, func(t *testing.T) {
			store := memory.New()
			reserve(t, budget.New(budget.Config{Name: "team", Window: window, Store: store}), need(7, 7))
			if b, err := store.Balance(t.Context(), name); b.Reserved != tokens(7) || err != nil {
				t.Errorf("%s holds %+v, %v", name, b, err)
			}
		})
	}
}

func TestUnknownStaysChargedUntilItIsSettledOnce(t *testing.T) {
	eachLedger(t, budget.Forever, func(t *testing.T, l *budget.Ledger) {
		n := need(900, 900)
		reserve(t, l, n).Settle(t.Context(), tokens(900), false)
		refused(t, l, need(200, 200), 0)
		for i := range 3 {
			if ok, err := l.SettleLate(t.Context(), n.Attempt, tokens(30)); ok != (i == 0) || err != nil {
				t.Errorf("delivery %d: %v, %v", i, ok, err)
			}
		}
		wantBalance(t, l, budget.Balance{Spent: tokens(30)})
	})
}

func TestWindowStartsAgain(t *testing.T) {
	eachLedger(t, budget.Monthly, func(t *testing.T, l *budget.Ledger) {
		reserve(t, l, need(600, 600)).Settle(t.Context(), tokens(600), true)
		straddling := reserve(t, l, need(100, 100))
		if b := refused(t, l, need(2000, 2000), 0); !b.ReadyAt.IsZero() {
			t.Errorf("a call that no month can hold is ready at %v", b.ReadyAt)
		}
		b := refused(t, l, need(500, 500), 0)
		if want := time.Date(2000, 2, 1, 0, 0, 0, 0, time.UTC); !b.ReadyAt.Equal(want) {
			t.Fatalf("ready at %v", b.ReadyAt)
		}
		time.Sleep(time.Until(b.ReadyAt))
		reserve(t, l, need(1000, 1000))
		straddling.Settle(t.Context(), tokens(100), true)
		wantBalance(t, l, budget.Balance{Reserved: tokens(1000)})
	})
}

func TestWindowKeepsItsZone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := budget.New(budget.Config{Window: budget.Daily, Zone: time.FixedZone("east", 9*3600), Limits: budget.Limits{Tokens: 100}})
		reserve(t, l, need(80, 80)).Settle(t.Context(), tokens(80), true)
		if b := refused(t, l, need(1, 1), 0); time.Until(b.ReadyAt) != 15*time.Hour {
			t.Errorf("ready at %v", b.ReadyAt)
		}
	})
}

// A deafStore misses settlements while it is down.
type deafStore struct {
	budget.Store
	down bool
}

func (s *deafStore) Settle(ctx context.Context, ledger string, id budget.AttemptID, a budget.Amount, known bool) (bool, error) {
	if s.down {
		return false, errors.New("store is down")
	}
	return s.Store.Settle(ctx, ledger, id, a, known)
}

func TestMissedSettlementIsDeliveredLater(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &deafStore{Store: memory.New(), down: true}
		l := budget.New(budget.Config{Name: "team", Store: store, Limits: budget.Limits{Tokens: 1000}})
		reserve(t, l, need(700, 700)).Settle(t.Context(), tokens(10), true)
		if b := refused(t, l, need(1, 1), 0); !strings.Contains(b.Reason, "store is down") {
			t.Error(b)
		}
		store.down = false
		reserve(t, l, need(700, 700))
		wantBalance(t, l, budget.Balance{Spent: tokens(10), Reserved: tokens(700)})
	})
}

func TestLongCallStaysReserved(t *testing.T) {
	eachLedger(t, budget.Daily, func(t *testing.T, l *budget.Ledger) {
		r := reserve(t, l, need(900, 900))
		time.Sleep(time.Hour)
		wantBalance(t, l, budget.Balance{Reserved: tokens(900)})
		r.Settle(t.Context(), tokens(20), true)
		time.Sleep(time.Hour)
		wantBalance(t, l, budget.Balance{Spent: tokens(20)})
	})
}

func TestDeadCallStaysCharged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := budget.New(budget.Config{Name: "team", Store: memory.New(), Limits: budget.Limits{Tokens: 1000}})
		ctx, die := context.WithTimeout(t.Context(), 10*time.Minute)
		defer die()
		if _, err := ledger.Reserve(ctx, l, need(700, 700)); err != nil {
			t.Fatal(err)
		}
		time.Sleep(12 * time.Minute)
		wantBalance(t, l, budget.Balance{Unknown: tokens(700)})
	})
}

func TestFreeCallPassesASpentMoneyBudget(t *testing.T) {
	for _, store := range []budget.Store{nil, memory.New()} {
		l := budget.New(budget.Config{Name: "team", Store: store, Limits: budget.Limits{USD: 1}})
		reserve(t, l, need(1, 1)).Settle(t.Context(), budget.Amount{Cost: budget.Dollars(2)}, true)
		reserve(t, l, need(50, 50)).Settle(t.Context(), tokens(50), true)
		paid := need(1, 1)
		paid.Least.Cost, paid.Most.Cost = 1, 1
		if _, err := ledger.Reserve(t.Context(), l, paid); err == nil {
			t.Error("a call that costs something was let through")
		}
	}
}

func TestStopNamesTheRepairShare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, window := range []budget.Window{budget.Forever, budget.Daily} {
			l := budget.New(budget.Config{Window: window, Limits: budget.Limits{Tokens: 1000}})
			reserve(t, l, need(790, 790)).Settle(t.Context(), tokens(790), true)
			b := refused(t, l, need(50, 50), 0)
			if !strings.Contains(b.Reason, "10 left outside its repair share of 200 tokens") || !strings.Contains(b.Next, "task.Repair or a RepairShare of -1") {
				t.Error(b)
			}
			if b := refused(t, l, need(500, 500), 0); strings.Contains(b.Next, "task.Repair") {
				t.Errorf("the share would not be enough: %v", b)
			}
		}
	})
}

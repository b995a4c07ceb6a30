package storetest

import (
	"testing"
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/resume"
)

var noCeiling = budget.Amount{Tokens: 1 << 53, Cost: 1 << 53}

// amount has a cost that differs from its tokens, so that a store cannot mix them up.
func amount(n int) budget.Amount { return budget.Amount{Tokens: int64(n), Cost: budget.Money(3 * n)} }

func claim(id budget.AttemptID, n int, life time.Duration) budget.Claim {
	return budget.Claim{Attempt: id, Amount: amount(n), Life: life}
}

func (s Subject) reserve(t *testing.T, ledger string, c budget.Claim) {
	t.Helper()
	_, ok, err := s.Reserve(t.Context(), ledger, c, noCeiling)
	Is(t, true)(ok, err)
}

func (s Subject) wantReserve(t *testing.T, c budget.Claim, ceiling budget.Amount, want bool, without budget.Balance) {
	t.Helper()
	b, ok, err := s.Reserve(t.Context(), "team", c, ceiling)
	if err != nil || ok != want || b != without {
		t.Fatalf("Reserve(%+v) under %+v = %+v, %v, %v; want %+v, %v", c, ceiling, b, ok, err, without, want)
	}
}

func testReserve(t *testing.T, s Subject) {
	const life = time.Hour
	Is(t, budget.Balance{})(s.Balance(t.Context(), "team"))
	s.wantReserve(t, claim(1, 11, life), amount(10), false, budget.Balance{})
	s.wantReserve(t, claim(1, 6, life), amount(10), true, budget.Balance{})
	six := budget.Balance{Reserved: amount(6)}
	s.wantReserve(t, claim(2, 4, life), budget.Amount{Tokens: 9, Cost: 30}, false, six)
	s.wantReserve(t, claim(2, 4, life), budget.Amount{Tokens: 10, Cost: 29}, false, six)
	s.wantReserve(t, claim(1<<64-1, 4, life), amount(10), true, six)
	s.wantReserve(t, claim(1<<64-1, 9, life), amount(10), true, six) // it is there already
	full := budget.Balance{Reserved: amount(10)}
	s.wantReserve(t, claim(1<<64-2, 1, life), amount(10), false, full)
	s.wantReserve(t, claim(3, 0, life), amount(10), true, full)
	Is(t, full)(s.Balance(t.Context(), "team"))
}

func testSettle(t *testing.T, s Subject) {
	ctx := t.Context()
	Is(t, false)(s.Settle(ctx, "team", 1, amount(1), true))
	s.reserve(t, "team", claim(1, 10, time.Hour))
	s.reserve(t, "team", claim(2, 20, time.Hour))
	s.reserve(t, "team", claim(3, 0, time.Hour))
	Is(t, false)(s.Settle(ctx, "team", 4, amount(1), false))
	Is(t, true)(s.Settle(ctx, "team", 3, amount(0), true))
	Is(t, true)(s.Settle(ctx, "team", 1, amount(12), true))
	Is(t, false)(s.Settle(ctx, "team", 1, amount(99), true))
	Is(t, budget.Balance{Spent: amount(12), Reserved: amount(20)})(s.Balance(ctx, "team"))

	Is(t, true)(s.Settle(ctx, "team", 2, amount(8), false))
	Is(t, true)(s.Settle(ctx, "team", 2, amount(7), false))
	s.wantReserve(t, claim(2, 20, time.Hour), amount(19), true, budget.Balance{Spent: amount(12)})
	s.wantReserve(t, claim(5, 1, time.Hour), amount(19), false, budget.Balance{Spent: amount(12), Unknown: amount(7)})
	Is(t, true)(s.Settle(ctx, "team", 2, amount(5), true))
	Is(t, false)(s.Settle(ctx, "team", 2, amount(5), false))
	Is(t, budget.Balance{Spent: amount(17)})(s.Balance(ctx, "team"))
}

func testLargeAmounts(t *testing.T, s Subject) {
	of := func(n int64) budget.Amount { return budget.Amount{Tokens: n, Cost: budget.Money(n)} }
	take := func(id budget.AttemptID, n int64) budget.Claim {
		return budget.Claim{Attempt: id, Amount: of(n), Life: time.Hour}
	}
	s.wantReserve(t, take(1, 1<<53-1), noCeiling, true, budget.Balance{})
	// As a float, the sum of these two would round down to the ceiling.
	s.wantReserve(t, take(2, 2), noCeiling, false, budget.Balance{Reserved: of(1<<53 - 1)})
	s.wantReserve(t, take(2, 1), noCeiling, true, budget.Balance{Reserved: of(1<<53 - 1)})
	Is(t, true)(s.Settle(t.Context(), "team", 1, of(1<<60+1), true))
	s.wantReserve(t, take(3, 0), noCeiling, false, budget.Balance{Spent: of(1<<60 + 1), Reserved: of(1)})
}

func testDeadReservation(t *testing.T, s Subject) {
	ctx := t.Context()
	s.reserve(t, "team", claim(1, 6, 3*s.tick()))
	s.reserve(t, "team", claim(2, 1, time.Hour+s.Retention))
	Is(t, budget.Balance{Reserved: amount(7)})(s.Balance(ctx, "team"))
	s.Pass(4 * s.tick())
	dead := budget.Balance{Unknown: amount(6), Reserved: amount(1)}
	Is(t, dead)(s.Balance(ctx, "team"))
	s.wantReserve(t, claim(3, 4, time.Hour), amount(10), false, dead)
	s.wantReserve(t, claim(3, 3, time.Hour), amount(10), true, dead)
	Is(t, true)(s.Settle(ctx, "team", 1, amount(2), true))
	Is(t, budget.Balance{Spent: amount(2), Reserved: amount(4)})(s.Balance(ctx, "team"))
}

func testLedgerOfATask(t *testing.T, s Subject) {
	ctx, ledger := t.Context(), resume.Ledger("job")
	Begin(t, s, "job", s.Retention)
	s.reserve(t, ledger, claim(1, 6, s.Retention))
	s.reserve(t, "team", claim(1, 6, s.Retention))
	Is(t, false)(s.Acquire(ctx, "job", "b", s.Retention))
	Is(t, budget.Balance{Reserved: amount(6)})(s.Balance(ctx, ledger))

	OK(t, s.Release(ctx, "job", "a", nil))
	Is(t, true)(s.Acquire(ctx, "job", "b", s.Retention))
	Is(t, budget.Balance{Unknown: amount(6)})(s.Balance(ctx, ledger))
	Is(t, budget.Balance{Reserved: amount(6)})(s.Balance(ctx, "team"))
	Is(t, true)(s.Settle(ctx, ledger, 1, amount(4), true))
	Is(t, budget.Balance{Spent: amount(4)})(s.Balance(ctx, ledger))
}

func testKeep(t *testing.T, s Subject) {
	ctx, tick := t.Context(), s.tick()
	keep := func(ledger string, id budget.AttemptID, keep time.Duration) {
		s.reserve(t, ledger, budget.Claim{Attempt: id, Amount: amount(1), Life: tick, Keep: keep})
	}
	keep("monday", 1, 2*tick)
	keep("longer", 1, s.Retention)
	keep("longer", 2, 2*tick)
	keep("always", 1, 0)
	keep("always", 2, 2*tick)
	s.Pass(3 * tick)
	Is(t, budget.Balance{})(s.Balance(ctx, "monday"))
	Is(t, budget.Balance{Unknown: amount(2)})(s.Balance(ctx, "longer"))
	Is(t, budget.Balance{Unknown: amount(2)})(s.Balance(ctx, "always"))
	keep("monday", 2, s.Retention)
	Is(t, false)(s.Settle(ctx, "monday", 1, amount(1), true))
}

func testRacingForBudget(t *testing.T, s Subject) {
	Is(t, 5)(winners(t, func(i int) (bool, error) {
		_, ok, err := s.Reserve(t.Context(), "team", claim(budget.AttemptID(i), 10, time.Hour), amount(59))
		return ok, err
	}), nil)
	Is(t, 5)(winners(t, func(i int) (bool, error) {
		return s.Settle(t.Context(), "team", budget.AttemptID(i), amount(7), true)
	}), nil)
	Is(t, budget.Balance{Spent: amount(35)})(s.Balance(t.Context(), "team"))
}

func testRenewal(t *testing.T, s Subject) {
	ctx, tick, nothing := t.Context(), s.tick(), amount(-1)
	s.reserve(t, "team", claim(1, 6, 3*tick))
	s.reserve(t, "team", claim(2, 1, tick))
	s.wantReserve(t, claim(1, 6, time.Hour+s.Retention), nothing, true, budget.Balance{Reserved: amount(1)})
	s.Pass(4 * tick)
	s.wantReserve(t, claim(2, 1, time.Hour), nothing, true, budget.Balance{Reserved: amount(6)})
	Is(t, budget.Balance{Reserved: amount(6), Unknown: amount(1)})(s.Balance(ctx, "team"))
	Is(t, true)(s.Settle(ctx, "team", 1, amount(2), true))
	s.wantReserve(t, claim(1, 6, time.Hour), nothing, false, budget.Balance{Spent: amount(2), Unknown: amount(1)})
}

package budget

import (
	"context"
	"time"
)

// A Store keeps ledgers where they outlast a process and can be shared between processes. Each
// method is atomic, and a ledger that was never used is empty.
//
// A reservation that outlives its Life, by the store's clock, becomes an unknown outcome: it
// moves from Reserved to Unknown, and can still be settled.
type Store interface {
	// Reserve adds r to the ledger if it fits under ceiling (see [Balance.Fits]). It returns the
	// balance without r, and whether r was added. If the ledger already has r's attempt, Reserve
	// reports true and changes no amount; if that attempt is still reserved, its Life starts again.
	Reserve(ctx context.Context, ledger string, r Claim, ceiling Amount) (Balance, bool, error)
	// Settle replaces what is reserved or unknown for an attempt with a. If known is set, a is
	// spent and the attempt is closed; otherwise a is unknown and can be settled again. For an
	// attempt that is closed or was never reserved, Settle changes nothing and reports false.
	Settle(ctx context.Context, ledger string, id AttemptID, a Amount, known bool) (bool, error)
	// Balance returns the state of the ledger.
	Balance(ctx context.Context, ledger string) (Balance, error)
}

// A Claim is a reservation as a [Store] keeps it.
type Claim struct {
	Attempt AttemptID
	Amount  Amount
	// Life is how long the claim counts as reserved. A live attempt repeats its claim well within it.
	Life time.Duration
	// Keep is how long from now the whole ledger is needed, after which the store may drop it.
	// 0 keeps it.
	Keep time.Duration
}

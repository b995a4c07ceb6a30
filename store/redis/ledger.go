package redis

import (
	"context"
	"strings"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/resume"
)

// Reserve adds r to the ledger if it fits under ceiling. It returns the balance without r, and
// whether the ledger now has r.
func (s *Store) Reserve(ctx context.Context, name string, r budget.Claim, ceiling budget.Amount) (b budget.Balance, ok bool, err error) {
	if strings.HasPrefix(name, resume.Ledger("")) {
		r.Keep = s.retention // in case the task has been forgotten
	}
	var countedAs string
	var share budget.Amount
	err = s.run(ctx, taskScript, s.keys.ledger(name), "reserve", r.Attempt.String(), r.Amount.Tokens, int64(r.Amount.Cost),
		ceiling.Tokens, int64(ceiling.Cost), r.Life.Microseconds(), r.Keep.Microseconds()).
		scan(append(totals(&b), &ok, &countedAs, &share.Tokens, &share.Cost)...)
	if countedAs == "reserved" {
		b.Reserved = b.Reserved.Minus(share)
	} else {
		b.Unknown = b.Unknown.Minus(share)
	}
	return b, ok, err
}

// Settle replaces what is reserved or unknown for an attempt with a, and reports whether the
// attempt was open.
func (s *Store) Settle(ctx context.Context, name string, id budget.AttemptID, a budget.Amount, known bool) (bool, error) {
	total := "unknown"
	if known {
		total = "spent"
	}
	return s.run(ctx, taskScript, s.keys.ledger(name), "settle", id.String(), total, a.Tokens, int64(a.Cost)).bool()
}

// Balance returns the state of the ledger.
func (s *Store) Balance(ctx context.Context, name string) (b budget.Balance, err error) {
	err = s.run(ctx, taskScript, s.keys.ledger(name), "balance").scan(totals(&b)...)
	return b, err
}

// totals lists b's numbers in the order of a reply.
func totals(b *budget.Balance) []any {
	return []any{&b.Spent.Tokens, &b.Spent.Cost, &b.Unknown.Tokens, &b.Unknown.Cost, &b.Reserved.Tokens, &b.Reserved.Cost}
}

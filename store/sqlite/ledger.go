package sqlite

import (
	"context"
	"database/sql"
	"math"
	"strings"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/resume"
)

// A ledger is a row of the table ledgers, on its way to being saved.
type ledger struct {
	budget.Balance
	name string
	// expires is 0 for a ledger that is not in the store, or has expired.
	expires int64
	// due is the time up to which reservations are counted as unknown outcomes.
	due int64
}

// ledger reads a ledger, counting the reservations that end by due as unknown outcomes.
func (tx transaction) ledger(name string, due int64) (ledger, error) {
	l := ledger{name: name, due: due}
	err := tx.QueryRow(`SELECT spent_tokens, spent_cost, unknown_tokens, unknown_cost, reserved_tokens, reserved_cost, expires
		FROM ledgers WHERE name = ? AND expires > ?`, name, tx.now).
		Scan(&l.Spent.Tokens, &l.Spent.Cost, &l.Unknown.Tokens, &l.Unknown.Cost, &l.Reserved.Tokens, &l.Reserved.Cost, &l.expires)
	if err != nil {
		return l, optional(err)
	}
	var overdue budget.Amount
	err = tx.QueryRow(`SELECT ifnull(sum(tokens), 0), ifnull(sum(cost), 0)
		FROM claims INDEXED BY claims_reserved WHERE ledger = ? AND until <= ?`, name, due).Scan(&overdue.Tokens, &overdue.Cost)
	l.Reserved, l.Unknown = l.Reserved.Minus(overdue), l.Unknown.Plus(overdue)
	return l, err
}

func (tx transaction) saveLedger(l ledger) error {
	err := tx.exec(`INSERT INTO ledgers VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8) ON CONFLICT DO UPDATE
		SET (spent_tokens, spent_cost, unknown_tokens, unknown_cost, reserved_tokens, reserved_cost, expires) = (?2, ?3, ?4, ?5, ?6, ?7, ?8)`,
		l.name, l.Spent.Tokens, l.Spent.Cost, l.Unknown.Tokens, l.Unknown.Cost, l.Reserved.Tokens, l.Reserved.Cost, l.expires)
	if err != nil {
		return err
	}
	return tx.exec("UPDATE claims INDEXED BY claims_reserved SET until = NULL WHERE ledger = ? AND until <= ?", l.name, l.due)
}

// ledgerWithout reads a ledger less one attempt's share, and reports whether that attempt is open.
func (tx transaction) ledgerWithout(name string, id budget.AttemptID) (l ledger, open bool, err error) {
	if l, err = tx.ledger(name, tx.now); err != nil || l.expires == 0 {
		return l, false, err
	}
	var share budget.Amount
	var until sql.NullInt64
	err = tx.QueryRow("SELECT tokens, cost, until FROM claims WHERE ledger = ? AND attempt = ?", name, id.String()).
		Scan(&share.Tokens, &share.Cost, &until)
	if until.Int64 > l.due {
		l.Reserved = l.Reserved.Minus(share)
	} else {
		l.Unknown = l.Unknown.Minus(share)
	}
	return l, err == nil, optional(err)
}

// neededUntil returns how long the claim needs its ledger. A task's lasts as long as its replies.
func (tx transaction) neededUntil(name string, r budget.Claim) (expires int64, err error) {
	id, ofTask := strings.CutPrefix(name, resume.Ledger(""))
	switch {
	case ofTask:
		expires = tx.now + resume.Retention.Microseconds() // in case the task has been forgotten
		err = optional(tx.QueryRow("SELECT expires FROM tasks WHERE id = ? AND expires > ?", id, tx.now).Scan(&expires))
	case r.Keep == 0:
		expires = math.MaxInt64
	default:
		expires = tx.now + r.Keep.Microseconds()
	}
	return expires, err
}

// Reserve adds r to the ledger if it fits under ceiling. It returns the balance without r, and
// whether the ledger now has r.
func (s *Store) Reserve(ctx context.Context, name string, r budget.Claim, ceiling budget.Amount) (b budget.Balance, ok bool, err error) {
	err = s.write(ctx, func(tx transaction) error {
		l, open, err := tx.ledgerWithout(name, r.Attempt)
		b, ok = l.Balance, open || l.Fits(r.Amount, ceiling)
		if err != nil || !ok {
			return err
		}
		if open {
			return tx.exec("UPDATE claims SET until = ? WHERE ledger = ? AND attempt = ? AND until > ?",
				tx.now+r.Life.Microseconds(), name, r.Attempt.String(), tx.now)
		}
		return tx.addClaim(l, r)
	})
	return b, ok && err == nil, err
}

func (tx transaction) addClaim(l ledger, r budget.Claim) error {
	if l.expires == 0 { // an expired ledger may still be there, with its claims
		if err := tx.exec("DELETE FROM ledgers WHERE name = ?", l.name); err != nil {
			return err
		}
	}
	needed, err := tx.neededUntil(l.name, r)
	if err != nil {
		return err
	}
	l.Reserved, l.expires = l.Reserved.Plus(r.Amount), max(l.expires, needed)
	if err := tx.saveLedger(l); err != nil {
		return err
	}
	return tx.exec("INSERT INTO claims VALUES (?, ?, ?, ?, ?)",
		l.name, r.Attempt.String(), r.Amount.Tokens, r.Amount.Cost, tx.now+r.Life.Microseconds())
}

// Settle replaces what is reserved or unknown for an attempt with a, and reports whether the
// attempt was open.
func (s *Store) Settle(ctx context.Context, name string, id budget.AttemptID, a budget.Amount, known bool) (open bool, err error) {
	err = s.write(ctx, func(tx transaction) (err error) {
		var l ledger
		if l, open, err = tx.ledgerWithout(name, id); err != nil || !open {
			return err
		}
		if known {
			l.Spent = l.Spent.Plus(a)
			err = tx.exec("DELETE FROM claims WHERE ledger = ? AND attempt = ?", name, id.String())
		} else {
			l.Unknown = l.Unknown.Plus(a)
			err = tx.exec("REPLACE INTO claims VALUES (?, ?, ?, ?, NULL)", name, id.String(), a.Tokens, a.Cost)
		}
		if err != nil {
			return err
		}
		return tx.saveLedger(l)
	})
	return open && err == nil, err
}

// Balance returns the state of the ledger.
func (s *Store) Balance(ctx context.Context, name string) (b budget.Balance, err error) {
	err = s.read(ctx, func(tx transaction) error {
		l, err := tx.ledger(name, tx.now)
		b = l.Balance
		return err
	})
	return b, err
}

package state

import "time"

// Amount is the arithmetic of budget.Amount.
type Amount[A any] interface {
	comparable
	Plus(A) A
	Minus(A) A
}

// A Balance converts to budget.Balance.
type Balance[A any] struct{ Spent, Unknown, Reserved A }

// A Book is the in-memory ledger: a balance, and each attempt's share of it until that is known.
// It serves a budget with no store, and the memory store. Its owner keeps it under a ceiling and
// under a lock. The zero value is empty.
type Book[A Amount[A]] struct {
	balance  Balance[A]
	reserved map[uint64]claim[A]
	unknown  map[uint64]A
}

type claim[A any] struct {
	amount A
	until  time.Time
}

// Balance returns the state of the book.
func (b *Book[A]) Balance() Balance[A] { return b.balance }

// Without returns the balance less an attempt's share, and whether the attempt is open, that is,
// reserved or unknown.
func (b *Book[A]) Without(id uint64) (rest Balance[A], open bool) {
	c, reserved := b.reserved[id]
	estimate, unknown := b.unknown[id]
	rest = b.balance
	rest.Reserved, rest.Unknown = rest.Reserved.Minus(c.amount), rest.Unknown.Minus(estimate)
	return rest, reserved || unknown
}

// isUnknown reports whether an attempt has ended with an outcome that can still be settled.
func (b *Book[A]) isUnknown(id uint64) bool {
	_, ok := b.unknown[id]
	return ok
}

// Reserve sets a aside for an attempt that is not open. Only [Book.Abandon] reads until.
func (b *Book[A]) Reserve(id uint64, a A, until time.Time) {
	if b.reserved == nil {
		b.reserved = map[uint64]claim[A]{}
	}
	b.reserved[id] = claim[A]{a, until}
	b.balance.Reserved = b.balance.Reserved.Plus(a)
}

// Renew moves the end of an attempt's reservation, if it still has one.
func (b *Book[A]) Renew(id uint64, until time.Time) {
	if c, ok := b.reserved[id]; ok {
		b.reserved[id] = claim[A]{c.amount, until}
	}
}

// Settle replaces an open attempt's share with a, which is spent if known is set and otherwise
// unknown. It reports whether the attempt was open.
func (b *Book[A]) Settle(id uint64, a A, known bool) (open bool) {
	if b.balance, open = b.Without(id); !open {
		return false
	}
	delete(b.reserved, id)
	if known {
		delete(b.unknown, id)
		b.balance.Spent = b.balance.Spent.Plus(a)
		return true
	}
	if b.unknown == nil {
		b.unknown = map[uint64]A{}
	}
	b.balance.Unknown, b.unknown[id] = b.balance.Unknown.Plus(a), a
	return true
}

// Abandon turns each reservation that is over into an unknown outcome.
func (b *Book[A]) Abandon(isOver func(until time.Time) bool) {
	for id, c := range b.reserved {
		if isOver(c.until) {
			b.Settle(id, c.amount, false)
		}
	}
}

// trimUnknown forgets all but n unknown outcomes. They stay charged, and can no longer be settled.
func (b *Book[A]) trimUnknown(n int) {
	for id := range b.unknown {
		if len(b.unknown) <= n {
			return
		}
		delete(b.unknown, id)
	}
}

package scope

import (
	"context"
	"crypto/sha256"
	"fmt"
	"sync"
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/checkpoint"
	"github.com/retrywise-go/retrywise/internal/ledger/state"
	"github.com/retrywise-go/retrywise/resume"
)

// carriedFormat is the output of a carried budget's record: tokens, and cost as budget.Money.
const carriedFormat = "%d %d"

// A carried is the budget.Store of a child task's own budget, inside a task that can be resumed. Its
// total is one record among the child's checkpoints, so it is found, kept and forgotten as they are.
// The total includes what is reserved, which leaves the attempts of a run that dies charged.
type carried struct {
	slot    *checkpoint.Slot
	earlier budget.Amount

	mu   sync.Mutex
	book state.Book[budget.Amount]
}

// carry returns the budget of the next child task with this name, as earlier runs left it.
func carry(at *checkpoint.Scope, name string) *carried {
	c := &carried{slot: at.Claim("budget", resume.Choice, sha256.Sum256([]byte(name)))}
	if saved, ok := c.slot.Saved(); ok {
		_, _ = fmt.Sscanf(string(saved), carriedFormat, &c.earlier.Tokens, &c.earlier.Cost) // its checksum has held
	}
	return c
}

func (c *carried) balance() budget.Balance {
	b := budget.Balance(c.book.Balance())
	b.Spent = b.Spent.Plus(c.earlier)
	return b
}

func (c *carried) save(ctx context.Context) {
	b := c.balance()
	total := b.Charged().Plus(b.Reserved)
	c.slot.Save(ctx, fmt.Appendf(nil, carriedFormat, total.Tokens, int64(total.Cost)))
}

// Reserve ignores the claim's Life, because the book ends with its process.
func (c *carried) Reserve(ctx context.Context, _ string, r budget.Claim, ceiling budget.Amount) (budget.Balance, bool, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	b := c.balance()
	if _, open := c.book.Without(uint64(r.Attempt)); open || !b.Fits(r.Amount, ceiling) {
		return b, open, nil
	}
	c.book.Reserve(uint64(r.Attempt), r.Amount, time.Time{})
	c.save(ctx)
	return b, true, nil
}

func (c *carried) Settle(ctx context.Context, _ string, id budget.AttemptID, a budget.Amount, known bool) (bool, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	open := c.book.Settle(uint64(id), a, known)
	if open {
		c.save(ctx)
	}
	return open, nil
}

func (c *carried) Balance(context.Context, string) (budget.Balance, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.balance(), nil
}

package ledger

import (
	"cmp"
	"math"

	"github.com/retrywise-go/retrywise/budget"
)

// defaultRepairShare is the default that [budget.Limits] documents.
const defaultRepairShare = 0.2

// noCap stands for an absent cap. It is exact as a float64, which is all that some stores have.
const noCap = 1 << 53

// ceilingOf returns the most that may be charged, with or without the repair share.
func ceilingOf(l budget.Limits, repair bool) budget.Amount {
	share := max(cmp.Or(l.RepairShare, defaultRepairShare), 0)
	if repair {
		share = 0
	}
	usable := func(n int64) int64 { return n - int64(math.Round(float64(n)*share)) }
	c := budget.Amount{Tokens: noCap, Cost: noCap}
	if l.Tokens > 0 {
		c.Tokens = usable(min(l.Tokens, noCap))
	}
	if l.USD > 0 {
		c.Cost = budget.Money(usable(int64(budget.Dollars(l.USD))))
	}
	return c
}

// ceiling returns the ceiling that n must keep under. What costs nothing is not held to a cap on money.
func (n *Need) ceiling(l budget.Limits) budget.Amount {
	c := ceilingOf(l, n.Repair)
	if n.Most.Cost == 0 {
		c.Cost = noCap
	}
	return c
}

func isCapped(l budget.Limits) bool { return l.Tokens > 0 || l.USD > 0 }

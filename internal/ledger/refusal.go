package ledger

import (
	"fmt"
	"strconv"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/ledger/state"
	"github.com/retrywise-go/retrywise/policy"
)

// refusal explains why waiting would not make room for n.
func refusal(c *budget.Config, n *Need, balance budget.Balance, p state.Period) *policy.Blocker {
	ceiling := n.ceiling(c.Limits)
	left := ceiling.Minus(balance.Charged())
	if n.urgent && n.Least.Within(left) {
		return blocker(shortfall(c, n.Least, n.freeOnCredit(left, left.Minus(balance.Reserved)))+" beside the calls in flight, for which this one cannot wait",
			"raise the budget, lower the output cap or run fewer calls at once")
	}
	b := blocker(shortfall(c, n.Least, left), "raise the budget, or lower the input or the output cap")
	repairing, release := *n, ""
	repairing.Repair = true
	whole := repairing.ceiling(c.Limits)
	if share := whole.Minus(ceiling); share != (budget.Amount{}) {
		b.Reason += " outside its repair share of " + inUnitOf(share, n.Least, left)
		if balance.Charged().Plus(n.Least).Within(whole) {
			release = ", or release that share with task.Repair or a RepairShare of -1"
			b.Next = "raise the budget" + release
		}
	}
	if !p.End.IsZero() && n.Least.Within(ceiling) {
		b.ReadyAt, b.ReadySource, b.Next = p.End, "the budget's window", "run again then"+release
	}
	return b
}

func shortfall(c *budget.Config, least, left budget.Amount) string {
	needs, has := least.Cost.String(), max(left.Cost, 0).String()
	if least.Tokens > left.Tokens {
		needs, has = fmt.Sprint(least.Tokens, " tokens"), strconv.FormatInt(max(left.Tokens, 0), 10)
	}
	return fmt.Sprintf("needs %s, and %s has %s left", needs, title(c), has)
}

// inUnitOf words a in the unit in which least is more than is left.
func inUnitOf(a, least, left budget.Amount) string {
	if least.Tokens > left.Tokens {
		return fmt.Sprint(a.Tokens, " tokens")
	}
	return a.Cost.String()
}

func waitedInVain(c *budget.Config) *policy.Blocker {
	return blocker("waited in vain for other calls to settle on "+title(c),
		"run fewer calls at once, lower the output cap or raise the budget")
}

func storeFailed(c *budget.Config, err error) *policy.Blocker {
	b := blocker("cannot be charged to "+title(c)+", because its store failed: "+err.Error(), "run again when the store is back")
	b.Class, b.Cause = policy.Unavailable, err
	return b
}

func blocker(reason, next string) *policy.Blocker {
	return &policy.Blocker{Stop: policy.StopBudget, Reason: reason, Next: next}
}

func title(c *budget.Config) string {
	if c.Name == "" {
		return "the budget"
	}
	return "the budget " + c.Name
}

// Package budget counts tokens and money, and refuses what a ceiling cannot cover.
//
// Before an attempt is sent, its estimated input and its output cap are reserved on a [Ledger].
// Afterwards the reservation is settled to the usage that the provider reported. An attempt whose
// outcome is unknown stays charged at its estimate until late usage settles it.
//
// Most programs only fill in [Limits] for a task. A budget that spans tasks is a [Ledger] from
// [New]. Money needs [Prices]; none are built in, because they would go stale.
package budget

import (
	"fmt"
	"math"
)

// Limits are the ceilings of one budget. The zero value has none.
type Limits struct {
	// Tokens caps input and output tokens together. 0 is no cap.
	Tokens int64
	// USD caps the cost in US dollars. 0 is no cap. Under a cap, a model with no price is refused.
	USD float64
	// RepairShare is the part of each cap that is held back until a repair pass unlocks it.
	// 0 is 20%, and a negative share holds nothing back.
	RepairShare float64
	// Prices turn usage into cost. They also serve each task inside this one that has none.
	Prices Prices
	// Exempt lists the models, and the endpoints such as "/batches", whose calls this budget neither
	// counts nor refuses. A stop gives the name to put here.
	Exempt []string
}

// Validate returns an error that names the first invalid field, or nil.
func (l Limits) Validate() error {
	switch {
	case l.Tokens < 0:
		return fmt.Errorf("Tokens is negative (%d)", l.Tokens)
	case !isAmount(l.USD):
		return fmt.Errorf("USD is %v, which is not an amount of money", l.USD)
	case math.IsNaN(l.RepairShare) || l.RepairShare >= 1:
		return fmt.Errorf("RepairShare is %v, and must be below 1", l.RepairShare)
	}
	return nil
}

func isAmount(usd float64) bool { return usd >= 0 && !math.IsInf(usd, 1) }

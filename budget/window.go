package budget

import (
	"time"

	"github.com/retrywise-go/retrywise/internal/ledger/state"
)

// A Window is the period after which a named budget starts again.
type Window int

// The windows.
const (
	Forever Window = iota // the budget never starts again
	Daily                 // it starts again at each midnight
	Monthly               // it starts again on the first of each month
)

// periodAt returns the day or the month that now falls in.
func (w Window) periodAt(now time.Time, zone *time.Location) state.Period {
	now = now.In(zone)
	year, month, day := now.Date()
	if w == Daily {
		return state.Period{Suffix: now.Format("@2006-01-02"), End: time.Date(year, month, day+1, 0, 0, 0, 0, zone)}
	}
	return state.Period{Suffix: now.Format("@2006-01"), End: time.Date(year, month+1, 1, 0, 0, 0, 0, zone)}
}

// ResetsAt returns when the current window ends. It is zero for a budget that never starts again.
func (l *Ledger) ResetsAt() time.Time { return l.open().Period(time.Now()).End }

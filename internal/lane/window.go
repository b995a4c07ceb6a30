package lane

import (
	"slices"
	"time"
)

// windowSlots is how finely a window remembers. An amount counts for up to one slot too long.
const windowSlots = 120

// A window keeps the sum of what was spent over any span within a limit.
type window struct {
	limit int64
	span  time.Duration
	used  int64
	slots []slot // oldest first
}

// A slot holds what was spent shortly before end.
type slot struct {
	end    time.Time
	amount int64
}

// delay returns the time until n fits. More than the limit fits an empty window.
func (w *window) delay(n int64, now time.Time) time.Duration {
	excess := w.used + min(n, w.limit) - w.limit
	for i := 0; excess > 0; i++ {
		if excess -= w.slots[i].amount; excess <= 0 {
			return max(w.slots[i].end.Add(w.span).Sub(now), 0)
		}
	}
	return 0
}

// add spends n at the present time, or with a negative n refunds what was spent at an earlier one.
func (w *window) add(n int64, at time.Time) {
	i := len(w.slots) - 1
	if n > 0 && (i < 0 || !at.Before(w.slots[i].end)) {
		w.open(at)
		i = len(w.slots) - 1
	}
	for i > 0 && at.Before(w.slots[i-1].end) {
		i--
	}
	if i < 0 || n < 0 && w.slots[i].end.Sub(at) > w.span/windowSlots {
		return // that slot has expired
	}
	n = max(n, -w.slots[i].amount)
	w.slots[i].amount += n
	w.used += n
}

// open starts a slot, and drops those that have expired.
func (w *window) open(now time.Time) {
	expired := 0
	for ; expired < len(w.slots) && now.Sub(w.slots[expired].end) >= w.span; expired++ {
		w.used -= w.slots[expired].amount
	}
	w.slots = append(slices.Delete(w.slots, 0, expired), slot{end: now.Add(w.span / windowSlots)})
}

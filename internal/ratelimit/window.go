package ratelimit

import (
	"encoding/json"
	"time"
)

// windowSlots is how finely a window remembers. An amount counts for up to one slot too long.
const windowSlots = 120

// A Window keeps the sum of what was spent over any span of windowSlots slots within its Limit, unless that is 0.
type Window struct {
	Limit, Used int64
	slot        time.Duration
	start       time.Time // of the first slot
	counts      []int64
}

// Delay returns the time until n fits. More than the limit fits an empty window.
func (w *Window) Delay(n int64, now time.Time) time.Duration {
	for i, excess := 0, w.Used+min(n, w.Limit)-w.Limit; excess > 0 && w.Limit > 0; i++ {
		if excess -= w.counts[i]; excess <= 0 {
			return max(time.Duration(i+1+windowSlots)*w.slot-now.Sub(w.start), 0)
		}
	}
	return 0
}

// Add spends n at the present time, or with a negative n refunds what was spent at an earlier one.
func (w *Window) Add(n int64, at time.Time) {
	if w.Limit == 0 || n < 0 && at.Before(w.start) {
		return
	}
	i := max(int(at.Sub(w.start)/w.slot), 0)
	for ; len(w.counts) > 0 && i > windowSlots; i-- {
		w.Used, w.start, w.counts = w.Used-w.counts[0], w.start.Add(w.slot), w.counts[1:]
	}
	if len(w.counts) == 0 {
		w.start, i = at, 0
	}
	w.counts = append(w.counts, make([]int64, max(i+1-len(w.counts), 0))...)
	n = max(n, -w.counts[i])
	w.counts[i], w.Used = w.counts[i]+n, w.Used+n
}

// Day is the span of RequestsPerDay.
const Day = 24 * time.Hour

const dayVersion = 2

// FormatDay returns a JSON list of the version, the start in seconds since 1970, and each slot's count.
func FormatDay(w *Window) string {
	text, _ := json.Marshal(append([]int64{dayVersion, w.start.Add(time.Second - 1).Unix()}, w.counts...)) // numbers always encode
	return string(text)
}

// ParseDay returns the slots of a record that still count. It leaves out what it cannot read.
func ParseDay(record string, limit int64, now time.Time) *Window {
	w := &Window{Limit: limit, slot: Day / windowSlots}
	var numbers []int64
	if json.Unmarshal([]byte(record), &numbers) == nil && len(numbers) > 2 && numbers[0] == dayVersion {
		for i, count := range numbers[2:] {
			if at := time.Unix(numbers[1], 0).Add(time.Duration(i) * w.slot); now.Sub(at) < Day+w.slot && at.Sub(now) < w.slot {
				w.Add(Bounded(count), at)
			}
		}
	}
	return w
}

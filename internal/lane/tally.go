package lane

import (
	"context"
	"encoding/json"
	"time"

	"github.com/retrywise-go/retrywise/pace"
)

// A tally keeps the count of RequestsPerDay in a store, as a record of its own beside the lane's
// closure. A request is counted before it is sent. One caller at a time writes, for all who wait.
type tally struct {
	record string // as last seen in the store
	// credit is how many requests the store has counted that were not sent. It is negative for those
	// that were sent while the store was failing.
	credit  int64
	waiting int64
	written chan struct{} // nil unless a write is under way
}

// countDay reports whether the count in the store lets t go. It unlocks the lane meanwhile.
func (t *Ticket) countDay(ctx context.Context) bool {
	l := t.lane
	y, set := &l.link.tally, &l.rates.set
	if set.day == nil {
		return true
	}
	y.waiting++
	defer func() { y.waiting-- }()
	for working := true; working && y.credit <= 0 && set.day != nil; {
		switch written := y.written; {
		case l.now.Before(set.spentUntil):
			return false
		case written == nil:
			working = l.link.writeDay(ctx, t.store)
		default:
			l.mu.Unlock()
			select {
			case <-written:
			case <-ctx.Done():
				working = false
			}
			l.mu.Lock()
		}
	}
	y.credit, t.tallied = y.credit-1, true
	return true
}

// writeDay adds to the store's count what is owed, and as many of those who wait as the limit allows.
func (k *link) writeDay(ctx context.Context, s pace.Store) (ok bool) {
	l := k.lane
	y, limit := &k.tally, l.rates.set.day.limit
	record, owed, wanted := y.record, -y.credit, y.waiting
	var counted *window
	var added int64
	y.written = make(chan struct{})
	ok = k.ask(ctx, func(ctx context.Context, name string) (err error) {
		name = "day " + name // no host has a space in it
		for err == nil {
			now := time.Now()
			counted = parseDay(record, limit, now)
			if added = owed + min(max(limit-counted.used-owed, 0), wanted); added == 0 {
				return nil
			}
			counted.add(added, now)
			var swapped bool
			next := formatDay(counted)
			if swapped, err = s.SwapClosure(ctx, name, record, next, 2*day); swapped {
				record = next
				return err
			} else if err == nil {
				record, err = s.Closure(ctx, name)
			}
		}
		return err
	})
	close(y.written)
	if y.written = nil; ok {
		y.record, y.credit = record, y.credit+added
		if y.credit <= 0 && l.rates.set.limits.RequestsPerDay == int(limit) {
			l.rates.set.spentUntil = l.now.Add(counted.delay(1, l.now))
		}
	}
	return ok
}

const dayVersion = 1

// formatDay returns a JSON list of the version, and then for each slot its end and its count. An end
// is in seconds since the one before, and the first since 1970.
func formatDay(w *window) string {
	numbers, last := []int64{dayVersion}, int64(0)
	for _, s := range w.slots {
		end := s.end.Add(time.Second - 1).Unix()
		numbers, last = append(numbers, end-last, s.amount), end
	}
	text, _ := json.Marshal(numbers) // numbers always encode
	return string(text)
}

// parseDay returns the slots of a record that still count. It leaves out what it cannot read.
func parseDay(record string, limit int64, now time.Time) *window {
	const most = 1 << 40 // of an end or a count, so that no sum overflows
	w := &window{limit: limit, span: day}
	var numbers []int64
	if json.Unmarshal([]byte(record), &numbers) != nil || len(numbers) == 0 || numbers[0] != dayVersion {
		return w
	}
	for i, end := 1, int64(0); i+1 < len(numbers); i += 2 {
		gap, amount := numbers[i], numbers[i+1]
		if end += gap; min(gap, amount) < 0 || max(gap, end, amount) > most {
			break
		}
		if s := (slot{time.Unix(end, 0), amount}); now.Sub(s.end).Abs() < day {
			w.slots, w.used = append(w.slots, s), w.used+amount
		}
	}
	return w
}

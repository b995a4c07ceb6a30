package lane

import (
	"context"
	"time"

	"github.com/retrywise-go/retrywise/internal/ratelimit"
	"github.com/retrywise-go/retrywise/pace"
)

// countDay reports whether the count in the store lets t go. It unlocks the lane meanwhile.
func (k *link) countDay(ctx context.Context, t *Ticket) bool {
	l := k.lane
	if l.rates.Daily.Limit == 0 {
		return true
	}
	k.uncounted++
	l.mu.Unlock()
	select {
	case k.counting <- struct{}{}:
		defer func() { <-k.counting }()
	case <-ctx.Done():
	}
	l.mu.Lock()
	spent := k.credit <= 0 && k.writeDay(ctx, t.store) && k.credit <= 0
	k.uncounted--
	if !spent {
		k.credit, t.tallied = k.credit-1, true
	}
	return !spent
}

// writeDay adds to the store's count what is owed, and as many of those who wait as the limit allows.
func (k *link) writeDay(ctx context.Context, s pace.Store) (ok bool) {
	l := k.lane
	limit, record, owed, wanted := l.rates.Daily.Limit, k.dayRecord, -k.credit, k.uncounted
	var counted *ratelimit.Window
	var added int64
	ok = k.ask(ctx, func(ctx context.Context) error {
		return update(ctx, s, "day "+k.name, &record, 2*ratelimit.Day, func() string { // no host has a space in it
			now := time.Now()
			counted = ratelimit.ParseDay(record, limit, now)
			if added = owed + min(max(limit-counted.Used-owed, 0), wanted); added == 0 {
				return record
			}
			counted.Add(added, now)
			return ratelimit.FormatDay(counted)
		})
	})
	if ok {
		// The lane goes on from the store's count, and adds what it has granted that this lacks.
		k.dayRecord, k.credit, counted.Limit = record, k.credit+added, l.rates.Daily.Limit
		l.rates.Daily = *counted
		l.rates.Daily.Add(k.uncounted-k.credit, l.now)
	}
	return ok
}

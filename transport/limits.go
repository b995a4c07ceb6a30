package transport

import (
	"cmp"

	"github.com/retrywise-go/retrywise/pace"
)

// laneLimits returns the func that gives a lane's limits, or nil if all lanes have the common ones.
// Each field comes from paceFor, which may be nil, or else from the lane's member of a pool, or else from common.
func laneLimits(paceFor func(pace.Key) pace.Limits, ps pools, common pace.Limits) func(pace.Key) pace.Limits {
	if paceFor == nil && len(ps) == 0 {
		return nil
	}
	return func(key pace.Key) (limits pace.Limits) {
		if paceFor != nil {
			limits = paceFor(key)
		}
		for _, p := range ps {
			limits = withDefaults(limits, p.Limits(key))
		}
		return withDefaults(limits, common)
	}
}

// withDefaults fills l's zero fields from def.
func withDefaults(l, def pace.Limits) pace.Limits {
	return pace.Limits{
		RequestsPerMinute: cmp.Or(l.RequestsPerMinute, def.RequestsPerMinute),
		TokensPerMinute:   cmp.Or(l.TokensPerMinute, def.TokensPerMinute),
		RequestsPerDay:    cmp.Or(l.RequestsPerDay, def.RequestsPerDay),
		InFlight:          cmp.Or(l.InFlight, def.InFlight),
		MaxQueue:          cmp.Or(l.MaxQueue, def.MaxQueue),
	}
}

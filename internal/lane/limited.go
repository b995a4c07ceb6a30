package lane

import (
	"time"

	"github.com/retrywise-go/retrywise/pace"
)

// Limited reports whether a lane is known to take no call at present: it is closed or held, or has
// used its daily requests. Asking uses up no probe.
func (ls *Lanes) Limited(key pace.Key) bool {
	now := time.Now()
	l := ls.lock(&key, now)
	defer l.mu.Unlock()
	now = l.advance(now)
	// A closed lane lets a probe through long before the provider's own time.
	return l.status(now).ReadyAt.After(now) || l.refusal(&demand{patience: now}, now) != nil
}

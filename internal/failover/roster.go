package failover

import (
	"strings"
	"sync"
	"time"

	"github.com/retrywise-go/retrywise/internal/lane"
	"github.com/retrywise-go/retrywise/pace"
)

// A Lane is one lane of a set. The zero Lane is none.
type Lane struct {
	Set *lane.Lanes
	Key pace.Key
}

func (l Lane) limited() bool { return l.Set != nil && l.Set.Limited(l.Key) }

func (l Lane) wait() time.Duration {
	if l.Set == nil {
		return 0
	}
	return l.Set.Wait(l.Key)
}

// maxNames bounds the roster of a program that makes up its providers' names.
const maxNames = 1024

// A Roster remembers the lane behind each provider's name. Each transport and each wrapped client has
// its own, since elsewhere the same name may be another account. The zero Roster is empty. It is safe
// for concurrent use.
type Roster struct {
	mu    sync.Mutex
	lanes map[string]Lane
}

func (r *Roster) note(name string, l Lane) {
	r.mu.Lock()
	defer r.mu.Unlock()
	old, known := r.lanes[name]
	if old == l {
		return
	}
	if r.lanes == nil || !known && len(r.lanes) >= maxNames {
		r.lanes = map[string]Lane{}
	}
	k := &l.Key // which may have been cut from a request
	k.Host, k.Scope, k.Model = strings.Clone(k.Host), strings.Clone(k.Scope), strings.Clone(k.Model)
	r.lanes[name] = l
}

func (r *Roster) lane(name string) Lane {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.lanes[name]
}

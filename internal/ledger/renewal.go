package ledger

import (
	"context"
	"sync"
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/ledger/state"
)

// renewEvery lets a claim outlive two renewals that fail.
const renewEvery = claimLife / 4

// A renewal keeps a claim reserved in its store for as long as its attempt lives.
type renewal struct {
	mu    sync.Mutex
	timer *time.Timer // nil once stopped
}

// keepAlive renews the claim until ctx ends or the renewal is stopped.
func keepAlive(ctx context.Context, store budget.Store, name string, claim budget.Claim) *renewal {
	r := new(renewal)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.timer = time.AfterFunc(renewEvery, func() {
		storeCtx, cancel := context.WithTimeout(ctx, state.StoreTimeout)
		defer cancel()
		// Nothing fits under this ceiling, so a claim that was settled meanwhile is not made anew.
		_, _, _ = store.Reserve(storeCtx, name, claim, noRoom) // one that lapses stays charged
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.timer != nil && ctx.Err() == nil {
			r.timer.Reset(renewEvery)
		}
	})
	return r
}

// stop ends the renewals, if r is not nil.
func (r *renewal) stop() {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.timer != nil {
		r.timer.Stop()
		r.timer = nil
	}
}

package failover

import (
	"testing"

	"github.com/retrywise-go/retrywise/internal/scope"
	"github.com/retrywise-go/retrywise/policy"
)

type countedWork struct {
	needs Capabilities
	tied  bool
	asked int
}

func (w *countedWork) Needs() (Capabilities, bool) {
	w.asked++
	return w.needs, w.tied
}

func TestWorkIsAskedOnlyWhenItMayMove(t *testing.T) {
	for _, c := range []struct {
		work  countedWork
		moves bool
	}{{countedWork{}, true}, {countedWork{needs: Capabilities{Tools: true}}, false}, {countedWork{tied: true}, false}} {
		order, _ := Start(t.Context(), &Plan{Providers: []Provider{{Name: "own"}, {Name: "route"}}, Work: &c.work}, scope.Memo{}, nil)
		offer := order.Offer(t.Context(), nil)
		if order.Index() != 0 || offer.MovesOn(policy.Invalid) || c.work.asked != 0 {
			t.Errorf("%+v: it moved, or was asked with no limit in sight", c.work)
		}
		if offer.MovesOn(policy.Throttled) != c.moves || order.HasAlternate() != c.moves || c.work.asked != 1 {
			t.Errorf("%+v: want it asked once, and moving to be %t", c.work, c.moves)
		}
	}
}

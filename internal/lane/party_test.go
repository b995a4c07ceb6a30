package lane_test

import (
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/retrywise-go/retrywise/internal/fair"
	"github.com/retrywise-go/retrywise/internal/lane"
	"github.com/retrywise-go/retrywise/pace"
)

// lineUp queues a call for each name, and returns those that were sent and those that were shed, in
// order. A name is a tenant, a task, the call's number and, for a higher priority, a "+".
func lineUp(t *testing.T, maxQueue int, names ...string) (sent, shed []string) {
	lanes := limited(pace.Limits{InFlight: 1, MaxQueue: maxQueue})
	blocking, _ := admit(t, lanes, lane.Request{})
	var wg sync.WaitGroup
	var mu sync.Mutex
	for _, name := range names {
		wg.Go(func() {
			r := lane.Request{Key: testKey, Party: fair.Party{Tenant: name[:1], Priority: len(name) - 3}, Turn: uint64(name[1])}
			ticket, err := admitNow(t.Context(), lanes, r)
			defer ticket.Unused()
			mu.Lock()
			defer mu.Unlock()
			if err == nil {
				sent = append(sent, name)
			} else {
				shed = append(shed, name)
			}
		})
		synctest.Wait()
	}
	blocking.Unused()
	wg.Wait()
	return sent, shed
}

func TestTurnsGoByPriorityThenTenantThenTask(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sent, _ := lineUp(t, 0, "ax1", "ax2", "ay1", "az1", "bx1", "bx2", "az2+")
		if want := []string{"az2+", "ax1", "bx1", "ay1", "bx2", "az1", "ax2"}; !slices.Equal(sent, want) {
			t.Errorf("order %v, want %v", sent, want)
		}
	})
}

func TestAFullQueueShedsTheLongestLineOfTheLowestPriority(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sent, shed := lineUp(t, 4, "ax1", "ax2", "ax3", "ax4", "ax5", "bx1", "cx1+", "ax6", "cx2+")
		if !slices.Equal(shed, []string{"ax5", "ax4", "ax3", "ax6", "ax2"}) || !slices.Equal(sent, []string{"cx1+", "cx2+", "ax1", "bx1"}) {
			t.Errorf("sent %v and shed %v", sent, shed)
		}
	})
}

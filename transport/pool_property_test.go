package transport_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/task"
	"github.com/retrywise-go/retrywise/transport"
)

var poolSeeds = flag.Uint64("pool-seeds", 150, "how many pools meet random faults")

func oneOf[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

// Most requests fail here, and in different ways, so that calls often run out of members.
func TestAFailingPoolEndsEachCallCleanly(t *testing.T) {
	all := []llmtest.Fault{
		llmtest.BadKey(), llmtest.Throttle(20 * time.Second), llmtest.Throttle(0), llmtest.DailyQuota(time.Hour), llmtest.EmptyBalance(),
		llmtest.Overload(), llmtest.Reset(), llmtest.Silence(), llmtest.CutBeforeOutput(), llmtest.InvalidRequest(0),
	}
	for seed := range *poolSeeds {
		bubble(t, fmt.Sprint(seed), func(t *testing.T) {
			r := rand.New(rand.NewPCG(seed, 0))
			faults := []llmtest.Fault{{}, oneOf(r, all...), oneOf(r, all...), oneOf(r, all...)}
			p := llmtest.New(llmtest.Config{Latency: time.Second, RejectLatency: time.Second / 10, Fault: func(req llmtest.Request) llmtest.Fault {
				return oneOf(rand.New(rand.NewPCG(seed, uint64(req.Seq))), faults...)
			}})
			c := transport.Config{Base: p, FallbackOnOutage: oneOf(r, true, false), HedgeAfter: oneOf(r, 0, 2*time.Second)}
			c.Pools = []transport.Pool{poolOf(poolHost, []string{"a", "b", "c"}[r.IntN(3):]...)}
			c.Fallback = oneOf(r, nil, []transport.Route{{From: poolHost, BaseURL: "https://spare.test/v1", APIKey: keyOf("route")}})
			rt := transport.New(c)

			var callers sync.WaitGroup
			var attempts atomic.Int64
			for caller := range 4 {
				callers.Go(func() {
					for i := range 3 {
						attempts.Add(int64(askCleanly(t, rt, chat{Prompt: fmt.Sprint(caller, i), Stream: i == 1})))
					}
				})
			}
			callers.Wait()
			// A rival may lose its race before its request has left.
			if sent := int64(p.Requests()); attempts.Load() < sent {
				t.Errorf("the receipts have %d attempts, for %d requests", attempts.Load(), sent)
			}
			for _, lane := range rt.Lanes() {
				if lane.InFlight+lane.Queued > 0 {
					t.Errorf("a lane is left with %+v", lane)
				}
			}
		})
	}
}

// askCleanly makes a call that must end in an answer or a stop, and show no key.
func askCleanly(t *testing.T, rt *transport.Transport, c chat) (attempts int) {
	receipt, err := task.Run(t.Context(), task.Spec{Timeout: 2 * time.Minute}, func(ctx context.Context) error {
		_, err := c.Do(ctx, rt)
		return err
	})
	if _, stopped := policy.AsBlocker(err); stopped != (err != nil) || strings.Contains(fmt.Sprint(err, receipt), keyOf("")) {
		t.Errorf("got %v:\n%v", err, receipt)
	}
	return receipt.Attempts
}

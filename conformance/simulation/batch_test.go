package simulation_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/retrywise-go/retrywise/llmtest"
)

const (
	workers   = 64
	calls     = 500
	replyTime = 2 * time.Second
	// A call has 200 to 1,800 tokens, of which this many are output.
	outputTokens = 100
)

// prompts returns a prompt for each call, starting with its number, and the tokens of all calls.
func prompts(seed uint64) (all []string, tokens int) {
	random := rand.New(rand.NewPCG(seed, 0))
	for i := range calls {
		size := 200 + random.IntN(1601)
		all = append(all, fmt.Sprintf("%03d ", i)+strings.Repeat("the ", size-outputTokens-1))
		tokens += size
	}
	return all, tokens
}

func callNumber(r llmtest.Request) uint64 {
	number, _, _ := strings.Cut(r.Prompt, " ")
	n, _ := strconv.ParseUint(number, 10, 64) // other prompts are not told apart
	return n
}

// work runs the items from 1 to last on so many workers, and returns how many failed.
func work(workers, last int, item func(i int) error) int64 {
	var (
		next, failed atomic.Int64
		wg           sync.WaitGroup
	)
	for range workers {
		wg.Go(func() {
			for i := int(next.Add(1)); i <= last; i = int(next.Add(1)) {
				if item(i) != nil {
					failed.Add(1)
				}
			}
		})
	}
	wg.Wait()
	return failed.Load()
}

// runBatch makes the calls on so many workers, and returns how many failed.
func runBatch(ctx context.Context, call caller, workers int, prompts []string) int {
	return int(work(workers, len(prompts), func(i int) error { return call(ctx, prompts[i-1]) }))
}

// An outcome is what a batch cost.
type outcome struct {
	failed, rejected, requests int
	took, ideal                time.Duration
}

// run makes the scenario's batch through s, in virtual time. With an odd seed a rejection takes
// no time, and otherwise 50 ms.
func (sc scenario) run(t *testing.T, s stack, seed uint64) (o outcome) {
	synctest.Test(t, func(t *testing.T) {
		config := llmtest.Config{
			Latency: replyTime, RejectLatency: time.Duration(1-seed%2) * 50 * time.Millisecond, Limits: sc.provider, NoLog: true,
			Answer: func(llmtest.Request) llmtest.Answer {
				return llmtest.Answer{Usage: llmtest.Usage{Output: outputTokens}}
			},
		}
		if sc.fault != nil {
			config.Fault = sc.fault(seed)
		}
		p, start := llmtest.New(config), time.Now()
		if sc.later != nil {
			defer time.AfterFunc(50*time.Second, func() { p.SetLimits(*sc.later) }).Stop()
		}
		all, tokens := prompts(seed)
		o.failed = runBatch(t.Context(), s.connect(p, sc.set, sc.outputCap), workers, all)
		o.rejected, o.requests, o.took, o.ideal = p.Rejected(), p.Requests(), time.Since(start), sc.ideal
		if limit := sc.provider.TokensPerMinute; limit > 0 { // the first minute's worth is there at once
			o.ideal = time.Duration(tokens-limit)*time.Minute/time.Duration(limit) + replyTime
		}
	})
	return o
}

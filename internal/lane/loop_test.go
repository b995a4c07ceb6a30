package lane_test

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/retrywise-go/retrywise/internal/lane"
	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/policy"
)

var testKey = pace.Key{Host: "llm.test", Account: pace.AccountOf("sk-test"), Model: "m"}

func admitNow(ctx context.Context, lanes *lane.Lanes, r lane.Request) (lane.Ticket, error) {
	r.Now = time.Now()
	return lanes.Admit(ctx, r)
}

// call is the least retry loop that uses a lane as it is meant to be used.
func call(ctx context.Context, lanes *lane.Lanes, p *provider, j job, r lane.Request) error {
	var table policy.Table
	failures := map[policy.Class]int{}
	if r.Key == (pace.Key{}) {
		r.Key = testKey
	}
	r.Input, r.Cap = j.input, j.cap
	for r.Attempt = 1; ; r.Attempt++ {
		ticket, err := admitNow(ctx, lanes, r)
		if err != nil {
			return err
		}
		f, seen := p.send(j)
		ticket.Report(&lane.Result{Now: time.Now(), Failure: f, Request: j.id, Limits: seen})
		if f.Class == "" {
			ticket.Done(j.usage(), true)
			return nil
		}
		ticket.Done(job{}.usage(), false)

		failures[f.Class]++
		left := table.Attempts(f) - failures[f.Class]
		least, jitter := table.Wait(f, failures[f.Class], time.Now())
		if left == 0 || least > table.WaitLimit() {
			return f.Blocker(policy.StopAttempts, "", r.Attempt)
		}
		r.Last = left == 1
		time.Sleep(least + jitter)
	}
}

// jobs returns n calls of 200 to 1,800 tokens, of which the given share is output.
func jobs(n int, seed uint64, outputShare float64, outputCap int64) []job {
	random := rand.New(rand.NewPCG(seed, 7))
	all := make([]job, n)
	for i := range all {
		size := 200 + random.Int64N(1601)
		output := int64(float64(size) * outputShare)
		all[i] = job{id: uint64(i + 1), input: size - output, output: output, cap: outputCap}
	}
	return all
}

// batch runs the jobs on so many workers.
func batch(lanes *lane.Lanes, p *provider, workers int, all []job) (failed int, took time.Duration) {
	var (
		next, failures atomic.Int64
		wg             sync.WaitGroup
	)
	start := time.Now()
	for range workers {
		wg.Go(func() {
			for i := next.Add(1); i <= int64(len(all)); i = next.Add(1) {
				if call(context.Background(), lanes, p, all[i-1], lane.Request{}) != nil {
					failures.Add(1)
				}
			}
		})
	}
	wg.Wait()
	return int(failures.Load()), time.Since(start)
}

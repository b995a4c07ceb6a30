package retrywise_test

import (
	"context"
	"net/http"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/retrywise-go/retrywise/internal/chattest"
	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/transport"
)

var crowds = []int{1_000, 10_000}

// BenchmarkLanes is a whole call, on each of so many paced lanes in turn.
func BenchmarkLanes(b *testing.B) {
	for _, n := range crowds {
		b.Run(strconv.Itoa(n), func(b *testing.B) {
			body, calls := prose(1<<10), 0
			rt := transport.New(transport.Config{
				Base: answering(plainReply), Pace: pace.Limits{RequestsPerMinute: requestsPerMinute},
				LaneKey: func(_ *http.Request, key pace.Key) pace.Key {
					key.Account, calls = pace.Account(calls%n), calls+1
					return key
				},
			})
			for range n {
				call(context.Background(), b, rt, body)
			}
			for b.Loop() {
				call(context.Background(), b, rt, body)
			}
		})
	}
}

// BenchmarkQueue is a whole call, with so many callers always queued for one place in flight.
func BenchmarkQueue(b *testing.B) {
	for _, n := range crowds {
		b.Run(strconv.Itoa(n), func(b *testing.B) {
			body, base := prose(1<<10), answering(plainReply)
			queued, finished := make(chan struct{}), make(chan struct{})
			var answered atomic.Int64
			rt := transport.New(transport.Config{Pace: pace.Limits{InFlight: 1}, Base: chattest.Func(func(req *http.Request) (*http.Response, error) {
				<-queued
				if answered.Add(1) == int64(b.N) {
					close(finished)
				}
				return base.RoundTrip(req)
			})})
			var wg sync.WaitGroup
			for range n + 1 {
				wg.Go(func() {
					for answered.Load() < int64(b.N) {
						call(context.Background(), b, rt, body)
					}
				})
			}
			for lanes := rt.Lanes(); len(lanes) == 0 || lanes[0].Queued < n; lanes = rt.Lanes() {
				runtime.Gosched()
			}
			b.ResetTimer()
			close(queued)
			<-finished
			b.StopTimer()
			wg.Wait()
		})
	}
}

package endtoend

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/resume"
	st "github.com/retrywise-go/retrywise/store/internal/storetest"
	"github.com/retrywise-go/retrywise/store/memory"
	"github.com/retrywise-go/retrywise/task"
	"github.com/retrywise-go/retrywise/transport"
)

func onEachStore(b *testing.B, benchmark func(*testing.B, resume.Store)) {
	b.Run("memory", func(b *testing.B) { benchmark(b, memory.New()) })
	b.Run("sqlite", func(b *testing.B) { benchmark(b, inFile(b).open(b)) })
	b.Run("redis", func(b *testing.B) { benchmark(b, onRealRedis(b).open(b)) })
}

var kilobyte = strings.Repeat("x", 1024)

// steps runs a task that has a step with a result of 1 KiB for as long as more says so.
func steps(b *testing.B, s resume.Store, id string, effect task.Effect, more func(done int) bool) *task.Receipt {
	receipt, err := task.Run(b.Context(), task.Spec{ID: id, Store: s}, func(ctx context.Context) (err error) {
		for i := 0; err == nil && more(i); i++ {
			_, err = task.Do(ctx, task.Step{Name: "step", Input: i, Effect: effect}, func(context.Context) (string, error) { return kilobyte, nil })
		}
		return err
	})
	st.OK(b, err)
	st.OK(b, receipt.StoreError)
	return receipt
}

// BenchmarkCheckpoint times a whole step. A read saves one record, and a write its intent too.
func BenchmarkCheckpoint(b *testing.B) {
	for _, effect := range []task.Effect{task.ReadOnly, task.Write} {
		b.Run(effect.String(), func(b *testing.B) {
			onEachStore(b, func(b *testing.B, s resume.Store) {
				steps(b, s, "job", effect, func(int) bool { return b.Loop() })
			})
		})
	}
}

// BenchmarkWorkers reports how many times as many model calls 64 workers finish on SQLite as one does.
func BenchmarkWorkers(b *testing.B) {
	model := st.Model{Transport: transport.New(transport.Config{Base: llmtest.New(llmtest.Config{NoLog: true})}), BaseURL: "http://llm.test/v1", Name: "model", MaxTokens: 16}
	s, items, took := inFile(b).open(b), make([]int, 1000), map[int]time.Duration{}
	for b.Loop() {
		for _, workers := range []int{1, 64} {
			r, err := task.Run(b.Context(), task.Spec{ID: rand.Text(), Store: s}, func(ctx context.Context) error {
				_, err := task.Each(ctx, task.Batch{Concurrency: workers}, items, func(ctx context.Context, _ int) error {
					_, err := model.Ask(ctx, "hello", false)
					return err
				})
				return err
			})
			st.OK(b, err)
			took[workers] += r.Took
		}
	}
	b.ReportMetric(float64(b.N*len(items))/took[64].Seconds(), "calls/s")
	b.ReportMetric(took[1].Seconds()/took[64].Seconds(), "x-one-worker")
}

// BenchmarkSync is the least that any durable checkpoint costs on this disk.
func BenchmarkSync(b *testing.B) {
	f, err := os.Create(inFile(b).File)
	st.OK(b, err)
	for b.Loop() {
		_, err := f.WriteString(kilobyte)
		st.OK(b, err)
		st.OK(b, f.Sync())
	}
	st.OK(b, f.Close())
}

// BenchmarkResume times a whole run in which every step is replayed.
func BenchmarkResume(b *testing.B) {
	onEachStore(b, func(b *testing.B, s resume.Store) {
		for _, n := range []int{1000, 10_000} {
			b.Run(fmt.Sprint(n), func(b *testing.B) {
				run := func() *task.Receipt {
					return steps(b, s, fmt.Sprint(n), task.ReadOnly, func(done int) bool { return done < n })
				}
				run()
				for b.Loop() {
					st.Is(b, n)(run().Replays, nil)
				}
			})
		}
	})
}

// BenchmarkHistory times a lease, a record, a reservation and its settlement in a task that already
// has so many records and attempts. Half of those attempts are still unknown outcomes.
func BenchmarkHistory(b *testing.B) {
	onEachStore(b, func(b *testing.B, s resume.Store) {
		ctx, one := b.Context(), budget.Amount{Tokens: 1}
		round := func(b *testing.B, id string, i int, known bool) {
			st.Begin(b, s, id, time.Minute, st.Finished(fmt.Sprint(i), resume.Read))
			claim := budget.Claim{Attempt: budget.AttemptID(i), Amount: one, Life: time.Minute}
			_, ok, err := s.Reserve(ctx, resume.Ledger(id), claim, budget.Amount{Tokens: 1 << 53})
			st.Is(b, true)(ok, err)
			st.Is(b, true)(s.Settle(ctx, resume.Ledger(id), claim.Attempt, one, known))
		}
		for _, n := range []int{10, 10_000} {
			id := fmt.Sprint(n)
			for i := range n {
				round(b, id, i, i%2 == 0)
			}
			b.Run(id, func(b *testing.B) {
				for b.Loop() {
					round(b, id, n, true)
				}
			})
		}
	})
}

package task_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/task"
)

func TestEachLeavesTheOtherItemsAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		items := make([]int, 500)
		items[123] = 1
		var writes, running, most atomic.Int32
		outcomes, err := task.Each(t.Context(), task.Batch{Concurrency: 16}, items, func(ctx context.Context, item int) error {
			most.Store(max(most.Load(), running.Add(1)))
			defer running.Add(-1)
			time.Sleep(time.Second)
			_ = failingWith([]error{nil, err503}[item]).do(ctx, "fetch", task.ReadOnly)
			_, _ = task.Do(ctx, task.Step{Name: "save"}, func(context.Context) (int32, error) { return writes.Add(1), nil })
			return nil
		})
		if wantStop(t, err, policy.StopAttempts); !strings.HasPrefix(err.Error(), "1 of 500 items failed, first item 123") || most.Load() > 16 {
			t.Errorf("got %v with %d at once", err, most.Load())
		}
		want(t, "writes", writes.Load(), 499)
		for i, o := range outcomes {
			want(t, fmt.Sprint("item ", i, " is done"), o.Receipt.Outcome == task.Done && o.Err == nil, i != 123)
		}
	})
}

func TestEachStartsNothingAfterCancellation(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	ran := 0
	outcomes, err := task.Each(ctx, task.Batch{Concurrency: 1}, make([]int, 5), func(context.Context, int) error {
		ran++
		cancel()
		return nil
	})
	if ran != 1 || !errors.Is(err, context.Canceled) || outcomes[4].Receipt.Outcome != task.Failed {
		t.Errorf("%d ran; got %v", ran, err)
	}
}

func TestAnItemThatExitsItsGoroutineHasFailed(t *testing.T) {
	outcomes, err := task.Each(t.Context(), task.Batch{}, []int{1}, func(context.Context, int) error { runtime.Goexit(); return nil })
	if err == nil || outcomes[0].Receipt.Outcome != task.Failed {
		t.Errorf("got %v", err)
	}
}

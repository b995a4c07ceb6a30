package endtoend

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/retrywise-go/retrywise/llmtest"
	st "github.com/retrywise-go/retrywise/store/internal/storetest"
	"github.com/retrywise-go/retrywise/task"
	"github.com/retrywise-go/retrywise/transport"
)

var batchItems = []int{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}

// batch makes a write and then a model call for each item.
func (o order) batch(ctx context.Context) error {
	o.Model.Transport = transport.New(transport.Config{})
	b := task.Batch{MaxPause: 25 * time.Hour, OnProgress: func(p task.Progress) {
		if o.DieInPause && !p.PausedUntil.IsZero() {
			die()
		}
	}}
	_, err := task.Each(ctx, b, batchItems, func(ctx context.Context, n int) error {
		output, err := task.Do(ctx, task.Step{Name: "write"}, func(ctx context.Context) (string, error) { return o.act(ctx, n) })
		if err == nil {
			_, err = o.Model.Ask(ctx, output, false)
		}
		return err
	})
	return err
}

func testKillInAPause(t *testing.T, a address) {
	const quota = 5
	var requests, answers atomic.Int64
	server := llmtest.New(llmtest.Config{Fault: func(llmtest.Request) llmtest.Fault {
		if requests.Add(1) > quota {
			return llmtest.DailyQuota(time.Hour)
		}
		answers.Add(1)
		return llmtest.Fault{}
	}}).Start()
	defer server.Close()
	o, _ := newOrder(t, a, nil)
	o.Program, o.DieInPause, o.Model.BaseURL = "batch", true, server.URL+"/v1"
	st.Is(t, fmt.Sprint(false, quota))(fmt.Sprint(run(t, o).Ended, answers.Load()), nil)

	// The store remembers the spent quota, and another key has one of its own.
	requests.Store(-100)
	o.DieInPause, o.Model.Key = false, apiKey+"2"
	run(t, o).wantDone()
	st.Is(t, len(batchItems))(int(answers.Load()), nil)
	effects := o.effects(t)
	for _, n := range batchItems {
		st.Is(t, 1)(len(effects[n]), nil)
	}
}

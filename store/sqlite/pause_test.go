package sqlite

import (
	"context"
	"fmt"
	"path/filepath"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/retrywise-go/retrywise/llmtest"
	st "github.com/retrywise-go/retrywise/store/internal/storetest"
	"github.com/retrywise-go/retrywise/task"
	"github.com/retrywise-go/retrywise/transport"
)

// The files are copied in the pause, and so are what a killed process would have left.
func TestABatchThatIsKilledInItsPause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const items = 12
		var writes, answers atomic.Int32
		p := llmtest.New(llmtest.Config{
			Limits: llmtest.Limits{RequestsPerDay: 5},
			Answer: func(llmtest.Request) llmtest.Answer { answers.Add(1); return llmtest.Answer{Text: "yes"} },
		})
		run := func(ctx context.Context, path string, onProgress func(task.Progress)) error {
			model := st.Model{Transport: transport.New(transport.Config{Base: p}), BaseURL: "http://llm.test/v1", Name: "model", MaxTokens: 16}
			_, err := task.Run(ctx, task.Spec{ID: "job", Store: openAt(t, path), Lease: 8 * time.Hour}, func(ctx context.Context) error {
				b := task.Batch{MaxPause: 25 * time.Hour, OnProgress: onProgress}
				_, err := task.Each(ctx, b, make([]int, items), func(ctx context.Context, _ int) error {
					if _, err := task.Do(ctx, task.Step{Name: "write"}, func(context.Context) (int32, error) { return writes.Add(1), nil }); err != nil {
						return err
					}
					_, err := model.Ask(ctx, task.From(ctx).ID(), false)
					return err
				})
				return err
			})
			return err
		}
		path, left := newPath(t), map[string]string(nil)
		ctx, kill := context.WithCancel(t.Context())
		defer kill()
		_ = run(ctx, path, func(p task.Progress) {
			if !p.PausedUntil.IsZero() && left == nil {
				left = contents(t, filepath.Dir(path))
				kill()
			}
		})
		st.Is(t, 5)(int(answers.Load()), nil)
		err := run(t.Context(), filepath.Join(directory(t, left), "store.db"), nil)
		st.Is(t, fmt.Sprint(items, items))(fmt.Sprint(writes.Load(), answers.Load()), err)
	})
}

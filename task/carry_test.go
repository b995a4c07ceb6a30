package task_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/task"
)

func TestChildBudgetCarriesOverReruns(t *testing.T) {
	type work = func(context.Context) error
	child := func(id string) func(context.Context, work) (*task.Receipt, error) {
		return func(ctx context.Context, w work) (*task.Receipt, error) {
			spec := tokens(10_000)
			spec.ID = id
			return task.Run(ctx, spec, w)
		}
	}
	for name, inside := range map[string]func(context.Context, work) (*task.Receipt, error){
		"with an ID": child("child"),
		"with no ID": child(""),
		"batch item": func(ctx context.Context, w work) (*task.Receipt, error) {
			items, err := task.Each(ctx, task.Batch{Item: tokens(10_000)}, []int{1}, func(ctx context.Context, _ int) error { return w(ctx) })
			return items[0].Receipt, err
		},
	} {
		bubble(t, name, func(t *testing.T) {
			j, calls := newJob(t), 0
			p, rt := provider(llmtest.Config{Answer: billing(llmtest.Usage{Input: 10, Output: 490})})
			run := func() (r *task.Receipt) {
				_, err := j.run(func(ctx context.Context) (err error) {
					r, err = inside(ctx, func(ctx context.Context) (err error) {
						for ; err == nil; calls++ {
							_, err = chat{Prompt: fmt.Sprint("question ", calls), MaxTokens: 500}.Do(ctx, rt)
						}
						return err
					})
					return err
				})
				wantStop(t, err, policy.StopBudget)
				return r
			}
			first := run()
			for range 4 {
				want(t, "earlier spending", run().Earlier.Tokens, first.Tokens)
			}
			if billed := p.Billed().Total(); billed != first.Tokens || billed < 7000 || billed > 8000 {
				t.Errorf("five runs were billed %d, and the first was charged %d", billed, first.Tokens)
			}
			if _, err := j.spec.Store.Forget(t.Context(), "job"); err != nil {
				t.Fatal(err)
			}
			want(t, "spending once the task is forgotten", run().Tokens, first.Tokens)
		})
	}
}

package guard_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/retrywise-go/retrywise/guard"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/task"
)

func TestAnAgentInAPausedBatchRunsItsToolOnce(t *testing.T) {
	for _, name := range []string{"invoice", "bare"} {
		synctest.Test(t, func(t *testing.T) {
			runs, quota := 0, llmtest.DailyQuota(0)
			tool := counted(&runs)
			if name == "invoice" {
				tool = guard.Tool(name, task.Write, tool)
			}
			call := llmtest.ToolCall{ID: "1", Name: name, Arguments: `{"item":"tea"}`}
			p := llmtest.New(llmtest.Config{
				Script: []llmtest.Fault{{}, quota, quota, quota, quota, quota, quota},
				Answer: func(r llmtest.Request) llmtest.Answer {
					if r.Seq > 1 {
						return llmtest.Answer{Text: "done"}
					}
					return llmtest.Answer{ToolCalls: []llmtest.ToolCall{call}}
				},
			})
			c := &conversation{name: "chat", client: through(p), tools: []string{name}}
			_, err := task.Each(t.Context(), task.Batch{MaxPause: time.Hour}, []int{1}, func(ctx context.Context, _ int) error {
				if err := c.ask(ctx); err != nil {
					return err
				}
				if _, err := tool(ctx, order{"tea"}); err != nil {
					return err
				}
				return c.ask(ctx, call.ID)
			})
			if got := fmt.Sprint(runs, p.Requests(), err); got != "1 8 <nil>" {
				t.Errorf("%s: the runs, the requests and the error are %s", name, got)
			}
		})
	}
}

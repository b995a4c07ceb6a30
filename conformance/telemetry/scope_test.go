package telemetry_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/retrywise-go/retrywise/fallback"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/task"
)

// askByPlan succeeds on the plan's second provider.
func (r *rig) askByPlan(ctx context.Context, model string) error {
	rt := r.scripted(llmtest.DailyQuota(time.Hour))
	plan := fallback.Plan{Providers: []fallback.Provider{{Name: "first.example"}, {Name: "second.example"}}, Observers: r.observers}
	_, err := fallback.Run(ctx, plan, func(ctx context.Context, p fallback.Provider) (int, error) {
		return 0, finish(send(ctx, rt, p.Name, model, false))
	})
	return err
}

// wantDoneTasks checks that the spans and the counter have n tasks, all done.
func (r *rig) wantDoneTasks(n int) {
	r.Helper()
	spans := 0
	for _, s := range r.recorder.Started() {
		if strings.HasPrefix(s.Name(), "task") {
			spans++
		}
	}
	if spans != n {
		r.Errorf("%d spans are tasks, want %d", spans, n)
	}
	r.wantSum("retrywise.tasks", float64(n))
	r.wantSum("retrywise.tasks", float64(n), "retrywise.outcome=done")
}

func TestPlanInATaskIsOneTask(t *testing.T) {
	withSDK(t, func(r *rig) {
		receipt := r.run(func(ctx context.Context) error { return r.askByPlan(ctx, "m") })
		r.wantDoneTasks(1)
		r.wantSum("retrywise.fallbacks", 1)
		r.wantTree("task job(chat m!quota(attempt!quota), chat m(attempt))")
		for i, s := range r.recorder.Started() {
			if s.Name() == "chat m" {
				r.span(i, "retrywise.task.id="+receipt.ID)
			}
		}
	})
}

func TestOnlyItemsAreTasksOutsideATask(t *testing.T) {
	for name, c := range map[string]struct {
		tasks int
		work  func(*rig) error
	}{
		"plan": {0, func(r *rig) error { return r.askByPlan(r.Context(), "m") }},
		"step": {0, func(r *rig) error {
			_, err := task.Do(r.Context(), task.Step{Name: "ask", Effect: task.ReadOnly}, func(ctx context.Context) (int, error) { return 0, r.askByPlan(ctx, "m") })
			return err
		}},
		"batch": {2, func(r *rig) error {
			_, err := task.Each(r.Context(), task.Batch{Item: r.spec()}, []string{"m", "n"}, r.askByPlan)
			return err
		}},
	} {
		t.Run(name, func(t *testing.T) {
			withSDK(t, func(r *rig) {
				if err := c.work(r); err != nil {
					r.Fatal(err)
				}
				r.wantDoneTasks(c.tasks)
				r.wantSum("retrywise.fallbacks", float64(max(c.tasks, 1)))
			})
		})
	}
}

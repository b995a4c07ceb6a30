package task_test

import (
	"context"
	"testing"

	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/task"
)

type workFunc = func(context.Context) error

var places = map[string]func(context.Context, workFunc) error{
	"the top": func(ctx context.Context, work workFunc) error { return work(ctx) },
	"a batch": func(ctx context.Context, work workFunc) error {
		return inTurn(ctx, []int{1}, func(ctx context.Context, _ int) error { return work(ctx) })
	},
	"a child": func(ctx context.Context, work workFunc) error {
		_, err := task.Run(ctx, task.Spec{ID: "child"}, work)
		return err
	},
	"a step": func(ctx context.Context, work workFunc) error {
		return step(ctx, task.Step{Name: "outer", Effect: task.Keyed}, work)
	},
}

func TestAMovedWriteIsNotMadeAgain(t *testing.T) {
	for from, first := range places {
		for to, second := range places {
			if from == to {
				continue
			}
			t.Run(from+" to "+to, func(t *testing.T) {
				j, m := newJob(t), newMailer(nil)
				run := func(place func(context.Context, workFunc) error, to string) error {
					_, err := j.run(func(ctx context.Context) error {
						return place(ctx, func(ctx context.Context) error { return m.send(ctx, to) })
					})
					return err
				}
				want(t, "the first run", run(first, "a"), nil)
				wantStop(t, run(second, "a"), policy.StopDiverged)
				wantStop(t, run(second, "a"), policy.StopDiverged)
				want(t, "where it was", run(first, "a"), nil)
				want(t, "another input", run(second, "b"), nil)
				want(t, "mails to a", m.sent["a"], 1)
			})
		}
	}
}

func TestTheSameWriteInTwoPlacesIsNoMove(t *testing.T) {
	for name, place := range places {
		j, m := newJob(t), newMailer(nil)
		send := func(ctx context.Context) error { return m.send(ctx, "a") }
		for _, goesOn := range []bool{false, true} {
			_, err := j.run(func(ctx context.Context) error {
				if err := place(ctx, send); err != nil || !goesOn {
					return err
				}
				return send(ctx)
			})
			want(t, name, err, nil)
		}
		want(t, name, m.sent["a"], 2)
	}
}

package task_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/task"
)

func TestHardStop(t *testing.T) {
	for name, fail := range map[string]func(context.Context){
		"retries spent": func(ctx context.Context) { _ = failingWith(err503).do(ctx, "first", task.ReadOnly) },
		"in doubt":      func(ctx context.Context) { _ = failingWith(errLost).do(ctx, "first", task.Write) },
		"the same failure twice": func(ctx context.Context) {
			_ = failingWith(errOwn).do(ctx, "first", task.ReadOnly)
			_ = failingWith(errOwn).do(ctx, "first", task.ReadOnly)
		},
		"a failed write asked for again": func(ctx context.Context) {
			o := failingWith(errOwn)
			_, _ = o.do(ctx, "first", task.Write), o.do(ctx, "first", task.Write)
			want(t, "tries", len(o.keys), 1)
		},
	} {
		bubble(t, name, func(t *testing.T) {
			write, read := failingWith(), failingWith()
			send, requests := restTool(200)
			_, rt := provider(llmtest.Config{})
			_, parentErr := task.Run(t.Context(), task.Spec{}, func(ctx context.Context) error {
				r, err := task.Run(ctx, task.Spec{}, func(ctx context.Context) error {
					fail(ctx)
					if err := write.do(ctx, "next", task.Keyed); err == nil || !strings.Contains(err.Error(), "step first") {
						t.Errorf("the refusal does not name the first failure: %v", err)
					}
					_, _ = send(ctx, "POST")
					_, errGet := send(ctx, "GET")
					want(t, "reads", errors.Join(errGet, read.do(ctx, "look", task.ReadOnly), ask(ctx, rt, "hello")), nil)
					return nil
				})
				b, ok := policy.AsBlocker(err)
				if !ok || b.Op != "step first" || b.Next == "" || b.Unchanged == "" || r.Outcome == task.Done {
					t.Errorf("got %+v and the receipt:\n%v", b, r)
				}
				want(t, "writes and requests", [...]int{len(write.keys), *requests}, [...]int{0, 1})
				return write.do(ctx, "next", task.Write)
			})
			want(t, "the parent's write", parentErr, nil)
		})
	}
}

func TestWhatIsNoHardStop(t *testing.T) {
	for name, before := range map[string]func(context.Context){
		"one failed assumption": func(ctx context.Context) { _ = failingWith(errOwn).do(ctx, "first", task.Write) },
		"a resolved stop": func(ctx context.Context) {
			_ = failingWith(errLost).do(ctx, "first", task.Write)
			task.Resolve(ctx, "checked by hand")
		},
		"a poll that comes good": func(ctx context.Context) {
			for o := failingWith(errOwn, errOwn, errOwn, nil); o.do(ctx, "poll", task.ReadOnly) != nil; {
				time.Sleep(time.Second)
			}
		},
		"a fallback inside the step": func(ctx context.Context) {
			_, _ = task.Do(ctx, task.Step{Name: "either", Effect: task.ReadOnly}, func(ctx context.Context) (string, error) {
				_ = failingWith(err503).do(ctx, "primary", task.ReadOnly)
				return "", failingWith().do(ctx, "alternate", task.ReadOnly)
			})
		},
	} {
		bubble(t, name, func(t *testing.T) {
			r, err := task.Run(t.Context(), task.Spec{}, func(ctx context.Context) error {
				before(ctx)
				return failingWith().do(ctx, "next", task.Write)
			})
			want(t, "error", err, nil)
			want(t, "outcome", r.Outcome, task.Done)
		})
	}
}

func TestResolveDoesNotRepeatAWriteInDoubt(t *testing.T) {
	o := failingWith(errLost, nil)
	_, err := task.Run(t.Context(), task.Spec{}, func(ctx context.Context) error {
		_ = o.do(ctx, "charge", task.Write)
		task.Resolve(ctx, "go on")
		return o.do(ctx, "charge", task.Write)
	})
	wantStop(t, err, policy.StopInDoubt)
	want(t, "tries", len(o.keys), 1)
}

package task_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"testing"
	"testing/synctest"

	"github.com/retrywise-go/retrywise/internal/chattest"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/task"
	"github.com/retrywise-go/retrywise/transport"
)

// failingCalls make a call that keeps failing with the given status.
var failingCalls = map[string]func(ctx context.Context, status int) error{
	"model call": func(ctx context.Context, status int) error {
		p := llmtest.New(llmtest.Config{Fault: llmtest.Always(llmtest.Status(status))})
		_, err := chattest.Chat{}.Do(ctx, transport.New(transport.Config{Base: p}))
		return err
	},
	"read": func(ctx context.Context, status int) error {
		server := chattest.Func(func(*http.Request) (*http.Response, error) { return chattest.Reply(status, ""), nil })
		req, _ := http.NewRequestWithContext(ctx, http.MethodGet, "https://shop.example/banner", nil)
		_, err := chattest.Send(transport.New(transport.Config{Base: server}), req)
		return err
	},
}

// taskForms run work as a task, and return that task's receipt and error.
var taskForms = map[string]func(context.Context, func(context.Context) error) (*task.Receipt, error){
	"Run": func(ctx context.Context, work func(context.Context) error) (*task.Receipt, error) {
		return task.Run(ctx, task.Spec{}, work)
	},
	"parent": func(ctx context.Context, work func(context.Context) error) (*task.Receipt, error) {
		return task.Run(ctx, task.Spec{}, func(ctx context.Context) error {
			_, err := task.Run(ctx, task.Spec{}, work)
			return err
		})
	},
	"item": func(ctx context.Context, work func(context.Context) error) (*task.Receipt, error) {
		items, _ := task.Each(ctx, task.Batch{}, []int{1}, func(ctx context.Context, _ int) error { return work(ctx) })
		return items[0].Receipt, items[0].Err
	},
}

// afterFailedCall runs a task that meets a lasting status and then returns an error worded by format.
func afterFailedCall(t *testing.T, formats []string, check func(t *testing.T, own error, r *task.Receipt, err error)) {
	for callName, call := range failingCalls {
		for formName, run := range taskForms {
			t.Run(callName+"/"+formName, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					for _, status := range []int{400, 404, 429, 500, 503} {
						for _, format := range formats {
							own := fmt.Errorf(format, status)
							r, err := run(t.Context(), func(ctx context.Context) error {
								if call(ctx, status) == nil {
									t.Fatal("the call succeeded")
								}
								return own
							})
							check(t, own, r, err)
						}
					}
				})
			})
		}
	}
}

func TestOwnErrorIsNotTakenForAnIgnoredFailure(t *testing.T) {
	afterFailedCall(t, []string{
		"refund of %d exceeds the order total",
		"order %d not found",
		"expected at most %d rows",
		"line %d: unexpected comma",
		"the price is $%d",
		"customer #%d has no address",
		"%d items are out of stock",
		"invalid quantity: %d",
		`{"field":"amount","limit":%d}`,
	}, func(t *testing.T, own error, r *task.Receipt, err error) {
		_, stopped := policy.AsBlocker(err)
		if stopped || r.Blocker != nil || !errors.Is(err, own) || err.Error() != own.Error() {
			t.Fatalf("%q came back as %q", own, err)
		}
	})
}

func TestErrorThatNamesTheStatusIsStillRestored(t *testing.T) {
	afterFailedCall(t, []string{
		"status %d",
		"summarising: HTTP %d",
		"API returned unexpected status code: %d",
		"server returned %d",
		"GET https://shop.example/banner: %d",
	}, func(t *testing.T, own error, r *task.Receipt, err error) {
		if _, stopped := policy.AsBlocker(err); !stopped || r.Blocker == nil || !errors.Is(err, own) {
			t.Fatalf("%q came back as %q, with no stop", own, err)
		}
	})
}

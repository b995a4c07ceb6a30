package task_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/retrywise-go/retrywise/internal/chattest"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/task"
)

var (
	err429  = errors.New("billing API: status 429")
	err500  = errors.New("billing API: status 500")
	err503  = errors.New("billing API: HTTP 503 Service Unavailable")
	errLost = fmt.Errorf("reading the reply: %w", io.ErrUnexpectedEOF)
	errOwn  = errors.New("order 4290 not found")
)

// A tool fails with each of its errors in turn, and with the last for ever. nil is a success.
type tool struct {
	errs []error
	keys []string
}

func failingWith(errs ...error) *tool { return &tool{errs: errs} }

func (o *tool) run(ctx context.Context) (string, error) {
	o.keys = append(o.keys, task.IdempotencyKey(ctx))
	if len(o.errs) > 0 {
		if err := o.errs[min(len(o.keys), len(o.errs))-1]; err != nil {
			return "", err
		}
	}
	return fmt.Sprint("result ", len(o.keys)), nil
}

func (o *tool) do(ctx context.Context, name string, e task.Effect) error {
	_, err := task.Do(ctx, task.Step{Name: name, Effect: e}, o.run)
	return err
}

// restTool answers each request with the next status, and with the last for ever.
func restTool(statuses ...int) (send func(ctx context.Context, method string) (string, error), requests *int) {
	requests = new(int)
	rt := over(chattest.Func(func(*http.Request) (*http.Response, error) {
		*requests++
		return chattest.Reply(statuses[min(*requests, len(statuses))-1], ""), nil
	}))
	return func(ctx context.Context, method string) (string, error) {
		req, _ := http.NewRequestWithContext(ctx, method, "https://shop.example/orders", strings.NewReader("{}"))
		return chattest.Send(rt, req)
	}, requests
}

func TestEffects(t *testing.T) {
	for _, tc := range []struct {
		effect task.Effect
		err    error
		tries  int
		stop   policy.Stop
	}{
		{task.ReadOnly, err429, 3, policy.StopAttempts},
		{task.ReadOnly, errLost, 3, policy.StopAttempts},
		{task.ReadOnly, errOwn, 1, policy.StopTerminal},
		{task.Keyed, err500, 3, policy.StopAttempts},
		{task.Keyed, errLost, 3, policy.StopAttempts},
		{task.Keyed, context.DeadlineExceeded, 3, policy.StopAttempts},
		{task.AtomicWrite, err429, 3, policy.StopAttempts},
		{task.AtomicWrite, err503, 3, policy.StopAttempts},
		{task.AtomicWrite, err500, 1, policy.StopInDoubt},
		{task.AtomicWrite, errLost, 1, policy.StopInDoubt},
		{task.Write, err429, 1, policy.StopAttempts},
		{task.Write, err503, 1, policy.StopInDoubt},
		{task.Write, context.DeadlineExceeded, 1, policy.StopInDoubt},
		{task.Write, errOwn, 1, policy.StopTerminal},
		{task.Write, errors.New("status 500: insufficient balance"), 1, policy.StopInDoubt},
		{task.ReadOnly, task.Retry(task.Regeneration, errOwn), 3, policy.StopAttempts},
		{task.ReadOnly, task.Retry(task.Backoff, errOwn), 3, policy.StopAttempts},
		{task.AtomicWrite, task.Retry(task.Correction, errOwn), 3, policy.StopAttempts},
		{task.Write, task.Retry(task.Regeneration, errOwn), 1, policy.StopTerminal},
	} {
		bubble(t, fmt.Sprint(tc.effect, " ", tc.err), func(t *testing.T) {
			o := failingWith(tc.err)
			err := o.do(t.Context(), "charge", tc.effect)
			want(t, "attempts", wantStop(t, err, tc.stop).Attempts, tc.tries)
			want(t, "tries", len(o.keys), tc.tries)
			want(t, "distinct keys", len(slices.Compact(o.keys)), 1)
			if !errors.Is(err, tc.err) || !strings.Contains(err.Error(), tc.err.Error()) {
				t.Errorf("the step's own error is lost from %v", err)
			}
		})
	}
}

func TestIdempotencyKeys(t *testing.T) {
	keys := func(id string, errs ...error) []string {
		o := failingWith(errs...)
		_, _ = task.Run(t.Context(), task.Spec{ID: id}, func(ctx context.Context) error {
			for range 2 {
				_ = o.do(ctx, "charge", task.Keyed)
				task.Changed(ctx, "fixed")
			}
			return nil
		})
		return o.keys
	}
	a := keys("order-1")
	want(t, "two identical steps share a key", a[0] == a[1], false)
	want(t, "a restart has the same keys", slices.Equal(a, keys("order-1")), true)
	want(t, "another ID shares a key", a[0] == keys("order-2")[0], false)
	one, another := keys(""), keys("")
	want(t, "two runs with no ID share a key", one[0] == another[0], false)
	want(t, "a failed step passes its key on", slices.Equal(keys("order-1", errOwn, nil), []string{a[0], a[0]}), true)
	want(t, "outside a step", task.IdempotencyKey(t.Context()), "")
}

func TestEachRetryHasAReason(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := failingWith(err503, task.Retry(task.Regeneration, errOwn), task.Retry(task.Correction, errOwn), nil)
		checks := task.Checks[string]{Verify: func(_ context.Context, result string) error {
			if result == "result 4" {
				return errors.New("too short")
			}
			return nil
		}}
		var previous []string
		r, err := task.Run(t.Context(), task.Spec{}, func(ctx context.Context) error {
			result, err := task.DoChecked(ctx, task.Step{Name: "draft", Effect: task.ReadOnly, Attempts: 5}, checks, func(ctx context.Context) (string, error) {
				previous = append(previous, fmt.Sprint(task.LastError(ctx)))
				return o.run(ctx)
			})
			want(t, "result", result, "result 5")
			return err
		})
		var reasons []task.Reason
		for _, a := range r.Log {
			reasons = append(reasons, a.Reason)
		}
		want(t, "error", err, nil)
		want(t, "reasons", fmt.Sprint(reasons), "[ backoff regeneration correction verification]")
		want(t, "previous errors", previous[0]+", "+previous[4], "<nil>, too short")
		want(t, "first failure", r.FirstFailure.Status, 503)
	})
}

func TestCheckSettlesAWriteInDoubt(t *testing.T) {
	for name, tc := range map[string]struct {
		answers []bool
		err     error
		tries   int
		result  string
	}{
		"it happened":        {[]bool{true}, nil, 1, "found"},
		"it did not":         {[]bool{false, false}, nil, 2, "result 2"},
		"it happened late":   {[]bool{false, true}, nil, 1, "found"},
		"the check fails to": {[]bool{false}, err500, 1, ""},
	} {
		bubble(t, name, func(t *testing.T) {
			o, answers := failingWith(errLost, nil), tc.answers
			checks := task.Checks[string]{Check: func(context.Context) (_ string, happened bool, _ error) {
				happened, answers = answers[0], answers[1:]
				return "found", happened, tc.err
			}}
			var result string
			r, err := task.Run(t.Context(), task.Spec{}, func(ctx context.Context) (err error) {
				result, err = task.DoChecked(ctx, task.Step{Name: "charge"}, checks, o.run)
				return err
			})
			want(t, "tries", len(o.keys), tc.tries)
			want(t, "result", result, tc.result)
			if tc.err != nil {
				wantStop(t, err, policy.StopInDoubt)
				want(t, "outcome", r.Outcome, task.Unverified)
			} else {
				want(t, "outcome", r.Outcome, task.Done)
			}
		})
	}
}

func TestInnermostLayerOwnsTheRetry(t *testing.T) {
	for name, tc := range map[string]struct {
		effect   task.Effect
		method   string
		statuses []int
		requests int
		stop     policy.Stop
	}{
		"a lasting 429":                          {task.ReadOnly, "GET", []int{429}, 3, policy.StopAttempts},
		"a lasting 429 on a write":               {task.AtomicWrite, "POST", []int{429}, 3, policy.StopAttempts},
		"a lasting 503":                          {task.Keyed, "GET", []int{503}, 5, policy.StopAttempts},
		"a 503 that only the step may repeat":    {task.AtomicWrite, "POST", []int{503, 200}, 2, ""},
		"the same, lasting":                      {task.AtomicWrite, "POST", []int{503}, 3, policy.StopAttempts},
		"a search by POST":                       {task.ReadOnly, "POST", []int{500, 200}, 2, ""},
		"a 503 that nobody may repeat":           {task.Write, "POST", []int{503}, 1, policy.StopInDoubt},
		"a 429 under an undeclared write passes": {task.Write, "POST", []int{429, 200}, 2, ""},
	} {
		for _, opaque := range []bool{false, true} {
			bubble(t, name, func(t *testing.T) {
				send, requests := restTool(tc.statuses...)
				r, err := task.Run(t.Context(), task.Spec{}, func(ctx context.Context) error {
					_, err := task.Do(ctx, task.Step{Name: "order", Effect: tc.effect}, func(ctx context.Context) (string, error) {
						body, err := send(ctx, tc.method)
						if err != nil && opaque {
							err = errors.New("the shop said no")
						}
						return body, err
					})
					return err
				})
				want(t, "requests", *requests, tc.requests)
				want(t, "attempts on the receipt", [...]int{r.Attempts, len(r.Log)}, [...]int{tc.requests, tc.requests})
				if tc.stop != "" {
					wantStop(t, err, tc.stop)
				} else {
					want(t, "outcome", r.Outcome, task.Done)
				}
			})
		}
	}
	bubble(t, "a step inside a step", func(t *testing.T) {
		o := failingWith(err503)
		_, err := task.Do(t.Context(), task.Step{Name: "outer", Effect: task.ReadOnly}, func(ctx context.Context) (string, error) {
			return "", o.do(ctx, "inner", task.ReadOnly)
		})
		wantStop(t, err, policy.StopAttempts)
		want(t, "tries", len(o.keys), 3)
	})
}

func TestRetryOfAStepRepeatsNoWriteInsideIt(t *testing.T) {
	for effect, tries := range map[task.Effect]int{task.Write: 1, task.Keyed: 3} {
		bubble(t, effect.String(), func(t *testing.T) {
			inner := failingWith()
			_, err := task.Do(t.Context(), task.Step{Name: "outer", Effect: task.Keyed}, func(ctx context.Context) (string, error) {
				return "", errors.Join(inner.do(ctx, "inner", effect), err503)
			})
			wantStop(t, err, policy.StopAttempts)
			want(t, "inner runs", len(inner.keys), tries)
			want(t, "inner keys", len(slices.Compact(inner.keys)), 1)
		})
	}
}

func TestStepThatFailsAfterItsWriteIsInDoubt(t *testing.T) {
	send, _ := restTool(200)
	_, err := task.Do(t.Context(), task.Step{Name: "order"}, func(ctx context.Context) (string, error) {
		_, _ = send(ctx, "POST")
		return "", errOwn
	})
	wantStop(t, err, policy.StopInDoubt)
}

func TestStepTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, rt := provider(llmtest.Config{Script: faults{llmtest.Silence()}})
		_, err := task.Do(t.Context(), task.Step{Name: "ask", Effect: task.ReadOnly, Timeout: time.Second}, func(ctx context.Context) (string, error) {
			return chat{}.Do(ctx, rt)
		})
		want(t, "error", err, nil)
		want(t, "requests", p.Requests(), 2)
	})
}

func TestInvalidStep(t *testing.T) {
	for cause, s := range map[string]task.Step{
		"Effect": {Effect: 9}, "Attempts": {Attempts: -1}, "Timeout": {Timeout: -1}, "func()": {Input: func() {}},
	} {
		o := failingWith()
		if _, err := task.Do(t.Context(), s, o.run); err == nil || !strings.Contains(err.Error(), cause) || len(o.keys) > 0 {
			t.Errorf("%s: got %v", cause, err)
		}
	}
}

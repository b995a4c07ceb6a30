package conformance_test

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	anthropicoption "github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/retrywise-go/retrywise/conformance/clients"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/task"
)

// timed returns openai-go over an http.Client with a Timeout of 30 s.
func timed(base http.RoundTripper, perMinute int) openai.Client {
	e := paced(base, perMinute)
	e.HTTP.Timeout = 30 * time.Second
	return clients.NewOpenAI(e)
}

func TestADeadlineUnderAClientsTimeoutStopsAsItDoesAlone(t *testing.T) {
	const deadline = 20 * time.Second
	for name, c := range map[string]struct {
		fault  llmtest.Fault
		class  policy.Class
		within time.Duration
	}{
		"a long hint": {llmtest.Throttle(45 * time.Second), policy.Throttled, time.Second},
		"silence":     {llmtest.Silence(), "", deadline},
	} {
		for _, retries := range []int{0, 2} {
			synctest.Test(t, func(t *testing.T) {
				p := llmtest.New(lasting(c.fault))
				ctx, cancel := context.WithTimeout(t.Context(), deadline)
				defer cancel()
				var seen error
				receipt, err := task.Run(t.Context(), task.Spec{}, func(inTask context.Context) error {
					inTask, cancel := context.WithTimeout(inTask, deadline)
					defer cancel()
					seen = chat(inTask, timed(p, 0), option.WithMaxRetries(retries))(prompt)
					return seen
				})
				wantStop(t, seen, policy.StopDeadline, c.class, 1)
				wantStop(t, err, policy.StopDeadline, c.class, 1)
				if _, typed := errors.AsType[*openai.Error](seen); typed != (c.class != "") || !errors.Is(seen, context.DeadlineExceeded) {
					t.Errorf("%s, %d retries: got %#v", name, retries, seen)
				}
				if p.Requests() != 1 || receipt.Calls != 1 || receipt.Took > c.within || ctx.Err() != nil {
					t.Errorf("%s, %d retries: %d requests\n%v", name, retries, p.Requests(), receipt)
				}
			})
		}
	}
}

// Twins that are stopped together must not take each other's deadlines for a timeout that began anew.
func TestIdenticalCallsWithDeadlinesAreRefusedEarly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sdk := timed(llmtest.New(llmtest.Config{}), 1)
		failures := atOnce(40, func(twin string) error {
			time.Sleep(time.Duration(len(twin)) * 100 * time.Microsecond)
			ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
			defer cancel()
			start, err := time.Now(), chat(ctx, sdk)(prompt)
			if took := time.Since(start); took > time.Second {
				t.Errorf("%v after %v", err, took)
			}
			return err
		})
		if len(failures) != 39 {
			t.Errorf("%d calls failed, want 39", len(failures))
		}
	})
}

func TestAClientsTimeoutIsFoundOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		long := llmtest.Throttle(45 * time.Second)
		p := llmtest.New(llmtest.Config{Script: []llmtest.Fault{long, {}, long, long}})
		sdk := timed(p, 0)
		// The second call needs both of the SDK's retries for its waits.
		for _, prompt := range []string{"first", "second"} {
			if err := chat(t.Context(), sdk)(prompt); err != nil {
				t.Errorf("%s: %v", prompt, err)
			}
		}
	})
}

func TestWorkersOutwaitAWindowUnderAClientsTimeout(t *testing.T) {
	for _, hints := range []llmtest.Hints{llmtest.LimitHeaders, llmtest.RetryAfterOnly} {
		synctest.Test(t, func(t *testing.T) {
			p := llmtest.New(llmtest.Config{Latency: time.Second, Limits: llmtest.Limits{RequestsPerMinute: 20, Window: llmtest.FixedWindow, Hints: hints}})
			call := chat(t.Context(), timed(p, 0))
			var failed atomic.Int32
			atOnce(8, func(prompt string) error {
				for range 12 {
					if call(prompt) != nil {
						failed.Add(1)
					}
				}
				return nil
			})
			// In about one run of 30, a call or two use up the SDK's retries.
			if failed.Load() > 8 {
				t.Errorf("hints %d: %d calls of 96 failed", hints, failed.Load())
			}
		})
	}
}

func TestAQueueOutlastsAShortTimeoutOfAnthropics(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := llmtest.New(llmtest.Config{Latency: 2 * time.Second})
		call := message(t.Context(), clients.NewAnthropic(paced(p, 20)), anthropicoption.WithRequestTimeout(30*time.Second))
		wantQueueServed(t, p, atOnce(60, call), 60, 20)
	})
}

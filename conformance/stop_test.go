package conformance_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/conformance/clients"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/task"
)

func TestLastingFailure(t *testing.T) {
	for _, c := range []struct {
		fault    llmtest.Fault
		stop     policy.Stop
		class    policy.Class
		attempts int
	}{
		{llmtest.Throttle(0), policy.StopAttempts, policy.Throttled, 3},
		{llmtest.Throttle(2 * time.Second), policy.StopAttempts, policy.Throttled, 3},
		{llmtest.Status(500), policy.StopAttempts, policy.Unavailable, 5},
		{llmtest.Status(503), policy.StopAttempts, policy.Unavailable, 5},
		{llmtest.Overload(), policy.StopAttempts, policy.Unavailable, 5},
		{llmtest.Raw(502, http.Header{"Content-Type": {"text/html"}}, "<h1>Bad Gateway</h1>"), policy.StopAttempts, policy.Unavailable, 5},
		{llmtest.Raw(503, nil, ""), policy.StopAttempts, policy.Unavailable, 5},
		{llmtest.Raw(429, http.Header{"X-Should-Retry": {"true"}}, ""), policy.StopAttempts, policy.Throttled, 3},
		{llmtest.EmptyBalance(), policy.StopTerminal, policy.Billing, 1},
	} {
		t.Run(c.fault.String(), func(t *testing.T) {
			under(t, clients.All(), func(r *rig) {
				r.serve(lasting(c.fault))
				err := r.fail(r.Context())
				r.wantRequests(1, c.attempts)
				r.wantNoSleep()
				r.wantStatus(err, r.provider.Log()[0].Status)
				wantStop(r, err, c.stop, c.class, c.attempts)
			})
		})
	}
}

func TestPassingFailure(t *testing.T) {
	script := []llmtest.Fault{llmtest.Throttle(time.Second), llmtest.Overload(), llmtest.Reset(), llmtest.CutBeforeOutput()}
	under(t, clients.All(), func(r *rig) {
		r.serve(llmtest.Config{Script: script})
		r.succeed(r.Context())
		r.wantRequests(1, len(script)+1)
	})
}

func TestTwoHourHint(t *testing.T) {
	under(t, clients.All(), func(r *rig) {
		r.serve(lasting(llmtest.Throttle(2 * time.Hour)))
		ready := time.Now().Add(2 * time.Hour)
		err := r.fail(r.Context())
		r.wantRequests(1, 1)
		r.wantNoSleep()
		r.wantStatus(err, http.StatusTooManyRequests)
		if b, ok := policy.AsBlocker(err); !ok || !b.ReadyAt.Equal(ready) || !b.Class.RateLimit() {
			r.Errorf("got %v, want a limit that is ready at %v", err, ready)
		}
	})
}

func TestClosedLane(t *testing.T) {
	under(t, clients.All(), func(r *rig) {
		r.serve(lasting(llmtest.DailyQuota(5 * time.Hour)))
		first := wantStop(r, r.fail(r.Context()), policy.StopTerminal, policy.Quota, 1)
		r.wantNoSleep()

		err := r.fail(r.Context())
		r.wantRequests(2, 1)
		r.wantStatus(err, http.StatusTooManyRequests)
		second := wantStop(r, err, policy.StopTerminal, policy.Quota, 0)
		if first.IsZero() || !second.Equal(first) {
			r.Errorf("ready at %v, and then at %v", first, second)
		}
	})
}

func TestNetworkFailure(t *testing.T) {
	// These are handed the Blocker itself, and the rest its line.
	typed := []string{"openai-go", "openai-go-responses", "anthropic", "genai-interactions", "bedrock", "lc-bedrock", "lc-googleai"}
	under(t, clients.All(), func(r *rig) {
		r.serve(lasting(llmtest.Reset()))
		err := r.fail(r.Context())
		r.wantRequests(1, 5)
		r.wantNoSleep()
		wantStop(r, err, policy.StopAttempts, policy.Unavailable, 5)
		if !slices.Contains(typed, r.client.Name) {
			r.wantStatus(err, http.StatusBadRequest)
			return
		}
		r.wantStatus(err, 0)
		if !errors.Is(err, syscall.ECONNRESET) {
			r.Errorf("the cause is lost: %v", err)
		}
	})
}

func TestBudgetRefusal(t *testing.T) {
	under(t, withContext(), func(r *rig) {
		r.serve(llmtest.Config{})
		start := time.Now()
		_, inner, outer := r.failInTask(task.Spec{Budget: budget.Limits{Tokens: 5}})
		r.wantRequests(1, 0)
		wantStop(r, inner, policy.StopBudget, "", 0)
		wantStop(r, outer, policy.StopBudget, "", 0)
		if took := time.Since(start); took != 0 {
			r.Errorf("the refusal took %v", took)
		}
	})
}

// deadlines are the ways to give a call a time limit. Each returns the client's error.
var deadlines = map[string]func(*rig, time.Duration) error{
	"context": func(r *rig, d time.Duration) error {
		ctx, cancel := context.WithTimeout(r.Context(), d)
		defer cancel()
		return r.fail(ctx)
	},
	"task": func(r *rig, d time.Duration) error {
		_, inner, outer := r.failInTask(task.Spec{Timeout: d})
		if b, ok := errors.AsType[*policy.Blocker](outer); !ok || b.Stop != policy.StopDeadline {
			r.Errorf("the task returned %v, want a deadline stop", outer)
		}
		return inner
	},
	"client": func(r *rig, d time.Duration) error {
		r.http.Timeout = d
		return r.fail(r.Context())
	},
}

func TestDeadline(t *testing.T) {
	const limit = 10 * time.Second
	for name, call := range deadlines {
		bound := withContext()
		if name == "client" { // for these SDKs it bounds one attempt, as TestAnSDKsTimeoutIsForOneAttempt checks
			bound = slices.DeleteFunc(bound, func(c clients.Client) bool { return strings.HasPrefix(c.Name, "openai-go") || c.Name == "anthropic" })
		}
		t.Run(name+"/hint", func(t *testing.T) {
			under(t, bound, func(r *rig) {
				r.serve(lasting(llmtest.Throttle(30 * time.Second)))
				err := call(r, limit)
				r.wantRequests(1, 1)
				r.wantNoSleep()
				wantStop(r, err, policy.StopDeadline, policy.Throttled, 1)
			})
		})
		t.Run(name+"/silence", func(t *testing.T) {
			under(t, bound, func(r *rig) {
				r.serve(lasting(llmtest.Silence()))
				start := time.Now()
				err := call(r, limit)
				r.wantRequests(1, 1)
				if b, ok := policy.AsBlocker(err); !ok || b.Stop != policy.StopDeadline {
					r.Errorf("got %v, want a deadline stop", err)
				}
				if _, typed := errors.AsType[*policy.Blocker](err); typed && !errors.Is(err, context.DeadlineExceeded) {
					r.Errorf("not context.DeadlineExceeded: %v", err)
				}
				if took := time.Since(start); took > limit || took < limit-time.Second {
					r.Errorf("the call took %v of its %v", took, limit)
				}
			})
		})
	}
}

// Several clients have a time limit of their own, and Anthropic's retries after it.
func TestSilenceUnderDefaults(t *testing.T) {
	under(t, clients.All(), func(r *rig) {
		r.serve(lasting(llmtest.Silence()))
		err := r.fail(r.Context())
		b, ok := policy.AsBlocker(err)
		most, sent := 2, 1
		switch {
		case r.client.Name == clients.Anthropic.Name && r.mode == plain:
			most, sent = 3, 3 // as many as without us
		case strings.Contains(r.client.Name, "bedrock"):
			sent = 2 // it signs the second attempt
		}
		if !ok || b.Attempts > most {
			r.Fatalf("got %v, want a stop after at most %d attempts", err, most)
		}
		r.wantRequests(sent, b.Attempts)
	})
}

func TestCancelIsNotRetried(t *testing.T) {
	under(t, withContext(), func(r *rig) {
		r.serve(lasting(llmtest.Silence()))
		ctx, cancel := context.WithCancel(r.Context())
		time.AfterFunc(time.Second, cancel)
		start := time.Now()
		err := r.fail(ctx)
		r.wantRequests(1, 1)
		if took := time.Since(start); took != time.Second || !strings.Contains(err.Error(), "cancel") {
			r.Errorf("after %v: %v", took, err)
		}
	})
}

func TestTaskRestoresTheTypedStop(t *testing.T) {
	under(t, withContext(), func(r *rig) {
		r.serve(lasting(llmtest.Throttle(time.Second)))
		receipt, _, err := r.failInTask(task.Spec{})
		wantStop(r, err, policy.StopAttempts, policy.Throttled, 3)
		if b, ok := errors.AsType[*policy.Blocker](err); !ok || b.Op == "" {
			r.Errorf("errors.As finds no whole Blocker in %T: %v", err, err)
		}
		r.wantStatus(err, http.StatusTooManyRequests)
		if receipt.Attempts != 3 {
			r.Errorf("the receipt has %d attempts, want 3", receipt.Attempts)
		}
	})
}

func TestOrdinaryErrorIsUnchanged(t *testing.T) {
	for fault, class := range map[llmtest.Fault]policy.Class{
		llmtest.InvalidRequest(0): policy.Invalid,
		llmtest.BadKey():          policy.Auth,
		llmtest.ContextOverflow(): policy.TooLarge,
		llmtest.Status(404):       policy.Invalid,
	} {
		t.Run(fault.String(), func(t *testing.T) {
			under(t, clients.All(), func(r *rig) {
				r.serveBare(lasting(fault))
				want := r.fail(r.Context())

				r.serve(lasting(fault))
				got := r.fail(r.Context())
				r.wantRequests(1, 1)
				if got.Error() != want.Error() || reflect.TypeOf(got) != reflect.TypeOf(want) {
					r.Errorf("got  %T: %v\nwant %T: %v", got, got, want, want)
				}
				if b, ok := policy.AsBlocker(got); ok {
					r.Errorf("outside a task, it is a Blocker: %v", b)
				}
				if r.client.NoContext {
					return
				}
				_, inner, outer := r.failInTask(task.Spec{})
				wantStop(r, outer, policy.StopTerminal, class, 1)
				if !errors.As(outer, reflect.New(reflect.TypeOf(inner)).Interface()) {
					r.Errorf("the task's error does not hold the client's %T", inner)
				}
			})
		})
	}
}

// Without us, langchaingo's Ollama client takes this for a success.
func TestEmptyRefusalIsAnError(t *testing.T) {
	under(t, clients.All(), func(r *rig) {
		r.serve(lasting(llmtest.Raw(http.StatusUnauthorized, nil, "")))
		if _, err := r.ask(r.Context()); err == nil {
			r.Error("the call succeeded")
		}
		r.wantRequests(1, 1)
	})
}

func TestErrorIn200(t *testing.T) {
	for _, c := range []struct {
		fault    llmtest.Fault
		class    policy.Class
		attempts int
	}{
		{llmtest.ErrorIn200(llmtest.Throttle(0)), policy.Throttled, 3},
		{llmtest.ErrorIn200(llmtest.Overload()), policy.Unavailable, 5},
	} {
		t.Run(c.fault.String(), func(t *testing.T) {
			under(t, clients.All(), func(r *rig) {
				r.serve(once(c.fault))
				r.succeed(r.Context())
				r.wantRequests(1, 2)

				r.serve(lasting(c.fault))
				err := r.fail(r.Context())
				r.wantRequests(1, c.attempts)
				r.wantNoSleep()
				wantStop(r, err, policy.StopAttempts, c.class, c.attempts)
				if r.client.Status != nil && r.client.Status(err) < http.StatusTooManyRequests {
					r.Errorf("the client's own error has status %d: %v", r.client.Status(err), err)
				}
			})
		})
	}
}

func TestNoKeyOrPromptInStops(t *testing.T) {
	// echo repeats the key that it was sent, and more.
	echo := func(status int, more string) llmtest.Config {
		return llmtest.Config{Fault: func(req llmtest.Request) llmtest.Fault {
			return llmtest.Raw(status, http.Header{"Content-Type": {"application/json"}},
				fmt.Sprintf(`{"error":{"message":%q},"message":%[1]q}`, "Failed for "+req.Key+more))
		}}
	}
	under(t, withContext(), func(r *rig) {
		wantClean := func(text string) {
			r.Helper()
			if strings.Contains(text, apiKey) || strings.Contains(text, "walrus") {
				r.Errorf("the key or the prompt is in: %s", text)
			}
		}
		for _, status := range []int{http.StatusTooManyRequests, http.StatusServiceUnavailable} {
			r.serve(echo(status, ""))
			wantClean(fmt.Sprintf("%+v", r.fail(r.Context())))
			r.serve(echo(status, " on: "+prompt))
			wantClean(fmt.Sprintf("%+v", r.fail(r.Context())))
		}
		for _, status := range []int{http.StatusBadRequest, http.StatusUnauthorized, http.StatusServiceUnavailable} {
			r.serve(echo(status, " on: "+prompt))
			receipt, _, err := r.failInTask(task.Spec{})
			b, ok := policy.AsBlocker(err)
			if !ok {
				r.Fatalf("AsBlocker finds nothing in: %v", err)
			}
			wantClean(fmt.Sprintf("%v\n%+v\n%+v\n%s", receipt, *receipt, err, b.Report()))
		}
	})
}

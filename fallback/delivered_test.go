package fallback_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/retrywise-go/retrywise/fallback"
	"github.com/retrywise-go/retrywise/internal/chattest"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/store/memory"
	"github.com/retrywise-go/retrywise/task"
	"github.com/retrywise-go/retrywise/transport"
)

// streamTo reads a stream from p to its end.
func (r *rig) streamTo(ctx context.Context, p fallback.Provider) (string, error) {
	return chattest.Chat{URL: "https://" + p.Name + "/v1/chat/completions", Model: "writer", Prompt: "stream", Stream: true}.Do(ctx, r.client.Transport)
}

// streamThenAsk is a pipeline that makes its stream inside scope, and then a plain call.
func (r *rig) streamThenAsk(scope streamScope) func(context.Context, fallback.Provider) (string, error) {
	return func(ctx context.Context, p fallback.Provider) (string, error) {
		if err := scope(ctx, func(ctx context.Context) error {
			_, err := r.streamTo(ctx, p)
			return err
		}); err != nil {
			return "", err
		}
		return r.ask(ctx, p)
	}
}

// plainCallsSpent lets streams through, and has no quota for other calls.
func plainCallsSpent(r llmtest.Request) llmtest.Fault {
	if r.Stream {
		return llmtest.Fault{}
	}
	return llmtest.DailyQuota(6 * time.Hour)
}

type streamScope func(ctx context.Context, work func(context.Context) error) error

// streamScopes are the places in a pipeline where a stream can be made.
var streamScopes = map[string]streamScope{
	"directly": func(ctx context.Context, work func(context.Context) error) error { return work(ctx) },
	"in a child task": func(ctx context.Context, work func(context.Context) error) error {
		_, err := task.Run(ctx, task.Spec{}, work)
		return err
	},
	"in an item": func(ctx context.Context, work func(context.Context) error) error {
		_, err := task.Each(ctx, task.Batch{}, []int{1}, func(ctx context.Context, _ int) error { return work(ctx) })
		return err
	},
	"in a step": func(ctx context.Context, work func(context.Context) error) error {
		_, err := task.Do(ctx, task.Step{Name: "draft", Effect: task.ReadOnly}, func(ctx context.Context) (int, error) { return 0, work(ctx) })
		return err
	},
	"in another plan": func(ctx context.Context, work func(context.Context) error) error {
		plan := fallback.Plan{Providers: []fallback.Provider{{Name: "only"}}}
		_, err := fallback.Run(ctx, plan, func(ctx context.Context, _ fallback.Provider) (int, error) { return 0, work(ctx) })
		return err
	},
}

// brokenStreams fail after their first output, in a class that moves a plan with OnOutage on.
var brokenStreams = []llmtest.Fault{
	llmtest.ErrorAfterOutput(llmtest.Throttle(time.Minute)),
	llmtest.ErrorAfterOutput(llmtest.Overload()),
	llmtest.CutBetweenEvents(),
	llmtest.CutBody(),
	llmtest.Stall(),
}

func TestBrokenStreamIsNotShownTwice(t *testing.T) {
	for _, fault := range brokenStreams {
		bubble(t, fault.String(), func(t *testing.T) {
			r := newRig(llmtest.Always(fault))
			r.plan.OnOutage = true
			_, err := fallback.Run(t.Context(), r.plan, r.streamTo)
			if b, ok := policy.AsBlocker(err); !ok || b.Alternate != "" {
				t.Errorf("got %v, want a stop with no alternate", err)
			}
			r.wantRequests(t, 1, 0, 0)
		})
	}
}

func TestLimitAfterAWholeStreamStopsThePipeline(t *testing.T) {
	for name, scope := range streamScopes {
		for _, pin := range []string{"", "a"} {
			bubble(t, name+"/pin="+pin, func(t *testing.T) {
				r := newRig(plainCallsSpent)
				r.plan.Pin = pin
				_, err := fallback.Run(t.Context(), r.plan, r.streamThenAsk(scope))
				wantStop(t, err, policy.Quota, "")
				r.wantRequests(t, 2, 0, 0)
			})
		}
	}
}

func TestLimitBesideAnOpenStreamStopsThePipeline(t *testing.T) {
	bubble(t, "first output read", func(t *testing.T) {
		r := newRig(plainCallsSpent)
		_, err := fallback.Run(t.Context(), r.plan, func(ctx context.Context, p fallback.Provider) (string, error) {
			resp, err := r.client.Do(chattest.Chat{URL: "https://" + p.Name + "/v1/chat/completions", Stream: true}.Request(ctx))
			if err != nil {
				return "", err
			}
			defer resp.Body.Close()
			var shown strings.Builder
			for buf := make([]byte, 1); !strings.Contains(shown.String(), "from"); shown.Write(buf) {
				if _, err := resp.Body.Read(buf); err != nil {
					return "", err
				}
			}
			return r.ask(ctx, p)
		})
		wantStop(t, err, policy.Quota, "")
		r.wantRequests(t, 2, 0, 0)
	})
}

func TestReplayedStreamIsOutputToo(t *testing.T) {
	bubble(t, "second run", func(t *testing.T) {
		r, spec := newRig(plainCallsSpent), task.Spec{ID: "letter", Store: memory.New()}
		for replays := range 2 {
			receipt, err := task.Run(t.Context(), spec, func(ctx context.Context) error {
				_, err := fallback.Run(ctx, r.plan, r.streamThenAsk(streamScopes["directly"]))
				return err
			})
			wantStop(t, err, policy.Quota, "")
			if receipt.Replays != replays || r.hosts["b"].Requests() != 0 {
				t.Errorf("%d replays, want %d, and %d requests to b", receipt.Replays, replays, r.hosts["b"].Requests())
			}
		}
	})
}

func TestStreamThatDeliveredNothingMovesOn(t *testing.T) {
	for name, c := range map[string]struct {
		fault llmtest.Fault
		whole bool
	}{
		"refused":                 {llmtest.DailyQuota(time.Hour), false},
		"error before its output": {llmtest.ErrorIn200(llmtest.Overload()), false},
		"cut before its output":   {llmtest.CutBeforeOutput(), false},
		"cut while held whole":    {llmtest.CutBetweenEvents(), true},
	} {
		bubble(t, name, func(t *testing.T) {
			r := newRig(llmtest.Always(c.fault))
			r.client = &http.Client{Transport: transport.New(transport.Config{Base: r.hosts, WholeStreams: c.whole})}
			r.plan.OnOutage = true
			if got, err := fallback.Run(t.Context(), r.plan, r.streamTo); err != nil || got.Provider.Name != "b" {
				t.Errorf("got %v from %q, want b's answer", err, got.Provider.Name)
			}
		})
	}
}

func TestOutputOutsideThePipelineDoesNotStopIt(t *testing.T) {
	bubble(t, "earlier in the task", func(t *testing.T) {
		r := newRig(plainCallsSpent)
		var got fallback.Result[string]
		_, err := task.Run(t.Context(), task.Spec{}, func(ctx context.Context) (err error) {
			_, streamErr := r.streamTo(ctx, r.plan.Providers[0])
			got, err = r.run(ctx)
			return errors.Join(streamErr, err)
		})
		wantAnswer(t, got, err, "b", true)
	})
}

func TestRouteStillTakesALaterCall(t *testing.T) {
	bubble(t, "after a stream", func(t *testing.T) {
		r := newRig(plainCallsSpent)
		r.client = &http.Client{Transport: transport.New(transport.Config{Base: r.hosts, Fallback: []transport.Route{
			{Name: "spare", From: "a", BaseURL: "https://c/v1", APIKey: "fake-spare-key"},
		}})}
		if got, err := fallback.Run(t.Context(), r.plan, r.streamThenAsk(streamScopes["directly"])); err != nil || got.Value != "from c" {
			t.Errorf("got %+v, %v; want the route's answer", got, err)
		}
		r.wantRequests(t, 2, 0, 1)
	})
}

package fallback_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/retrywise-go/retrywise/fallback"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/task"
)

func TestWriteIsNeverRepeated(t *testing.T) {
	for _, tt := range []struct {
		effect task.Effect
		before bool
		runs   int
		moves  bool
	}{
		{task.Write, true, 1, false},
		{task.Keyed, true, 1, false},
		{task.Write, false, 1, true},
		{task.ReadOnly, true, 2, true},
	} {
		bubble(t, fmt.Sprint(tt.effect, tt.before), func(t *testing.T) {
			r, runs := newRig(spent(time.Hour)), 0
			got, err := fallback.Run(t.Context(), r.plan, func(ctx context.Context, p fallback.Provider) (string, error) {
				step := func() error {
					_, err := task.Do(ctx, task.Step{Name: "send", Effect: tt.effect}, func(context.Context) (int, error) { runs++; return 0, nil })
					return err
				}
				if tt.before {
					if err := step(); err != nil {
						return "", err
					}
					return r.ask(ctx, p)
				}
				text, err := r.ask(ctx, p)
				if err != nil {
					return "", err
				}
				return text, step()
			})
			if tt.moves {
				wantAnswer(t, got, err, "b", true)
			} else {
				wantStop(t, err, policy.Quota, "")
			}
			if runs != tt.runs {
				t.Errorf("the step ran %d times, want %d", runs, tt.runs)
			}
		})
	}
	bubble(t, "a tool's POST", func(t *testing.T) {
		r := newRig(spent(time.Hour))
		_, err := fallback.Run(t.Context(), r.plan, func(ctx context.Context, p fallback.Provider) (string, error) {
			if _, err := r.post(ctx, "https://rest/mail", "{}"); err != nil {
				return "", err
			}
			return r.ask(ctx, p)
		})
		wantStop(t, err, policy.Quota, "")
		r.wantRequests(t, 1, 0, 0)
	})
}

func TestOthersLimitsMoveNothing(t *testing.T) {
	tools := map[string]func(context.Context, *rig) error{
		"request": func(ctx context.Context, r *rig) error {
			_, err := r.post(ctx, "https://rest/search", "{}")
			return err
		},
		"step": func(ctx context.Context, _ *rig) error {
			_, err := task.Do(ctx, task.Step{Name: "search", Effect: task.ReadOnly}, func(context.Context) (int, error) {
				return 0, errors.New("HTTP 429")
			})
			return err
		},
		"plain error": func(context.Context, *rig) error { return errors.New("search: HTTP 429 Too Many Requests") },
		"embedding": func(ctx context.Context, r *rig) error {
			_, err := r.post(ctx, "https://vectors/v1/embeddings", `{"model":"vectors","input":"hello"}`)
			return err
		},
	}
	for name, tool := range tools {
		for _, on := range []string{"a", "c"} {
			bubble(t, name+" on "+on, func(t *testing.T) {
				r := newRig()
				if on == "c" {
					r = newRig(llmtest.Always(llmtest.Throttle(10*time.Minute)), spent(time.Hour))
				}
				got, err := fallback.Run(t.Context(), r.plan, func(ctx context.Context, p fallback.Provider) (string, error) {
					if _, err := r.ask(ctx, p); err != nil {
						return "", err
					}
					return "", fmt.Errorf("the tool failed: %v", tool(ctx, r))
				})
				if got.Provider.Name != on || !strings.Contains(err.Error(), "429") || !strings.Contains(err.Error(), "the tool failed") {
					t.Errorf("got %+v, %v; want the tool's error on %s", got, err, on)
				}
			})
		}
	}
}

func TestPin(t *testing.T) {
	bubble(t, "is never replaced", func(t *testing.T) {
		r := newRig(spent(time.Hour), spent(time.Hour))
		for _, turn := range [][2]string{{"b", "a"}, {"a", "c"}} { // by then b is known to be limited
			pin, alternate := turn[0], turn[1]
			r.plan.Pin = pin
			got, err := r.run(t.Context())
			if b := wantStop(t, err, policy.Quota, alternate); b.AlternateLabel != strings.ToUpper(alternate) || got.Provider.Name != pin {
				t.Errorf("got %+v, with the label %q", got, b.AlternateLabel)
			}
		}
		r.plan.Pin = "c"
		got, err := r.run(t.Context())
		wantAnswer(t, got, err, "c", false)
		r.wantRequests(t, 1, 1, 1)
	})
	bubble(t, "waits out a throttle", func(t *testing.T) {
		r := newRig()
		r.hosts["a"] = llmtest.New(llmtest.Config{Script: []llmtest.Fault{llmtest.Throttle(30 * time.Second)}})
		r.plan.Pin = "a"
		if _, err := r.run(t.Context()); err != nil {
			t.Error(err)
		}
		r.wantRequests(t, 2, 0, 0)
	})
}

func TestAlternateMustDeclareWhatIsNeeded(t *testing.T) {
	all := fallback.Capabilities{StrictOutput: true, Tools: true, Images: true}
	for needs, others := range map[fallback.Capabilities]fallback.Capabilities{
		{StrictOutput: true}: {Tools: true, Images: true},
		{Tools: true}:        {StrictOutput: true, Images: true},
		{Images: true}:       {StrictOutput: true, Tools: true},
	} {
		bubble(t, fmt.Sprint(needs), func(t *testing.T) {
			r := newRig(spent(time.Hour))
			r.plan.Needs, r.plan.Providers[1].Can = needs, others
			_, err := r.run(t.Context())
			wantStop(t, err, policy.Quota, "")
			r.plan.Providers[2].Can = all
			got, err := r.run(t.Context())
			wantAnswer(t, got, err, "c", true)
			r.wantRequests(t, 1, 0, 1)
		})
	}
}

func TestInvalidPlan(t *testing.T) {
	a, b := fallback.Provider{Name: "a"}, fallback.Provider{Name: "b"}
	for want, plan := range map[string]fallback.Plan{
		"Providers is empty":         {},
		"Providers[1].Name is empty": {Providers: []fallback.Provider{a, {}}},
		"Providers[1].Name repeats":  {Providers: []fallback.Provider{a, a}},
		"not among":                  {Providers: []fallback.Provider{a}, Pin: "b"},
		"does not declare":           {Providers: []fallback.Provider{a, b}, Pin: "b", Needs: fallback.Capabilities{Tools: true}},
		"Observers has a nil":        {Providers: []fallback.Provider{a}, Observers: []task.Observer{nil}},
		"has a nil entry":            {Providers: []fallback.Provider{a}, Observers: []task.Observer{(*task.Journal)(nil)}},
	} {
		_, err := fallback.Run(t.Context(), plan, func(context.Context, fallback.Provider) (int, error) {
			t.Error("the pipeline ran")
			return 0, nil
		})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAnOutageThatIsNotTheAlternatesSendsNoWorkBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(llmtest.Always(llmtest.Throttle(10 * time.Second)))
		r.hosts["vectors"] = llmtest.New(llmtest.Config{Fault: llmtest.Always(llmtest.Overload())})
		_, err := fallback.Run(t.Context(), r.plan, func(ctx context.Context, p fallback.Provider) (string, error) {
			if _, err := r.ask(ctx, p); err != nil {
				return "", err
			}
			return r.post(ctx, "https://vectors/v1/embeddings", `{"model":"e","input":"hello"}`)
		})
		wantStop(t, err, policy.Unavailable, "")
		r.wantRequests(t, 1, 1, 0)
	})
}

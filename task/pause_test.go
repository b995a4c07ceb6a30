package task_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/store/memory"
	"github.com/retrywise-go/retrywise/task"
)

const day = 24 * time.Hour

// dailyQuota is a provider that answers so many requests each day, and refuses the prompt "bad".
func dailyQuota(allowed int, namesReset bool) (*llmtest.Provider, http.RoundTripper) {
	var mu sync.Mutex
	used := map[time.Time]int{}
	return provider(llmtest.Config{Latency: time.Second, NoLog: true, Fault: func(r llmtest.Request) llmtest.Fault {
		mu.Lock()
		defer mu.Unlock()
		midnight := time.Now().Truncate(day).Add(day)
		switch used[midnight]++; {
		case used[midnight] > allowed && namesReset:
			return llmtest.DailyQuota(time.Until(midnight))
		case used[midnight] > allowed:
			return llmtest.DailyQuota(0)
		case strings.Contains(r.Prompt, "bad"):
			return llmtest.InvalidRequest(0)
		}
		return llmtest.Fault{}
	}})
}

func prompts(n int) []string {
	items := make([]string, n)
	for i := range items {
		items[i] = fmt.Sprint("item ", i)
	}
	return items
}

// A counter counts what has happened to each item.
type counter struct {
	mu     sync.Mutex
	counts map[string]int
}

func (c *counter) add(item string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.counts == nil {
		c.counts = map[string]int{}
	}
	c.counts[item]++
}

func (c *counter) wantEachOnce(t *testing.T, n int) {
	t.Helper()
	want(t, "items", len(c.counts), n)
	for item, count := range c.counts {
		want(t, item, count, 1)
	}
}

func (c *counter) write(ctx context.Context, item string) error {
	return step(ctx, task.Step{Name: "save", Input: item}, func(context.Context) error { c.add(item); return nil })
}

func TestABatchOutlastsADailyQuota(t *testing.T) {
	for _, named := range []bool{true, false} {
		bubble(t, fmt.Sprint("named ", named), func(t *testing.T) {
			p, rt := dailyQuota(400, named)
			items, start := prompts(1000), time.Now()
			items[3] = "bad"
			var writes counter
			var log bytes.Buffer
			var last, firstPause task.Progress
			b := task.Batch{MaxPause: 25 * time.Hour, Item: task.Spec{Timeout: time.Minute, MaxAttempts: 4}, OnProgress: func(p task.Progress) {
				if last = p; firstPause.PausedUntil.IsZero() {
					firstPause = p
				}
			}}
			spec := task.Spec{Observers: []task.Observer{task.Log(slog.New(slog.NewTextHandler(&log, nil)))}}
			r, err := task.Run(t.Context(), spec, func(ctx context.Context) error {
				_, err := task.Each(ctx, b, items, func(ctx context.Context, item string) error {
					return errors.Join(writes.write(ctx, item), ask(ctx, rt, item))
				})
				return err
			})
			want(t, "class", wantStop(t, err, policy.StopTerminal).Class, policy.Invalid)
			writes.wantEachOnce(t, 1000)
			want(t, "writes on the receipt", r.Writes, 1000)
			want(t, "progress", last, task.Progress{Total: 1000, Done: 999, Failed: 1, Tokens: r.Tokens, EndsAt: last.EndsAt})
			took := time.Since(start)
			t.Logf("%d requests in %v", p.Requests(), took)
			if took > 2*day+time.Hour || p.Requests() > 1250 {
				t.Errorf("%d requests in %v", p.Requests(), took)
			}
			want(t, "tasks that are logged as failed", strings.Count(log.String(), "outcome=failed"), 2)
			want(t, "pauses that are logged", strings.Count(log.String(), "cause=pause"), 2)
			if stops := strings.Count(log.String(), "retrywise stop"); stops > p.Requests()-999 {
				t.Errorf("%d stops were logged", stops)
			}
			if named && time.Until(firstPause.EndsAt).Abs() > time.Minute || !named && !firstPause.EndsAt.IsZero() {
				t.Errorf("the first pause foresaw the end at %v, and it came at %v", firstPause.EndsAt, time.Now())
			}
		})
	}
}

func TestAPauseReplaysWhatAnItemHasFinished(t *testing.T) {
	for _, stored := range []bool{true, false} {
		bubble(t, fmt.Sprint("stored ", stored), func(t *testing.T) {
			j := newJob(t)
			if j.spec.Lease = time.Hour; !stored {
				j.spec.Store = nil
			}
			p, rt := dailyQuota(2, true)
			var writes counter
			_, err := j.run(func(ctx context.Context) error {
				_, err := task.Each(ctx, task.Batch{MaxPause: day}, []string{"one"}, func(ctx context.Context, _ string) error {
					// Identical calls and a batch of its own, over more days than one pause may last.
					return inTurn(ctx, prompts(4), func(ctx context.Context, item string) error {
						if err := errors.Join(ask(ctx, rt, "again"), ask(ctx, rt, "again")); err != nil {
							return err
						}
						return writes.write(ctx, item)
					})
				})
				return err
			})
			want(t, "error", err, nil)
			writes.wantEachOnce(t, 4)
			want(t, "requests", p.Requests(), 8+3)
		})
	}
}

func TestAPauseNeedsNoJSONWithoutAStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, rt := dailyQuota(1, true)
		var writes counter
		items := []func() string{func() string { return "a" }, func() string { return "b" }}
		_, err := task.Each(t.Context(), task.Batch{MaxPause: day}, items, func(ctx context.Context, item func() string) error {
			got, err := task.Do(ctx, task.Step{Name: "open"}, func(context.Context) (func() string, error) { writes.add(item()); return item, nil })
			want(t, "result", got(), item())
			return errors.Join(err, ask(ctx, rt, item()))
		})
		want(t, "error", err, nil)
		writes.wantEachOnce(t, 2)
	})
}

func TestAPauseRepeatsNoWriteThatHasNoCheckpoint(t *testing.T) {
	post := func(ctx context.Context, writes *counter, item string) error {
		req, _ := http.NewRequestWithContext(ctx, http.MethodPost, "http://shop.test/orders", strings.NewReader(item))
		resp, err := over(roundTrip(func(*http.Request) (*http.Response, error) {
			writes.add(item)
			return &http.Response{StatusCode: http.StatusNoContent, Body: http.NoBody}, nil
		})).RoundTrip(req)
		if err != nil {
			return err
		}
		return resp.Body.Close()
	}
	for name, work := range map[string]func(context.Context, *counter, string, workFunc) error{
		"a bare request": func(ctx context.Context, writes *counter, item string, call workFunc) error {
			return errors.Join(post(ctx, writes, item), call(ctx))
		},
		"an undeclared step": func(ctx context.Context, writes *counter, item string, call workFunc) error {
			return step(ctx, task.Step{Name: "both"}, func(ctx context.Context) error { writes.add(item); return call(ctx) })
		},
	} {
		for _, timeout := range []time.Duration{0, time.Minute} {
			for _, named := range []bool{true, false} {
				bubble(t, fmt.Sprint(name, timeout, named), func(t *testing.T) {
					_, rt := dailyQuota(10, named)
					var writes counter
					b := task.Batch{Concurrency: 2, MaxPause: 25 * time.Hour, Item: task.Spec{Timeout: timeout}}
					_, err := task.Each(t.Context(), b, prompts(25), func(ctx context.Context, item string) error {
						return work(ctx, &writes, item, func(ctx context.Context) error { return ask(ctx, rt, item) })
					})
					writes.wantEachOnce(t, 25)
					want(t, "it finished", err == nil, timeout == 0)
				})
			}
		}
	}
}

type roundTrip func(*http.Request) (*http.Response, error)

func (f roundTrip) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestWhatEndsAPause(t *testing.T) {
	for name, c := range map[string]struct {
		named                            bool
		maxPause, timeout, cancel, after time.Duration
		is                               error
	}{
		"no MaxPause":             {named: true},
		"a reset past MaxPause":   {named: true, maxPause: time.Hour},
		"a reset past a deadline": {named: true, maxPause: day, timeout: time.Hour},
		"MaxPause":                {maxPause: time.Hour, after: time.Hour},
		"a deadline":              {maxPause: day, timeout: time.Hour, after: time.Hour, is: context.DeadlineExceeded},
		"a cancellation":          {named: true, maxPause: day, cancel: time.Hour, after: time.Hour, is: context.Canceled},
	} {
		bubble(t, name, func(t *testing.T) {
			_, rt := dailyQuota(5, c.named)
			j, start, items := newJob(t), time.Now(), append([]string{"bad"}, prompts(100)...)
			j.spec.Timeout, j.spec.Lease = c.timeout, time.Hour
			_, err := j.run(func(ctx context.Context) error {
				ctx, cancel := context.WithCancel(ctx)
				if c.cancel > 0 {
					time.AfterFunc(c.cancel, cancel)
				}
				defer cancel()
				_, err := task.Each(ctx, task.Batch{Concurrency: 1, MaxPause: c.maxPause}, items, func(ctx context.Context, item string) error {
					return ask(ctx, rt, item)
				})
				return err
			})
			want(t, "took", time.Since(start).Round(time.Minute), c.after)
			b := wantStop(t, err, policy.StopTerminal)
			want(t, "class", b.Class, policy.Quota)
			want(t, "the first failure is told", strings.Contains(err.Error(), "first item 0"), true)
			if c.is != nil && !errors.Is(err, c.is) {
				t.Errorf("got %v", err)
			}
			stored, _ := j.spec.Store.Tasks(t.Context())
			want(t, "the stored ready time", stored[0].Ending.ReadyAt, b.ReadyAt)
			want(t, "it is midnight", b.ReadyAt.Round(time.Minute).Equal(start.Add(day)), c.named)
		})
	}
}

func TestMaxPauseEndsAWaitThatIsAlwaysExtended(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, rt := provider(llmtest.Config{Fault: llmtest.Always(llmtest.DailyQuota(2 * time.Hour))})
		start := time.Now()
		outcomes, err := task.Each(t.Context(), task.Batch{MaxPause: 5 * time.Hour}, prompts(200), func(ctx context.Context, item string) error {
			return ask(ctx, rt, item)
		})
		want(t, "class", wantStop(t, errors.Join(err, outcomes[199].Err), policy.StopTerminal).Class, policy.Quota)
		want(t, "took", time.Since(start).Round(time.Hour), 4*time.Hour)
	})
}

func TestABatchDoesNotWaitForItsTasksHardStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, rt := dailyQuota(0, false)
		var writes counter
		r, _ := task.Run(t.Context(), task.Spec{}, func(ctx context.Context) error {
			_ = step(ctx, task.Step{Name: "ask", Effect: task.ReadOnly}, func(ctx context.Context) error { return ask(ctx, rt, "hello") })
			_, err := task.Each(ctx, task.Batch{MaxPause: day}, prompts(3), writes.write)
			return err
		})
		writes.wantEachOnce(t, 0)
		want(t, "it paused", r.Took >= time.Minute, false)
	})
}

func TestAStoredTaskHasItsBatchsReadyTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j := newJob(t)
		_, rt := dailyQuota(0, true)
		_, _ = j.run(func(ctx context.Context) error {
			_ = inTurn(ctx, prompts(1), func(ctx context.Context, item string) error { return ask(ctx, rt, item) })
			return errOwn
		})
		stored, _ := j.spec.Store.Tasks(t.Context())
		want(t, "wait", time.Until(stored[0].Ending.ReadyAt).Round(time.Minute), day)
	})
}

func TestWaitingItemsHoldNoWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, limited := dailyQuota(1, true)
		_, free := dailyQuota(100, true)
		start := time.Now()
		var early atomic.Int32
		_, err := task.Each(t.Context(), task.Batch{Concurrency: 1, MaxPause: day}, prompts(20), func(ctx context.Context, item string) error {
			if len(item) == len("item 0") && item < "item 3" {
				return ask(ctx, limited, item)
			}
			if time.Since(start) < time.Hour {
				early.Add(1)
			}
			return ask(ctx, free, item)
		})
		want(t, "error", err, nil)
		want(t, "items that ran before the pause", early.Load(), 17)
	})
}

func TestABatchWaitsForABudgetsWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, rt := provider(llmtest.Config{Answer: func(llmtest.Request) llmtest.Answer {
			return llmtest.Answer{Text: "yes", Usage: llmtest.Usage{Input: 50, Output: 50}}
		}})
		daily := budget.New(budget.Config{Window: budget.Daily, Limits: budget.Limits{Tokens: 2000}})
		start := time.Now()
		_, err := task.Each(t.Context(), task.Batch{MaxPause: day, Item: task.Spec{Shared: daily}}, prompts(30), func(ctx context.Context, item string) error {
			return ask(ctx, rt, item)
		})
		want(t, "error", err, nil)
		want(t, "requests, and whether it paused", fmt.Sprint(p.Requests(), time.Since(start) >= day), "30 true")
	})
}

func TestAPanicEndsAPause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, rt := dailyQuota(0, true)
		defer func() { want(t, "panic", recover(), any("in an item")) }()
		_, _ = task.Each(t.Context(), task.Batch{MaxPause: day}, prompts(3), func(ctx context.Context, item string) error {
			if item == "item 2" {
				time.Sleep(time.Hour)
				panic("in an item")
			}
			return step(ctx, task.Step{Name: "ask"}, func(ctx context.Context) error { return ask(ctx, rt, item) })
		})
	})
}

// BenchmarkEach reports the time for one item, which must not grow with the batch.
func BenchmarkEach(b *testing.B) {
	for _, n := range []int{10_000, 100_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			items := prompts(n)
			for b.Loop() {
				_, err := task.Run(b.Context(), task.Spec{ID: "job", Store: memory.New()}, func(ctx context.Context) error {
					_, err := task.Each(ctx, task.Batch{MaxPause: day, OnProgress: func(task.Progress) {}}, items, func(ctx context.Context, item string) error {
						return step(ctx, task.Step{Name: "save", Input: item}, func(context.Context) error { return nil })
					})
					return err
				})
				if err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*n), "µs/item")
		})
	}
}

// An undeclared write may have made its first request before its second was throttled.
func TestAPauseRepeatsAThrottledStepOnlyIfThatIsSafe(t *testing.T) {
	notMade := func(context.Context) (int, bool, error) { return 0, false, nil }
	for name, c := range map[string]struct {
		effect task.Effect
		checks task.Checks[int]
		runs   int
	}{
		"undeclared": {runs: 1},
		"atomic":     {effect: task.AtomicWrite, runs: 4},
		"checked":    {checks: task.Checks[int]{Check: notMade}, runs: 4},
	} {
		bubble(t, name, func(t *testing.T) {
			runs := 0
			_, err := task.Each(t.Context(), task.Batch{MaxPause: time.Hour}, []int{1}, func(ctx context.Context, _ int) error {
				_, err := task.DoChecked(ctx, task.Step{Name: "bill and mail", Effect: c.effect}, c.checks, func(context.Context) (int, error) {
					if runs++; runs < 4 {
						return 0, errors.New("HTTP 429 Too Many Requests")
					}
					return runs, nil
				})
				return err
			})
			want(t, "runs", runs, c.runs)
			want(t, "it finished", err == nil, c.runs > 1)
		})
	}
}

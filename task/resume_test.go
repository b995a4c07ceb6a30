package task_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/resume"
	"github.com/retrywise-go/retrywise/store/memory"
	"github.com/retrywise-go/retrywise/task"
)

// A job is one task ID that is run again and again.
type job struct {
	t    *testing.T
	spec task.Spec
}

func newJob(t *testing.T) *job { return &job{t, task.Spec{ID: "job", Store: memory.New()}} }

func (j *job) run(work func(context.Context) error) (*task.Receipt, error) {
	return task.Run(j.t.Context(), j.spec, work)
}

// numbered answers each request with its number, so that a replay can be told from a new reply.
func numbered(r llmtest.Request) llmtest.Answer {
	return llmtest.Answer{Text: fmt.Sprint("reply-", r.Seq)}
}

func TestRerunPaysOnlyForTheRest(t *testing.T) {
	for _, stream := range []bool{false, true} {
		bubble(t, fmt.Sprint("stream ", stream), func(t *testing.T) {
			j, write := newJob(t), failingWith()
			p, rt := provider(llmtest.Config{Answer: numbered, Script: append(make(faults, 3), llmtest.DailyQuota(time.Hour))})
			plan := func(key string, outputs *[]string) func(context.Context) error {
				return func(ctx context.Context) error {
					for i := range 5 {
						reply, err := chat{Key: key, Stream: stream}.Do(ctx, rt) // five identical calls
						if err != nil {
							return err
						}
						result, err := task.Do(ctx, task.Step{Name: "save", Input: i}, write.run)
						if err != nil {
							return err
						}
						*outputs = append(*outputs, reply+result)
					}
					return nil
				}
			}
			var first, second []string
			before, err := j.run(plan("sk-one", &first))
			time.Sleep(time.Until(wantStop(t, err, policy.StopTerminal).ReadyAt))
			steps := []task.Step{{Name: "save", Input: 2}, {Name: "save", Input: 3}}
			if pending, err := task.Pending(t.Context(), j.spec.Store, "job", steps); err != nil || !slices.Equal(pending, steps[1:]) {
				t.Errorf("pending: %v, %v", pending, err)
			}

			r, err := j.run(plan("sk-rotated", &second))
			want(t, "error", err, nil)
			want(t, "the replayed outputs are the same", slices.Equal(first, second[:3]), true)
			want(t, "requests, writes and replays", [...]int{p.Requests(), len(write.keys), r.Replays}, [...]int{6, 5, 6})
			want(t, "earlier spending", r.Earlier.Tokens, before.Tokens)
			want(t, "spending", r.Earlier.Tokens+r.Tokens, p.Billed().Total())
		})
	}
}

func TestSpendingCarriesOver(t *testing.T) {
	j := newJob(t)
	j.spec.Budget = budget.Limits{Tokens: 1000}
	p, rt := provider(llmtest.Config{Answer: billing(llmtest.Usage{Input: 5, Output: 95})})
	for range 3 {
		_, err := j.run(func(ctx context.Context) error { return untilRefused(ctx, rt) })
		wantStop(t, err, policy.StopBudget)
	}
	want(t, "billed", p.Billed().Total(), 700)
}

func TestWriteInDoubtAcrossRuns(t *testing.T) {
	crash := func(t *testing.T, e task.Effect) (*job, string) {
		j, o := newJob(t), failingWith()
		func() {
			defer func() { _ = recover() }()
			_, _ = j.run(func(ctx context.Context) error {
				_, err := task.Do(ctx, task.Step{Name: "charge", Effect: e}, func(ctx context.Context) (string, error) {
					_, _ = o.run(ctx)
					panic("crash")
				})
				return err
			})
		}()
		return j, o.keys[0]
	}
	rerun := func(j *job, e task.Effect, checks task.Checks[string]) (o *tool, result string, err error) {
		o = failingWith()
		_, err = j.run(func(ctx context.Context) (err error) {
			result, err = task.DoChecked(ctx, task.Step{Name: "charge", Effect: e}, checks, o.run)
			return err
		})
		return o, result, err
	}
	t.Run("a keyed write goes again with its key", func(t *testing.T) {
		j, key := crash(t, task.Keyed)
		o, _, err := rerun(j, task.Keyed, task.Checks[string]{})
		want(t, "error and keys", fmt.Sprint(err, o.keys), fmt.Sprint(nil, []string{key}))
	})
	t.Run("a check recovers its result", func(t *testing.T) {
		j, _ := crash(t, task.Write)
		o, result, err := rerun(j, task.Write, task.Checks[string]{Check: func(context.Context) (string, bool, error) { return "found", true, nil }})
		want(t, "error, result and tries", fmt.Sprintln(err, result, len(o.keys)), "<nil> found 0\n")
	})
	for happened, result := range map[bool]string{true: "by hand", false: "result 1"} {
		t.Run(fmt.Sprint("it stops until it is resolved as ", happened), func(t *testing.T) {
			j, key := crash(t, task.Write)
			for range 2 {
				o, _, err := rerun(j, task.Write, task.Checks[string]{})
				wantStop(t, err, policy.StopInDoubt)
				want(t, "tries", len(o.keys), 0)
			}
			want(t, "resolving", resume.Resolve(t.Context(), j.spec.Store, "job", key, happened, []byte(`"by hand"`)), nil)
			_, got, err := rerun(j, task.Write, task.Checks[string]{})
			want(t, "error and result", fmt.Sprintln(err, got), fmt.Sprintln(nil, result))
		})
	}
}

func TestRefusedWriteRunsOnTheRerun(t *testing.T) {
	for _, refusal := range []error{err429, errOwn} {
		j, o := newJob(t), failingWith(refusal, nil)
		work := func(ctx context.Context) error { return o.do(ctx, "charge", task.Write) }
		_, _ = j.run(work)
		_, err := j.run(work)
		want(t, refusal.Error(), err, nil)
	}
}

func TestChangedInput(t *testing.T) {
	for effect, stop := range map[task.Effect]policy.Stop{task.ReadOnly: "", task.Write: policy.StopDiverged, task.Keyed: policy.StopDiverged} {
		j, o := newJob(t), failingWith()
		run := func(inputs ...any) error {
			_, err := j.run(func(ctx context.Context) (err error) {
				for i := 0; i < len(inputs) && err == nil; i++ {
					_, err = task.Do(ctx, task.Step{Name: "invoice", Input: inputs[i], Effect: effect}, o.run)
				}
				return err
			})
			return err
		}
		want(t, "the first run", run(`{"a":1,"b":2}`), nil)
		want(t, "the same in another order, then a new one", run(map[string]int{"b": 2, "a": 1}, "more"), nil)
		want(t, "runs", len(o.keys), 2)
		if err := run(`{"a":1,"b":3}`); stop != "" {
			wantStop(t, err, stop)
			want(t, "runs", len(o.keys), 2)
		} else {
			want(t, "runs", len(o.keys), 3)
		}
	}
}

func TestBadReplyDoesNotTrapTheRerun(t *testing.T) {
	j, write, read := newJob(t), failingWith(), failingWith()
	p, rt := provider(llmtest.Config{Answer: numbered})
	work := func(ctx context.Context) error {
		_, errChild := task.Run(ctx, task.Spec{}, func(ctx context.Context) error { return ask(ctx, rt, "before the write") })
		err := errors.Join(errChild, ask(ctx, rt, "plan"), write.do(ctx, "write", task.Write), read.do(ctx, "read", task.ReadOnly))
		_, errStep := task.Do(ctx, task.Step{Name: "finished", Effect: task.ReadOnly}, func(ctx context.Context) (string, error) {
			return chat{Prompt: "in a step"}.Do(ctx, rt)
		})
		if reply, _ := (chat{Prompt: "last"}).Do(ctx, rt); strings.Contains(reply, "reply-4") {
			return errors.New("cannot parse the reply")
		}
		return errors.Join(err, errStep)
	}
	if _, err := j.run(work); err == nil {
		t.Fatal("the first run succeeded")
	}
	_, err := j.run(work)
	want(t, "error", err, nil)
	want(t, "requests, writes and reads", [...]int{p.Requests(), len(write.keys), len(read.keys)}, [...]int{5, 1, 2})
}

func TestUnverifiedAndTruncatedRepliesAreNotSaved(t *testing.T) {
	j := newJob(t)
	p, rt := provider(llmtest.Config{Answer: numbered, Script: faults{llmtest.CutBetweenEvents()}})
	checks := task.Checks[string]{Verify: func(_ context.Context, reply string) error {
		if !strings.Contains(reply, "reply-5") {
			return errors.New("not good enough")
		}
		return nil
	}}
	for run, stop := range []policy.Stop{policy.StopAttempts, "", ""} {
		_, err := j.run(func(ctx context.Context) error {
			_, err := task.DoChecked(ctx, task.Step{Name: "draft", Effect: task.ReadOnly}, checks, func(ctx context.Context) (string, error) {
				return chat{Stream: true}.Do(ctx, rt)
			})
			return err
		})
		if stop != "" {
			wantStop(t, err, stop)
		}
		want(t, fmt.Sprint("requests after run ", run), p.Requests(), []int{3, 5, 5}[run])
	}
}

func TestUnguardedToolCallsAreReplayedOnlyOnRequest(t *testing.T) {
	for _, optIn := range []bool{false, true} {
		j := newJob(t)
		j.spec.ReplayToolCalls = optIn
		p, rt := provider(llmtest.Config{Answer: func(llmtest.Request) llmtest.Answer {
			return llmtest.Answer{ToolCalls: []llmtest.ToolCall{{Name: "charge"}}}
		}})
		var err error
		for range 2 {
			_, err = j.run(func(ctx context.Context) error { return ask(ctx, rt, "hello") })
		}
		if optIn {
			want(t, "error", err, nil)
		} else {
			wantStop(t, err, policy.StopInDoubt)
		}
		want(t, "requests", p.Requests(), 1)
	}
}

func TestResultThatCannotBeStored(t *testing.T) {
	type invoice struct {
		ID    string
		total int
	}
	var got invoice
	_, err := newJob(t).run(func(ctx context.Context) (err error) {
		got, err = task.Do(ctx, task.Step{Name: "invoice"}, func(context.Context) (invoice, error) { return invoice{"a", 5}, nil })
		return err
	})
	if err == nil || !strings.Contains(err.Error(), "result.total") || got.total != 5 {
		t.Errorf("got %v, %v", got, err)
	}
}

// A faultyStore fails its writes while down is set, and damages what it loads while damage is.
type faultyStore struct {
	resume.Store
	down, damage atomic.Bool
}

var errDisk = errors.New("disk is full")

func (s *faultyStore) Put(ctx context.Context, id, owner string, r resume.Record) error {
	if s.down.Load() {
		return errDisk
	}
	return s.Store.Put(ctx, id, owner, r)
}

func (s *faultyStore) Reserve(ctx context.Context, ledger string, c budget.Claim, ceiling budget.Amount) (budget.Balance, bool, error) {
	if s.down.Load() {
		return budget.Balance{}, false, errDisk
	}
	return s.Store.Reserve(ctx, ledger, c, ceiling)
}

func (s *faultyStore) Load(ctx context.Context, id string) ([]resume.Record, error) {
	records, err := s.Store.Load(ctx, id)
	for i := range records {
		if s.damage.Load() {
			records[i].Output = []byte(`"other"`)
		}
	}
	return records, err
}

func TestFailingStore(t *testing.T) {
	j, store, write := newJob(t), &faultyStore{Store: memory.New()}, failingWith()
	j.spec.Store, j.spec.Budget = store, budget.Limits{Tokens: 1000}
	p, rt := provider(llmtest.Config{})
	work := func(ctx context.Context) error {
		return errors.Join(ask(ctx, rt, "hello"), write.do(ctx, "write", task.Write))
	}
	r, err := j.run(func(ctx context.Context) error {
		store.down.Store(true)
		if err := work(ctx); !errors.Is(err, errDisk) || strings.Count(err.Error(), errDisk.Error()) != 2 || p.Requests()+len(write.keys) > 0 {
			t.Errorf("while it is down: %v", err)
		}
		store.down.Store(false)
		return work(ctx)
	})
	want(t, "when it is back", errors.Join(err, r.StoreError), nil)

	store.damage.Store(true)
	_, err = j.run(work)
	wantStop(t, err, policy.StopInDoubt)
	want(t, "requests and writes after damage", [...]int{p.Requests(), len(write.keys)}, [...]int{2, 1})
}

func TestLease(t *testing.T) {
	for busyFor, stop := range map[time.Duration]policy.Stop{time.Minute: policy.StopBusy, 5 * time.Second: ""} {
		bubble(t, busyFor.String(), func(t *testing.T) {
			j, o := newJob(t), failingWith()
			work := func(ctx context.Context) error {
				defer time.Sleep(busyFor)
				return o.do(ctx, "write", task.Write)
			}
			go func() { _, _ = j.run(work) }()
			synctest.Wait()
			r, err := j.run(work)
			if stop != "" {
				wantStop(t, err, stop)
				want(t, "waited", r.Took.Round(time.Second), 10*time.Second)
			} else {
				want(t, "error", err, nil)
			}
			time.Sleep(busyFor)
			want(t, "writes", len(o.keys), 1)
		})
	}
}

func TestBatchItemsFindTheirOwnCheckpoints(t *testing.T) {
	j := newJob(t)
	var writes atomic.Int32
	run := func(items ...string) error {
		_, err := j.run(func(ctx context.Context) error {
			_, err := task.Each(ctx, task.Batch{}, items, func(ctx context.Context, item string) error {
				// The step's input does not tell the items apart.
				got, err := task.Do(ctx, task.Step{Name: "send"}, func(context.Context) (string, error) { writes.Add(1); return item, nil })
				if err == nil {
					want(t, "result", got, item)
				}
				return err
			})
			return err
		})
		return err
	}
	want(t, "the first run", run("a", "b", "b"), nil)
	want(t, "in another order, with one more", run("c", "b", "a", "b"), nil)
	wantStop(t, run("A", "b", "b", "c"), policy.StopDiverged)
	want(t, "writes", writes.Load(), 4)
}

func TestRestartAsksNoClosedProvider(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j := newJob(t)
		p, _ := lasting(llmtest.DailyQuota(5 * time.Hour))
		for _, rt := range []http.RoundTripper{over(p), over(p)} {
			_, err := j.run(func(ctx context.Context) error { return ask(ctx, rt, "hello") })
			want(t, "class", wantStop(t, err, policy.StopTerminal).Class, policy.Quota)
		}
		want(t, "requests", p.Requests(), 1)
	})
}

package fallback_test

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/retrywise-go/retrywise/fallback"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/store/memory"
	"github.com/retrywise-go/retrywise/task"
	"github.com/retrywise-go/retrywise/transport"
)

// A taskWatch keeps what observers are told. Its work must run on one goroutine at a time.
type taskWatch struct {
	events    []task.Event
	journal   strings.Builder
	observers []task.Observer
}

// watchedRig has no quota at a. With routed, the transport moves a's calls to c.
func watchedRig(routed bool) (*rig, *taskWatch) {
	r, w := newRig(llmtest.Always(llmtest.DailyQuota(6*time.Hour))), &taskWatch{}
	w.observers = []task.Observer{task.Hook(func(e task.Event) { w.events = append(w.events, e) }), task.NewJournal(&w.journal)}
	c := transport.Config{Base: r.hosts, Observers: w.observers}
	if routed {
		c.Fallback = []transport.Route{{Name: "spare", From: "a", BaseURL: "https://c/v1", APIKey: "fake-spare-key"}}
	}
	r.client, r.plan.Observers = &http.Client{Transport: transport.New(c)}, w.observers
	return r, w
}

// wantTasks checks that exactly these tasks started and ended, all under parent, and that nothing names another.
func (w *taskWatch) wantTasks(t *testing.T, parents map[string]string) {
	t.Helper()
	seen := map[string]int{}
	note := func(source, kind, id, parent string) {
		t.Helper()
		if want, known := parents[id]; parent != want || !known && id != "" {
			t.Fatalf("the %s %q has the task %q under %q; want tasks and parents %q", source, kind, id, parent, parents)
		}
		if id == "" && len(parents) > 0 {
			t.Fatalf("the %s %q has no task", source, kind)
		}
		seen[source+" "+kind]++
	}
	for _, e := range w.events {
		note("event", string(e.Kind), e.Task, e.Parent)
		if e.Kind == task.AttemptEnded && e.Attempt.Task != e.Task {
			t.Errorf("an attempt in the task %q names the task %q", e.Task, e.Attempt.Task)
		}
	}
	for text := range strings.Lines(w.journal.String()) {
		var line struct{ Event, Task, Parent string }
		if err := json.Unmarshal([]byte(text), &line); err != nil {
			t.Fatal(err)
		}
		note("line", line.Event, line.Task, line.Parent)
	}
	for _, what := range []string{"event task_start", "event task", "line task_start", "line task"} {
		if seen[what] != len(parents) {
			t.Errorf("%q came %d times, want %d", what, seen[what], len(parents))
		}
	}
	if seen["event attempt"] < 2 || seen["line attempt"] != seen["event attempt"] {
		t.Errorf("the observers missed attempts: %v", seen)
	}
}

// ownScopes are pieces of work that succeed after a move, and start no task.
var ownScopes = map[string]struct {
	routed bool
	work   func(context.Context, *rig) error
}{
	"a plan": {false, func(ctx context.Context, r *rig) error {
		_, err := r.run(ctx)
		return err
	}},
	"a route": {true, func(ctx context.Context, r *rig) error {
		_, err := r.ask(ctx, r.plan.Providers[0])
		return err
	}},
	"a route in a plan": {true, func(ctx context.Context, r *rig) error {
		_, err := r.run(ctx)
		return err
	}},
	"a route in a step": {true, func(ctx context.Context, r *rig) error {
		_, err := r.askInStep(ctx, r.plan.Providers[0])
		return err
	}},
	"a step in a plan": {false, func(ctx context.Context, r *rig) error {
		_, err := fallback.Run(ctx, r.plan, r.askInStep)
		return err
	}},
}

func (r *rig) askInStep(ctx context.Context, p fallback.Provider) (string, error) {
	return task.Do(ctx, task.Step{Name: "ask", Input: p.Name, Effect: task.ReadOnly}, func(ctx context.Context) (string, error) { return r.ask(ctx, p) })
}

func TestOwnScopesAreNotTasks(t *testing.T) {
	for name, c := range ownScopes {
		bubble(t, name+"/outside a task", func(t *testing.T) {
			r, w := watchedRig(c.routed)
			if err := c.work(t.Context(), r); err != nil {
				t.Fatal(err)
			}
			w.wantTasks(t, nil)
		})
		for where, spec := range map[string]task.Spec{"in a task": {ID: "job"}, "in a stored task": {ID: "job", Store: memory.New()}} {
			bubble(t, name+"/"+where, func(t *testing.T) {
				r, w := watchedRig(c.routed)
				spec.Observers = w.observers
				receipt, err := task.Run(t.Context(), spec, func(ctx context.Context) error { return c.work(ctx, r) })
				foreign := slices.ContainsFunc(receipt.Log, func(a task.Attempt) bool { return a.Task != "job" })
				if err != nil || receipt.Outcome != task.Done || foreign || len(receipt.Fallbacks) != 1 {
					t.Errorf("%v; a line names another task: %v; the receipt is\n%v", err, foreign, receipt)
				}
				w.wantTasks(t, map[string]string{"job": ""})
			})
		}
	}
}

func TestItemsAreTasksAndTheirBatchIsNot(t *testing.T) {
	for _, parent := range []string{"", "job"} {
		bubble(t, "parent="+parent, func(t *testing.T) {
			r, w := watchedRig(false)
			parents := map[string]string{}
			batch := func(ctx context.Context) error {
				b := task.Batch{Concurrency: 1, Item: task.Spec{Observers: w.observers}}
				items, err := task.Each(ctx, b, []int{1, 2}, func(ctx context.Context, _ int) error { return ownScopes["a plan"].work(ctx, r) })
				for _, item := range items {
					parents[item.Receipt.ID] = parent
				}
				return err
			}
			var err error
			if parent == "" {
				err = batch(t.Context())
			} else {
				parents[parent] = ""
				_, err = task.Run(t.Context(), task.Spec{ID: parent, Observers: w.observers}, batch)
			}
			if err != nil {
				t.Fatal(err)
			}
			w.wantTasks(t, parents)
		})
	}
}

func TestTaskInAPipelineIsAChildOfTheUsersTask(t *testing.T) {
	bubble(t, "one for each try", func(t *testing.T) {
		r, w := watchedRig(false)
		parents := map[string]string{"job": ""}
		_, err := task.Run(t.Context(), task.Spec{ID: "job", Observers: w.observers}, func(ctx context.Context) error {
			_, err := fallback.Run(ctx, r.plan, func(ctx context.Context, p fallback.Provider) (answer string, err error) {
				receipt, err := task.Run(ctx, task.Spec{}, func(ctx context.Context) (err error) {
					answer, err = r.ask(ctx, p)
					return err
				})
				parents[receipt.ID] = "job"
				return answer, err
			})
			return err
		})
		if err != nil || len(parents) != 3 {
			t.Fatalf("%v, with the tasks %q", err, parents)
		}
		w.wantTasks(t, parents)
	})
}

package gateway

import (
	"context"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/task"
)

// The headers with which a client says what a call belongs to.
const (
	taskHeader     = "Retrywise-Task"
	tenantHeader   = "Retrywise-Tenant"
	priorityHeader = "Retrywise-Priority"
)

var taskName = regexp.MustCompile(`^[\pL\pM\pN _.:@/+#=-]{1,128}$`)

// forgetAfter is how long a task must have been idle before a new one may take its place.
const forgetAfter = time.Hour

// clearAfter is how long a task refuses a request that has failed for good. Its client has no way
// to declare a change, and may use the name again for another run.
const clearAfter = time.Minute

// tasks are those that clients have named.
type tasks struct {
	most   int
	budget budget.Config

	mu    sync.Mutex
	named map[taskKey]*namedTask
}

// A taskKey keeps one tenant's tasks from another's.
type taskKey struct{ tenant, name string }

type namedTask struct {
	*task.Task
	ledger   *budget.Ledger // nil if tasks have no budget
	calls    int            // in flight
	lastUsed time.Time
	cleared  time.Time // when its failures last ceased to count
}

// enter returns the context for r's call, and a func to call when that has ended.
func (ts *tasks) enter(r *http.Request) (context.Context, func(), *refusal) {
	spec, no := specOf(r.Header)
	if no != nil || spec == nil {
		return r.Context(), func() {}, no
	}
	t, no := ts.find(spec)
	if no != nil {
		return nil, nil, no
	}
	return t.Context(r.Context()), func() {
		ts.mu.Lock()
		defer ts.mu.Unlock()
		t.calls, t.lastUsed = t.calls-1, time.Now()
	}, nil
}

// specOf is nil for a call that needs no task.
func specOf(h http.Header) (*task.Spec, *refusal) {
	name, tenant, priority := h.Get(taskHeader), h.Get(tenantHeader), h.Get(priorityHeader)
	if name+tenant+priority == "" {
		return nil, nil
	}
	spec := &task.Spec{Name: name, Tenant: tenant}
	if name != "" && !taskName.MatchString(name) {
		return nil, refuse(http.StatusBadRequest, "%s must be at most 128 letters, digits, spaces and _.:@/+#=-", taskHeader)
	}
	var err error
	if spec.Priority, err = strconv.Atoi(priority); err != nil && priority != "" {
		return nil, refuse(http.StatusBadRequest, "%s must be a whole number", priorityHeader)
	}
	return spec, nil
}

// find returns the task that spec names, with one more call in flight. One with no name is not kept.
func (ts *tasks) find(spec *task.Spec) (*namedTask, *refusal) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	key := taskKey{spec.Tenant, spec.Name}
	t := ts.named[key]
	if t == nil {
		if key.name != "" && !ts.makeRoom() {
			return nil, refuse(http.StatusServiceUnavailable, "%d tasks were used in the last hour, which is serve.max_tasks", ts.most)
		}
		t = &namedTask{ledger: ts.ledgerFor(key), cleared: time.Now()}
		spec.Shared = t.ledger
		var err error
		if t.Task, err = task.Start(*spec); err != nil {
			return nil, refuse(http.StatusBadRequest, "%v", err)
		}
		if key.name != "" {
			ts.named[key] = t
		}
	}
	if time.Since(t.cleared) >= clearAfter {
		t.cleared = time.Now()
		task.Resolve(t.Context(context.Background()), "time has passed")
	}
	t.calls++
	return t, nil
}

func (ts *tasks) ledgerFor(key taskKey) *budget.Ledger {
	c := ts.budget
	if uncapped := c.Limits.Tokens == 0 && c.Limits.USD == 0; uncapped || key.name == "" {
		return nil
	}
	if c.Name = "task " + key.name; key.tenant != "" {
		c.Name += ", of " + key.tenant // a task's name has no comma
	}
	return budget.New(c)
}

// makeRoom forgets the task that has been idle longest, if it must and may.
func (ts *tasks) makeRoom() bool {
	if len(ts.named) < ts.most {
		return true
	}
	var oldest taskKey
	since := time.Now().Add(-forgetAfter)
	for key, t := range ts.named {
		if t.calls == 0 && t.lastUsed.Before(since) {
			oldest, since = key, t.lastUsed
		}
	}
	delete(ts.named, oldest)
	return len(ts.named) < ts.most
}

func (ts *tasks) ledgers() (all []*budget.Ledger) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	for _, t := range ts.named {
		if t.ledger != nil {
			all = append(all, t.ledger)
		}
	}
	slices.SortFunc(all, func(a, b *budget.Ledger) int { return strings.Compare(a.Name(), b.Name()) })
	return all
}

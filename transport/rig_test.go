package transport_test

import (
	"context"
	"net/http"
	"testing"
	"testing/synctest"

	"github.com/retrywise-go/retrywise/internal/chattest"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/task"
	"github.com/retrywise-go/retrywise/transport"
)

type (
	chat   = chattest.Chat
	faults = []llmtest.Fault
)

func bubble(t *testing.T, name string, f func(t *testing.T)) {
	t.Helper()
	t.Run(name, func(t *testing.T) { synctest.Test(t, f) })
}

func over(base http.RoundTripper) *transport.Transport {
	return transport.New(transport.Config{Base: base})
}

func lasting(f llmtest.Fault) *llmtest.Provider {
	return llmtest.New(llmtest.Config{Fault: llmtest.Always(f)})
}

func wantStop(t *testing.T, err error, stop policy.Stop, class policy.Class) policy.Blocker {
	t.Helper()
	b, ok := policy.AsBlocker(err)
	if !ok || b.Stop != stop || b.Class != class {
		t.Fatalf("got %v, want the stop %q with the class %q", err, stop, class)
	}
	return *b
}

func wantRequests(t *testing.T, p *llmtest.Provider, n int) {
	t.Helper()
	if got := p.Requests(); got != n {
		t.Fatalf("the provider saw %d requests, want %d", got, n)
	}
}

// inTask makes one call in a task.
func inTask(t *testing.T, s task.Spec, rt http.RoundTripper, c chat) (body string, r *task.Receipt, err error) {
	t.Helper()
	r, err = task.Run(t.Context(), s, func(ctx context.Context) (err error) {
		body, err = c.Do(ctx, rt)
		return err
	})
	return body, r, err
}

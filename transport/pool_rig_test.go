package transport_test

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/transport"
)

const poolHost = "llm.example"

func keyOf(name string) string { return "secret-of-" + name }

// A poolRig is a pool of the members a, b and c, whose keys each meet a fault that can be changed.
type poolRig struct {
	*transport.Transport
	provider *llmtest.Provider

	mu     sync.Mutex
	faults map[string]llmtest.Fault
}

type byMember = map[string]llmtest.Fault

func newPoolRig(faults byMember, changes ...func(*transport.Config)) *poolRig {
	r := &poolRig{faults: byMember{}}
	maps.Copy(r.faults, faults)
	r.provider = llmtest.New(llmtest.Config{Latency: 100 * time.Millisecond, Fault: func(req llmtest.Request) llmtest.Fault {
		r.mu.Lock()
		defer r.mu.Unlock()
		return r.faults[strings.TrimPrefix(req.Key, keyOf(""))]
	}})
	config := transport.Config{Base: r.provider, Pools: []transport.Pool{poolOf(poolHost, "a", "b", "c")}}
	for _, change := range changes {
		change(&config)
	}
	r.Transport = transport.New(config)
	return r
}

func poolOf(host string, names ...string) transport.Pool {
	p := transport.Pool{Host: host}
	for _, name := range names {
		p.Members = append(p.Members, transport.Member{Name: name, APIKey: keyOf(name)})
	}
	return p
}

func (r *poolRig) set(name string, f llmtest.Fault) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.faults[name] = f
}

// order returns the member of each request so far.
func (r *poolRig) order() (names string) {
	for _, record := range r.provider.Log() {
		names += strings.TrimPrefix(record.Key, keyOf(""))
	}
	return names
}

func (r *poolRig) count(name string) int { return strings.Count(r.order(), name) }

// ask makes so many different calls, one after another, all of which must succeed.
func (r *poolRig) ask(ctx context.Context, t *testing.T, calls int) {
	t.Helper()
	for i := range calls {
		if _, err := (chat{Prompt: fmt.Sprint("question ", i), Stream: i%2 == 1}).Do(ctx, r); err != nil {
			t.Errorf("call %d: %v", i, err)
		}
	}
}

func (r *poolRig) status(name string) pace.Status {
	for _, s := range r.Lanes() {
		if s.Member == name {
			return s
		}
	}
	return pace.Status{}
}

func (r *poolRig) wantOrder(t *testing.T, want string) {
	t.Helper()
	if got := r.order(); got != want {
		t.Errorf("the requests went to %q, want %q", got, want)
	}
}

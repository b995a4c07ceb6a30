package transport_test

import (
	"context"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/internal/chattest"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/store/memory"
	"github.com/retrywise-go/retrywise/task"
	"github.com/retrywise-go/retrywise/transport"
)

// hundreds is a provider that takes a second, and bills 100 tokens for each call.
func hundreds() *llmtest.Provider {
	return llmtest.New(llmtest.Config{Latency: time.Second, Answer: func(llmtest.Request) llmtest.Answer {
		return llmtest.Answer{Text: "Hi", Usage: llmtest.Usage{Input: 10, Output: 90}}
	}})
}

func plans(tokens map[string]int64) func(string) budget.Limits {
	return func(tenant string) budget.Limits { return budget.Limits{Tokens: tokens[tenant]} }
}

// useUp has four callers call for a tenant until each is stopped. It returns the answers and a stop.
func useUp(t *testing.T, rt *transport.Transport, tenant string) (answers int64, stop policy.Blocker) {
	t.Helper()
	var n atomic.Int64
	var errs [4]error
	var callers sync.WaitGroup
	for i := range errs {
		callers.Go(func() {
			for errs[i] == nil {
				if _, _, errs[i] = inTask(t, task.Spec{Tenant: tenant}, rt, chat{MaxTokens: 90}); errs[i] == nil {
					n.Add(1)
				}
			}
		})
	}
	callers.Wait()
	return n.Load(), wantStop(t, errs[0], policy.StopBudget, "")
}

func wantSpent(t *testing.T, l *budget.Ledger, tenant string, tokens int64) {
	t.Helper()
	if b, err := l.TenantBalance(t.Context(), tenant); err != nil || b.Charged().Tokens != tokens || b.Reserved.Tokens != 0 {
		t.Errorf("%q has %+v, %v; want %d tokens spent", tenant, b, err, tokens)
	}
}

func TestEachTenantHasABudget(t *testing.T) {
	for name, store := range map[string]budget.Store{"memory": nil, "store": memory.New()} {
		bubble(t, name, func(t *testing.T) {
			// The last name is what the first would be in a store, if it were not escaped.
			tokens := map[string]int64{"a": 1050, "b": 350, "a@2000-01-01": 150}
			config := budget.Config{Name: "chat", Window: budget.Daily, Store: store, PerTenant: plans(tokens)}
			l, p := budget.New(config), hundreds()
			rt := transport.New(transport.Config{Base: p, Budget: l})
			for tenant, limit := range tokens {
				answers, stop := useUp(t, rt, tenant)
				if answers != limit/100 || stop.ReadyAt.IsZero() || !strings.Contains(stop.Reason, "chat of tenant "+tenant) {
					t.Errorf("%q had %d answers from %d tokens, and then: %v", tenant, answers, limit, &stop)
				}
				wantSpent(t, l, tenant, answers*100)
			}
			if all, _ := l.Balance(t.Context()); all.Spent.Tokens != 1400 || p.Billed().Total() != 1400 {
				t.Errorf("the whole budget has %+v, and the bill is %v", all, p.Billed())
			}
			if got := l.Tenants(); !slices.Equal(got, []string{"a", "a@2000-01-01", "b"}) {
				t.Errorf("the tenants are %q", got)
			}
			if store != nil {
				wantSpent(t, budget.New(config), "b", 300)
			}

			tokens["b"] = 550
			if answers, _ := useUp(t, rt, "b"); answers != 2 {
				t.Errorf("200 more tokens gave %d answers", answers)
			}
			time.Sleep(24 * time.Hour)
			wantSpent(t, l, "b", 0)
			if answers, _ := useUp(t, rt, "b"); answers != 5 {
				t.Errorf("the next day gave %d answers", answers)
			}
		})
	}
}

func TestATenantWithoutLimitsIsRefused(t *testing.T) {
	p := llmtest.New(llmtest.Config{})
	l := budget.New(budget.Config{Limits: budget.Limits{Exempt: []string{"free"}}, PerTenant: plans(map[string]int64{"broken": -1})})
	rt := transport.New(transport.Config{Base: p, Budget: l})
	for tenant, want := range map[string]string{"stranger": "stranger, which has no limits", "": "has no tenant", "broken": "Tokens is negative"} {
		_, _, err := inTask(t, task.Spec{Tenant: tenant}, rt, chat{})
		if stop := wantStop(t, err, policy.StopBudget, ""); !strings.Contains(stop.Reason, want) {
			t.Errorf("%q: %v", tenant, err)
		}
	}
	_, err := chat{}.Do(t.Context(), rt)
	wantStop(t, err, policy.StopBudget, "")
	if _, _, err := inTask(t, task.Spec{Tenant: strings.Repeat("x", 257)}, rt, chat{}); err == nil || !strings.Contains(err.Error(), "Spec.Tenant") {
		t.Errorf("a long name gave %v", err)
	}
	wantRequests(t, p, 0)
	if _, err := (chat{Model: "free"}).Do(t.Context(), rt); err != nil || len(l.Tenants()) > 0 {
		t.Errorf("an exempt model gave %v, and the ledger keeps %q", err, l.Tenants())
	}
}

func TestTenantsShareTheWholeBudgetAndItsPrices(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		prices := budget.Prices{chattest.Model: {Input: 10_000, Output: 10_000}} // a dollar a call
		l := budget.New(budget.Config{
			Limits:    budget.Limits{USD: 5.5, Prices: prices},
			PerTenant: func(string) budget.Limits { return budget.Limits{USD: 3.5} },
		})
		rt := transport.New(transport.Config{Base: hundreds(), Budget: l})
		first, _ := useUp(t, rt, "a")
		second, _ := useUp(t, rt, "b")
		if l.SetLimits(budget.Limits{USD: math.NaN()}) == nil || l.SetLimits(budget.Limits{USD: 100, Prices: prices}) != nil {
			t.Error("SetLimits must take valid limits, and no others")
		}
		if more, _ := useUp(t, rt, "b"); first != 3 || second != 2 || more != 1 {
			t.Errorf("got %d, %d and %d answers; want 3, 2 and 1", first, second, more)
		}
	})
}

func TestATenantIsInheritedAndChargedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := budget.New(budget.Config{PerTenant: plans(map[string]int64{"a": 150, "b": 150})})
		rt := transport.New(transport.Config{Budget: l, Base: transport.New(transport.Config{Budget: l, Base: hundreds()})})
		_, err := task.Run(t.Context(), task.Spec{Tenant: "a", Shared: l}, func(ctx context.Context) error {
			for own, want := range map[string]string{"": "a", "b": "b"} {
				r, err := task.Run(ctx, task.Spec{Tenant: own}, func(ctx context.Context) error {
					_, err := chat{MaxTokens: 90}.Do(ctx, rt)
					return err
				})
				if err != nil || r.Tenant != want {
					t.Errorf("a task of %q is %q's, and ended with %v", own, r.Tenant, err)
				}
				wantSpent(t, l, want, 100)
			}
			return nil
		})
		if err != nil {
			t.Error(err)
		}
	})
}

func TestATenantReplaysNoOthersTask(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		provider, store := llmtest.New(llmtest.Config{}), memory.New()
		rt := transport.New(transport.Config{Base: provider})
		for _, tenant := range []string{"a", "b", "a", "b"} {
			_, r, err := inTask(t, task.Spec{ID: "order-1", Tenant: tenant, Store: store}, rt, chat{})
			if tenant == "b" {
				wantStop(t, err, policy.StopDiverged, "")
			} else if err != nil || r.Attempts+r.Replays != 1 {
				t.Errorf("the owner got %v:\n%v", err, r)
			}
		}
		wantRequests(t, provider, 1)
	})
}

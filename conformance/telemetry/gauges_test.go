package telemetry_test

import (
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/task"
	"github.com/retrywise-go/retrywise/telemetry"
	"github.com/retrywise-go/retrywise/transport"
)

func TestGauges(t *testing.T) {
	withSDK(t, func(r *rig) {
		limits := budget.Limits{USD: 100, Prices: r.spec().Budget.Prices}
		perTenant := func(string) budget.Limits { return budget.Limits{Tokens: 10_000} }
		rt := transport.New(transport.Config{
			Base: provider(llmtest.Config{Latency: time.Second, Script: []llmtest.Fault{{}, {}, {}, llmtest.DailyQuota(time.Hour)}}),
			Pace: pace.Limits{InFlight: 1}, OutputCap: 20,
			Pools:  []transport.Pool{{Host: "api.openai.com", Members: []transport.Member{{Name: "main"}}}},
			Budget: budget.New(budget.Config{Name: "team", Limits: limits, PerTenant: perTenant}),
		})
		watch, err := telemetry.New(r.config).Watch(rt, budget.New(budget.Config{Name: "other", Limits: budget.Limits{Tokens: 7}}))
		if err != nil {
			r.Fatal(err)
		}
		acme, _ := task.Start(task.Spec{Tenant: "acme"})
		var calls sync.WaitGroup
		for range 3 {
			calls.Go(func() { _ = ask(acme.Context(r.Context()), rt) })
		}
		synctest.Wait()
		r.wantSum("retrywise.lane.queued", 2, "gen_ai.request.model=m", "server.address=api.openai.com", "retrywise.member=main")
		r.wantSum("retrywise.lane.in_flight", 1)
		r.wantSum("retrywise.lane.state", 1, "retrywise.state=open")
		calls.Wait()
		_ = ask(acme.Context(r.Context()), rt) // it meets the spent quota
		r.wantSum("retrywise.lane.queued", 0)
		r.wantSum("retrywise.lane.state", 0, "retrywise.state=open")
		r.wantSum("retrywise.lane.state", 1, "retrywise.state=closed")
		r.wantSum("retrywise.budget.usd_left", 94, "retrywise.budget=team")
		r.wantSum("retrywise.budget.tokens_left", 10_000-360, "retrywise.tenant=acme")
		r.wantSum("retrywise.budget.tokens_left", 7, "retrywise.budget=other")
		if err := watch.Unregister(); err != nil || len(r.points()) > 0 {
			r.Errorf("%v, and still %v", err, r.points())
		}
	})
}

func TestMadeUpModelsShareAGauge(t *testing.T) {
	withSDK(t, func(r *rig) {
		rt := transport.New(transport.Config{Base: provider(llmtest.Config{})})
		if _, err := telemetry.New(r.config).Watch(rt); err != nil {
			r.Fatal(err)
		}
		for i := range 150 {
			_ = finish(send(r.Context(), rt, "llm.example", fmt.Sprint("m", i), false))
		}
		r.wantSum("retrywise.lane.state", 150)
		r.wantSum("retrywise.lane.state", 22, "gen_ai.request.model=_OTHER")
	})
}

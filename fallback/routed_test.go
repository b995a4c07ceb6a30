package fallback_test

import (
	"fmt"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/transport"
)

const secondKey = "fake-second-key"

// withSecondKey gives the provider a a route to itself, under another key.
func (r *rig) withSecondKey(c transport.Config) {
	c.Base, c.Fallback = r.hosts, []transport.Route{{Name: "second key", From: "a", BaseURL: "https://a/v1", APIKey: secondKey}}
	r.client = &http.Client{Transport: transport.New(c)}
}

// While the plan has an alternate, each target that a call tries may hold it for under 2 seconds.
func TestRouteDoesNotSlowAPlansMove(t *testing.T) {
	hinted := llmtest.Raw(http.StatusServiceUnavailable, http.Header{"Retry-After": {"12"}}, "down for maintenance")
	for _, outage := range []llmtest.Fault{hinted, llmtest.Overload(), llmtest.Status(http.StatusBadGateway), llmtest.Reset(), llmtest.CutBody()} {
		for name, c := range map[string]struct {
			firstKey      llmtest.Fault
			routeOnOutage bool
			within        time.Duration
		}{
			"the route is for limits only":        {outage, false, 2 * time.Second},
			"the route is for outages too":        {outage, true, 4 * time.Second},
			"a quota leads to the route's outage": {llmtest.DailyQuota(time.Hour), false, 2 * time.Second},
		} {
			bubble(t, fmt.Sprint(outage, "/", name), func(t *testing.T) {
				for range 10 { // the waits have jitter
					r := newRig(func(req llmtest.Request) llmtest.Fault {
						if req.Key == secondKey {
							return outage
						}
						return c.firstKey
					})
					r.withSecondKey(transport.Config{FallbackOnOutage: c.routeOnOutage})
					r.plan.OnOutage = true
					for call := range 5 { // later calls find the lanes held
						start := time.Now()
						got, err := r.run(t.Context())
						wantAnswer(t, got, err, "b", true)
						if took := time.Since(start); took >= c.within {
							t.Fatalf("call %d moved after %v, want under %v", call+1, took, c.within)
						}
					}
				}
			})
		}
	}
}

func TestRouteLeavesTheLastProviderItsRetries(t *testing.T) {
	bubble(t, "four 503s", func(t *testing.T) {
		r := newRig(func(req llmtest.Request) llmtest.Fault {
			if req.Seq <= 4 {
				return llmtest.Overload()
			}
			return llmtest.Fault{}
		})
		r.withSecondKey(transport.Config{})
		r.plan.OnOutage, r.plan.Providers = true, r.plan.Providers[:1]
		got, err := r.run(t.Context())
		wantAnswer(t, got, err, "a", false)
		r.wantRequests(t, 5, 0, 0)
	})
}

func TestRouteThatWasLeftAgainIsNoStandIn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig()
		r.hosts["a"] = llmtest.New(llmtest.Config{Script: []llmtest.Fault{llmtest.Throttle(10 * time.Second)}})
		r.hosts["spare"] = llmtest.New(llmtest.Config{Fault: llmtest.Always(llmtest.EmptyBalance())})
		r.client.Transport = transport.New(transport.Config{Base: r.hosts, Fallback: []transport.Route{{From: "a", BaseURL: "https://spare/v1"}}})
		r.plan.Providers = r.plan.Providers[:1]
		if got, err := r.run(t.Context()); err != nil || got.FellBack || r.hosts["spare"].Requests() != 1 {
			t.Errorf("got %+v and %v, after %d requests to the route", got, err, r.hosts["spare"].Requests())
		}
	})
}

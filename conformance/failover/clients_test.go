package failover_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/retrywise-go/retrywise/conformance/clients"
	"github.com/retrywise-go/retrywise/fallback"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/transport"
)

// underEachClient runs test with each real client, on a primary that has each kind of limit.
func underEachClient(t *testing.T, routes []transport.Route, test func(*testing.T, *rig, *clients.Conn)) {
	for _, client := range clients.All() {
		t.Run(client.Name, func(t *testing.T) {
			httpClient := new(http.Client)
			conn, err := client.Connect(clients.Endpoint{HTTP: httpClient, URL: "https://" + primary, Key: "first-key"})
			if err != nil {
				t.Fatal(err)
			}
			for i, fault := range []llmtest.Fault{llmtest.Throttle(time.Hour), llmtest.DailyQuota(time.Hour), llmtest.EmptyBalance()} {
				synctest.Test(t, func(t *testing.T) {
					r := newRig(llmtest.Always(fault), nil)
					r.doubted = i == 0 || client.Name == "lc-ollama"
					httpClient.Transport = transport.New(transport.Config{Base: r, Fallback: routes})
					defer time.Sleep(time.Hour) // Mistral's client leaves a timer behind for each error
					test(t, r, conn)
				})
			}
		})
	}
}

func TestRouteUnderEachClient(t *testing.T) {
	route := transport.Route{From: primary, BaseURL: "https://spare.test", APIKey: "second-key", Model: "small"}
	underEachClient(t, []transport.Route{route}, func(t *testing.T, r *rig, conn *clients.Conn) {
		for _, ask := range []clients.Ask{conn.Call, conn.Stream} {
			start := time.Now()
			if a, err := ask(t.Context(), "hello"); err != nil || !strings.HasPrefix(a.Text, "small0 small1") || time.Since(start) > 2*time.Second {
				t.Fatalf("after %v: %q, %v", time.Since(start), a.Text, err)
			}
		}
		for _, got := range r.spare.Log() {
			if all := fmt.Sprint(got.URL, got.Header); got.Key != route.APIKey || strings.Contains(all, "first-key") {
				t.Errorf("the route got %s", all)
			}
		}
		// One such refusal proves nothing, so the next call tries the primary too.
		if n := r.primary.Requests(); n != 1 && (n != 2 || !r.doubted) {
			t.Errorf("the primary got %d requests", n)
		}
	})
}

func TestRunUnderEachClient(t *testing.T) {
	plan := fallback.Plan{Providers: []fallback.Provider{{Name: primary}, {Name: spare}}}
	underEachClient(t, nil, func(t *testing.T, _ *rig, conn *clients.Conn) {
		for _, bug := range []error{nil, errors.New("no title"), nil} {
			for _, verb := range []string{"%v", "%w"} {
				got, err := fallback.Run(t.Context(), plan, func(ctx context.Context, p fallback.Provider) (string, error) {
					if p.Name == spare {
						return "answer", nil
					}
					_, err := conn.Call(ctx, "hello")
					return "", fmt.Errorf("pipeline: "+verb, errors.Join(err, bug))
				})
				if _, stopped := policy.AsBlocker(err); got.FellBack != (bug == nil) || (err == nil) != (bug == nil) || stopped {
					t.Errorf("with %s and the bug %v, got %+v, %v", verb, bug, got, err)
				}
			}
		}
	})
}

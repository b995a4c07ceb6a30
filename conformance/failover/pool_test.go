package failover_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/retrywise-go/retrywise/conformance/clients"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/transport"
)

func TestPoolUnderEachClient(t *testing.T) {
	faults := map[string]llmtest.Fault{"member-revoked": llmtest.BadKey(), "member-spent": llmtest.DailyQuota(time.Hour), "member-down": llmtest.Overload()}
	pool := transport.Pool{Host: primary, Members: []transport.Member{
		{APIKey: "member-revoked"}, {APIKey: "member-spent"}, {APIKey: "member-down"},
		{APIKey: "member-well", BaseURL: "https://west.test", Model: "western"},
	}}
	for _, client := range clients.All() {
		t.Run(client.Name, func(t *testing.T) {
			httpClient := new(http.Client)
			conn, err := client.Connect(clients.Endpoint{HTTP: httpClient, URL: "https://" + primary, Key: "placeholder"})
			if err != nil {
				t.Fatal(err)
			}
			synctest.Test(t, func(t *testing.T) {
				defer time.Sleep(time.Hour) // Mistral's client leaves a timer behind for each error
				p, start := llmtest.New(llmtest.Config{Fault: func(r llmtest.Request) llmtest.Fault { return faults[r.Key] }}), time.Now()
				httpClient.Transport = transport.New(transport.Config{Base: p, Pools: []transport.Pool{pool}})
				for _, ask := range []clients.Ask{conn.Call, conn.Stream} {
					if a, err := ask(t.Context(), "hello"); err != nil || a.Text != llmtest.DefaultText || time.Since(start) > 0 {
						t.Fatalf("after %v: %q, %v", time.Since(start), a.Text, err)
					}
				}
				for _, got := range p.Log() {
					all, west := fmt.Sprint(got.URL, got.Header), got.Key == "member-well"
					if strings.Contains(all, "placeholder") || west != (got.URL.Host == "west.test") || west != (got.Model == "western") {
						t.Errorf("the provider got %s for %s", all, got.Model)
					}
				}

				revoked := llmtest.New(llmtest.Config{Fault: llmtest.Always(llmtest.BadKey())})
				httpClient.Transport = transport.New(transport.Config{Base: revoked, Pools: []transport.Pool{pool}})
				if _, err := conn.Call(t.Context(), "hello"); err == nil || strings.Contains(fmt.Sprintf("%+v", err), "member-") || revoked.Requests() != len(pool.Members) {
					t.Errorf("with every key revoked, got %v after %d requests", err, revoked.Requests())
				}
			})
		})
	}
}

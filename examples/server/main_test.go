package main

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

type client struct {
	t       *testing.T
	service http.Handler
}

func withService(t *testing.T, test func(client)) {
	synctest.Test(t, func(t *testing.T) {
		service, err := newService(fakeProviders())
		if err != nil {
			t.Fatal(err)
		}
		test(client{t, service})
	})
}

// want makes a request as a tenant, and checks its status and that its body has the parts in order.
func (c client) want(tenant, request, body string, status int, parts ...string) http.Header {
	c.t.Helper()
	method, path, _ := strings.Cut(request, " ")
	w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(c.t.Context(), method, path, strings.NewReader(body))
	r.Header.Set("Authorization", "Bearer "+tenant+"-token")
	c.service.ServeHTTP(w, r)
	rest, found := w.Body.String(), true
	for i := 0; found && i < len(parts); i++ {
		_, rest, found = strings.Cut(rest, parts[i])
	}
	if w.Code != status || !found {
		c.t.Errorf("got %d %q, want %d with %q", w.Code, w.Body, status, parts)
	}
	return w.Header()
}

func TestATenantStopsAtItsOwnBudget(t *testing.T) {
	withService(t, func(c client) {
		c.want("nobody", "POST /chat", "Hi", http.StatusUnauthorized)
		for range 2 {
			c.want("trial", "POST /chat", "Hi", http.StatusOK, "event: text", "llm.example", "event: done")
		}
		if h := c.want("trial", "POST /chat", "Hi", http.StatusTooManyRequests, `"scope":"daily"`); h.Get("Retry-After") == "" {
			t.Error("the tenant is not told when to come back")
		}
		c.want("trial", "GET /usage", "", http.StatusOK, "202 of 500")
		c.want("acme", "POST /chat", "Hi", http.StatusOK, "event: done")
	})
}

func TestThePoolServesABurst(t *testing.T) {
	withService(t, func(c client) {
		start := time.Now()
		var users sync.WaitGroup
		for range 4 { // twice what one key takes at once
			users.Go(func() { c.want("acme", "POST /chat", "Hi", http.StatusOK, "llm.example", "event: done") })
		}
		if users.Wait(); time.Since(start) > time.Second {
			t.Errorf("the burst took %v", time.Since(start))
		}
	})
}

func TestTheRouteTakesOverFromASpentPool(t *testing.T) {
	withService(t, func(c client) {
		c.want("acme", "POST /chat", "quota", http.StatusOK, "spare-model", "event: done")
	})
}

func TestACutAnswerEndsWithAStop(t *testing.T) {
	withService(t, func(c client) {
		c.want("acme", "POST /chat", "cut", http.StatusOK, "event: text", "event: stop", "cut short")
	})
}

package main

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidwall/gjson"
)

func post(h http.Handler, path string, form url.Values, headers ...string) *httptest.ResponseRecorder {
	req := httptest.NewRequest(http.MethodPost, path, strings.NewReader(form.Encode()))
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	w := httptest.NewRecorder()
	h.ServeHTTP(w, req)
	return w
}

func TestScenarios(t *testing.T) {
	log.SetOutput(io.Discard)
	const fields = "[summary,mood,provider,instead_of,scope,alternate].@ugly"
	for _, tt := range []struct {
		scenario, pin string
		status        int
		after, want   string
	}{
		{"healthy", "", 200, "", `["Help.","Worried","Atlas"]`},
		{"healthy", "birch", 200, "", `["Help.","Worried","Birch"]`},
		{"short", "", 200, "", `["Help.","Worried","Birch","Atlas"]`},
		{"short", "atlas", 429, "15", `["short","birch"]`},
		{"daily", "", 200, "", `["Help.","Worried","Birch","Atlas"]`},
		{"daily", "atlas", 429, "28800", `["daily","birch"]`},
		{"both", "", 429, "90", `["short",null]`},
		{"unknown", "atlas", 429, "", `["unknown","birch"]`},
		{"key", "", 500, "", `[null,null]`},
		{"budget", "atlas", 429, "86400", `["daily",null]`},
		{"outage", "", 503, "", `[null,null]`},
	} {
		t.Run(tt.scenario+" "+tt.pin, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				h := newServer(nil).handler()
				post(h, "/api/scenario", url.Values{"name": {tt.scenario}})
				form := url.Values{"message": {"Help. Please."}, "pin": {tt.pin}}
				w := post(h, "/api/triage", form)
				if got := gjson.Get(w.Body.String(), fields).Raw; w.Code != tt.status || got != tt.want || w.Header().Get("Retry-After") != tt.after {
					t.Fatalf("got %d %v %s", w.Code, w.Header(), w.Body)
				}
				if wait, err := time.ParseDuration(tt.after + "s"); err == nil {
					time.Sleep(wait)
					if w = post(h, "/api/triage", form); w.Code != http.StatusOK {
						t.Errorf("at the ready time, got %d %s", w.Code, w.Body)
					}
				}
			})
		})
	}
}

func TestSetupNamesTheScenarioInForce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newServer(nil).handler()
		after := func(d time.Duration, want string) {
			t.Helper()
			time.Sleep(d)
			w := httptest.NewRecorder()
			h.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/api/setup", nil))
			if got := gjson.Get(w.Body.String(), "scenario").Str; got != want {
				t.Errorf("at %v the scenario is %q, want %q", time.Now(), got, want)
			}
		}
		post(h, "/api/scenario", url.Values{"name": {"both"}})
		after(time.Hour, "both") // it begins with its first request
		post(h, "/api/triage", url.Values{"message": {"Help."}})
		after(80*time.Second, "both")
		after(10*time.Second, "daily")
		after(7*time.Hour, "healthy")
		post(h, "/api/scenario", url.Values{"name": {"budget"}})
		after(15*time.Hour, "budget")
		after(time.Hour, "healthy")
	})
}

func TestBadRequests(t *testing.T) {
	h := newServer(nil).handler()
	for _, form := range []url.Values{
		{"message": {" "}},
		{"message": {strings.Repeat("é", maxMessage+1)}},
		{"message": {strings.Repeat("a", 1<<20)}},
		{"message": {"Help."}, "pin": {"nobody"}},
	} {
		if w := post(h, "/api/triage", form); w.Code != http.StatusBadRequest || gjson.Get(w.Body.String(), "message").Str == "" {
			t.Errorf("got %d %s", w.Code, w.Body)
		}
	}
	if w := post(h, "/api/triage", url.Values{"message": {"Help."}}, "Sec-Fetch-Site", "cross-site"); w.Code != http.StatusForbidden {
		t.Errorf("another site's request got %d", w.Code)
	}
}

func TestKeysSwitchTheFakesOff(t *testing.T) {
	h := newServer(realProviders(func(name string) string { return map[string]string{"GROQ_API_KEY": "fake-key"}[name] })).handler()
	if w := post(h, "/api/scenario", url.Values{"name": {"healthy"}}); w.Code != http.StatusBadRequest {
		t.Errorf("a scenario got %d", w.Code)
	}
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/api/setup", nil))
	if want := `{"providers":[{"name":"groq","label":"Groq"}]}` + "\n"; w.Body.String() != want {
		t.Errorf("got %s", w.Body)
	}
}

package main

import (
	"context"
	"embed"
	"encoding/json"
	"io/fs"
	"log"
	"net/http"
	"strings"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/fallback"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/task"
)

//go:embed page
var files embed.FS

// maxMessage is in characters, and agrees with the page's maxlength.
const maxMessage = 2000

type server struct {
	backend atomic.Pointer[backend]
}

// newServer uses the fakes if there are no real providers.
func newServer(providers []provider) *server {
	s := &server{}
	if len(providers) > 0 {
		s.backend.Store(newBackend(providers, nil))
	} else {
		s.backend.Store(scenarios[0].backend())
	}
	return s
}

func (s *server) handler() http.Handler {
	page, _ := fs.Sub(files, "page") // the name is valid
	mux := http.NewServeMux()
	mux.Handle("GET /", http.FileServerFS(page))
	mux.HandleFunc("GET /api/setup", s.setup)
	mux.HandleFunc("POST /api/scenario", s.setScenario)
	mux.HandleFunc("POST /api/triage", s.triage)
	return http.NewCrossOriginProtection().Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", "default-src 'self'; frame-ancestors 'none'")
		r.Body = http.MaxBytesReader(w, r.Body, 32<<10)
		mux.ServeHTTP(w, r)
	}))
}

// triage is the handler to copy: one task, one plan, and a Blocker that answers for itself.
func (s *server) triage(w http.ResponseWriter, r *http.Request) {
	b := s.backend.Load()
	message, plan := strings.TrimSpace(r.PostFormValue("message")), b.plan(r.PostFormValue("pin"))
	if message == "" || utf8.RuneCountInString(message) > maxMessage {
		refuse(w, http.StatusBadRequest, "Write a message of up to 2,000 characters.")
		return
	}
	if plan.Validate() != nil {
		refuse(w, http.StatusBadRequest, "There is no such provider.")
		return
	}

	var result fallback.Result[triage]
	spec := task.Spec{Name: "triage", Timeout: 45 * time.Second, Budget: budget.Limits{Tokens: 30_000}, Shared: b.daily}
	receipt, err := task.Run(r.Context(), spec, func(ctx context.Context) (err error) {
		result, err = fallback.Run(ctx, plan, func(ctx context.Context, p fallback.Provider) (triage, error) {
			return b.triage(ctx, p, message)
		})
		return err
	})
	if err != nil {
		log.Printf("triage: %q", err)
		if stop, ok := policy.AsBlocker(err); ok {
			if stop.Stop == policy.StopBudget {
				w.Header().Set("Own-Limit", "true") // so that the page blames no provider
			}
			stop.ServeHTTP(w, r)
		} else {
			refuse(w, http.StatusInternalServerError, "Something went wrong on our side.")
		}
		return
	}

	answer := struct {
		triage
		Provider  string  `json:"provider"`
		InsteadOf string  `json:"instead_of,omitempty"`
		Tokens    int64   `json:"tokens"`
		Seconds   float64 `json:"seconds"`
	}{triage: result.Value, Provider: result.Provider.Label, Tokens: receipt.Tokens, Seconds: receipt.Took.Seconds()}
	if result.FellBack {
		answer.InsteadOf = plan.Providers[0].Label
	}
	send(w, http.StatusOK, answer)
}

// setup tells the page what there is to choose from, and what the fakes are doing.
func (s *server) setup(w http.ResponseWriter, _ *http.Request) {
	type option struct {
		Name  string `json:"name"`
		Label string `json:"label"`
	}
	b := s.backend.Load()
	setup := struct {
		Providers []option   `json:"providers"`
		Scenarios []scenario `json:"scenarios,omitempty"`
		Scenario  string     `json:"scenario,omitempty"`
		Run       string     `json:"run,omitempty"`
	}{}
	for _, p := range b.providers {
		setup.Providers = append(setup.Providers, option{p.name, p.label})
	}
	if run := b.simulation; run != nil {
		setup.Scenarios, setup.Scenario, setup.Run = scenarios, run.current(), run.id
	}
	send(w, http.StatusOK, setup)
}

// setScenario starts the fakes afresh, for all visitors.
func (s *server) setScenario(w http.ResponseWriter, r *http.Request) {
	chosen, ok := scenarioNamed(r.PostFormValue("name"))
	if !ok || s.backend.Load().simulation == nil {
		refuse(w, http.StatusBadRequest, "There is no such scenario.")
		return
	}
	s.backend.Store(chosen.backend())
	s.setup(w, r)
}

func refuse(w http.ResponseWriter, status int, message string) {
	send(w, status, map[string]string{"message": message})
}

func send(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the visitor has gone, and nobody is left to tell
}

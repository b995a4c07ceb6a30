// Package status shows a transport's lanes and budgets, as a page for people and as JSON.
//
//	mux.Handle("/retrywise/", status.Handler(t))
//
// It shows no key, prompt or reply. It does show hosts, models, tenants and spending, and checks no
// password, so mount it where only operators can reach it.
package status

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/pace"
)

// A Source is what there is to show. A *transport.Transport is one.
type Source interface {
	Lanes() []pace.Status
	Budgets() []*budget.Ledger
}

// Handler returns a handler that shows s, and any more budgets, such as those that tasks share.
//
// It serves a [Report] as JSON if the path ends in ".json" or the request asks for application/json,
// and otherwise the page, which has no script and reloads itself every 5 seconds.
func Handler(s Source, more ...*budget.Ledger) http.Handler {
	more = slices.DeleteFunc(slices.Clone(more), func(l *budget.Ledger) bool { return l == nil }) // as a file with no budget gives
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		if r.Method != http.MethodGet && r.Method != http.MethodHead {
			h.Set("Allow", "GET, HEAD")
			http.Error(w, "The status can only be read.", http.StatusMethodNotAllowed)
			return
		}
		h.Set("Cache-Control", "no-store")
		h.Set("X-Content-Type-Options", "nosniff")
		report := read(r.Context(), s.Lanes(), slices.Concat(s.Budgets(), more))
		if wantsJSON(r) {
			h.Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(report) // the client has gone, and nobody is left to tell
			return
		}
		h.Set("Content-Type", "text/html; charset=utf-8")
		h.Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'self'")
		_ = pageTemplate().Execute(w, pageOf(report)) // as above
	})
}

func wantsJSON(r *http.Request) bool {
	return strings.HasSuffix(r.URL.Path, ".json") || r.URL.Query().Get("format") == "json" ||
		strings.HasPrefix(r.Header.Get("Accept"), "application/json")
}

// Package gateway is "retrywise serve": a reverse proxy over the transport, with the guards that a
// server which can spend money needs.
package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/config"
	"github.com/retrywise-go/retrywise/internal/wire"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/status"
	"github.com/retrywise-go/retrywise/task"
	"github.com/retrywise-go/retrywise/transport"
)

// The defaults of [config.Serve].
const (
	DefaultListen         = "127.0.0.1:8787"
	defaultMaxBody        = 32 << 20 // what Anthropic takes
	defaultMaxConnections = 4096
	defaultMaxTasks       = 1000
)

// A client that is slower than these would keep one of the connections from others.
const (
	headerTimeout = 10 * time.Second
	bodyTimeout   = 5 * time.Minute
	writeTimeout  = 2 * time.Minute
	idleTimeout   = 2 * time.Minute
	maxHeader     = 64 << 10
)

// A Gateway is an http.Handler.
type Gateway struct {
	Transport *transport.Transport
	// Metrics, if set, is served at /metrics. Set it before the first request.
	Metrics http.Handler

	door      door
	limit     connectionLimit
	upstreams []*upstream // longest path first
	maxBody   int64
	tasks     tasks
	status    http.Handler
	log       *slog.Logger
}

// New returns a gateway for a listener at addr. It is an error if that would let others spend keys.
func New(s *config.Settings, addr net.Addr, log *slog.Logger) (*Gateway, error) {
	if len(s.Serve.Upstreams) == 0 {
		return nil, errors.New("there is no upstream; give -upstream URL, or serve.upstreams in the file")
	}
	keys := heldKeys(s)
	if err := checkToken(s.Serve.Token, len(keys) > 0, addr); err != nil {
		return nil, err
	}
	c := s.Transport
	c.Observers = append(slices.Clip(c.Observers), task.Log(log))
	if c.Base == nil {
		c.Base = pooledBase()
	}
	g := &Gateway{
		Transport: transport.New(c), log: log,
		door:    door{token: s.Serve.Token},
		limit:   connectionLimit{most: int64(cmp.Or(s.Serve.MaxConnections, defaultMaxConnections))},
		maxBody: cmp.Or(s.Serve.MaxBody, defaultMaxBody),
		tasks:   tasks{most: cmp.Or(s.Serve.MaxTasks, defaultMaxTasks), budget: s.Serve.TaskBudget, named: map[taskKey]*namedTask{}},
	}
	g.status = status.Handler(shown{g.Transport, &g.tasks})
	for _, u := range s.Serve.Upstreams {
		g.upstreams = append(g.upstreams, newUpstream(u, g.Transport.ForProxy(), keys, log))
	}
	slices.SortFunc(g.upstreams, func(a, b *upstream) int { return len(b.Path) - len(a.Path) })
	return g, nil
}

// pooledBase keeps more than net/http's two idle connections to a host, since all calls go to a few.
func pooledBase() http.RoundTripper {
	base, ok := http.DefaultTransport.(*http.Transport)
	if !ok {
		return http.DefaultTransport
	}
	base = base.Clone()
	base.MaxIdleConns, base.MaxIdleConnsPerHost = 1024, 256
	return base
}

// heldKeys returns the credentials that the settings give, which no client has.
func heldKeys(s *config.Settings) (keys []string) {
	for _, u := range s.Serve.Upstreams {
		keys = append(keys, u.APIKey)
	}
	for _, r := range s.Transport.Fallback {
		keys = append(keys, r.APIKey)
	}
	for _, p := range s.Transport.Pools {
		for _, m := range p.Members {
			keys = append(keys, m.APIKey)
		}
	}
	return slices.DeleteFunc(keys, func(key string) bool { return key == "" })
}

// shown adds the budgets of the named tasks to what the status page shows.
type shown struct {
	*transport.Transport
	tasks *tasks
}

func (s shown) Budgets() []*budget.Ledger { return append(s.Transport.Budgets(), s.tasks.ledgers()...) }

// Server returns a server for g, with its limits on connections.
func (g *Gateway) Server() *http.Server {
	return &http.Server{
		Handler: g, ConnContext: g.limit.opened, ConnState: g.limit.changed,
		ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeader,
		ErrorLog: slog.NewLogLogger(g.log.Handler(), slog.LevelWarn),
	}
}

func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	patient := patientWriter{w, http.NewResponseController(w)}
	if r.ContentLength != 0 { // this covers the body of a refused request too, which the server drains
		_ = patient.control.SetReadDeadline(time.Now().Add(bodyTimeout)) // a writer with no connection needs none
	}
	own := g.ownHandler(r.URL.Path)
	no := cmp.Or(g.limit.admit(r), g.door.admit(r, own != nil))
	switch {
	case no != nil:
	case own != nil:
		own.ServeHTTP(patient, r)
	default:
		no = g.forward(patient, r)
	}
	if no != nil {
		no.send(patient, r, own != nil)
	}
}

// ownHandler is nil for a path that is forwarded.
func (g *Gateway) ownHandler(path string) http.Handler {
	switch {
	case path == "/metrics":
		return g.Metrics
	case under(path, "/retrywise"):
		return g.status
	}
	return nil
}

func under(path, prefix string) bool {
	rest, ok := strings.CutPrefix(path, prefix)
	return ok && (rest == "" || rest[0] == '/')
}

// A refusal is the gateway's own answer to a request that it does not take.
type refusal struct {
	status int
	why    string
}

func refuse(status int, format string, args ...any) *refusal {
	return &refusal{status, fmt.Sprintf(format, args...)}
}

var classByStatus = map[int]policy.Class{
	http.StatusUnauthorized: policy.Auth, http.StatusForbidden: policy.Auth, http.StatusRequestEntityTooLarge: policy.TooLarge,
	http.StatusBadGateway: policy.Unavailable, http.StatusServiceUnavailable: policy.Unavailable,
}

// send writes the refusal in the request's own format, so that an SDK shows its reason.
func (no *refusal) send(w http.ResponseWriter, r *http.Request, own bool) {
	h := w.Header()
	h.Set("Content-Type", "application/json")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Connection", "close") // so the answer does not wait for the rest of a body
	if no.status == http.StatusUnauthorized && own {
		h.Set("WWW-Authenticate", `Basic realm="retrywise: the password is the token"`)
	}
	w.WriteHeader(no.status)
	class := cmp.Or(classByStatus[no.status], policy.Invalid)
	_, _ = w.Write(append(formatOf(r).ErrorBody(no.status, class, "retrywise serve: "+no.why, nil), '\n')) // the client has gone
}

// formatOf also guesses for a request that is not a model call.
func formatOf(r *http.Request) wire.Format {
	if r.Header.Get("Anthropic-Version") != "" {
		return wire.Anthropic
	}
	return cmp.Or(wire.Match(r.Method, r.URL.Path), wire.OpenAIChat)
}

// A patientWriter gives a client writeTimeout to take each write, however long the whole reply lasts.
type patientWriter struct {
	http.ResponseWriter
	control *http.ResponseController
}

func (w patientWriter) allowWrite() {
	_ = w.control.SetWriteDeadline(time.Now().Add(writeTimeout)) // a writer with no connection needs none
}

func (w patientWriter) Write(p []byte) (int, error) {
	w.allowWrite()
	return w.ResponseWriter.Write(p)
}

func (w patientWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

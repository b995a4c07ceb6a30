package soak_test

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/retrywise-go/retrywise/budget"
	"github.com/retrywise-go/retrywise/conformance/clients"
	"github.com/retrywise-go/retrywise/llmtest"
	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/policy"
	"github.com/retrywise-go/retrywise/store/memory"
	"github.com/retrywise-go/retrywise/task"
	"github.com/retrywise-go/retrywise/transport"
)

const (
	apiKey              = "sk-fake-0123456789abcdefghij"
	routeName, routeKey = "route", "sk-fake-route"
	memberKey           = "sk-fake-member"
	silenceLimit        = 400 * time.Millisecond
	// hedgeAfter is about as long as a healthy reply takes, so that some races are close.
	hedgeAfter = 5 * time.Millisecond
)

var brisk = policy.Table{
	MaxWait: 250 * time.Millisecond,
	Rows: map[policy.Class]policy.Row{
		policy.Throttled:   {Backoff: 2 * time.Millisecond},
		policy.Unavailable: {Backoff: time.Millisecond},
		policy.Truncated:   {Backoff: time.Millisecond},
	},
}

// A world is all that lasts for the whole run.
type world struct {
	t        *testing.T
	provider *llmtest.Provider
	sites    [2]*site
	base     *http.Transport
	client   *http.Client // over retrywise

	// A closed lane is remembered on purpose, which would hide a leak. So lasting serves the whole
	// run and never meets a dead quota, while closable does, and is replaced each round.
	lasting, closable *fleet
	// shared is the budget of some tasks, and overall that of the observed transports.
	shared, overall *account

	live, sent         sync.Map // by tag the calls that have no context, and by ID the round's sends
	jobs, made, lastID atomic.Int64
	connections        atomic.Int64
	goroutines         int // at rest
	counts             counts
	failures           atomic.Int64
}

// A site is the provider and the write server, over one protocol.
type site struct {
	protocol       string
	models, writes string // URLs
	host           string // the provider's
	sdks           []sdk
}

// A fleet is a transport for each set of features, and the store of the tasks that use them.
type fleet struct {
	transports [allFeatures + 1]*transport.Transport
	store      *memory.Store
}

type features int

const (
	wholeStreams features = 1 << iota
	routed
	pooled      // unless it is routed
	raced       // if it has another target
	observed    // with a budget and a cap on calls in flight too
	allFeatures = wholeStreams | routed | pooled | raced | observed
)

func newWorld(t *testing.T) *world {
	w := &world{t: t, base: clients.Loopback(), shared: newAccount("shared"), overall: newAccount("overall")}
	w.client = &http.Client{Transport: roundTripFunc(w.dispatch)}
	w.provider = llmtest.New(llmtest.Config{NoLog: true, Gap: 100 * time.Microsecond, Fault: w.fault, Answer: w.answer})

	models1, models2 := w.provider.Start(), w.provider.StartHTTP2()
	writes1, writes2 := httptest.NewServer(http.HandlerFunc(w.serveWrite)), httptest.NewUnstartedServer(http.HandlerFunc(w.serveWrite))
	writes2.EnableHTTP2 = true
	writes2.StartTLS()
	for _, s := range []*llmtest.Server{models1, models2, {Server: writes1}, {Server: writes2}} {
		t.Cleanup(s.Close)
	}
	w.base.TLSClientConfig = models2.Client().Transport.(*http.Transport).TLSClientConfig.Clone()
	dial := w.base.DialContext
	w.base.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		w.connections.Add(1)
		return countedConn{conn, sync.OnceFunc(func() { w.connections.Add(-1) })}, nil
	}

	w.sites = [...]*site{w.newSite("HTTP/1.1", models1, writes1), w.newSite("HTTP/2.0", models2, writes2)}
	w.lasting = w.newFleet()
	w.goroutines = goroutines()
	return w
}

func (w *world) newSite(protocol string, models *llmtest.Server, writes *httptest.Server) *site {
	sdks, err := connectAll(clients.Endpoint{HTTP: w.client, URL: models.URL, Key: apiKey})
	if err != nil {
		w.t.Fatal(err)
	}
	return &site{protocol: protocol, models: models.URL, writes: writes.URL, host: models.Listener.Addr().String(), sdks: sdks}
}

func (w *world) newFleet() *fleet {
	f := &fleet{store: memory.New()}
	for has := range allFeatures + 1 {
		c := transport.Config{
			Base: roundTripFunc(w.tap), Policy: brisk, WholeStreams: has&wholeStreams != 0,
			FirstOutputTimeout: silenceLimit, IdleTimeout: silenceLimit,
			// An SDK's key is fixed when it is built, so this is how a job brings its own.
			LaneKey: func(req *http.Request, key pace.Key) pace.Key {
				key.Account = pace.AccountOf(callOf(req.Context()).key)
				return key
			},
		}
		if has&routed != 0 {
			c.FallbackOnOutage = true
			for i, s := range w.sites {
				c.Fallback = append(c.Fallback, transport.Route{From: s.host, BaseURL: w.sites[1-i].models + "/v1", Name: routeName, APIKey: routeKey})
			}
		}
		if has&(pooled|routed) == pooled {
			for i, s := range w.sites {
				members := []transport.Member{{Name: "own"}, {Name: "other", BaseURL: w.sites[1-i].models, APIKey: memberKey}}
				c.Pools = append(c.Pools, transport.Pool{Host: s.host, Members: members})
			}
		}
		if has&raced != 0 {
			c.HedgeAfter = hedgeAfter
		}
		if has&observed != 0 {
			c.Observers, c.Budget, c.Pace.InFlight = []task.Observer{recorder{}}, w.overall.Ledger, 2
		}
		f.transports[has] = transport.New(c)
	}
	return f
}

// An account is a ledger, and what the receipts say that it should hold.
type account struct {
	*budget.Ledger
	name string
	want int64
}

func newAccount(name string) *account {
	return &account{name: name, Ledger: budget.New(budget.Config{Name: name, Limits: budget.Limits{Tokens: 1 << 40}})}
}

// errorf fails the soak. One fault in the product shows many times, so only the first are printed.
func (w *world) errorf(format string, args ...any) {
	w.t.Helper()
	if w.failures.Add(1) <= 20 {
		w.t.Errorf(format, args...)
	}
}

type countedConn struct {
	net.Conn
	closed func()
}

func (c countedConn) Close() error {
	defer c.closed()
	return c.Conn.Close()
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

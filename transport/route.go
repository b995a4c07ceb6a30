package transport

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/retrywise-go/retrywise/fallback"
	"github.com/retrywise-go/retrywise/internal/failover"
	"github.com/retrywise-go/retrywise/internal/redact"
	"github.com/retrywise-go/retrywise/internal/wire"
	"github.com/retrywise-go/retrywise/policy"
)

// The headers that disclose who answered a call for which there is a route.
const (
	// HeaderProvider is the route's Name, or the request's own host.
	HeaderProvider = "Retrywise-Provider"
	// HeaderFellBack is "true" if a route answered.
	HeaderFellBack = "Retrywise-Fell-Back"
)

// A Route stands in for a limited provider with another that speaks the same format. Only the URL,
// the credential and the model are rewritten. It never takes an embedding, a request that refers to
// state on the first provider, or a stream that has delivered output.
type Route struct {
	// Name appears in headers and on receipts. The default is BaseURL's host.
	Name string
	// From is the host[:port] that the route stands in for.
	From string
	// BaseURL is the other provider's, as its SDK takes it: "https://api.groq.com/openai/v1".
	BaseURL string
	// APIKey is the other provider's. No credential of the first is ever sent there.
	APIKey string
	// Model replaces the request's model. Empty keeps it.
	Model string
	// ForModel limits the route to requests for this model. Empty is any.
	ForModel string
	// Can is what the route declares. A request that needs more does not take it.
	Can fallback.Capabilities
}

type route struct {
	Route
	base *url.URL
}

func parseRoutes(routes []Route) ([]route, error) {
	var parsed []route
	for i, r := range routes {
		base := parseBase(r.BaseURL)
		switch {
		case !isHost(r.From):
			return nil, fmt.Errorf("Fallback[%d].From must be a host, such as api.openai.com", i)
		case base == nil:
			return nil, fmt.Errorf("Fallback[%d].BaseURL must be an http or https URL", i)
		case strings.ContainsFunc(r.Name, unicode.IsControl):
			return nil, fmt.Errorf("Fallback[%d].Name has a control character", i)
		case strings.ContainsFunc(r.APIKey, unicode.IsControl):
			return nil, fmt.Errorf("Fallback[%d].APIKey has a control character, such as a line's end", i)
		}
		r.Name = cmp.Or(r.Name, base.Host)
		parsed = append(parsed, route{r, base})
	}
	return parsed, nil
}

var defaultPorts = map[string]string{"http": ":80", "https": ":443"}

// parseBase returns nil unless s is an http or https URL. An error would print it, and it may hold a key.
func parseBase(s string) *url.URL {
	base, err := url.Parse(s)
	if err != nil || base.Host == "" || defaultPorts[base.Scheme] == "" {
		return nil
	}
	return base
}

func isHost(s string) bool { return s != "" && !strings.ContainsAny(s, "/ @?") }

// namesHost reports whether host is u's, with or without its scheme's own port.
func namesHost(host string, u *url.URL) bool {
	if host == u.Host {
		return true
	}
	port := defaultPorts[u.Scheme]
	return strings.EqualFold(strings.TrimSuffix(host, port), strings.TrimSuffix(u.Host, port))
}

func (r *route) standsInFor(c *modelCall) bool {
	return namesHost(r.From, c.own.req.URL) && (r.ForModel == "" || r.ForModel == c.info.Model)
}

// guardrailHeader names a guardrail that Bedrock keeps. A route would answer without it.
const guardrailHeader = "X-Amzn-Bedrock-Guardrailidentifier"

// plan lists the call's own provider, and then the routes that could answer it. It is nil if there
// are none.
func (c *modelCall) plan() *failover.Plan {
	t, own := c.transport, &c.own
	routes := make([]*route, 0, 4)
	for i := range t.routes {
		if t.routes[i].standsInFor(c) {
			routes = append(routes, &t.routes[i])
		}
	}
	if len(routes) == 0 {
		return nil
	}
	own.provider = own.req.URL.Host
	bound := c.info.Write || c.info.Format.Embedding() || len(own.req.Header[guardrailHeader]) > 0
	if bound || !own.body.whole {
		return nil
	}
	config := &t.config
	c.routing = new(routing)
	c.routing.routes = append(c.routing.routeRoom[:0], routes...)
	plan := &c.routing.plan
	*plan = failover.Plan{
		Providers: append(c.routing.providerRoom[:0], failover.Provider{Name: own.provider}),
		Work:      c,
		Moves: failover.Moves{
			Outage: config.FallbackOnOutage, Overflow: config.FallbackOnOverflow,
			Auth: config.FallbackOnAuth, MissingModel: config.FallbackOnMissingModel, After: c.options.FallbackAfter,
		},
	}
	for _, r := range routes {
		name := r.Name
		for slices.ContainsFunc(plan.Providers, func(p failover.Provider) bool { return p.Name == name }) {
			name += "/" + cmp.Or(r.Model, "next") // two routes may share a host
		}
		plan.Providers = append(plan.Providers, failover.Provider{Name: name, Can: failover.Capabilities(r.Can)})
	}
	return plan
}

// Needs reads the whole request, which a call that goes well is spared.
func (c *modelCall) Needs() (_ failover.Capabilities, tied bool) {
	needs := c.info.Needs(c.own.body.data)
	return failover.Capabilities{StrictOutput: needs.StrictOutput, Tools: needs.Tools, Images: needs.Images}, needs.ProviderState
}

// routing is the routes that could take a call.
type routing struct {
	// plan names the call's own provider, and then each of routes.
	plan   failover.Plan
	routes []*route
	// These save a call with one route two allocations.
	routeRoom    [1]*route
	providerRoom [2]failover.Provider

	mu      sync.Mutex     // the attempts of a race ask for targets at once
	targets []*modelTarget // by route, each made when the call first needs it
}

// routed returns the target of a provider other than the first.
func (c *modelCall) routed(provider int) *modelTarget {
	r, i := c.routing, provider-1
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.targets == nil {
		r.targets = make([]*modelTarget, len(r.routes))
	}
	if r.targets[i] == nil {
		r.targets[i] = c.onRoute(r.routes[i], r.plan.Providers[provider].Name)
	}
	return r.targets[i]
}

// formatHeaders are the only ones that follow a request to another provider. Any other might name
// the user's account with the first.
var formatHeaders = []string{"Accept", "Accept-Encoding", "Anthropic-Beta", "Anthropic-Version", "Content-Type", "User-Agent"}

// onRoute returns the target that addresses the call to a route.
func (c *modelCall) onRoute(r *route, name string) *modelTarget {
	origin := c.own.origin
	u, body := c.info.Reroute(origin.URL, r.base, c.own.body.data, r.Model)
	req := &http.Request{Method: http.MethodPost, URL: u, Host: u.Host, Header: http.Header{}, Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1}
	for name, values := range origin.Header {
		if name = http.CanonicalHeaderKey(name); slices.Contains(formatHeaders, name) {
			req.Header[name] = values
		}
	}
	if user := r.base.User; user != nil { // as http.Client would
		password, _ := user.Password()
		req.SetBasicAuth(user.Username(), password)
	}
	c.info.Format.SetCredential(req.Header, r.APIKey)
	t := &modelTarget{request: request{origin: origin, req: req.WithContext(origin.Context())}, provider: name, routed: true}
	t.body.replace(body)
	t.aim(c, cmp.Or(r.Model, c.info.Model))
	// A route that brings its own key to the call's own pool is a reserve beside that pool.
	pools := c.transport.pools
	if p := pools.serving(u, t.Model); r.APIKey == "" || p != pools.serving(origin.URL, c.info.Model) {
		t.spread(p)
	}
	return t
}

// elsewhere names the route or the member that t is, if its address is not the request's own.
func (t *modelTarget) elsewhere() string {
	if m := t.asMember(); m != nil && m.member != nil && m.member.Base != nil {
		return "member " + m.member.name[0]
	}
	if t.routed {
		return "route " + t.provider
	}
	return ""
}

// redirected is the stop for a redirect from elsewhere, which the client would follow with the first
// provider's headers.
func (t *modelTarget) redirected() *policy.Blocker {
	return &policy.Blocker{
		Stop: policy.StopTerminal, Class: policy.Invalid, Attempts: 1, Op: t.elsewhere(),
		Reason: "answered with a redirect", Next: "set its BaseURL to the final address",
	}
}

// disclose says who answered, if it could have been someone else. covered is set if the response is
// an inner transport's.
func (t *modelTarget) disclose(resp *http.Response, covered bool) {
	h := resp.Header
	if m := t.asMember(); m != nil && m.member != nil {
		m.member.disclose(h)
	}
	if t.provider == "" {
		return
	}
	if t.routed {
		// The client would keep these as the first provider's, and never had the route's key.
		h.Del("Set-Cookie")
		secrets := wire.Secrets(t.req)
		maps.DeleteFunc(h, func(_ string, values []string) bool {
			text := strings.Join(values, "\n")
			return string(redact.Secrets([]byte(text), secrets)) != text
		})
	}
	if covered && h.Get(HeaderFellBack) != "" {
		return // an inner transport's route answered
	}
	h[HeaderProvider] = []string{t.provider}
	if t.routed {
		h.Set(HeaderFellBack, "true")
	}
}

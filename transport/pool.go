package transport

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/retrywise-go/retrywise/internal/pool"
	"github.com/retrywise-go/retrywise/internal/redact"
	"github.com/retrywise-go/retrywise/internal/wire"
	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/policy"
)

// HeaderMember is the Name of the pool's member that answered.
const HeaderMember = "Retrywise-Member"

// A Pool spreads the model calls to one host over keys, deployments or regions that serve the same model.
//
// Each attempt goes to the member that can answer soonest. One that is throttled, spent, down or revoked
// is passed over until a probe finds it well, and a route is taken only when none is left. A task stays
// with one member while that costs no wait, and a request that refers to stored state goes to its holder.
type Pool struct {
	// Host is the host[:port] that the program calls, or that a route leads to.
	Host string
	// ForModel limits the pool to requests for this model. Empty is any model that has no pool of its own.
	ForModel string
	// Members are all that serve. The request's own key is not among them unless one keeps or repeats it.
	Members []Member
}

// A Member is one place where a [Pool] can send a call. An empty field keeps the request's own.
type Member struct {
	// Name appears in the lanes' status, in stops and in [HeaderMember]. The default is the pool's Host and
	// the member's place in it, as in "api.openai.com#2".
	Name string
	// APIKey takes the place of the request's credential, in the header or the parameter that carried it.
	// The headers that name the request's organization or project are left out.
	APIKey string
	// BaseURL is the member's, as its SDK takes it. With no path, it changes only the host.
	BaseURL string
	// Model replaces the request's model, and Azure's deployment.
	Model string
	// Weight is the member's share of the calls while several have room for them. The default is 1.
	Weight int
	// Pace sets the limits of the member's lanes. Its non-zero fields override Config.Pace.
	Pace pace.Limits
}

// A hostPool is a valid [Pool].
type hostPool struct {
	*pool.Pool
	host, model string
	members     []member
	// keyed is set if no member uses the request's own credential.
	keyed bool
}

type member struct {
	wire.Address
	name    []string // as a header's value
	secrets []string
	// twin is set if only its path tells it from an earlier member, so that its lane needs its name.
	twin bool
}

// pools are those of one transport.
type pools []*hostPool

func parsePools(all []Pool) (parsed pools, _ error) {
	for i, p := range all {
		h, err := parsePool(p)
		if err != nil {
			return nil, fmt.Errorf("Pools[%d].%w", i, err)
		}
		same := func(other *hostPool) bool { return strings.EqualFold(other.host, h.host) && other.model == h.model }
		if at := slices.IndexFunc(parsed, same); at >= 0 {
			return nil, fmt.Errorf("Pools[%d] has the Host and ForModel of Pools[%d]", i, at)
		}
		parsed = append(parsed, h)
	}
	return parsed, nil
}

func parsePool(p Pool) (*hostPool, error) {
	switch {
	case !isHost(p.Host):
		return nil, errors.New("Host must be a host, such as api.openai.com")
	case len(p.Members) == 0:
		return nil, errors.New("Members is empty")
	}
	h := &hostPool{host: p.Host, model: p.ForModel, keyed: true}
	var known []pool.Member
	for i, m := range p.Members {
		m.Name = cmp.Or(m.Name, fmt.Sprintf("%s#%d", p.Host, i+1))
		parsed, err := parseMember(m)
		if slices.ContainsFunc(known, func(other pool.Member) bool { return other.Name == m.Name }) {
			err = errors.New("Name is that of an earlier member")
		}
		if err != nil {
			return nil, fmt.Errorf("Members[%d].%w", i, err)
		}
		parsed.twin = slices.ContainsFunc(h.members, parsed.differsOnlyInPath)
		h.members, h.keyed = append(h.members, parsed), h.keyed && parsed.Keyed()
		known = append(known, pool.Member{Name: m.Name, Weight: m.Weight, Limits: m.Pace})
	}
	h.Pool = pool.New(known)
	return h, nil
}

func parseMember(m Member) (member, error) {
	parsed := member{Address: wire.Address{Key: m.APIKey, Model: m.Model}, name: []string{m.Name}, secrets: []string{m.APIKey}}
	if m.BaseURL != "" {
		if parsed.Base = parseBase(m.BaseURL); parsed.Base == nil {
			return parsed, errors.New("BaseURL must be an http or https URL")
		}
		parsed.secrets = append(parsed.secrets, wire.Secrets(&http.Request{URL: parsed.Base})...)
	}
	switch {
	case strings.ContainsFunc(m.Name, unicode.IsControl):
		return parsed, errors.New("Name has a control character")
	case strings.ContainsFunc(m.APIKey, unicode.IsControl):
		return parsed, errors.New("APIKey has a control character, such as a line's end")
	case parsed.exposedIn(m.Name):
		return parsed, errors.New("Name holds the member's key")
	case m.Weight < 0:
		return parsed, fmt.Errorf("Weight is negative (%d)", m.Weight)
	}
	if err := m.Pace.Validate(); err != nil {
		return parsed, fmt.Errorf("Pace.%w", err)
	}
	return parsed, nil
}

func (m *member) differsOnlyInPath(other member) bool {
	if m.Base == nil || other.Base == nil || m.Base.Path == other.Base.Path {
		return false
	}
	return m.Base.Host == other.Base.Host && m.Key == other.Key && m.Model == other.Model
}

// serving returns the pool of a model at u's host, or nil.
func (ps pools) serving(u *url.URL, model string) (found *hostPool) {
	for _, p := range ps {
		switch {
		case !namesHost(p.host, u):
		case p.model == model:
			return p
		case p.model == "":
			found = p
		}
	}
	return found
}

func (m *member) exposedIn(text string) bool {
	return slices.ContainsFunc(m.secrets, func(secret string) bool { return redact.Shows(text, secret) })
}

// disclose names the member in its reply's headers, and takes out what is not the client's to keep.
func (m *member) disclose(h http.Header) {
	maps.DeleteFunc(h, func(_ string, values []string) bool { return slices.ContainsFunc(values, m.exposedIn) })
	if m.Base != nil {
		delete(h, "Set-Cookie") // the client would keep it as its own host's
	}
	h[HeaderMember] = slices.Clone(m.name)
}

// conceal returns err, or only its text without the member's key if that shows there.
func (m *member) conceal(err error) error {
	if b, ok := errors.AsType[*policy.Blocker](err); ok { // that of a transport below
		b.Cause = m.conceal(b.Cause)
	}
	if err == nil || !m.exposedIn(err.Error()) {
		return err
	}
	return errors.New(string(redact.Secrets([]byte(err.Error()), m.secrets)))
}

// concealBody reads an error reply into memory, without these secrets.
func concealBody(resp *http.Response, secrets []string) {
	body := redact.Secrets(peekAt(resp), secrets)
	_ = resp.Body.Close() // the rest of so long an error is of no use
	resp.Header.Del("Content-Encoding")
	resp.Header.Set("Content-Length", strconv.Itoa(len(body)))
	resp.Body, resp.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
}

// member returns the one at this place, or nil for the request as it was written.
func (p *hostPool) member(i int) *member {
	if i == pool.Own {
		return nil
	}
	return &p.members[i]
}

// Name returns that of the member at this place.
func (p *hostPool) Name(i int) string { return p.members[i].name[0] }

// places returns 0, 1 and so on for each member.
func (p *hostPool) places() []int {
	all := make([]int, len(p.members), len(p.members)+1)
	for i := range all {
		all[i] = i
	}
	return all
}

func (p *hostPool) holdAll(ids []string, member int) {
	for _, id := range ids {
		p.Hold(id, member)
	}
}

package gateway

import (
	"context"
	"crypto/subtle"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"sync/atomic"
	"time"
)

// TokenVariable is the environment variable that holds the token, unless the file names another.
const TokenVariable = "RETRYWISE_TOKEN"

// tokenHeader carries the token of a client that has a key of its own.
const tokenHeader = "Retrywise-Token"

// keyHeaders are where SDKs put their key, and so where a client may put the token instead.
var keyHeaders = [...]string{"Authorization", "X-Api-Key", "X-Goog-Api-Key", "Api-Key"}

// keyParameter is Gemini's other place for a key, in the query.
const keyParameter = "key"

// minToken puts a token beyond guessing, since nothing slows a guesser down.
const minToken = 16

func checkToken(token string, holdsKeys bool, addr net.Addr) error {
	const how = "set " + TokenVariable + ` to at least %d characters, as from "openssl rand -hex 16"`
	switch {
	case len(token) >= minToken:
		return nil
	case token != "":
		return fmt.Errorf("the token is short enough to guess; "+how, minToken)
	case holdsKeys:
		return fmt.Errorf("the settings hold keys, so clients need a token; "+how, minToken)
	case !isLoopback(addr.String()):
		return fmt.Errorf("other machines can reach %s, so clients need a token; "+how, addr, minToken)
	}
	return nil
}

func isLoopback(hostport string) bool {
	host := (&url.URL{Host: hostport}).Hostname()
	ip, _ := netip.ParseAddr(host) // a name gives the zero address
	return ip.IsLoopback() || strings.EqualFold(host, "localhost")
}

// A door decides who may come in.
//
// A web page can send requests to loopback. It cannot set or remove Origin and Sec-Fetch-Site, so
// nothing with either is forwarded. A page whose own name has been pointed at loopback (DNS rebinding)
// sends neither with a GET, and could read the answer. Its Host gives it away, and so does its lack of a
// token.
type door struct{ token string }

// admit takes own for a request that only reads the status or the metrics.
func (d *door) admit(r *http.Request, own bool) *refusal {
	fromBrowser := r.Header["Origin"] != nil || r.Header["Sec-Fetch-Site"] != nil
	switch {
	case fromBrowser && !own:
		return refuse(http.StatusForbidden, "a browser's requests are not forwarded; the status page is at /retrywise/")
	case d.token == "" && !isLoopback(r.Host):
		return refuse(http.StatusForbidden, "with no token set, the host must be localhost or a loopback address")
	case d.token == "", d.matches(r.Header.Get(tokenHeader)), d.keyHeader(r) != "", d.matches(r.URL.Query().Get(keyParameter)):
		return nil
	}
	// A browser repeats a password by itself, so that opens only what spends nothing.
	if _, password, _ := r.BasicAuth(); own && d.matches(password) {
		return nil
	}
	return refuse(http.StatusUnauthorized, "the token is missing or wrong; send it as the API key, or in %s", tokenHeader)
}

func (d *door) matches(given string) bool {
	return d.token != "" && subtle.ConstantTimeCompare([]byte(given), []byte(d.token)) == 1
}

// keyHeader returns the header in which r has the token in place of a key, or "".
func (d *door) keyHeader(r *http.Request) string {
	for _, name := range keyHeaders {
		if d.isIn(r.Header.Get(name)) {
			return name
		}
	}
	return ""
}

func (d *door) isIn(value string) bool {
	if scheme, rest, _ := strings.Cut(value, " "); strings.EqualFold(scheme, "Bearer") {
		value = rest
	}
	return d.matches(value)
}

// A connectionLimit refuses the connections past the most that may be open.
type connectionLimit struct {
	most int64
	open atomic.Int64
}

type surplusKey struct{}

// surplusLife is how long a connection past the limit has to ask, and to be told why it is refused.
const surplusLife = time.Second

func (l *connectionLimit) opened(ctx context.Context, c net.Conn) context.Context {
	if l.open.Add(1) <= l.most {
		return ctx
	}
	time.AfterFunc(surplusLife, func() { _ = c.Close() }) // it may be closed already
	return context.WithValue(ctx, surplusKey{}, true)
}

func (l *connectionLimit) changed(_ net.Conn, state http.ConnState) {
	if state == http.StateClosed || state == http.StateHijacked {
		l.open.Add(-1)
	}
}

func (l *connectionLimit) admit(r *http.Request) *refusal {
	if r.Context().Value(surplusKey{}) == nil {
		return nil
	}
	return refuse(http.StatusServiceUnavailable, "%d connections are open, which is serve.max_connections", l.most)
}

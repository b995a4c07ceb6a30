package gateway

import (
	"bytes"
	"cmp"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httputil"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/retrywise-go/retrywise/config"
	"github.com/retrywise-go/retrywise/internal/redact"
)

type upstream struct {
	config.Upstream
	proxy httputil.ReverseProxy
	// keys are all those that the gateway holds.
	keys []string
}

func newUpstream(c config.Upstream, rt http.RoundTripper, keys []string, log *slog.Logger) *upstream {
	u := &upstream{Upstream: c, keys: keys}
	u.proxy = httputil.ReverseProxy{
		Rewrite: u.rewrite, Transport: rt, BufferPool: &buffers,
		ModifyResponse: func(resp *http.Response) error {
			u.relocate(resp.Header, resp.Request.URL)
			return u.conceal(resp)
		},
		// The transport's own events say what went wrong. These errors may quote a URL, with its key.
		ErrorLog: slog.NewLogLogger(slog.DiscardHandler, slog.LevelWarn),
		ErrorHandler: func(w http.ResponseWriter, r *http.Request, _ error) {
			if r.Context().Err() == nil {
				log.Warn("retrywise could not relay a reply", "host", c.URL.Host)
			}
			refuse(http.StatusBadGateway, "the reply of %s could not be relayed", c.URL.Host).send(w, r, false)
		},
	}
	return u
}

// authorize takes the token and our own headers off r, and gives it the upstream's key if there is one.
func (u *upstream) authorize(r *http.Request, d *door) {
	// A client puts the token where its provider looks for a key.
	place := d.keyHeader(r)
	maps.DeleteFunc(r.Header, func(name string, values []string) bool {
		return strings.HasPrefix(name, "Retrywise-") || slices.ContainsFunc(values, d.isIn)
	})
	// The hop-by-hop headers that a client names are removed later, and must not include the key's.
	for _, name := range [...]string{"Connection", "Upgrade", "Http2-Settings", "Expect"} {
		r.Header.Del(name)
	}
	query := r.URL.Query()
	inQuery := slices.ContainsFunc(query[keyParameter], func(key string) bool { return u.APIKey != "" || d.matches(key) })
	if inQuery {
		query.Del(keyParameter)
		r.URL.RawQuery = query.Encode()
	}
	if u.APIKey == "" {
		return
	}
	for _, name := range keyHeaders {
		if r.Header[name] != nil {
			place = cmp.Or(place, name)
			delete(r.Header, name)
		}
	}
	if inQuery {
		place = cmp.Or(place, "X-Goog-Api-Key")
	}
	switch place {
	case "":
		formatOf(r).SetCredential(r.Header, u.APIKey)
	case "Authorization":
		r.Header.Set(place, "Bearer "+u.APIKey)
	default:
		r.Header.Set(place, u.APIKey)
	}
}

func (u *upstream) rewrite(r *httputil.ProxyRequest) {
	out := r.Out.URL
	trim := func(prefix string) {
		out.Path, out.RawPath = strings.TrimPrefix(out.Path, prefix), strings.TrimPrefix(out.RawPath, prefix)
	}
	trim(u.Path)
	// A base URL's "/v1" is sent once, whether the upstream has it, the client, or both.
	for _, shared := range [...]string{strings.TrimSuffix(u.URL.Path, "/"), "/" + path.Base(u.URL.Path)} {
		if strings.HasPrefix(out.Path, shared+"/") {
			trim(shared)
			break
		}
	}
	r.SetURL(u.URL)
}

// relocate keeps a client that follows a Location, from the reply to a request for from, on this upstream
// and behind the gateway. As it came, it would take the client's key to another upstream, or the token to
// the provider.
func (u *upstream) relocate(h http.Header, from *url.URL) {
	location := h.Get("Location")
	if location == "" {
		return
	}
	to, err := from.Parse(location)
	if err != nil {
		return // nor can the client follow it
	}
	if to.Scheme == u.URL.Scheme && strings.EqualFold(to.Host, u.URL.Host) && under(to.Path, strings.TrimSuffix(u.URL.Path, "/")) {
		to = &url.URL{Path: u.Path + to.Path, RawPath: u.Path + to.EscapedPath(), RawQuery: to.RawQuery}
	}
	h.Set("Location", to.String())
}

// maxErrorBody is as much of an error as is searched for keys, and passed on.
const maxErrorBody = 1 << 20

// conceal keeps the gateway's keys from a client, since providers quote a key that they refuse.
func (u *upstream) conceal(resp *http.Response) error {
	if len(u.keys) == 0 {
		return nil
	}
	maps.DeleteFunc(resp.Header, func(name string, values []string) bool {
		text := []byte(strings.Join(values, "\n"))
		return name == "Set-Cookie" || !bytes.Equal(redact.Secrets(text, u.keys), text)
	})
	if resp.StatusCode < http.StatusMultipleChoices || resp.Request.Method == http.MethodHead {
		return nil
	}
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxErrorBody))
	_ = resp.Body.Close() // it was only read
	body = redact.Secrets(body, u.keys)
	resp.Body, resp.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	resp.Header.Set("Content-Length", strconv.Itoa(len(body)))
	return err
}

// copyBuffer is a quarter of ReverseProxy's own. Each open stream holds one, and its events are small.
type copyBuffer [8 << 10]byte

type bufferPool struct{ pool sync.Pool }

var buffers = bufferPool{sync.Pool{New: func() any { return new(copyBuffer) }}}

func (p *bufferPool) Get() []byte  { return p.pool.Get().(*copyBuffer)[:] }
func (p *bufferPool) Put(b []byte) { p.pool.Put((*copyBuffer)(b)) }

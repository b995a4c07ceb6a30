package transport

import (
	"net/http"
	"strings"

	"github.com/retrywise-go/retrywise/internal/deliver"
	"github.com/retrywise-go/retrywise/policy"
)

// ForProxy returns t in the form that an httputil.ReverseProxy needs, whose clients are in other
// processes. It shares t's lanes and budget.
//
// Each stop is then a response in the request's format, which tells SDKs not to retry, and in whose
// error [policy.AsBlocker] finds the stop. It has the provider's status if there was one, 504 for a
// timeout and 502 for a broken connection. A budget gives 429 if it resets and otherwise 402, and a
// write in doubt gives 409. A stream that breaks ends in an error event of its own format. Its body
// fails after that, so that a client which ignores the event does not take the part for the whole.
func (t *Transport) ForProxy() http.RoundTripper { return proxied{t} }

type proxied struct{ *Transport }

func (p proxied) RoundTrip(req *http.Request) (*http.Response, error) {
	ctx := deliver.ByProxy(req.Context())
	if stated := deliver.StatedTimeout(req); stated > defaultFirstOutputTimeout {
		p.once.Do(p.init)
		if options, err := p.optionsOf(ctx); err == nil { // the transport reports an error
			ctx = With(ctx, Options{FirstOutputTimeout: options.allowing(stated).FirstOutputTimeout})
		}
	}
	req = req.WithContext(ctx)
	// Many clients accept Brotli, in which a reply could be neither judged nor counted.
	if req.Header["Accept-Encoding"] != nil && !strings.Contains(req.Header.Get("Authorization"), "accept-encoding") {
		req.Header = req.Header.Clone()
		req.Header.Del("Accept-Encoding")
	}
	resp, err := p.Transport.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	if _, streams := resp.Body.(*guard); streams { // the proxy then flushes each event, and has room for one of ours
		resp.ContentLength = -1
		resp.Header.Del("Content-Length")
	}
	return resp, nil
}

// lastWords returns what the client is sent before its stream fails with err.
func (g *guard) lastWords(err error) []byte {
	if b, stopped := policy.AsBlocker(err); stopped && deliver.Proxied(g.exchange.target.origin) {
		return g.events.ErrorEvent(deliver.ProxyStatus(b), b.Class, b.Error())
	}
	return g.events.Abort(err.Error())
}

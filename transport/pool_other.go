package transport

import (
	"net/http"
	"net/url"
	"path"
	"strings"

	"github.com/retrywise-go/retrywise/internal/loop"
	"github.com/retrywise-go/retrywise/internal/pool"
	"github.com/retrywise-go/retrywise/internal/wire"
)

// A pooledOther is a request to a pool's host that is no model call, but is about what a provider stores
// or does for an account. It goes to the holder of what it names. With none known it goes as it was written,
// and to each member in turn only if that key is refused or does not find the thing.
type pooledOther struct {
	*hostPool
	call *otherCall
	loop loop.Pool
	// stored is set if its reply shows stored things.
	stored bool

	targets map[int]*loop.Target
	// refusals keeps each error reply, since the one to return may not be the last.
	refusals map[*exchange]*http.Response
}

// join has a pool serve c, if there is one that may.
func (ps pools) join(c *otherCall, endpoint *wire.Endpoint) {
	if len(ps) == 0 {
		return
	}
	u := c.req.URL
	ids, stored := wire.StateIn(u)
	// Members' keys are for a provider's own work, and not for whatever else the host serves.
	if !stored && !endpoint.Listed() && !listsModels(c.req) {
		return
	}
	if c.body.whole {
		ids = append(ids, wire.References(c.body.data)...)
	}
	o := &pooledOther{call: c, stored: stored, targets: map[int]*loop.Target{}, refusals: map[*exchange]*http.Response{}}
	for _, p := range ps {
		if !namesHost(p.host, u) || p.unsignable(c.req) != nil {
			continue
		}
		if holder, known := p.Holder(ids); known {
			o.hostPool, o.loop.Call = p, pool.Call{Pool: p.Pool, Order: []int{holder}}
			break
		}
		if o.hostPool == nil || p.model == "" {
			o.hostPool, o.loop.Call = p, pool.Call{Pool: p.Pool, Order: append([]int{pool.Own}, p.places()...), Seeks: len(ids) > 0}
		}
	}
	if o.hostPool != nil {
		o.loop.Members, c.pooled, c.target.Pool = o, o, &o.loop
	}
}

// listsModels reports whether req asks which models there are, or about one.
func listsModels(req *http.Request) bool {
	dir, last := path.Split(req.URL.Path)
	return last == "models" || req.Method == http.MethodGet && path.Base(dir) == "models"
}

func (o *pooledOther) Rewinds() bool { return o.call.body.rewindable(o.call.origin) }

func (o *pooledOther) Member(i int) *loop.Target {
	if o.targets[i] == nil {
		t := o.call.target
		if m := o.member(i); m != nil && m.Base != nil {
			t.Host = m.Base.Host
		}
		t.Pool, o.targets[i] = nil, &t
	}
	return o.targets[i]
}

func (o *pooledOther) placeOf(target *loop.Target) int {
	for i, t := range o.targets {
		if t == target {
			return i
		}
	}
	return pool.Own
}

// MemberOf names the member for a receipt.
func (c *otherCall) MemberOf(t *loop.Target) string {
	if c.pooled == nil {
		return ""
	}
	return c.pooled.member(c.pooled.placeOf(t)).label()
}

// send makes an attempt on the member that is its target.
func (o *pooledOther) send(a *loop.Attempt) loop.Result {
	c, place := o.call, o.placeOf(a.Target)
	m := o.member(place)
	if m != nil {
		c.req = new(wire.Request).Readdress(c.origin, &m.Address)
	}
	r := c.try(a)
	c.req = c.origin
	x := r.Reply.(*exchange)
	if m != nil {
		r.Err, x.err = m.conceal(r.Err), m.conceal(x.err)
	}
	resp := x.resp
	if resp == nil {
		return r
	}
	var secrets []string
	if resp.Request = c.origin; m != nil {
		secrets = m.secrets
		m.disclose(resp.Header)
	}
	if resp.StatusCode >= 400 {
		concealBody(resp, secrets)
		o.refusals[x] = resp
	} else if resp.StatusCode < 300 {
		o.learn(resp, place)
	}
	return r
}

// learn notes the member as the holder of what its reply shows. What the request names is left out, since
// a path's segments also hold words such as "content".
func (o *pooledOther) learn(resp *http.Response, place int) {
	if !o.stored {
		return
	}
	if upload, err := url.Parse(resp.Header.Get("X-Goog-Upload-Url")); err == nil {
		ids, _ := wire.StateIn(upload)
		o.holdAll(ids, place)
	}
	content := path.Base(o.call.origin.URL.Path) == "content" // a file's own IDs are not the provider's
	if !content && strings.HasPrefix(resp.Header.Get("Content-Type"), "application/json") {
		o.holdAll(wire.Stored(peekAt(resp), true), place)
	}
}

// restore gives x its error reply back, if a later attempt has discarded it. o may be nil.
func (o *pooledOther) restore(x *exchange) {
	if o != nil && x.resp == nil {
		x.resp = o.refusals[x]
	}
}

package transport

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/retrywise-go/retrywise/internal/loop"
	"github.com/retrywise-go/retrywise/internal/pool"
	"github.com/retrywise-go/retrywise/internal/redact"
	"github.com/retrywise-go/retrywise/internal/wire"
	"github.com/retrywise-go/retrywise/internal/writes"
	"github.com/retrywise-go/retrywise/pace"
	"github.com/retrywise-go/retrywise/policy"
)

// A pooledCall is a model call's way to the members that serve in one target's place.
type pooledCall struct {
	*hostPool
	loop loop.Pool
	// own is the request's own address or a route, and refers holds the IDs of the state that it names.
	own    *modelTarget
	refers []string

	mu      sync.Mutex // the attempts of a race ask for targets at once
	targets []*memberTarget
	first   [1]*memberTarget // saves an allocation
}

// spread has the members of a pool serve in t's place, if its host has one.
func (t *modelTarget) spread(p *hostPool) {
	if p == nil {
		return
	}
	c := &pooledCall{hostPool: p, own: t, refers: t.call.info.References(t.body.data)}
	c.targets, t.Pool = c.first[:0], &c.loop
	c.loop = loop.Pool{Members: c, Call: pool.Call{Pool: p.Pool, Lanes: t.Lanes, Row: c.seats()}}
	if holder, known := p.Holder(c.refers); known {
		c.loop.Order = []int{holder}
	} else if len(c.refers) > 0 {
		c.loop.Order, c.loop.Seeks = c.searchOrder(), true
	}
}

// seats returns each member's for the call's model.
func (c *pooledCall) seats() []*pool.Seat {
	own, laneKey := c.own, c.own.call.transport.config.LaneKey
	if row := c.Row(own.Key); row != nil {
		return row
	}
	info, lanes := &own.call.info, make([]pace.Key, len(c.members))
	for i := range c.members {
		m := &c.members[i]
		req := info.Readdress(own.req, &m.Address)
		if lanes[i] = info.Lane(req, m.modelFor(own)); m.twin && lanes[i].Scope == "" {
			lanes[i].Scope = c.Name(i)
		}
		if laneKey != nil {
			lanes[i] = laneKey(req, lanes[i])
		}
	}
	row := c.Seats(lanes)
	if laneKey == nil { // or the lanes may differ from one request to the next
		c.Keep(own.Key, row)
	}
	return row
}

func (m *member) modelFor(own *modelTarget) string {
	if m.Model != "" {
		return m.Model
	}
	return own.Model
}

// searchOrder lists who may hold state of which the pool knows nothing. The request's own account is the
// likeliest, but if that is no member's it comes last, since its key may be only a placeholder.
func (c *pooledCall) searchOrder() []int {
	order := c.places()
	own := slices.IndexFunc(c.loop.Row, func(s *pool.Seat) bool { return s.Key == c.own.Key })
	if own < 0 {
		return append(order, pool.Own)
	}
	return slices.Insert(slices.Delete(order, own, own+1), 0, own)
}

// unsignable returns the stop for a request whose signature a member of p, which may be nil, would break.
func (p *hostPool) unsignable(req *http.Request) *policy.Blocker {
	if p == nil || p.keyed || !strings.HasPrefix(req.Header.Get("Authorization"), "AWS4-") {
		return nil
	}
	i := slices.IndexFunc(p.members, func(m member) bool { return !m.Keyed() && m.Address != wire.Address{} })
	if i < 0 {
		return nil
	}
	return &policy.Blocker{
		Stop: policy.StopTerminal, Op: "member " + p.Name(i), Reason: "cannot take a request that is signed for another address",
		Next: "give it an APIKey, or sign requests below the transport",
	}
}

func (c *pooledCall) Rewinds() bool { return c.own.body.whole }

func (c *pooledCall) Member(i int) *loop.Target {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, t := range c.targets {
		if t.place == i {
			return &t.Target
		}
	}
	t := c.address(i)
	c.targets = append(c.targets, t)
	return &t.Target
}

// A memberTarget addresses a model call to one member.
type memberTarget struct {
	modelTarget
	pooled *pooledCall
	place  int
	// member is nil for the request as it was written.
	member *member
}

func (c *pooledCall) address(i int) *memberTarget {
	own, info := c.own, &c.own.call.info
	t := &memberTarget{modelTarget: *own, pooled: c, place: i, member: c.member(i)}
	t.body.first = nil // the caller's own reader stays with own, which closes it
	if m := t.member; m != nil {
		t.req = info.Readdress(own.req, &m.Address)
		if m.modelFor(own) != own.Model {
			if t.body.whole {
				t.body.data = info.WithModel(own.body.data, m.Model)
			}
			t.aim(own.call, m.Model)
		}
		t.Host, t.Key = t.req.URL.Host, c.loop.Row[i].Key
	}
	t.Sender, t.Pool = t, nil
	return t
}

// asMember returns t as a member's target, or nil.
func (t *modelTarget) asMember() *memberTarget {
	m, _ := t.Sender.(*memberTarget)
	return m
}

// Identify knows the call by what its caller asked, whichever member has it.
func (t *memberTarget) Identify(effort loop.Effort) writes.Identity {
	return t.pooled.own.Identify(effort)
}

// MemberOf names the member for a receipt.
func (t *memberTarget) MemberOf(*loop.Target) string { return t.member.label() }

// label returns the member's name, or "" for nil, which is the request as it was written.
func (m *member) label() string {
	if m == nil {
		return ""
	}
	return m.name[0]
}

// Alias has a member with no price of its own billed as the model that it serves.
func (t *memberTarget) Alias() (host, model string) { return t.pooled.own.Host, t.pooled.own.Model }

func (t *memberTarget) Send(a *loop.Attempt) loop.Result {
	c := t.pooled
	if !t.body.whole { // it can be sent only once
		t.body.first, c.own.body.first = c.own.body.first, nil
	}
	r := t.modelTarget.Send(a)
	x := r.Reply.(*modelExchange)
	if !r.Failed() && x.resp != nil && x.resp.StatusCode/100 == 2 {
		c.holdAll(c.refers, t.place)
		t.learn(decoded(x.resp.Header, x.plain.unread))
	}
	if t.member == nil {
		return r
	}
	if a.Covered() && x.resp != nil && x.resp.StatusCode >= 400 {
		concealBody(x.resp, t.member.secrets)
	} else if r.Failed() {
		x.err = t.member.conceal(x.err)
		if r.Err = t.member.conceal(r.Err); r.Quote != nil {
			r.Quote.Message = string(redact.Secrets([]byte(r.Quote.Message), t.member.secrets))
		}
	}
	t.judgeMember(x, &r.Failure)
	return r
}

// judgeMember tells the pool what an attempt's failure, which may be none, says of its member.
func (t *memberTarget) judgeMember(x *modelExchange, f *policy.Failure) {
	c, a, now := t.pooled, x.attempt, time.Now()
	seat := c.loop.Row[t.place]
	// Providers answer for state that a key cannot see with a 403 or a 404.
	aboutState := len(c.refers) > 0 && f.Status != http.StatusUnauthorized
	switch {
	case a.Covered():
	case f.Class == "":
		seat.Answered(now.Sub(a.Start), now)
		c.Served(loop.PositionOf(a).Scope, t.place)
	case f.Silent, errors.Is(context.Cause(x.watchdog.ctx), loop.ErrOvertaken):
		seat.Silent(now.Sub(a.Start), now)
	case (f.Class == policy.Auth || f.NoModel) && !aboutState:
		seat.Refused(f, a.Start, now)
	}
}

// learn notes the member as the holder of what a reply, or an event of one, shows to be stored.
func (t *memberTarget) learn(reply []byte) {
	t.pooled.holdAll(wire.Stored(reply, t.call.info.Format.Stores()), t.place)
}

package llmtest

import (
	"cmp"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// cause is why a request is refused, in no provider's words.
type cause int

const (
	bareStatus cause = iota
	throttled
	neverFits // more tokens than a whole minute allows
	overloaded
	dailyQuota
	emptyBalance
	badKey
	invalid
	overflow
	blocked
)

// problem is a refusal before a vendor has put it into words.
type problem struct {
	cause   cause
	status  int    // for bareStatus
	message string // replaces the vendor's
	billed  int64

	wait       time.Duration // 0: no hint
	headerOnly bool          // the wait is told by Retry-After alone
	gauge      gauge         // the limit that was met; zero if it is not told
}

// wording is one row of a vendor's table of errors. In message, {key} and
// {model} stand for the request's.
type wording struct {
	status     int
	kind, code string
	message    string
}

// failure is a problem in a vendor's words.
type failure struct {
	problem
	wording wording
}

// usageField returns what the refusal was billed as a JSON field, if anything.
func (f failure) usageField(name string, report func(Usage) string) string {
	return field(f.billed > 0, name, report(Usage{Input: f.billed}))
}

// vendor holds what the formats of one provider share.
type vendor struct {
	causes map[cause]wording
	// kinds names a bare status. Any other is named as 400 or 500 is.
	kinds map[int]string
	// explain, if set, adds the limit and the wait to a rate limit's wording.
	explain func(*call, *failure)
	// body returns the error's JSON.
	body func(*call, failure) string
	// errorHeader, if set, amends an error reply's headers.
	errorHeader func(http.Header, failure)
	// limitHeader, if set, reports one limit.
	limitHeader func(http.Header, gauge, time.Time)
	// midnight is the zone in which a day's quota resets. Nil is UTC.
	midnight func() *time.Location
}

func (c *call) word(p problem) failure {
	v := c.endpoint.vendor
	w, ok := v.causes[p.cause]
	switch {
	case p.cause == bareStatus:
		kind := cmp.Or(v.kinds[p.status], v.kinds[p.status/100*100], v.kinds[http.StatusInternalServerError])
		w = wording{status: p.status, kind: kind, message: cmp.Or(http.StatusText(p.status), "The request failed") + "."}
	case !ok: // few vendors tell a request that can never fit from a throttle
		w = v.causes[throttled]
	}
	w.message = cmp.Or(p.message, strings.NewReplacer("{key}", c.Key, "{model}", c.Model).Replace(w.message))
	f := failure{p, w}
	if f.headerOnly {
		f.wait = 0
	}
	isLimit := p.cause == throttled || p.cause == neverFits || p.cause == dailyQuota
	if isLimit && v.explain != nil {
		v.explain(c, &f)
	}
	return f
}

// refuse returns an error reply.
func (p *Provider) refuse(c *call, pr problem) *reply {
	v, f := c.endpoint.vendor, c.word(pr)
	if f.wording.status == http.StatusOK && c.Stream {
		return p.errorStream(c, f)
	}
	h := jsonHeader()
	if pr.wait > 0 {
		h.Set("Retry-After", strconv.FormatInt(roundUp(pr.wait, time.Second), 10))
		if !pr.headerOnly && pr.wait%time.Second != 0 {
			h.Set("Retry-After-Ms", strconv.FormatInt(roundUp(pr.wait, time.Millisecond), 10))
		}
	}
	if v.errorHeader != nil {
		v.errorHeader(h, f)
	}
	return wholeReply(f.wording.status, h, v.body(c, f), p.config.RejectLatency)
}

// errorIn200 returns the fault's error under status 200, with no output before it.
func (p *Provider) errorIn200(c *call) *reply {
	if c.Stream {
		return p.errorStream(c, c.word(c.fault.problem))
	}
	rep := p.refuse(c, c.fault.problem)
	rep.status = http.StatusOK
	return rep
}

func (p *Provider) errorStream(c *call, f failure) *reply {
	s := c.newStream()
	c.answer = Answer{Text: DefaultText, Usage: c.billed} // only its opening events are sent
	c.endpoint.stream(c, s)
	s.failAfter(s.opening, c.endpoint.streamError(c, f))
	return s.reply(p.config.RejectLatency, p.config.Gap)
}

// roundUp returns how many units cover d.
func roundUp(d, unit time.Duration) int64 { return int64((d + unit - 1) / unit) }

// tryAgain returns a sentence with the wait, if there is one, as a Go duration.
func tryAgain(phrase string, wait time.Duration) string {
	if wait <= 0 {
		return ""
	}
	return fmt.Sprintf(" %s %v.", phrase, wholeMilliseconds(wait))
}

func wholeMilliseconds(d time.Duration) time.Duration {
	return time.Duration(roundUp(d, time.Millisecond)) * time.Millisecond
}

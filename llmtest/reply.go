package llmtest

import (
	"net/http"
	"strconv"
	"time"
)

// reply is the timetable of a response.
type reply struct {
	status  int // 0: the reply ends before its headers
	header  http.Header
	latency time.Duration // until the headers
	parts   []part
	end     ending
	// delivered records whether the whole answer went out.
	delivered func(bool)
}

// part is a piece of the body, due a delay after the piece before it.
type part struct {
	delay time.Duration
	data  string
	last  bool // of a whole answer
}

type ending int

const (
	clean ending = iota
	abort
	hang
)

func jsonHeader() http.Header { return http.Header{"Content-Type": {"application/json"}} }

func wholeReply(status int, h http.Header, body string, latency time.Duration) *reply {
	rep := &reply{status: status, header: http.Header{}, latency: latency, parts: []part{{data: body}}}
	for name, values := range h {
		rep.header[http.CanonicalHeaderKey(name)] = values
	}
	rep.header.Set("Content-Length", strconv.Itoa(len(body)))
	return rep
}

// deliver returns the reply that carries the call's answer, as damaged by its fault.
func (p *Provider) deliver(c *call) *reply {
	var rep *reply
	switch {
	case c.fault.effect == lostReply:
		return &reply{header: http.Header{}, latency: p.config.Latency, end: abort}
	case c.Stream:
		rep = p.deliverStream(c)
	default:
		rep = p.deliverPlain(c)
	}
	switch {
	case c.fault.effect == stall:
		rep.end = hang
	case c.fault.abort:
		rep.end = abort
	}
	return rep
}

func (p *Provider) deliverPlain(c *call) *reply {
	body, h := c.endpoint.plain(c), jsonHeader()
	if c.options.Background && c.replyID() != "" {
		body = c.unfinished()
	}
	if c.endpoint.header != nil {
		c.endpoint.header(c, h)
	}
	if c.fault.effect == malformed {
		return wholeReply(http.StatusOK, h, firstHalf(body), p.config.Latency)
	}
	rep := wholeReply(http.StatusOK, h, body, p.config.Latency+c.fault.delay)
	switch c.fault.effect {
	case cutBeforeOutput:
		rep.parts = nil
	case cutBetweenEvents, cutInsideEvent, cutThenDone, stall:
		rep.parts[0].data = firstHalf(body)
	default:
		rep.parts[0].last = true
		return rep
	}
	if !c.fault.abort { // with a length, a short body could not end cleanly
		rep.header.Del("Content-Length")
	}
	return rep
}

func (p *Provider) deliverStream(c *call) *reply {
	s := c.newStream()
	c.endpoint.stream(c, s)
	last := len(s.events) - 1
	switch c.fault.effect {
	case errorAfterOutput:
		f := c.word(c.fault.problem)
		f.billed = 0 // the answer is billed instead
		s.failAfter(s.begun, c.endpoint.streamError(c, f))
	case malformed:
		s.events[s.begun].data = firstHalf(s.events[s.begun].data)
	case noDone:
		s.done = ""
	}

	rep := s.reply(p.config.Latency, p.config.Gap)
	switch c.fault.effect {
	case errorAfterOutput, malformed:
	case cutBeforeOutput:
		rep.parts = rep.parts[:s.opening]
	case cutBetweenEvents, stall:
		rep.parts = rep.parts[:s.begun]
	case cutInsideEvent:
		rep.parts = rep.parts[:s.begun+1]
		rep.parts[s.begun].data = firstHalf(rep.parts[s.begun].data)
	case cutThenDone:
		rep.parts = rep.parts[:s.begun]
		if s.framing == &serverSentEvents {
			rep.parts = append(rep.parts, part{data: doneEvent})
		}
	default:
		rep.parts[s.opening].delay += c.fault.delay
		rep.parts[last].last = true
	}
	return rep
}

func firstHalf(s string) string { return s[:len(s)/2] }

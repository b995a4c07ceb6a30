package wire

import (
	"bytes"
	"errors"
	"io"

	"github.com/retrywise-go/retrywise/internal/bound"
	"github.com/retrywise-go/retrywise/internal/jsonscan"
)

// NextWithin is [Stream.Next] for an attempt that has a budget's plan, with next to wait for each event.
// It takes out what the plan has asked for, and fails with [bound.ErrCut] in place of the end of an
// answer that the budget has cut.
//
// Many callers stop at the finish reason. It is therefore held until the usage that follows it has
// come, which settles the attempt and shows whether the answer is whole.
func (s *Stream) NextWithin(p *bound.Plan, next func() (Event, error)) (Event, error) {
	var held []byte
	for {
		e, err := next()
		if err != nil && (held == nil || !errors.Is(err, io.EOF)) {
			return Event{}, err
		}
		if p.Stored && p.Reply == "" {
			p.Reply, _ = ReplyID(e.Raw)
		}
		if p.AskUsage {
			e.Raw = withoutUsage(e.Raw)
		}
		ending := err == nil && !s.closed && s.Answered()
		if ending && p.Adds() && len(held) < maxEvent {
			held = append(held, e.Raw...)
			continue
		}
		if held != nil { // after an io.EOF, the next call returns that again
			e.Raw, e.Output = append(held, e.Raw...), true
		}
		return e, s.cutBy(p)
	}
}

func (s *Stream) cutBy(p *bound.Plan) error {
	reply := s.Reply()
	if !reply.HasUsage {
		reply.Usage.Output = 0
	}
	switch {
	case s.complete && p.Cuts(reply.Capped, reply.Usage.Output):
		return bound.ErrCut
	case !s.complete && p.Overrun(reply.Delivered):
		return bound.ErrCut
	}
	return nil
}

// withoutUsage returns a chunk as it would be had its usage not been asked for. That is nothing, for
// one that has only the usage.
func withoutUsage(raw []byte) []byte {
	start, end := bytes.IndexByte(raw, '{'), bytes.LastIndexByte(raw, '}')+1
	if start < 0 || end < start || !bytes.Contains(raw[:start], []byte("data:")) {
		return raw
	}
	doc := raw[start:end]
	switch usage := jsonscan.Get(doc, "usage"); {
	case string(usage) == "null":
		return bytes.Replace(raw, []byte(`,"usage":null`), nil, 1)
	case usage != nil && !jsonscan.Filled(jsonscan.Get(doc, "choices")):
		return nil
	}
	return raw
}

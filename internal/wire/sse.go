package wire

import (
	"bytes"
	"slices"
	"strings"

	"github.com/retrywise-go/retrywise/internal/jsonscan"
)

// jsonEventPrefixes begin the names of the events whose data must be JSON, as must that of an event
// with no name. Any other event may hold anything.
var jsonEventPrefixes = []string{"message", "content_block_", "response.", "interaction.", "step."}

// An sseEvent is the fields of one server-sent event.
type sseEvent struct {
	name, data []byte
	dataLines  int
	// joined is the storage for data that spans several lines.
	joined []byte
	// stray is set by a line that is neither a known field nor a comment. Clients ignore those.
	stray bool
}

// add reads one line, without its line end.
func (e *sseEvent) add(line []byte) {
	if value, ok := bytes.CutPrefix(line, []byte("data:")); ok {
		e.addData(value)
		return
	}
	name, value, _ := bytes.Cut(line, []byte(":"))
	switch string(name) {
	case "event":
		e.name = bytes.TrimSpace(value)
	case "error": // llama.cpp
		e.name = name
		e.addData(value)
	case "", "data", "id", "retry":
	default:
		e.stray = true
	}
}

func (e *sseEvent) addData(value []byte) {
	if e.dataLines++; e.dataLines == 1 {
		e.data = value
		return
	}
	if e.dataLines == 2 {
		e.joined = append(e.joined, e.data...)
	}
	e.joined = append(append(e.joined, '\n'), value...)
	e.data = e.joined
}

func (e *sseEvent) parse(frame []byte) {
	*e = sseEvent{joined: e.joined[:0]}
	for len(frame) > 0 {
		n := lineSize(frame)
		if n > 0 {
			e.add(frame[:n])
		}
		frame = frame[min(n+1, len(frame)):]
	}
	e.data = bytes.TrimSpace(e.data)
}

func (e *sseEvent) isDone() bool { return bytes.HasPrefix(e.data, []byte("[DONE]")) }

func (e *sseEvent) wantsJSON() bool {
	return len(e.name) == 0 || slices.ContainsFunc(jsonEventPrefixes, func(prefix string) bool {
		return bytes.HasPrefix(e.name, []byte(prefix))
	})
}

// lineSize returns the length of b's first line without its end, which is LF, CRLF or CR. It looks
// at b in short steps, so that a line end which b lacks costs no more than the line is long.
func lineSize(b []byte) int {
	const step = 512
	for from := 0; from < len(b); from += step {
		part := b[from:min(from+step, len(b))]
		feed := bytes.IndexByte(part, '\n')
		if feed >= 0 {
			part = part[:feed]
		}
		if n := bytes.IndexByte(part, '\r'); n >= 0 {
			return from + n
		} else if feed >= 0 {
			return from + feed
		}
	}
	return len(b)
}

// opensEvent reports whether line is one of the fields that an event is made of.
func opensEvent(line []byte) bool {
	switch name, _, _ := bytes.Cut(line, []byte(":")); string(name) {
	case "data", "event", "id", "retry", "error":
		return true
	}
	return false
}

// findBlankLine finds the end of a server-sent event.
func (f *framer) findBlankLine(pending []byte) {
	for {
		f.scanned += lineSize(pending[f.scanned:])
		ending := lineEndSize(pending[f.scanned:])
		if ending == 0 && f.scanned < len(pending) && bytes.HasSuffix(pending[:f.scanned], []byte("\r")) {
			ending = 1 // after one lone CR, there is no LF to wait for
		}
		if ending == 0 {
			return
		}
		f.loneCR = f.loneCR || ending == 1 && pending[f.scanned] == '\r'
		start, end := f.lineStart, f.scanned+ending
		line, blank := pending[start:f.scanned], lineEndSize(pending[end:])
		f.scanned, f.lineStart = end, end
		switch {
		case len(line) == 0:
			f.size = end
		case start == f.lead && !opensEvent(line): // A keep-alive need not be followed by a blank line.
			f.size = end + blank
		case f.startsAnotherEvent(pending, start, line):
			f.size = start
		case blank > 0:
			f.size = end + blank
		default:
			continue
		}
		f.loneCR = f.loneCR || pending[f.size-1] == '\r'
		return
	}
}

// feedLines turns each lone CR of an event into LF. The standard allows either, but a client that
// knows only LF would read such a stream as an empty answer.
func feedLines(event []byte) {
	for i, c := range event {
		if c == '\r' && lineEndSize(event[i:]) != 2 {
			event[i] = '\n'
		}
	}
}

// startsAnotherEvent reports whether line, at pending[start], follows an event whose data is
// already a whole document. Some servers leave out the blank line, and most clients do not mind.
func (f *framer) startsAnotherEvent(pending []byte, start int, line []byte) bool {
	isData := bytes.HasPrefix(line, []byte("data:"))
	if !f.hasData || f.multiline {
		f.hasData = f.hasData || isData
		return false
	}
	if !isData || len(bytes.TrimSpace(line)) == len("data:") {
		return false
	}
	f.multiline = true
	f.sse.parse(pending[f.lead:start])
	return jsonscan.Check(f.sse.data) == jsonscan.Valid
}

func (f *framer) finishEvent(pending []byte) {
	last := pending[f.lineStart:]
	if f.startsAnotherEvent(pending, f.lineStart, last) {
		f.size = f.lineStart
		return
	}
	e := &f.sse
	e.parse(pending[f.lead:])
	switch {
	case e.isDone(), string(e.name) == "error" && len(e.data) > 0, pending[f.lead] == ':':
	case e.stray && len(e.data) == 0 && !startsField(last):
	case len(last) > 0 && startsField(last), jsonscan.Check(e.data) != jsonscan.Valid:
		f.kind = cutFrame
	}
}

// startsField reports whether line may be the name of a field that was cut off.
func startsField(line []byte) bool {
	return slices.ContainsFunc([]string{"data", "event", "id"}, func(name string) bool {
		return strings.HasPrefix(name, string(line))
	})
}

// serverSent reads one server-sent event.
func (s *Stream) serverSent(raw []byte) error {
	e := &s.framer.sse
	e.parse(raw[s.framer.lead:])
	s.sawText = s.sawText || e.stray
	switch {
	case string(e.name) == "error":
		return &Failed{Body: bytes.Clone(raw)}
	case len(e.data) == 0:
		return nil
	case e.isDone():
		return s.sentinel()
	case (!e.wantsJSON() || s.ignoresEvent(e)) && jsonscan.Check(e.data) != jsonscan.Valid:
		return nil
	}
	err := s.document(e.data, raw, true)
	if err != nil && !e.wantsJSON() && !namesFailure(e.name) {
		return nil // what reads as an error in an event of an unknown type is that event's own affair
	}
	return err
}

// ignoresEvent reports whether the format's clients pass over e unread, as Anthropic's do an event
// with no name.
func (s *Stream) ignoresEvent(e *sseEvent) bool {
	return s.reader.format == Anthropic && len(e.name) == 0 && e.data[0] != '{'
}

func namesFailure(event []byte) bool {
	return bytes.Contains(event, []byte("error")) || bytes.Contains(event, []byte("fail"))
}

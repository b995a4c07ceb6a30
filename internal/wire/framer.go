package wire

import (
	"bytes"

	"github.com/retrywise-go/retrywise/internal/jsonscan"
)

type frameKind uint8

const (
	unknownFrame frameKind = iota
	paddingFrame
	sseFrame
	jsonFrame
	arrayEndFrame
	awsFrame
	badFrame
	cutFrame
)

// A framer finds where each event ends. It looks at each frame afresh, because Google sends bare
// JSON in the middle of server-sent events. Its search resumes where it stopped, so the work is
// linear however the bytes arrive.
type framer struct {
	// byLine is set for NDJSON, where an event is not whole without its line end.
	byLine bool

	begun    bool // something other than padding has been seen
	binary   bool
	inArray  bool
	needsSep bool // an element of the array has ended, and no comma has followed

	frameState
	sse sseEvent
}

// frameState is the progress through one frame.
type frameState struct {
	kind    frameKind
	size    int // of the frame, once it is whole
	lead    int // bytes of padding before its content
	scanned int

	lineStart int
	hasData   bool
	loneCR    bool

	depth     int
	inString  bool
	multiline bool
}

// next forgets the frame that was found.
func (f *framer) next() {
	f.frameState = frameState{}
}

// find reports whether pending begins with a whole frame. Until it does, each call must pass the
// same bytes or more.
func (f *framer) find(pending []byte) bool {
	if f.kind == unknownFrame {
		f.sniff(pending)
	}
	if f.size == 0 {
		switch f.kind {
		case sseFrame:
			f.findBlankLine(pending)
		case jsonFrame:
			f.findObjectEnd(pending)
		case awsFrame:
			f.findFrameEnd(pending)
		}
	}
	return f.size > 0
}

// sniff tells the kind of frame from its first bytes.
func (f *framer) sniff(pending []byte) {
	if len(pending) == 0 {
		return
	}
	if f.binary || !f.begun && startsFrame(pending[:1]) {
		f.kind, f.binary, f.begun = awsFrame, true, true
		return
	}
	if !f.begun && f.lead == 0 && pending[0] == byteOrderMark[0] {
		if len(pending) < len(byteOrderMark) {
			return
		}
		f.lead = len(pending) - len(bytes.TrimPrefix(pending, byteOrderMark))
	}
	for ; f.lead < len(pending); f.lead++ {
		switch c := pending[f.lead]; {
		case c == '\n' && !f.inArray:
			f.kind, f.size = paddingFrame, f.lead+1
		case c == ' ', c == '\t', c == '\r', c == '\n':
			continue
		case c == '[' && !f.begun:
			f.begun, f.inArray = true, true
			continue
		case c == ',' && f.needsSep:
			f.needsSep = false
			continue
		case c == ']' && f.inArray:
			f.kind, f.size, f.inArray = arrayEndFrame, f.lead+1, false
		case c == '{' && !f.needsSep:
			f.kind, f.begun, f.needsSep = jsonFrame, true, f.inArray
		case !f.inArray:
			f.kind, f.begun = sseFrame, true
		default:
			f.kind, f.size = badFrame, f.lead+1
		}
		f.scanned, f.lineStart = f.lead, f.lead
		return
	}
}

// findObjectEnd finds the end of a JSON object, without checking it.
func (f *framer) findObjectEnd(pending []byte) {
	if f.byLine && !f.multiline && !f.inArray {
		n := bytes.IndexByte(pending[f.scanned:], '\n')
		if n < 0 {
			f.scanned = len(pending)
			return
		}
		end := f.scanned + n + 1
		if string(bytes.TrimSpace(pending[f.lead:end])) != "{" {
			f.size = end
			return
		}
		f.multiline, f.scanned = true, f.lead
	}
	i, depth, inString := f.scanned, f.depth, f.inString
	for ; i < len(pending); i++ {
		switch c := pending[i]; {
		case !structural[c]:
		case c == '"':
			inString = !inString
		case inString && c == '\\':
			i++
		case inString && c == '\n':
			f.kind, f.size = badFrame, i+1
			return
		case inString:
		case c == '{':
			depth++
		case c == '}':
			if depth--; depth == 0 {
				f.size = i + 1 + lineEndSize(pending[i+1:])
				return
			}
		}
	}
	f.scanned, f.depth, f.inString = i, depth, inString
}

var structural = [256]bool{'"': true, '\\': true, '\n': true, '{': true, '}': true}

// finish takes pending, which the body ended with, as a frame without its terminator. Its kind
// becomes cutFrame if its content is incomplete too.
func (f *framer) finish(pending []byte) {
	f.size = len(pending)
	switch f.kind {
	case unknownFrame:
		f.kind = paddingFrame
	case sseFrame:
		f.finishEvent(pending)
	case jsonFrame:
		if jsonscan.Check(pending[f.lead:]) == jsonscan.Short {
			f.kind = cutFrame
		}
	default:
		f.kind = cutFrame
	}
}

// lineEndSize returns the length of the line end that b begins with, or 0. A CR that b ends with is
// not one yet, since LF may follow.
func lineEndSize(b []byte) int {
	switch {
	case len(b) > 0 && b[0] == '\n':
		return 1
	case len(b) > 1 && b[0] == '\r' && b[1] == '\n':
		return 2
	case len(b) > 1 && b[0] == '\r':
		return 1
	}
	return 0
}

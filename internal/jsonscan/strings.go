package jsonscan

import (
	"bytes"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

// Strings iterates over all the strings of a document, however deep, in one pass that does not check
// its structure. From a string that is cut or malformed on, the rest counts as one string.
type Strings struct {
	// Text is the current string, decoded. It is valid until the next call of Next.
	Text []byte

	doc, decoded []byte
	// The current string's quotes are doc[start] and doc[end-1], and so for the one before it.
	start, end, lastStart, lastEnd int
	whole                          bool
}

// StringsOf returns an iterator over doc. A doc that is not an object or an array is one string.
func StringsOf(doc []byte) Strings {
	c := at(doc, skipSpace(doc, 0))
	return Strings{doc: doc, whole: c != '{' && c != '['}
}

// Next moves to the next string, and reports whether there is one.
func (s *Strings) Next() bool {
	doc, start := s.doc, s.end
	if s.whole {
		s.Text, s.end = doc[start:], len(doc)
		return len(s.Text) > 0
	}
	for start < len(doc) && doc[start] != '"' {
		start++
	}
	if start == len(doc) {
		return false
	}
	end, escaped := stringEnd(doc, start)
	if end < 0 {
		s.Text, end, escaped = doc[start+1:], len(doc), true
	} else {
		s.Text = doc[start+1 : end-1]
	}
	s.lastStart, s.lastEnd, s.start, s.end = s.start, s.end, start, end
	if escaped {
		s.decoded = appendDecoded(s.decoded[:0], s.Text)
		s.Text = s.decoded
	}
	return true
}

// IsName reports whether the current string names a member.
func (s *Strings) IsName() bool { return at(s.doc, skipSpace(s.doc, s.end)) == ':' }

// Name returns the undecoded name of the member whose value the current string is, or nil.
func (s *Strings) Name() []byte {
	colon := skipSpace(s.doc, s.lastEnd)
	if s.lastEnd == 0 || at(s.doc, colon) != ':' || skipSpace(s.doc, colon+1) != s.start {
		return nil
	}
	return s.doc[s.lastStart+1 : s.lastEnd-1]
}

// appendDecoded does without encoding/json, which would take most of the time of a pass over a prompt.
func appendDecoded(out, raw []byte) []byte {
	for {
		n := bytes.IndexByte(raw, '\\')
		if n < 0 || n == len(raw)-1 {
			return append(out, raw...)
		}
		out, raw = append(out, raw[:n]...), raw[n:]
		r, size := readEscape(raw)
		if utf16.IsSurrogate(r) {
			low, _ := readEscape(raw[size:])
			if r = utf16.DecodeRune(r, low); r != utf8.RuneError {
				size *= 2
			}
		}
		out, raw = utf8.AppendRune(out, r), raw[size:]
	}
}

var escapes = [256]byte{'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t', '"': '"', '\\': '\\', '/': '/'}

// readEscape reads the escape that b starts with. It gives 0 if there is none.
func readEscape(b []byte) (r rune, size int) {
	const long = len(`\u0000`)
	if at(b, 0) != '\\' {
		return 0, 0
	}
	if at(b, 1) == 'u' && len(b) >= long {
		n, _ := strconv.ParseUint(string(b[2:long]), 16, 16) // a bad escape gives 0
		return rune(n), long
	}
	return rune(escapes[at(b, 1)]), 2
}

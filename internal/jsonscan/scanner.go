package jsonscan

// maxDepth is the deepest nesting that encoding/json accepts, and so that any client can read.
const maxDepth = 10000

// A Verdict says whether a document was well-formed.
type Verdict uint8

// The verdicts.
const (
	Valid   Verdict = iota
	Short           // well-formed as far as it goes, but it ends early
	Invalid         // not JSON
	More            // a whole value, followed by something else
)

// A Scanner checks one document in a single pass while its caller picks out values:
//
//	for ok := s.Object(); ok; ok = s.NextMember() {
//		// Look at s.Key, then consume the value with Value, Object or Array.
//	}
//
// After a fault every loop ends and every value is nil, so only [Scanner.End] needs checking.
type Scanner struct {
	// Key is the decoded name of the member that was reached last.
	Key []byte

	doc     []byte
	pos     int // never at white space
	depth   int
	verdict Verdict
}

// Check returns the verdict on doc.
func Check(doc []byte) Verdict {
	var s Scanner
	s.Reset(doc)
	s.Value()
	return s.End()
}

// Reset starts on a new document.
func (s *Scanner) Reset(doc []byte) { *s = Scanner{doc: doc, pos: skipSpace(doc, 0)} }

// End returns the verdict, once the document's value has been consumed.
func (s *Scanner) End() Verdict {
	if s.verdict == Valid && s.pos < len(s.doc) {
		return More
	}
	return s.verdict
}

// TooDeep reports whether the document is Invalid because it nests more than 10,000 levels deep.
func (s *Scanner) TooDeep() bool { return s.depth > maxDepth }

// Peek returns the first byte of the next value.
func (s *Scanner) Peek() byte { return at(s.doc, s.pos) }

// Empty reports whether the next value is null, [] or {}.
func (s *Scanner) Empty() bool {
	c := s.Peek()
	if c == '[' || c == '{' {
		return at(s.doc, skipSpace(s.doc, s.pos+1)) == closer(c)
	}
	return c == 'n'
}

// Value consumes the next value and returns it undecoded.
func (s *Scanner) Value() []byte {
	doc, start := s.doc, s.pos
	var end int
	switch at(doc, start) {
	case '"':
		end, _ = stringEnd(doc, start)
	case '{', '[':
		return s.composite()
	case 'n':
		end = wordEnd(doc, start, "null")
	case 't':
		end = wordEnd(doc, start, "true")
	case 'f':
		end = wordEnd(doc, start, "false")
	default:
		end = numberEnd(doc, start)
	}
	if end < 0 {
		s.fail(^end)
		return nil
	}
	s.pos = skipSpace(doc, end)
	return doc[start:end]
}

// Skip is [Scanner.Value] without a check of what is inside the value, which is far quicker for a long one.
func (s *Scanner) Skip() []byte {
	start, end := s.pos, -1
	switch s.Peek() {
	case '"':
		end = quoteEnd(s.doc, start)
	case '{', '[':
		end = closerEnd(s.doc, start+1)
	}
	if end < 0 {
		return s.Value()
	}
	s.pos = skipSpace(s.doc, end)
	return s.doc[start:end]
}

func (s *Scanner) composite() []byte {
	start := s.pos
	if s.Peek() == '{' {
		for ok := s.Object(); ok; ok = s.NextMember() {
			s.Value()
		}
	} else {
		for ok := s.Array(); ok; ok = s.NextElement() {
			s.Value()
		}
	}
	if s.verdict != Valid {
		return nil
	}
	end := s.pos
	for isSpace(s.doc[end-1]) {
		end--
	}
	return s.doc[start:end]
}

// Object enters the next value and reports whether it has a first member.
// A value that is not an object is consumed.
func (s *Scanner) Object() bool { return s.enter('{') && s.key(s.pos) }

// Array enters the next value and reports whether it has a first element.
// A value that is not an array is consumed.
func (s *Scanner) Array() bool { return s.enter('[') }

// NextMember moves to the next member, or leaves the object and reports false.
func (s *Scanner) NextMember() bool {
	if s.Peek() != ',' {
		return s.leave('}')
	}
	return s.key(s.pos + 1)
}

// NextElement moves to the next element, or leaves the array and reports false.
func (s *Scanner) NextElement() bool {
	if s.Peek() != ',' {
		return s.leave(']')
	}
	s.pos = skipSpace(s.doc, s.pos+1)
	return true
}

func closer(opener byte) byte { return opener + '}' - '{' }

func (s *Scanner) enter(opener byte) bool {
	if s.Peek() != opener {
		s.Value()
		return false
	}
	if s.depth++; s.depth > maxDepth {
		return s.fail(s.pos)
	}
	s.pos = skipSpace(s.doc, s.pos+1)
	return s.Peek() != closer(opener) || s.leave(closer(opener))
}

// leave and fail return false, which ends the caller's loop.
func (s *Scanner) leave(closer byte) bool {
	if s.Peek() != closer {
		return s.fail(s.pos)
	}
	s.depth--
	s.pos = skipSpace(s.doc, s.pos+1)
	return false
}

func (s *Scanner) fail(offset int) bool {
	if s.verdict == Valid {
		if s.verdict = Invalid; offset >= len(s.doc) {
			s.verdict = Short
		}
	}
	s.pos = len(s.doc)
	return false
}

func (s *Scanner) key(start int) bool {
	doc := s.doc
	if start = skipSpace(doc, start); at(doc, start) != '"' {
		return s.fail(start)
	}
	// Most names are plain, and have their colon straight after them.
	if end := plainEnd(doc, start+1); end < len(doc)-1 && string(doc[end:end+2]) == `":` {
		s.Key, s.pos = doc[start+1:end], skipSpace(doc, end+2)
		return true
	}
	end, escaped := stringEnd(doc, start)
	if end < 0 {
		return s.fail(^end)
	}
	if s.Key = doc[start+1 : end-1]; escaped {
		s.Key = Text(doc[start:end])
	}
	if end = skipSpace(doc, end); at(doc, end) != ':' {
		return s.fail(end)
	}
	s.pos = skipSpace(doc, end+1)
	return true
}

package jsonscan

import (
	"bytes"
	"iter"
)

// Elements yields the undecoded elements of an array, and nothing for any other value. Like [Members],
// it checks as little as it can.
func Elements(array []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for i, before := skipSpace(array, 0), byte('['); at(array, i) == before; before = ',' {
			i = skipSpace(array, i+1)
			var end int
			if at(array, i) == '[' {
				end = closerEnd(array, i+1)
			} else {
				end = memberEnd(array, i)
			}
			if end <= i || !yield(array[i:end]) {
				return
			}
			i = skipSpace(array, end)
		}
	}
}

// Last returns the last element of an array, if that is an object or an array, and otherwise nil. It
// reads from the end, so the other elements cost nothing.
func Last(array []byte) []byte {
	if at(array, 0) != '[' {
		return nil
	}
	array = bytes.TrimSpace(array[1:max(1, len(array)-1)])
	for i, depth, quoted := len(array)-1, 0, false; i >= 0; i-- {
		switch c := array[i]; {
		case c == '"':
			quoted = quoted == isEscaped(array, i)
		case quoted:
		case c == '}' || c == ']':
			depth++
		case c == '{' || c == '[':
			if depth--; depth == 0 {
				return array[i:]
			}
		}
		if depth == 0 {
			break
		}
	}
	return nil
}

// Document returns the document that s was last given.
func (s *Scanner) Document() []byte { return s.doc }

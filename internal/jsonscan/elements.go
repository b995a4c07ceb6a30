package jsonscan

import "iter"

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

// Document returns the document that s was last given.
func (s *Scanner) Document() []byte { return s.doc }

// Package jsonscan reads JSON in place, without allocating.
//
// [Members] finds the members of a request, which may be megabytes long, and looks at as few bytes
// as it can. [Scanner] walks a reply, and checks every byte.
package jsonscan

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"slices"
)

// Members iterates over the members of one object. On well-formed JSON it finds what encoding/json
// does. On anything else it ends in linear time, and what it finds is unspecified.
type Members struct {
	// Key is the current member's decoded name, and Value its undecoded value.
	Key, Value []byte

	doc []byte
	end int // of Value in doc
}

// Object returns an iterator over doc, which has no members unless it is an object.
func Object(doc []byte) Members {
	for len(doc) > 0 && isSpace(doc[len(doc)-1]) {
		doc = doc[:len(doc)-1]
	}
	return Members{doc: doc}
}

// Next moves to the next member, and reports whether there is one.
func (m *Members) Next() bool {
	doc, before := m.doc, byte(',')
	if m.end == 0 {
		before = '{'
	}
	i := skipSpace(doc, m.end)
	if at(doc, i) != before {
		return false
	}
	if i = skipSpace(doc, i+1); at(doc, i) != '"' {
		return false
	}
	end, escaped := stringEnd(doc, i)
	if end < 0 {
		return false
	}
	if m.Key = doc[i+1 : end-1]; escaped {
		m.Key = Text(doc[i:end])
	}
	if i = skipSpace(doc, end); at(doc, i) != ':' {
		return false
	}
	i = skipSpace(doc, i+1)
	if end = memberEnd(doc, i); end <= i {
		return false
	}
	m.Value, m.end = doc[i:end], end
	return true
}

// End returns where the latest member ends, if nothing but the object's closing brace follows it. Otherwise
// it returns 0.
func (m *Members) End() int {
	if m.end == 0 || string(m.doc[skipSpace(m.doc, m.end):]) != "}" {
		return 0
	}
	return m.end
}

// Get returns the value of doc's last member named key, or nil.
func Get(doc []byte, key string) (value []byte) {
	for m := Object(doc); m.Next(); {
		if string(m.Key) == key {
			value = m.Value
		}
	}
	return value
}

// Set returns a copy of the object doc in which key, which needs no escaping, has the given value.
// Every other byte is kept. If doc is not an object, the result has that one member.
func Set(doc []byte, key string, value []byte) []byte {
	var out []byte
	copied := 0
	m := Object(doc)
	for m.Next() {
		if string(m.Key) == key {
			out = append(append(out, doc[copied:m.end-len(m.Value)]...), value...)
			copied = m.end
		}
	}
	switch {
	case copied > 0:
		return append(out, doc[copied:]...)
	case m.end > 0:
		return slices.Concat(doc[:m.end], []byte(`,"`+key+`":`), value, doc[m.end:])
	}
	return slices.Concat([]byte(`{"`+key+`":`), value, []byte("}"))
}

// memberEnd returns the end of the value at doc[i], a member of the object doc, or -1.
func memberEnd(doc []byte, i int) int {
	switch at(doc, i) {
	case '"':
		return quoteEnd(doc, i)
	case '[':
		return arrayEnd(doc, i)
	case '{':
		return closerEnd(doc, i+1)
	}
	for i < len(doc) && !followsValue(doc[i]) {
		i++
	}
	return i
}

// arrayEnd returns the end of the array at doc[start], a member of the object doc, or -1.
//
// A conversation is one long array, so this looks only at its closing brackets. The array's own is
// followed either by doc's last byte, or by a comma and members that run to doc's last byte. After
// a nested one, the enclosing value closes sooner. Where that test is unsure, or would cost more
// than reading the array, the array is read.
func arrayEnd(doc []byte, start int) int {
	const shortTail = 256
	for end := start; ; {
		n := bytes.IndexByte(doc[end:], ']')
		if n < 0 {
			return -1
		}
		end += n + 1
		i := skipSpace(doc, end)
		if i >= len(doc)-1 {
			return end
		}
		if doc[i] != ',' {
			continue
		}
		if i = skipSpace(doc, i+1); at(doc, i) != '"' {
			continue
		}
		closer := -1
		if next := at(doc, i+1); next != ':' && !followsValue(next) { // so this quote opens a string
			closer = closerEnd(doc[:min(len(doc), i+(i-start)+shortTail)], i)
		}
		switch closer {
		case -1:
			return closerEnd(doc, start+1)
		case len(doc):
			return end
		}
		end = closer - 1
	}
}

// closerEnd returns the end of the object or array that encloses doc[i], or -1.
// doc[i] must not be inside a string.
func closerEnd(doc []byte, i int) int {
	for depth := 1; i < len(doc); {
		switch doc[i] {
		case '"':
			// Most strings are short names, which end before a call would pay.
			if n := quoteInSixteen(doc, i+1); n < 16 && doc[i+n] != '\\' {
				i += n + 2
			} else if i = quoteEnd(doc, i); i < 0 {
				return -1
			}
			continue
		case '{', '[':
			depth++
		case '}', ']':
			if depth--; depth == 0 {
				return i + 1
			}
		}
		i++
	}
	return -1
}

// quoteEnd returns the end of the string at doc[start], or -1. It does not check the contents.
func quoteEnd(doc []byte, start int) int {
	for i := start + 1; ; i++ {
		if n := quoteInSixteen(doc, i); n < 16 { // quotes in code and JSON come close together
			i += n
		} else if n = bytes.IndexByte(doc[i:], '"'); n >= 0 {
			i += n
		} else {
			return -1
		}
		if !isEscaped(doc, i) {
			return i + 1
		}
	}
}

// quoteInSixteen returns the place of the first quote in the 16 bytes from doc[i], or 16 if there is no
// such quote or there are not so many bytes.
func quoteInSixteen(doc []byte, i int) int {
	const ones = 0x0101010101010101
	if len(doc)-i < 16 {
		return 16
	}
	a, b := binary.LittleEndian.Uint64(doc[i:])^(ones*'"'), binary.LittleEndian.Uint64(doc[i+8:])^(ones*'"')
	if found := (a - ones) &^ a & (ones * 0x80); found != 0 {
		return bits.TrailingZeros64(found) / 8
	}
	return 8 + bits.TrailingZeros64((b-ones)&^b&(ones*0x80))/8
}

// isEscaped reports whether an odd number of backslashes come just before doc[i].
func isEscaped(doc []byte, i int) (escaped bool) {
	for ; at(doc, i-1) == '\\'; i-- {
		escaped = !escaped
	}
	return escaped
}

func followsValue(c byte) bool { return c == ',' || c == '}' || c == ']' || isSpace(c) }

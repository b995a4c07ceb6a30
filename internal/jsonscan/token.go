package jsonscan

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"strconv"
)

// Text returns the decoded contents of a string value, or nil for any other value.
// It allocates only if the string has an escape.
func Text(value []byte) []byte {
	if len(value) < 2 || value[0] != '"' {
		return nil
	}
	if bytes.IndexByte(value, '\\') < 0 {
		return value[1 : len(value)-1]
	}
	if end, _ := stringEnd(value, 0); end != len(value) {
		return nil
	}
	return appendDecoded(make([]byte, 0, len(value)), value[1:len(value)-1])
}

// Number returns the value of a number, or of a string that holds one, as protobuf's JSON allows.
func Number(value []byte) (float64, bool) {
	if n, ok := smallCount(value); ok {
		return float64(n), true
	}
	if at(value, 0) == '"' {
		value = Text(value)
	}
	if c := at(value, 0); c != '-' && !isDigit(c) {
		return 0, false
	}
	f, err := strconv.ParseFloat(string(value), 64)
	return f, err == nil
}

// smallCount returns the value of a few digits, which is what nearly every number of ours is.
func smallCount(value []byte) (n int64, ok bool) {
	const exactDigits = 15
	for _, c := range value {
		if !isDigit(c) {
			return 0, false
		}
		n = n*10 + int64(c-'0')
	}
	return n, len(value) > 0 && len(value) <= exactDigits
}

// Filled reports whether value is something other than missing, null, false, 0, "", [] or {}.
func Filled(value []byte) bool {
	switch at(value, 0) {
	case 0, 'n', 'f':
		return false
	case '"':
		return len(value) > 2
	case '[', '{':
		return skipSpace(value, 1) < len(value)-1
	}
	return string(value) != "0"
}

// at returns doc[i], or 0 past the end.
func at(doc []byte, i int) byte {
	if uint(i) < uint(len(doc)) {
		return doc[i]
	}
	return 0
}

func isDigit(c byte) bool { return c-'0' < 10 }

func isHex(c byte) bool { return isDigit(c) || (c|0x20)-'a' < 6 }

func isSpace(c byte) bool { return c <= ' ' && (c == ' ' || c == '\n' || c == '\r' || c == '\t') }

func skipSpace(doc []byte, i int) int {
	for uint(i) < uint(len(doc)) && isSpace(doc[i]) {
		i++
	}
	return i
}

// The functions below check the token at doc[i] and return its end. For a bad token they return
// the complement (^) of the offset at which it went wrong.

// stringEnd also reports whether the string has an escape.
func stringEnd(doc []byte, i int) (end int, escaped bool) {
	for i++; ; {
		i = plainEnd(doc, i)
		switch c := at(doc, i); {
		case c == '"':
			return i + 1, escaped
		case c == '\\':
			if i, escaped = escapeEnd(doc, i), true; i < 0 {
				return i, escaped
			}
		case c < ' ':
			return ^i, escaped
		default:
			i++
		}
	}
}

// plainEnd skips bytes that need no care inside a string. It may stop early in doc's last seven.
func plainEnd(doc []byte, i int) int {
	for ; i <= len(doc)-8; i += 8 {
		if found := special(binary.LittleEndian.Uint64(doc[i : i+8])); found != 0 {
			return i + bits.TrailingZeros64(found)>>3
		}
	}
	return i
}

// special sets the high bit of the first of eight bytes that is a quote, a backslash or a control
// character. The bits of later bytes mean nothing.
func special(word uint64) uint64 {
	const ones = 0x0101010101010101
	// Flipping bit 1 turns a quote into a space, and leaves the control characters below it.
	low, backslash := word^(ones*2), word^(ones*'\\')
	return ((low - ones*'!') | (backslash - ones)) &^ word & (ones * 0x80)
}

func escapeEnd(doc []byte, i int) int {
	switch at(doc, i+1) {
	case '"', '\\', '/', 'b', 'f', 'n', 'r', 't':
		return i + 2
	case 'u':
		for j := i + 2; j < i+6; j++ {
			if !isHex(at(doc, j)) {
				return ^j
			}
		}
		return i + 6
	}
	return ^(i + 1)
}

func numberEnd(doc []byte, i int) int {
	if c := at(doc, i); '1' <= c && c <= '9' {
		if end := digitsEnd(doc, i); at(doc, end) == ',' || at(doc, end) == '}' {
			return end
		}
	}
	if at(doc, i) == '-' {
		i++
	}
	if at(doc, i) == '0' {
		i++
	} else {
		i = digitsEnd(doc, i)
	}
	if at(doc, i) == '.' {
		i = digitsEnd(doc, i+1)
	}
	if at(doc, i)|0x20 == 'e' {
		if c := at(doc, i+1); c == '+' || c == '-' {
			i++
		}
		i = digitsEnd(doc, i+1)
	}
	return i
}

func digitsEnd(doc []byte, start int) int {
	i := start
	for uint(i) < uint(len(doc)) && isDigit(doc[i]) {
		i++
	}
	if i == start {
		return ^i
	}
	return i
}

func wordEnd(doc []byte, i int, word string) int {
	for j := range len(word) {
		if at(doc, i+j) != word[j] {
			return ^(i + j)
		}
	}
	return i + len(word)
}

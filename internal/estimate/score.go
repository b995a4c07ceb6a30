package estimate

import (
	"bytes"
	"encoding/binary"
	"unicode/utf8"
)

// A sign is a sort of character that tells the kinds of text apart.
type sign uint8

const (
	codeSign sign = iota
	dataSign
	alphabetSign
	wideSign
	numSigns
)

// A score packs a weight and a count of each sign, so that one addition tallies them all.
type score uint64

const (
	weightBits = 20
	weightMask = 1<<weightBits - 1
	countBits  = 11
	// maxScored is how many characters a score has room for.
	maxScored = 1<<countBits - 1
)

func (s score) weight() int64 { return int64(s & weightMask) }

func (s score) count(of sign) int64 {
	return int64(s >> (weightBits + countBits*of) & (1<<countBits - 1))
}

// once returns the score of one sign and no weight.
func (of sign) once() score { return 1 << (weightBits + countBits*of) }

// A syntax gives the class of each byte.
type syntax [256]class

// In escapes, a byte stands for the character that it makes after a backslash.
var plainText, jsonSource, escapes syntax

func fillSyntaxes() {
	for c := range plainText {
		if plainText[c] = undecided; c < utf8.RuneSelf {
			plainText[c] = classOf(rune(c))
		}
	}
	jsonSource, escapes = plainText, plainText
	jsonSource['"'], jsonSource['\\'] = delimiter, undecided
	escapes['n'], escapes['r'], escapes['t'] = plainText['\n'], plainText['\r'], plainText['\t']
}

// weigh scores the characters that begin in text[from:to], given the class of the one before.
func (in *syntax) weigh(text []byte, from, to int, previous class) (sum score) {
	for i := from; i < to; {
		for ; i+4 <= to; i += 4 {
			four := text[i : i+4 : i+4]
			a, b, c, d := in[four[0]], in[four[1]], in[four[2]], in[four[3]]
			if a|b|c|d >= undecided {
				break
			}
			sum += *pair(previous, a) + *pair(a, b) + *pair(b, c) + *pair(c, d)
			previous = d
		}
		for ; i < to && in[text[i]] != undecided; i++ {
			sum += *pair(previous, in[text[i]])
			previous = in[text[i]]
		}
		var digraph uint16 // of the last two characters
		for i < to && in[text[i]] == undecided {
			// Code and JSON are full of short escapes, so these are spared the call.
			if text[i] == '\\' && i+1 < len(text) && text[i+1] != 'u' {
				next := escapes[text[i+1]]
				sum += *pair(previous, next)
				digraph, previous, i = 0, next, i+2
				continue
			}
			next, size := decode(text[i:])
			sum += *pair(previous, next) + score(corrections[digraph%maxDigraphs][next%undecided])
			digraph, previous, i = digraphs[previous%undecided][next%undecided], next, i+size
		}
	}
	return sum
}

// decode reads an escape or a character of several bytes. Malformed ones get some class or other.
func decode(text []byte) (c class, size int) {
	const hexEscape = len(`\u0000`)
	switch first := text[0]; {
	case first&0xE0 == 0xC0 && len(text) >= 2:
		return classOf(rune(first&0x1F)<<6 | rune(text[1]&0x3F)), 2
	case first&0xF0 == 0xE0 && len(text) >= 3:
		return classOf(rune(first&0xF)<<12 | rune(text[1]&0x3F)<<6 | rune(text[2]&0x3F)), 3
	case first != '\\' || len(text) < 2:
		r, size := utf8.DecodeRune(text)
		return classOf(r), size
	case text[1] != 'u' || len(text) < hexEscape:
		return escapes[text[1]], 2
	}
	var r rune
	for _, h := range text[2:hexEscape] {
		r = r<<4 | rune(h&0xF+h>>6*9)
	}
	if 0xD800 <= r && r < 0xDC00 { // The first half of a surrogate pair.
		return emoji, 2 * hexEscape
	}
	return classOf(r), hexEscape
}

// seek returns where the first character at or after text[from] begins, and the class before it.
func (in *syntax) seek(text []byte, from int) (start int, previous class) {
	if from == 0 {
		return 0, in[' ']
	}
	if from >= 8 && isPlain(binary.LittleEndian.Uint64(text[from-8:])) {
		return from, in[text[from-1]]
	}
	start = from - 1
	for start > max(from-utf8.UTFMax, 0) && !utf8.RuneStart(text[start]) {
		start--
	}
	for i := from - 1; i >= max(from-len(`\u0000`), 0) && in['\\'] == undecided; i-- {
		if text[i] != '\\' {
			continue
		}
		if endsInLoneBackslash(text[:i]) {
			i-- // This backslash is itself escaped.
		}
		if i >= from-2 || text[i+1] == 'u' {
			start = i
		}
		break
	}
	if previous = in[text[start]]; previous != undecided {
		return from, previous
	}
	previous, size := decode(text[start:])
	return max(start+size, from), previous
}

func endsInLoneBackslash(text []byte) bool {
	return bytes.HasSuffix(text, []byte(`\`)) && !bytes.HasSuffix(text, []byte(`\\`))
}

// isPlain reports whether eight bytes are all ASCII, and none is a backslash.
func isPlain(word uint64) bool {
	const ones = 0x0101010101010101
	return (word|((word^(ones*'\\'))-ones))&(ones*0x80) == 0
}

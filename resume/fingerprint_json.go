package resume

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/bits"
	"slices"
	"strconv"
	"sync"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/retrywise-go/retrywise/internal/jsonscan"
)

// A rewriter turns JSON into the canonical text of the value that it decodes to, without building that
// value: members sorted by their quoted names, the last of those that share one, and strings as
// strconv.Quote gives them.
type rewriter struct {
	jsonscan.Scanner
	out     []byte
	members []member // of the objects that are open
	scratch []byte
	tooDeep bool
}

// A member is where one stands in out.
type member struct{ start, colon, end int }

var rewriters = sync.Pool{New: func() any { return new(rewriter) }}

// largestPooled keeps one huge request from holding its memory for good.
const largestPooled = 4 << 20

var errNotJSON = errors.New("its MarshalJSON gives no JSON")

// rewrite passes the canonical form of a JSON text to use, which must not keep it. depth is the text's own.
// With first set, anything may follow its first value.
func rewrite(text []byte, depth int, first bool, use func([]byte)) error {
	w := rewriters.Get().(*rewriter)
	defer func() {
		if w.Reset(nil); cap(w.out) <= largestPooled {
			rewriters.Put(w)
		}
	}()
	w.Reset(text)
	w.out, w.tooDeep = slices.Grow(w.out[:0], len(text)), false
	w.value(depth)
	switch verdict := w.End(); {
	case verdict != jsonscan.Valid && (!first || verdict != jsonscan.More):
		return errNotJSON
	case w.tooDeep:
		return errTooDeep
	}
	use(w.out)
	return nil
}

func (w *rewriter) value(depth int) {
	const level = 2 // a decoded value is inside an interface, which counts too
	switch first := w.Peek(); {
	case depth > maxDepth:
		w.tooDeep = true
		w.Value()
	case first == '{':
		w.object(depth + level)
	case first == '[':
		w.out = append(w.out, '[')
		for ok := w.Array(); ok; ok = w.NextElement() {
			w.value(depth + level)
			w.out = append(w.out, ',')
		}
		w.out = append(w.out, ']')
	case first == '"':
		if text := w.Value(); text != nil {
			w.out = appendString(w.out, text[1:len(text)-1])
		}
	default:
		w.out = append(w.out, w.Value()...)
	}
}

func (w *rewriter) object(depth int) {
	w.out = append(w.out, '{')
	first, sorted := len(w.members), true
	for ok := w.Object(); ok; ok = w.NextMember() {
		m := member{start: len(w.out)}
		w.out = appendName(w.out, w.Key)
		m.colon, w.out = len(w.out), append(w.out, ':')
		w.value(depth)
		w.out = append(w.out, ',')
		m.end = len(w.out)
		sorted = sorted && (len(w.members) == first || w.compare(w.members[len(w.members)-1], m) < 0)
		w.members = append(w.members, m)
	}
	if !sorted {
		w.sort(w.members[first:])
	}
	w.members, w.out = w.members[:first], append(w.out, '}')
}

func (w *rewriter) compare(a, b member) int {
	return bytes.Compare(w.out[a.start:a.colon], w.out[b.start:b.colon])
}

// sort puts in order the members that out ends with.
func (w *rewriter) sort(members []member) {
	start := members[0].start
	slices.SortStableFunc(members, w.compare)
	w.scratch = w.scratch[:0]
	for i, m := range members {
		if i+1 == len(members) || w.compare(m, members[i+1]) != 0 {
			w.scratch = append(w.scratch, w.out[m.start:m.end]...)
		}
	}
	w.out = append(w.out[:start], w.scratch...)
}

// appendName quotes a member's name, which has been decoded but for bytes that are not UTF-8.
func appendName(b, name []byte) []byte {
	if plainPrefix(name) == len(name) {
		return append(append(append(b, '"'), name...), '"')
	}
	return strconv.AppendQuote(b, string(bytes.Runes(name)))
}

// appendString quotes the inside of a valid JSON string. Most of it is the same in Go.
func appendString(b, s []byte) []byte {
	b = append(b, '"')
	same := 0 // s[same:i] stands as it is
	for i := plainPrefix(s); i < len(s); i += plainPrefix(s[i:]) {
		r, size := rune(s[i]), 1
		switch {
		case r >= utf8.RuneSelf:
			if r, size = utf8.DecodeRune(s[i:]); size > 1 && isPrint(r) {
				i += size
				continue
			}
		case r != '\\':
		case s[i+1] == 'u':
			r, size = escapedRune(s[i:])
		case s[i+1] == '/':
			r, size = '/', 2
		default:
			i += 2
			continue
		}
		b = appendRune(append(b, s[same:i]...), r)
		i += size
		same = i
	}
	return append(append(b, s[same:]...), '"')
}

// escapedRune decodes the \u escape that s begins with, or the pair of them.
func escapedRune(s []byte) (r rune, size int) {
	const escape = len(`\u0000`)
	if r = hexRune(s[2:escape]); !utf16.IsSurrogate(r) {
		return r, escape
	}
	if bytes.HasPrefix(s[escape:], []byte(`\u`)) {
		if pair := utf16.DecodeRune(r, hexRune(s[escape+2:2*escape])); pair != utf8.RuneError {
			return pair, 2 * escape
		}
	}
	return utf8.RuneError, escape
}

func hexRune(digits []byte) (r rune) {
	for _, c := range digits {
		r = r<<4 | rune(c&0xF+c>>6*9) // a letter of either case has bit 6 set
	}
	return r
}

func appendRune(b []byte, r rune) []byte {
	if r != '"' && r != '\\' && isPrint(r) {
		return utf8.AppendRune(b, r)
	}
	var room [12]byte
	quoted := strconv.AppendQuote(room[:0], string(r))
	return append(b, quoted[1:len(quoted)-1]...)
}

// printable has a bit for each rune of the first plane. strconv.IsPrint searches its tables, which
// takes longer than all the rest for a text that is not in Latin letters.
var printable = sync.OnceValue(func() *[1 << 16 / 64]uint64 {
	table := new([1 << 16 / 64]uint64)
	for r := range rune(1 << 16) {
		if strconv.IsPrint(r) {
			table[r/64] |= 1 << (r % 64)
		}
	}
	return table
})

func isPrint(r rune) bool {
	if r <= 0xFF || r >= 1<<16 {
		return strconv.IsPrint(r)
	}
	return printable()[r/64]&(1<<(r%64)) != 0
}

// plainPrefix returns how many bytes s begins with that are printable ASCII, and no quote or backslash.
func plainPrefix(s []byte) (n int) {
	const ones = 0x0101010101010101
	for ; n+8 <= len(s); n += 8 {
		// Each term sets the high bit of one kind of byte. Only the first such bit means anything.
		word := binary.LittleEndian.Uint64(s[n:])
		high, controlOrQuote, backslash := word|(word+ones), word^(ones*2)-ones*'!', word^(ones*'\\')-ones
		if found := (high | controlOrQuote | backslash) & (ones * 0x80); found != 0 {
			return n + bits.TrailingZeros64(found)/8
		}
	}
	for n < len(s) && isPlain(s[n]) {
		n++
	}
	return n
}

func isPlain(c byte) bool { return c-' ' <= '~'-' ' && c != '"' && c != '\\' }

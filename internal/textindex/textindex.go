// Package textindex looks up many pieces of a long text in a short one, such as those of a prompt
// in an error, at a cost that does not grow with the short one.
package textindex

import (
	"math/bits"
	"strings"
)

const (
	// Run is the length of the pieces that [Index.FindRun] looks up.
	Run = 16
	// gram is the length of the pieces that the filter knows.
	gram = 4
	// maxSearches bounds how often [Index.Find] reads the whole text.
	maxSearches = 2048
)

// An Index is a text made ready for lookups. A filter of its shortest pieces answers nearly all of
// them, and the tables are built for the rest.
type Index struct {
	text   string
	filter []uint64
	shift  int
	// runs and found give the first position of a piece.
	runs, found map[string]int
}

// New returns an Index of text.
func New(text string) Index {
	const bitsPerGram, smallest = 16, 64
	size := bits.Len(uint(max(len(text), smallest) * bitsPerGram))
	x := Index{text: text, filter: make([]uint64, 1<<size/64), shift: 32 - size}
	for i := 0; i+gram <= len(text); i++ {
		bit := bitOf(&x, text, i)
		x.filter[bit/64] |= 1 << (bit % 64)
	}
	return x
}

func bitOf[T string | []byte](x *Index, s T, i int) uint32 {
	const scatter = 2654435761 // 2³² over the golden ratio
	s = s[i : i+gram]
	return (uint32(s[0]) | uint32(s[1])<<8 | uint32(s[2])<<16 | uint32(s[3])<<24) * scatter >> x.shift
}

// lastAbsent returns the position of the last gram of s that is not in the text, or -1.
func lastAbsent[T string | []byte](x *Index, s T) int {
	for i := len(s) - gram; i >= 0; i-- {
		if bit := bitOf(x, s, i); x.filter[bit/64]&(1<<(bit%64)) == 0 {
			return i
		}
	}
	return -1
}

// MayHold is false only if s is not in the text.
func MayHold[T string | []byte](x *Index, s T) bool { return lastAbsent(x, s) < 0 }

// Find returns the first position of s in the text, or -1. After very many near misses it stops
// searching, and known is then false.
func (x *Index) Find(s []byte) (at int, known bool) {
	if !MayHold(x, s) {
		return -1, true
	}
	if at, ok := x.found[string(s)]; ok {
		return at, true
	}
	if len(x.found) == maxSearches {
		return -1, false
	}
	if x.found == nil {
		x.found = map[string]int{}
	}
	at = strings.Index(x.text, string(s))
	x.found[string(s)] = at
	return at, true
}

// FindRun returns the first position in s of Run bytes that the text has too, and their first
// position in the text. Both are -1 if there are none.
func (x *Index) FindRun(s []byte) (inS, inText int) {
	for i := 0; i+Run <= len(s); i++ {
		if skip := lastAbsent(x, s[i:i+Run]); skip >= 0 {
			i += skip
			continue
		}
		if x.runs == nil {
			x.runs = make(map[string]int, len(x.text))
			for at := len(x.text) - Run; at >= 0; at-- {
				x.runs[x.text[at:at+Run]] = at
			}
		}
		if at, ok := x.runs[string(s[i:i+Run])]; ok {
			return i, at
		}
	}
	return -1, -1
}

package estimate

import (
	"strings"
	"unicode/utf8"
)

//go:generate go -C ../../conformance run ./fitestimate ../internal/estimate/weights.go

// Each weight in weights.go says what a character adds after the one before it. A row is for the
// first of the two, and a column, in the order of the rows, for the second.
//
//   - asciiGrid, russianGrid and chineseGrid weigh the pairs within one script.
//   - russianDigraphs has more rows for the small letters of russianGrid. Each applies after its
//     two members in turn, which tells common words, that are single tokens, from rare ones.
//   - familyWeights is for the pairs that no grid holds.

// unit is the weight of one token.
const unit = 100

// A grid weighs the pairs within one script. Each row makes a class of its members.
type grid []struct {
	tenths  string // of a token, as a digit in base 36 for each column
	members string
}

// rowLength has room for the class of any character. It is no power of two, so that the rows of
// scores spread over the processor's cache.
const rowLength = 136

// scores has room for any two bytes, which spares its readers a bounds check.
var scores [256 * (rowLength + 1)]score

// pair returns the score of a character of class b after one of class a.
func pair(a, b class) *score { return &scores[uint(a)*rowLength+uint(b)] }

// maxDigraphs is a power of two, so that a remainder spares the readers of corrections a bounds check.
const maxDigraphs = 1024

// digraphs[a][b] is the row of corrections for the character after classes a and b.
var digraphs [undecided][undecided]uint16

// corrections holds what a digraph adds to the weight of the next character, or takes from it. Its
// first row is all zeros, for the pairs that are no digraph.
var corrections [maxDigraphs][undecided]int16

var grids = []grid{asciiGrid, russianGrid, chineseGrid}

// init unfolds the weights into the tables that are read for each character.
func init() {
	traits := listClasses()
	for a, first := range traits {
		for b, second := range traits {
			s := score(familyWeights[first.family][second.family])
			// The colons and braces next to a delimiter are no sign of code.
			if first.family != delimiter {
				s += second.sign
			}
			*pair(class(a), class(b)) = s
		}
	}
	for _, g := range grids {
		for i, row := range g {
			g.refine(listed[g.member(i)], row.tenths)
		}
	}
	russianGrid.correct(russianDigraphs)
	fillSyntaxes()
}

// A trait is what the members of a class have in common.
type trait struct {
	family class
	sign   score
}

// listClasses fills listed, and returns the trait of each class.
func listClasses() (traits []trait) {
	for family := range numFamilies {
		traits = append(traits, trait{family, signOf(family, 0)})
	}
	for _, g := range grids {
		for i, row := range g {
			first := g.member(i)
			if listed[first] != 0 { // The space is in every grid.
				continue
			}
			for _, r := range row.members {
				listed[r] = class(len(traits))
			}
			family := familyOf(first)
			if family == rare {
				family = wide
			}
			traits = append(traits, trait{family, signOf(family, first)})
		}
	}
	return traits
}

// signOf returns what a member of a family adds to the counts of signs.
func signOf(family class, member rune) score {
	switch {
	case family == digit, member == '"':
		return dataSign.once()
	case family == punctuation && !strings.ContainsRune(".,-!?'", member):
		return codeSign.once()
	case family == alphabet, family == abugida:
		return alphabetSign.once()
	case family == wide, family == rare:
		return wideSign.once()
	}
	return 0
}

// correct fills digraphs and corrections from more rows for the first columns of g.
func (g grid) correct(more grid) {
	for i, row := range more {
		members := []rune(row.members)
		a, b := listed[members[0]], listed[members[1]]
		digraphs[a][b] = uint16(1 + i)
		for column, digit := range []byte(row.tenths) {
			next := listed[g.member(column)]
			corrections[1+i][next] = int16(weightOf(digit) - pair(b, next).weight())
		}
	}
}

// refine sets what each column of g weighs after the given class.
func (g grid) refine(after class, tenths string) {
	for column, digit := range []byte(tenths) {
		s := pair(after, listed[g.member(column)])
		*s = *s&^weightMask | score(weightOf(digit))
	}
}

// weightOf reads a number of tenths of a token from a digit in base 36.
func weightOf(digit byte) int64 {
	if digit >= 'a' {
		return int64(digit-'a'+10) * unit / 10
	}
	return int64(digit-'0') * unit / 10
}

// member returns a character that stands for a row.
func (g grid) member(row int) rune {
	r, _ := utf8.DecodeRuneInString(g[row].members)
	return r
}

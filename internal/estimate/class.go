package estimate

import "unicode/utf16"

// A class is a set of characters that weigh the same. It is either a row of a [grid] or, for the
// characters that no grid lists, a whole family.
type class uint8

// The families.
const (
	letter class = iota
	digit
	space
	newline
	punctuation
	delimiter // a double quote in the JSON around the text
	mark      // punctuation beyond ASCII
	accented  // Latin letters beyond ASCII
	alphabet  // other characters of two bytes in UTF-8
	abugida   // the scripts of India and South-East Asia
	wide      // other characters of three bytes
	rare      // Chinese characters that no grid lists, most of which are cut in two
	symbol    // arrows, mathematics and box drawing
	emoji     // and all else of four bytes
	numFamilies
)

// Families names the families in order, for the program that fits their weights.
var Families = [numFamilies]string{
	"letter", "digit", "space", "newline", "punctuation", "delimiter", "mark",
	"accented", "alphabet", "abugida", "wide", "rare", "symbol", "emoji",
}

// FamilyOf returns the name of the family that r is in if no grid lists it.
func FamilyOf(r rune) string { return Families[familyOf(r)] }

// undecided is for a byte that is not a character by itself. No class has this bit.
const undecided class = 128

// listed holds the class of each character in a grid, and zero for the rest.
var listed [1 << 16]class

func familyOf(r rune) class {
	switch {
	case 'a' <= r && r <= 'z', 'A' <= r && r <= 'Z':
		return letter
	case '0' <= r && r <= '9':
		return digit
	case r == ' ' || r == '\t':
		return space
	case r == '\n' || r == '\r':
		return newline
	case r < 0x80:
		return punctuation
	case r < 0xC0:
		return mark
	case r < 0x370:
		return accented
	case r < 0x800:
		return alphabet
	case r < 0x1E00:
		return abugida
	case r < 0x2000:
		return accented
	case r < 0x2070, 0x3000 <= r && r < 0x3040, 0xFF00 <= r && r < 0xFF21:
		return mark
	case r < 0x2E80:
		return symbol
	case utf16.IsSurrogate(r), r > 0xFFFF:
		return emoji
	case 0x3400 <= r && r < 0xA000:
		return rare
	}
	return wide
}

func classOf(r rune) class {
	if uint32(r) < uint32(len(listed)) && listed[r] != 0 {
		return listed[r]
	}
	return familyOf(r)
}

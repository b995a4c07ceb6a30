package main

import (
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/retrywise-go/retrywise/internal/estimate"
)

// A grid lists the classes of one script, each as its members. Each grid ends with the space.
type grid []string

// Each small letter is a class. Marks that behave alike share one.
var (
	asciiGrid = append(grid(strings.Split("abcdefghijklmnopqrstuvwxyz", "")),
		"ABCDEFGHIJKLMNOPQRSTUVWXYZ", "0123456789", "\t", "\n\r", ".", ",", "-", "'’", `"`, ":", ";", "_", "/",
		"([", "{", ")]", "}", "<", ">=", "*#", "!?", "`\\$%@&+^|~", " ")
	russianGrid = append(grid(strings.Split("абвгдежзийклмнопрстуфхцчшщъыьэюяё", "")),
		"АБВГДЕЖЗИЙКЛМНОПРСТУФХЦЧШЩЪЫЬЭЮЯЁ", " ")
)

// minDigraphs is how often a digraph must occur to be given a row.
const minDigraphs = 20

// classes decides which weight applies to each character of a text, as package estimate does.
type classes struct {
	chineseGrid grid
	// digraphs are the pairs of russianGrid after which a small letter has a weight of its own.
	digraphs []string

	members map[rune]member
}

// A member is a character that a grid lists.
type member struct {
	class string
	grids uint8 // a bit for each grid that has the class
}

const (
	inASCII = 1 << iota
	inRussian
	inChinese
)

// A pair names one weight: by a row and a column of a grid, or else by two families.
type pair struct {
	row, column string
	inGrid      bool
}

func newClasses(v *vocabulary, corpus []text) *classes {
	c := &classes{chineseGrid: groupChinese(v, corpus), members: map[rune]member{}}
	for bit, g := range map[uint8]grid{inASCII: asciiGrid, inRussian: russianGrid, inChinese: c.chineseGrid} {
		for _, class := range g {
			for _, r := range class {
				c.members[r] = member{class, c.members[r].grids | bit}
			}
		}
	}
	c.digraphs = c.commonDigraphs(corpus)
	return c
}

func (c *classes) commonDigraphs(corpus []text) []string {
	counts := map[string]int{}
	for _, t := range corpus {
		for i := 2; i < len(t.characters); i++ {
			if digraph, ok := c.digraphBefore(t.characters, i); ok {
				counts[digraph]++
			}
		}
	}
	maps.DeleteFunc(counts, func(_ string, n int) bool { return n < minDigraphs })
	return slices.Sorted(maps.Keys(counts))
}

// digraphBefore names the two classes before text[i], if it is the second of two small Russian
// letters that follow a member of russianGrid.
func (c *classes) digraphBefore(text []rune, i int) (string, bool) {
	if i < 2 || !isSmallRussian(text[i]) || !isSmallRussian(text[i-1]) {
		return "", false
	}
	m := c.members[text[i-2]]
	first, _ := utf8.DecodeRuneInString(m.class)
	return string([]rune{first, text[i-1]}), m.grids&inRussian != 0
}

func isSmallRussian(r rune) bool { return 'а' <= r && r <= 'я' || r == 'ё' }

// pairAt returns the weight that applies to text[i], which is not the first character.
func (c *classes) pairAt(text []rune, i int) pair {
	if digraph, ok := c.digraphBefore(text, i); ok {
		if _, listed := slices.BinarySearch(c.digraphs, digraph); listed {
			return pair{digraph, string(text[i]), true}
		}
	}
	return c.pairOf(text[i-1], text[i])
}

// pairOf returns the weight that applies to second when only first is known to come before it.
func (c *classes) pairOf(first, second rune) pair {
	if a, b := c.members[first], c.members[second]; a.grids&b.grids != 0 {
		return pair{a.class, b.class, true}
	}
	return pair{row: c.family(first), column: c.family(second)}
}

// family returns the family of r. A class has that of its first member, and a listed Chinese
// character is not rare.
func (c *classes) family(r rune) string {
	m, listed := c.members[r]
	if !listed {
		return estimate.FamilyOf(r)
	}
	first, _ := utf8.DecodeRuneInString(m.class)
	if family := estimate.FamilyOf(first); family != "rare" {
		return family
	}
	return "wide"
}
